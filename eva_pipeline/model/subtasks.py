"""An episode's subtasks: as someone has labelled them, or else in whichever form its source has them."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from eva_pipeline.base.documents import Row
from eva_pipeline.base.tables import to_column
from eva_pipeline.model.edits import Edits
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.meanings import sarm, spans
from eva_pipeline.model.meanings.persistent_language import LANGUAGE_PERSISTENT, subtask_of_each_frame
from eva_pipeline.model.meanings.subtask_index import SUBTASK_INDEX
from eva_pipeline.model.row import SUBTASKS

SUBTASK_TEXT = "subtask"
"""A column with each frame's subtask, or empty text."""
TEXT_KEYS = {"sub_tasks": "text", "action_config": "action_text"}


class Subtask(NamedTuple):
    start: int
    end: int
    """The frame after its last."""
    text: str


def subtasks_of(episode: Episode, numbered: dict[int, str], length: int | None = None) -> list[Subtask]:
    """In source frames. `numbered` has the texts of `subtask_index`. `length` is the table's, if known."""
    stored = episode.unedited
    if decided := stored.row.edit.get(SUBTASKS):
        starts = [start for start, _ in decided]
        ends = [*starts[1:], max(length or stored.source_length, starts[-1] + 1)]
        return [Subtask(start, end, text) for (start, text), end in zip(decided, ends, strict=True)]
    stated = sorted(next(filter(None, _stated(stored, numbered)), []))
    # Where two overlap, the later takes over.
    ends = [min(each.end, after.start) for each, after in pairwise(stated)] + [
        each.end for each in stated[-1:]
    ]
    return [each._replace(end=end) for each, end in zip(stated, ends, strict=True) if each.start < end]


def keeps_its_language(episode: Episode, edits: Edits) -> bool:
    """Whether its source's language column has subtasks, and nobody has given others."""
    stored = episode.unedited
    is_stated = LANGUAGE_PERSISTENT in stored.info.features and SUBTASKS not in stored.row.edit
    return (
        is_stated
        and LANGUAGE_PERSISTENT not in edits.dropped
        and any(_texts(stored, LANGUAGE_PERSISTENT, {}))
    )


def runs_of(texts: Sequence[str | None]) -> list[Subtask]:
    """From each frame's text."""
    found, start = [], 0
    for text, frames in groupby(texts):
        end = start + len(list(frames))
        found += [Subtask(start, end, text)] if text else []
        start = end
    return found


def _stated(episode: Episode, numbered: dict[int, str]) -> Iterator[list[Subtask]]:
    """The finest first. Rows come before columns, which take reading."""
    row, features = episode.row.fields, episode.info.features
    if sarm.has_subtasks(row, sarm.DENSE):
        yield _of_sarm(row, sarm.DENSE)
    for name, key in TEXT_KEYS.items():
        if spans.KNOWN[name].fit(row.get(name)):
            own = ((spans.KNOWN[name].frames(span), span.get(key)) for span in row[name])
            yield sorted(Subtask(at.start, at.stop, str(text)) for at, text in own if at and text)
    for name in (name for name in (LANGUAGE_PERSISTENT, SUBTASK_TEXT, SUBTASK_INDEX) if name in features):
        yield runs_of(_texts(episode, name, numbered))
    yield from (_of_sarm(row, prefix) for prefix in sarm.PREFIXES if sarm.has_subtasks(row, prefix))


def _of_sarm(row: Row, prefix: str) -> list[Subtask]:
    return [Subtask(at.start, at.stop, str(text)) for text, at in sarm.subtasks(row, prefix) if at]


def _texts(episode: Episode, name: str, numbered: dict[int, str]) -> list[str | None]:
    table = episode.table()
    if name not in table.column_names or "timestamp" not in table.column_names:
        return []
    if name == LANGUAGE_PERSISTENT:
        return subtask_of_each_frame(table[name].to_pylist(), to_column(table["timestamp"]))
    values = np.ravel(to_column(table[name])).tolist()
    return [value if isinstance(value, str) else numbered.get(value) for value in values]
