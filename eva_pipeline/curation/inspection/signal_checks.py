"""The checks on an episode's numbers."""

import math
import re
from collections.abc import Iterator

import numpy as np

from eva_pipeline.base.arrays import Array, runs
from eva_pipeline.curation.inspection.activity import is_active
from eva_pipeline.curation.inspection.findings import CheckResult, NotChecked, found, span
from eva_pipeline.curation.inspection.first_frame import stale_jump
from eva_pipeline.curation.inspection.frozen_state import frozen_state
from eva_pipeline.curation.inspection.grippers import MIN_GRIPPER_TRAVEL, turning_frames
from eva_pipeline.curation.inspection.motion import Motion, Signal, widest_reach
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding

CLOCKS = ("timestamp", "capture_time", "measured_timestamp")
GAP_WARNING_PERIODS = 3
SPIKE_OVER_NEIGHBOURS = 4
STALE_OVER_SPIKE = 2
STALE_OF_REACH = 0.25
CHATTER_SHARE = 0.2
CERTAIN_CHATTER_SEC = 2
CERTAIN_SPIKE_OVER_STEP = 10
JOINT = re.compile(r"joint|qpos|(?<![a-z])j\d|shoulder|elbow|wrist|waist|forearm", re.IGNORECASE)
NOT_A_POSITION = re.compile(r"vel|speed|acc|effort|torque|force|current|grip|finger", re.IGNORECASE)
LAG_WINDOW_SEC = 2
MAX_LAG_SEC = 1.5
LAG_FIT = 0.3


def check_signals(numbers: dict[str, Array], motion: Motion) -> Iterator[CheckResult]:
    yield from _gaps(numbers, motion)
    if motion.state is None:
        for code in ("spike", "gripper_chatter", "state_frozen", "state_lag", "stale_first_frame", "idle"):
            yield NotChecked(code=code, reason="no state column was found")
        return
    if jump := stale_jump(motion):
        yield found(Code.stale_first_frame, (0, 0), f"the state jumps by {jump:.2f} after the first frame")
    # A command that is a speed or a step may rightly last one frame.
    for signal in filter(None, [motion.state, motion.action if motion.followed else None]):
        yield from _spikes(signal, motion)
    for signal in filter(None, [motion.state, motion.action]):
        yield from _wraps(signal, motion)
    yield from _chatter(motion)
    if motion.followed:
        yield from (lag := list(_lag(motion)))
        # A late state also stands still for a while each time that its command sets off.
        yield from frozen_state(motion, MAX_LAG_SEC if lag else motion.rules.lag_sec / 2)
    else:
        for code in ("state_frozen", "state_lag"):
            yield NotChecked(code=code, reason="the actions are not positions for the state to follow")
    yield from _idle(motion)


def _gaps(numbers: dict[str, Array], motion: Motion) -> Iterator[CheckResult]:
    clocks = [name for name in CLOCKS if name in numbers and numbers[name].size == len(numbers[name])]
    if not clocks:
        yield NotChecked(code="time_gap", reason="the table has no time")
    seen = set[int]()
    for name in clocks:
        steps = np.diff(numbers[name].ravel())
        if steps.size and not 0.1 < np.median(steps) * motion.fps < 10:
            yield NotChecked(code="time_gap", reason=f"{name} does not count seconds")
            continue
        lost = steps - 1 / motion.fps
        is_long = lost > motion.rules.gap_sec - 1e-3
        is_short = ~is_long & (lost > GAP_WARNING_PERIODS / motion.fps)
        for marked in (is_long, is_short):
            if marked.any() and span(marked)[0] not in seen:
                first, last = span(marked)
                seen.add(first)
                detail = f"{name} skips up to {lost[marked].max():.2f} s"
                yield found(Code.time_gap, (first, last + 1), detail, is_only_warning=marked is is_short)
        if (steps < 0).any():
            yield found(Code.non_monotonic_timestamp, span(steps < 0), f"{name} goes back")


def _spikes(signal: Signal, motion: Motion) -> Iterator[Finding]:
    """One frame far from both of its neighbours, which agree with each other and move slowly."""
    if len(signal.values) < 5:
        return
    x = np.pad(signal.values, ((2, 2), (0, 0)), "reflect")
    before, after = x[2:-2] - x[1:-3], x[2:-2] - x[3:-1]
    size = np.where(before * after > 0, np.minimum(np.abs(before), np.abs(after)), 0)
    around = np.minimum(np.abs(x[1:-3] - x[:-4]), np.abs(x[4:] - x[3:-1]))
    is_spike = (size > motion.rules.spike * motion.radian) & (size > SPIKE_OVER_NEIGHBOURS * around)
    is_spike &= np.abs(size - 2 * np.pi * motion.radian) > motion.movement  # An angle that wraps round.
    if signal is motion.state and stale_jump(motion):
        # The take before may have left the robot some way off. That has a warning of its own.
        furthest = max(
            STALE_OVER_SPIKE * motion.rules.spike * motion.radian,
            STALE_OF_REACH * widest_reach(motion.joints()[1:]),
        )
        is_spike[0] &= size[0] > furthest
    for channel in np.flatnonzero(is_spike.any(axis=0)):
        values, marked = signal.values[:, channel], is_spike[:, channel]
        # A switch that is flicked for one frame takes a value that it has at other times too.
        if (marked := marked & ~np.isin(values, values[~marked])).any():
            name = f"{signal.column} {signal.names[channel]}"
            jump = size[marked, channel].max()
            detail = f"{name} jumps by {jump:.2f} for one frame"
            stands_out = jump > CERTAIN_SPIKE_OVER_STEP * np.median(np.abs(np.diff(values)))
            is_certain = stands_out and _is_position(signal, int(channel), motion)
            yield found(Code.spike, span(marked), detail, is_only_warning=not is_certain)


def _is_position(signal: Signal, channel: int, motion: Motion) -> bool:
    """Whether it surely is a joint's. A speed, a force or a switch may rightly jump for one frame."""
    if motion.tracks_commands and channel in motion.followed:
        return True
    name = signal.names[channel]
    return signal is motion.state and bool(JOINT.search(name)) and not NOT_A_POSITION.search(name)


def _wraps(signal: Signal, motion: Motion) -> Iterator[Finding]:
    """An angle that leaves its range at one end, and comes back at the other."""
    turn, slack = 2 * np.pi * motion.radian, 2 * motion.movement
    before, after = signal.values[:-1], signal.values[1:]
    middle = (before + after) / 2
    is_wrap = (np.abs(np.abs(after - before) - turn) < slack) & ~signal.grippers
    is_wrap &= np.minimum(np.abs(middle), np.abs(middle - turn / 2)) < slack
    # A channel that often takes large steps is in some other unit.
    is_wrap &= np.median(np.abs(after - before), axis=0) < slack if len(after) else False
    for channel in np.flatnonzero(is_wrap.any(axis=0)):
        first, last = span(is_wrap[:, channel])
        detail = f"{signal.column} {signal.names[channel]} jumps by a full turn at frame {first + 1}"
        yield found(Code.wrapped_angle, (first + 1, last + 1), detail)


def _chatter(motion: Motion) -> Iterator[CheckResult]:
    signals = [signal for signal in (motion.action, motion.state) if signal and signal.grippers.any()]
    if not signals:
        yield NotChecked(code="gripper_chatter", reason="no channel is named as a gripper")
    needed, reported = round(2 * motion.rules.chatter_hz), set[str]()
    for signal in signals:
        swing = max(MIN_GRIPPER_TRAVEL, CHATTER_SHARE * widest_reach(signal.values[:, signal.grippers]))
        for channel in np.flatnonzero(signal.grippers):
            name = signal.names[channel]
            turns = turning_frames(enumerate(signal.values[:, channel].tolist()), swing)
            quick = [(a, b) for a, b in zip(turns, turns[needed - 1 :], strict=False) if b - a < motion.fps]
            if quick and name not in reported:
                reported.add(name)
                # A person can squeeze a few times in a second, but not that fast for long.
                many = CERTAIN_CHATTER_SEC * needed
                periods = zip(turns, turns[many - 1 :], strict=False)
                is_certain = any(b - a < CERTAIN_CHATTER_SEC * motion.fps for a, b in periods)
                frames = quick[0][0], quick[-1][1]
                detail = f"{signal.column} {name} opens and closes rapidly"
                yield found(Code.gripper_chatter, frames, detail, is_only_warning=not is_certain)


def _lag(motion: Motion) -> Iterator[Finding]:
    """Wherever the state is a close copy of commands that are too old, and no copy of recent ones."""
    assert motion.state and motion.action
    state, action = motion.state.values[:, motion.followed], motion.action.values[:, motion.followed]
    window = max(2, round(LAG_WINDOW_SEC * motion.fps))
    allowed = math.ceil(motion.rules.lag_sec * motion.fps) - 1
    lags = np.arange(max(round(MAX_LAG_SEC * motion.fps), 2 * allowed) + 1)
    # After a command that jumps, the state's travel shows how fast the joint is, not how late.
    is_smooth = np.abs(np.diff(action, axis=0)).max(axis=0, initial=0) < np.ptp(action, axis=0) / 2
    starts = np.arange(0, max(1, len(state) - window // 2), max(1, window // 4))
    moving, delays = np.zeros((2, len(starts), state.shape[1]), int)
    for row, start in enumerate(starts.tolist()):
        frames = np.arange(start, min(start + window, len(state)))
        errors = np.sqrt(((action[np.maximum(frames - lags[:, None], 0)] - state[frames]) ** 2).mean(axis=1))
        reach = np.ptp(state[frames], axis=0)
        moving[row] = is_smooth & (reach > 2 * motion.movement)
        fits = errors.min(axis=0) < LAG_FIT * np.minimum(errors[: allowed // 2 + 1].min(axis=0), reach / 3)
        delays[row] = moving[row] * fits * errors.argmin(axis=0)
    # One joint may fall behind for a moment under load. A fault delays most joints, or one mostly.
    is_late = delays > allowed
    most_joints, most_windows = (2 * is_late.sum(axis=axis) > moving.sum(axis=axis) for axis in (1, 0))
    is_late &= most_joints[:, None] | most_windows
    if is_late.any():
        first, last = starts[list(span(np.asarray(is_late.any(axis=1))))].tolist()
        detail = f"the state follows its commands {np.median(delays[is_late]) / motion.fps:.2f} s late"
        yield found(Code.state_lag, (first, min(last + window, len(state)) - 1), detail)


def _idle(motion: Motion) -> Iterator[Finding]:
    idle = ~is_active(motion)
    for first, last in runs(idle, motion.rules.idle_sec * motion.fps):
        if first == 0 or last == len(idle) - 1:
            where = "throughout" if idle.all() else "at the start" if first == 0 else "at the end"
            detail = f"the robot is idle for {(last + 1 - first) / motion.fps:.1f} s {where}"
            yield found(Code.idle, (first, last), detail)
