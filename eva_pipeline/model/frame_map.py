"""The frame map: which frames of its source an edited episode has."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.model.edits import Edits


@dataclass(frozen=True)
class FrameMap:
    """Whatever names a source's frame or time asks here for the new one."""

    edits: Edits
    source_length: int

    @cached_property
    def trimmed(self) -> range:
        """The source frames within the trim, whether or not a lower fps keeps them."""
        start, end = self.edits.trim or (0, None)
        return range(self.source_length)[start:end]

    @cached_property
    def kept(self) -> Array:
        """For each new frame, its source frame."""
        kept = np.arange(self.trimmed.start, self.trimmed.stop, self.edits.step)
        return kept[kept < (self.edits.shortest or self.source_length)]

    @property
    def length(self) -> int:
        return len(self.kept)

    @property
    def moves_frames(self) -> bool:
        return self.length != self.source_length

    def position(self, source_frame: float) -> int:
        """The first new frame from that source frame on, or `length` if there is none."""
        return int(np.searchsorted(self.kept, source_frame))

    def span(self, start: float, end: float) -> range:
        """The new frames that come from `start` to `end - 1`."""
        return range(self.position(start), self.position(end))

    def frame_of_event(self, source_frame: int) -> int | None:
        """The new frame that first shows what happened at a source frame. None if the trim cuts it off."""
        return min(self.position(source_frame), self.length - 1) if source_frame in self.trimmed else None
