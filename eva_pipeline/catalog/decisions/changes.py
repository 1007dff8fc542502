"""What a person asks to change about an episode, as they type it."""

import re
from dataclasses import dataclass

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import ConflictError, SettingsError
from eva_pipeline.model.decisions import NOTE, VERDICT
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import FAILURE, OUTCOME, SUCCESS, TRAIN, VAL, Decision, EpisodeRow, normal_word

MAX_TEXT_CHARACTERS = 10_000
SPLITS = (TRAIN, VAL)
TRIM_END = r"\s*(?:(\d{1,9})|(\d{0,9}\.?\d{1,9})\s*s)?\s*"


@dataclass(frozen=True)
class Change:
    """None leaves a thing as it is, and empty text takes it away."""

    index: int
    decision: Decision | None = None
    note: str | None = None
    trim: str | None = None
    task: str | None = None
    split: str | None = None
    outcome: str | None = None
    outcome_end: int | None = None
    """Says that the frames before this one show the outcome, whatever it is."""
    expected: dict[str, str] | None = None
    """Some of `as_typed(row)` as its author saw them. If they differ now, nothing is changed."""

    @property
    def is_empty(self) -> bool:
        return all(
            value is None
            for value in (self.decision, self.note, self.trim, self.task, self.split, self.outcome)
        )

    def fields(self, episode: Episode) -> Row:
        """As the log holds them."""
        self._require_expected(episode.row)
        fields: Row = {}
        if self.note is not None:
            fields[NOTE] = checked_text("note", self.note) or None
        if self.decision is not None:
            fields[VERDICT] = None if self.decision is Decision.CLEAR else self.decision.value
        if self.trim is not None:
            fields["trim"] = _parse_trim(self.trim, episode) if self.trim.strip() else None
        if self.task is not None:
            fields["task"] = checked_text("task", self.task).strip() or None
        if self.split is not None:
            fields["split"] = self.split.strip().lower() or None
            if fields["split"] not in (None, *SPLITS):
                raise SettingsError(
                    f"episode {self.index}: the split is {self.split!r}, not {' or '.join(SPLITS)}."
                )
        if self.outcome is not None:
            fields[OUTCOME] = normal_word(self.outcome)
            if fields[OUTCOME] not in (None, SUCCESS, FAILURE):
                raise SettingsError(
                    f"episode {self.index}: the outcome is {self.outcome!r}, not {SUCCESS} or {FAILURE}."
                )
            trim = fields.get("trim", episode.row.edit.get("trim"))
            fields["outcome_end"] = trim[1] if trim and fields[OUTCOME] else None
        elif self.outcome_end is not None:
            fields["outcome_end"] = self.outcome_end
        return fields

    def _require_expected(self, row: EpisodeRow) -> None:
        for name, expected in (self.expected or {}).items():
            if (now := as_typed(row).get(name)) != expected:
                raise ConflictError(
                    f"episode {row.index}: its {name} has been changed to {now or 'nothing'!r} "
                    "meanwhile. Nothing was saved."
                )


def as_typed(row: EpisodeRow) -> dict[str, str]:
    """What people have decided about an episode, as they would type it. Empty for what they have not."""
    return {
        VERDICT: normal_word(row.fields.get(VERDICT)) or "",
        NOTE: row.note,
        "trim": ":".join(map(str, row.edit.get("trim", []))),
        "task": row.edit.get("task", ""),
        "split": row.edit.get("split", ""),
        OUTCOME: row.edit.get(OUTCOME, ""),
    }


def checked_text(kind: str, text: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise SettingsError(f"A {kind} may have {MAX_TEXT_CHARACTERS:,} characters; this has {len(text):,}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise SettingsError(f"The {kind} is not valid UTF-8. Check the terminal's encoding.") from None
    return text


def _parse_trim(text: str, episode: Episode) -> list[int] | None:
    """START and END in the stored frames. None if it keeps them all."""
    match = re.fullmatch(f"{TRIM_END}:{TRIM_END}", text)
    if match is None:
        raise SettingsError(
            f"episode {episode.index}: the trim {text!r} is not START:END, as in 10:250, 2.5s: or :8s."
        )
    stored = episode.unedited
    length, fps = len(stored.table()), stored.info.fps
    start, end = (
        int(frame) if frame else round(float(seconds) * fps) if seconds else otherwise
        for frame, seconds, otherwise in ((match[1], match[2], 0), (match[3], match[4], length))
    )
    if not start < end <= length:
        raise SettingsError(
            f"episode {episode.index}: the trim {text} is frames {start}:{end}. "
            f"It must keep something within 0:{length}, which is {length / fps:.2f} s."
        )
    return None if (start, end) == (0, length) else [start, end]
