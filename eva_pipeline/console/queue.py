"""The queue's rows, each with the revision at which it last changed, so that a page asks only for news."""

import time
from typing import NamedTuple

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.catalog.summaries import Summaries, summary_key
from eva_pipeline.console.obstacles import Obstacle
from eva_pipeline.console.queue_row import queue_row
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule


class Listed(NamedTuple):
    episode: Episode
    findings: tuple[Row | None, Obstacle | None]
    row: Row


class Queue:
    """Revisions are microseconds, so those of a restarted console follow the ones that a page has."""

    def __init__(self, name: str, rule: SplitRule) -> None:
        self._name, self._rule = name, rule
        self._listed: dict[int, Listed] = {}
        self._source: Source | None = None
        self._summaries: Summaries = {}
        self._obstacles: dict[str, Obstacle | None] = {}
        self._revision = 0
        self._whole_before = time.time_ns() // 1000
        """A page that is older than this may list episodes that are gone."""

    def update(self, source: Source, summaries: Summaries, obstacles: dict[str, Obstacle | None]) -> None:
        has_same_findings = summaries is self._summaries and obstacles is self._obstacles
        if source is self._source and has_same_findings:
            return
        self._revision = max(self._revision + 1, time.time_ns() // 1000)
        earlier, self._listed = self._listed, {}
        self._source, self._summaries, self._obstacles = source, summaries, obstacles
        for episode in source.episodes:
            before = earlier.get(episode.index)
            if before and before.episode is episode and has_same_findings:
                self._listed[episode.index] = before
            else:
                self._listed[episode.index] = self._list(episode, before)
        if _keys(earlier) - _keys(self._listed):
            self._whole_before = self._revision

    def find(self, index: int) -> Listed:
        if index not in self._listed:
            raise DatasetError(f"{self._name} has no episode {index}.")
        return self._listed[index]

    def since(self, revision: int) -> Row:
        is_whole = not self._whole_before <= revision <= self._revision
        rows = [each.row for each in self._listed.values() if is_whole or each.row["revision"] > revision]
        return {"revision": self._revision, "whole": is_whole, "episodes": rows}

    def _list(self, episode: Episode, before: Listed | None) -> Listed:
        key = summary_key(episode)
        findings = self._summaries.get(key), self._obstacles.get(key)
        if before and before.episode is episode and before.findings == findings:
            return before
        row = queue_row(episode, *findings, self._rule)
        row["key"] = episode.row.id
        row["revision"] = before.row["revision"] if before else None
        if before is None or row != before.row:
            row["revision"] = self._revision
        return Listed(episode, findings, row)


def _keys(listed: dict[int, Listed]) -> set[str]:
    return {each.row["key"] for each in listed.values()}
