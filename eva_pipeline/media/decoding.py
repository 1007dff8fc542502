"""Opens video files, and turns their packets into pictures."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.batch import kept_open
from eva_pipeline.base.errors import FileError, MissingFile
from eva_pipeline.media.pictures import MAX_PIXELS, check_size, small_grey

Packet: TypeAlias = "av.Packet[av.VideoStream]"
Opened: TypeAlias = tuple[InputContainer, av.VideoStream]

# A playlist or a concat script named .mp4 would make FFmpeg open other files and hosts.
CONTAINERS = {"format_whitelist": "mov,matroska,avi"}
# Opening a file decodes a frame to learn its pixel format. Reading packets needs neither that nor a parser.
NO_PROBE = {"codec_whitelist": "none", "fflags": "noparse+nofillin"}
# Without `explode`, a decoder paints over damage and says nothing.
STRICT_DECODING = {"err_detect": "crccheck+explode", "max_pixels": str(2 * MAX_PIXELS)}
# From version 17, PyAV converts each picture in a thread for every core. Our workers fill those already.
ONE_THREAD: dict[str, Any] = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}


@contextmanager
def open_video(path: Path, *, probe: bool = False) -> Iterator[Opened]:
    options = CONTAINERS if probe else CONTAINERS | NO_PROBE
    with (
        _named_in_errors(path),
        av.open(path.absolute(), options=options, metadata_errors="ignore") as container,
    ):
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise FileError(path, "the file holds no video in a known codec")
        stream = container.streams.video[0]
        check_size(stream.width, stream.height)
        stream.codec_context.thread_count = 1
        stream.codec_context.options = dict(STRICT_DECODING)
        yield container, stream


@contextmanager
def _named_in_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MissingFile(path) from None
    except MemoryError:
        raise  # It says nothing about the file.
    except av.FFmpegError as error:
        raise FileError(path, f"not a readable video ({error.strerror})") from error


@contextmanager
def open_shard(path: Path, *, decoding: bool) -> Iterator[Opened]:
    """Opening a shard reads the index of all its episodes, so a batch does it once.

    Decoding rewrites the codec's parameters, which a scan reports, so the two never share an opening.
    """
    with _named_in_errors(path), kept_open((path, decoding), partial(open_video, path)) as opened:
        yield opened


def demux(container: InputContainer, stream: av.VideoStream) -> Iterator[Packet]:
    return filter(attrgetter("size"), container.demux(stream))


def span_ticks(span_sec: tuple[float, float] | None, tick_sec: float) -> tuple[float, float]:
    start_sec, end_sec = span_sec or (-np.inf, np.inf)
    return start_sec / tick_sec, end_sec / tick_sec


def seek(container: InputContainer, stream: av.VideoStream, span_sec: tuple[float, float] | None) -> None:
    """To the keyframe before a span's first frame, which lies half a frame past the span's start."""
    if span_sec is not None:
        first_sec = span_sec[0] + 0.5 / float(stream.average_rate or np.inf)
        container.seek(max(0, round(first_sec / float(stream.time_base or 1))), stream=stream)


def shown_at(packet: Packet) -> int:
    time = packet.pts
    return (packet.dts or 0) if time is None else time


def skipping_unneeded(time: int, stream: av.VideoStream, packets: Iterable[Packet]) -> Iterator[Packet]:
    """On the way to a frame, H.264 can pass over the B-frames that no other depends on."""
    for packet in packets:
        if stream.codec_context.name == "h264":
            stream.codec_context.skip_frame = "NONREF" if shown_at(packet) < time else "DEFAULT"
        yield packet


def without_leading_frames(packets: Iterable[Packet]) -> Iterator[Packet]:
    """After a seek: frames that are shown before the keyframe refer to pictures that were never decoded."""
    first = None
    for packet in packets:
        first = shown_at(packet) if first is None else first
        if shown_at(packet) >= first:
            yield packet


def decode(
    decoder: av.VideoStream | av.VideoCodecContext, packets: Iterable[Packet]
) -> Iterator[av.VideoFrame]:
    for packet in chain(packets, [None]):
        for frame in decoder.decode(packet):
            if frame.is_corrupt:
                raise av.InvalidDataError(0, "a frame is corrupt")
            yield frame


def to_array(frame: av.VideoFrame, reformatter: VideoReformatter) -> Array:
    if frame.format.name.startswith("gray") and frame.format.bits_per_pixel > 8:
        return frame.to_ndarray()[..., np.newaxis]
    return _upright(reformatter.reformat(frame, format="rgb24", **ONE_THREAD).to_ndarray(), frame)


def to_small_grey(width: int, frame: av.VideoFrame, reformatter: VideoReformatter) -> Array:
    if not re.fullmatch(r"yuvj?4\d\dp", frame.format.name):
        return small_grey(to_array(frame, reformatter), width)
    plane = memoryview(frame.planes[0])
    luma = np.frombuffer(plane, np.uint8).reshape(frame.height, -1)[:, : frame.width]
    return small_grey(_upright(luma, frame), width)


def quarter_turns(degrees: float) -> int:
    return round(degrees / 90) % 4


def _upright(picture: Array, frame: av.VideoFrame) -> Array:
    """Turned as its file says. So do browsers and TorchCodec, which LeRobot reads all but depth with."""
    turns = quarter_turns(frame.rotation)
    return np.ascontiguousarray(np.rot90(picture, turns)) if turns else picture
