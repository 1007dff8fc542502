"""Whether the task was done, as the columns that describe the scene and the gripper's width tell it."""

import re
from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import BaseModel

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.first_frame import fresh_joints
from eva_pipeline.curation.inspection.grippers import grasp_frames
from eva_pipeline.curation.inspection.motion import Motion
from eva_pipeline.curation.inspection.packed import Packed
from eva_pipeline.curation.inspection.usual import SAMPLE, densest_half, densest_halves, if_rare
from eva_pipeline.model import roles
from eva_pipeline.model.codes import Code
from eva_pipeline.model.info import Info

OF_THE_SCENE = re.compile(
    r"(?!action|next\.)(.*[._])?(environment|env|objects?|obj|goal|target|scene)(\b|_|\d).*"
)
MAX_CHANNELS = 128
SPREADS = 4
# A channel tells of the task if takes change it by this many times what their ends differ by.
CHANGE_OVER_SPREAD = 2
# However alike the others end, a take may be off by this share of what the task changes.
LEAST_OF_CHANGE = 0.2
LEAST_OF_TRAVEL = 0.2
MOST_THAT_FAIL = 0.45
# A hand with more fingers closes differently each time.
MAX_GRIPPERS = 2


class Scene(BaseModel, frozen=True):
    names: list[str]
    ends: Packed
    """The values of those channels in the first frame, and in the last."""
    widths: Packed
    """Of each measured gripper: its first value, its least and its greatest."""
    poses: Packed
    """The joints at the start, and at the grasp if there is one."""

    @classmethod
    def of(cls, numbers: dict[str, Array], info: Info, motion: Motion) -> Self:
        names, ends = list[str](), [np.zeros((2, 0))]
        for column in filter(OF_THE_SCENE.fullmatch, numbers):
            values = numbers[column].reshape(len(numbers[column]), -1)[[min(1, len(numbers[column]) - 1), -1]]
            if len(names) + values.shape[1] <= MAX_CHANNELS and (np.abs(values) < 1e9).all():
                own = roles.channel_names(info.features.get(column, {})) or []
                channels = own if len(own) == values.shape[1] else range(values.shape[1])
                names += (f"{column} {channel}" for channel in channels)
                ends.append(values)
        measured = (s for s in motion.signals if s is not motion.action and not s.column.startswith("action"))
        grippers = np.hstack([each.values[:, each.grippers] for each in measured] or [np.zeros((2, 0))])
        widths = np.clip([grippers[0], grippers.min(axis=0), grippers.max(axis=0)], -1e9, 1e9)
        poses = fresh_joints(motion)[[0, *grasp_frames(motion)]].clip(-1e9, 1e9)
        return cls(names=names, ends=np.hstack(ends), widths=widths, poses=poses)


def misses(scenes: list[Scene]) -> tuple[Array, list[str]] | None:
    """How far each take ends from where it should, in times what is allowed, and in which channel.

    A channel should end at one value, or at a fixed distance from where some channel began, such as a goal.
    None if the task changes no channel in a way that can be foreseen.
    """
    starts, ends = np.stack([scene.ends for scene in scenes], axis=1).astype(np.float64)
    sample = slice(None, None, 1 + len(scenes) // SAMPLE)
    origins = np.hstack([np.zeros((len(scenes), 1)), starts])
    changes, errors, spreads = np.median(np.abs(ends - starts)[sample], axis=0), [], []
    for channel in range(ends.shape[1]):
        centres, own = densest_halves(ends[sample, [channel]] - origins[sample])
        best = int(own.argmin())
        errors.append(np.abs(ends[:, channel] - origins[:, best] - centres[best]))
        spreads.append(own[best])
    columns = np.array([name.rpartition(" ")[0] for name in scenes[0].names])
    is_informative = changes > CHANGE_OVER_SPREAD * np.array(spreads)
    if not is_informative.any():
        return None
    # Channels of one column share a unit, as far as anything tells.
    whole = np.array([np.linalg.norm(changes[is_informative & (columns == column)]) for column in columns])
    allowed = np.maximum(SPREADS * np.array(spreads), LEAST_OF_CHANGE * whole)
    ratios = np.transpose(errors)[:, is_informative] / allowed[is_informative]
    return ratios.max(axis=1), np.array(scenes[0].names)[is_informative][ratios.argmax(axis=1)].tolist()


def scene_warnings(ratios: Array, channels: list[str]) -> Iterator[tuple[int, Code, str]]:
    for place in np.flatnonzero(if_rare(ratios > 1, MOST_THAT_FAIL)).tolist():
        detail = f"{channels[place]} does not end where the task leaves it, given how it began"
        yield place, Code.not_done, detail


def empty_grasps(scenes: list[Scene]) -> Iterator[tuple[int, Code, str]]:
    """An object stops the fingers, so a gripper that closes much further than usual has none."""
    first, least, greatest = np.stack([scene.widths for scene in scenes], axis=1).astype(np.float64)
    is_empty = np.zeros(len(scenes), bool)
    for gripper in range(first.shape[1] if first.shape[1] <= MAX_GRIPPERS else 0):
        closing = [-least[:, gripper], greatest[:, gripper]]
        strokes = [np.median(closing[0] + first[:, gripper]), np.median(closing[1] - first[:, gripper])]
        closed, travel = closing[int(np.argmax(strokes))], max(strokes)
        usual, spread = densest_half(closed)
        # One that starts half open shows by no direction which way it closes.
        if travel > 4 * min(strokes) and travel > SPREADS * spread:
            is_empty |= closed - usual > max(SPREADS * spread, LEAST_OF_TRAVEL * travel)
    for place in np.flatnonzero(if_rare(is_empty)).tolist():
        yield place, Code.empty_grasp, "the gripper closes further than it does on the object"
