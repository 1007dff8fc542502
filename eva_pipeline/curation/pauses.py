"""Finds the pauses inside a take that can be cut out without a jump."""

from collections.abc import Callable, Iterator

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.activity import is_active
from eva_pipeline.curation.inspection.grippers import MIN_GRIPPER_TRAVEL
from eva_pipeline.curation.inspection.motion import Motion, widest_reach
from eva_pipeline.curation.inspection.picture_checks import VISIBLE
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.statistics import numeric
from eva_pipeline.settings.inspection import Inspection

MIN_PAUSE_SEC = 0.3
# Across a cut, a joint may move as far as it does in this time at `idle_speed`.
JUMP_SEC = 0.1
# Or by this share of the widest joint's range if that is less. A gripper, by this share of its own.
JUMP_SHARE = 0.01
# In blocks, each of which averages the noise of its pixels.
SCENE_WIDTH = 32


def pauses_of(rules: Inspection, episode: Episode) -> list[tuple[int, int]]:
    """Of an episode with one range and all of its frames, in its source's frames."""
    motion = Motion.of(numeric(episode.columns()), episode.info, rules)
    if motion.state is None or not (active := is_active(motion)).any():
        return []
    moving = np.flatnonzero(active)
    is_still = ~active & (moving[0] < np.arange(len(active))) & (np.arange(len(active)) < moving[-1])
    shortest = max(2, round(MIN_PAUSE_SEC * motion.fps))
    if is_still.sum() < shortest:
        return []
    signals, limits = _signals(motion)
    scenes = [
        {
            frame: each.grey.astype(np.int16)
            for frame, each in enumerate(track.previews(SCENE_WIDTH))
            if frame < len(active) and is_still[frame]
        }
        for track in episode.cameras().values()
    ]

    def is_same(first: int, second: int) -> bool:
        return bool(
            (np.abs(signals[first] - signals[second]) <= limits).all()
            and all(second in own and np.abs(own[first] - own[second]).max() < VISIBLE for own in scenes)
        )

    offset = episode.edits.trim[0] if episode.edits.trim else 0
    alike = _runs_like_their_first(np.flatnonzero(is_still).tolist(), is_same)
    # The first and the last frame of a run stay, and become neighbours.
    return [(offset + first + 1, offset + last) for first, last in alike if last - first > shortest]


def _signals(motion: Motion) -> tuple[Array, Array]:
    """The state, the grippers and the commanded positions, and how far each channel may jump."""
    values, limits = [], []
    for signal in motion.signals:
        joints = min(
            motion.rules.idle_speed * motion.radian * JUMP_SEC, JUMP_SHARE * widest_reach(motion.joints())
        )
        grippers = JUMP_SHARE * np.maximum(np.ptp(signal.values, axis=0), MIN_GRIPPER_TRAVEL)
        # A command that is a speed or a step says nothing of where the robot is.
        is_position = signal is not motion.action or bool(motion.followed)
        values.append(signal.values)
        limits.append(np.where(signal.grippers, grippers, joints if is_position else np.inf))
    return np.hstack(values), np.concatenate(limits)


def _runs_like_their_first(
    frames: list[int], is_same: Callable[[int, int], bool]
) -> Iterator[tuple[int, int]]:
    """The first and the last frame of each."""
    first = last = frames[0]
    for frame in frames[1:]:
        if frame != last + 1 or not is_same(first, frame):
            yield first, last
            first = frame
        last = frame
    yield first, last
