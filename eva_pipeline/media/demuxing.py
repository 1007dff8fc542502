"""The packets of a video or of a span of it: by its index if it is a plain MP4, and else from FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from xxhash import xxh3_64_intdigest

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.batch import remembered
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.fingerprint import stamp
from eva_pipeline.media.decoding import decode, demux, open_shard, open_video, quarter_turns, seek, span_ticks
from eva_pipeline.media.mp4 import Index, plain_index, plain_movie
from eva_pipeline.media.packets import Packets, from_ffmpeg, from_index
from eva_pipeline.media.scan import Codec, places

Span: TypeAlias = tuple[float, float]

MP4_CODECS = ("h264", "hevc", "av1", "vp9", "mpeg4", "mjpeg", "ffv1")
HIDDEN = -1


class Coded(NamedTuple):
    """The packets that a decoder goes through to show every frame, from the keyframe before the first."""

    digests: list[int]
    frames: Array
    """For each, the number of its frame, or `HIDDEN`."""
    starts_on_keyframe: bool


@dataclass
class Stream:
    """It can be read once."""

    codec: Codec
    tick_sec: float
    span_sec: Span | None
    bulks: Iterator[Packets]
    """From the keyframe before the span, and so with some of other episodes."""
    has_audio: bool = False
    fits_mp4: bool = True
    is_unbroken: bool = True
    """Once it is read, whether no other episode's packet lay among the span's."""

    def own_packets(self) -> Iterator[Packets]:
        if self.span_sec is None:
            yield from self.bulks
            return
        is_own = [np.zeros(0, bool)]
        for packets in self.bulks:
            is_own.append(self._is_own(packets))
            yield packets.where(is_own[-1])
        positions = np.flatnonzero(np.concatenate(is_own))
        self.is_unbroken = not len(positions) or bool(positions[-1] - positions[0] < len(positions))

    def coded_run(self) -> Coded:
        digests, times, is_key, is_shown = list[int](), list[int](), list[bool](), list[bool]()
        for packets in self.bulks:
            digests += map(xxh3_64_intdigest, packets.each())
            times += packets.times.tolist()
            is_key += packets.is_key.tolist()
            is_shown += (self._is_own(packets) & ~packets.is_hidden).tolist()
        shown, frames = np.flatnonzero(is_shown), np.full(len(times), HIDDEN)
        if not shown.size:
            return Coded([], frames[:0], starts_on_keyframe=False)
        frames[shown] = places(np.array(times)[shown])
        run = slice(np.flatnonzero(is_key[: shown[0] + 1]).max(initial=0), shown[-1] + 1)
        return Coded(digests[run], frames[run], is_key[run.start])

    def _is_own(self, packets: Packets) -> Array:
        return _is_within(packets.times, self.span_sec, self.tick_sec)


@contextmanager
def read_stream(path: Path, span_sec: Span | None, *, by_ffmpeg: bool = False) -> Iterator[Stream]:
    if index := None if by_ffmpeg else plain_index(path):
        bulks = from_index(path, index, _needed(index, span_sec))
        # FFmpeg is asked once for all of a batch's files that describe their codec alike.
        codec = remembered(index.header, partial(_ask_for_codec, path))
        yield Stream(codec, 1 / index.ticks_per_second, span_sec, bulks)
        return
    with open_shard(path, decoding=False) if span_sec else open_video(path) as (container, stream):
        codec, tick_sec = _codec_of(stream), float(stream.time_base or 1)
        seek(container, stream, span_sec)
        packets, (_, end) = demux(container, stream), span_ticks(span_sec, tick_sec)
        bulks = from_ffmpeg(
            path, takewhile(lambda each: (each.dts or 0) < end, packets) if span_sec else packets
        )
        yield Stream(
            codec, tick_sec, span_sec, bulks, bool(container.streams.audio), _fits_mp4(container, codec)
        )


def first_packet(path: Path, span_sec: Span | None) -> bytes:
    """Empty if the video or the span has none."""
    if span_sec is None and (movie := plain_movie(path)):
        with path.open("rb") as file:
            file.seek(movie.first_packet.start)
            return file.read(len(movie.first_packet))
    if index := plain_index(path):
        own = np.flatnonzero(_is_within(index.times, span_sec, 1 / index.ticks_per_second))[:1].tolist()
        return b"".join(packets.data for at in own for packets in from_index(path, index, range(at, at + 1)))
    with read_stream(path, span_sec) as stream:
        return bytes(next((packet for packets in stream.own_packets() for packet in packets.each()), b""))


def shown_frames(path: Path, span_sec: Span | None) -> list[tuple[int, bool]]:
    """Each frame's time in ticks, and whether it is a keyframe. An index tells that without the packets."""
    if index := plain_index(path):
        is_own = _is_within(index.times, span_sec, 1 / index.ticks_per_second)
        return sorted(zip(index.times[is_own].tolist(), index.is_key[is_own].tolist(), strict=True))
    with read_stream(path, span_sec) as stream:
        shown = (packets.where(~packets.is_hidden) for packets in stream.own_packets())
        return sorted(
            pair for own in shown for pair in zip(own.times.tolist(), own.is_key.tolist(), strict=True)
        )


def read_turns(path: Path) -> int:
    """How many quarter turns anticlockwise its pictures are shown with."""

    def ask_ffmpeg() -> int:
        # Only a decoded frame tells. Damage is for others to report.
        with suppress(DatasetError), open_video(path) as (container, stream):
            for frame in decode(stream, demux(container, stream)):
                return quarter_turns(frame.rotation)
        return 0

    if movie := plain_movie(path):
        return quarter_turns(movie.header.rotation_degrees)
    return remembered(("turns", path), ask_ffmpeg, version=stamp(path))


def read_delay(path: Path) -> int:
    """How many frames its first packet is decoded before it is shown."""
    if index := plain_index(path):
        return index.delay
    with open_video(path) as (container, stream):
        for packet in islice(demux(container, stream), 1):
            if packet.pts is not None and packet.dts is not None and packet.duration:
                return round((packet.pts - packet.dts) / packet.duration)
    return 0


def _needed(index: Index, span_sec: Span | None) -> range:
    if span_sec is None:
        return range(len(index.times))
    own = np.flatnonzero(_is_within(index.times, span_sec, 1 / index.ticks_per_second))
    if not own.size:
        return range(0)
    return range(int(np.flatnonzero(index.is_key[: own[0] + 1])[-1]), int(own[-1]) + 1)


def _is_within(times: Array, span_sec: Span | None, tick_sec: float) -> Array:
    start, end = span_ticks(span_sec, tick_sec)
    return (start <= times) & (times < end)


def _fits_mp4(container: InputContainer, codec: Codec) -> bool:
    """AVI states no order of showing, and MP4 has no way to give colour tags without their range."""
    colour_range, *tags = codec.colour
    has_tags_without_range = colour_range == 0 and tags != [2, 2, 2]
    return codec.name in MP4_CODECS and container.format.name != "avi" and not has_tags_without_range


def _ask_for_codec(path: Path) -> Codec:
    with open_video(path) as (_, stream):
        return _codec_of(stream)


def _codec_of(stream: av.VideoStream) -> Codec:
    context = stream.codec_context
    colour = (context.color_range, context.colorspace, context.color_primaries, context.color_trc)
    return Codec(context.codec.canonical_name, stream.width, stream.height, context.extradata or b"", colour)
