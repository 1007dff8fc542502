"""The queue's rows, each with the revision at which it last changed, so that a page asks only for news."""

import time
from typing import NamedTuple

from eva_pipeline.base.documents import Row
from eva_pipeline.catalog.summaries import Summaries, summary_key
from eva_pipeline.console.queue_row import queue_row
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule


class Listed(NamedTuple):
    episode: Episode
    summary: Row | None
    row: Row


class Queue:
    """Revisions are microseconds, so those of a restarted console follow the ones that a page has."""

    def __init__(self, rule: SplitRule) -> None:
        self._rule = rule
        self._listed: dict[int, Listed] = {}
        self._source: Source | None = None
        self._summaries: Summaries | None = None
        self._revision = 0
        self._whole_before = time.time_ns() // 1000
        """A page that is older than this may list episodes that are gone."""

    def update(self, source: Source, summaries: Summaries) -> None:
        if source is self._source and summaries is self._summaries:
            return
        self._revision = max(self._revision + 1, time.time_ns() // 1000)
        earlier, has_same_summaries = self._listed, summaries is self._summaries
        self._listed = {}
        for episode in source.episodes:
            before = earlier.get(episode.index)
            is_untouched = before and before.episode is episode and has_same_summaries
            self._listed[episode.index] = (
                before if before and is_untouched else self._list(episode, summaries, before)
            )
        if _keys(earlier) - _keys(self._listed):
            self._whole_before = self._revision
        self._source, self._summaries = source, summaries

    def find(self, index: int) -> Listed | None:
        return self._listed.get(index)

    def since(self, revision: int) -> Row:
        is_whole = not self._whole_before <= revision <= self._revision
        rows = [each.row for each in self._listed.values() if is_whole or each.row["revision"] > revision]
        return {"revision": self._revision, "whole": is_whole, "episodes": rows}

    def _list(self, episode: Episode, summaries: Summaries, before: Listed | None) -> Listed:
        summary = summaries.get(summary_key(episode))
        if before and before.episode is episode and before.summary == summary:
            return before
        row = queue_row(episode, summary, self._rule)
        row["key"] = episode.row.id
        row["revision"] = before.row["revision"] if before else None
        if before is None or row != before.row:
            row["revision"] = self._revision
        return Listed(episode, summary, row)


def _keys(listed: dict[int, Listed]) -> set[str]:
    return {each.row["key"] for each in listed.values()}
