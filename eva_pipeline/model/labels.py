"""Writes an episode's labels as a format's readers take them: in its row, and in columns of its table."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eva_pipeline.base.documents import Row
from eva_pipeline.base.tables import one_number_a_row, to_column, with_lists, with_values
from eva_pipeline.model.meanings import sarm
from eva_pipeline.model.meanings.known_outcome import HAS_OUTCOME
from eva_pipeline.model.meanings.persistent_language import LANGUAGE_PERSISTENT, SUBTASK
from eva_pipeline.model.row import CONFIDENCE, SUBTASKS, SUCCESS, EpisodeRow
from eva_pipeline.model.subtasks import SUBTASK_TEXT, Subtask

DONE, SUCCEEDED, REWARD = "next.done", "next.success", "next.reward"
OUTCOME_COLUMNS = {DONE: "bool", SUCCEEDED: "bool", REWARD: "float32", HAS_OUTCOME: "bool"}
SUB_TASKS = "sub_tasks"
TURN = pa.struct(
    [
        pa.field("role", pa.string(), nullable=False),
        *(pa.field(name, pa.string()) for name in ("content", "style")),
        pa.field("timestamp", pa.float32(), nullable=False),
        pa.field("camera", pa.string()),
        pa.field("tool_calls", pa.list_(pa.json_())),
    ]
)


def scalar_feature(dtype: str) -> Row:
    return {"dtype": dtype, "shape": [1], "names": None}


def forms_to_write(source: EpisodeRow) -> list[str]:
    """`SUB_TASKS` and SARM's prefixes. A source's own stay unless someone has labelled the episode."""
    row = source.fields
    if SUBTASKS not in source.edit:
        return [form for form in (SUB_TASKS, sarm.DENSE, sarm.SPARSE) if not fields_of([form]) & row.keys()]
    has_both = sarm.has_subtasks(row, sarm.SPARSE) and sarm.has_subtasks(row, sarm.DENSE)
    has_coarser_stages = has_both and sarm.subtasks(row, sarm.SPARSE) != sarm.subtasks(row, sarm.DENSE)
    return [SUB_TASKS, sarm.DENSE] if has_coarser_stages else [SUB_TASKS, sarm.DENSE, sarm.SPARSE]


def replaced_fields(source: EpisodeRow) -> set[str]:
    outdated = fields_of([sarm.PLAIN]) | {"action_config", CONFIDENCE} if SUBTASKS in source.edit else set()
    return fields_of(forms_to_write(source)) | outdated


def fields_of(forms: list[str]) -> set[str]:
    lists = (*sarm.FRAME_LISTS, *sarm.TIME_LISTS)
    return {
        name for form in forms for name in ([form] if form == SUB_TASKS else (form + each for each in lists))
    }


def with_subtasks(row: Row, source: EpisodeRow, subtasks: list[Subtask], fps: float) -> Row:
    replaced = replaced_fields(source)
    row = {name: value for name, value in row.items() if name not in replaced}
    for form in forms_to_write(source) if subtasks else ():
        if form == SUB_TASKS:
            row[form] = [each._asdict() for each in subtasks]
        else:
            row |= sarm.as_lists([(text, range(start, end)) for start, end, text in subtasks], form, fps)
    return row | {CONFIDENCE: source.subtask_confidence} if source.is_proposed else row


@dataclass(frozen=True)
class LabelColumns:
    """One episode's, in its new frames."""

    subtasks: list[Subtask] | None = None
    """None if no episode of the export has been labelled."""
    marks_outcome: bool = False
    outcome: str | None = None
    keeps_language: bool = False

    def added_to(self, table: pa.Table, features: dict[str, Row]) -> pa.Table:
        """`features` tells which form the format takes."""
        if self.subtasks is not None and LANGUAGE_PERSISTENT in features and not self.keeps_language:
            table = _with_language(table, self.subtasks)
        if self.subtasks is not None and SUBTASK_TEXT in features:
            texts = np.full(len(table), "", object)
            for start, end, text in self.subtasks:
                texts[start:end] = text
            table = table.drop_columns([name for name in table.column_names if name == SUBTASK_TEXT])
            table = table.append_column(SUBTASK_TEXT, pa.array(texts, pa.string()))
        return _with_outcome(table, self.outcome) if self.marks_outcome else table


def _with_language(table: pa.Table, subtasks: list[Subtask]) -> pa.Table:
    """A turn lasts until the next, so one without text ends a subtask that no other follows at once."""
    times = np.ravel(to_column(table["timestamp"])).astype(np.float32)
    texts = {each.end: "" for each in subtasks if each.end < len(table)} | {
        each.start: each.text for each in subtasks
    }
    own = [
        {"role": "assistant", "content": text, "style": SUBTASK, "timestamp": float(times[frame])}
        for frame, text in sorted(texts.items())
    ]
    if LANGUAGE_PERSISTENT not in table.column_names:
        table = table.append_column(LANGUAGE_PERSISTENT, pa.nulls(len(table), pa.list_(TURN)))
    others = (
        [turn for turn in turns or [] if turn["style"] != SUBTASK]
        for turns in table[LANGUAGE_PERSISTENT].to_pylist()
    )
    return with_lists(table, LANGUAGE_PERSISTENT, [turns + own for turns in others])


def _with_outcome(table: pa.Table, outcome: str | None) -> pa.Table:
    """The values that a source has stay. Its last frame gains those that it lacks."""
    for name, dtype in OUTCOME_COLUMNS.items():
        if name not in table.column_names:
            table = table.append_column(name, pa.array(np.zeros(len(table), dtype)))
        values = one_number_a_row(to_column(table[name]))
        if values is not None and name == HAS_OUTCOME:
            table = with_values(table, name, np.full(len(table), outcome is not None))
        elif values is not None and (name == DONE or (outcome == SUCCESS and not values.any())):
            table = with_values(table, name, np.append(values[:-1], 1))
    return table
