"""Locks between processes. The system releases them when their holder dies."""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.model import history, transaction
from eva_pipeline.model.layout import export_root, is_published

METADATA_LOCK = ".eva.lock"
EVA_CLIENT_LOCK = ".dataset.lock"
PATIENCE_SEC = 60
POLL_SEC = 0.05


class Lock:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = FileLock(path, thread_local=False)

    def held(self) -> AbstractContextManager[object]:
        """Wait for the lock for as long as it takes."""
        return self._file

    @contextmanager
    def held_and_removed(self) -> Iterator[None]:
        """For one that lies among a user's files. Whoever waits for it finds it gone, and makes another."""
        with self._file:
            try:
                yield
            finally:
                self.path.unlink(missing_ok=True)

    @contextmanager
    def attempt(self) -> Iterator[bool]:
        """Hold the lock if it is free, and say whether it was."""
        with ExitStack() as stack:
            try:
                stack.enter_context(self._file.acquire(blocking=False))
                is_ours = True
            except Timeout:
                is_ours = False
            yield is_ours

    def is_held(self) -> bool:
        with self.attempt() as is_ours:
            return not is_ours


def run_lock(root: Path) -> Lock:
    """Held by a Dagster run for as long as it works on the dataset."""
    return Lock(export_root(root) / ".run.lock")


def metadata_lock_file(root: Path) -> Path:
    return (root if history.is_writable(root) else history.history_dirs(root)[0]) / METADATA_LOCK


@contextmanager
def metadata_lock(root: Path, *, reading: bool = False) -> Iterator[None]:
    """Shared by the recorder, decisions and snapshots. A reader who may not take it goes on without."""
    if is_published(root):
        if not reading:
            raise DatasetError(f"{root} is an export, which is never changed. Change its source, and export.")
        yield
        return
    with ExitStack() as stack:
        try:
            if not reading and (root / EVA_CLIENT_LOCK).exists():
                stack.enter_context(_borrowed(root / EVA_CLIENT_LOCK))
            stack.enter_context(FileLock(metadata_lock_file(root), timeout=PATIENCE_SEC))
            transaction.finish(root)
        except Timeout as error:
            raise DatasetError(f"Another program has held {error.lock_file} for {PATIENCE_SEC} s.") from None
        except OSError as error:
            if not (reading and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)):
                raise DatasetError(f"{root} cannot be changed: {error.strerror}.") from error
        yield


@contextmanager
def _borrowed(path: Path) -> Iterator[None]:
    """Hold another program's lock. `FileLock` would feel free to empty its file or remove it."""
    deadline = time.monotonic() + PATIENCE_SEC
    # NFS locks only a file that is open for writing.
    with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise Timeout(str(path)) from None
                time.sleep(POLL_SEC)
        yield
