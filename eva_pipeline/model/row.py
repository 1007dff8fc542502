"""An episode's row of metadata, and what people and checks have said about it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Self, TypeVar

from eva_pipeline.base.documents import Line, Row, whole_number
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.model import layout
from eva_pipeline.model.spelling import mistyped_key

UNREVIEWED = "unreviewed"
TRAIN, VAL = "train", "val"
PROVENANCE_FIELDS = (
    "source_dataset",
    "source_frames",
    "source_frame_step",
    "source_pauses",
    "source_tasks",
    "source_split",
)
"""With `source_episode_index`, they say where an exported episode came from."""
REVIEW_REQUIRED = "review_required"
"""A field of the rows that an export rejected because nobody had passed them."""
OUTCOME, SUCCESS, FAILURE = "outcome", "success", "failure"
FAILURE_KEPT = "failure_kept"
"""A field of the failures that an export was told to accept."""
SUBTASKS = "subtasks"
"""In the log, a list with the first source frame and the text of each."""
CONFIDENCE = "subtask_confidence"
"""From 0 to 1. Only subtasks that are proposed, and that nobody has confirmed, have one."""
PROPERTY = "property."
"""In the log, a property's name follows this."""
INSPECTION = "inspect"
"""The `source` of those of a row's `quality_issues` that inspection has found."""
CONTENT_SHA256 = "original_sha256"
"""Of the recording that an episode was imported from."""
APPENDED_SPLIT = "original_split"
"""The split of an episode that `import --append` added, which no range of `info.json` can say."""


class Verdict(StrEnum):
    """A person's decision."""

    PASS = "pass"
    FAIL = "fail"


class Decision(StrEnum):
    """What a person can do to the verdict."""

    PASS = "pass"
    FAIL = "fail"
    CLEAR = "clear"


class Quality(StrEnum):
    """The automatic checks' flag."""

    GREEN = "green"
    RED = "red"


class Subset(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"


class Part(StrEnum):
    """One of an export's datasets, by its folder. Trainers ignore `splits`, so a folder must do."""

    TRAINING = "accepted"
    HELD_OUT = layout.HELD_OUT_FOLDER
    REJECTED = "rejected"

    @classmethod
    def of(cls, subset: Subset, split: str) -> "Part":
        if subset is Subset.REJECTED:
            return cls.REJECTED
        return cls.TRAINING if split == TRAIN else cls.HELD_OUT

    @property
    def subset(self) -> Subset:
        return Subset.REJECTED if self is Part.REJECTED else Subset.ACCEPTED


Word = TypeVar("Word", Verdict, Quality)


@dataclass(frozen=True)
class EpisodeRow:
    index: int
    fields: Row
    """Its row of `episodes.jsonl`, with the verdict of `qc.jsonl` if that file gives one."""
    review: Row = field(default_factory=dict)
    """Its latest row of `qc.jsonl`."""
    side_rows: dict[str, list[Row]] = field(default_factory=dict)
    """Its rows in each of the other per-episode files of `meta/`."""
    edit: Row = field(default_factory=dict)
    """The edits and labels that have been decided for it, as the log has them."""
    is_doubtful: bool = False
    """Whether something was decided of a take that it may or may not be."""
    split: str = TRAIN
    column_outcome: str | None = None
    """As a column of its table has it, where its row has none."""
    table_length: int | None = None
    table_tasks: tuple[str, ...] = ()
    """As its table has them, where its row is in doubt."""
    renamed_tasks: dict[str, str] = field(default_factory=dict)
    """By a mix, which has reworded those in `fields` already."""
    non_finite: str = ""
    """Where its state or action holds NaN or infinity, as far as its table has been read."""
    id: str = ""
    """The console's name for it, from its key."""

    @property
    def length(self) -> int | None:
        """As stated. The table may have another."""
        return whole_number(self.fields.get("length"))

    @property
    def verdict(self) -> Verdict | None:
        return self._word("qc_verdict", Verdict)

    @property
    def quality(self) -> Quality | None:
        return self._word("quality", Quality)

    @property
    def is_failure(self) -> bool:
        return self.outcome == FAILURE

    @property
    def outcome(self) -> str | None:
        """Whether the task was done, as a person has decided or else as its source says."""
        flag = self.fields.get("success")
        stated = FAILURE if flag is False else normal_word(self.fields.get(OUTCOME))
        return self.edit.get(OUTCOME) or stated or (SUCCESS if flag is True else self.column_outcome)

    @property
    def note(self) -> str:
        return str(self.review.get("qc_note", self.fields.get("qc_note")) or "")

    @property
    def tasks(self) -> list[str]:
        """As an export has them."""
        own = self.edit.get("range_tasks") or (
            [self.edit["task"]] if "task" in self.edit else self.table_tasks
        )
        return [self.renamed_tasks.get(text, text) for text in own] or self.stated_tasks

    @property
    def decided_properties(self) -> Row:
        """None for one of its source's that has been removed, which the log has as empty text."""
        own = (name for name in self.edit if name.startswith(PROPERTY))
        return {
            name.removeprefix(PROPERTY): None if self.edit[name] == "" else self.edit[name] for name in own
        }

    @property
    def subtask_confidence(self) -> float | None:
        confidence = (self.edit if SUBTASKS in self.edit else self.fields).get(CONFIDENCE)
        return confidence if isinstance(confidence, int | float) else None

    @property
    def is_proposed(self) -> bool:
        """Whether its subtasks wait for a person to confirm them."""
        return self.subtask_confidence is not None

    @property
    def stated_tasks(self) -> list[str]:
        """Whatever has been decided."""
        tasks = self.fields.get("tasks") or []
        return [str(task) for task in tasks] if isinstance(tasks, list) else [str(tasks)]

    @property
    def issues(self) -> list[Row]:
        issues = self.fields.get("quality_issues")
        return [issue for issue in issues if isinstance(issue, dict)] if isinstance(issues, list) else []

    def video_keys(self, declared: list[str]) -> list[str]:
        """Those of the dataset's cameras that this episode has."""
        listed = self.fields.get("video_keys")
        return [key for key in declared if key in listed] if isinstance(listed, list) else declared

    def with_fields(self, changes: Row) -> Self:
        """The changes outrank `qc.jsonl` too."""
        review = {name: value for name, value in self.review.items() if name not in changes}
        side_rows = self.side_rows | {layout.REVIEWS: [review]} if review else self.side_rows
        return replace(self, fields=changed(self.fields, changes), review=review, side_rows=side_rows)

    def suspected_typo(self, name: str) -> str | None:
        """Why `qc_verdict` or `quality` may not be what its author meant."""
        word = normal_word(self.fields.get(name))
        if key := mistyped_key(self.fields, name) or mistyped_key(self.review | {name: word}, name):
            return f"the key {key!r} is not {name!r}; correct it, or if it is your own, rename it"
        if name == "quality" and normal_word(self.review.get(name)) not in (None, word):
            return "the key 'quality' of its review differs from its row's; give a qc_verdict there instead"
        return None

    def _word(self, name: str, kind: type[Word]) -> Word | None:
        if suspected_typo := self.suspected_typo(name):
            raise DatasetError(f"episode {self.index}: {suspected_typo}.")
        word = normal_word(self.fields.get(name))
        try:
            return None if word is None else kind(word)
        except ValueError:
            raise DatasetError(
                f"episode {self.index}: {name} is {self.fields[name]!r}, not {' or '.join(kind)}."
            ) from None


def normal_word(value: object) -> str | None:
    """A typed verdict or flag without its letter case and outer spaces. Blank and null mean none."""
    return None if value is None else str(value).strip().lower() or None


def changed(row: Row, changes: Row) -> Row:
    """The row with those fields set. None takes one away."""
    row = row | changes
    for name, value in changes.items():
        if value is None:
            del row[name]
    return row


def reviewed(row: Row, review: Row) -> Row:
    """A row with its review's verdict, and with the review's other fields where it has none of its own."""
    if normal_word(review.get("qc_verdict")) not in (None, UNREVIEWED):
        row = row | {"qc_verdict": review["qc_verdict"]}
    return row | {name: value for name, value in review.items() if name not in row and name != "qc_verdict"}


def latest_review(lines: Iterable[Line]) -> Row:
    """The row with the latest `qc_updated_at`. Where two rows' times cannot tell, the lower row."""
    latest: Row = {}
    latest_at = None
    for line in lines:
        at = review_time(line)
        if at is None or latest_at is None or at >= latest_at:
            latest, latest_at = line.row, at
    return latest


def review_time(line: Line) -> datetime | None:
    text = line.row.get("qc_updated_at")
    if not text:
        return None
    try:
        at = datetime.fromisoformat(str(text).strip())
    except ValueError:
        raise line.error(f"qc_updated_at is {text!r}, not an ISO 8601 time") from None
    return at if at.tzinfo else at.replace(tzinfo=UTC)
