"""The files that a dataset has besides LeRobot's own, sorted by what an export must do with them."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Line, each_line, read_json
from eva_pipeline.base.errors import FileError
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.spelling import is_misnamed_reviews

STANDARD = {
    *("data", "videos", "meta"),
    *(layout.INFO, layout.EPISODES, layout.EPISODE_STATS, layout.TASKS, layout.STATS),
    *(layout.MARKER, layout.MANIFEST, layout.V3_TASKS, layout.V3_EPISODES),
    *(layout.DECISIONS, layout.OLD_REVIEWS, layout.OLD_EDITS),
}
CREDITS = ("README", "LICENSE", "LICENCE", "NOTICE", "CITATION")
LEFTOVERS = ("~", ".bak", ".lock", ".orig", ".tmp")
# A copy of a file may have the notes and the rows of rejected episodes.
BACKUP = re.compile(
    r".*([._ -](bak|backup|copy|swp|tmp)[\d_-]*| \(\d+\)| copy \d+|\.(old|orig|save)\d*)(\..*)?"
    r"|(backup|copy of|#).*"
    r"|(episodes|episodes_stats|qc|info|tasks|stats)(\.(jsonl?|parquet)[._-].*|[._ -](old|orig|prev|v?\d).*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SideFiles:
    whole: dict[str, str] = field(default_factory=dict)
    """They describe the whole dataset, as `modality.json` does, or are tables. Each with its copy's name."""
    per_episode: dict[str, list[Line]] = field(default_factory=dict)
    """Their rows name episodes, as those of `qc.jsonl` do, and are split and renumbered."""
    subtasks: dict[int, str] = field(default_factory=dict)
    """What the numbers of the column `subtask_index` stand for."""
    left_out: list[str] = field(default_factory=list)
    """They may hold rejected episodes in a form we cannot split, so they stay behind with a warning."""

    @classmethod
    def read(cls, root: Path, data_files: Collection[str] = (), only: Collection[int] | None = None) -> Self:
        """With `only`, the rows of other episodes may be left out."""
        found = cls()
        for path in sorted([*root.iterdir(), *(root / "meta").iterdir()]):
            name = path.relative_to(root).as_posix()
            if name in STANDARD or name in data_files or path.name.startswith(".") or _holds_no_file(path):
                continue
            if name != layout.REVIEWS and not name.endswith(LEFTOVERS) and is_misnamed_reviews(path):
                raise FileError(
                    path,
                    f"it holds verdicts, but only those in {layout.REVIEWS} count. "
                    "Move its rows there, or move it out of the dataset.",
                )
            if not _is_exported(name) or not path.is_file():
                found.left_out.append(wording.printable(name))
            elif name == layout.REVIEWS:
                found.per_episode[name] = list(each_line(path, only))
            elif path.suffix == ".jsonl" and _names_episodes(lines := list(each_line(path, only))):
                found.per_episode[name] = lines
            else:
                found.whole[name] = name
        return found


def unlisted_findings(root: Path, listed: Iterable[str]) -> Iterator[Finding]:
    """Of the files under `data/` and `videos/` that are not among those, hidden ones aside."""
    used = set(map(os.path.normpath, listed))
    found = (
        f"{folder}/{name}".removeprefix(f"{root}/")
        for top in ("data", "videos")
        for folder, _, names in os.walk(root / top)
        for name in names
    )
    if strays := sorted(wording.printable(file) for file in found if file not in used and "/." not in file):
        detail = f"belonging to no episode: {wording.count(len(strays), 'file')}, from {strays[0]} on"
        yield Finding(Code.UNLISTED_FILE, strays[0], detail)


def holds_saved_tables(root: Path) -> bool:
    """A table of a save that was killed does not count: the next save takes it back."""
    intent = root / layout.APPEND_INTENT
    unsaved = {root / file for file in read_json(intent)["files"]} if intent.exists() else set()
    return any(table not in unsaved for table in root.glob("data/*/*.parquet"))


def _holds_no_file(path: Path) -> bool:
    """LeRobot leaves an empty `images/` behind."""
    return path.is_dir() and not any(names for _, _, names in os.walk(path))


def _is_exported(name: str) -> bool:
    is_backup = name.endswith(LEFTOVERS) or BACKUP.fullmatch(name.removeprefix("meta/"))
    if is_backup or layout.CONTROL_CHARACTER.search(name):
        return False
    return name.startswith("meta/") or name.upper().startswith(CREDITS)


def _names_episodes(lines: list[Line]) -> bool:
    return any("episode_index" in line.row for line in lines)
