"""The export from end to end: validate, plan, stage, verify, publish."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from eva_pipeline.dataset.durable import replace_file
from eva_pipeline.dataset.raw import RawDataset, raw_root
from eva_pipeline.dataset.validation import validate
from eva_pipeline.errors import ExportError
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.qa_report import qa_report
from eva_pipeline.export.record import RECORD, Record
from eva_pipeline.export.report import REPORT, Report, VerificationError
from eva_pipeline.export.verification import verify_pair
from eva_pipeline.export.writing import write_pair
from eva_pipeline.formats.registry import Compression
from eva_pipeline.quality.plan import Plan, make_plan
from eva_pipeline.quality.split import Subset
from eva_pipeline.workers import Workers

log = logging.getLogger(__name__)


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
    """A verified pair that is not published yet. Until it is released, it holds the pair's lock."""

    export: Export
    folder: Path
    qa_report: bytes
    release: Callable[[], None]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def publish(self) -> Export:
        pair = self.export.pair
        with _disk_errors(pair):
            pair.publish(self.folder)
        try:
            pair.qa_report.unlink(missing_ok=True)
            replace_file(pair.qa_report, self.qa_report)
        except OSError as error:
            log.warning(
                "The pair is published, but %s could not be written: %s.", pair.qa_report, error.strerror
            )
        return self.export


def plan_export(raw: Path, workers: Workers, *, skip_broken: bool = False) -> Plan:
    # Episodes are numbered before they are converted, so those to skip must all be found first.
    return make_plan(validate(RawDataset.read(raw), workers, decode=skip_broken), skip_broken=skip_broken)


def stage(plan: Plan, name: str, workers: Workers, *, compression: Compression, deep: bool) -> Staged:
    """Write and verify a pair. If it is released without being published, nothing is left of it."""
    pair = Pair(plan.dataset.root, name)
    with _disk_errors(pair), ExitStack() as stack:
        folder = stack.enter_context(pair.staging())
        # While this waited, or wrote other formats, a newer export may have dropped a failed episode.
        if _is_overtaken(plan, pair):
            plan = plan_export(pair.raw, workers, skip_broken=plan.skip_broken)
        record = write_pair(plan, name, compression, folder, workers)
        report = verify_pair(folder, plan.dataset, name, workers, deep=deep, staged=True)
        if not report.passed:
            raise VerificationError(pair.label, report)
        report.write(folder / REPORT)
        page = qa_report(pair, folder, record, report, workers, thorough=deep)
        return Staged(Export(pair, record, report), folder, page, stack.pop_all().close)


def verify_published(raw: Path, name: str, workers: Workers, *, deep: bool = False) -> Report:
    """Go through the checklist again, and save the new report with the pair."""
    pair = Pair(raw_root(raw), name)
    pair.require()
    with _disk_errors(pair), pair.held():
        report = verify_pair(pair.path, RawDataset.read(raw), name, workers, deep=deep, staged=False)
        report.write(pair.path / REPORT)
        _renew_qa_report(pair, report, workers)
    return report


def complete_qa_report(pair: Pair, workers: Workers) -> None:
    """Add the thumbnails that an export leaves out because they are slow to decode."""
    with _disk_errors(pair), pair.held():
        _renew_qa_report(pair, Report.read(pair.path / REPORT), workers)


def _is_overtaken(plan: Plan, pair: Pair) -> bool:
    record = pair.path / RECORD
    return record.exists() and record.stat().st_mtime > plan.dataset.read_at


def _renew_qa_report(pair: Pair, report: Report, workers: Workers) -> None:
    if report.passed:
        page = qa_report(pair, pair.path, Record.read(pair.path / RECORD), report, workers, thorough=True)
        replace_file(pair.qa_report, page)
    else:
        pair.qa_report.unlink(missing_ok=True)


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
