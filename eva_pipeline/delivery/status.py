"""Which of a dataset's deliveries are current, by the ledger and today's verdicts. It asks no server."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import ExportError
from eva_pipeline.delivery.ledger import Delivery
from eva_pipeline.delivery.migration import delivered_refs, migrated_deliveries
from eva_pipeline.export.versions.recording import complete_log
from eva_pipeline.export.versions.rejections import Rejected, Rejections
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule


@dataclass(frozen=True)
class DeliveryStatus:
    delivery: Delivery
    is_latest: bool
    """Of those under its name at its destination. Any other is superseded."""
    rejected: Rejected

    @property
    def rejected_since(self) -> list[int]:
        """Today's numbers of the episodes that it holds, and that are rejected now."""
        return [episode.index for episode in self.rejected.episodes]

    @property
    def summary(self) -> str:
        if not self.is_latest:
            return "superseded"
        warnings = []
        if self.rejected:
            warnings.append(f"it holds {self.rejected}, since rejected")
        if self.delivery.latest_path is None:
            warnings.append("nothing on the server is known to point to it")
        return f"latest, but {', and '.join(warnings)}" if warnings else "latest"

    def to_json(self) -> Row:
        return self.delivery.to_json() | {
            "is_latest": self.is_latest,
            "rejected_since": self.rejected_since,
            "standing": self.summary,
        }


def delivery_statuses(dataset: Source, rule: SplitRule) -> list[DeliveryStatus]:
    """The oldest first."""
    deliveries = migrated_deliveries(dataset)
    rejections = Rejections(dataset, rule) if deliveries else None
    log = complete_log(dataset) if rejections else None

    @cache
    def in_version(id: str) -> Rejected | None:
        with suppress(ExportError):
            return rejections.in_version(log.get(id)) if rejections and log else None
        return None

    def rejected(delivery: Delivery) -> Rejected:
        if not rejections:
            return Rejected([], [])
        found = in_version(delivery.version) if delivery.version and not delivery.episode_keys else None
        return rejections.among(delivered_refs(delivery, dataset)) if found is None else found

    latest = {delivery.place: delivery for delivery in deliveries}
    return [DeliveryStatus(each, latest[each.place] is each, rejected(each)) for each in deliveries]
