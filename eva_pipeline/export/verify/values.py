"""Holds one written episode's table, read as a user would read them, against its source's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eva_pipeline.base.arrays import array_digest
from eva_pipeline.base.tables import Column, same_column, to_column
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.export.verify.labels import LabelCheck, without_subtasks
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.model.edits import NO_EDITS
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.format import Fidelity
from eva_pipeline.model.forms import stored_form
from eva_pipeline.model.info import FieldKind
from eva_pipeline.model.labels import DONE, REWARD, SUCCEEDED
from eva_pipeline.model.meanings.known_outcome import HAS_OUTCOME
from eva_pipeline.model.meanings.meaning import Comparison
from eva_pipeline.model.meanings.persistent_language import LANGUAGE_PERSISTENT
from eva_pipeline.model.meanings.registry import known_columns
from eva_pipeline.model.row import SUCCESS
from eva_pipeline.model.subtasks import SUBTASK_TEXT, keeps_its_language


@dataclass
class ValueComparison:
    original: Original
    copy: Episode
    columns: dict[str, Column]
    """Of the copy."""
    first_frame: int
    tasks: dict[int, str]
    """Of the written dataset, as are its `subtasks`."""
    subtasks: dict[int, str]
    fidelity: Fidelity
    rules: Expectations

    def table_faults(self) -> Iterator[str]:
        info, added = self.copy.info, self.original.edits.columns
        columns = {name: column for name, column in self.columns.items() if name not in added}
        yield from self._added_column_faults()
        if self.fidelity.is_lerobot and self.original.edits == NO_EDITS:
            yield from self._storage_faults()
        expected = self.original.columns(self.stored, self.copy.index, self.first_frame)
        expected = {name: column for name, column in expected.items() if not self._is_left_behind(name)}
        yield from self._label_faults()
        # Labels have checks of their own. These are of what the source has besides.
        labels = self.rules.label_columns
        replaced = labels.keys() & {SUBTASK_TEXT, HAS_OUTCOME}
        expected = {name: own for name, own in expected.items() if name not in replaced}
        columns = {name: own for name, own in columns.items() if name in expected or name not in labels}
        if differing := columns.keys() ^ expected.keys():
            yield f"the columns are not the source's: {', '.join(sorted(differing))}"
            return
        task_columns = info.task_columns(expected)
        meanings = known_columns(self.comparison.source, info) if self.is_carried or labels else {}
        for name, column in expected.items():
            copy = columns[name]
            if name in meanings:
                yield from (
                    f"{name} {fault}" for fault in meanings[name].column_faults(name, self.comparison)
                )
                is_same = not isinstance(column, np.ndarray) or stored_form(column) == stored_form(copy)
            elif name in task_columns:
                is_same = self.original.task_texts(column, expected.get("task_index", [])) == self.texts(copy)
            elif name in info.declared_as(FieldKind.EPISODE):
                is_same = bool((np.asarray(copy) == self.copy.index).all())
            else:
                is_same = same_column(column, copy)
            if not is_same:
                yield f"{name} differs from the source's"

    def _added_column_faults(self) -> Iterator[str]:
        for name, digest in self.original.edits.columns.items():
            values, feature = np.asarray(self.columns.get(name, [])), self.copy.info.features.get(name, {})
            if array_digest(values) != digest:
                yield f"{name} is not what its plugin returned"
            elif (feature.get("dtype"), feature.get("shape")) != (values.dtype.name, [values[0].size]):
                yield f"{name} is not declared as it is stored"

    def _label_faults(self) -> Iterator[str]:
        check = LabelCheck(self.original, self.copy.row, self.columns)
        if self.rules.has_subtasks:
            yield from check.subtask_faults(self.copy.info.fps, needs_column=not self.rules.is_import)
        if self.rules.options.keep_failures:
            yield from check.outcome_faults()

    @cached_property
    def stored(self) -> dict[str, Column]:
        return self.original.stored_columns()

    @cached_property
    def comparison(self) -> Comparison:
        original, edits = self.original, self.original.edits
        source = {
            original.name_of(name): own for name, own in self.stored.items() if name not in edits.dropped
        }
        written = {name: self.columns[name] for name in [*source, "timestamp"] if name in self.columns}
        relabelled = source.keys() & written.keys() & self.rules.label_columns.keys()
        if LANGUAGE_PERSISTENT in relabelled and not keeps_its_language(original.episode, edits):
            for side in (source, written):
                side[LANGUAGE_PERSISTENT] = without_subtasks(side[LANGUAGE_PERSISTENT])
        described = {name: self.copy.info.features.get(name, {}) for name in source}
        return Comparison(
            original.kept(),
            edits,
            self.copy.info.with_features(described),
            source,
            written,
            original.episode.row,
            original.subtasks,
            self.subtasks,
            self._marked_at_the_end(),
        )

    def _marked_at_the_end(self) -> tuple[str, ...]:
        if not self.rules.options.keep_failures:
            return ()
        return (DONE, SUCCEEDED, REWARD) if self.copy.row.outcome == SUCCESS else (DONE,)

    @property
    def is_carried(self) -> bool:
        return self.rules.carries_meaning and self.original.edits != NO_EDITS

    def _is_left_behind(self, column: str) -> bool:
        return column in self.rules.left_behind and column not in self.copy.info.features

    def texts(self, indices: Column) -> list[object]:
        numbers = np.ravel(indices).tolist()
        return list(map(self.tasks.get, numbers, numbers))

    def _storage_faults(self) -> Iterator[str]:
        original, copy = self.original.episode.table(), self.copy.table()
        fields = [field for field in original.schema if not self._is_left_behind(field.name)]
        kept = {field.name for field in fields} - {SUBTASK_TEXT}
        added = self.rules.label_columns.keys() - kept
        theirs, ours = ([field for field in own if field.name not in added] for own in (fields, copy.schema))
        if theirs != ours:
            yield "the columns or their stored types are not the source's"
            return
        for camera in self.original.episode.info.image_keys:
            if camera in original.column_names:
                written = copy[camera]
                if not same_column(to_column(written), to_column(original[camera])):
                    yield f"the pictures of {camera} differ from the source's"
