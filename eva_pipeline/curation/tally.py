"""Counts of a split that people want to see."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from eva_pipeline.model.properties import as_text, properties_of
from eva_pipeline.model.row import EpisodeRow, Subset
from eva_pipeline.model.split import reasons, subset_of

MAX_VALUES = 20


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


def labels(episodes: Iterable[EpisodeRow]) -> list[tuple[str, str, int]]:
    """Of exported episodes: how many have each outcome, each subtask, and each value of a property."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for episode in episodes:
        spans = stated if isinstance(stated := episode.fields.get("sub_tasks"), list) else []
        texts = {str(each.get("text")) for each in spans if isinstance(each, dict)}
        counts["outcome"].update(filter(None, [episode.outcome]))
        counts["proposed subtask" if episode.is_proposed else "subtask"].update(sorted(texts))
        for name, value in properties_of(episode).items():
            counts[name][as_text(value)] += 1
    # A time, or a number that each episode has its own of, tells nothing here.
    shown = (name for name, own in counts.items() if len(own) <= MAX_VALUES or name.endswith("subtask"))
    return [
        (name, *each) for name in shown if not name.endswith("_at") for each in counts[name].most_common()
    ]
