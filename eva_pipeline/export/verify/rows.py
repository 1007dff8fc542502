"""Holds one written episode's row against its source's, and against what was decided."""

from collections.abc import Iterator

import numpy as np

from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.base.tables import Column
from eva_pipeline.export.verify.values import ValueComparison
from eva_pipeline.model.codes import Code
from eva_pipeline.model.info import FieldKind
from eva_pipeline.model.labels import replaced_fields
from eva_pipeline.model.meanings.registry import known_fields
from eva_pipeline.model.meanings.unknown import Moves, outdated_fields
from eva_pipeline.model.row import (
    FAILURE_KEPT,
    OUTCOME,
    PROVENANCE_FIELDS,
    REVIEW_REQUIRED,
    EpisodeRow,
    Quality,
    changed,
)
from eva_pipeline.model.statistics import numeric


class RowComparison:
    def __init__(self, values: ValueComparison) -> None:
        self.values, self.original, self.copy, self.rules = values, values.original, values.copy, values.rules
        self.first_frame = values.first_frame

    def faults(self) -> Iterator[str]:
        row, info, decided = self.copy.row.fields, self.copy.info, self.original.episode.row
        # The labels' own check has these.
        relabelled = replaced_fields(decided) if self.rules.has_subtasks else set()
        judged = self._with_judgements(self._row())
        expected = {name: value for name, value in judged.items() if name not in relabelled}
        meanings = known_fields(expected, info) if self.values.is_carried else {}
        for meaning in dict.fromkeys(meanings.values()):
            yield from meaning.field_faults(expected, row, self.values.comparison)
        for name in (
            outdated_fields(row, info, Moves.of(self.original.edits)) if self.values.is_carried else ()
        ):
            if name not in decided.decided_properties:
                yield f"the field {name} of its row may be about other frames"
        unchecked = {*relabelled, *meanings, *self._unchecked(expected)}
        for name in sorted((expected.keys() | row.keys()) - unchecked):
            is_in_both = name in row and name in expected
            if not is_in_both or value_sha256(row[name]) != value_sha256(expected[name]):
                yield f"the field {name} of its row was changed, lost or added"

    def _with_judgements(self, expected: Row) -> Row:
        """With what an export finds out by itself: the frames' tasks, NaN, and a failure that it keeps."""
        written, columns = self.copy.row, self.values.columns
        of_frames = set(self.values.texts(columns.get("task_index", [])))
        listed = set(EpisodeRow(0, expected).tasks)
        if not of_frames <= listed and (not self.rules.is_of_first_release or not listed):
            is_listed = set(written.tasks) == of_frames
            expected["tasks"] = written.fields.get("tasks") if is_listed else sorted(map(str, of_frames))
        stated = self.original.episode.row.stated_tasks
        if stated and stated != EpisodeRow(0, expected).tasks:
            expected["source_tasks"] = stated
        has_other_issues = written.fields.get("quality_issues") != expected.get("quality_issues")
        if has_other_issues and _has_non_finite(columns):
            *earlier, added = written.issues or [{}]
            if earlier == EpisodeRow(0, expected).issues and added.get("code") == Code.non_finite_value.name:
                expected |= {"quality": Quality.RED, "quality_issues": [*earlier, added]}
        if self.rules.is_import or not self.rules.carries_meaning:
            return expected
        return changed(
            expected, {FAILURE_KEPT: (self.rules.options.keep_failures and written.is_failure) or None}
        )

    def _unchecked(self, expected: Row) -> Iterator[str]:
        row = self.copy.row.fields
        if row.get(REVIEW_REQUIRED) is True:
            yield REVIEW_REQUIRED  # Coverage holds this to the split rule.
        yield from (name for name in self.rules.left_behind if name not in row)
        if self.rules.carries_meaning and self._has_renumbered_task(expected, row):
            yield "task_index"
        # An import keeps where an episode came from under other names, and lists the cameras that it has.
        if self.rules.is_import:
            yield from (
                name for name in expected | row if name.startswith(("source_", "original_", "video_keys"))
            )

    def _has_renumbered_task(self, source: Row, written: Row) -> bool:
        old, new = (whole_number(row.get("task_index")) for row in (source, written))
        if old is None or new is None:
            return False
        expected = self.original.task_texts([old], self.values.stored.get("task_index", []))
        return expected == self.values.texts([new])

    def _row(self) -> Row:
        stored, edits, kept = self.original.episode, self.original.edits, self.original.kept()
        row = {name: value for name, value in stored.row.fields.items() if name not in PROVENANCE_FIELDS}
        row |= {"episode_index": self.copy.index, "length": len(kept), "source_episode_index": stored.index}
        row = changed(row, stored.row.decided_properties)
        own = {"file_stem": f"episode_{self.copy.index:06d}", "global_index_start": self.first_frame}
        own |= dict.fromkeys(self.copy.info.declared_as(FieldKind.EPISODE), self.copy.index)
        row |= {name: value for name, value in own.items() if name in row}
        if outcome := edits.outcome or (self.rules.carries_meaning and stored.row.column_outcome):
            row[OUTCOME] = outcome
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


def _has_non_finite(columns: dict[str, Column]) -> bool:
    return not all(np.isfinite(numbers).all() for numbers in numeric(columns).values())
