"""Which of the takes that left the machine, or are about to, have been rejected since."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from eva_pipeline.base import wording
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.catalog.keys import keys_of
from eva_pipeline.catalog.matching import Finder
from eva_pipeline.catalog.versions.version import Version
from eva_pipeline.model.decisions import QUALITY, TRIM, VERDICT
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.key import EpisodeKey, EpisodeRef, match_keys
from eva_pipeline.model.row import Quality, Subset, Verdict
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule


class Rejected(NamedTuple):
    episodes: list[Episode]
    deleted: list[EpisodeRef]
    """Takes that were rejected and then taken out of the dataset, as they were numbered before."""

    def __bool__(self) -> bool:
        return bool(self.episodes or self.deleted)

    def __str__(self) -> str:
        here = wording.name_sourced_episodes((each.origin, each.source_index) for each in self.episodes)
        gone = wording.name_sourced_episodes((each.source, each.episode_index) for each in self.deleted)
        return " and ".join(filter(None, [here, gone and f"what was {gone}"]))


class Rejections:
    """A dataset's, as it stands. Where a match is doubtful, the rejection counts."""

    def __init__(self, source: Source, rule: SplitRule) -> None:
        source = source.unfiltered  # What a query has left out since may still be in a tag or a delivery.
        self._source, self._rule = source, rule
        self._episodes = {each.index: each for each in source.episodes if _is_rejected(each, rule)}
        takes = (take for dataset in source.stored_datasets for take in dataset.decisions.unmatched)
        self._deleted = [take.ref.key for take in takes if take.is_rejected]
        self._once_rejected = {each: at for each in source.episodes if (at := _last_rejection(source, each))}
        """With when. A trim may have saved them since, but not what left without that trim."""
        keys = [*keys_of(source, list({*self._episodes.values(), *self._once_rejected})), *self._deleted]
        self._clues = {clue for key in keys for clue in (key.digest, *key.clues)}
        # A night's deliveries for a year hold mostly the same takes, of which few need looking for.
        self._may_be_rejected = cache(self._shares_a_clue)

    def __bool__(self) -> bool:
        return bool(self._episodes or self._deleted or self._once_rejected)

    def in_version(self, version: Version) -> Rejected:
        accepted = (each for each in version.episodes if each.state["subset"] == Subset.ACCEPTED)
        suspects = [each for each in accepted if self._may_be_rejected(each.state["key"])]
        found = self.among(map(version.ref, suspects))
        rule = SplitRule(replace(self._rule.options, keep_failures=True))
        still = [
            each for each in found.episodes if not version.options.keep_failures or _is_rejected(each, rule)
        ]
        trims = {
            index: each.decided.get(TRIM)
            for each in suspects
            for index in self._finder.find(version.ref(each)).candidates
        }
        trimmed_since = (
            each
            for each, at in self._once_rejected.items()
            if each.index in trims and trims[each.index] != each.row.edit.get(TRIM)
            if at > version.state["log_position"] and each not in still
        )
        return found._replace(episodes=[*still, *trimmed_since])

    def among(self, refs: Iterable[EpisodeRef]) -> Rejected:
        indices, deleted = set[int](), []
        for ref in refs:
            if candidates := self._finder.find(ref).candidates:
                indices.update(candidates)
            elif any(match_keys(ref.key, key) for key in self._deleted):
                deleted.append(ref)
        return Rejected([episode for index, episode in self._episodes.items() if index in indices], deleted)

    def _shares_a_clue(self, text: str) -> bool:
        key = EpisodeKey.from_text(text)
        return not self._clues.isdisjoint((key.digest, *key.clues))

    @cached_property
    def _finder(self) -> Finder:
        return Finder.of(self._source)


def _last_rejection(source: Source, episode: Episode) -> str:
    """When it was last failed or flagged. Empty if never."""
    rejections, events = [(VERDICT, Verdict.FAIL), (QUALITY, Quality.RED)], source.decided(episode).events
    return max(
        (each.at for each in events if any(own in each.fields.items() for own in rejections)), default=""
    )


def _is_rejected(episode: Episode, rule: SplitRule) -> bool:
    try:
        return rule.subset(episode.row) is Subset.REJECTED
    except DatasetError:  # A mistyped verdict is no rejection. The gate and `check` name it.
        return False
