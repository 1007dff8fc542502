"""The column `has_outcome`, which an export for a reward model has, and which may be a source again."""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from eva_pipeline.base.tables import with_values
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.ending import is_cut_short
from eva_pipeline.model.meanings.meaning import Comparison, EpisodeEdit, Meaning
from eva_pipeline.model.row import SUCCESS

HAS_OUTCOME = "has_outcome"


class KnownOutcome(Meaning):
    def columns(self, names: Collection[str], info: Info) -> list[str]:
        return [HAS_OUTCOME] if HAS_OUTCOME in names else []

    def carry_column(self, name: str, source: pa.Table, table: pa.Table, edit: EpisodeEdit) -> pa.Table:
        outcome = edit.edits.outcome or edit.source_row.outcome
        if outcome is None:
            return table
        return with_values(table, name, np.full(len(table), not (outcome == SUCCESS and edit.is_cut_short)))

    def column_faults(self, name: str, comparison: Comparison) -> Iterator[str]:
        expected = np.ravel(comparison.source[name])[list(comparison.kept)]
        if outcome := comparison.edits.outcome or comparison.source_row.outcome:
            is_short = is_cut_short(comparison.source, comparison.info, comparison.edits)
            expected = np.full_like(expected, outcome != SUCCESS or not is_short)
        if not np.array_equal(np.ravel(comparison.written[name]), expected):
            yield "does not say truly whether the outcome is known"
