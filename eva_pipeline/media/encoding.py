"""Encodes pictures as video."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
from av.video.reformatter import VideoReformatter

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.media import depth
from eva_pipeline.media.decoding import ONE_THREAD, open_video


@dataclass(frozen=True)
class Encoding:
    codec: str
    pix_fmt: str
    options: dict[str, str]

    def write(
        self, target: Path | BinaryIO, pictures: Iterable[Array], rate: Fraction, order: str = "rgb24"
    ) -> None:
        """Encode H x W x 3 pictures, or H x W x 1 depth maps of 16 bits, as they come."""
        with av.open(target, "w", format="mp4") as container:
            stream, reformatter = None, VideoReformatter()
            for index, picture in enumerate(pictures):
                stream = stream or self._stream(container, picture, rate)
                is_depth = picture.shape[2] == 1
                frame = av.VideoFrame.from_ndarray(
                    picture[..., 0] if is_depth else picture, self.pix_fmt if is_depth else order
                )
                frame = reformatter.reformat(frame, format=self.pix_fmt, **ONE_THREAD)
                frame.pts = index
                container.mux(stream.encode(frame))
            if stream is not None:
                container.mux(stream.encode(None))

    def feature(self, shape: tuple[int, ...], fps: float) -> Row:
        """A camera's entry in `info.json`."""
        info = _info(shape, av.Codec(self.codec, "w").canonical_name, self.pix_fmt, fps)
        return {
            "dtype": "video",
            "shape": list(shape),
            "names": ["height", "width", "channels"],
            "info": info,
        }

    def _stream(
        self, container: av.container.OutputContainer, picture: Array, rate: Fraction
    ) -> av.VideoStream:
        height, width = picture.shape[:2]
        try:
            stream = container.add_stream(self.codec, rate, options=dict(self.options))
            if not isinstance(stream, av.VideoStream):
                raise ValueError("it is no video codec")
            stream.width, stream.height, stream.pix_fmt = width, height, self.pix_fmt
            stream.codec_context.thread_count = 1
            container.start_encoding()
        except ValueError as error:
            raise self._refusal(width, height, error) from error
        except av.FFmpegError as error:
            raise error if isinstance(error, OSError) else self._refusal(width, height, error) from None
        return stream

    def _refusal(self, width: int, height: int, error: Exception) -> DatasetError:
        hint = "an odd size needs pix_fmt yuv444p" if width % 2 or height % 2 else error
        return DatasetError(
            f"{self.codec} cannot encode {width} x {height} pictures as {self.pix_fmt} ({hint})"
        )


def video_info(path: Path, fps: float) -> Row:
    """A camera's `info` in `info.json`, from a video that we have encoded."""
    with open_video(path, probe=True) as (_, stream):
        pix_fmt = stream.pix_fmt or ""
        shape = (stream.height, stream.width, 1 if pix_fmt.startswith("gray") else 3)
        return _info(shape, stream.codec_context.codec.canonical_name, pix_fmt, fps)


def _info(shape: tuple[int, ...], codec: str, pix_fmt: str, fps: float) -> Row:
    return {
        "video.height": shape[0],
        "video.width": shape[1],
        "video.codec": codec,
        "video.pix_fmt": pix_fmt,
        "video.is_depth_map": shape[2] == 1,
        "video.fps": fps,
        "video.channels": shape[2],
        "has_audio": False,
    }


LOSSLESS = Encoding("libx264rgb", "rgb24", {"crf": "0", "preset": "veryfast", "g": "10", "bf": "0"})
# For a video that a trim leaves no packets to copy from. As in LeRobot's own, every other frame is a key.
NEAR_LOSSLESS = Encoding("libx264", "yuv420p", {"crf": "16", "preset": "veryfast", "g": "2", "bf": "0"})
# As LeRobot encodes its own, so that the two can share a file in its merge.
DEPTH_CODES = Encoding(
    "libx265", depth.PIX_FMT, {"g": "2", "crf": "30", "x265-params": "lossless=1:log-level=none"}
)


def lossless_for(dtype: str, stated_pix_fmt: object = None) -> Encoding:
    """A depth video keeps its number of bits, which readers scale by."""
    if dtype == "uint8":
        return LOSSLESS
    if dtype != "uint16":
        raise DatasetError(f"no video codec holds {dtype} pictures")
    return Encoding("ffv1", "gray10le" if stated_pix_fmt == "gray10le" else "gray16le", {"g": "1"})
