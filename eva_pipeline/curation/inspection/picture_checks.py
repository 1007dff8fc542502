"""The checks on an episode's cameras. Each video is decoded once, into a few numbers a frame."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eva_pipeline.base.arrays import Array, runs
from eva_pipeline.base.errors import DatasetError, FileError
from eva_pipeline.curation.inspection.findings import CheckResult, NotChecked, found, span
from eva_pipeline.curation.inspection.motion import Motion, widest_reach
from eva_pipeline.media.pictures import Preview
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding

# Grey levels, of the block that changed most. A live sensor on a still scene gives 1 to 5.
NOISE = 2
VISIBLE = 12
RARELY = 0.1
DIM_OVER_BLACK = 4
MAX_SHADOW_SEC = 2
MIN_FROZEN_FRAMES = 4
CERTAIN_OVER_FROZEN = 3
STUTTER_WINDOW_SEC = 2
STEP_SEC = 0.05
# In grey levels, of the whole picture.
LEAST_BUSY = 0.3
HELD_OF_BUSY = 0.2
MIN_BUSY_FRAMES = 20
# The slowest step of a steady movement, as a share of the fastest near it.
STEADY = 0.2


@dataclass(frozen=True)
class Trace:
    """For each frame of a camera."""

    brightest: Array
    change: Array
    """Of the block that changed most since the frame before."""
    mean_change: Array
    is_repeat: Array
    error: str | None
    """Why decoding stopped, if it did."""
    ends: tuple[Array, Array] | None
    """Its first and its last picture."""

    @classmethod
    def of(cls, previews: Iterable[Preview]) -> Self:
        rows, recent, error = [], deque[Array](maxlen=2), None
        first = last = None
        try:
            for last in previews:
                picture, first = last.grey.astype(np.int16), last.picture() if first is None else first
                if recent and recent[-1].shape != picture.shape:
                    raise DatasetError("the picture changes size")
                changes = [np.abs(picture - earlier) for earlier in recent] or [np.ones(1)]
                # With a keyframe every other frame, one picture decodes as two that take turns.
                is_repeat = not all(change.any() for change in changes) and changes[-1].max() < VISIBLE
                rows.append((picture.max(), changes[-1].max(), changes[-1].sum() / picture.size, is_repeat))
                recent.append(picture)
        except DatasetError as failure:
            error = failure.cause if isinstance(failure, FileError) else str(failure)
        brightest, change, mean_change, is_repeat = np.array(rows, float).reshape(-1, 4).T
        ends = None if first is None or last is None or error else (first, last.picture())
        return cls(brightest, change, mean_change, is_repeat > 0, error, ends)

    @property
    def held_share(self) -> float | None:
        """Of the frames amid movement, those that only repeat the one before. None if they are few."""
        around = _on_both_sides(self.mean_change)
        is_busy = around > max(LEAST_BUSY, np.quantile(around, 0.5))
        is_held = self.mean_change < HELD_OF_BUSY * around
        return float(is_held[is_busy].mean()) if is_busy.sum() >= MIN_BUSY_FRAMES else None


def check_pictures(
    traces: dict[str, Trace], length: int, motion: Motion, depth_cameras: Collection[str]
) -> Iterator[CheckResult]:
    arms, sound = motion.wrist_arms(list(traces)), {}
    for camera, trace in traces.items():
        frames = len(trace.change)
        if trace.error:
            yield found(Code.corrupt_video, (min(frames, length - 1),) * 2, f"{camera}: {trace.error}")
        elif frames != length:
            detail = f"{camera} has {frames} frames for {length} rows"
            yield found(Code.frame_count_mismatch, (min(frames, length - 1), length - 1), detail)
        if camera in depth_cameras:  # A flat wall is not black, and its distance has no sensor noise.
            for code in ("black_camera", "frozen_camera"):
                yield NotChecked(code=code, reason=f"{camera} holds distances")
        if not frames or camera in depth_cameras:
            continue
        is_black = trace.brightest <= motion.rules.black_level
        if is_black.any():
            detail = f"{camera} is black in {is_black.sum()} frames"
            is_shadow = _only_fades(trace, is_black, motion)
            yield found(Code.black_camera, span(is_black), detail, is_only_warning=is_shadow)
        yield from _stutter(camera, trace, is_black, arms.get(camera), motion)
        if motion.state is None or frames != length:
            yield NotChecked(code="frozen_camera", reason=f"{camera} cannot be laid beside a state")
        elif (frozen := _frozen(trace, arms.get(camera), motion) & ~is_black).any():
            detail = f"{camera} repeats one picture while the robot moves"
            is_certain = _is_surely_frozen(trace, frozen, arms.get(camera), motion)
            yield found(Code.frozen_camera, span(frozen), detail, is_only_warning=not is_certain)
        elif not is_black.any():
            sound[camera] = trace
    yield from _swaps({camera: arm for camera, arm in arms.items() if camera in sound}, sound, motion)


def _on_both_sides(change: Array) -> Array:
    """For each frame, how much change there is both in the three before it and in the three after."""
    near = sliding_window_view(np.pad(change, 3), 3).max(axis=1)
    return np.asarray(np.minimum(near[:-4], near[4:]))


def _only_fades(trace: Trace, is_black: Array, motion: Motion) -> bool:
    """Whether it darkens gradually and briefly each time, as when a wrist camera is covered."""
    dim = np.pad(trace.brightest, 1) <= DIM_OVER_BLACK * motion.rules.black_level
    return not is_black.all() and all(
        dim[first] and dim[last + 2] and last + 1 - first < MAX_SHADOW_SEC * motion.fps
        for first, last in runs(is_black)
    )


def _frozen(trace: Trace, arm: str | None, motion: Motion) -> Array:
    frozen, least = np.zeros(len(trace.change), bool), motion.rules.frozen_sec * motion.fps - 1

    def moves(first: int, last: int, which: str | None) -> bool:
        return widest_reach(motion.joints(which)[max(0, first - 1) : last + 1]) > motion.movement

    # A camera that rides on a moving arm must show more than noise.
    for first, last in runs(trace.change <= NOISE, least) if arm is not None else ():
        frozen[first : last + 1] |= moves(first, last, arm)
    # Any other may be looking at a still scene. Then only the loss of its own noise gives it away.
    peers = motion.is_moving() if arm is None else ~motion.is_moving(arm)
    settled = sliding_window_view(np.pad(trace.is_repeat, 3, "edge"), 7).sum(axis=1) >= 4
    stills = runs((trace.is_repeat | settled) & (trace.change < VISIBLE), least - 2)
    for first, last in stills:
        others = peers.copy()
        for start, end in stills if arm is None else [(first, last)]:
            others[max(0, start - 3) : end + 4] = False
        is_known_alive = others.sum() >= motion.fps and trace.is_repeat[others].mean() < RARELY
        if moves(first, last, None) and (is_known_alive or (arm is None and others.sum() < motion.fps)):
            frozen[first : last + 1] = True
    return frozen


def _is_surely_frozen(trace: Trace, frozen: Array, arm: str | None, motion: Motion) -> bool:
    """A codec can take the noise out of a still scene, but then no jump follows to catch up."""
    for first, last in runs(frozen, MIN_FROZEN_FRAMES):
        after = trace.change[last + 1 : last + 7]
        jumps = len(after) > 1 and after.max() >= max(2 * VISIBLE, 2 * np.median(after))
        is_long = last + 1 - first >= CERTAIN_OVER_FROZEN * motion.rules.frozen_sec * motion.fps
        if arm is not None or jumps or is_long:
            return True
    return False


def _stutter(
    camera: str, trace: Trace, is_black: Array, arm: str | None, motion: Motion
) -> Iterator[Finding]:
    """Frames that barely change, between frames that change a lot, while the robot does not pause."""
    busy = _on_both_sides(trace.change)
    is_held = (busy >= VISIBLE) & (trace.change <= np.minimum(2 * NOISE, busy / 8)) & ~is_black
    if motion.state is not None and len(motion.state.values) == len(is_held):
        # The camera of an arm at rest may be watching the other.
        is_held &= np.where(
            motion.is_moving(arm), _moves_steadily(arm, motion), _moves_steadily(None, motion)
        )
    window = min(len(is_held), max(10, round(STUTTER_WINDOW_SEC * motion.fps)))
    share = sliding_window_view(is_held, window).mean(axis=1)
    if (is_bad := share >= motion.rules.stutter_share).any() and window >= 10:
        first, last = span(is_bad)
        detail = f"{camera} repeats up to {share.max():.0%} of its frames"
        yield found(Code.camera_stutter, (first, last + window - 1), detail)


def _moves_steadily(arm: str | None, motion: Motion) -> Array:
    """For each frame. It looks to both sides, since a camera shows a pause a little early or late."""
    joints, apart = motion.joints(arm), max(1, round(STEP_SEC * motion.fps))
    earlier = joints[np.maximum(0, np.arange(len(joints)) - apart)]
    steps = np.abs(joints - earlier).max(axis=1, initial=0)
    around = sliding_window_view(np.pad(steps, 2 * apart, "edge"), 4 * apart + 1)
    return np.asarray(motion.is_moving(arm) & (around.min(axis=1) > STEADY * around.max(axis=1)))


def _swaps(arms: dict[str, str], traces: dict[str, Trace], motion: Motion) -> Iterator[CheckResult]:
    """While one arm moves alone, its own camera must see more change than the other's."""
    pairs = [pair for pair in combinations(arms, 2) if arms[pair[0]] != arms[pair[1]]]
    if not pairs:
        yield NotChecked(
            code="cameras_swapped", reason="there are no two sound wrist cameras with known arms"
        )
    for pair in pairs:
        crossed, judged = np.zeros(len(traces[pair[0]].change), bool), 0
        for own, other in (pair, pair[::-1]):
            alone = motion.is_moving(arms[own]) & ~motion.is_moving(arms[other])
            theirs = traces[other]
            changes_more = theirs.mean_change > motion.rules.swap_ratio * traces[own].mean_change
            crossed |= alone & changes_more & (theirs.change >= VISIBLE)
            judged += int(alone.sum())
        if judged < motion.fps:
            yield NotChecked(code="cameras_swapped", reason="neither arm moves alone for long enough")
        elif crossed.sum() > judged / 2 or runs(crossed, 1.5 * motion.fps):
            detail = f"{pair[0]} and {pair[1]} each move with the other's arm"
            yield found(Code.cameras_swapped, span(crossed), detail)
