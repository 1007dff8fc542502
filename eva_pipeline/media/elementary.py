"""Video without a container: a packet for each frame, and in every keyframe what a decoder needs to start.

H.264 and HEVC are in Annex B, and AV1 in its low-overhead form.
"""

from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import cast

import av
from av.video.reformatter import VideoReformatter

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.media import decoding
from eva_pipeline.media.bitstream import SIZE_WIDTH_AT
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.decoding import STRICT_DECODING, Packet, to_array
from eva_pipeline.media.scan import Codec

CODECS = ("h264", "hevc", "av1", "vp9")
START_CODE = b"\0\0\1"
AV1_DELIMITER = b"\x12\0"
AV1_CONFIG_BYTES = 4
# The types of unit, by codec.
PARAMETERS = {"h264": {7, 8}, "hevc": {32, 33, 34}, "av1": {1}, "vp9": set[int]()}
DELIMITERS = {"h264": 9, "hevc": 35, "av1": 2}
KEY_PICTURES = {"h264": {5}, "hevc": set(range(16, 22))}
AV1_FRAMES = (3, 6)

Unit = tuple[int, bytes]
"""Its type, and its content."""


def self_contained(clip: Clip) -> Iterator[bytes]:
    """The clip's packets. Their pictures' bytes stay as they are."""
    codec = clip.codec()
    name = codec.name
    for packet in (bytes(each) for bulk in clip.packets() for each in bulk.each()):
        if name in SIZE_WIDTH_AT:
            packet = _annex_b(unit for unit in _sized_units(codec, packet) if unit[0] != DELIMITERS[name])
        elif name == "av1":
            packet = packet.removeprefix(AV1_DELIMITER)
        if is_keyframe(name, packet) and not has_parameters(name, packet):
            packet = _parameters(codec) + packet
        yield AV1_DELIMITER + packet if name == "av1" else packet


def is_keyframe(codec: str, packet: bytes) -> bool:
    if codec == "vp9":  # Not a frame that was shown before, and of the type 0. Profile 3 has a bit more.
        return not packet[0] & (0x06 if packet[0] & 0x30 == 0x30 else 0x0C)
    if codec == "av1":  # The same, and shown at once.
        return any(
            kind in AV1_FRAMES and int.from_bytes(content[:1]) >> 4 == 1
            for kind, content in _units(codec, packet)
        )
    return any(kind in KEY_PICTURES[codec] for kind, _ in _units(codec, packet))


def has_parameters(codec: str, packet: bytes) -> bool:
    return PARAMETERS[codec] <= {kind for kind, _ in _units(codec, packet)}


def is_same_picture(codec: Codec, stored: bytes, packet: bytes) -> bool:
    """Whether a packet has the very bytes of one from an MP4, parameters and delimiters aside."""
    name = codec.name
    theirs = _sized_units(codec, stored) if name in SIZE_WIDTH_AT else _units(name, stored)
    return _picture_units(name, theirs) == _picture_units(name, _units(name, packet))


def decode(codec: str, colour: Iterable[int], packets: Iterable[bytes]) -> Iterator[Array]:
    """`colour` has the tags that a container would state."""
    decoder = av.CodecContext.create("libdav1d" if codec == "av1" else codec, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count, decoder.options = 1, dict(STRICT_DECODING)
    decoder.color_range, decoder.colorspace, decoder.color_primaries, decoder.color_trc = colour
    reformatter = VideoReformatter()
    try:
        for frame in decoding.decode(decoder, map(_padded, packets)):
            yield to_array(frame, reformatter)
    except av.FFmpegError as error:
        raise DatasetError(f"its video does not decode ({error.strerror})") from error


def _picture_units(codec: str, units: Iterable[Unit]) -> list[Unit]:
    return [unit for unit in units if unit[0] not in (*PARAMETERS[codec], DELIMITERS.get(codec))]


def _parameters(codec: Codec) -> bytes:
    """As an MP4 keeps them beside the packets, in av1C, avcC or hvcC."""
    if codec.name == "av1":
        return codec.extradata[AV1_CONFIG_BYTES:]
    record, units = BytesIO(codec.extradata), []

    def number(size: int) -> int:
        return int.from_bytes(record.read(size))

    record.seek(SIZE_WIDTH_AT[codec.name] + 1)
    for array in range(2 if codec.name == "h264" else number(1)):
        # Before its count, hvcC has each array's type, and avcC some set bits for the first.
        count = number(3) & 0xFFFF if codec.name == "hevc" else number(1) & (0xFF if array else 0x1F)
        units += [_nal_unit(codec.name, record.read(number(2))) for _ in range(count)]
    return _annex_b(unit for unit in units if unit[0] in PARAMETERS[codec.name])


def _annex_b(units: Iterable[Unit]) -> bytes:
    return b"".join(b"\0" + START_CODE + content for _, content in units)


def _padded(data: bytes) -> Packet:
    """Decoders read a little past the end, so the packet needs memory of FFmpeg's own."""
    packet = cast(Packet, av.Packet(len(data)))
    packet.update(data)
    return packet


def _units(codec: str, packet: bytes) -> Iterator[Unit]:
    if codec == "vp9":
        return iter([(0, packet)])
    if codec == "av1":
        return _obus(packet)
    return (_nal_unit(codec, part) for part in packet.split(START_CODE)[1:] if part)


def _sized_units(codec: Codec, packet: bytes) -> Iterator[Unit]:
    at, width = 0, (codec.extradata[SIZE_WIDTH_AT[codec.name]] & 3) + 1
    while at + width < len(packet):
        end = at + width + int.from_bytes(packet[at : at + width])
        yield _nal_unit(codec.name, packet[at + width : end])
        at = end


def _nal_unit(codec: str, content: bytes) -> Unit:
    """Zeros at its end are the next start code's."""
    header = int.from_bytes(content[:1])
    return header & 0x1F if codec == "h264" else header >> 1 & 0x3F, content.rstrip(b"\0")


def _obus(packet: bytes) -> Iterator[Unit]:
    at = 0
    while at < len(packet):
        header = packet[at]
        at += 2 if header & 0x04 else 1
        size = len(packet) - at
        if header & 0x02:  # It states its size, in LEB128.
            digits = next((n for n, byte in enumerate(packet[at : at + 8], 1) if byte < 0x80), 8)
            size = sum((byte & 0x7F) << 7 * n for n, byte in enumerate(packet[at : at + digits]))
            at += digits
        yield header >> 3 & 0x0F, packet[at : at + size]
        at += size
