"""The statistics of a run of planned tables. The cache keeps them, so a re-export reads only new ones."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import pyarrow as pa

from eva_pipeline.base.arrays import Array, pack, unpack
from eva_pipeline.base.tables import to_columns
from eva_pipeline.catalog import cache
from eva_pipeline.model.blocks import table_blocks
from eva_pipeline.model.histogram import Histogram
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode
from eva_pipeline.model.relative_actions import ACTION, RELATIVE_ACTION, STATE, RelativeActions
from eva_pipeline.model.statistics import Summary, numeric, with_sorted_channels

STATISTICS = "statistics"

Histograms = dict[tuple[str, tuple[int, ...]], Histogram]
"""By a column's name and shape."""


@dataclass
class TableStatistics:
    each: list[dict[str, Summary]] = field(default_factory=list)
    histograms: Histograms = field(default_factory=dict)

    def add(self, columns: dict[str, Array]) -> None:
        self.each.append({})
        for name, (summary, channels) in with_sorted_channels(columns).items():
            self.each[-1][name], key = summary, (name, summary.shape)
            if key not in self.histograms:
                self.histograms[key] = Histogram(len(channels))
            self.histograms[key].add(channels)

    def extend(self, other: Self) -> None:
        self.each += other.each
        for key, histogram in other.histograms.items():
            if self.histograms.setdefault(key, histogram) is not histogram:
                self.histograms[key].merge(histogram)

    def to_bytes(self) -> bytes:
        each = [{name: summary.to_plain() for name, summary in own.items()} for own in self.each]
        return pack([each, [[*key, histogram.to_plain()] for key, histogram in self.histograms.items()]])

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        each, histograms = unpack(content)
        return cls(
            [{name: Summary.from_plain(*plain) for name, plain in own.items()} for own in each],
            {(name, tuple(shape)): Histogram.from_plain(plain) for name, shape, plain in histograms},
        )


@dataclass(frozen=True)
class Block:
    raw: Path | None
    episodes: Sequence[PlannedEpisode]
    relative: RelativeActions | None

    @classmethod
    def each_of(cls, plan: PlannedDataset, relative: RelativeActions | None) -> list[Self]:
        return [cls(plan.raw, episodes, relative) for episodes in table_blocks(plan)]

    @property
    def indices(self) -> list[int]:
        return [episode.index for episode in self.episodes]

    def statistics(self) -> TableStatistics:
        """Those of the numbering are worked out anew, since a verdict on any earlier episode moves it."""
        if content := cache.load(self.path):
            found = TableStatistics.from_bytes(content)
        else:
            deque(self._described_into(found := TableStatistics()), maxlen=0)
        numbering = TableStatistics()
        for episode, summaries in zip(self.episodes, found.each, strict=True):
            columns = episode.numbering(episode.length)
            numbering.add(numeric({name: own for name, own in columns.items() if name in summaries}))
            summaries.update(numbering.each[-1])
        found.histograms.update(numbering.histograms)
        return found

    def write(self, write: Callable[[Iterator[pa.Table], Path], object], target: Path) -> None:
        """Have its tables written, and describe them on the way, so that they are read once for both."""
        is_known = cache.load(self.path)
        write(map(_table, self.episodes) if is_known else self._described_into(TableStatistics()), target)

    @cached_property
    def path(self) -> Path | None:
        """Of its statistics in the cache."""
        recipes = [episode.content_recipe for episode in self.episodes]
        return cache.cache_path(self.raw, STATISTICS, [recipes, repr(self.relative)]) if self.raw else None

    def _described_into(self, found: TableStatistics) -> Iterator[pa.Table]:
        """Its tables in turn. After the last, their statistics go into the cache."""
        for episode in self.episodes:
            columns = numeric(to_columns(table := _table(episode), without=episode.image_keys))
            if self.relative and episode.length >= self.relative.chunk_size:
                columns[RELATIVE_ACTION] = self.relative.values(columns[ACTION], columns[STATE])
            found.add(columns)
            yield table
        for histogram in found.histograms.values():
            histogram.settle()
        if self.path and all(episode.scan.is_up_to_date() for episode in self.episodes):
            cache.store(self.path, found.to_bytes())


def _table(episode: PlannedEpisode) -> pa.Table:
    with episode.named_in_errors():
        return episode.table()
