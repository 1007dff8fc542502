"""Tells which verdicts, notes and flags in a dataset's own rows are new to the log.

Someone may have typed them, or another program may have put back an old copy of the file.
"""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.base.fingerprint import stamps, value_sha256
from eva_pipeline.model import history, layout
from eva_pipeline.model.decisions import ISSUES, NOTE, QUALITY, VERDICT, VIA_ROWS, Decided
from eva_pipeline.model.row import EpisodeRow, Quality, Verdict, normal_word

REVIEW_TIME = "qc_updated_at"


def note_rows_as_adopted(root: Path) -> None:
    """Until the dataset's metadata changes, a verdict then need not look at other episodes' rows."""
    with suppress(OSError):
        _adopted_file(root).write_text(_metadata_digest(root))


def are_rows_adopted(root: Path) -> bool:
    with suppress(OSError):
        return _adopted_file(root).read_bytes() == _metadata_digest(root).encode()
    return False


def _adopted_file(root: Path) -> Path:
    return history.history_dirs(root)[0] / ".adopted"


def _metadata_digest(root: Path) -> str:
    return value_sha256(stamps(root, layout.describing_files(root)))


def stated_fields(row: EpisodeRow) -> Row:
    """A row without a verdict says nothing. One with a typo is left for the rules to refuse."""
    stated: Row = {}
    if (verdict := normal_word(row.fields.get(VERDICT))) in (Verdict.PASS, Verdict.FAIL):
        stated[VERDICT] = verdict
    if row.note:
        stated[NOTE] = row.note
    if normal_word(row.fields.get(QUALITY)) == Quality.RED:
        stated |= {QUALITY: Quality.RED.value, ISSUES: row.fields.get(ISSUES)}
    return stated


def review_digest(review: Row) -> str | None:
    """Of a row of `qc.jsonl`, if it has a time to be told from others by."""
    return value_sha256(review)[:16] if review.get(REVIEW_TIME) else None


def is_of_another_take(row: EpisodeRow, decided: Decided, reviews: dict[str, str]) -> bool:
    """Tools that renumber episodes do not know `qc.jsonl`, so its rows then name the wrong ones."""
    take = reviews.get(review_digest(row.review) or "")
    return take is not None and all(each.id != take for each in (decided.take, *decided.doubtful) if each)


def new_fields(row: EpisodeRow, decided: Decided, *, is_editable: bool) -> Row:
    """A row that we cannot edit goes on saying what it said, whatever is decided after that."""
    stated, logged = stated_fields(row), decided.take.fields if decided.take else {}
    new = _new_flag(row, logged, decided)
    for name in (VERDICT, NOTE):
        if name in stated and stated[name] != logged.get(name):
            typed = [event.fields[name] for event in decided.about(name) if event.via == VIA_ROWS]
            if not is_editable and typed[-1:] == [stated[name]]:
                continue
            is_rejection = (name, stated[name]) == (VERDICT, Verdict.FAIL)
            # Whether a rejection was typed again or is an old one, it stands.
            if (is_rejection and decided.fields.get(name) != Verdict.FAIL) or not _is_old(row, name, decided):
                new[name] = stated[name]
    return new


def _new_flag(row: EpisodeRow, logged: Row, decided: Decided) -> Row:
    """A green row lifts no red flag that inspection has set: the robot's own copy is green too."""
    quality, issues = normal_word(row.fields.get(QUALITY)), row.fields.get(ISSUES)
    if quality == Quality.RED:
        is_logged = (logged.get(QUALITY), logged.get(ISSUES)) == (quality, issues)
        is_new = not is_logged and (decided.fields.get(QUALITY) != Quality.RED or _is_typed(decided, QUALITY))
    else:
        has_turned_green = (logged.get(QUALITY), quality) == (Quality.RED, Quality.GREEN)
        is_new = has_turned_green and _is_typed(decided, QUALITY)
    return {QUALITY: quality, ISSUES: issues} if is_new else {}


def _is_old(row: EpisodeRow, name: str, decided: Decided) -> bool:
    """Whether the row has what was since replaced through us."""
    events = decided.about(name)
    if _is_typed(decided, name):
        return False
    if name in row.review and (written := row.review.get(REVIEW_TIME)):
        moment = datetime.fromisoformat(str(written).strip())
        return moment.replace(tzinfo=moment.tzinfo or UTC) <= datetime.fromisoformat(events[-1].at)
    return stated_fields(row)[name] in (event.fields[name] for event in events)


def _is_typed(decided: Decided, name: str) -> bool:
    """Whether the log has it only from the rows, which then go on deciding."""
    events = decided.about(name)
    return not events or events[-1].via == VIA_ROWS
