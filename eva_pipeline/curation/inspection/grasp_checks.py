"""Compares how the grippers open and close with how they do in the task's other episodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median, median_low
from typing import Self

import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.base.arrays import Array
from eva_pipeline.base.grouping import by_key
from eva_pipeline.curation.inspection.course import Course
from eva_pipeline.curation.inspection.findings import found
from eva_pipeline.curation.inspection.grippers import MIN_GRIPPER_TRAVEL, turning_frames
from eva_pipeline.curation.inspection.motion import SIDES
from eva_pipeline.curation.inspection.usual import if_rare, spread
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding

STROKE_OF_TRAVEL = 1 / 3
# A gripper with less than this share of the widest one's travel is parked.
PARKED = 0.1
STROKES_OF_A_GRASP = 2
SPREADS = 2


@dataclass(frozen=True)
class Grasps:
    """What the grippers do in each episode of one task."""

    strokes: list[list[int]]
    """The frames by which a hand has opened or closed."""
    has_too_few: Array
    has_too_many: Array
    ends_otherwise: Array

    @classmethod
    def of(cls, courses: list[Course]) -> Self:
        travels = _travels(courses)
        strokes = [_strokes(course, travels) for course in courses]
        counts = np.array([len(each) for each in strokes])
        usual = median_low(counts.tolist())
        allowed = STROKES_OF_A_GRASP + SPREADS * spread(counts)
        ends_otherwise = np.zeros(len(courses), bool)
        for name, travel in travels.items():
            ends = np.array([each.grippers.get(name, [(0, np.nan)])[-1][1] for each in courses])
            ends_otherwise |= np.abs(ends - np.nanmedian(ends)) > 2 * STROKE_OF_TRAVEL * travel
        has_none = (counts == 0) & (usual > 0)
        return cls(
            strokes,
            has_too_few=if_rare(has_none) | if_rare(counts <= usual - allowed),
            has_too_many=if_rare((counts >= usual + allowed) & (usual > 0)),
            ends_otherwise=ends_otherwise,
        )

    def findings(self, is_aborted: Array) -> Iterator[tuple[int, Finding]]:
        """Each with its episode's place in the list."""
        usual = median_low(map(len, self.strokes))
        for place in np.flatnonzero(self.has_too_few | self.has_too_many).tolist():
            strokes = self.strokes[place]
            times = wording.count(len(strokes), "time")
            detail = f"the gripper opens or closes {times}, where {usual} is usual"
            if self.has_too_many[place]:
                yield place, found(Code.regrasp, (strokes[0], strokes[-1]), detail)
            elif not strokes or not is_aborted[place]:
                yield place, found(Code.no_grasp, None, detail)


def _travels(courses: list[Course]) -> dict[str, float]:
    """How far each gripper that the task uses travels, in the episodes that use it."""
    seen = by_key((name, float(np.ptp(own[:, 1]))) for each in courses for name, own in each.grippers.items())
    # The upper quartile, since each of two hands may do the task half of the time.
    wide = {
        name: float(np.quantile(travels + [0] * (len(courses) - len(travels)), 0.75))
        for name, travels in seen.items()
    }
    widest = max(wide.values(), default=0)
    least = max(MIN_GRIPPER_TRAVEL, PARKED * widest)
    return {
        name: median(used)
        for name, travels in seen.items()
        if widest > least and (used := [each for each in travels if each > max(least, wide[name] / 3)])
    }


def _strokes(course: Course, travels: dict[str, float]) -> list[int]:
    """The fingers of one hand close together, so its busiest speaks for it."""
    hands: dict[str, list[int]] = {}
    for name, travel in travels.items():
        side = next((side for side in SIDES if side in name.lower()), "")
        turns = turning_frames(course.grippers.get(name, np.zeros(0)).tolist(), STROKE_OF_TRAVEL * travel)
        hands[side] = max(hands.get(side, []), turns, key=len)
    return sorted(frame for turns in hands.values() for frame in turns)
