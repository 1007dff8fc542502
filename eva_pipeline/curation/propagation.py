"""Carries the subtasks of a few labelled takes over to others, by dynamic time warping of their signals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from dtaidistance import dtw

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.curation.inspection.first_frame import stale_jump
from eva_pipeline.curation.inspection.grippers import MIN_GRIPPER_TRAVEL
from eva_pipeline.curation.inspection.motion import Motion
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.statistics import numeric
from eva_pipeline.model.subtasks import Subtask
from eva_pipeline.settings.inspection import Inspection

SAMPLES_PER_SEC = 15
MAX_SAMPLES = 2000
SPEED_SAMPLES = 2
# A take fits if it is at most so many times as far from the labelled ones as those are from each other.
MAX_DISTANCE_RATIO = 3
# In standard deviations of a take's signals: what always fits, and what never does.
NEAR, FAR = 0.5, 0.82
# Nor does a take whose joints, or grippers, move less than this share of what the labelled ones' do.
MIN_SPREAD_SHARE = 0.3
# At this disagreement between the labelled takes about a boundary, the confidence is halved.
SPREAD_SEC = 0.5


class Proposal(NamedTuple):
    subtasks: list[tuple[int, str]]
    """Each one's first source frame, and its text."""
    confidence: float


@dataclass(frozen=True)
class Trajectory:
    frames: Array
    """The source frames that are sampled."""
    groups: tuple[Array, Array]
    """Its joints and its grippers, each less its mean: objects lie elsewhere, and hands close differently."""
    fps: float

    @classmethod
    def of(cls, episode: Episode, rules: Inspection) -> Self:
        """Of the frames within its trim."""
        motion = Motion.of(numeric(episode.columns()), episode.info, rules)
        if motion.state is None:
            raise DatasetError(f"episode {episode.index} has no state to align it by.")
        first, length = 1 if stale_jump(motion) else 0, len(motion.state.values)
        step = max(1, round(motion.fps / SAMPLES_PER_SEC), -(-length // MAX_SAMPLES))
        rows = np.arange(min(first, length - 1), length, step)
        grippers = np.hstack([signal.values[:, signal.grippers] for signal in motion.signals])
        start = episode.edits.trim[0] if episode.edits.trim else 0
        frames, fps = start + rows * episode.edits.step, motion.fps * episode.edits.step
        joints, grippers = (own[rows] - own[rows].mean(axis=0) for own in (motion.unwrapped_joints, grippers))
        return cls(frames, (joints, grippers), fps)

    @property
    def spreads(self) -> Array:
        return np.array([np.sqrt((group**2).sum(axis=1).mean()) for group in self.groups])


class Propagator:
    """It is small, and is sent to the workers."""

    def __init__(self, examples: Sequence[tuple[Trajectory, list[Subtask]]], rules: Inspection) -> None:
        self._examples, self._rules = examples, rules
        self._spreads = np.mean([own.spreads for own, _ in examples], axis=0)
        self._groups = np.flatnonzero(self._spreads > (0, MIN_GRIPPER_TRAVEL / 4))
        if not len(self._groups):
            raise DatasetError("The robot does not move in the labelled takes, so nothing can be aligned.")
        self._features = [self._features_of(own) for own, _ in examples]
        among = [_aligned(first, second)[1] for first, second in combinations(self._features, 2)]
        self._max_distance = float(np.clip(MAX_DISTANCE_RATIO * np.median(among or [0]), NEAR, FAR))

    def propose(self, episode: Episode) -> Proposal | None:
        """None if the take does not fit."""
        try:
            take = Trajectory.of(episode, self._rules)
        except DatasetError:
            return None
        if (take.spreads < MIN_SPREAD_SHARE * self._spreads)[self._groups].any():
            return None
        features = self._features_of(take)
        aligned = [_aligned(own, features) for own in self._features]
        fitting = [n for n, (_, distance) in enumerate(aligned) if distance <= self._max_distance]
        if not fitting:
            return None
        nearest = min(fitting, key=lambda n: aligned[n][1])
        texts = [each.text for each in self._examples[nearest][1]]
        alike = [n for n in fitting if [each.text for each in self._examples[n][1]] == texts]
        carried = np.array([self._starts(n, aligned[n][0], take) for n in alike])
        starts = np.median(carried, axis=0).round().astype(int)
        if (np.diff(starts) <= 0).any():
            return None
        spread_sec = np.abs(carried - starts).mean(axis=0).max() / take.fps
        confidence = (1 - (aligned[nearest][1] / self._max_distance) ** 2) / (1 + spread_sec / SPREAD_SEC)
        return Proposal(
            list(zip(starts.tolist(), texts, strict=True)), max(0.01, round(float(confidence), 2))
        )

    def path_to(self, take: Trajectory) -> Array:
        return _aligned(self._features[0], self._features_of(take))[0]

    def _features_of(self, take: Trajectory) -> Array:
        """Positions and speeds. All grippers together count as much as all joints."""
        spreads = np.maximum(take.spreads, self._spreads / 2) * np.sqrt(len(self._groups))
        positions = np.hstack([take.groups[group] / spreads[group] for group in self._groups])
        padded = np.pad(positions, ((SPEED_SAMPLES, SPEED_SAMPLES), (0, 0)), "edge")
        speeds = padded[2 * SPEED_SAMPLES :] - padded[: -2 * SPEED_SAMPLES]
        return np.ascontiguousarray(np.hstack([positions, speeds]))

    def _starts(self, example: int, path: Array, take: Trajectory) -> list[int]:
        """A subtask starts where the take first gets to the example's first frame of it."""
        labelled, subtasks = self._examples[example]
        samples = np.minimum(np.searchsorted(labelled.frames, [each.start for each in subtasks]), path[-1, 0])
        starts = take.frames[path[np.searchsorted(path[:, 0], samples), 1]]
        return [0 if each.start == 0 else int(start) for each, start in zip(subtasks, starts, strict=True)]


def matching_frames(episode: Episode, other: Episode, rules: Inspection) -> Array:
    """For each of an episode's frames, the other's that shows the same stage of the task."""
    first, second = Trajectory.of(episode, rules), Trajectory.of(other, rules)
    path = Propagator([(first, [])], rules).path_to(second)
    own, places = np.unique(first.frames[path[:, 0]], return_index=True)
    return np.asarray(
        np.interp(range(len(episode.table())), own, second.frames[path[places, 1]]).round(), int
    )


def _aligned(first: Array, second: Array) -> tuple[Array, float]:
    """The pairs of samples that belong together, and the root mean square of their distances."""
    path, distance = dtw.warping_path_fast(first, second, use_ndim=True, include_distance=True)
    return np.array(path), float(distance / np.sqrt(len(path)))
