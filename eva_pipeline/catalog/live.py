"""A dataset that stays open while it is reviewed, so that a verdict does not cost a reading of all of it."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.decisions.saving import save_changes
from eva_pipeline.catalog.keys import have_changed
from eva_pipeline.catalog.matching import with_ids
from eva_pipeline.catalog.snapshot import is_current, locked_snapshot, read_locked, read_raw
from eva_pipeline.model import layout
from eva_pipeline.model.source import Source


class LiveDataset:
    """Its snapshots are for showing, and have `id`s. What is exported or delivered is read from the disk."""

    def __init__(self, raw: Path) -> None:
        self._root = layout.raw_root(raw)
        self._source: Source | None = None
        self._turn = threading.Lock()

    def current(self) -> Source:
        with self._turn:
            if self._source is None or not is_current(self._source):
                self._source = with_ids(read_raw(self._root))
            return self._source

    def review(
        self, make: Callable[[Source], Sequence[Change]], reviewer: str | None, via: str | None = None
    ) -> Source:
        """Make all of the changes or none. They are asked for once the dataset is locked."""
        with self._turn, locked_snapshot(self._root, changing=True, known=self._source) as source:
            source = source if source is self._source else with_ids(source)
            wanted = {change.index for change in make(source)}
            # A table can be rewritten with no change to the metadata.
            if have_changed(source, [episode for episode in source.episodes if episode.row.index in wanted]):
                source = with_ids(read_locked(self._root))
            self._source = source
            saved = save_changes(source, make(source), reviewer, via)
            self._source = saved if saved.info is source.info else with_ids(saved)
            return self._source
