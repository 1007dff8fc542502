"""Adds an entry to the logs of any number of datasets, and replaces some of their files, as one change.

Each dataset first gets its drafts and an intent. The change counts from the moment that the first
dataset's log has the entry. After a kill, whoever next locks a dataset completes its part, or drops it.
"""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from eva_pipeline.base import durable, journal
from eva_pipeline.base.documents import Row, read_json, write_json
from eva_pipeline.model import history, layout

log = logging.getLogger(__name__)

INTENT = ".committing.json"
ENTRY_DRAFT = ".entry.next"


class Update(NamedTuple):
    """One dataset's part."""

    root: Path
    line: bytes
    files: dict[str, bytes]


def commit(entry_id: str, updates: Sequence[Update]) -> None:
    """Hold every dataset's lock."""
    first_log = history.writable_log_copies(updates[0].root)[0]
    journal.append(first_log, [])
    for root, line, files in updates:
        folder = _intent_dir(root)
        durable.replace_file(folder / ENTRY_DRAFT, line)
        for file, content in files.items():
            durable.replace_file(_draft(root, file), content, like=root / file)
        intent = {
            "format_version": 2,
            "entry": entry_id,
            "first_log": os.path.relpath(first_log, folder.resolve()),
            "files": {file: _size(root / file) for file in files},
        }
        write_json(folder / INTENT, intent)
    journal.append(first_log, [updates[0].line])
    for update in updates:
        _complete(update.root, read_json(_intent_dir(update.root) / INTENT), already_in=first_log)


def finish(root: Path) -> None:
    """Complete or drop a change that was cut off. Whoever takes the lock does this first."""
    folder = _intent_dir(root)
    if not (folder / INTENT).exists():
        return
    intent = read_json(folder / INTENT)
    if _was_committed(intent, folder):
        _complete(root, intent)
    else:
        _clear(root, intent)


def _was_committed(intent: Row, folder: Path) -> bool:
    """An intent of version 1 counts by being there. So does one whose first dataset has been moved away."""
    first_log = folder.resolve() / intent["first_log"] if "first_log" in intent else None
    return first_log is None or not first_log.exists() or journal.contains(first_log, intent["entry"])


def _complete(root: Path, intent: Row, already_in: Path | None = None) -> None:
    if "entry" in intent:
        line, copies = (_intent_dir(root) / ENTRY_DRAFT).read_bytes(), history.writable_log_copies(root)
        for copy in copies:
            if copy != already_in:
                journal.append(copy, [line])
        durable.replace_file(copies[0].with_name(history.LAST_CHANGE), intent["entry"].encode())
    for file, size in intent["files"].items():
        draft = _draft(root, layout.inside(file))
        if draft.exists() and _size(root / file) == size:
            draft.replace(root / file)
        elif draft.exists():
            log.warning("Another program has written %s since a change to it was cut off.", root / file)
    durable.sync(_intent_dir(root))
    _clear(root, intent)


def _clear(root: Path, intent: Row) -> None:
    folder = _intent_dir(root)
    (folder / INTENT).unlink()
    for draft in (folder / ENTRY_DRAFT, *(_draft(root, layout.inside(file)) for file in intent["files"])):
        draft.unlink(missing_ok=True)


def _intent_dir(root: Path) -> Path:
    return root / "meta" if history.is_writable(root) else history.history_dirs(root)[0]


def _draft(root: Path, file: str) -> Path:
    return (root / file).with_name(f".{Path(file).name}.next")


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.exists() else None
