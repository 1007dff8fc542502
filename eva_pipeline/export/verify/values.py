"""Holds one written episode's table and row, read as a user would read them, against its source's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.base.tables import Column, same_column, to_column
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.export.verify.labels import LabelCheck, without_subtasks
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.model.codes import Code
from eva_pipeline.model.edits import NO_EDITS
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.format import Fidelity
from eva_pipeline.model.forms import stored_form
from eva_pipeline.model.info import FieldKind
from eva_pipeline.model.labels import DONE, HAS_OUTCOME, REWARD, SUCCEEDED, has_own_stages, subtask_fields
from eva_pipeline.model.meanings.meaning import Comparison
from eva_pipeline.model.meanings.persistent_language import LANGUAGE_PERSISTENT
from eva_pipeline.model.meanings.registry import known_columns, known_fields
from eva_pipeline.model.meanings.unknown import Moves, outdated_fields
from eva_pipeline.model.row import (
    CONFIDENCE,
    FAILURE_KEPT,
    OUTCOME,
    PROVENANCE_FIELDS,
    REVIEW_REQUIRED,
    SUBTASKS,
    SUCCESS,
    EpisodeRow,
    Quality,
    changed,
)
from eva_pipeline.model.statistics import numeric
from eva_pipeline.model.subtasks import SUBTASK_TEXT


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
        info, columns = self.copy.info, self.columns
        if self.fidelity.is_lerobot and self.original.edits == NO_EDITS:
            yield from self._storage_faults()
        expected = self.original.columns(self._stored, self.copy.index, self.first_frame)
        expected = {name: column for name, column in expected.items() if not self._is_left_behind(name)}
        yield from self._label_faults()
        # Labels have checks of their own. These are of what the source has besides.
        labels = self.rules.label_columns
        expected = {
            name: own
            for name, own in expected.items()
            if name not in labels.keys() & {SUBTASK_TEXT, HAS_OUTCOME}
        }
        columns = {name: own for name, own in columns.items() if name in expected or name not in labels}
        if differing := columns.keys() ^ set(map(self.fidelity.name_of, expected)):
            yield f"the columns are not the source's: {', '.join(sorted(differing))}"
            return
        task_columns = info.task_columns(expected)
        meanings = known_columns(self._comparison.source, info) if self._is_carried or labels else {}
        for name, column in expected.items():
            copy = columns[self.fidelity.name_of(name)]
            if name in meanings:
                yield from (
                    f"{name} {fault}" for fault in meanings[name].column_faults(name, self._comparison)
                )
                is_same = not isinstance(column, np.ndarray) or stored_form(column) == stored_form(copy)
            elif name in task_columns:
                is_same = self.original.task_texts(column, expected.get("task_index", [])) == self._texts(
                    copy
                )
            elif name in info.declared_as(FieldKind.EPISODE):
                is_same = bool((np.asarray(copy) == self.copy.index).all())
            else:
                is_same = same_column(column, copy)
            if not is_same:
                yield f"{name} differs from the source's"

    def row_faults(self) -> Iterator[str]:
        expected, row, columns = self._row(), dict(self.copy.row.fields), self.columns
        of_frames = set(self._texts(columns.get("task_index", [])))
        listed = set(EpisodeRow(0, expected).tasks)
        if not of_frames <= listed and (not self.rules.is_of_first_release or not listed):
            expected["tasks"] = (
                row.get("tasks") if set(self.copy.row.tasks) == of_frames else sorted(map(str, of_frames))
            )
        stated = self.original.episode.row.stated_tasks
        if stated and stated != EpisodeRow(0, expected).tasks:
            expected["source_tasks"] = stated
        # Coverage holds this to the split rule.
        unchecked = [REVIEW_REQUIRED] if row.get(REVIEW_REQUIRED) is True else []
        if row.get("quality_issues") != expected.get("quality_issues") and _has_non_finite(columns):
            *earlier, added = self.copy.row.issues or [{}]
            if earlier == EpisodeRow(0, expected).issues and added.get("code") == Code.non_finite_value.name:
                expected |= {"quality": Quality.RED, "quality_issues": [*earlier, added]}
        decided = self.original.episode.row
        if self.rules.has_subtasks:
            with_sparse = not has_own_stages(expected)
            relabelled = ["action_config"] if SUBTASKS in decided.edit else []
            for name in [*subtask_fields(expected, with_sparse), *relabelled, CONFIDENCE]:
                expected.pop(name, None)
            unchecked += [*subtask_fields(row, with_sparse), CONFIDENCE]
        expected |= decided.decided_properties
        if self.rules.carries_meaning:
            is_kept = self.rules.options.keep_failures and self.copy.row.is_failure
            expected = (
                expected if self.rules.is_import else changed(expected, {FAILURE_KEPT: is_kept or None})
            )
        if self._is_carried:
            meanings = known_fields(expected, self.copy.info)
            for meaning in dict.fromkeys(meanings.values()):
                yield from meaning.field_faults(expected, row, self._comparison)
            unchecked += meanings
            outdated = outdated_fields(row, self.copy.info, Moves.of(self.original.edits))
            outdated = [name for name in outdated if name not in decided.decided_properties]
            yield from (f"the field {name} of its row may be about other frames" for name in outdated)
        unchecked += (name for name in self.rules.left_behind if name not in row)
        if self.rules.carries_meaning and self._has_renumbered_task(expected, row):
            unchecked.append("task_index")
        # An import keeps where an episode came from under other names, and lists the cameras that it has.
        if self.rules.is_import:
            unchecked += (
                name for name in [*expected, *row] if name.startswith(("source_", "original_", "video_keys"))
            )
        for name in sorted((expected.keys() | row.keys()) - set(unchecked)):
            if (
                name not in row
                or name not in expected
                or value_sha256(row[name]) != value_sha256(expected[name])
            ):
                yield f"the field {name} of its row was changed, lost or added"

    def _label_faults(self) -> Iterator[str]:
        check = LabelCheck(self.original, self.copy.row, self.columns)
        if self.rules.has_subtasks:
            yield from check.subtask_faults(self.copy.info.fps, needs_column=not self.rules.is_import)
        if self.rules.options.keep_failures:
            yield from check.outcome_faults()

    @cached_property
    def _stored(self) -> dict[str, Column]:
        return self.original.stored_columns()

    @cached_property
    def _comparison(self) -> Comparison:
        original, edits = self.original, self.original.edits
        source = {
            original.name_of(name): own for name, own in self._stored.items() if name not in edits.dropped
        }
        names = (name for name in [*source, "timestamp"] if self.fidelity.name_of(name) in self.columns)
        written = {name: self.columns[self.fidelity.name_of(name)] for name in names}
        if LANGUAGE_PERSISTENT in source.keys() & written.keys() & self.rules.label_columns.keys():
            for side in (source, written):
                side[LANGUAGE_PERSISTENT] = without_subtasks(side[LANGUAGE_PERSISTENT])
        features = self.copy.info.features
        described = {name: features.get(self.fidelity.name_of(name), {}) for name in source}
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
    def _is_carried(self) -> bool:
        return self.rules.carries_meaning and self.original.edits != NO_EDITS

    def _is_left_behind(self, column: str) -> bool:
        return (
            column in self.rules.left_behind and self.fidelity.name_of(column) not in self.copy.info.features
        )

    def _has_renumbered_task(self, source: Row, written: Row) -> bool:
        old, new = (whole_number(row.get("task_index")) for row in (source, written))
        if old is None or new is None:
            return False
        return self.original.task_texts([old], self._stored.get("task_index", [])) == self._texts([new])

    def _row(self) -> Row:
        stored, edits, kept = self.original.episode, self.original.edits, self.original.kept()
        row = {name: value for name, value in stored.row.fields.items() if name not in PROVENANCE_FIELDS}
        row |= {"episode_index": self.copy.index, "length": len(kept), "source_episode_index": stored.index}
        own = {"file_stem": f"episode_{self.copy.index:06d}", "global_index_start": self.first_frame}
        own |= dict.fromkeys(self.copy.info.declared_as(FieldKind.EPISODE), self.copy.index)
        row |= {name: value for name, value in own.items() if name in row}
        if edits.outcome:
            row[OUTCOME] = edits.outcome
        if self.original.dataset is not None:
            row["source_dataset"] = self.original.dataset
            if isinstance(row.get("video_keys"), list):
                row["video_keys"] = [
                    self.original.name_of(key) for key in row["video_keys"] if key not in edits.dropped
                ]
        if edits.moves_frames:
            row["source_frames"] = [(trimmed := self.original.trimmed()).start, trimmed.stop]
            if pauses := [
                [start, end] for start, end in edits.pauses if set(range(start, end)) & set(trimmed)
            ]:
                row["source_pauses"] = pauses
        if edits.step > 1:
            row["source_frame_step"] = edits.step
        if self.original.held_out_as:
            row["source_split"] = self.original.held_out_as
        if edits.task or (self.original.dataset is not None and row.get("tasks")):
            texts = [edits.task] if edits.task else EpisodeRow(0, row).tasks
            row["tasks"] = list(dict.fromkeys(edits.renamed_tasks.get(text, text) for text in texts))
        return row

    def _texts(self, indices: Column) -> list[object]:
        numbers = np.ravel(indices).tolist()
        return list(map(self.tasks.get, numbers, numbers))

    def _storage_faults(self) -> Iterator[str]:
        original, copy = self.original.episode.table(), self.copy.table()
        own = (field for field in original.schema if not self._is_left_behind(field.name))
        fields = [field.with_name(self.fidelity.name_of(field.name)) for field in own]
        added = self.rules.label_columns.keys() - {
            field.name for field in fields if field.name != SUBTASK_TEXT
        }
        if [field for field in fields if field.name not in added] != [
            field for field in copy.schema if field.name not in added
        ]:
            yield "the columns or their stored types are not the source's"
            return
        for camera in self.original.episode.info.image_keys:
            if camera in original.column_names:
                written = copy[self.fidelity.name_of(camera)]
                if not same_column(to_column(written), to_column(original[camera])):
                    yield f"the pictures of {camera} differ from the source's"


def _has_non_finite(columns: dict[str, Column]) -> bool:
    return not all(np.isfinite(numbers).all() for numbers in numeric(columns).values())
