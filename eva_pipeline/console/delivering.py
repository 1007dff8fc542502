"""What the delivery page shows: the export's state, the gate's own answer, and what went where."""

import posixpath
from functools import lru_cache
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import EvaError
from eva_pipeline.base.fingerprint import file_sha256
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.delivery import gate
from eva_pipeline.delivery.registry import DESTINATIONS, configured, load_destination
from eva_pipeline.delivery.status import DeliveryStatus, delivery_statuses
from eva_pipeline.delivery.upload import current_delivery
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.status import export_status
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
        refusal = str(error)
    subsets = status.record.subsets.items() if status.record else ()
    return {
        "state": status.state,
        "version": status.record and status.record.version_id,
        "reasons": status.reasons,
        "subsets": {subset: {"episodes": len(own.episodes), "frames": own.frames} for subset, own in subsets},
        "skipped": status.skipped,
        "has_report": status.pair.qa_report.exists(),
        "refusal": refusal,
        "warnings": warnings,
        "destinations": [
            _destination(settings, status.pair, to, is_exported=status.record is not None)
            for to in configured(settings, name)
        ],
        "deliveries": [
            _delivery(each)
            for each in reversed(delivery_statuses(dataset, SplitRule(required)))
            if each.delivery.format == name
        ],
    }


def _destination(settings: Settings, pair: Pair, to: str, *, is_exported: bool) -> Row:
    where = delivered = refusal = None
    try:
        place = load_destination(pair, settings, to).place
        where = f"{place.server} {posixpath.join(place.remote_dir, place.name)}"
        if is_exported and (earlier := current_delivery(pair, settings, to)):
            delivered = {"at": earlier.started_at.timestamp(), "path": earlier.remote_path}
    except (EvaError, OSError) as error:
        refusal = str(error)
    title = DESTINATIONS[to].title
    return {"name": to, "title": title, "where": where, "delivered": delivered, "refusal": refusal}


def _delivery(standing: DeliveryStatus) -> Row:
    delivery = standing.delivery
    return {
        "id": delivery.id,
        "at": delivery.started_at.timestamp(),
        "episodes": len(delivery.source_episode_indices),
        "to": f"{delivery.server} {delivery.remote_path}",
        "is_latest": standing.is_latest,
        "rejected_since": standing.rejected_since,
        "standing": standing.summary,
    }


def _remembered_sha256(path: Path) -> str:
    """The page asks every few seconds. The upload itself reads every byte again."""
    status = path.stat()
    return _sha256_as_of(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=200_000)
def _sha256_as_of(path: Path, size: int, changed_ns: int) -> str:
    return file_sha256(path)
