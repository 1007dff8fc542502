"""Verifies a pair that is already published, and keeps its QA report true."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from eva_pipeline.base.durable import replace_file
from eva_pipeline.base.errors import DatasetError, ExportError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.fetching import fetch_episodes
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.catalog.versions.log import VersionLog
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.qa_report import qa_report, restate_qa_report
from eva_pipeline.export.record import RECORD, Record
from eva_pipeline.export.status import ExportStatus, export_status, staleness
from eva_pipeline.export.verify.pair import verify_pair
from eva_pipeline.export.verify.report import REPORT, Report
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.export.versions.past_source import past_source
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.source import Source


def verify_published(pair: Pair, required: ExportOptions, workers: Workers, *, deep: bool = False) -> Report:
    """Go through the checklist again, and save the new report with the pair."""
    pair.require()
    with pair.disk_errors(), pair.held():
        dataset, record = _source_of(pair), pair.record()
        exported = {each.index for each in record.episodes} if record else set()
        fetch_episodes((each for each in dataset.episodes if each.index in exported), workers.progress)
        report = verify_pair(pair.path, dataset, Expectations(pair.format, deep), workers)
        report = _with_staleness(pair, report, dataset, required)
        if earlier := pair.report():
            report = report.following(earlier)
        report.write(pair.path / REPORT)
        _renew_qa_report(pair, report, dataset, workers)
    return report


def restate(pair: Pair, required: ExportOptions, workers: Workers, *, redraw: bool = False) -> Report:
    """The saved verification, with the pair's staleness as of now. Nothing is verified again.

    `redraw` also adds the thumbnails that an export leaves out because they are slow to decode.
    """
    with pair.disk_errors(), pair.held():
        saved = Report.read(pair.path / REPORT)
        try:
            dataset = read_raw(pair.raw)
        except DatasetError as error:
            report = _incomparable(saved, error)
        else:
            report = _with_staleness(pair, saved, dataset, required)
            if redraw:
                _renew_qa_report(pair, report, dataset, workers)
        if report != saved:
            report.write(pair.path / REPORT)
    restate_qa_report(pair, report.stale)
    return report


def restated_status(dataset: Source, name: str, required: ExportOptions) -> ExportStatus:
    """A pair's status, which its QA report then says too."""
    status = export_status(dataset, name, required)
    if status.record:
        restate_qa_report(status.pair, status.staleness)
    return status


def restate_others(raw: Path, exported: Collection[str], required: ExportOptions) -> None:
    """The QA reports of the formats that an export has left as they were."""
    if others := [name for name in FORMATS if name not in exported and Pair(raw, name).qa_report.exists()]:
        with suppress(DatasetError):
            dataset = read_raw(raw)
            for name in others:
                restated_status(dataset, name, required)


def restated_qa_report(pair: Pair, required: ExportOptions) -> Path | None:
    """For someone who is about to read it. None if the pair has none."""
    if not pair.qa_report.is_file() or pair.qa_report.is_symlink():
        return None
    with suppress(DatasetError):  # Then it stays as it was last stated.
        restated_status(read_raw(pair.raw), pair.format, required)
    return pair.qa_report


def _source_of(pair: Pair) -> Source:
    """For a tag, as much of its version as the dataset still has. The rest is only hashed."""
    dataset = read_raw(pair.raw)
    if pair.tag and (record := pair.record()):
        return past_source(dataset, VersionLog(pair.raw).get(record.version_id)).source
    return dataset


def _with_staleness(pair: Pair, report: Report, dataset: Source, required: ExportOptions) -> Report:
    """A tag is meant to stay as it is."""
    try:
        reasons = [] if pair.tag else staleness(Record.read(pair.path / RECORD), report, dataset, required)
    except (DatasetError, ExportError) as error:
        return _incomparable(report, error)
    return report.model_copy(update={"stale": reasons})


def _incomparable(report: Report, error: Exception) -> Report:
    reason = f"it cannot be compared with its source: {str(error).rstrip('.')}"
    return report.model_copy(update={"stale": [reason]})


def _renew_qa_report(pair: Pair, report: Report, dataset: Source, workers: Workers) -> None:
    if not report.is_intact:
        pair.withdraw_qa_report()
        return
    page = qa_report(pair, pair.path, Record.read(pair.path / RECORD), report, dataset, workers)
    pair.withdraw_qa_report()
    replace_file(pair.qa_report, page)
