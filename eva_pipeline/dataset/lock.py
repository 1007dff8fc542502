"""The one lock that the recorder, verdicts and export snapshots share for a dataset's metadata."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from eva_pipeline.errors import DatasetError

LOCK_FILE = ".eva.lock"
PATIENCE_SEC = 60


@contextmanager
def metadata_lock(root: Path, *, reading: bool = False) -> Iterator[None]:
    """Hold the lock. A reader of a read-only dataset cannot take it, and goes on without."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(root / LOCK_FILE, timeout=PATIENCE_SEC))
        except Timeout:
            raise DatasetError(f"Another program has held {root / LOCK_FILE} for {PATIENCE_SEC} s.") from None
        except OSError as error:
            if not (reading and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)):
                raise DatasetError(f"{root} cannot be changed: {error.strerror}.") from error
        yield
