"""Runs pure, repeatable per-episode functions in parallel."""

import socket
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import loky

from eva_pipeline.base import memory
from eva_pipeline.base.batch import batch
from eva_pipeline.base.errors import EvaError, SettingsError
from eva_pipeline.base.process_pool import ProcessPool
from eva_pipeline.base.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")

Finished = Generator[list[Any], None, None]
"""Each batch's results, in order."""

MAX_BATCH = 32
CLUSTER_PATIENCE_SEC = 15


@dataclass
class Stage(Generic[Result]):
    """Queued work. Once a method returns or raises, no worker is still at work on its items."""

    finished: Finished
    progress: Callable[[int, int], None]
    total: int

    def results(self) -> list[Result]:
        results: list[Result] = []
        self.for_each(results.append)
        return results

    def for_each(self, take: Callable[[Result], object]) -> None:
        """`take` gets each result in turn, so that thousands need not pile up."""
        if not self.total:
            return
        self.progress(done := 0, self.total)
        with closing(self.finished):
            for results in self.finished:
                for result in results:
                    take(result)
                self.progress(done := done + len(results), self.total)


class Workers:
    """A process pool that starts on first use, or a Dask cluster. A count of one works in the caller."""

    def __init__(
        self, count: int | None = None, progress: Progress = silent, scheduler: str | None = None
    ) -> None:
        if count is not None and count < 1:
            raise SettingsError(f"The number of workers must be at least 1, not {count}.")
        self._cluster: Any = _connect(scheduler) if scheduler else None
        self.count: int = (
            sum(self._cluster.nthreads().values()) if self._cluster else count or loky.cpu_count()
        )
        self.progress = progress
        self._pool: ProcessPool | None = None
        self._shared: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_pool()
        if self._cluster is not None:
            self._cluster.close()

    def fork(self) -> None:
        """Start the pool as copies of this process, which saves every worker its imports.

        It is for a program of our own that has started no Python thread and taken no lock yet.
        From here on, that program collects its garbage.
        """
        memory.collect_seldom()
        if sys.platform == "linux" and self._cluster is None and self.count > 1:
            self._pool = ProcessPool(self.count, fork=True)

    @contextmanager
    def sharing(self, folder: Path) -> Iterator[None]:
        """In the block, a worker that cannot see the folder says so, not that data is missing."""
        self._shared.append(folder)
        try:
            yield
        finally:
            self._shared.pop()

    def map(self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self.queue(stage, function, items).results()

    def queue(self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]) -> Stage[Result]:
        """Until its results are asked for, the pool works on it only in the gaps between other stages."""
        each, batches = partial(_each, self._shared, function), list(self._batches(items))
        if self._cluster is not None:
            finished = self._run_on_cluster(stage, each, batches)
        elif self.count == 1 or not items:
            finished = _run_here(function, items)
        else:
            self._pool = self._pool or ProcessPool(self.count)
            finished = self._from_pool(stage, self._pool.queue(each, batches))
        return Stage(finished, partial(self.progress, stage), len(items))

    def _from_pool(self, stage: str, finished: Iterator[list[Any]]) -> Finished:
        try:
            yield from finished
        except BaseException as error:
            self._stop_pool()
            if isinstance(error, BrokenExecutor):
                raise EvaError(
                    f"A worker process died during '{stage}'. If memory ran out, use fewer with --workers."
                ) from error
            raise

    def _run_on_cluster(self, stage: str, function: Callable[[Any], Any], batches: Sequence[Any]) -> Finished:
        executor = self._cluster.get_executor(pure=False)
        futures = [executor.submit(function, own) for own in batches]
        try:
            yield from (future.result() for future in futures)
        except Exception as error:
            wait([future for future in futures if not future.cancel()])
            if isinstance(error, CancelledError) or type(error).__module__.startswith("distributed"):
                raise EvaError(f"The Dask cluster gave up during '{stage}': {error}") from error
            raise

    def _batches(self, items: Sequence[Item]) -> Iterator[Sequence[Item]]:
        """They shrink towards the end, so that the workers finish together."""
        start = 0
        while start < len(items):
            size = max(1, min(MAX_BATCH, (len(items) - start) // (4 * self.count)))
            yield items[start : start + size]
            start += size

    def _stop_pool(self) -> None:
        if self._pool is not None:
            self._pool.stop()
            self._pool = None


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError(
            "--scheduler needs the dask extra: pip install '.[dask]' in the checkout."
        ) from None
    try:
        client = Client(scheduler, timeout=CLUSTER_PATIENCE_SEC, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(f"There is no Dask scheduler at {scheduler}: {error}") from error
    try:
        client.wait_for_workers(1, CLUSTER_PATIENCE_SEC)
    except TimeoutError:
        client.close()
        raise SettingsError(f"The Dask scheduler at {scheduler} has no workers.") from None
    return client


def _run_here(function: Callable[[Any], Any], items: Sequence[Any]) -> Finished:
    memory.keep_freed_blocks()
    with batch():
        yield from ([function(item)] for item in items)


def _each(shared: list[Path], function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if unseen := [folder for folder in shared if not folder.exists()]:
        raise EvaError(
            f"A worker on {socket.gethostname()} cannot see {unseen[0]}. "
            "Every worker needs the same file system, mounted at the same path."
        )
    memory.keep_freed_blocks()
    with batch():
        return [function(item) for item in items]
