"""Puts streams of samples on a grid of frames, and says where they do not fit it.

The recorder and the import of ROS bags share it, so that a take and a bag are judged alike.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row

# Times this close are one time. It absorbs the rounding in origin + n / fps.
SAME_SEC = 1e-6
# A stream that starts later than this does not shorten the take: it makes it red.
GRACE_SEC = 1.0
GAP_PERIODS = 3
FROZEN_SEC = 0.5
# In the joints' own unit, usually radians. Well above an encoder's noise.
MOVEMENT = 0.05
# Closer than this, the sphere's arc is a straight line, and its formula divides by nothing.
PARALLEL = 1e-6


def usual_skew_tolerance_sec(fps: float) -> float:
    return 1 / (2 * (fps - 1)) if fps > 1 else 1 / fps


def nearest(known: Array, times: Array) -> Array:
    """For each time the nearest sample, the earlier on a tie."""
    after = np.minimum(np.searchsorted(known, times), len(known) - 1)
    before = np.maximum(after - 1, 0)
    return np.where(times - known[before] <= known[after] - times + SAME_SEC, before, after)


def resample(
    known: Array, values: Array, times: Array, held: Sequence[int], quaternions: Sequence[int]
) -> Array:
    """Joints along a line, quaternions along the sphere from where each begins, and grippers held."""
    before = np.maximum(np.searchsorted(known, times + SAME_SEC, side="right") - 1, 0)
    after = np.minimum(before + 1, len(known) - 1)
    between = (times - known[before] > SAME_SEC) & (after > before)
    start, end = values[before[between]], values[after[between]]
    weight = ((times - known[before])[between] / (known[after] - known[before])[between])[:, np.newaxis]
    with np.errstate(invalid="ignore", divide="ignore"):
        mixed = start + (end - start) * weight
        for at in quaternions:
            mixed[:, at : at + 4] = _slerp(start[:, at : at + 4], end[:, at : at + 4], weight)
    mixed[:, list(held)] = start[:, list(held)]
    result: Array = values[before]
    result[between] = mixed
    return result


@dataclass(frozen=True)
class Grid:
    """Its checks give the entries of a row's `quality_issues`."""

    times: Array
    fps: float

    def issue(
        self, code: str, cause: str, times: Iterable[float] | Array, unit: str = "message"
    ) -> Iterator[Row]:
        """One entry for all the times that one fault occurred, if it did."""
        frames = np.round((np.fromiter(times, float) - self.times[0]) * self.fps)
        if frames.size:
            first, last = np.clip([frames.min(), frames.max()], 0, len(self.times) - 1).astype(int).tolist()
            detail = f"{cause} ({wording.count(frames.size, unit)}, frames {first}-{last})"
            yield {
                "severity": "red",
                "code": code,
                "detail": detail,
                "count": frames.size,
                "frames": [first, last],
            }

    def shortness(self, least: int) -> Iterator[Row]:
        if len(self.times) < least:
            yield from self.issue("episode_too_short", f"the take needs {least} frames", self.times, "frame")

    def gaps(self, name: str, times: Array) -> Iterator[Row]:
        after_the_end = self.times[0] + len(self.times) / self.fps
        heard = np.unique(np.concatenate([[self.times[0], after_the_end], times]))
        pauses = np.diff(heard)
        within = np.clip(np.searchsorted(heard, self.times + SAME_SEC) - 1, 0, len(heard) - 1)
        is_paused = (np.append(pauses, 0)[within] > GAP_PERIODS / self.fps + SAME_SEC) & (
            self.times - heard[within] > SAME_SEC
        )
        cause = f"{name} paused for up to {pauses.max(initial=0):.2f} s"
        return self.issue("stream_gap", cause, self.times[is_paused], "frame")

    def camera(
        self, name: str, times: Array, crcs: Array, tolerance: float, moves: Callable[[float, float], bool]
    ) -> Iterator[Row]:
        """`moves` says whether the camera's arm moved between two times."""
        if not times.size:
            yield from self.issue(
                "missing_camera_stream", f"{name} never gave a picture", self.times, "frame"
            )
            return
        skew = self._skew_sec(times)
        cause = f"{name} was up to {skew.max() * 1000:.0f} ms off, where {tolerance * 1000:.0f} are allowed"
        yield from self.issue("image_skew_exceeded", cause, self.times[skew > tolerance + SAME_SEC], "frame")
        runs = np.split(times, np.flatnonzero(np.diff(crcs)) + 1)
        long = (run for run in runs if run[-1] - run[0] >= FROZEN_SEC - SAME_SEC)
        frozen = [time for run in long if moves(run[0], run[-1]) for time in run[1:].tolist()]
        yield from self.issue("frozen_camera", f"{name} repeated one picture while the arm moved", frozen)

    def max_skew_sec(self, times: Array) -> float:
        return round(float(self._skew_sec(times).max()), 6)

    def _skew_sec(self, times: Array) -> Array:
        """How far each frame is from its picture."""
        return np.asarray(np.abs(times[nearest(times, self.times)] - self.times))


def _slerp(start: Array, end: Array, weight: Array) -> Array:
    lengths = np.linalg.norm(start, axis=1, keepdims=True) * np.linalg.norm(end, axis=1, keepdims=True)
    cosine = np.where(lengths > 0, (start * end).sum(axis=1, keepdims=True) / lengths, 1)
    end = np.where(cosine < 0, -end, end)  # q and -q are one rotation. Take the short way.
    angle = np.arccos(np.clip(np.abs(cosine), 0, 1))
    on_sphere = (np.sin((1 - weight) * angle) * start + np.sin(weight * angle) * end) / np.sin(angle)
    return np.asarray(np.where(angle < PARALLEL, start + (end - start) * weight, on_sphere))
