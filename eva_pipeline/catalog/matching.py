"""Finds today's episode for an episode as it once was."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple, Self

from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.keys import keys_of, keys_with_previews, refs_of
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.key import EpisodeKey, EpisodeRef, Match, match_keys
from eva_pipeline.model.source import Source

AddPreviews = Callable[[int], EpisodeKey]


class Found(NamedTuple):
    """Indices. If neither has one, the episode is gone."""

    same: int | None = None
    doubtful: tuple[int, ...] = ()

    @property
    def candidates(self) -> tuple[int, ...]:
        return self.doubtful if self.same is None else (self.same,)


class Matcher:
    """Among the episodes of one dataset. It decodes a picture only where the keys cannot tell without."""

    def __init__(self, keys: dict[int, EpisodeKey], count: int, add_previews: AddPreviews) -> None:
        self._keys, self._count, self._with_previews = keys, count, cache(add_previews)
        self._best: dict[EpisodeKey, tuple[Match, tuple[int, ...]]] = {}

    @classmethod
    def of(cls, dataset: Source, workers: Workers | None = None, *, keep: bool = True) -> Self:
        episodes = {episode.index: episode for episode in dataset.episodes}
        keys = dict(zip(episodes, keys_of(dataset, list(episodes.values()), workers, keep=keep), strict=True))
        return cls(
            keys, dataset.episode_count, lambda n: keys_with_previews(dataset, [episodes[n]], keep=keep)[0]
        )

    def find(self, ref: EpisodeRef) -> Found:
        key, index = ref.key, ref.episode_index
        there, is_in_place = self._keys.get(index), self.is_in_place(ref, index)
        if there and is_in_place and there == key.without_previews():
            return Found(index)
        match, found = self._best_matches(key)
        if match is Match.SAME and (len(found) == 1 or (is_in_place and index in found)):
            return Found(found[0] if len(found) == 1 else index)
        # A table that cannot be read has only its place to be known by.
        if not found and there and there.length == key.length and not (there.digest and key.digest):
            return Found(index) if is_in_place and not there.digest else Found(doubtful=(index,))
        return Found(doubtful=found)

    def is_in_place(self, ref: EpisodeRef, index: int) -> bool:
        """Tools add episodes at the end, so an index holds until some episode is deleted."""
        return ref.episode_index == index and ref.among <= self._count

    def with_same_motion(self, key: EpisodeKey) -> list[int]:
        return self._by_clue.get((key.length, key.digest), [])

    def later_copies(self, ref: EpisodeRef, index: int) -> tuple[int, ...]:
        """The episodes that have been added since, and that cannot be told from the one at that index."""
        if ref.among >= self._count:
            return ()
        alike = self.with_same_motion(ref.key)
        later = (each for each in alike if each != index and self._positions[each] >= ref.among)
        return tuple(each for each in later if self._match(ref.key, each) is Match.SAME)

    def _best_matches(self, key: EpisodeKey) -> tuple[Match, tuple[int, ...]]:
        if key not in self._best:
            if equal := self._by_key.get(key.without_previews() if key.columns else key.short()):
                self._best[key] = Match.SAME, tuple(equal)
            else:
                matches = {index: self._match(key, index) for index in self._candidates(key)}
                best = max(matches.values(), default=Match.ANOTHER)
                self._best[key] = best, tuple(index for index in matches if best and matches[index] is best)
        return self._best[key]

    def _candidates(self, key: EpisodeKey) -> list[int]:
        """A clue that different takes share, as a scripted action does, points to none of them."""
        found = set(self.with_same_motion(key))
        for clue in key.clues:
            sharing = self._by_clue.get((key.length, clue), [])
            if all(self._keys[index].digest == self._keys[sharing[0]].digest for index in sharing):
                found.update(sharing)
        return sorted(found)

    def _match(self, key: EpisodeKey, index: int) -> Match:
        ours = self._keys[index]
        packets = {camera.packet for camera in ours.cameras}
        if any(camera.preview and camera.packet not in packets for camera in key.cameras):
            ours = self._with_previews(index)
        return match_keys(key, ours)

    @cached_property
    def _by_key(self) -> dict[EpisodeKey, list[int]]:
        keys = self._keys.items()
        return by_key((form, index) for index, key in keys if key.digest for form in {key, key.short()})

    @cached_property
    def _by_clue(self) -> dict[tuple[int, str], list[int]]:
        keys = self._keys.items()
        return by_key(((key.length, clue), n) for n, key in keys for clue in {key.digest, *key.clues} - {""})

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {index: position for position, index in enumerate(sorted(self._keys))}


class Finder:
    """The same across a mix's sources, in the mix's numbers. It looks first in the source of that name."""

    def __init__(self, refs: dict[int, EpisodeRef], add_previews: AddPreviews | None = None) -> None:
        self._add_previews = add_previews or (lambda number: refs[number].key)
        sources: dict[tuple[str | None, int], dict[int, int]] = defaultdict(dict)
        for number, ref in refs.items():
            sources[ref.source, ref.among][ref.episode_index] = number
        self._parts = []
        for (name, count), numbers in sources.items():
            keys = {index: refs[number].key.without_previews() for index, number in numbers.items()}
            self._parts.append((name, Matcher(keys, count, partial(self._with_previews, numbers)), numbers))

    @classmethod
    def of(cls, source: Source, *, keep: bool = True) -> Self:
        episodes = {episode.index: episode for episode in source.episodes}
        own = list(episodes.values())
        refs = dict(zip(episodes, refs_of(source, own, keys_of(source, own, keep=keep)), strict=True))
        return cls(refs, lambda number: keys_with_previews(source, [episodes[number]], keep=keep)[0])

    def find(self, ref: EpisodeRef) -> Found:
        for is_named in (True, False):
            same, doubtful = list[int](), list[int]()
            for name, matcher, numbers in self._parts:
                if (name == ref.source) is is_named:
                    found = matcher.find(ref)
                    own = same if found.same is not None else doubtful
                    own += (numbers[index] for index in found.candidates)
            if same or doubtful:
                return Found(same[0]) if len(same) == 1 else Found(doubtful=tuple(same or doubtful))
        return Found()

    def _with_previews(self, numbers: dict[int, int], index: int) -> EpisodeKey:
        return self._add_previews(numbers[index])


def with_ids(source: Source) -> Source:
    """With an `id` in each row: a name for the episode that outlasts renumbering, for a page to keep."""
    seen, episodes = Counter[str](), []
    for episode, key in zip(source.episodes, keys_of(source, source.episodes), strict=True):
        name = f"{_dataset_id(source.dataset_of(episode))}/{key.short().to_text()}"
        episodes.append(episode.with_row(replace(episode.row, id=f"{name}/{seen[name]}")))
        seen[name] += 1
    return replace(source, episodes=episodes)


def find_ids(source: Source, ids: Iterable[str]) -> dict[str, Episode]:
    """Those that are gone or in doubt are left out. The source has its `id`s."""
    wanted = set(ids)
    found = {episode.row.id: episode for episode in source.episodes if episode.row.id in wanted}
    return found | dict(_find_rewritten(source, wanted - found.keys()))


def _find_rewritten(source: Source, ids: set[str]) -> Iterator[tuple[str, Episode]]:
    for dataset in source.stored_datasets if ids else ():
        own = {each.source_index: each for each in source.episodes if source.dataset_of(each) is dataset}
        matcher = Matcher.of(dataset)
        for id in ids:
            match id.split("/"):
                case [name, text, "0"] if name == _dataset_id(dataset) and (key := EpisodeKey.parse(text)):
                    if (index := matcher.find(EpisodeRef(key, -1, 0)).same) is not None:
                        yield id, own[index]


def _dataset_id(dataset: Source) -> str:
    return f"{zlib.crc32(bytes(dataset.root)):x}"
