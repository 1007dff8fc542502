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
        """The source frames within the trim, whether or not a lower fps or a cut pause drops them."""
        start, end = self.edits.trim or (0, None)
        return range(self.source_length)[start:end]

    @cached_property
    def kept(self) -> Array:
        """For each new frame, its source frame."""
        is_kept = np.zeros(self.source_length, bool)
        is_kept[self.trimmed.start : min(self.trimmed.stop, self.edits.shortest or self.source_length)] = True
        for start, end in self.edits.pauses:
            is_kept[start:end] = False
        return np.flatnonzero(is_kept)[:: self.edits.step]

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


def source_frame(edits: Edits, frame: int) -> int:
    """Of one new frame, for a caller who does not know the source's length."""
    first = edits.trim[0] if edits.trim else 0
    found = first + frame * edits.step
    for start, end in edits.pauses:
        if end > first and start <= found:
            found += end - max(start, first)
    return found
