"""Runs pure, repeatable per-episode functions in parallel."""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future, as_completed, wait
from typing import Self, TypeVar

import loky

from eva_pipeline.errors import EvaError, SettingsError
from eva_pipeline.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 32
# The pool is the parallelism. A thread per core in every worker only adds contention.
WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Workers:
    """A process pool that starts on first use. With a count of one, work runs in the caller.

    The pool is loky's, because `multiprocessing` either forks a process that has threads or
    imports the user's script a second time.
    """

    def __init__(self, count: int | None = None, progress: Progress = silent) -> None:
        if count is not None and count < 1:
            raise SettingsError(f"The number of workers must be at least 1, not {count}.")
        self.count: int = count or loky.cpu_count()
        self.progress = progress
        self._pool: loky.ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, *, kill: bool = False) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=True, kill_workers=kill)
            self._pool = None

    def batches(self, items: Sequence[Item]) -> list[Sequence[Item]]:
        """Consecutive runs of items: few enough to share a cost, many enough to share the work."""
        size = max(1, min(MAX_BATCH, len(items) // (4 * self.count)))
        return [items[start : start + size] for start in range(0, len(items), size)]

    def map(self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results in order. Once this returns or raises, no worker is still at work on the items."""
        if not items:
            return []
        self.progress(stage, 0, len(items))
        if self.count == 1:
            results = []
            for item in items:
                results.append(function(item))
                self.progress(stage, len(results), len(items))
            return results
        futures: list[Future[list[Result]]] = []
        try:
            futures.extend(self._started().submit(_each, function, batch) for batch in self.batches(items))
            done = 0
            for future in as_completed(futures):
                done += len(future.result())
                self.progress(stage, done, len(items))
        except BrokenExecutor as error:
            self.close(kill=True)
            raise EvaError(
                f"A worker process died during '{stage}'. If memory ran out, use fewer with --workers."
            ) from error
        except Exception:
            wait([future for future in futures if not future.cancel()])
            raise
        except BaseException:
            self.close(kill=True)
            raise
        return [result for future in futures for result in future.result()]

    def _started(self) -> loky.ProcessPoolExecutor:
        if self._pool is None:
            self._pool = loky.ProcessPoolExecutor(
                self.count, initializer=_follow_parent, initargs=(os.getpid(),), env=WORKER_ENVIRONMENT
            )
        return self._pool


def _each(function: Callable[[Item], Result], batch: Sequence[Item]) -> list[Result]:
    return [function(item) for item in batch]


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and die with it, so that no orphan writes on after a kill -9."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
