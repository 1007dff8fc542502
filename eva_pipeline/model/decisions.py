"""What has been decided about takes, and which of that holds for each episode of a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eva_pipeline.base.documents import Row
from eva_pipeline.model.key import EpisodeRef
from eva_pipeline.model.row import CONFIDENCE, FAILURE, OUTCOME, PROPERTY, SUBTASKS, Quality, Verdict

VERDICT, NOTE, QUALITY, ISSUES = "qc_verdict", "qc_note", "quality", "quality_issues"
ROW_FIELDS = (VERDICT, NOTE, QUALITY, ISSUES)
"""These are fields of an episode's row too."""
TRIM, PAUSES, TASK, RANGE_TASKS, SPLIT = "trim", "pauses", "task", "range_tasks", "split"
"""A trim, and the pauses, are a list of frames: the start and the end of each range."""
OUTCOME_ENDS = "outcome_ends"
EDIT_FIELDS = (TRIM, PAUSES, TASK, RANGE_TASKS, SPLIT, OUTCOME, OUTCOME_ENDS, SUBTASKS, CONFIDENCE)
REJECTIONS = {VERDICT: Verdict.FAIL, QUALITY: Quality.RED, OUTCOME: FAILURE}
VALID_WORDS = {VERDICT: (None, *Verdict), QUALITY: (None, *Quality)}
VIA_ROWS = "the dataset's rows"
VIA_SHARE = "the share for validation"
VIA_INSPECTION = "inspection"
VIA_UNDO = "an undo"


def is_edit(name: str) -> bool:
    """Whether a field of the log is an edit or a label, which only exports show."""
    return name in EDIT_FIELDS or name.startswith(PROPERTY)


def pairs(frames: Sequence[int]) -> tuple[tuple[int, int], ...]:
    return tuple(zip(frames[::2], frames[1::2], strict=True))


class Event(NamedTuple):
    """One change to one take."""

    at: str
    """ISO 8601 in UTC, to the microsecond, so that the texts sort as the times do."""
    by: str | None
    via: str | None
    """Where it came from, unless a person made it here."""
    fields: Row
    """None takes one away."""


@dataclass(slots=True)
class Take:
    id: str
    ref: EpisodeRef
    """The episode as it was at the last change."""
    events: tuple[Event, ...]
    is_guess: bool = False
    """Whether it is in doubt that they were meant for that episode."""

    @property
    def fields(self) -> Row:
        return {name: value for event in self.events for name, value in event.fields.items()}

    @property
    def is_rejected(self) -> bool:
        fields = self.fields
        if fields.get(VERDICT):
            return bool(fields[VERDICT] == Verdict.FAIL)
        return any(fields.get(name) == value for name, value in REJECTIONS.items())

    def last(self, name: str) -> Event | None:
        return next((event for event in reversed(self.events) if name in event.fields), None)


class Decided(NamedTuple):
    """What the log says of one episode."""

    take: Take | None = None
    """The take that it surely is."""
    doubtful: tuple[Take, ...] = ()
    """Takes that it may be."""

    @property
    def events(self) -> list[Event]:
        """The oldest first."""
        takes = [*self.doubtful, self.take] if self.take else self.doubtful
        return sorted((event for take in takes for event in take.events), key=lambda event: event.at)

    def about(self, name: str) -> list[Event]:
        return [event for event in self.events if name in event.fields]

    @property
    def fields(self) -> Row:
        """Those that hold. A doubtful rejection does, while a doubtful pass or edit waits for a person."""
        fields = self.take.fields if self.take else {}
        if not self.doubtful:
            return fields
        unconfirmed = self.unconfirmed
        rejections = (name for name in REJECTIONS if unconfirmed.get(name) == REJECTIONS[name])
        held = (NOTE, QUALITY, ISSUES, *rejections)
        return fields | {name: unconfirmed[name] for name in held if name in unconfirmed}

    @property
    def unconfirmed(self) -> Row:
        """What was decided of a doubtful take, and has not been decided of this episode since."""
        found: Row = {}
        for take in sorted(self.doubtful, key=lambda take: take.is_rejected):
            fields = take.fields
            if fields.get(QUALITY) != Quality.RED:
                fields |= {QUALITY: None, ISSUES: None}
            for name, value in fields.items():
                theirs, ours = take.last(name), self.take and self.take.last(name)
                if value not in (None, "", []) and theirs and not (ours and ours.at >= theirs.at):
                    found[name] = value
        return found


NOTHING_DECIDED = Decided()


@dataclass
class Decisions:
    """Those of one dataset. A save brings them up to date in place."""

    by_episode: dict[int, Decided] = field(default_factory=dict)
    unmatched: list[Take] = field(default_factory=list)
    """They fit no episode now. Theirs may come back."""
    latest: str = ""
    """The time of the log's last entry."""

    def of(self, index: int) -> Decided:
        return self.by_episode.get(index, NOTHING_DECIDED)
