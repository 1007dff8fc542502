"""Gives a version, or else its takes' keys, to a delivery that was recorded by numbers alone."""

from collections.abc import Sequence
from contextlib import suppress

from eva_pipeline.base.errors import ExportError
from eva_pipeline.catalog.keys import keys_of, refs_of
from eva_pipeline.delivery.ledger import Delivery, Ledger
from eva_pipeline.export.versions.recording import complete_log
from eva_pipeline.model.key import EpisodeRef
from eva_pipeline.model.source import Source


def migrated_deliveries(dataset: Source) -> list[Delivery]:
    """The finished ones, the oldest first."""
    ledger = Ledger(dataset.root)
    deliveries = ledger.delivered()
    old = [n for n, each in enumerate(deliveries) if not each.version and not each.episode_keys]
    if not old:
        return deliveries
    log = complete_log(dataset)
    for position in old:
        delivery = deliveries[position]
        version = log.has(delivery.manifest_sha256)
        has_keys = version and all(each.key.digest for each in log.get(version).episodes)
        keys = [] if has_keys else [ref.to_text() for ref in delivered_refs(delivery, dataset)]
        deliveries[position] = delivery.changed(version=version, episode_keys=keys)
        with suppress(ExportError):  # Then it is worked out again next time.
            ledger.save(deliveries[position])
    return deliveries


def delivered_refs(delivery: Delivery, dataset: Source) -> list[EpisodeRef]:
    """For a delivery whose version is not known. Without keys, its numbers are taken to be today's."""
    if delivery.episode_keys:
        return list(filter(None, map(EpisodeRef.parse, delivery.episode_keys)))
    by_origin = {(each.origin, each.source_index): each for each in dataset.episodes}
    by_number = {(each.index, each.source_index): each for each in dataset.episodes}
    plain = [(None, index) for index in delivery.source_episode_indices]
    origins: Sequence[tuple[str | None, int]] = delivery.source_episode_origins or plain
    # A source may have been renamed.
    found = (
        by_origin.get(origin) or by_number.get((index, origin[1]))
        for index, origin in zip(delivery.source_episode_indices, origins, strict=True)
    )
    episodes = list(filter(None, found))
    return refs_of(dataset, episodes, keys_of(dataset, episodes))
