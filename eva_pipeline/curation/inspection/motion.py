"""An episode's state and commands, and what their channels mean."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eva_pipeline.base.arrays import Array
from eva_pipeline.model import roles
from eva_pipeline.model.info import Info
from eva_pipeline.settings.inspection import Inspection

GRIPPER_COLUMN = re.compile(r"(action|observation|state).*grip(per)?([._](pos\w*|state|width|open\w*))?")
DIGIT = re.compile(r"thumb|index|middle|ring|pinky|little", re.IGNORECASE)
WRIST = re.compile(r"wrist|hand|gripper", re.IGNORECASE)
SIDES = ("left", "right")
SPEED_WINDOW_SEC = 0.3


@dataclass(frozen=True)
class Signal:
    column: str
    names: list[str]
    values: Array
    """Frames on axis 0. Where the stored value is not finite, the last that was."""
    grippers: Array

    @classmethod
    def of(cls, column: str | None, numbers: dict[str, Array], info: Info, rules: Inspection) -> Self | None:
        if column is None or column not in numbers:
            return None
        values = numbers[column].reshape(len(numbers[column]), -1)
        names = roles.channel_names(info.features.get(column, {})) or []
        names = names if len(names) == values.shape[1] else [f"{column}[{n}]" for n in range(values.shape[1])]
        is_gripper = _grippers_among(column, names, rules)
        finite = np.isfinite(values)
        frames = np.arange(len(values))[:, None]
        latest = np.maximum.accumulate(np.where(finite, frames, finite.argmax(axis=0)))
        filled = np.nan_to_num(np.take_along_axis(values, latest, axis=0), posinf=0, neginf=0)
        return cls(column, names, filled, np.array(is_gripper))


@dataclass(frozen=True)
class Motion:
    fps: float
    rules: Inspection
    state: Signal | None
    action: Signal | None
    gripper_columns: list[Signal]
    """Those that hold nothing but a gripper."""

    @classmethod
    def of(cls, numbers: dict[str, Array], info: Info, rules: Inspection) -> Self:
        state = Signal.of(rules.state or roles.state_column(info), numbers, info, rules)
        action = Signal.of(rules.action or roles.action_column(info), numbers, info, rules)
        apart = [name for name in numbers if GRIPPER_COLUMN.fullmatch(name)]
        columns = [Signal.of(name, numbers, info, rules) for name in apart]
        return cls(info.fps, rules, state, action, [each for each in columns if each])

    @property
    def signals(self) -> list[Signal]:
        """All that may hold a gripper."""
        return [each for each in (self.action, *self.gripper_columns, self.state) if each]

    @cached_property
    def radian(self) -> float:
        """In the joints' own unit. No joint makes two full turns, so larger values are degrees."""
        degrees = self.rules.degrees
        if degrees is None and self.state is not None:
            sizes = np.abs(self.state.values[:, ~self.state.grippers])
            degrees = bool(np.quantile(sizes, 0.75, axis=0).max(initial=0) > 4 * np.pi)
        return 180 / np.pi if degrees else 1

    @property
    def movement(self) -> float:
        return self.rules.movement * self.radian

    @cached_property
    def followed(self) -> list[int]:
        """The joints whose command is a position to reach. Empty if actions mean something else."""
        if self.state is None or self.action is None or self.state.values.shape != self.action.values.shape:
            return []
        error, reach = np.abs(self.state.values - self.action.values), np.ptp(self.action.values, axis=0)
        # In its closest tenth of the frames, a state that follows is at its command, whatever the rest do.
        is_close = np.quantile(error, 0.1, axis=0) < self.movement
        joints = ~self.state.grippers
        commanded = joints & (reach > self.movement)
        starts_off_zero = np.abs(self.state.values[0, joints]).max(initial=0) > self.movement
        if starts_off_zero and (error[0, joints] < self.movement).all():
            return np.flatnonzero(joints).tolist()
        is_near = np.median(error, axis=0) < reach / 4
        means_position = commanded.any() and is_near[commanded].mean() >= 0.5
        return np.flatnonzero(joints & is_close).tolist() if means_position else []

    @cached_property
    def tracks_commands(self) -> bool:
        """Whether the actions surely are positions: most joints that travel stay near their commands."""
        if self.state is None or self.action is None or not self.followed:
            return False
        state, action = (signal.values[:, ~self.state.grippers] for signal in (self.state, self.action))
        travel = np.ptp(np.quantile(state, [0.05, 0.95], axis=0), axis=0)
        is_near = np.median(np.abs(state - action), axis=0) < travel / 4
        return bool((travel > self.movement).any() and is_near[travel > self.movement].mean() > 0.5)

    def joints(self, arm: str | None = None) -> Array:
        """The state without its grippers, of one arm or of the whole robot."""
        assert self.state is not None
        own = np.array([(arm or "").lower() in name.lower() for name in self.state.names])
        return self.state.values[:, own & ~self.state.grippers]

    @cached_property
    def unwrapped_joints(self) -> Array:
        """Without the jump of an angle that wraps round."""
        joints, turn = self.joints(), 2 * np.pi * self.radian
        steps = np.diff(joints, axis=0, prepend=joints[:1])
        wraps = np.sign(steps) * (np.abs(np.abs(steps) - turn) < 2 * self.movement)
        return np.asarray(joints - turn * wraps.cumsum(axis=0))

    @property
    def window_sec(self) -> float:
        return 2 * max(1, round(SPEED_WINDOW_SEC * self.fps / 2)) / self.fps

    def speeds(self, values: Array) -> Array:
        """For each frame and channel. Taken over a short window, which sensor noise does not add up in."""
        half = round(self.window_sec * self.fps / 2)
        return np.asarray(np.ptp(windows(values, half), axis=2) / self.window_sec)

    def is_moving(self, arm: str | None = None) -> Array:
        """For each frame."""
        return np.asarray((self.speeds(self.joints(arm)) > self.rules.idle_speed * self.radian).any(axis=1))

    def wrist_arms(self, cameras: list[str]) -> dict[str, str]:
        """For each wrist camera whose arm is known, what that arm's joint names contain."""
        if self.state is None:
            return {}
        sides = [side for side in SIDES if any(side in name.lower() for name in self.state.names)]
        wrists = [camera for camera in cameras if WRIST.search(camera)]
        found = {camera: side for camera in wrists for side in sides if side in camera.lower()}
        if len(wrists) == 1 and not sides:
            found = {wrists[0]: ""}
        given = self.rules.wrist_cameras
        return found if given is None else {camera: arm for camera, arm in given.items() if camera in cameras}


def windows(values: Array, half: int) -> Array:
    """On a third axis, each frame with so many on both sides. The first and the last frame are repeated."""
    return sliding_window_view(np.pad(values, ((half, half), (0, 0)), "edge"), 2 * half + 1, axis=0)


def widest_reach(values: Array) -> float:
    """The range of the channel that has the widest."""
    return float(np.ptp(values, axis=0).max(initial=0))


def noise_of(values: Array) -> Array:
    """For each channel, its median change of step, to which smooth motion adds little."""
    if len(values) < 3:
        return np.zeros(values.shape[1:])
    return np.asarray(np.median(np.abs(np.diff(values, 2, axis=0)), axis=0))


def _grippers_among(column: str, names: list[str], rules: Inspection) -> list[bool]:
    if rules.grippers is not None:
        return [name in rules.grippers or column in rules.grippers for name in names]
    if GRIPPER_COLUMN.fullmatch(column):
        return [True] * len(names)
    has_hand = any("thumb" in name.lower() for name in names)
    return [bool(roles.GRIPPER.search(name) or (has_hand and DIGIT.search(name))) for name in names]


def unknown_names(info: Info, rules: Inspection) -> list[str]:
    """The names in the settings that this dataset does not have."""
    named = [rules.state, rules.action, *(rules.wrist_cameras or {})]
    return [name for name in named if name and name not in info.features]
