"""What a person asks to change about an episode, as they type it."""

import json
import re
from dataclasses import dataclass

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import ConflictError, SettingsError
from eva_pipeline.catalog.decisions.frames import parse_subtasks, parse_trim, ranges_text
from eva_pipeline.model.decisions import NOTE, OUTCOME_ENDS, PAUSES, RANGE_TASKS, SPLIT, TASK, TRIM, VERDICT
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.properties import Value, as_text, checked_property, parse_value
from eva_pipeline.model.row import (
    CONFIDENCE,
    FAILURE,
    OUTCOME,
    PROPERTY,
    SUBTASKS,
    SUCCESS,
    TRAIN,
    VAL,
    Decision,
    EpisodeRow,
    normal_word,
)

MAX_TEXT_CHARACTERS = 10_000


@dataclass(frozen=True)
class Change:
    """None leaves a thing as it is, and empty text takes it away."""

    index: int
    decision: Decision | None = None
    note: str | None = None
    trim: str | None = None
    task: str | list[str] | None = None
    """One for all of its ranges, or one for each."""
    split: str | None = None
    outcome: str | None = None
    subtasks: list[str] | None = None
    """Each as `START=TEXT`. They take the place of all that it has."""
    properties: dict[str, Value | None] | None = None
    """Empty text removes one, even its source's. None takes back what was decided of it."""
    clear: bool = False
    """First take all of its edits and labels away."""
    pauses: str | None = None
    subtask_confidence: str | None = None
    """It makes the subtasks a proposal."""
    expected: dict[str, str] | None = None
    """Some of `as_typed(row)` as its author saw them. If they differ now, nothing is changed."""

    @property
    def is_empty(self) -> bool:
        given = (self.decision, self.note, self.trim, self.task, self.split, self.outcome, self.subtasks)
        derived = (self.pauses, self.subtask_confidence)
        return not (self.properties or self.clear) and all(value is None for value in (*given, *derived))

    def fields(self, episode: Episode) -> Row:
        """As the log holds them."""
        self._require_expected(episode.row)
        fields: Row = dict.fromkeys([TRIM, TASK, SPLIT, *episode.row.edit] if self.clear else ())
        if self.note is not None:
            fields[NOTE] = checked_text("note", self.note) or None
        if self.decision is not None:
            fields[VERDICT] = None if self.decision is Decision.CLEAR else self.decision.value
        if self.decision is Decision.PASS and CONFIDENCE in episode.row.edit:
            fields[CONFIDENCE] = None
        if self.trim is not None:
            fields[TRIM] = parse_trim(self.trim, episode) if self.trim.strip() else None
        if self.split is not None:
            fields[SPLIT] = self._one_of((TRAIN, VAL), "split", self.split)
        if self.subtasks is not None:
            subtasks = [checked_text("subtask", text) for text in self.subtasks]
            fields |= {SUBTASKS: parse_subtasks(subtasks, episode), CONFIDENCE: None}
        if self.subtask_confidence is not None:
            fields[CONFIDENCE] = self._confidence(self.subtask_confidence)
        if self.pauses is not None:
            fields[PAUSES] = parse_trim(self.pauses, episode) if self.pauses else None
        for name, value in (self.properties or {}).items():
            checked = checked_property(name, value)
            fields[PROPERTY + name] = "" if value == "" and name in episode.row.fields else checked
        trim = (episode.row.edit | fields).get(TRIM) or []
        if self.outcome is not None:
            fields[OUTCOME] = self._one_of((SUCCESS, FAILURE), "outcome", self.outcome)
            fields[OUTCOME_ENDS] = trim[1::2] if trim and fields[OUTCOME] else None
        return fields | self._tasks(episode.row.edit | fields, max(1, len(trim) // 2))

    def _tasks(self, decided: Row, ranges: int) -> Row:
        before = decided.get(RANGE_TASKS)
        if self.task is None:
            if before and len(before) != ranges:
                raise SettingsError(
                    f"episode {self.index} has a task for each of {len(before)} ranges, "
                    f"and would have {ranges}. Give its tasks again with the trim."
                )
            return {}
        given = [self.task] if isinstance(self.task, str) else self.task
        texts = [checked_text("task", text).strip() for text in given]
        if len(texts) == 1:
            return {TASK: texts[0] or None} | ({RANGE_TASKS: None} if before else {})
        if len(texts) != ranges or not all(texts):
            raise SettingsError(
                f"episode {self.index} has {wording.count(ranges, 'range')}, "
                f"but {len(texts)} tasks are given. Give one task, or one for each range."
            )
        return {TASK: None, RANGE_TASKS: texts}

    def _confidence(self, text: str) -> float | None:
        if text and not re.fullmatch(r"0\.\d{1,9}|1(\.0)?", text):
            raise SettingsError(
                f"episode {self.index}: the confidence is {text!r}, not a number from 0 to 1."
            )
        return float(text) if text else None

    def _one_of(self, words: tuple[str, ...], name: str, text: str) -> str | None:
        if (word := normal_word(text)) not in (None, *words):
            raise SettingsError(f"episode {self.index}: the {name} is {text!r}, not {' or '.join(words)}.")
        return word

    def _require_expected(self, row: EpisodeRow) -> None:
        for name, expected in (self.expected or {}).items():
            if (now := as_typed(row).get(name, "")) != expected:
                raise ConflictError(
                    f"episode {row.index}: its {name} has been changed to {now or 'nothing'!r} "
                    "meanwhile. Nothing was saved."
                )


def as_typed(row: EpisodeRow) -> dict[str, str]:
    """What people have decided about an episode, as they would type it. Empty for what they have not."""
    return {
        VERDICT: normal_word(row.fields.get(VERDICT)) or "",
        NOTE: row.note,
        "trim": ranges_text(row.edit.get(TRIM, [])),
        "task": " / ".join(row.edit.get(RANGE_TASKS, [])) or row.edit.get(TASK, ""),
        "split": row.edit.get("split", ""),
        OUTCOME: row.edit.get(OUTCOME, ""),
    } | _labels_as_typed(row)


def _labels_as_typed(row: EpisodeRow) -> dict[str, str]:
    """Only those that it has. Subtasks are a list in JSON, as a browser writes it."""
    subtasks = row.edit.get(SUBTASKS, "")
    labels = {
        PAUSES: ranges_text(row.edit.get(PAUSES, [])),
        SUBTASKS: subtasks and json.dumps(subtasks, ensure_ascii=False, separators=(",", ":")),
        CONFIDENCE: as_text(row.edit.get(CONFIDENCE)),
    }
    for name, value in row.decided_properties.items():
        text = as_text(value)
        labels[PROPERTY + name] = text if parse_value(text) == value else f'"{text}"'
    return {name: text for name, text in labels.items() if text}


def checked_text(kind: str, text: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise SettingsError(f"A {kind} may have {MAX_TEXT_CHARACTERS:,} characters; this has {len(text):,}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise SettingsError(f"The {kind} is not valid UTF-8. Check the terminal's encoding.") from None
    return text
