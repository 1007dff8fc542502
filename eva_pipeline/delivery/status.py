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
    latest = {delivery.place: delivery for delivery in deliveries}
    if not deliveries or not (rejections := Rejections(dataset, rule)):
        return [DeliveryStatus(each, latest[each.place] is each, Rejected([], [])) for each in deliveries]
    log = complete_log(dataset)
    in_version = cache(lambda id: rejections.in_version(log.get(id)))

    def rejected(delivery: Delivery) -> Rejected:
        if delivery.version and not delivery.episode_keys:
            with suppress(ExportError):
                return in_version(delivery.version)
        return rejections.among(delivered_refs(delivery, dataset))

    return [DeliveryStatus(each, latest[each.place] is each, rejected(each)) for each in deliveries]
