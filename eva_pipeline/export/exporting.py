"""The export from end to end: validate, plan, stage, verify, publish."""

import logging
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from eva_pipeline.dataset.durable import replace_file
from eva_pipeline.dataset.fingerprint import Look
from eva_pipeline.dataset.raw import RawDataset
from eva_pipeline.dataset.validation import Validation, validate
from eva_pipeline.export import record as records
from eva_pipeline.export.manifest import audit
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.qa_report import qa_report, slow_to_draw
from eva_pipeline.export.record import Record
from eva_pipeline.export.report import REPORT, Report, VerificationError
from eva_pipeline.export.reuse import Stock
from eva_pipeline.export.status import State, export_status
from eva_pipeline.export.verification import verify_pair
from eva_pipeline.export.writing import write_pair
from eva_pipeline.formats.registry import LEROBOT_FORMATS, Compression
from eva_pipeline.quality.plan import Plan, make_plan
from eva_pipeline.quality.split import Subset
from eva_pipeline.workers import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Export:
    """A verified pair."""

    pair: Pair
    record: Record = field(repr=False)
    report: Report = field(repr=False)
    was_current: bool = False
    """Whether it was there already, and nothing had to be written."""

    @property
    def path(self) -> Path:
        return self.pair.path

    @property
    def accepted(self) -> Path:
        return self.path / Subset.ACCEPTED

    @property
    def rejected(self) -> Path:
        return self.path / Subset.REJECTED


@dataclass(frozen=True)
class Staged:
    """A verified pair that is not published yet. Until it is released, it holds the pair's lock."""

    export: Export
    folder: Path | None
    """None if the published pair stands."""
    qa_report: bytes
    release: Callable[[], None]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def publish(self) -> Export:
        pair = self.export.pair
        if self.folder is None:
            return self.export
        with suppress(OSError):  # First, so that no kill leaves the old report beside the new pair.
            pair.qa_report.unlink()
        with pair.disk_errors():
            pair.publish(self.folder)
        shutil.rmtree(pair.spare, ignore_errors=True)
        try:
            replace_file(pair.qa_report, self.qa_report)
        except OSError as error:
            log.warning(
                "The pair is published, but %s could not be written: %s.", pair.qa_report, error.strerror
            )
        return self.export


@dataclass
class Exporter:
    """Exports one dataset in any number of formats, from one snapshot that it takes when first needed."""

    raw: Path
    workers: Workers
    deep: bool = False
    skip_broken: bool = False
    compression: Compression = Compression.DEFAULT
    _validation: Validation | None = None

    def validation(self) -> Validation:
        if self._validation is None:
            # Episodes are numbered before they are converted, so those to skip must all be found first.
            self._validation = validate(RawDataset.read(self.raw), self.workers, decode=self.skip_broken)
        return self._validation

    def plan(self) -> Plan:
        return make_plan(self.validation(), skip_broken=self.skip_broken)

    def stage(self, name: str) -> Staged:
        """Write and verify a pair. If it is not published, only its converted episodes stay, for reuse."""
        pair = Pair(self.raw, name)
        with pair.disk_errors(), ExitStack() as stack:
            if not pair.path.exists():
                # A dataset that is refused should not leave even a folder behind.
                self.validation().require_sound(skip_broken=self.skip_broken)
            folder = stack.enter_context(pair.staging())
            if current := self._current(pair):
                shutil.rmtree(pair.spare, ignore_errors=True)
                return Staged(current, None, b"", stack.pop_all().close)
            # While this waited, or wrote other formats, a newer export may have dropped a failed episode.
            if (
                self._validation
                and pair.path.exists()
                and pair.path.stat().st_ctime > self._validation.dataset.read_at
            ):
                self._validation = None
            with Stock.kept(pair) as stock, self.workers.sharing(folder):
                plan = self.plan()
                export = self._write(plan, pair, folder, stock)
                slow = () if self.deep or pair.format not in LEROBOT_FORMATS else slow_to_draw(plan)
                page = qa_report(pair, folder, export.record, export.report, self.workers, slow=slow)
            return Staged(export, folder, page, stack.pop_all().close)

    def _write(self, plan: Plan, pair: Pair, folder: Path, stock: Stock) -> Export:
        record = write_pair(plan, pair.format, self.compression, folder, stock, self.workers)
        report = verify_pair(folder, plan.dataset, pair.format, self.workers, deep=self.deep, staged=True)
        if report.passed:
            report.write(folder / REPORT)
            return Export(pair, record, report)
        if not stock.donors:
            raise VerificationError(pair.label, report)
        # Reused files are not read until they are verified, so this is where damage to one shows.
        log.warning("Files reused from the previous export may be damaged, so they are made again.")
        for subset in Subset:
            shutil.rmtree(folder / subset)
        return self._write(plan, pair, folder, stock.without_damaged())

    def _current(self, pair: Pair) -> Export | None:
        """The published pair, if it is what this export would make, was verified as closely, and is whole."""
        status = (
            export_status(RawDataset.read(self.raw), pair.format, look=Look.TIMES)
            if pair.qa_report.exists()
            else None
        )
        if status is None or status.state is not State.CURRENT or status.record is None:
            return None
        record, report = status.record, Report.read(pair.path / REPORT)
        if (record.compression, record.writers_version) != (self.compression, records.WRITERS_VERSION):
            return None
        # --skip-broken decodes everything, and so may find what a verification by samples did not.
        if (record.skipped and not self.skip_broken) or ((self.deep or self.skip_broken) and not report.deep):
            return None
        audits = (
            audit(pair.path / subset, own.manifest_sha256, self.workers.progress)
            for subset, own in record.subsets.items()
        )
        return (
            None
            if any(found.faults() for found in audits)
            else Export(pair, record, report, was_current=True)
        )
