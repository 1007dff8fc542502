"""Where a dataset's decision log and its versions are kept. Neither is ever among its exports."""

import hashlib
import os
from pathlib import Path

from eva_pipeline.model import layout

LOG = Path(layout.DECISIONS).name
VERSIONS = "eva_versions.jsonl"
LAST_CHANGE = ".last_change"
"""Touched by every change that is made through us, so that its time tells of one without any reading."""
FOLDER = "history"
WRITE_BITS = 0o222


def is_writable(root: Path) -> bool:
    """Whether we may write inside a dataset. A snapshot in Hugging Face's cache is that library's own."""
    is_snapshot = layout.hub_repository(root.resolve()) is not None
    return not is_snapshot and _can_write(root) and _can_write(root / "meta")


def history_dirs(root: Path) -> list[Path]:
    """The folders outside the dataset. All are read, and the first is written."""
    real = root.resolve()
    if layout.is_published(real):
        return [layout.export_root(real) / FOLDER]
    if repository := layout.hub_repository(real):
        return [layout.user_dir() / repository.name]
    if layout.is_mix(real):
        beside = real / FOLDER
    else:
        beside = real.with_name(FOLDER if real.name == layout.RAW else f"{real.name}_{FOLDER}")
    private = (
        layout.user_dir() / f"{layout.dataset_name(real)}-{hashlib.sha256(bytes(real)).hexdigest()[:12]}"
    )
    return (
        [beside, private] if _can_write(beside if beside.exists() else beside.parent) else [private, beside]
    )


def log_copies(root: Path) -> list[Path]:
    return [*(folder / LOG for folder in history_dirs(root)), root / layout.DECISIONS]


def writable_log_copies(root: Path) -> list[Path]:
    """The one outside comes first."""
    return [history_dirs(root)[0] / LOG, *([root / layout.DECISIONS] if is_writable(root) else [])]


def backup_of(root: Path) -> Path:
    """Where LeRobot's tools leave the dataset that they have rewritten in place."""
    real = root.resolve()
    return real.with_name(f"{real.name}_old")


def logs_left_behind(root: Path) -> list[Path]:
    """Logs that may be this dataset's: in that backup, or beside it under a name that no dataset has now."""
    folders = root.resolve().parent.glob(f"*_{FOLDER}")
    orphans = (
        each
        for each in folders
        if not each.with_name(each.name.removesuffix(f"_{FOLDER}") or FOLDER).exists()
    )
    return [
        path
        for path in (backup_of(root) / layout.DECISIONS, *(each / LOG for each in orphans))
        if path.is_file()
    ]


def _can_write(folder: Path) -> bool:
    """The system lets root write to a folder that its owner has made read-only."""
    return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & WRITE_BITS)
