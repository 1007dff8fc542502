"""When an episode's grippers open and close."""

from collections.abc import Iterable

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.motion import Motion, noise_of

MIN_GRIPPER_TRAVEL = 0.005
LEAST_KEPT_SWING = 0.1
OVER_NOISE = 8

Point = tuple[int, float]
"""A frame, and a gripper's value there."""


def gripper_courses(motion: Motion) -> dict[str, Array]:
    """For each gripper its start, turns and end. Only the other episodes tell how wide a real stroke is."""
    courses = {}
    for name, values in _channels(motion).items():
        points = list(enumerate(values.tolist()))[1:]  # The first may be left from the take before.
        swing = max(LEAST_KEPT_SWING * np.ptp(values[1:]), OVER_NOISE * float(noise_of(values)))
        turns = turning_frames(points, swing)
        # Between two turns lies one extreme: the value furthest from the extreme before it.
        kept = [points[0]]
        for start, end in zip([1, *turns], [*turns, len(values)], strict=True):
            kept.append(max(points[start - 1 : end - 1], key=lambda point: abs(point[1] - kept[-1][1])))
        courses[name] = np.array([*kept, points[-1]]).clip(-1e9, 1e9).astype(np.float32)
    return courses


def grasp_frames(motion: Motion) -> list[int]:
    """The frame at which the longest hold between two strokes of the widest gripper begins, if it has any."""
    values = max(_channels(motion).values(), key=np.ptp, default=np.zeros(1))
    if np.ptp(values) < MIN_GRIPPER_TRAVEL:
        return []
    strokes = np.flatnonzero(np.diff(values > (values.min() + values.max()) / 2)) + 1
    return [int(strokes[np.diff(strokes).argmax() if len(strokes) > 1 else 0])]


def turning_frames(points: Iterable[Point], swing: float) -> list[int]:
    """The frames at which the value has gone back by more than `swing` from its last extreme."""
    turns, low, high, direction = [], np.inf, -np.inf, 0
    for frame, value in points:
        low, high = min(low, value), max(high, value)
        rises = direction <= 0 and value - low > swing
        falls = direction >= 0 and high - value > swing
        if rises or falls:
            turns.append(int(frame))
            low, high, direction = value, value, 1 if rises else -1
    return turns


def _channels(motion: Motion) -> dict[str, Array]:
    """Commands come before states, since an object shortens only the state's stroke."""
    named = [signal for signal in motion.signals if signal.grippers.any()]
    commanded = [signal for signal in named if signal is motion.action or signal.column.startswith("action")]
    if named:
        return {
            f"{signal.column} {signal.names[channel]}": signal.values[:, channel]
            for signal in commanded or named
            for channel in np.flatnonzero(signal.grippers)
        }
    if motion.action is None or motion.rules.grippers is not None:
        return {}
    # Where no name tells, a command that has just two values is taken for a gripper's.
    commands = zip(motion.action.names, motion.action.values.T, strict=True)
    return {name: values for name, values in commands if len(np.unique(values)) == 2}
