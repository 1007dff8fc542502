"""Saves what a reviewer says about an episode."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from eva_pipeline.dataset import layout
from eva_pipeline.dataset.documents import Line, Row, read_lines, to_line, write_lines
from eva_pipeline.dataset.episode import UNREVIEWED, Episode, latest_review, review_time, reviewed
from eva_pipeline.dataset.lock import metadata_lock
from eva_pipeline.dataset.raw import raw_root, read_v21_info
from eva_pipeline.errors import DatasetError, SettingsError

MAX_NOTE_CHARACTERS = 10_000


class Decision(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    CLEAR = "clear"


def review(raw: Path, index: int, decision: Decision | None = None, note: str | None = None) -> Episode:
    """Change the verdict, the note, both or neither, and return the episode as it then stands."""
    root = raw_root(raw)
    changes: Row = {} if note is None else {"qc_note": _checked_note(note)}
    if decision is not None:
        changes["qc_verdict"] = None if decision is Decision.CLEAR else decision.value
    with metadata_lock(root, reading=not changes):
        read_v21_info(root)
        lines = read_lines(root / layout.EPISODES)
        line = _only_line(root, lines, index)
        if not (root / layout.REVIEWS).exists():
            return Episode(index, _edit_row(root, lines, line, changes))
        # `unreviewed` in qc.jsonl lets a verdict in the row show through, so clearing removes that too.
        row = _edit_row(root, lines, line, {"qc_verdict": None} if decision is Decision.CLEAR else {})
        latest = _append_review(root, index, changes)
        return Episode(index, reviewed(row, latest), latest)


def _checked_note(note: str) -> str:
    if len(note) > MAX_NOTE_CHARACTERS:
        raise SettingsError(f"A note may have {MAX_NOTE_CHARACTERS:,} characters; this has {len(note):,}.")
    try:
        note.encode()
    except UnicodeEncodeError:
        raise SettingsError("The note is not valid UTF-8. Check the terminal's encoding.") from None
    return note


def _only_line(root: Path, lines: list[Line], index: int) -> Line:
    found = [line for line in lines if line.whole_number("episode_index") == index]
    if not found:
        raise DatasetError(f"{layout.dataset_name(root)} has no episode {index}.")
    if len(found) > 1:
        raise DatasetError(f"{found[1].place}: episode {index} occurs a second time. Remove one of the rows.")
    return found[0]


def _edit_row(root: Path, lines: list[Line], line: Line, changes: Row) -> Row:
    """Rewrite one line, where None removes a field. The other lines stay as they were typed."""
    row = {key: value for key, value in (line.row | changes).items() if changes.get(key, True) is not None}
    if row != line.row:
        write_lines(root / layout.EPISODES, (to_line(row) if each is line else each.text for each in lines))
    return row


def _append_review(root: Path, index: int, changes: Row) -> Row:
    lines = read_lines(root / layout.REVIEWS)
    own = [line for line in lines if line.whole_number("episode_index") == index]
    latest = latest_review(own)
    if not changes:
        return latest
    if "qc_verdict" in changes:
        changes = changes | {"qc_reason": "", "qc_auto": False}
    # The new row must win even if an earlier one came from a clock that runs ahead.
    at = max([datetime.now(UTC), *filter(None, map(review_time, own))]).astimezone(UTC)
    row = {"episode_index": index} | latest | changes | {"qc_updated_at": at.isoformat()}
    row["qc_verdict"] = row.get("qc_verdict") or UNREVIEWED
    write_lines(root / layout.REVIEWS, [*(line.text for line in lines), to_line(row)])
    return row
