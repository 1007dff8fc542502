"""LeRobot's `language_persistent`: subtasks, plans and memories, each in force from its time on."""

from collections.abc import Collection, Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.tables import Column, one_number_a_row, to_column, with_lists
from eva_pipeline.model.edits import Edits
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.language import holds_turns, topic, with_new_cameras
from eva_pipeline.model.meanings.meaning import Comparison, EpisodeEdit, Meaning
from eva_pipeline.model.row import EpisodeRow

LANGUAGE_PERSISTENT = "language_persistent"
SUBTASK, REPHRASED_TASK = "subtask", "task_aug"


class PersistentLanguage(Meaning):
    def columns(self, names: Collection[str], info: Info) -> list[str]:
        return [LANGUAGE_PERSISTENT] if LANGUAGE_PERSISTENT in names and "timestamp" in names else []

    def carry_column(self, name: str, source: pa.Table, table: pa.Table, edit: EpisodeEdit) -> pa.Table:
        stored = table[name].to_pylist()
        if not holds_turns(stored):
            return table
        old_times = _times(to_column(source["timestamp"]))[edit.frames.kept]
        new_times = _times(to_column(table["timestamp"]))
        has_moved = edit.frames.moves_frames or not np.array_equal(old_times, new_times)
        carried: list[list[Row] | None] = []
        for turns, frames in groupby(stored):  # As a rule, all frames have the same.
            true = _still_true(turns or [], edit.edits, edit.source_row)
            if len(true) < len(turns or []):
                edit.losses.append(f"left out of {name} what is about the old task, or a changed camera")
            own = _retimed(true, old_times, new_times) if has_moved else true
            carried += [turns and own for _ in frames]
        return table if carried == stored else with_lists(table, name, carried)

    def column_faults(self, name: str, comparison: Comparison) -> Iterator[str]:
        source, written = comparison.source, comparison.written
        if not holds_turns(source[name]):
            is_same = written[name] == [source[name][frame] for frame in comparison.kept]
            yield from () if is_same else ["differs from the source's"]
            return
        old_times, new_times = _times(source["timestamp"]), _times(written["timestamp"])
        for frame, source_frame in enumerate(comparison.kept):
            true = _still_true(source[name][source_frame] or [], comparison.edits, comparison.source_row)
            if _in_force(true, old_times[source_frame]) != _in_force(written[name][frame], new_times[frame]):
                yield f"says something else on frame {frame} than on its source frame {source_frame}"
                return


def subtask_of_each_frame(column: Column, timestamps: Column) -> list[str | None]:
    """What a reader gets. Where it would find two, their texts are joined."""
    texts: list[str | None] = []
    for turns, time in zip(column, _times(timestamps), strict=True) if holds_turns(column) else ():
        own = [turn | {"role": None, "camera": None} for turn in turns or [] if turn.get("style") == SUBTASK]
        found = (turn.get("content") or "" for each in _in_force(own, time).values() for turn in each)
        texts.append(" / ".join(found) or None)
    return texts


def _times(column: Column) -> Array:
    """As LeRobot compares them."""
    times = one_number_a_row(column)
    return np.zeros(len(column), np.float32) if times is None else times.astype(np.float32)


def _still_true(turns: list[Row], edits: Edits, source_row: EpisodeRow) -> list[Row]:
    old_tasks = source_row.stated_tasks
    new_tasks = [edits.renamed_tasks.get(task, task) for task in ([edits.task] if edits.task else old_tasks)]
    own = (turn for turn in turns if new_tasks == old_tasks or turn.get("style") != REPHRASED_TASK)
    return with_new_cameras(list(own), edits)


def _retimed(turns: list[Row], old_times: Array, new_times: Array) -> list[Row]:
    """Each at the first kept frame on which it holds. One that holds on none is left out."""
    starts = [np.float32(turn.get("timestamp") or 0) for turn in turns]
    frames = np.searchsorted(np.maximum.accumulate(old_times), starts).tolist()
    latest: dict[object, np.float32] = {}
    for turn, start, frame in zip(turns, starts, frames, strict=True):
        latest[topic(turn), frame] = max(start, latest.get((topic(turn), frame), start))
    retimed = []
    for turn, start, frame in zip(turns, starts, frames, strict=True):
        if turn.get("style") == REPHRASED_TASK:  # LeRobot picks among them all, whatever their times.
            retimed.append(turn)
        elif frame < len(new_times) and start == latest[topic(turn), frame]:
            retimed.append(turn | {"timestamp": float(new_times[frame])})
    return retimed


def _in_force(turns: list[Row] | None, time: float) -> dict[object, list[Row]]:
    """What a reader gets at that time, by topic."""
    found: dict[object, list[Row]] = {}
    since: dict[object, float] = {}
    for turn in turns or []:
        start = -np.inf if turn.get("style") == REPHRASED_TASK else np.float32(turn.get("timestamp") or 0)
        key = topic(turn)
        if start > time or start < since.get(key, -np.inf):
            continue
        earlier = found[key] if since.get(key) == start else []
        found[key], since[key] = [*earlier, turn | {"timestamp": None}], float(start)
    return found
