"""The table of episodes as CSV, and the changes in one that comes back from a spreadsheet."""

import csv
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row, read_text
from eva_pipeline.base.errors import ConflictError, FileError
from eva_pipeline.catalog.decisions.changes import Change, as_typed
from eva_pipeline.catalog.decisions.saving import Update, save
from eva_pipeline.catalog.keys import keys_of, refs_of
from eva_pipeline.catalog.matching import Finder, Found
from eva_pipeline.catalog.snapshot import locked_snapshot
from eva_pipeline.curation.carrying import Carried
from eva_pipeline.model import layout
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.key import EpisodeRef
from eva_pipeline.model.row import UNREVIEWED, Decision, Subset
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule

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
CHECKED = (*EDITABLE, "subset")
AS_LISTED = "as_listed"
"""The episode's key, and a checksum of each editable cell, which tells an edited cell from an old one."""
KNOWN = (*LISTED, *ORIGIN, AS_LISTED)
# What is left of a character that the file's code page lacks.
LOST = "[?\ufffd]"
# A spreadsheet would take these for a formula, a number, a date or a truth value.
NOT_PLAIN_TEXT = re.compile(r"[\W\d_]|(true|false)$|[a-z]{3,9}\W+\d[\d\W]*$", re.IGNORECASE)
MIN_LIKENESS = 0.8


class SheetRow(NamedTuple):
    line: int
    episode_index: int
    cells: dict[str, str]
    listed_as: str
    """What `as_listed` says of the episode. Empty if the row has only its number to go by."""
    checksums: dict[str, str]

    @property
    def edited(self) -> dict[str, str]:
        cells = {name: _normal(name, self.cells[name]) for name in EDITABLE if name in self.cells}
        return {name: cell for name, cell in cells.items() if self.checksums.get(name) != _checksum(cell)}


def to_csv(table: Sequence[Row], source: Source) -> str:
    """Excel needs the byte-order mark to read more than ASCII."""
    text, columns = io.StringIO(), [*LISTED, *(name for name in ORIGIN if table and name in table[0])]
    writer = csv.writer(text)
    writer.writerow([*columns, AS_LISTED])
    refs = refs_of(source, source.episodes, keys_of(source, source.episodes))
    for row, ref in zip(table, refs, strict=True):
        cells = row | {"findings": " ".join(row["findings"])}
        checksums = [_checksum(row[name] or "") for name in CHECKED]
        writer.writerow(
            [
                *(_as_text(cells[name]) for name in columns),
                "x".join(["", ref._replace(source=None).to_text(), *checksums]),
            ]
        )
    return text.getvalue() if text.getvalue().isascii() else f"\ufeff{text.getvalue()}"


def apply_csv(raw: Path, path: Path, reviewer: str | None, rule: SplitRule) -> Carried:
    """Make all of the file's changes or none. A row follows its take, whatever number that has now."""
    rows, done, updates, seen = [_parsed(path, *each) for each in _rows(path)], Carried(), [], set[int]()
    with locked_snapshot(layout.raw_root(raw), changing=True) as source, batch():
        episodes, finder = {episode.index: episode for episode in source.episodes}, Finder.of(source)
        places = [_find(row, source.name, episodes, finder, path) for row in rows]
        if rows and not any(found.candidates for found in places):
            raise FileError(path, f"it lists none of the takes of {source.name}. It is another dataset's.")
        for row, found in zip(rows, places, strict=True):
            if found.same in seen:
                raise FileError(path, f"episode {found.same} is there a second time.", f"line {row.line}")
            seen |= {found.same} if found.same is not None and (row.edited or not row.listed_as) else set()
            if found.candidates:
                _require_same_subset(row, episodes[found.candidates[0]], rule, path)
            if row.edited and not found.candidates:
                done.unmatched.append(row.episode_index)
            for episode in map(episodes.__getitem__, found.candidates if row.edited else ()):
                if fields := _change(episode, row, path).fields(episode):
                    updates.append(Update(episode, fields, reviewer, is_guess=found.same is None))
                    (done.doubtful if found.same is None else done.changed).append(episode.index)
        save(source, updates)
    filled = (name for row in rows for name, cell in row.cells.items() if cell.strip())
    done.ignored_columns = [name for name in dict.fromkeys(filled) if name not in KNOWN]
    return done


def _parsed(path: Path, line: int, cells: dict[str, str]) -> SheetRow:
    match = re.fullmatch(r"\s*(\d{1,9})([.,]0*)?\s*", cells["episode_index"])
    if match is None:
        raise FileError(path, f"there is no episode {cells['episode_index']!r}.", f"line {line}")
    _, listed_as, *checksums = *cells.get(AS_LISTED, "").strip().split("x"), ""
    return SheetRow(line, int(match[1]), cells, listed_as, dict(zip(CHECKED, checksums[:-1], strict=False)))


def _find(row: SheetRow, name: str, episodes: dict[int, Episode], finder: Finder, path: Path) -> Found:
    if ref := EpisodeRef.parse(row.listed_as):
        return finder.find(ref._replace(source=row.cells.get(ORIGIN[0]) or None))
    if (episode := episodes.get(row.episode_index)) is None:
        raise FileError(path, f"{name} has no episode {row.episode_index}.", f"line {row.line}")
    origin = zip(ORIGIN, (episode.origin, episode.source_index), strict=True)
    is_another = any(row.cells.get(column, "").strip() not in ("", str(now)) for column, now in origin)
    # Earlier releases listed an episode by its number and length.
    by_number = _checksum(f"{episode.origin} {episode.source_index} {episode.row.length}")
    if is_another or row.listed_as not in ("", by_number):
        raise FileError(
            path,
            f"episode {row.episode_index} is another one now. List the episodes again.",
            f"line {row.line}",
        )
    return Found(row.episode_index)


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
    columns = [heading.strip().lower() for heading in headings]
    if "episode_index" not in columns:
        raise FileError(path, "its first line has no column episode_index.")
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise FileError(path, f"the column {name} is there twice.")
        meant = get_close_matches(name, EDITABLE, 1, MIN_LIKENESS) or get_close_matches(
            f"qc_{name}", EDITABLE, 1, MIN_LIKENESS
        )
        if name not in KNOWN and meant:
            raise FileError(
                path, f"the column {name!r} is not {meant[0]!r}. Correct it, or if it is your own, rename it."
            )
    return columns


def _change(episode: Episode, row: SheetRow, path: Path) -> Change:
    now, typed = (
        as_typed(episode.row) | {"task": " / ".join(episode.row.tasks), "split": episode.row.split},
        {},
    )
    for name, cell in row.edited.items():
        if _is_same_text(_normal(name, now[name]), cell):
            continue
        if _has_lost_characters(now[name], cell):
            cause = f"its {name} reads {cell!r}, so characters were lost. Type it again, and save as UTF-8."
            raise FileError(path, cause, f"line {row.line}")
        if name in row.checksums and row.checksums[name] != _checksum(now[name]):
            raise ConflictError(
                f"{path}, line {row.line}: the {name} of episode {episode.index} has been changed to "
                f"{now[name]!r} since it was listed. Nothing was saved. "
                f"To overrule that, empty the row's {AS_LISTED}."
            )
        typed[name] = cell
    verdict = typed.get("qc_verdict")
    if verdict not in (None, "", "pass", "fail"):
        raise FileError(
            path, f"qc_verdict is {row.cells['qc_verdict']!r}, not pass, fail or empty.", f"line {row.line}"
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


def _is_same_text(text: str, cell: str) -> bool:
    """But for the characters that saving in another code page has lost. An emoji counts as two there."""
    cell = re.sub(LOST, "?", cell)
    forms = (text, re.sub(r"[^\0-\uffff]", "??", text))
    return any(
        len(form) == len(cell)
        and all(a == b or (b == "?" and not a.isascii()) for a, b in zip(form, cell, strict=True))
        for form in forms
    )


def _has_lost_characters(before: str, cell: str) -> bool:
    lost, had = (len(re.findall(LOST, text)) for text in (cell, before))
    is_all_lost = lost > 1 and not re.search(r"[^\W\d]", cell)
    return "\ufffd" in cell or is_all_lost or (lost > had and cell.isascii() and not before.isascii())


def _require_same_subset(row: SheetRow, episode: Episode, rule: SplitRule, path: Path) -> None:
    """The subset follows from the verdict. Someone who changes it alone means to give one."""
    cell, verdict = row.cells.get("subset", "").strip().lower(), row.edited.get("qc_verdict")
    if "subset" in row.checksums:
        is_changed = row.checksums["subset"] != _checksum(cell)
    else:
        is_judged_since = row.checksums.get("qc_verdict") not in (
            None,
            _checksum(as_typed(episode.row)["qc_verdict"]),
        )
        is_changed = verdict is None and not is_judged_since and cell != rule.subset(episode.row)
    if cell and is_changed and (cell, verdict) not in ((Subset.ACCEPTED, "pass"), (Subset.REJECTED, "fail")):
        cause = (
            f"its subset was changed to {cell!r}, but that follows from qc_verdict. Set that to pass or fail."
        )
        raise FileError(path, cause, f"line {row.line}")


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


def _checksum(text: str) -> str:
    return f"{zlib.crc32(_normal('', text).encode()):x}"
