"""Counts of a split that people want to see."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from eva_pipeline.model.row import EpisodeRow, Subset
from eva_pipeline.model.split import reasons, subset_of


def rejection_reasons(episodes: Iterable[EpisodeRow]) -> list[tuple[str, int]]:
    """How many episodes each reason rejected, the commonest first. An episode can have several."""
    rejected = (episode for episode in episodes if subset_of(episode) is Subset.REJECTED)
    return Counter(reason for episode in rejected for reason in reasons(episode)).most_common()


def yield_by_task(episodes: Iterable[EpisodeRow]) -> dict[str, Counter[Subset]]:
    counts: dict[str, Counter[Subset]] = defaultdict(Counter)
    for episode in episodes:
        for task in dict.fromkeys(episode.tasks or ["(no task)"]):
            counts[task][subset_of(episode)] += 1
    return dict(sorted(counts.items()))
