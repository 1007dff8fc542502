"""The table of episodes as CSV, and the changes in one that comes back from a spreadsheet."""

import csv
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from eva_pipeline.base.documents import Row, read_text
from eva_pipeline.base.errors import ConflictError, FileError
from eva_pipeline.catalog.snapshot import locked_snapshot
from eva_pipeline.catalog.verdicts import Change, save_changes
from eva_pipeline.curation.listing import described
from eva_pipeline.model import layout
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import UNREVIEWED, Decision

LISTED = (
    "episode_index",
    "task",
    "seconds",
    "score",
    "findings",
    "qc_verdict",
    "qc_note",
    "trim",
    "split",
    "subset",
)
ORIGIN = ("source_dataset", "source_episode_index")
EDITABLE = ("task", "qc_verdict", "qc_note", "trim", "split")
AS_LISTED = "as_listed"
"""A checksum of each editable cell and of the episode, which tells an edited cell from an old one."""
# A spreadsheet would take these for a formula, a number, a date or a truth value.
NOT_PLAIN_TEXT = re.compile(r"[\W\d_]|(true|false)$|[a-z]{3,9}\W+\d[\d\W]*$", re.IGNORECASE)
MIN_LIKENESS = 0.8


def to_csv(table: Sequence[Row], episodes: Sequence[Episode]) -> str:
    """Excel needs the byte-order mark to read more than ASCII."""
    text, columns = io.StringIO(), [*LISTED, *(name for name in ORIGIN if table and name in table[0])]
    writer = csv.writer(text)
    writer.writerow([*columns, AS_LISTED])
    for row, episode in zip(table, episodes, strict=True):
        cells = row | {"findings": " ".join(row["findings"])}
        checksums = [_checksum(row[name] or "") for name in EDITABLE]
        writer.writerow(
            [*(_as_text(cells[name]) for name in columns), "x".join(["", _identity(episode), *checksums])]
        )
    return text.getvalue() if text.getvalue().isascii() else f"\ufeff{text.getvalue()}"


def apply_csv(raw: Path, path: Path, reviewer: str | None) -> list[int]:
    """Make all of the file's changes or none. Returns the episodes that changed."""
    rows = list(_rows(path))
    with locked_snapshot(layout.raw_root(raw), changing=True) as source:
        episodes, changes = {episode.index: episode for episode in source.episodes}, dict[int, Change]()
        for line, cells in rows:
            match = re.fullmatch(r"\s*(\d{1,9})([.,]0*)?\s*", cells["episode_index"])
            if match is None or (index := int(match[1])) not in episodes:
                raise FileError(
                    path, f"{source.name} has no episode {cells['episode_index']!r}.", f"line {line}"
                )
            if index in changes:
                raise FileError(path, f"episode {index} is there a second time.", f"line {line}")
            changes[index] = _change(episodes[index], cells, path, line)
        changed = [change for change in changes.values() if not change.is_empty]
        save_changes(source, changed, reviewer)
    return [change.index for change in changed]


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    text = re.sub(r"\Asep=.\n", "", read_text(path)).lstrip("\n")
    # Where the comma is the decimal mark, a spreadsheet separates cells with something else.
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        columns = _columns(path, next(reader, []))
        for cells in filter(lambda cells: "".join(cells).strip(), reader):
            if len(cells) < sum(map(bool, columns)) or "".join(cells[len(columns) :]).strip():
                cause = f"it has {len(cells)} cells for {len(columns)} columns. "
                cause += f"Put quotes round text with a {delimiter!r}."
                raise FileError(path, cause, f"line {reader.line_num}")
            yield reader.line_num, {name: _typed(cell) for name, cell in zip(columns, cells, strict=False)}
    except csv.Error as error:
        raise FileError(path, f"not valid CSV ({error}).", f"line {reader.line_num}") from None


def _columns(path: Path, headings: list[str]) -> list[str]:
    """Columns of the user's own pass, unless one looks like ours."""
    columns, known = [heading.strip().lower() for heading in headings], [*LISTED, *ORIGIN, AS_LISTED]
    if "episode_index" not in columns:
        raise FileError(path, "its first line has no column episode_index.")
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise FileError(path, f"the column {name} is there twice.")
        meant = get_close_matches(name, EDITABLE, 1, MIN_LIKENESS) or get_close_matches(
            f"qc_{name}", EDITABLE, 1, MIN_LIKENESS
        )
        if name not in known and meant:
            raise FileError(
                path, f"the column {name!r} is not {meant[0]!r}. Correct it, or if it is your own, rename it."
            )
    return columns


def _change(episode: Episode, cells: dict[str, str], path: Path, line: int) -> Change:
    now, (_, *listed) = described(episode), cells.get(AS_LISTED, "").strip().split("x")
    is_another = any(cells.get(name, "").strip() not in ("", str(now.get(name))) for name in ORIGIN)
    if is_another or listed[:1] not in ([], [_identity(episode)]):
        raise FileError(
            path, f"episode {episode.index} is another one now. List the episodes again.", f"line {line}"
        )
    checksums, typed = dict(zip(EDITABLE, listed[1:], strict=False)), {}
    for name in (name for name in EDITABLE if name in cells):
        cell, current = _normal(name, cells[name]), now[name] or ""
        if _normal(name, current) == cell or checksums.get(name) == _checksum(cell):
            continue
        if name in checksums and checksums[name] != _checksum(current):
            raise ConflictError(
                f"{path}, line {line}: the {name} of episode {episode.index} has been changed to {current!r} "
                f"since it was listed. Nothing was saved. To overrule that, empty the row's {AS_LISTED}."
            )
        typed[name] = cell
    verdict = typed.get("qc_verdict")
    if verdict not in (None, "", "pass", "fail"):
        raise FileError(
            path, f"qc_verdict is {cells['qc_verdict']!r}, not pass, fail or empty.", f"line {line}"
        )
    decision = None if verdict is None else Decision(verdict or Decision.CLEAR)
    return Change(
        episode.index,
        decision,
        typed.get("qc_note"),
        typed.get("trim"),
        typed.get("task"),
        typed.get("split"),
    )


def _normal(name: str, cell: str) -> str:
    """Without what a spreadsheet may change unasked."""
    cell = re.sub(r"\r\n?", "\n", cell).strip()
    if name in ("qc_verdict", "split"):
        return "" if cell.lower() in (UNREVIEWED, Decision.CLEAR) else cell.lower()
    return cell


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and NOT_PLAIN_TEXT.match(cell) else cell


def _typed(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and NOT_PLAIN_TEXT.match(cell[1:]) else cell


def _identity(episode: Episode) -> str:
    return _checksum(f"{episode.origin} {episode.unedited.index} {episode.unedited.row.length}")


def _checksum(text: str) -> str:
    return f"{zlib.crc32(_normal('', text).encode()):x}"
