"""One camera of one episode. Only here does it matter whether its pictures are a video or in the table."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eva_pipeline.base.arrays import Array
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.pictures import Preview, inline_picture, preview_of
from eva_pipeline.media.scan import VideoScan


class Track(ABC):
    """A picture is uint8 H x W x 3, or H x W x 1 in its own bit depth for a depth map."""

    file: str
    """Relative to the dataset."""
    clip: Clip | None = None
    """Its packets, if it has any."""

    @abstractmethod
    def frames(self) -> Iterator[Array]:
        """Every picture in order, one at a time."""

    @abstractmethod
    def frame(self, index: int) -> Array: ...

    def first_bytes(self) -> bytes:
        """Its first picture as it is stored."""
        return self.frame(0).tobytes()

    def sample(self, among: Sequence[int], count: int, also: Iterable[int] = ()) -> dict[int, Array]:
        """Up to `count` pictures from all over that are cheap to reach, and those named, by index."""
        spread = [among[int(at)] for at in np.linspace(0, len(among) - 1, count)]
        return {index: self.frame(index) for index in sorted({*spread, *also})}

    def previews(self, width: int) -> Iterator[Preview]:
        """Of every picture, at about that width."""
        return (preview_of(picture, width) for picture in self.frames())


@dataclass
class VideoTrack(Track):
    file: str
    video: Clip

    def __post_init__(self) -> None:
        self.clip = self.video

    def frames(self) -> Iterator[Array]:
        return self.video.frames()

    def frame(self, index: int) -> Array:
        return self.video.frame(index)

    def sample(self, among: Sequence[int], count: int, also: Iterable[int] = ()) -> dict[int, Array]:
        return self.video.sample(also, keyframes=count, among=among)

    def first_bytes(self) -> bytes:
        return self.video.first_packet()

    def scan(self) -> VideoScan:
        return self.video.scan()

    def previews(self, width: int) -> Iterator[Preview]:
        return self.video.previews(width)


class StreamTrack(Track):
    """A video that is no file of its own, but a packet for each frame inside the episode's file."""

    @abstractmethod
    def packets(self) -> Iterator[bytes]: ...


@dataclass
class InlineTrack(Track):
    file: str
    camera: str
    column: pa.ChunkedArray

    def frames(self) -> Iterator[Array]:
        return map(self.frame, range(len(self.column)))

    def frame(self, index: int) -> Array:
        return inline_picture(self.column, self.camera, range(len(self.column))[index])
