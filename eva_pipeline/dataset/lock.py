"""Locks between processes. The system releases them when their holder dies."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from eva_pipeline.dataset.layout import export_root, is_published
from eva_pipeline.errors import DatasetError

METADATA_LOCK = ".eva.lock"
PATIENCE_SEC = 60


class Lock:
    def __init__(self, path: Path) -> None:
        self._file = FileLock(path, thread_local=False)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Wait for the lock for as long as it takes."""
        with self._file:
            yield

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


@contextmanager
def metadata_lock(root: Path, *, reading: bool = False) -> Iterator[None]:
    """Shared by the recorder, verdicts and snapshots. A reader of a read-only dataset goes on without."""
    if is_published(root):
        if not reading:
            raise DatasetError(f"{root} is an export, which is never changed. Change its source, and export.")
        yield
        return
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(root / METADATA_LOCK, timeout=PATIENCE_SEC))
        except Timeout:
            raise DatasetError(
                f"Another program has held {root / METADATA_LOCK} for {PATIENCE_SEC} s."
            ) from None
        except OSError as error:
            if not (reading and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)):
                raise DatasetError(f"{root} cannot be changed: {error.strerror}.") from error
        yield
