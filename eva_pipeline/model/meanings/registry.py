"""The kinds of meaning that are known, and what is done with all of them."""

from collections.abc import Collection

import pyarrow as pa

from eva_pipeline.base.documents import Row
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.declared import DeclaredFrames
from eva_pipeline.model.meanings.ending import Ending
from eva_pipeline.model.meanings.known_outcome import KnownOutcome
from eva_pipeline.model.meanings.language_events import LanguageEvents
from eva_pipeline.model.meanings.meaning import EpisodeEdit, Meaning
from eva_pipeline.model.meanings.persistent_language import PersistentLanguage
from eva_pipeline.model.meanings.sarm import SarmSubtasks
from eva_pipeline.model.meanings.spans import Spans
from eva_pipeline.model.meanings.subtask_index import SubtaskIndex

MEANINGS: tuple[Meaning, ...] = (
    DeclaredFrames(),
    Ending(),
    KnownOutcome(),
    LanguageEvents(),
    PersistentLanguage(),
    SarmSubtasks(),
    Spans(),
    SubtaskIndex(),
)


def known_columns(names: Collection[str], info: Info) -> dict[str, Meaning]:
    return {name: meaning for meaning in MEANINGS for name in meaning.columns(names, info)}


def known_fields(row: Row, info: Info) -> dict[str, Meaning]:
    return {name: meaning for meaning in MEANINGS for name in meaning.fields(row, info)}


def carry_table(source: pa.Table, table: pa.Table, edit: EpisodeEdit) -> pa.Table:
    for name, meaning in known_columns(source.column_names, edit.info).items():
        table = meaning.carry_column(name, source, table, edit)
    return table


def carry_row(row: Row, edit: EpisodeEdit) -> Row:
    for meaning in dict.fromkeys(known_fields(row, edit.info).values()):
        row = meaning.carry_fields(row, edit)
    return row
