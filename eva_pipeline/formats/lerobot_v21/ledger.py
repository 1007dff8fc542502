"""A dataset's running totals, so that adding an episode need not read the rows of all the others.

Each part names the state of the files that it was counted from, and is counted again once anyone else
has changed them. So the ledger can be deleted at any time.
"""

import json
import zlib
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from eva_pipeline.base.documents import Row, each_line, each_optional_line, whole_number
from eva_pipeline.base.durable import replace_file
from eva_pipeline.base.fingerprint import stamps, value_sha256
from eva_pipeline.formats.lerobot_v21.growing import grow, spare_of
from eva_pipeline.model import layout, statistics
from eva_pipeline.model.info import Info
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.statistics import Summary

LEDGER = "meta/.ledger.json"
POOLED_AT_ONCE = 500


class Totals(BaseModel):
    """Of `episodes.jsonl` and `qc.jsonl`."""

    stamp: str = ""
    episodes: int = 0
    frames: int = 0
    videos: int = 0
    next_index: int = 0
    indices_crc: int = 0
    """Tells a new verdict, which leaves the pooled statistics true, from a row added or removed."""

    def add(self, index: int, row: Row, info: Info) -> None:
        self.episodes += 1
        self.frames += whole_number(row.get("length")) or 0
        self.videos += len(EpisodeRow(index, row).video_keys(info.video_keys))
        self.next_index = max(self.next_index, index + 1)
        self.indices_crc = zlib.crc32(b"%d," % index, self.indices_crc)


class Pool(BaseModel):
    """Of `episodes_stats.jsonl`."""

    stamp: str = ""
    next_index: int = 0
    stats: Row | None = None
    """Of all episodes together. None if one of them states none."""


class Ledger(BaseModel):
    format_version: Literal[1] = 1
    totals: Totals = Field(default_factory=Totals)
    pool: Pool = Field(default_factory=Pool)
    spares: dict[str, str] = {}
    """The stamp of each growing file together with its spare, as we left them."""

    @classmethod
    def read(cls, root: Path) -> Self:
        try:
            return cls.model_validate_json((root / LEDGER).read_bytes())
        except (OSError, ValueError):
            return cls()

    def write(self, root: Path) -> None:
        replace_file(root / LEDGER, self.model_dump_json().encode())

    @property
    def next_index(self) -> int:
        """Past every index that the metadata shows a trace of, even if its row was deleted by hand."""
        return max(self.totals.next_index, self.pool.next_index)

    def refresh(self, root: Path, info: Info) -> None:
        # Each stamp is taken before its files are read, so a change in between shows the next time.
        if self.totals.stamp != (stamp := _totals_stamp(root, info)):
            self.totals = _count_totals(root, info, stamp)
        if self.pool.stamp != (stamp := self._pool_stamp(root)):
            self.pool = _count_pool(root, stamp)

    def enter(self, root: Path, info: Info, row: Row, stats: Row) -> None:
        """Add an episode's two rows to their files. Hold the lock, and refresh first."""
        self._grow(root, layout.EPISODE_STATS, {"episode_index": row["episode_index"], "stats": stats})
        self._grow(root, layout.EPISODES, row)
        self.totals.add(row["episode_index"], row, info)
        self.totals.stamp = _totals_stamp(root, info)
        self.pool = Pool(
            stamp=self._pool_stamp(root),
            next_index=row["episode_index"] + 1,
            stats=None if self.pool.stats is None else _pooled([self.pool.stats, stats]),
        )

    def _grow(self, root: Path, file: str, row: Row) -> None:
        both = [file, spare_of(file)]
        grow(root, file, row, trust_spare=self.spares.get(file) == value_sha256(stamps(root, both)))
        self.spares[file] = value_sha256(stamps(root, both))

    def _pool_stamp(self, root: Path) -> str:
        return value_sha256([stamps(root, [layout.EPISODE_STATS]), self.totals.indices_crc])


def _totals_stamp(root: Path, info: Info) -> str:
    return value_sha256([stamps(root, [layout.EPISODES, layout.REVIEWS]), info.video_keys])


def _count_totals(root: Path, info: Info, stamp: str) -> Totals:
    totals = Totals(stamp=stamp)
    for line in each_line(root / layout.EPISODES):
        totals.add(line.whole_number("episode_index"), line.row, info)
    for line in each_optional_line(root / layout.REVIEWS):
        totals.next_index = max(totals.next_index, line.whole_number("episode_index") + 1)
    return totals


def _count_pool(root: Path, stamp: str) -> Pool:
    pool = Pool(stamp=stamp)
    texts: dict[int, str] = {}  # Parsed, they would take several times the memory.
    for line in each_optional_line(root / layout.EPISODE_STATS):
        index = line.whole_number("episode_index")
        pool.next_index = max(pool.next_index, index + 1)
        if isinstance(line.row.get("stats"), dict):
            texts[index] = line.text
    indices = sorted({line.whole_number("episode_index") for line in each_line(root / layout.EPISODES)})
    if all(index in texts for index in indices):
        pool.stats = {}
        for start in range(0, len(indices), POOLED_AT_ONCE):
            batch = [json.loads(texts[index])["stats"] for index in indices[start : start + POOLED_AT_ONCE]]
            pool.stats = _pooled([pool.stats, *batch])
    return pool


def _pooled(stated: list[Row]) -> Row:
    each = (
        {name: summary for name, own in stats.items() if (summary := Summary.of_stated(own))}
        for stats in stated
    )
    return statistics.to_json(statistics.pool_by_name(each))
