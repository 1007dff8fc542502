"""The export from end to end: validate, plan, stage, verify, publish."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from eva_pipeline.dataset.raw import RawDataset, raw_root
from eva_pipeline.dataset.validation import validate
from eva_pipeline.errors import ExportError
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import Record
from eva_pipeline.export.report import REPORT, Report, VerificationError
from eva_pipeline.export.verification import verify_pair
from eva_pipeline.export.writing import write_pair
from eva_pipeline.formats.registry import Compression
from eva_pipeline.quality.plan import Plan, make_plan
from eva_pipeline.quality.split import Subset
from eva_pipeline.workers import Workers


@dataclass(frozen=True)
class Export:
    """A verified pair."""

    pair: Pair
    record: Record
    report: Report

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
    """A verified pair that is not published yet."""

    export: Export
    folder: Path

    def publish(self) -> Export:
        with _disk_errors(self.export.pair):
            self.export.pair.publish(self.folder)
        return self.export


def plan_export(raw: Path, workers: Workers, *, skip_broken: bool = False) -> Plan:
    # Episodes are numbered before they are converted, so those to skip must all be found first.
    return make_plan(validate(RawDataset.read(raw), workers, decode=skip_broken), skip_broken=skip_broken)


@contextmanager
def stage(
    plan: Plan, name: str, workers: Workers, *, compression: Compression, deep: bool
) -> Iterator[Staged]:
    """Write and verify a pair. Unless it is published inside the block, nothing is left of it."""
    pair = Pair(plan.dataset.root, name)
    with _disk_errors(pair), pair.staging() as folder:
        record = write_pair(plan, name, compression, folder, workers)
        report = verify_pair(folder, plan.dataset, name, workers, deep=deep, staged=True)
        if not report.passed:
            raise VerificationError(pair.label, report)
        report.write(folder / REPORT)
        yield Staged(Export(pair, record, report), folder)


def verify_published(raw: Path, name: str, workers: Workers, *, deep: bool = False) -> Report:
    """Go through the checklist again, and save the new report with the pair."""
    pair = Pair(raw_root(raw), name)
    pair.require()
    with _disk_errors(pair), pair.held():
        report = verify_pair(pair.path, RawDataset.read(raw), name, workers, deep=deep, staged=False)
        report.write(pair.path / REPORT)
    return report


@contextmanager
def _disk_errors(pair: Pair) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise ExportError(
            f"Work on {pair.label} stopped: {error.strerror or error}{place}.\n"
            "No part of a pair was published. Put the cause right and run the command again."
        ) from error
