"""The column `subtask_index`, whose numbers stand for the texts of `meta/subtasks.parquet`.

A mix has one `meta/subtasks.parquet` for all of its sources.
"""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from eva_pipeline.base.tables import to_column, with_values
from eva_pipeline.model import layout
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.meaning import Comparison, EpisodeEdit, Meaning
from eva_pipeline.model.text_table import read_texts

SUBTASK_INDEX = "subtask_index"


def read_subtasks(root: Path, info: Info) -> dict[int, str]:
    return read_texts(root / layout.SUBTASKS, "subtask") if SUBTASK_INDEX in info.features else {}


class SubtaskIndex(Meaning):
    def columns(self, names: Collection[str], info: Info) -> list[str]:
        return [SUBTASK_INDEX] if SUBTASK_INDEX in names else []

    def carry_column(self, name: str, source: pa.Table, table: pa.Table, edit: EpisodeEdit) -> pa.Table:
        old = np.ravel(to_column(table[name])).tolist()
        new = list(map(edit.edits.renumbered_subtasks.get, old, old))
        return table if new == old else with_values(table, name, np.array(new))

    def column_faults(self, name: str, comparison: Comparison) -> Iterator[str]:
        old = np.ravel(comparison.source[name])[list(comparison.kept)].tolist()
        new = np.ravel(comparison.written[name]).tolist()
        texts = list(map(comparison.source_subtasks.get, old, old))
        if texts != list(map(comparison.written_subtasks.get, new, new)):
            yield "stands for other subtasks than the source's"
