"""How well a task was carried out: its time, its path, its smoothness and its pauses."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import BaseModel

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.first_frame import fresh_joints
from eva_pipeline.curation.inspection.motion import Motion, widest_reach, windows
from eva_pipeline.curation.inspection.usual import densest_half, if_rare
from eva_pipeline.model.codes import Code

STEP_SEC = 0.05
# Slower than this share of its own brisk speed, the robot stands.
STANDING = 0.08
SPREADS = 4
# However alike the others are, a take may have this many times the usual path or roughness,
# and may stand for this share of the usual time longer.
LONG_PATH, ROUGH, LONG_PAUSE = 1.4, 2.5, 0.15
MOST_THAT_ARE_FLAWED = 0.45


class Execution(BaseModel, frozen=True):
    """From the robot's first movement to its last."""

    seconds: float
    path: float
    roughness: list[float]
    """The median change of step: of the state, and of the action."""
    paused_sec: float

    @classmethod
    def of(cls, motion: Motion) -> Self | None:
        joints, apart = fresh_joints(motion), max(1, round(STEP_SEC * motion.fps))
        if len(joints) < 4 * apart + 2 or not 0 < widest_reach(joints) < 1e9:
            return None
        smooth = windows(joints, apart).mean(axis=2)
        steps = np.linalg.norm(np.diff(smooth, axis=0), axis=1)
        is_moving = steps > STANDING * np.quantile(steps, 0.9)
        if is_moving.sum() < 3:
            return None
        moving = np.flatnonzero(is_moving)
        first, last = moving[0], moving[-1] + 1
        commands = motion.action.values[:, ~motion.action.grippers] if motion.action else joints
        return cls(
            seconds=(last - first) / motion.fps,
            path=steps[first:last].sum(),
            roughness=[_roughness(values, is_moving) for values in (joints, commands)],
            paused_sec=(~is_moving[first:last]).sum() / motion.fps,
        )


class Executions:
    """Those of one task. Each ratio is to what the takes that are most alike have."""

    def __init__(self, own: list[Execution]) -> None:
        seconds = np.array([each.seconds for each in own])
        self._time = seconds / np.median(seconds)
        self._path, self._is_long = _ratios(np.array([each.path for each in own]), LONG_PATH)
        by_signal = [_ratios(values, ROUGH) for values in np.transpose([each.roughness for each in own])]
        ratios, are_rough = zip(*by_signal, strict=True)
        self._roughness, self._is_rough = np.max(ratios, axis=0), np.any(are_rough, axis=0)
        self._paused_sec = np.array([each.paused_sec for each in own])
        self._usual_pause, spread = densest_half(self._paused_sec)
        allowed_sec = max(SPREADS * spread, LONG_PAUSE * float(np.median(seconds)))
        self._hesitates = self._paused_sec - self._usual_pause > allowed_sec

    def ratios(self, place: int) -> dict[str, float]:
        ratios = {"time": self._time, "path": self._path, "roughness": self._roughness}
        return {name: float(own[place]) for name, own in ratios.items()}

    def warnings(self) -> Iterator[tuple[int, Code, str]]:
        """Each with its episode's place in the list."""
        for place in _places(self._is_rough):
            yield place, Code.shaky, f"it is {self._roughness[place]:.1f} times as jerky as usual"
        for place in _places(self._is_long & ~self._is_rough):
            yield place, Code.detour, f"its path is {self._path[place]:.1f} times the usual one"
        for place in _places(self._hesitates):
            detail = f"the robot stands for {self._paused_sec[place]:.1f} s on its way"
            yield place, Code.hesitant, f"{detail}, where {self._usual_pause:.1f} s is usual"


def _roughness(values: Array, is_moving: Array) -> float:
    changes = np.linalg.norm(np.diff(values, 2, axis=0), axis=1)[is_moving[1:]]
    return float(np.quantile(changes, 0.75)) if len(changes) and values.shape[1] else 0


def _ratios(values: Array, allowed: float) -> tuple[Array, Array]:
    """Each value over the usual one, and whether that is more than is allowed and than takes differ by."""
    if not np.median(values) > 0:
        return np.ones(len(values)), np.zeros(len(values), bool)
    logs = np.log(np.maximum(values, 1e-3 * np.median(values)))
    usual, spread = densest_half(logs)
    return np.exp(logs - usual), logs - usual > max(np.log(allowed), SPREADS * spread)


def _places(marked: Array) -> list[int]:
    return np.flatnonzero(if_rare(marked, MOST_THAT_ARE_FLAWED)).tolist()
