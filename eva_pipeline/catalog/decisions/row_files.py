"""The new content of `episodes.jsonl` and `qc.jsonl` when fields of a v2.1 dataset's episodes change."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from eva_pipeline.base.documents import Line, Row, each_line, read_text, to_line, with_rows
from eva_pipeline.base.grouping import by_key
from eva_pipeline.model import layout
from eva_pipeline.model.decisions import NOTE, VERDICT
from eva_pipeline.model.row import UNREVIEWED, EpisodeRow, changed, latest_review, review_time


def with_changes(
    root: Path, changes: dict[int, tuple[EpisodeRow, Row]]
) -> tuple[dict[str, bytes], dict[int, Row]]:
    """Each file's new content, and the rows that `qc.jsonl` gains. A change comes with its old row."""
    in_rows = {index: fields for index, (_, fields) in changes.items()}
    judged = {
        index: {name: fields[name] for name in (VERDICT, NOTE) if name in fields}
        for index, fields in in_rows.items()
        if VERDICT in fields or NOTE in fields
    }
    if not judged or not (root / layout.REVIEWS).exists():
        return _with_fields(root, in_rows), {}
    earlier, reviews = by_key(_lines_about(root / layout.REVIEWS, judged)), {}
    for index, fields in judged.items():
        row = changes[index][0]
        # A row of qc.jsonl always has a verdict and a note, which hide those in the episode's own row.
        reviews[index] = _review(index, earlier.get(index, []), row, fields)
        # `unreviewed` lets a verdict in the row show through, so clearing removes that too.
        others = {name: value for name, value in in_rows[index].items() if name not in fields}
        in_rows[index] = others | {VERDICT: None} if fields.get(VERDICT, "") is None else others
    files = {layout.REVIEWS: with_rows(root / layout.REVIEWS, reviews.values())}
    return files | _with_fields(root, in_rows), reviews


def _with_fields(root: Path, changes: dict[int, Row]) -> dict[str, bytes]:
    """Lines that do not change stay as typed."""
    if not (changes := {index: fields for index, fields in changes.items() if fields}):
        return {}
    texts, seen, is_changed = read_text(root / layout.EPISODES).split("\n"), set[int](), False
    for index, line in _lines_about(root / layout.EPISODES, changes):
        if index in seen:
            raise line.error(f"episode {index} occurs a second time. Remove one of the rows")
        seen.add(index)
        if (row := changed(line.row, changes[index])) != line.row:
            texts[line.number - 1], is_changed = to_line(row), True
    return {layout.EPISODES: ("\n".join(filter(str.strip, texts)) + "\n").encode()} if is_changed else {}


def _lines_about(path: Path, indices: Collection[int]) -> Iterator[tuple[int, Line]]:
    for line in each_line(path, indices):
        if (index := line.whole_number("episode_index")) in indices:
            yield index, line


def _review(index: int, earlier: list[Line], before: EpisodeRow, change: Row) -> Row:
    by_hand = {"qc_reason": "", "qc_auto": False} if "qc_verdict" in change else {}
    # The new row must win even if an earlier one came from a clock that runs ahead.
    at = max([datetime.now(UTC), *filter(None, map(review_time, earlier))]).astimezone(UTC)
    row = (
        {"episode_index": index}
        | latest_review(earlier)
        | {VERDICT: before.fields.get(VERDICT), NOTE: before.note}
        | change
        | by_hand
        | {"qc_updated_at": at.isoformat()}
    )
    return row | {"qc_verdict": row.get("qc_verdict") or UNREVIEWED, "qc_note": row.get("qc_note") or ""}
