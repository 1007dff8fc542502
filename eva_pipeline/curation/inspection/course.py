"""An episode's motion in a few hundred numbers: all that the comparison with other episodes needs."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.first_frame import fresh_joints
from eva_pipeline.curation.inspection.grippers import gripper_courses
from eva_pipeline.curation.inspection.motion import Motion, noise_of, widest_reach, windows
from eva_pipeline.curation.inspection.packed import Packed

POSES = 20
MIN_FRAMES = 5
# Sums of squares must fit the 32 bits that poses are stored in.
LARGEST_VALUE = 1e9
SMOOTHING_SEC = 0.2
REACH_OVER_NOISE = 8
STILL_OF_MOVEMENT = 0.2
# Shares of the reach.
STRIDE = 0.05
UNDER_WAY = 0.1


class Course(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    by_distance: bytes
    """Poses at equal distances along the way, so that pauses and speed do not count."""
    by_time: bytes
    """Poses at equal times between setting off and arriving."""
    distance: float
    """Along the way. 0 if the robot stays where it is."""
    frames_under_way: float
    full_turn: float
    grippers: dict[str, Packed]
    """Rows of a frame and a value."""

    @classmethod
    def of(cls, motion: Motion) -> Self | None:
        """None if the state shows no course: it is too short, or all noise."""
        joints = fresh_joints(motion)
        if len(joints) < MIN_FRAMES or not joints.size or np.abs(joints).max() > LARGEST_VALUE:
            return None
        is_still = widest_reach(joints) < STILL_OF_MOVEMENT * motion.movement
        if not is_still and (np.ptp(joints, axis=0) <= REACH_OVER_NOISE * noise_of(joints)).all():
            return None
        # A running median, which a spike does not move.
        joints = np.median(windows(joints, max(1, round(SMOOTHING_SEC * motion.fps / 2))), axis=2)
        reach = widest_reach(joints)
        waypoints = joints[[0, -1]] if is_still else _waypoints(joints, STRIDE * reach)
        along = np.concatenate([[0], np.linalg.norm(np.diff(waypoints, axis=0), axis=1).cumsum()])
        first = _sets_off(joints, UNDER_WAY * reach)
        last = len(joints) - 1 - _sets_off(joints[::-1], UNDER_WAY * reach)
        return cls(
            by_distance=_sampled(waypoints, along, 0, along[-1]),
            by_time=_sampled(joints, np.arange(len(joints)), first, last),
            distance=0 if is_still else along[-1],
            frames_under_way=last - first,
            full_turn=2 * np.pi * motion.radian,
            grippers=gripper_courses(motion),
        )


def stacked(poses: list[bytes]) -> Array:
    """Episodes, poses and joints on the three axes."""
    return np.frombuffer(b"".join(poses), "<f4").reshape(len(poses), POSES, -1)


def _waypoints(joints: Array, stride: float) -> Array:
    """Poses a stride apart, so that trembling adds no distance."""
    kept = [joints[0]]
    for pose in joints:
        if np.abs(pose - kept[-1]).max() > stride:
            kept.append(pose)
    return np.array([*kept, joints[-1]])


def _sets_off(joints: Array, away: float) -> float:
    """When the robot is first so far from its start, to a fraction of a frame."""
    distance = np.abs(joints - joints[0]).max(axis=1)
    frame = int((distance > away).argmax())
    return float(np.interp(away, distance[frame - 1 : frame + 1], [frame - 1, frame])) if frame else 0


def _sampled(poses: Array, at: Array, start: float, end: float) -> bytes:
    wanted = np.linspace(start, end, POSES)
    return np.stack([np.interp(wanted, at, joint) for joint in poses.T], axis=1).astype("<f4").tobytes()
