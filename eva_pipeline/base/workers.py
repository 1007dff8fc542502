"""Runs pure, repeatable per-episode functions in parallel."""

import socket
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, as_completed, wait
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import loky

from eva_pipeline.base import memory
from eva_pipeline.base.batch import batch
from eva_pipeline.base.errors import EvaError, SettingsError
from eva_pipeline.base.process_pool import ProcessPool
from eva_pipeline.base.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")

Finished = Generator[tuple[int, list[Any]], None, None]
"""Each batch's position with its results, in the order of finishing."""

MAX_BATCH = 32
CLUSTER_PATIENCE_SEC = 15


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
        """The results in order. Once this returns or raises, no worker is still at work on the items."""
        results: list[Result] = []
        self.for_each(stage, function, items, results.append)
        return results

    def for_each(
        self,
        stage: str,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        take: Callable[[Result], object],
    ) -> None:
        """The same, but `take` gets each result in turn, so that thousands need not pile up."""
        if not items:
            return
        self.progress(stage, 0, len(items))
        if self.count == 1 and self._cluster is None:
            memory.keep_freed_blocks()
            with batch():
                for done, item in enumerate(items, start=1):
                    take(function(item))
                    self.progress(stage, done, len(items))
            return
        early, due, done = {}, 0, 0
        run = self._run_on_cluster if self._cluster else self._run_in_pool
        each = partial(_each, self._shared, function)
        with closing(run(stage, each, list(self._batches(items)))) as finished:
            for position, results in finished:
                early[position] = results
                while due in early:
                    for result in early.pop(due):
                        take(result)
                    due += 1
                done += len(results)
                self.progress(stage, done, len(items))

    def _run_in_pool(self, stage: str, function: Callable[[Any], Any], batches: Sequence[Any]) -> Finished:
        self._pool = self._pool or ProcessPool(self.count)
        try:
            yield from self._pool.run(function, batches)
        except BaseException as error:
            self._stop_pool()
            if isinstance(error, BrokenExecutor):
                raise EvaError(
                    f"A worker process died during '{stage}'. If memory ran out, use fewer with --workers."
                ) from error
            raise

    def _run_on_cluster(self, stage: str, function: Callable[[Any], Any], batches: Sequence[Any]) -> Finished:
        executor = self._cluster.get_executor(pure=False)
        positions = {executor.submit(function, own): position for position, own in enumerate(batches)}
        try:
            for future in as_completed(positions):
                yield positions[future], future.result()
        except Exception as error:
            wait([future for future in positions if not future.cancel()])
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


def _each(shared: list[Path], function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if unseen := [folder for folder in shared if not folder.exists()]:
        raise EvaError(
            f"A worker on {socket.gethostname()} cannot see {unseen[0]}. "
            "Every worker needs the same file system, mounted at the same path."
        )
    memory.keep_freed_blocks()
    with batch():
        return [function(item) for item in items]
