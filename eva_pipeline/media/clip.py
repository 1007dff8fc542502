"""Reads one episode's video, from a file of its own or from its span of a shard."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import TypeVar

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.batch import remembered
from eva_pipeline.base.errors import FileError
from eva_pipeline.media.decoding import (
    decode,
    demux,
    open_shard,
    open_video,
    seek,
    shown_at,
    skipping_unneeded,
    span_ticks,
    to_array,
    to_small_grey,
    without_leading_frames,
)
from eva_pipeline.media.demuxing import Coded, Span, first_packet, read_stream, read_turns, shown_frames
from eva_pipeline.media.depth import Quantizer
from eva_pipeline.media.mp4 import plain_index, plain_movie
from eva_pipeline.media.packets import Packets
from eva_pipeline.media.pictures import Preview
from eva_pipeline.media.scan import Codec, PacketList, VideoScan

Value = TypeVar("Value")
ALL_FRAMES = slice(None)


@dataclass(frozen=True)
class Clip:
    path: Path
    span_sec: Span | None = None
    """From when to when, in a shard. Both ends lie half a frame before a frame, clear of rounding."""
    cut: range | None = None
    """Which of those packets `packets()` gives, if not all."""
    quantizer: Quantizer | None = None
    """Of a depth video that holds codes. Its pictures are given in millimetres."""

    def scan(self, keep: slice = ALL_FRAMES, *, framing: bool = True, by_ffmpeg: bool = False) -> VideoScan:
        """Looking for broken `framing` is needless in a copy whose digest is compared with its source's."""
        with read_stream(self.path, self.span_sec, by_ffmpeg=by_ffmpeg) as stream:
            listed = PacketList(self.path, stream.codec, stream.own_packets(), framing=framing)
        if self.span_sec is None and len(listed.times) and 0 not in listed.keyframes:
            raise FileError(self.path, "the video does not start with a keyframe")
        starts_afresh = listed.keyframes.get(0, False) and bool(listed.order[0] == 0)
        scan = replace(
            listed.scan(stream.tick_sec, keep),
            has_audio=stream.has_audio,
            fits_mp4=stream.fits_mp4,
            stands_alone=self.span_sec is None or (starts_afresh and stream.is_unbroken),
        )
        scan = scan if scan.codec.height else replace(scan, size=self._probed_size())
        if self.quantizer:
            # LeRobot writes these with open groups, and reads them another way. They cannot be cut, though.
            is_torn = scan.is_open_gop and scan.cut is not None
            return replace(scan, is_open_gop=False, stands_alone=scan.stands_alone and not is_torn)
        if turns := read_turns(self.path):
            # Only a plain MP4's rotation can be copied with its packets.
            scan = replace(scan, turns=turns, fits_mp4=plain_index(self.path) is not None)
        return replace(scan, size=(scan.size[1], scan.size[0])) if turns % 2 else scan

    def coded_run(self) -> Coded:
        with read_stream(self.path, self.span_sec) as stream:
            return stream.coded_run()

    def first_packet(self) -> bytes:
        return first_packet(self.path, self.span_sec)

    def codec(self) -> Codec:
        with read_stream(self.path, None) as stream:
            return stream.codec

    def packets(self) -> Iterator[Packets]:
        with read_stream(self.path, self.span_sec) as stream:
            cut, start = self.cut, 0
            for packets in stream.own_packets():
                numbers = np.arange(start, start := start + len(packets))
                yield packets.where((cut.start <= numbers) & (numbers < cut.stop)) if cut else packets

    def frames(self) -> Iterator[Array]:
        """Every frame in order, one at a time."""
        return self._converted(self._picture)

    def previews(self, width: int) -> Iterator[Preview]:
        return self._converted(
            lambda *frame: Preview(to_small_grey(width, *frame), partial(self._picture, *frame))
        )

    def _converted(self, convert: Callable[[av.VideoFrame, VideoReformatter], Value]) -> Iterator[Value]:
        with open_video(self.path) as (container, stream):
            start, end = span_ticks(self.span_sec, float(stream.time_base or 1))
            seek(container, stream, self.span_sec)
            reformatter = VideoReformatter()
            for frame in decode(stream, demux(container, stream)):
                if (frame.pts or 0) >= end:
                    return
                if (frame.pts or 0) >= start:
                    yield convert(frame, reformatter)

    def frame(self, index: int) -> Array:
        if index == 0 and self.span_sec is None and plain_movie(self.path):
            # That is its first packet, so neither its index nor a seek is needed.
            with open_video(self.path) as (container, stream):
                for frame in decode(stream, islice(demux(container, stream), 1)):
                    return self._picture(frame)
        return self.sample([index])[index]

    def sample(
        self, indices: Iterable[int] = (), *, keyframes: int = 0, among: Sequence[int] | None = None
    ) -> dict[int, Array]:
        """Those frames by index, and up to that many keyframes from all over, which are cheap to decode.

        If `among` has no keyframe, its first frame stands in.
        """
        shown = shown_frames(self.path, self.span_sec)
        opening = open_shard(self.path, decoding=True) if self.span_sec else open_video(self.path)
        with opening as (container, stream):
            frames = among or range(len(shown))
            chosen = set(frames)
            keys = [index for index, (_, is_key) in enumerate(shown) if is_key and index in chosen]
            keys = keys or [frames[0] if frames else 0]
            wanted = sorted({*indices, *(keys[round(at)] for at in np.linspace(0, len(keys) - 1, keyframes))})
            if not all(-len(shown) <= index < len(shown) for index in wanted):
                raise FileError(self.path, f"the video has only {len(shown)} frames")
            times, pictures = {shown[index][0] for index in wanted}, dict[int, Array]()
            # The last comes first, since others may lie on the way to it.
            for time, is_key in sorted((shown[index] for index in wanted), reverse=True):
                if time not in pictures:
                    way = self._frames_up_to(container, stream, time, shown[0][0], is_key=is_key)
                    pictures |= {at: self._picture(frame) for at, frame in way if at in times}
            return {index: pictures[shown[index][0]] for index in wanted}

    def _picture(self, frame: av.VideoFrame, reformatter: VideoReformatter | None = None) -> Array:
        # A reformatter is slow to make. In PyAV 15 it keeps its colour range, so only like frames share one.
        kind = "reformatter", frame.format.name, frame.color_range, frame.colorspace
        picture = to_array(frame, reformatter or remembered(kind, VideoReformatter))
        return self.quantizer.millimetres(picture) if self.quantizer and picture.shape[2] == 1 else picture

    def _probed_size(self) -> tuple[int, int]:
        """For a codec whose size only its bitstream states."""
        with open_video(self.path, probe=True) as (_, stream):
            return stream.height, stream.width

    def _frames_up_to(
        self, container: InputContainer, stream: av.VideoStream, time: int, first: int, *, is_key: bool
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """The frame at that time, after those that had to be decoded for it. Each comes with its time."""
        if is_key:
            # Alone, since the frames stored after it may need earlier ones, which the decoder has not seen.
            container.seek(time, stream=stream)
            near = takewhile(lambda packet: (packet.dts or 0) <= time, demux(container, stream))
            own = (packet for packet in near if shown_at(packet) == time)
            for frame in decode(stream, skipping_unneeded(time, stream, islice(own, 1))):
                yield time, frame
                return
        # In an open group of pictures a seek can land past the frame. Then start from the beginning.
        for origin in (time, first):
            container.seek(origin, stream=stream)
            packets = without_leading_frames(demux(container, stream))
            for frame in decode(stream, skipping_unneeded(time, stream, packets)):
                if (frame.pts or 0) > time:
                    break
                if frame.pts is not None:
                    yield frame.pts, frame
                if frame.pts == time:
                    return
        time_sec = time * float(stream.time_base or 1)
        raise FileError(self.path, f"the frame at {time_sec:.3f} s does not decode")
