"""Holds a written episode's subtasks and outcome against what was decided, frame by frame."""

from collections.abc import Iterator
from dataclasses import dataclass

from eva_pipeline.base.tables import Column, one_number_a_row
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.model.labels import DONE, OUTCOME_COLUMNS, SUB_TASKS, forms_to_write
from eva_pipeline.model.meanings import sarm
from eva_pipeline.model.meanings.known_outcome import HAS_OUTCOME
from eva_pipeline.model.meanings.persistent_language import (
    LANGUAGE_PERSISTENT,
    SUBTASK,
    subtask_of_each_frame,
)
from eva_pipeline.model.row import SUBTASKS, SUCCESS, EpisodeRow
from eva_pipeline.model.subtasks import SUBTASK_TEXT, keeps_its_language, subtasks_of


@dataclass(frozen=True)
class LabelCheck:
    original: Original
    row: EpisodeRow
    columns: dict[str, Column]
    """Both as they were written."""

    def subtask_faults(self, fps: float, *, needs_column: bool) -> Iterator[str]:
        expected, row, columns = self._subtasks(), self.row.fields, self.columns
        found: dict[str, list[str | None]] = {}
        keeps_language = keeps_its_language(self.original.episode, self.original.edits)
        if LANGUAGE_PERSISTENT in columns and not keeps_language:
            found[LANGUAGE_PERSISTENT] = subtask_of_each_frame(
                columns[LANGUAGE_PERSISTENT], columns["timestamp"]
            )
        if SUBTASK_TEXT in columns:
            found[SUBTASK_TEXT] = [text or None for text in columns[SUBTASK_TEXT]]
        if needs_column and not columns.keys() & {LANGUAGE_PERSISTENT, SUBTASK_TEXT}:
            yield "it has no column of subtasks"
        for form in forms_to_write(self.original.episode.row):
            if form == SUB_TASKS:
                own = [(span["text"], range(span["start"], span["end"])) for span in row.get(form, [])]
            else:
                own = sarm.subtasks(row, form) if sarm.has_subtasks(row, form) else []
                times = [[frames[edge] / fps for _, frames in own] for edge in (0, -1)]
                if [row.get(form + name, []) for name in sarm.TIME_LISTS] != times:
                    yield f"its {form}times are not those of their frames"
            found[form.rstrip("_")] = _each_frame(own, len(expected))
        yield from (
            f"{name} gives some frame another subtask" for name, own in found.items() if own != expected
        )
        if self.row.subtask_confidence != self.original.episode.row.subtask_confidence:
            yield "it does not say truly whether its subtasks are only proposed"

    def outcome_faults(self) -> Iterator[str]:
        """The columns that the source has too are also held to those."""
        outcome, source = self.row.outcome, self.original.episode.info.features
        for name in OUTCOME_COLUMNS:
            values = one_number_a_row(self.columns.get(name, []))
            if values is None or not len(values):
                is_true = False
            elif name == HAS_OUTCOME:
                is_true = bool((values == (outcome is not None)).all())
            elif name in source:
                is_true = bool(values[-1] if name == DONE else values.any() or outcome != SUCCESS)
            else:
                is_true = not values[:-1].any() and values[-1] == (name == DONE or outcome == SUCCESS)
            if not is_true:
                yield f"{name} does not show its outcome"

    def _subtasks(self) -> list[str | None]:
        """Of each written frame, by its source frame."""
        episode, kept = self.original.episode, self.original.kept()
        if decided := episode.row.edit.get(SUBTASKS):
            return [next((text for start, text in decided[::-1] if start <= frame), None) for frame in kept]
        stated = subtasks_of(episode, self.original.subtasks)[::-1]
        return [next((text for start, end, text in stated if start <= frame < end), None) for frame in kept]


def without_subtasks(column: Column) -> Column:
    """A language column's other turns."""
    return [[turn for turn in turns or [] if turn.get("style") != SUBTASK] for turns in column]


def _each_frame(spans: list[tuple[str, range]], length: int) -> list[str | None]:
    texts: list[str | None] = [None] * max([length, *(frames.stop for _, frames in spans)])
    for text, frames in spans:
        texts[frames.start : frames.stop] = [text] * len(frames)
    return texts
