"""What assets and checks show in Dagster. Users' text goes into tables and plain text, never Markdown."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

import dagster as dg

from eva_pipeline.base.grouping import by_key
from eva_pipeline.catalog.validation import Validation
from eva_pipeline.curation import tally
from eva_pipeline.curation.inspection.dataset_facts import dataset_facts
from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.curation.inspection.rig import RigChange, Timeline
from eva_pipeline.curation.inspection.steps import AGREEING
from eva_pipeline.curation.warnings import warnings
from eva_pipeline.delivery.ledger import Delivery
from eva_pipeline.export.record import Record
from eva_pipeline.export.verify.report import Outcome, Report, Result
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import Plan
from eva_pipeline.model.row import EpisodeRow, Part, Subset
from eva_pipeline.model.split import is_overridden, reasons, subset_of
from eva_pipeline.orchestration.remedies import for_dagster

Metadata = dict[str, Any]

MAX_ROWS = 100


def of_validation(validation: Validation) -> Metadata:
    counts: Metadata = {
        "episodes": len(validation.scans),
        "frames": sum(scan.length for scan in validation.scans),
        "path": dg.MetadataValue.path(validation.source.root),
    }
    return counts | _list("warnings", "warning", map(for_dagster, warnings(validation)))


def of_inspection(
    inspected: list[Inspected], timeline: Timeline, changes: list[RigChange], fps: float
) -> Metadata:
    """Dagster plots each number from run to run. The rig's are those of the latest takes."""
    latest = by_key((series.kind, float(median(series.values[-AGREEING:]))) for series in timeline.series)
    plotted = {f"latest_{kind}": max(values, key=abs) for kind, values in latest.items()}
    scores = {"median_score": float(median(each.score for each in inspected))} if inspected else {}
    latest_first = [(each.episode_index, each.detail) for each in reversed(changes)]
    return (
        scores
        | {"rig_changes": len(changes)}
        | plotted
        | _table("rig_timeline", ("from episode", "change"), latest_first)
        | _list("about_the_dataset", "fact", dataset_facts(inspected, fps))
    )


def of_plan(plan: Plan) -> Metadata:
    episodes = [planned.source.row for planned in plan.episodes]
    overrides = [(e.index, subset_of(e).value, e.note) for e in episodes if is_overridden(e)]
    accepted, rejected = ([each.source for each in plan.subsets[subset]] for subset in Subset)
    rejections = [(_named(e), ", ".join(reasons(e.row)), e.row.note) for e in rejected]
    labels = tally.labels(EpisodeRow(each.index, each.row) for each in plan.subsets[Subset.ACCEPTED])
    skipped = [(scan.episode.index, "; ".join(causes)) for scan, causes in plan.skipped]
    return {
        **{f"{subset}_episodes": len(own) for subset, own in plan.subsets.items()},
        **{f"{subset}_frames": sum(each.length for each in own) for subset, own in plan.subsets.items()},
        "skipped_episodes": len(skipped),
        "unreviewed_accepted_episodes": sum(each.row.verdict is None for each in accepted),
        "options": _spelt(plan.options),
        **_table("rejected", ("episode", "reason", "note"), rejections),
        **_table("reasons_for_rejection", ("reason", "episodes"), tally.rejection_reasons(episodes)),
        **_table("labels", ("label", "value", "accepted episodes"), labels),
        **_table("manual_overrides", ("episode", "now", "note"), overrides),
        **_table("skipped", ("episode", "cause"), skipped),
    }


def of_record(record: Record) -> Metadata:
    counts: Metadata = {}
    for subset, own in record.subsets.items():
        counts[f"{subset}_episodes"] = len(own.episodes)
        counts[f"{subset}_frames"] = own.frames
        counts[f"{subset}_bytes"] = own.size_bytes
        counts[f"{subset}_manifest_sha256"] = own.manifest_sha256
    return counts | {
        "version": record.version_id,
        "held_out_episodes": len(record.parts.get(Part.HELD_OUT, [])),
        "skipped_episodes": len(record.skipped),
        "options": _spelt(record.made_with),
    }


def of_report(report: Report) -> Metadata:
    stale = {"stale": "; ".join(report.stale)} if report.stale else {}
    unchecked = [
        (result.point.value, for_dagster("; ".join(result.not_checked)))
        for result in report.results
        if result.outcome is Outcome.NOT_CHECKED
    ]
    untrainable = _list("will_fail_in_training", "warning", map(for_dagster, report.warnings))
    return stale | of_times(report) | untrainable | _table("not_checked", ("point", "reason"), unchecked)


def of_times(report: Report) -> Metadata:
    times = {"deep": report.deep, "verified_at": dg.MetadataValue.timestamp(report.verified_at)}
    if report.last_deep:
        times["last_deep_at"] = dg.MetadataValue.timestamp(report.last_deep.verified_at)
    return times


def of_time_since(started: float) -> Metadata:
    return {"seconds": round(time.monotonic() - started, 2)}


def of_result(result: Result) -> Metadata:
    gaps = {"not_checked": for_dagster("; ".join(result.not_checked))} if result.not_checked else {}
    return {"outcome": result.outcome.value, "checked": result.checked} | gaps | of_faults(result.faults)


def of_faults(faults: Iterable[object]) -> Metadata:
    texts = list(map(for_dagster, faults))
    return {"fault_count": len(texts)} | _list("faults", "fault", texts)


def of_delivery(delivery: Delivery) -> Metadata:
    latest: Metadata = {"latest": delivery.latest_path} if delivery.latest_path else {}
    return latest | {
        "version": delivery.version,
        "server": delivery.server,
        "remote_path": delivery.remote_path,
        "train_from": delivery.train_from,
        "episodes": len(delivery.source_episode_indices),
        "files": delivery.files,
        "bytes": delivery.size_bytes,
        "bytes_sent": delivery.bytes_sent,
        "bytes_reused": delivery.bytes_reused,
        "manifest_sha256": delivery.manifest_sha256,
        "read_back": delivery.read_back,
        **_list("warnings", "warning", delivery.warnings),
    }


def _table(name: str, headings: Sequence[str], rows: Sequence[Sequence[str | int]]) -> Metadata:
    """An entry, if there are rows. A long table is cut, and its name says so."""
    if not rows:
        return {}
    if len(rows) > MAX_ROWS:
        name += f" (first {MAX_ROWS} of {len(rows)})"
    records = [dg.TableRecord(dict(zip(headings, row, strict=True))) for row in rows[:MAX_ROWS]]
    return {name: dg.MetadataValue.table(records, dg.TableSchema(list(map(dg.TableColumn, headings))))}


def _list(name: str, heading: str, texts: Iterable[str]) -> Metadata:
    return _table(name, [heading], [[text] for text in texts])


def _named(episode: Episode) -> int | str:
    """One of a mix is reviewed under another number."""
    return episode.label if episode.origin else episode.index


def _spelt(options: ExportOptions) -> str:
    chosen = [name for name, value in asdict(options).items() if value is True and name != "rebuild_list"]
    return ", ".join([*chosen, f"compression {options.compression}"])
