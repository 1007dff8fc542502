"""Which episodes a user means by `3`, `3,5,10-20` or a word."""

import re
from collections.abc import Callable, Iterable

from eva_pipeline.base import wording
from eva_pipeline.base.errors import DatasetError, SettingsError
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import EpisodeRow, Quality, Subset
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule

Selection = str | int | Iterable[int]

WORDS: dict[str, Callable[[EpisodeRow, SplitRule], bool]] = {
    "all": lambda row, rule: True,
    "unreviewed": lambda row, rule: row.verdict is None,
    "red": lambda row, rule: row.quality is Quality.RED,
    "doubtful": lambda row, rule: row.is_doubtful,
    "proposed": lambda row, rule: row.is_proposed,
    "accepted": lambda row, rule: rule.subset(row) is Subset.ACCEPTED,
    "rejected": lambda row, rule: rule.subset(row) is Subset.REJECTED,
}
MAX_RANGE = 10**6


def select(source: Source, selection: Selection, rule: SplitRule) -> list[Episode]:
    """A number that does not exist, or a word that fits no episode, is refused."""
    if (indices := numbers_of(selection)) is None:
        fits = WORDS[str(selection).strip().lower()]
        indices = [row.index for row in source.rows if fits(row, rule)]
    episodes = {episode.index: episode for episode in source.episodes}
    if not indices or not episodes.keys() >= set(indices):
        known = [*episodes, *source.unread]
        missing = (
            wording.name_episodes(set(indices) - set(known)) if indices else f"episode that is {selection}"
        )
        raise DatasetError(
            f"{source.name} has no {missing}. It has {wording.name_episodes(known) if known else 'none'}."
        )
    return [episodes[index] for index in dict.fromkeys(indices)]


def numbers_of(selection: Selection) -> list[int] | None:
    """None for a word, which only the dataset can tell the meaning of."""
    if isinstance(selection, str):
        return None if selection.strip().lower() in WORDS else _numbers_in(selection)
    return list(selection) if isinstance(selection, Iterable) else [selection]


def _numbers_in(text: str) -> list[int]:
    numbers: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", part)
        own = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(own) <= MAX_RANGE - len(numbers):
            raise SettingsError(
                f"{text!r} names no episodes. Give 3, or 3,5,10-20, or one of: {', '.join(WORDS)}."
            )
        numbers += own
    return numbers
