"""Which of a dataset's deliveries are current, by the ledger and today's verdicts. It asks no server."""

from dataclasses import dataclass
from itertools import groupby

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.curation.split import requiring_review, subset_of
from eva_pipeline.delivery.ledger import Delivery, Ledger
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import EpisodeRow, Subset
from eva_pipeline.model.source import Source


@dataclass(frozen=True)
class DeliveryStatus:
    delivery: Delivery
    is_latest: bool
    """Of those under its name at its destination. Any other is superseded."""
    rejected: list[Episode]
    """The source episodes that it holds, and that are rejected now."""

    @property
    def rejected_since(self) -> list[int]:
        """Their numbers, which in a mix are today's."""
        return [episode.index for episode in self.rejected]

    @property
    def summary(self) -> str:
        if not self.is_latest:
            return "superseded"
        warnings = []
        if self.rejected:
            warnings.append(f"it holds {_named(self.rejected)}, since rejected")
        if self.delivery.latest_path is None:
            warnings.append("nothing on the server is known to point to it")
        return f"latest, but {', and '.join(warnings)}" if warnings else "latest"

    def to_json(self) -> Row:
        return self.delivery.to_json() | {
            "is_latest": self.is_latest,
            "rejected_since": self.rejected_since,
            "standing": self.summary,
        }


def delivery_statuses(dataset: Source, *, require_review: bool = False) -> list[DeliveryStatus]:
    """The oldest first."""
    deliveries = Ledger(dataset.root).delivered()
    rejected = [episode for episode in dataset.episodes if _is_rejected(episode.row, require_review)]
    latest = {delivery.place: delivery for delivery in deliveries}
    return [DeliveryStatus(each, latest[each.place] is each, _held_by(each, rejected)) for each in deliveries]


def _is_rejected(row: EpisodeRow, require_review: bool) -> bool:
    try:
        return subset_of(requiring_review(row) if require_review else row) is Subset.REJECTED
    except DatasetError:  # A verdict in doubt is no rejection. The gate and `check` name it.
        return False


def _held_by(delivery: Delivery, episodes: list[Episode]) -> list[Episode]:
    held: set[tuple[str | None, int]] = set(delivery.source_episode_origins)
    held = held or {(None, index) for index in delivery.source_episode_indices}
    return [episode for episode in episodes if (episode.origin, episode.unedited.index) in held]


def _named(episodes: list[Episode]) -> str:
    return " and ".join(
        wording.name_episodes([each.unedited.index for each in own]) + (f" of {origin}" if origin else "")
        for origin, own in groupby(episodes, lambda episode: episode.origin)
    )
