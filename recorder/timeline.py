"""When each stream's samples were taken, and the grid of frames that they cover.

It is rebuilt from the journal after a crash, and then gives the same answers as it did live.
"""

import math
import struct
from array import array
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

from eva_pipeline.model.alignment import GRACE_SEC, SAME_SEC

# A stream that ends more than this many frames before STOP does not shorten the take: it makes it red.
END_GRACE_FRAMES = 5
# A longer silence is cut to this, or a clock that jumps a day ahead would make millions of frames.
MAX_GAP_SEC = 10.0
PLACE = struct.Struct("<3q")


class Place(NamedTuple):
    """Of a picture in its camera's spool."""

    segment: int
    offset: int
    crc: int


class JournalEntry(NamedTuple):
    """One message as the journal keeps it. None stands for a value that came but was unusable."""

    t: float
    vectors: dict[str, bytes | None]
    pictures: dict[str, Place | None]


@dataclass
class Track:
    """One stream's samples. Arrays keep an hour's take in a few megabytes."""

    times: "array[float]" = field(default_factory=lambda: array("d"))
    clock: "array[float]" = field(default_factory=lambda: array("d"))
    """The same times as the robot gave them, before any repair."""
    values: bytearray = field(default_factory=bytearray)
    """For a vector, float32. For a camera, each `Place` as three int64."""
    unusable: "array[float]" = field(default_factory=lambda: array("d"))

    def nearest(self, time: float) -> int:
        """The nearest sample, the earlier on a tie."""
        after = min(bisect_left(self.times, time), len(self.times) - 1)
        is_earlier_nearer = after > 0 and time - self.times[after - 1] <= self.times[after] - time + SAME_SEC
        return after - 1 if is_earlier_nearer else after

    def place(self, sample: int) -> Place:
        return Place(*PLACE.unpack_from(self.values, sample * PLACE.size))


class Timeline:
    def __init__(self, fps: float, vectors: list[str], cameras: list[str]) -> None:
        self.fps = fps
        self.vectors = {name: Track() for name in vectors}
        self.cameras = {name: Track() for name in cameras}
        self.clock_faults: list[float] = []
        """When the robot's clock stood still or went back."""
        self.has_ended = False
        self._first = self._newest = math.nan
        self._offset, self._interval = 0.0, 1 / fps

    def add(self, entry: JournalEntry) -> None:
        time = self._repaired(entry.t)
        pictures = {name: place and PLACE.pack(*place) for name, place in entry.pictures.items()}
        for tracks, values in ((self.vectors, entry.vectors), (self.cameras, pictures)):
            for name, value in values.items():
                if value is None:
                    tracks[name].unusable.append(time)
                else:
                    tracks[name].times.append(time)
                    tracks[name].clock.append(entry.t)
                    tracks[name].values += value

    @property
    def origin(self) -> float:
        """The time of frame 0, when all streams have begun. It is final once `frames` is above zero."""
        starts = (track.times[0] for track in self._tracks if track.times)
        return max((start for start in starts if start <= self._first + GRACE_SEC), default=self._first)

    @property
    def frames(self) -> int:
        """How many frames the take has, or while it goes on, how many it is sure to have."""
        if not any(track.times for track in self._tracks):
            return 0
        ends = [track.times[-1] if track.times else -math.inf for track in self._tracks]
        floor = self._newest - END_GRACE_FRAMES / self.fps - SAME_SEC
        if self.has_ended:
            end = min((end for end in ends if end >= floor), default=self._newest)
        elif -math.inf in ends and self._newest <= self._first + GRACE_SEC:
            return 0  # A stream may yet begin, and move the origin.
        else:
            end = max(min(ends), floor)
        return max(0, math.floor((end - self.origin + SAME_SEC) * self.fps) + 1)

    def time_of(self, frame: int) -> float:
        return self.origin + frame / self.fps

    def is_decided(self, camera: str, frame: int) -> bool:
        """Whether no later message can change which picture a frame gets, or whether it exists."""
        times = self.cameras[camera].times
        return self.has_ended or (
            frame < self.frames and bool(times) and times[-1] >= self.time_of(frame) - SAME_SEC
        )

    @property
    def _tracks(self) -> list[Track]:
        return [*self.vectors.values(), *self.cameras.values()]

    def _repaired(self, t: float) -> float:
        """A time that always rises, so that what came during a fault of the clock is still kept."""
        if math.isnan(self._first):
            self._first = self._newest = t
            return t
        time = t + self._offset
        if time <= self._newest:
            repaired = self._newest + self._interval
            if repaired - time > GRACE_SEC:  # No hiccup: the clock was set back, and stays there.
                self._offset += repaired - time
            self.clock_faults.append(time := repaired)
        elif time > self._newest + MAX_GAP_SEC:
            time = self._newest + MAX_GAP_SEC
            self._offset = time - t
        else:
            self._interval = min(time - self._newest, 1 / self.fps)
        self._newest = time
        return time
