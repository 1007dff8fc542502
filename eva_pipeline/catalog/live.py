"""A dataset that stays open while it is reviewed, so that a verdict does not cost a reading of all of it."""

import threading
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.catalog.snapshot import is_current, locked_snapshot, metadata_stamp, read_locked, read_raw
from eva_pipeline.catalog.verdicts import EDIT_FIELDS, Change, KeptEntries, save_changes
from eva_pipeline.model import layout
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.source import Source


class LiveDataset:
    """Its snapshots are for showing. What is exported or delivered is read from the disk."""

    def __init__(self, raw: Path) -> None:
        self._root = layout.raw_root(raw)
        self._source: Source | None = None
        self._entries: KeptEntries = {}
        self._turn = threading.Lock()

    def current(self) -> Source:
        with self._turn:
            if self._source is None or not is_current(self._source):
                self._source, self._entries = read_raw(self._root), {}
            return self._source

    def review(self, make: Callable[[Source], Sequence[Change]], reviewer: str | None) -> Source:
        """Make all of the changes or none. They are asked for once the dataset is locked."""
        with self._turn, locked_snapshot(self._root, changing=True, known=self._source) as source:
            # A save that fails halfway leaves entries that are not on the disk, so none are kept until after.
            entries = self._entries if source is self._source else {}
            self._source, self._entries = source, {}
            saved = save_changes(source, make(source), reviewer, entries)
            if any(fields.keys() & EDIT_FIELDS for fields in saved.values()):
                self._source = read_locked(self._root)
            else:
                episodes = [
                    _reviewed(each, saved[each.index], entries) if saved.get(each.index) else each
                    for each in source.episodes
                ]
                self._source = replace(source, episodes=episodes, stamp=metadata_stamp(self._root))
                self._entries = entries
            return self._source


def lasting_key(episode: Episode) -> str:
    """Names an episode even when a mix renumbers it, as it does whenever an earlier source grows."""
    stored = episode.unedited
    return f"{zlib.crc32(bytes(stored.root)):x}-{stored.index}-{stored.row.length}"


def _reviewed(episode: Episode, fields: Row, entries: KeptEntries) -> Episode:
    """A verdict or a note changes nothing but the row."""
    stored, row = episode.unedited, episode.row.with_fields(fields)
    if reviews := entries.get((stored.root, layout.OUR_REVIEWS)):
        row = replace(row, review_id=reviews.by_episode[stored.index].id)
    return replace(episode, row=row)
