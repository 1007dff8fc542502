"""What the delivery page shows: the export's state, the gate's own answer, and what went where."""

import posixpath
from functools import lru_cache
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import EvaError, ExportError
from eva_pipeline.base.fingerprint import file_sha256, stamp
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.console.remedies import for_operator
from eva_pipeline.delivery import gate
from eva_pipeline.delivery.ledger import Ledger
from eva_pipeline.delivery.registry import DESTINATIONS, configured, load_destination
from eva_pipeline.delivery.status import DeliveryStatus, delivery_statuses
from eva_pipeline.delivery.versions import list_versions
from eva_pipeline.export.exporting import Exporter
from eva_pipeline.export.status import ExportStatus, State, export_status
from eva_pipeline.export.versions.diffing import diff_versions
from eva_pipeline.export.versions.tagging import export_version
from eva_pipeline.model.options import ExportRequest
from eva_pipeline.model.row import Subset
from eva_pipeline.model.split import SplitRule
from eva_pipeline.settings import Settings


def delivery_page(settings: Settings, raw: Path, name: str) -> Row:
    dataset, required = read_raw(raw), settings.export_options
    status, refusal, warnings = export_status(dataset, name, required), None, []
    try:
        if not configured(settings, name):
            load_destination(status.pair, settings)  # It says what is missing.
        status.pair.require()
        warnings = gate.authorize(status.pair, required, sha256=_remembered_sha256).warnings
    except (EvaError, OSError) as error:
        refusal = for_operator(str(error))
    is_damaged = status.state is State.STALE and len(status.reasons) > len(status.staleness)
    report = status.pair.report() if status.record else None
    subsets = status.record.subsets.items() if status.record else ()
    return {
        "state": "damaged" if is_damaged else status.state,
        "training_warnings": list(map(for_operator, report.training_obstacles)) if report else [],
        "version": status.record and status.record.version_id,
        "reasons": status.reasons,
        "subsets": {subset: {"episodes": len(own.episodes), "frames": own.frames} for subset, own in subsets},
        "skipped": status.skipped,
        "has_report": status.pair.qa_report.exists(),
        "refusal": refusal,
        "warnings": warnings,
        "destinations": [_destination(settings, status, to) for to in configured(settings, name)],
        "deliveries": [
            _delivery(each)
            for each in reversed(delivery_statuses(dataset, SplitRule(required)))
            if each.delivery.format == name
        ],
    }


def _destination(settings: Settings, status: ExportStatus, to: str) -> Row:
    where = delivered = refusal = None
    ledger, there = Ledger(status.pair.raw), []
    try:
        place = load_destination(status.pair, settings, to).place
        there = [each for each in ledger.delivered() if each.place == place]
        path = there[-1].train_from if there else posixpath.join(place.remote_dir, place.name)
        where = f"{place.server} {path}"
        if status.record and (earlier := ledger.current(place, status.record.subsets[Subset.ACCEPTED])):
            delivered = {"at": earlier.started_at.timestamp(), "path": earlier.remote_path}
    except (EvaError, OSError) as error:
        refusal = for_operator(str(error))
    return {
        "name": to,
        "title": DESTINATIONS[to].title,
        "where": where,
        "has_delivery": bool(there),
        "delivered": delivered,
        "refusal": refusal,
    }


def versions_page(settings: Settings, raw: Path) -> Row:
    """The newest first, with what has changed since the last that was delivered."""
    dataset = read_raw(raw)
    versions = list_versions(dataset)
    deliveries = [each for version in versions for each in version["deliveries"]]
    deliveries.sort(key=lambda each: each["started_at"])
    since = None
    if deliveries:
        since = diff_versions(dataset, deliveries[-1]["version"], None, settings.export_options)
    return {"versions": versions[::-1], "since_delivery": since}


def tag_export(settings: Settings, raw: Path, name: str, tag: str, version: str) -> None:
    """`version` is the one that the person saw."""
    status = export_status(read_raw(raw), name, settings.export_options)
    if status.state is not State.CURRENT or status.record is None or status.record.version_id != version:
        raise ExportError("The export is no longer the one that was shown, so it was not tagged.")
    with Workers(1) as workers:
        exporter = Exporter(status.pair.raw, workers)
        export_version(exporter, name, ExportRequest(), settings.export_options, tag)


def _delivery(standing: DeliveryStatus) -> Row:
    delivery = standing.delivery
    return {
        "id": delivery.id,
        "at": delivery.started_at.timestamp(),
        "episodes": len(delivery.source_episode_indices),
        "to": f"{delivery.server} {delivery.remote_path}",
        "sent": None if delivery.bytes_sent is None else wording.size(delivery.bytes_sent),
        "reused": wording.size(delivery.bytes_reused),
        "is_latest": standing.is_latest,
        "is_pointed_to": delivery.latest_path is not None,
        "rejected_since": standing.rejected_since,
        "standing": standing.summary,
    }


def _remembered_sha256(path: Path) -> str:
    """The page asks every few seconds. The upload itself reads every byte again."""
    return _sha256_as_of(path, stamp(path))


@lru_cache(maxsize=200_000)
def _sha256_as_of(path: Path, version: object) -> str:
    return file_sha256(path)
