"""How the robot's joints follow their commands, which tells how the rig was set up."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.first_frame import fresh_joints
from eva_pipeline.curation.inspection.motion import Motion

MAX_LATENCY_SEC = 0.6
MIN_FRAMES = 10


class Tracking(BaseModel, frozen=True):
    offsets: dict[str, float]
    """For each joint that follows a position, the state less the command."""
    starts: dict[str, float]
    """For each other joint, where it begins."""
    latency_sec: float | None
    radian: float

    @classmethod
    def of(cls, motion: Motion) -> Self | None:
        if motion.state is None or len(motion.state.values) < MIN_FRAMES:
            return None
        joints = np.flatnonzero(~motion.state.grippers)
        names, offsets, latency = [motion.state.names[joint] for joint in joints], {}, None
        if motion.action and motion.followed:
            # One whose zero has moved far no longer seems to follow, so all are taken.
            state, action = (signal.values[:, joints] for signal in (motion.state, motion.action))
            latency = _latency(state, action, min(round(MAX_LATENCY_SEC * motion.fps), len(state) // 3))
            frames = np.arange(len(state))
            late = np.transpose([np.interp(frames - (latency or 0), frames, own) for own in action.T])
            offsets = dict(zip(names, np.median(state - late, axis=0).tolist(), strict=True))
        starts = {} if offsets else dict(zip(names, fresh_joints(motion)[0].tolist(), strict=True))
        latency_sec = None if latency is None else latency / motion.fps
        return cls(offsets=offsets, starts=starts, latency_sec=latency_sec, radian=motion.radian)


def measured_fps(numbers: dict[str, Array]) -> float | None:
    steps = np.diff(np.ravel(numbers.get("capture_time", numbers.get("timestamp", []))))
    step = np.median(steps) if len(steps) >= MIN_FRAMES else 0
    return float(1 / step) if 1e-6 < step < 1e6 else None


def _latency(state: Array, action: Array, most: int) -> float | None:
    """In frames: the delay at which the state is most like the commands. None if no delay stands out."""
    errors = [
        np.var(state[most:] - action[most - lag : len(action) - lag], axis=0).sum() for lag in range(most + 1)
    ]
    best = int(np.argmin(errors))
    if best == most or not errors[best] < max(errors) / 2:
        return None
    if best == 0:
        return 0
    before, at, after = errors[best - 1 : best + 2]
    return float(best + (before - after) / (2 * (before - 2 * at + after) or 1))
