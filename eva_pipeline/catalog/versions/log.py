"""`eva_versions.jsonl`: a line for each pair that was published.

A line spells out only the episodes that no earlier line has alike, so most take a few kilobytes.
"""

import json
from bisect import insort
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

from xxhash import xxh3_128_intdigest

from eva_pipeline.base import journal, wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.grouping import consecutive
from eva_pipeline.base.journal import Journal
from eva_pipeline.catalog.versions.version import Version, VersionEpisode
from eva_pipeline.model import history
from eva_pipeline.model.key import EpisodeRef
from eva_pipeline.model.row import TRAIN, Subset

MIN_PREFIX = 4


class VersionLog:
    def __init__(self, raw: Path) -> None:
        self.raw, self._paths = raw, [folder / history.VERSIONS for folder in history.history_dirs(raw)]
        self._texts = texts = {id.decode(): text for id, text in Journal.read(self._paths).lines.items()}
        self._whole = cache(lambda id: json.loads(texts[id]))
        self.lines = sorted(map(_head, self._texts.values()), key=itemgetter("at"))
        """The oldest first, without their episodes."""

    def has(self, manifest_sha256: str) -> str | None:
        """The version whose accepted subset, in some format, had that manifest."""
        return next(
            (line["version"] for line in self.lines if line["manifest_sha256"] == manifest_sha256), None
        )

    def resolve(self, text: str) -> str:
        """The id that begins so."""
        ids, typed = dict.fromkeys(line["version"] for line in self.lines), text.strip().lower()
        found = [id for id in ids if len(typed) >= MIN_PREFIX and id.startswith(typed)]
        if len(found) != 1:
            known = f"The latest are:\n{wording.listing(reversed(ids))}" if ids else "It has none yet."
            raise ExportError(f"{text!r} names no one version or tag of {self.raw}. {known}")
        return str(found[0])

    def get(self, id: str) -> Version:
        own = (self._whole(each["id"]) for each in self.lines if each["version"] == id)
        try:
            line = next(each for each in own if "runs" in each)
            states = [self._whole(table)["new"][start:stop] for table, start, stop in line["runs"]]
        except (StopIteration, KeyError):
            raise ExportError(
                f"{self._paths[0]} no longer has the version {id}. Restore it from a backup."
            ) from None
        numbers = (_unpacked(line[name]) for name in ("indices", "source_indices"))
        return Version(id, line["dataset"], list(map(VersionEpisode, *numbers, chain.from_iterable(states))))

    def exported_splits(self) -> Iterator[tuple[EpisodeRef, str]]:
        """The accepted takes of the versions that had a validation split, each once, the latest first."""
        seen = set[tuple[object, ...]]()
        for id in dict.fromkeys(line["version"] for line in reversed(self.lines) if line["has_validation"]):
            version = self.get(id)
            for each in (each for each in version.episodes if each.state["subset"] == Subset.ACCEPTED):
                if (take := (each.state["key"], each.state["source"], each.source_index)) not in seen:
                    seen.add(take)
                    yield version.ref(each), each.state["split"]

    def add(self, version: Version, format: str, manifest_sha256: str, at: datetime) -> None:
        id = journal.new_id()
        line = {
            "at": at.isoformat(),
            "version": version.id,
            "format": format,
            "manifest_sha256": manifest_sha256,
            **_totals(version),
            "addresses": version.addresses,
            "plugins": version.state["options"].get("plugins"),
        }
        if all(each["version"] != version.id for each in self.lines):
            line |= {"dataset": version.state} | self._packed_episodes(version.episodes, id)
        self._texts[id] = journal.to_line(id, line)
        journal.append(self._paths[0], [self._texts[id]])
        insort(self.lines, _head(self._texts[id]), key=itemgetter("at"))

    def _packed_episodes(self, episodes: list[VersionEpisode], id: str) -> Row:
        known = {
            _digest(state): (earlier, position)
            for earlier, text in self._texts.items()
            for position, state in enumerate(json.loads(text).get("new", ()))
        }
        new, places = list[Row](), []
        for episode in episodes:
            if (place := known.get(_digest(episode.state))) is None:
                place = id, len(new)
                new.append(episode.state)
            places.append(place)
        return {
            "indices": consecutive(episode.episode_index for episode in episodes),
            "source_indices": consecutive(episode.source_index for episode in episodes),
            "runs": [
                [table, *run]
                for table, own in groupby(places, lambda place: place[0])
                for run in consecutive(position for _, position in own)
            ],
            "new": new,
        }


def _head(text: bytes) -> Row:
    head, _, rest = text.partition(b',"dataset":')
    parsed: Row = json.loads(head + b"}" if rest else head)
    return parsed


def _digest(state: Row) -> int:
    return xxh3_128_intdigest(json.dumps(state).encode())


def _totals(version: Version) -> Row:
    accepted = [each.state for each in version.episodes if each.subset is Subset.ACCEPTED]
    hours = sum(state["frames"] for state in accepted) / version.state["info"]["fps"] / 3600
    held_out = any(state["split"] != TRAIN for state in accepted)
    ranges = Counter[Subset]()
    for each in version.episodes:
        ranges[each.subset] += len(each.state["edits"].get("ranges", ())) or 1
    return {subset.value: ranges[subset] for subset in Subset} | {
        "accepted_hours": hours,
        "has_validation": bool(held_out or (version.state["mix"] or {}).get("validation")),
    }


def _unpacked(runs: list[list[int]]) -> Iterable[int]:
    return chain.from_iterable(range(*run) for run in runs)
