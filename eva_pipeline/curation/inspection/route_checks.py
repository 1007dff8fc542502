"""Compares the way that the joints go with the way that they go in the task's other episodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.course import POSES, Course, stacked
from eva_pipeline.curation.inspection.findings import found
from eva_pipeline.curation.inspection.grasp_checks import Grasps
from eva_pipeline.curation.inspection.usual import MIN_PEERS, SAMPLE, if_rare, spread
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding

SPREADS = 4
LEAST_OF_REACH = 0.2
MOST_ODD_ENDINGS = 1 / 4
SHARES = np.linspace(0.1, 1, 19)
NEARLY_ALL = 0.9
SHORT = 2 / 3
FAR_TOO_SHORT = 1 / 2


@dataclass(frozen=True)
class Routes:
    """For each episode of one task, how its route differs from the usual one, which is the median."""

    deviation: Array
    """Over the whole route, in times the median episode's."""
    end_deviation: Array
    """Of the joint that ends most unusually, in times what is allowed."""
    share_done: Array
    """How much of the usual route it fits best."""
    share_of_distance: Array
    is_far_too_short: Array

    @classmethod
    def of(cls, courses: list[Course]) -> Self | None:
        """None if the joints usually stand still."""
        distances = np.array([course.distance for course in courses])
        if not (distance := np.median(distances)):
            return None
        routes = _on_one_turn(stacked([course.by_distance for course in courses]), courses[0].full_turn)
        sample = routes[:: 1 + len(routes) // SAMPLE]
        usual, reach = np.median(sample, axis=0), np.median(np.ptp(sample, axis=1).max(axis=1))
        # A joint that the episodes use as they please, as a wrist's roll often is, may end anywhere.
        strays = np.sort(np.abs(sample - usual)[:, : -POSES // 4].mean(axis=1), axis=0)
        freedom = strays[-1 - max(1, len(sample) // 10)]
        allowed = np.maximum(np.maximum(SPREADS * spread(sample[:, -1]), freedom), LEAST_OF_REACH * reach)
        small_sample = 1 + MIN_PEERS / len(sample)  # A few episodes show less than the task's whole spread.
        allowed *= small_sample
        misfits = _misfits(routes, usual, np.maximum(freedom, LEAST_OF_REACH * reach))
        share_done = SHARES[misfits.argmin(axis=1)]
        # Half the usual distance is too short. So is somewhat more, if it is the usual route's beginning.
        short = 1 - small_sample * (1 - SHORT)
        too_short = distance * np.where(share_done < SHORT, short, 0).clip(FAR_TOO_SHORT)
        return cls(
            deviation=misfits[:, -1] / max(float(np.median(misfits[:, -1])), 0.1),
            end_deviation=(np.abs(routes[:, -1] - usual[-1]) / allowed).max(axis=1),
            share_done=share_done,
            share_of_distance=distances / distance,
            is_far_too_short=distances < np.minimum(too_short, distance - 2 * spread(distances)),
        )

    def is_aborted(self, grasps: Grasps) -> Array:
        """It goes the usual way but not all of it, and the joints or the grippers show what is left."""
        is_unfinished = (self.end_deviation > 1) | grasps.has_too_few | if_rare(grasps.ends_otherwise)
        stops_early = (self.share_done < NEARLY_ALL) & (self.share_of_distance < 1)
        # One that grasps as often as the others, and ends where they do, has found a shorter way.
        is_too_short = self.is_far_too_short & (is_unfinished | (not any(grasps.strokes)))
        return np.asarray(if_rare(is_unfinished & stops_early) | if_rare(is_too_short))

    def findings(self, grasps: Grasps, lengths: list[int]) -> Iterator[tuple[int, Finding]]:
        """Each with its episode's place in the list."""
        is_aborted = self.is_aborted(grasps)
        ends_elsewhere = if_rare((self.end_deviation > 1) & ~is_aborted, MOST_ODD_ENDINGS)
        grips_otherwise = if_rare(grasps.ends_otherwise & ~is_aborted, MOST_ODD_ENDINGS) & ~grasps.has_too_few
        for place in np.flatnonzero(is_aborted | ends_elsewhere | grips_otherwise).tolist():
            end = (lengths[place] - 1,) * 2
            if is_aborted[place]:
                detail = f"it ends after {self.share_of_distance[place]:.0%} of the task's usual distance"
                yield place, found(Code.aborted, end, detail)
            elif ends_elsewhere[place]:
                yield place, found(Code.unusual_ending, end, "the robot ends far from where it usually does")
            else:
                detail = "the gripper ends closed where it is usually open, or the reverse"
                yield place, found(Code.unusual_ending, end, detail)


def _on_one_turn(routes: Array, turn: float) -> Array:
    """An angle that starts near half a turn has either sign. Gives it the usual one."""
    starts = routes[:, 0]
    usual = np.quantile(starts, 0.5, axis=0, method="lower")
    is_wrapped = (np.abs(starts + usual) < turn / 8) & (np.abs(np.abs(starts - usual) - turn) < turn / 8)
    return np.asarray(routes + (is_wrapped * np.sign(usual) * turn).astype(routes.dtype)[:, None])


def _misfits(routes: Array, usual: Array, scale: Array) -> Array:
    """For each episode, its root mean square distance from the first part of the usual route, by share."""
    poses = np.arange(POSES)
    parts = np.array([[np.interp(poses * share, poses, joint) for joint in usual.T] for share in SHARES])
    own = ((routes - usual[0]) / scale).reshape(len(routes), -1)
    theirs = ((parts.transpose(0, 2, 1) - usual[0]) / scale).reshape(len(SHARES), -1).astype(own.dtype)
    squares = (own**2).sum(axis=1)[:, None] + (theirs**2).sum(axis=1) - 2 * own @ theirs.T
    return np.asarray(np.sqrt(np.maximum(squares, 0) / POSES))
