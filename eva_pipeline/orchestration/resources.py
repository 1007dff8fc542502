"""A run's access to its dataset: the settings, the lock and the workers."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import dagster as dg
from pydantic import Field, PrivateAttr

from eva_pipeline.base.errors import EvaError
from eva_pipeline.base.progress import amount
from eva_pipeline.base.workers import Workers
from eva_pipeline.export.exporting import Exporter
from eva_pipeline.export.pair import Pair, make_export_root
from eva_pipeline.export.reverifying import restate, verify_published
from eva_pipeline.export.verify.report import Report
from eva_pipeline.model import layout
from eva_pipeline.model.locks import run_lock
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.orchestration.names import SCHEDULE_TAG
from eva_pipeline.orchestration.options import Options
from eva_pipeline.orchestration.remedies import for_dagster
from eva_pipeline.settings import Settings, load_settings

LOG_EVERY_SEC = 3

Context = dg.AssetExecutionContext | dg.AssetCheckExecutionContext


class Cluster(dg.ConfigurableResource["Cluster"]):
    """Where the work on each episode runs."""

    workers: int = Field(0, description="Local processes. 0 is one for each core.")
    scheduler: str = Field(
        "", description="A Dask scheduler's address. By default pipeline.scheduler, if set."
    )


@dataclass
class DatasetRun:
    """One run's work on one dataset. What it remembers only saves reading a file twice."""

    settings: Settings
    raw: Path
    options: Options
    workers: Workers
    is_nightly: bool
    _began_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    _exporters: dict[ExportOptions, Exporter] = field(default_factory=dict)
    _reports: dict[Pair, Report] = field(default_factory=dict)

    def exporter(self, options: ExportOptions) -> Exporter:
        return self._exporters.setdefault(options, Exporter(self.raw, self.workers, options))

    def verification(self, pair: Pair) -> Report:
        """A new one, unless the pair was verified during this run. At night, every file is read."""
        if pair not in self._reports:
            saved, deep = pair.report(), self.options.over(None, self.settings).deep
            is_enough = saved and saved.deep >= deep and not (self.is_nightly and saved.trusted)
            if saved and is_enough and saved.verified_at >= self._began_at:
                self._reports[pair] = restate(pair, self.settings.export_options, self.workers, redraw=True)
            else:
                self._reports[pair] = verify_published(
                    pair, self.settings.export_options, self.workers, deep=deep
                )
        return self._reports[pair]


class Datasets(dg.ConfigurableResource["Datasets"]):
    """The datasets under `log_dir`."""

    settings_file: str = Field(description="Empty for the defaults.")
    options: dg.ResourceDependency[Options]
    cluster: dg.ResourceDependency[Cluster]
    _stack: ExitStack = PrivateAttr()
    _runs: dict[str, DatasetRun] = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with ExitStack() as self._stack:
            self._runs = {}
            yield self

    @contextmanager
    def step(self, context: Context) -> Iterator[DatasetRun]:
        """The run's work, with its progress and warnings in the step's log."""
        with refusals_as_failures(), _StepLog(context) as log:
            dataset = context.partition_key
            if dataset not in self._runs:
                self._runs[dataset] = self._stack.enter_context(self._work(dataset, context))
            self._runs[dataset].workers.progress = log.progress
            yield self._runs[dataset]

    @contextmanager
    def visit(self, context: Context, dataset: str) -> Iterator[DatasetRun]:
        """For a step that goes through many datasets, and holds each no longer than the block."""
        with _StepLog(context) as log, self._work(dataset, context) as run:
            run.workers.progress = log.progress
            yield run

    @contextmanager
    def _work(self, dataset: str, context: Context) -> Iterator[DatasetRun]:
        settings = load_settings(self.settings_file)
        raw = layout.raw_root(settings.raw(dataset))
        # The run queue does this too, but only under an instance that is set up for it.
        make_export_root(raw)
        lock = run_lock(raw)
        if lock.is_held():
            context.log.info(f"Waiting for another run on {layout.dataset_name(raw)}.")
        scheduler = self.cluster.scheduler or settings.pipeline.scheduler
        with lock.held(), Workers(self.cluster.workers or None, scheduler=scheduler) as workers:
            yield DatasetRun(settings, raw, self.options, workers, SCHEDULE_TAG in context.run.tags)


@contextmanager
def refusals_as_failures() -> Iterator[None]:
    """A refusal is no bug, so it is shown without its traceback."""
    try:
        yield
    except EvaError as error:
        raise dg.Failure(for_dagster(error), allow_retries=False) from None


def say_skipped(context: dg.AssetExecutionContext, reason: str) -> None:
    """In the run's log, and on the asset's page."""
    context.log.warning(f"Skipped. {reason}")
    context.log_event(
        dg.AssetObservation(context.asset_key, partition=context.partition_key, metadata={"skipped": reason})
    )


class _StepLog(logging.Handler):
    def __init__(self, context: Context) -> None:
        super().__init__(logging.WARNING)
        self._log, self._logged_at = context.log, time.monotonic()

    def __enter__(self) -> Self:
        logging.getLogger("eva_pipeline").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("eva_pipeline").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self._log.warning(for_dagster(record.getMessage()))

    def progress(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._logged_at > LOG_EVERY_SEC:
            self._log.info(f"{stage}: {amount(stage, done, total)}")
            self._logged_at = time.monotonic()
