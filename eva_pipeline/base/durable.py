"""File operations whose result survives a crash or a power cut."""

import ctypes
import errno
import os
import shutil
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

AT_FDCWD = -100
RENAME_EXCHANGE = 2
SYNCING_THREADS = 8


def sync(path: Path) -> None:
    """Flush a file's bytes, or a folder's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(root: Path) -> None:
    """Flush every file and folder under a folder."""
    with ThreadPoolExecutor(SYNCING_THREADS) as threads:
        deque(threads.map(sync, [*root.rglob("*"), root]), maxlen=0)


def replace_file(path: Path, content: bytes, *, like: Path | None = None) -> None:
    """Write a file so that a reader finds all of the old content or all of the new.

    It keeps its permissions, or gets those of `like`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        with suppress(FileNotFoundError):
            shutil.copymode(like or path, draft)
        sync(draft)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    sync(path.parent)


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where the system cannot, as on NFS or outside Linux."""
    rename = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if sys.platform != "linux" or rename is None:
        return False
    if rename(AT_FDCWD, bytes(first), AT_FDCWD, bytes(second), RENAME_EXCHANGE) == 0:
        return True
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
        return False
    raise OSError(code, os.strerror(code), str(second))


def link_or_copy(source: Path, target: Path) -> None:
    """Published files are never written to, so the old pair and the new can share one until the swap."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
