"""How an episode ends: its terminal flags, its rewards and its outcome."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pyarrow as pa

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.tables import Column, one_number_a_row, same_column, to_column, to_numbers, with_values
from eva_pipeline.model import roles
from eva_pipeline.model.edits import Edits
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.meaning import Comparison, EpisodeEdit, Meaning
from eva_pipeline.model.row import FAILURE, OUTCOME, SUCCESS, normal_word

FIRST_FLAGS = ("is_first",)
DONE_FLAGS = ("next.done", "done", "dones", "is_last", "next.truncated", "truncated")
SUCCESS_FLAGS = ("next.success", "success", "is_success")
TERMINAL_FLAGS = ("is_terminal", "next.terminated", "terminated")
"""The task has reached its end, for better or worse."""
REWARDS = ("next.reward", "reward", "rewards")
COLUMNS = (*FIRST_FLAGS, *DONE_FLAGS, *SUCCESS_FLAGS, *TERMINAL_FLAGS, *REWARDS)
# How far a robot at rest may still move: shares of the widest joint's range, and of a gripper's own.
RESTING_JOINT, RESTING_GRIPPER = 0.05, 0.25
CUT_SHORT = (
    "its trim ends while the robot still moves, so it no longer claims the success of its source. "
    "Decide with eva-pipeline edit --outcome success, or failure"
)


def is_cut_short(columns: Mapping[str, Column], info: Info, edits: Edits) -> bool:
    """Whether the robot still moves between the trim's end and the frame that shows the outcome."""
    start, end = edits.trim or (0, None)
    length = len(next(iter(columns.values())))
    outcome_end = min([length, *(each for each in edits.outcome_ends if each > start)])
    if end is None or end >= outcome_end:
        return False
    if any(np.any(columns[name][start:end]) for name in SUCCESS_FLAGS if name in columns):
        return False
    signals = {name: to_numbers(column) for name, column in columns.items() if roles.is_signal(name)}
    at_rest = [
        _is_at_rest(values.reshape(length, -1), slice(end - 1, outcome_end), _grippers(name, info))
        for name, values in signals.items()
        if values is not None
    ]
    return not (at_rest and all(at_rest))


class Ending(Meaning):
    """A flag or a reward on a dropped frame goes to the frame that takes its place."""

    def columns(self, names: Collection[str], info: Info) -> list[str]:
        return [name for name in COLUMNS if name in names and name not in info.field_kinds]

    def carry_column(self, name: str, source: pa.Table, table: pa.Table, edit: EpisodeEdit) -> pa.Table:
        stored, frames = one_number_a_row(to_column(source[name])), edit.frames
        if stored is None or not (frames.moves_frames or edit.edits.outcome):
            return table
        values, rest = stored[frames.kept], _unset_value(name, stored)
        for source_frame in np.flatnonzero(stored != rest) if _is_sparse(name, stored) else ():
            frame = frames.frame_of_event(int(source_frame))
            if frame is not None and stored[frames.kept[frame]] == rest:
                values[frame] = stored[source_frame]
        if name in FIRST_FLAGS:
            values[0] = stored[0]
        elif name in DONE_FLAGS or not edit.is_cut_short:
            values[-1] = stored[-1] if _ends_with_signal(name, stored) else values[-1]
        elif name not in TERMINAL_FLAGS and _ends_with_signal(name, stored) and stored[-1] > values[-1]:
            edit.losses.append(CUT_SHORT)
        if name in (*SUCCESS_FLAGS, *REWARDS) and _is_sparse(name, stored):
            values = _as_decided(values, rest, edit)
        is_same = np.array_equal(values, stored[frames.kept], equal_nan=True)
        return table if is_same else with_values(table, name, values)

    def column_faults(self, name: str, comparison: Comparison) -> Iterator[str]:
        source, kept = comparison.source[name], comparison.kept
        stored, written = one_number_a_row(source), one_number_a_row(comparison.written[name])
        if stored is None or written is None:
            own = source[list(kept)] if isinstance(source, np.ndarray) else [source[frame] for frame in kept]
            yield from () if same_column(own, comparison.written[name]) else ["differs from the source's"]
            return
        is_sparse, rest, edits = _is_sparse(name, stored), _unset_value(name, stored), comparison.edits
        is_whole = not is_cut_short(comparison.source, comparison.info, edits)
        is_decided = name in (*SUCCESS_FLAGS, *REWARDS) and is_sparse
        for frame, value in enumerate(written):
            merged = [stored[each] for each in comparison.frames_merged_into(frame) if stored[each] != rest]
            expected = (
                merged[-1] if is_sparse and merged and stored[kept[frame]] == rest else stored[kept[frame]]
            )
            is_last = frame == len(written) - 1
            if name in FIRST_FLAGS:
                expected = expected if frame else stored[0]
            elif is_last and (is_whole or name in DONE_FLAGS) and _ends_with_signal(name, stored):
                expected = stored[-1]
            if is_decided and edits.outcome == FAILURE:
                expected = min(expected, rest)
            elif is_decided and edits.outcome == SUCCESS and is_last and is_whole and expected <= rest:
                expected = rest + 1
            if is_last and name in comparison.marked_columns:
                expected = 1 if name in DONE_FLAGS or not (expected or written[:-1].any()) else expected
            if value != expected and not (np.isnan(value) and np.isnan(expected)):
                yield f"is {value:g} on frame {frame}, where its source gives {expected:g}"
                return

    def fields(self, row: Row, info: Info) -> list[str]:
        return [name for name in (OUTCOME, "success") if name in row]

    def carry_fields(self, row: Row, edit: EpisodeEdit) -> Row:
        if edit.edits.outcome and "success" in row:
            row = row | {"success": edit.edits.outcome == SUCCESS}
        if edit.is_cut_short and (claims := [name for name in (OUTCOME, "success") if _is_claim(row, name)]):
            edit.losses.append(CUT_SHORT)
            return {name: value for name, value in row.items() if name not in claims}
        return row

    def field_faults(self, source: Row, written: Row, comparison: Comparison) -> Iterator[str]:
        outcome = comparison.edits.outcome
        expected = source | ({"success": outcome == SUCCESS} if outcome and "success" in source else {})
        is_whole = not is_cut_short(comparison.source, comparison.info, comparison.edits)
        for name in self.fields(source, comparison.info):
            if not is_whole and _is_claim(expected, name):
                yield from [f"its {name} claims a success that is cut off"] if name in written else ()
            elif name not in written or written[name] != expected[name]:
                yield f"its {name} is not {expected[name]!r}"


def _as_decided(values: Array, rest: float, edit: EpisodeEdit) -> Array:
    """Success flags or sparse rewards, under the outcome that a person has given."""
    if edit.edits.outcome == FAILURE:
        return np.minimum(values, rest)
    if edit.edits.outcome == SUCCESS and not edit.is_cut_short and values[-1] <= rest:
        return np.append(values[:-1], rest + 1)
    return values


def _unset_value(name: str, values: Array) -> float:
    """Some sparse rewards are -1 until the task is done."""
    return -1 if name in REWARDS and values[0] == -1 else 0


def _is_sparse(name: str, values: Array) -> bool:
    """A dense reward measures each frame, so it stays with its frame."""
    is_unset = values == _unset_value(name, values)
    return bool(
        name not in REWARDS or is_unset.mean() > 0.5 or (is_unset.any() and len(np.unique(values)) <= 2)
    )


def _ends_with_signal(name: str, values: Array) -> bool:
    """Whether the last value is about the ending: a flag, a sparse reward, or a bonus on a dense one."""
    if _is_sparse(name, values):
        return bool(values[-1] != _unset_value(name, values))
    steps = np.abs(np.diff(values))
    return len(steps) > 1 and bool(steps[-1] > 2 * steps[:-1].max())


def _is_claim(row: Row, name: str) -> bool:
    return normal_word(row.get(name)) in (SUCCESS, "true", "1", "1.0")


def _grippers(column: str, info: Info) -> list[int]:
    names = roles.channel_names(info.features.get(column, {})) or []
    return [channel for channel, name in enumerate(names) if roles.GRIPPER.search(name)]


def _is_at_rest(values: Array, tail: slice, grippers: list[int]) -> bool:
    values = np.nan_to_num(values, posinf=0, neginf=0)
    ranges, moves = np.ptp(values, axis=0), np.ptp(values[tail], axis=0)
    is_gripper = np.isin(np.arange(len(ranges)), grippers)
    widest = ranges[~is_gripper].max(initial=0)
    # An unused gripper's whole range is noise.
    of_gripper = np.maximum(RESTING_GRIPPER * ranges, 1e-4 * widest)
    return bool((moves <= np.where(is_gripper, of_gripper, RESTING_JOINT * widest)).all())
