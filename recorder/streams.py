"""The vectors that a robot sends, and the dataset columns that they become."""

from dataclasses import dataclass

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.media.pictures import MAX_PIXELS
from eva_pipeline.settings.robot import EEF_PARTS, Robot

QUATERNION_AT = EEF_PARTS.index("qw")
GRIPPER_AT = len(EEF_PARTS) - 1


@dataclass(frozen=True)
class Stream:
    """One vector of an `Observation`. A column is its streams side by side."""

    name: str
    column: str
    channels: list[str]
    held: list[int]
    """Grippers, which keep their last value between samples."""
    quaternions: list[int]
    """Where each begins."""


def vector_streams(robot: Robot) -> list[Stream]:
    columns = robot.columns
    joints, poses = [], []
    for name, group in robot.groups.items():
        channels = _prefixed(name, group.joint_names())
        joints.append(Stream(f"state/{name}", columns.state, channels, group.gripper_positions, []))
        if group.has_eef:
            channels = _prefixed(name, list(EEF_PARTS))
            poses.append(Stream(f"eef/{name}", columns.eef or "", channels, [GRIPPER_AT], [QUATERNION_AT]))
    streams = [*joints, *poses]
    if robot.action_source == "robot":
        action = _joined("action", columns.action, joints)
        streams = [*joints, action, *poses, _joined("action_eef", columns.action_eef or "", poses)]
    return [stream for stream in streams if stream.column and stream.channels]


def next_frame_columns(robot: Robot) -> dict[str, str]:
    """The columns that the robot does not send, each with the one whose next frame it holds."""
    if robot.action_source == "robot":
        return {}
    columns = robot.columns
    found = {columns.action: columns.state}
    if columns.action_eef and columns.eef and any(group.has_eef for group in robot.groups.values()):
        found[columns.action_eef] = columns.eef
    return found


def side(group: str) -> str:
    """`left` for `left_arm`: what its joints' names start with, and its wrist camera's name contains."""
    return group.removesuffix("_arm")


def as_vector(value: object, stream: Stream) -> Array | None:
    """The value as float32, or None if it is not a vector of the stream's length."""
    # NumPy would pad a list of texts to the longest, which can take any amount of memory.
    is_numbers = isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value)
    if not (is_numbers or isinstance(value, np.ndarray)):
        return None
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.shape != (len(stream.channels),):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype("<f4")


def as_picture(value: object) -> Array | None:
    """The value, or None if it is not uint8 H x W x 3."""
    if not isinstance(value, np.ndarray) or value.dtype != np.uint8 or value.shape[2:] != (3,):
        return None
    return value if 0 < value.shape[0] * value.shape[1] <= MAX_PIXELS else None


def _prefixed(group: str, names: list[str]) -> list[str]:
    return [f"{side(group)}.{name}" for name in names]


def _joined(name: str, column: str, parts: list[Stream]) -> Stream:
    whole = Stream(name, column, [], [], [])
    for part in parts:
        whole.held.extend(len(whole.channels) + at for at in part.held)
        whole.quaternions.extend(len(whole.channels) + at for at in part.quaternions)
        whole.channels.extend(part.channels)
    return whole
