"""Joins and cuts videos by copying their packets. Nothing is encoded again."""

import struct
from collections.abc import Sequence
from fractions import Fraction
from io import BytesIO
from pathlib import Path

import av
import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import FileError
from eva_pipeline.media.boxes import HEADER, LARGE, box, packed, table
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.decoding import demux, open_video
from eva_pipeline.media.demuxing import read_delay
from eva_pipeline.media.mp4 import IN_THIS_FILE, NORMAL_SPEED, UPRIGHT, Header, header_of, plain_index
from eva_pipeline.media.scan import places

MIN_TICKS_PER_SECOND = 10_000
# Room kept at the front for the index, which saves writing the file twice.
INDEX_BYTES, INDEX_BYTES_PER_FRAME = 1024, 16
# In frames. No codec reorders further.
MAX_DELAY = 16
UNTAGGED = (0, 2, 2, 2)
FILE_TYPE = box(b"ftyp", b"isom" + struct.pack(">I", 512) + b"isomiso2mp41")
NO_LANGUAGE = 0x55C4


def join(
    clips: Sequence[Clip],
    rate: Fraction,
    target: Path,
    *,
    orders: Sequence[Array] = (),
    index_at_front: bool = True,
) -> None:
    """Write the clips, which share one codec, as one MP4 whose frame n is shown at exactly n / rate.

    Times come from counting frames, so the sources' time bases, offsets and jitter leave no trace.
    `orders`, from the clips' scans, saves reading them twice.
    """
    orders = orders or [places(np.concatenate([own.times for own in clip.packets()])) for clip in clips]
    # With B-frames, a packet is shown some frames before or after its place.
    lateness = np.concatenate([order.astype(np.int64) - np.arange(len(order)) for order in orders])
    # No packet may be shown before it is decoded, so all are decoded early, and the edit list undoes that.
    # LeRobot's merge needs one delay in all videos, so the source's is kept where less would do.
    delay = max(-int(lateness.min()), min(read_delay(clips[0].path), MAX_DELAY))
    header, sizes, is_key = _header(clips[0]), [], []
    room = (
        INDEX_BYTES + len(header.description) + INDEX_BYTES_PER_FRAME * len(lateness) if index_at_front else 0
    )
    start = len(FILE_TYPE) + room + HEADER.size + 8
    with target.open("wb") as file:
        file.seek(start)
        for packets in (packets for clip in clips for packets in clip.packets()):
            file.write(packets.data)
            sizes.append(packets.sizes)
            is_key.append(packets.is_key)
        if sum(map(len, sizes)) != len(lateness):
            raise FileError(clips[0].path, "it, or a video joined to it, changed while it was copied")
        data = HEADER.pack(LARGE, b"mdat") + struct.pack(">Q", file.tell() - start + HEADER.size + 8)
        index = _index(header, rate, start, np.concatenate(sizes), np.concatenate(is_key), lateness, delay)
        if index_at_front:
            index += box(b"free", bytes(room - len(index) - HEADER.size))
            file.seek(len(FILE_TYPE))
        file.write(index)
        file.seek(0)
        file.write(FILE_TYPE)
        file.seek(start - len(data))
        file.write(data)


def _header(clip: Clip) -> Header:
    """For a video that is no plain MP4, FFmpeg says how MP4 describes it, by writing its first packet."""
    if index := plain_index(clip.path):
        return index.header
    colour, sample = clip.codec().colour, BytesIO()
    # By itself, FFmpeg writes the colour tags only if all are known.
    options = {} if colour == UNTAGGED else {"movflags": "write_colr"}
    with (
        open_video(clip.path, probe=True) as (container, template),
        av.open(sample, "w", format="mp4", options=options) as movie,
    ):
        stream = movie.add_stream_from_template(template, opaque=True)
        # Probing has added the bitstream's tags. MP4 is to have those of the source's container.
        context = stream.codec_context
        context.color_range, context.colorspace, context.color_primaries, context.color_trc = colour
        packet = av.Packet(bytes(next(demux(container, template))))
        packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 30), True
        packet.pts, packet.dts, packet.duration = 0, 0, 1
        movie.mux_one(packet)
    return header_of(sample)


def _index(
    header: Header, rate: Fraction, start: int, sizes: Array, is_key: Array, lateness: Array, delay: int
) -> bytes:
    """The `moov` box, as ISO/IEC 14496-12 has it. All packets are one chunk."""
    # FFmpeg's own choice, and so LeRobot's, whose merge takes all videos to have one time base.
    ticks = rate.denominator
    while rate * ticks < MIN_TICKS_PER_SECOND:
        ticks *= 2
    duration = len(sizes) * ticks
    tables = {b"stsd": struct.pack(">II", 0, 1) + header.description, b"stts": table([len(sizes)], [ticks])}
    if not is_key.all():
        tables[b"stss"] = table(np.flatnonzero(is_key) + 1)
    if delay:
        tables[b"ctts"] = table(np.ones_like(lateness), (lateness + delay) * ticks)
    tables[b"stsc"] = table([1], [len(sizes)], [1])
    tables[b"stsz"] = bytes(4) + table(sizes)
    tables[b"stco"] = table([start])
    timing = struct.pack(">B19xIQ", 1, int(rate * ticks), duration)
    storage = {b"vmhd": struct.pack(">I8x", 1), b"dinf": IN_THIS_FILE, b"stbl": packed(tables)}
    media = {
        b"mdhd": timing + struct.pack(">H2x", NO_LANGUAGE),
        b"hdlr": struct.pack(">8x4s12x", b"vide") + b"VideoHandler\0",
        b"minf": packed(storage),
    }
    track = {
        b"tkhd": struct.pack(">B2xB16xI4xQ16x", 1, 3, 1, duration) + header.display,
        b"edts": box(b"elst", struct.pack(">B3xIQqI", 1, 1, duration, delay * ticks, NORMAL_SPEED)),
        b"mdia": packed(media),
    }
    movie = timing + struct.pack(">IH10x", NORMAL_SPEED, 1 << 8) + UPRIGHT + struct.pack(">24xI", 2)
    return box(b"moov", packed({b"mvhd": movie, b"trak": packed(track)}))
