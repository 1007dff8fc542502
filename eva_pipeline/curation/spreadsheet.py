"""The table of episodes as CSV, and the changes in one that comes back from a spreadsheet."""

import csv
import io
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row, read_text
from eva_pipeline.base.errors import ConflictError, FileError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.changes import Change, as_typed
from eva_pipeline.catalog.decisions.frames import parse_subtasks, parse_trim
from eva_pipeline.catalog.decisions.saving import Update, save
from eva_pipeline.catalog.keys import keys_of, refs_of
from eva_pipeline.catalog.matching import Finder, Found
from eva_pipeline.catalog.snapshot import locked_snapshot, read_raw
from eva_pipeline.curation.carrying import Carried
from eva_pipeline.curation.judging import Judged, inspected_again
from eva_pipeline.curation.listing import described
from eva_pipeline.curation.next_export import split_rule
from eva_pipeline.model import layout
from eva_pipeline.model.decisions import TRIM
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.key import EpisodeRef
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.properties import Value, as_text, is_property, parse_value, properties_of
from eva_pipeline.model.row import UNREVIEWED, Decision, Subset
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule
from eva_pipeline.settings import Settings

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
LABELS = ("outcome", "subtasks", "subtask_confidence")
EDITABLE = ("task", "qc_verdict", "qc_note", "trim", "split", "outcome", "subtasks")
CHECKED = ("task", "qc_verdict", "qc_note", "trim", "split", "subset", "outcome", "subtasks")
AS_LISTED = "as_listed"
"""The episode's key, and a checksum of each editable cell, which tells an edited cell from an old one."""
KNOWN = (*LISTED, *LABELS, *ORIGIN, AS_LISTED)
NEXT_SUBTASK = re.compile(r"[;\n](?=\s*[\d.]+\s*s?\s*=)")
# What is left of a character that the file's code page lacks.
LOST = "[?\ufffd]"
# A spreadsheet would take these for a formula, a number, a date or a truth value.
NOT_PLAIN_TEXT = re.compile(r"[\W\d_]|(true|false)$|[a-z]{3,9}\W+\d[\d\W]*$", re.IGNORECASE)
MIN_LIKENESS = 0.8


class SheetRow(NamedTuple):
    path: Path
    line: int
    episode_index: int
    cells: dict[str, str]
    listed_as: str
    """What `as_listed` says of the episode. Empty if the row has only its number to go by."""
    checksums: dict[str, str]
    """Of the cells as they were listed. Only where the row has `as_listed`."""

    def error(self, cause: str) -> FileError:
        return FileError(self.path, cause, f"line {self.line}")

    @property
    def edited(self) -> dict[str, str]:
        cells = {
            name: _normal(name, cell)
            for name, cell in self.cells.items()
            if name in EDITABLE or is_property(name)
        }
        return {name: cell for name, cell in cells.items() if self.checksums.get(name) != _checksum(cell)}


def to_csv(table: Sequence[Row], source: Source) -> str:
    """Excel needs the byte-order mark to read more than ASCII."""
    properties = list(dict.fromkeys(name for row in table for name in row["properties"]))
    columns = [*LISTED, *(name for name in ORIGIN if table and name in table[0]), *LABELS, *properties]
    text, listed = io.StringIO(), {row["episode_index"] for row in table}
    writer, episodes = csv.writer(text), [episode for episode in source.episodes if episode.index in listed]
    writer.writerow([*columns, AS_LISTED])
    for row, ref in zip(table, refs_of(source, episodes, keys_of(source, episodes)), strict=True):
        cells = _cells(row)
        checksums = [_checksum(cells[name] or "") for name in CHECKED]
        checksums += (
            f"{_checksum(name)}p{_checksum(_normal(name, as_text(cells[name])))}"
            for name in row["properties"]
        )
        as_listed = "x".join(["", ref._replace(source=None).to_text(), *checksums])
        writer.writerow([*(_escaped(cells.get(name)) for name in columns), as_listed])
    return text.getvalue() if text.getvalue().isascii() else f"\ufeff{text.getvalue()}"


def apply_csv(raw: Path, path: Path, reviewer: str | None, settings: Settings, workers: Workers) -> Carried:
    """Make all of the file's changes or none. A row follows its take, whatever number that has now."""
    known = read_raw(raw)
    properties = {name for row in known.rows for name in properties_of(row)}
    rows = [_parsed(path, *each) for each in _rows(path, properties)]
    done, updates, seen = Carried(), [], set[int]()
    rule = split_rule(known.root, settings.export_options)
    with locked_snapshot(layout.raw_root(raw), changing=True, known=known) as source, batch():
        episodes, finder = {episode.index: episode for episode in source.episodes}, Finder.of(source)
        places = [_find(row, source.name, episodes, finder) for row in rows]
        if rows and not any(found.candidates for found in places):
            raise FileError(path, f"it lists none of the takes of {source.name}. It is another dataset's.")
        for row, found in zip(rows, places, strict=True):
            if found.same in seen:
                raise row.error(f"episode {found.same} is there a second time.")
            seen |= {found.same} if found.same is not None and (row.edited or not row.listed_as) else set()
            if found.candidates:
                _require_same_subset(row, episodes[found.candidates[0]], rule)
            if row.edited and not found.candidates:
                done.unmatched.append(row.episode_index)
            for episode in map(episodes.__getitem__, found.candidates if row.edited else ()):
                if fields := _change(source, episode, row).fields(episode):
                    updates.append(Update(episode, fields, reviewer, is_guess=found.same is None))
                    (done.doubtful if found.same is None else done.changed).append(episode.index)
        source = save(source, updates)
    trimmed = {each.episode.index for each in updates if TRIM in each.fields}
    if own := [each for each in source.episodes if each.index in trimmed]:
        inspected_again(Judged(source, own), settings, workers)
    filled = (name for row in rows for name, cell in row.cells.items() if cell.strip())
    done.ignored_columns = [
        name for name in dict.fromkeys(filled) if name not in KNOWN and not is_property(name)
    ]
    return done


def _parsed(path: Path, line: int, cells: dict[str, str]) -> SheetRow:
    match = re.fullmatch(r"\s*(\d{1,9})([.,]0*)?\s*", cells["episode_index"])
    if match is None:
        raise FileError(path, f"there is no episode {cells['episode_index']!r}.", f"line {line}")
    _, listed_as, *checksums = *cells.get(AS_LISTED, "").strip().split("x"), ""
    found = dict(zip(CHECKED, checksums[:-1], strict=False))
    of_properties = dict(each.split("p", 1) for each in checksums if "p" in each)
    for name in filter(is_property, cells) if listed_as else ():
        found[name] = of_properties.get(_checksum(name), _checksum(""))
    return SheetRow(path, line, int(match[1]), cells, listed_as, found)


def _find(row: SheetRow, name: str, episodes: dict[int, Episode], finder: Finder) -> Found:
    if ref := EpisodeRef.parse(row.listed_as):
        return finder.find(ref._replace(source=row.cells.get(ORIGIN[0]) or None))
    if (episode := episodes.get(row.episode_index)) is None:
        raise row.error(f"{name} has no episode {row.episode_index}.")
    origin = zip(ORIGIN, (episode.origin, episode.source_index), strict=True)
    is_another = any(row.cells.get(column, "").strip() not in ("", str(now)) for column, now in origin)
    # Earlier releases listed an episode by its number and length.
    by_number = _checksum(f"{episode.origin} {episode.source_index} {episode.row.length}")
    if is_another or row.listed_as not in ("", by_number):
        raise row.error(f"episode {row.episode_index} is another one now. List the episodes again.")
    return Found(row.episode_index)


def _rows(path: Path, properties: set[str]) -> Iterator[tuple[int, dict[str, str]]]:
    text = re.sub(r"\Asep=.\n", "", read_text(path)).lstrip("\n")
    # Where the comma is the decimal mark, a spreadsheet separates cells with something else.
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        columns = _columns(path, next(reader, []), properties)
        for cells in filter(lambda cells: "".join(cells).strip(), reader):
            if len(cells) < sum(map(bool, columns)) or "".join(cells[len(columns) :]).strip():
                cause = f"it has {len(cells)} cells for {len(columns)} columns. "
                cause += f"Put quotes round text with a {delimiter!r}."
                raise FileError(path, cause, f"line {reader.line_num}")
            yield (
                reader.line_num,
                {name: _unescaped(cell) for name, cell in zip(columns, cells, strict=False)},
            )
    except csv.Error as error:
        raise FileError(path, f"not valid CSV ({error}).", f"line {reader.line_num}") from None


def _columns(path: Path, headings: list[str], properties: set[str]) -> list[str]:
    """Columns of the user's own pass, unless one looks like ours."""
    columns = [own.lower() if own.lower() in KNOWN else own for own in map(str.strip, headings)]
    if "episode_index" not in columns:
        raise FileError(path, "its first line has no column episode_index.")
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise FileError(path, f"the column {name} is there twice.")
        meant = get_close_matches(name.lower(), EDITABLE, 1, MIN_LIKENESS) or get_close_matches(
            f"qc_{name.lower()}", EDITABLE, 1, MIN_LIKENESS
        )
        if name not in KNOWN and name not in properties and meant:
            raise FileError(
                path, f"the column {name!r} is not {meant[0]!r}. Correct it, or if it is your own, rename it."
            )
    return columns


def _change(source: Source, episode: Episode, row: SheetRow) -> Change:
    listed, typed = described(source, episode, SplitRule(ExportOptions())), {}
    values = _cells(listed)
    now = {name: as_text(values.get(name)) for name in row.edited}
    for name, cell in row.edited.items():
        if _is_same_text(_normal(name, now[name]), cell) or _is_rounded(values.get(name), cell):
            continue
        if _names_same_frames(name, cell, episode):
            continue
        if _has_lost_characters(now[name], cell):
            raise row.error(
                f"its {name} reads {cell!r}, so characters were lost. Type it again, and save as UTF-8."
            )
        if name in row.checksums and row.checksums[name] != _checksum(_normal(name, now[name])):
            raise ConflictError(
                f"{row.path}, line {row.line}: the {name} of episode {episode.index} has been changed to "
                f"{now[name]!r} since it was listed. Nothing was saved. "
                f"To overrule that, empty the row's {AS_LISTED}."
            )
        if not cell and name in ("task", *LABELS) and not as_typed(episode.row).get(name):
            if name in row.checksums:
                raise row.error(f"its {name} is the source's, which can be replaced but not emptied.")
            continue
        typed[name] = cell
    verdict = typed.get("qc_verdict")
    if verdict not in (None, "", "pass", "fail"):
        raise row.error(f"qc_verdict is {row.cells['qc_verdict']!r}, not pass, fail or empty.")
    decision = None if verdict is None else Decision(verdict or Decision.CLEAR)
    task: str | list[str] | None = typed.get("task")
    if task and typed["task"].count(" / ") == typed.get("trim", listed["trim"] or "").count(","):
        task = typed["task"].split(" / ")
    elif task and " / " in task and episode.edits.range_tasks:
        raise row.error(
            "its task has another number of parts than it has ranges. Give them with edit --task."
        )
    return Change(
        episode.index,
        decision,
        typed.get("qc_note"),
        typed.get("trim"),
        task,
        typed.get("split"),
        typed.get("outcome"),
        NEXT_SUBTASK.split(typed["subtasks"]) if "subtasks" in typed else None,
        {name: _value(cell, values.get(name)) for name, cell in typed.items() if name not in EDITABLE},
    )


def _names_same_frames(name: str, cell: str, episode: Episode) -> bool:
    """As when a file is applied twice, and has seconds or an open end."""
    if name not in (TRIM, "subtasks") or not cell or name not in episode.row.edit:
        return False
    parsed = parse_trim(cell, episode) if name == TRIM else parse_subtasks(NEXT_SUBTASK.split(cell), episode)
    return bool(parsed == episode.row.edit[name])


def _cells(row: Row) -> Row:
    subtasks = "; ".join(f"{each['start']}={each['text']}" for each in row["subtasks"])
    properties: Row = row["properties"]
    return row | properties | {"findings": " ".join(row["findings"]), "subtasks": subtasks}


def _value(cell: str, before: object) -> Value:
    """Where a number stood, a comma is a decimal mark."""
    return parse_value(cell.replace(",", ".") if isinstance(before, float) else cell)


def _is_rounded(before: object, cell: str) -> bool:
    """A spreadsheet saves a number with the digits that it shows."""
    value = _value(cell, before)
    return (
        isinstance(before, float)
        and isinstance(value, int | float)
        and math.isclose(before, value, rel_tol=1e-7)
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


def _require_same_subset(row: SheetRow, episode: Episode, rule: SplitRule) -> None:
    """The subset follows from the verdict. Someone who changes it alone means to give one."""
    cell, verdict = row.cells.get("subset", "").strip().lower(), row.edited.get("qc_verdict")
    if "subset" in row.checksums:
        is_changed = row.checksums["subset"] != _checksum(cell)
    else:
        checksum = _checksum(as_typed(episode.row)["qc_verdict"])
        is_judged_since = row.checksums.get("qc_verdict", checksum) != checksum
        is_changed = verdict is None and not is_judged_since and cell != rule.subset(episode.row)
    if cell and is_changed and (cell, verdict) not in ((Subset.ACCEPTED, "pass"), (Subset.REJECTED, "fail")):
        raise row.error(
            f"its subset was changed to {cell!r}, but that follows from qc_verdict. Set that to pass or fail."
        )


def _normal(name: str, cell: str) -> str:
    """Without what a spreadsheet may change unasked."""
    cell = re.sub(r"\r\n?", "\n", cell).strip()
    if cell.lower() in ("true", "false") and name not in KNOWN and name:
        return cell.lower()
    if name in ("qc_verdict", "split", "outcome"):
        return "" if cell.lower() in (UNREVIEWED, Decision.CLEAR) else cell.lower()
    return cell


def _escaped(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and NOT_PLAIN_TEXT.match(cell) else cell


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and NOT_PLAIN_TEXT.match(cell[1:]) else cell


def _checksum(text: str) -> str:
    return f"{zlib.crc32(_normal('', text).encode()):x}"
