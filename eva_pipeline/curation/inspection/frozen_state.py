"""Tells a joint whose reading is stuck from one that rests at its end stop, or against an object."""

from collections.abc import Iterator

import numpy as np

from eva_pipeline.base.arrays import Array, runs
from eva_pipeline.curation.inspection.findings import found, span
from eva_pipeline.curation.inspection.motion import Motion
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding

# In times `movement`.
AT_STOP = 0.1
LEAST_JUMP = 0.3
SLACK_AT_STOP = 2
FOLLOWED_UNTIL_THEN = 5

GOES_ON_SEC = 0.25


def frozen_state(motion: Motion, delay_sec: float) -> Iterator[Finding]:
    assert motion.state and motion.action
    stuck, names = np.zeros(len(motion.state.values), bool), []
    for joint in motion.followed:
        state, action = motion.state.values[:, joint], motion.action.values[:, joint]
        for first, last_step in runs(np.diff(state) == 0, motion.rules.frozen_sec * motion.fps - 1):
            held = slice(first, last_step + 2)
            # A state may rightly wait out the usual delay before it sets off after its command.
            asked = action[first : max(first + 1, held.stop - round(delay_sec * motion.fps))] - state[first]
            if np.ptp(asked) <= motion.movement or abs(asked[0]) >= FOLLOWED_UNTIL_THEN * motion.movement:
                continue
            jump = _jump_to_command(state, held, asked) / motion.movement
            rests = jump < SLACK_AT_STOP and _rests_at_stop(state, held, asked, motion)
            is_blocked = jump < LEAST_JUMP and _meets_object(state, held, asked, motion)
            if not (rests or is_blocked):
                stuck[held] = True
                names.append(motion.state.names[joint])
    if names:
        detail = f"{', '.join(dict.fromkeys(names))} stood still while commanded to move"
        yield found(Code.state_frozen, span(stuck), detail)


def _jump_to_command(state: Array, held: slice, asked: Array) -> float:
    """A reading that comes back jumps to where the joint has gone meanwhile. 0 if it sets off smoothly."""
    steps = np.diff(state[held.stop - 1 : held.stop + 2]) * np.sign(asked[-1])
    is_jump = len(steps) > 0 and steps[0] > 2 * abs(steps[1:].sum())
    return float(min(steps[0], 2 * abs(asked[-1]))) if is_jump else 0


def _rests_at_stop(state: Array, held: slice, asked: Array, motion: Motion) -> bool:
    """It is at an end of its travel, and the command is there too, or beyond, nearly all the time."""
    value, near = state[held.start], AT_STOP * motion.movement
    is_lowest, is_highest = value <= state.min() + near, value >= state.max() - near
    # A reading that dies on its way somewhere is also the furthest that is ever seen.
    dies = held.start > 0 and held.stop == len(state) and not (state[: held.start] == value).any()
    if dies or not (is_lowest or is_highest):
        return False
    inward = np.abs(asked) if is_lowest and is_highest else asked if is_lowest else -asked
    return bool((inward > SLACK_AT_STOP * motion.movement).sum() < motion.rules.frozen_sec * motion.fps)


def _meets_object(state: Array, held: slice, asked: Array, motion: Motion) -> bool:
    """It may be a finger, and it stops on its way to a command that only presses further."""
    assert motion.state
    # Where fingers have names, this is an arm's joint.
    if motion.state.grippers.any() or held.start == 0:
        return False
    value = state[held.start]
    onward = np.sign(value - state[held.start - 1])
    after = state[held.stop : held.stop + max(1, round(GOES_ON_SEC * motion.fps))]
    is_rest_alive = len(after) > 0 or np.ptp(motion.state.values[held], axis=0).any()
    goes_on = ((after - value) * onward > motion.movement).any()
    return bool((asked * onward > -motion.movement).all() and is_rest_alive and not goes_on)
