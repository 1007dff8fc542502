"""The files of a take's folder, and their removal. Nothing else in `takes/` is ever touched."""

from contextlib import suppress
from pathlib import Path

from eva_pipeline.model import layout
from recorder.header import HEADER

JOURNAL = "journal.msgpack"
STOPPED = "stopped"
DISCARDED = "discarded.json"
"""The header of a take that is done with. It is the record that the files beside it are ours."""

CANCELLED = "cancelled"
"""Beside that header, it says that the take is kept in case its CANCEL is undone."""

DIGIT = "[0-9]"
FOLDER_PATTERN = f"{DIGIT * 8}T{DIGIT * 12}"
CAMERA_PATTERN = "camera-*"
FILE_PATTERNS = (
    CANCELLED,
    JOURNAL,
    STOPPED,
    f".{STOPPED}.*.tmp",
    f"{CAMERA_PATTERN}/{DIGIT * 8}.raw",
    f"{CAMERA_PATTERN}/{DIGIT * 9}.mp4",
    f"{CAMERA_PATTERN}/{DIGIT * 9}.part",
)


def take_folders(raw: Path) -> list[Path]:
    """All that is named like a take of the dataset, the oldest first."""
    return sorted(layout.takes_root(raw).glob(FOLDER_PATTERN))


def discard(folder: Path) -> None:
    """From this step on, the take is not recovered, however much of it is left."""
    with suppress(FileNotFoundError):
        (folder / HEADER).rename(folder / DISCARDED)


def remove_take(folder: Path) -> None:
    """Remove the take's own files, and its folders where that leaves them empty."""
    with suppress(OSError):  # The next start goes on from where this stopped.
        discard(folder)
        for pattern in FILE_PATTERNS:
            for file in list(folder.glob(pattern)):
                file.unlink()
        remove_if_empty(*folder.glob(CAMERA_PATTERN))
        (folder / DISCARDED).unlink(missing_ok=True)
    remove_if_empty(folder, folder.parent)


def remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
