"""Runs pure, repeatable per-episode functions in parallel."""

import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, as_completed, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import loky

from eva_pipeline.base import memory
from eva_pipeline.base.batch import batch
from eva_pipeline.base.errors import EvaError, SettingsError, needing_extra
from eva_pipeline.base.process_pool import Finished, ProcessPool
from eva_pipeline.base.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH, MAX_BACKGROUND_BATCH = 32, 256
CLUSTER_PATIENCE_SEC = 15


@dataclass
class Stage(Generic[Result]):
    """Once a method returns or raises, no worker is still at work on its items. Call one, once."""

    total: int
    batches: Finished
    progress: Callable[[int, int], None]
    stop: Callable[[], None]

    def results(self) -> list[Result]:
        results: list[Result] = []
        self.for_each(results.append)
        return results

    def for_each(self, take: Callable[[Result], object]) -> None:
        """`take` gets each result in order, so that thousands need not pile up."""
        early, due, done = {}, 0, 0
        try:
            if self.total:
                self.progress(0, self.total)
            for position, results in self.batches:
                early[position] = results
                while due in early:
                    for result in early.pop(due):
                        take(result)
                    due += 1
                done += len(results)
                self.progress(done, self.total)
        except BaseException:
            self.batches.close()
            self.stop()
            raise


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
        memory.tune()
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

    def map(self, name: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self.queue(name, function, items).results()

    def queue(
        self,
        name: str,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        *,
        background: bool = False,
    ) -> Stage[Result]:
        """Until its results are asked for, the pool gives it to workers that another stage leaves idle.

        An error in any stage ends them all.
        """
        each = partial(_each, self._shared, function)
        batches = self._background_batches(items) if background else list(self._batches(items))
        if self._cluster is not None:
            finished = self._run_on_cluster(name, each, batches)
        elif self.count == 1 or not items:
            finished = _run_here(function, items)
        else:
            self._pool = self._pool or ProcessPool(self.count)
            finished = self._pool.queue(name, each, batches)
        return Stage(len(items), finished, partial(self.progress, name), self._stop_pool)

    def _run_on_cluster(self, name: str, function: Callable[[Any], Any], batches: Sequence[Any]) -> Finished:
        executor = self._cluster.get_executor(pure=False)
        positions = {executor.submit(function, own): position for position, own in enumerate(batches)}
        try:
            for future in as_completed(positions):
                yield positions[future], future.result()
        except Exception as error:
            wait([future for future in positions if not future.cancel()])
            if isinstance(error, CancelledError) or type(error).__module__.startswith("distributed"):
                raise EvaError(f"The Dask cluster gave up during '{name}': {error}") from error
            raise

    def _batches(self, items: Sequence[Item]) -> Iterator[Sequence[Item]]:
        """They shrink towards the end, so that the workers finish together."""
        start = 0
        while start < len(items):
            size = max(1, min(MAX_BATCH, (len(items) - start) // (4 * self.count)))
            yield items[start : start + size]
            start += size

    def _background_batches(self, items: Sequence[Item]) -> list[Sequence[Item]]:
        """Nothing is handed out while the caller computes, so these are few and long."""
        size = min(MAX_BACKGROUND_BATCH, 1 + len(items) // max(1, self.count - 1))
        return [items[start : start + size] for start in range(0, len(items), size)]

    def _stop_pool(self) -> None:
        if self._pool is not None:
            self._pool.stop()
            self._pool = None


def _connect(scheduler: str) -> Any:
    with needing_extra("dask", "--scheduler"):
        from distributed import Client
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
    with batch():
        yield from enumerate([function(item)] for item in items)


def _each(shared: list[Path], function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if unseen := [folder for folder in shared if not folder.exists()]:
        raise EvaError(
            f"A worker on {socket.gethostname()} cannot see {unseen[0]}. "
            "Every worker needs the same file system, mounted at the same path."
        )
    return [result for _, [result] in _run_here(function, items)]
