"""Answers the review page's questions about one dataset, and saves its decisions."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.editing import outcome_of
from eva_pipeline.catalog.fetching import fetch_episodes
from eva_pipeline.catalog.live import LiveDataset
from eva_pipeline.catalog.matching import find_ids
from eva_pipeline.console.inspecting import BackgroundInspection
from eva_pipeline.console.links import require_own_files
from eva_pipeline.console.queue import Listed, Queue
from eva_pipeline.console.recording import recording
from eva_pipeline.curation.derived_edits import stored_trim
from eva_pipeline.curation.listing import history_of, listed_subtasks
from eva_pipeline.curation.next_export import split_rule
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.properties import properties_of
from eva_pipeline.model.source import Source
from eva_pipeline.settings import Settings

# So many episodes' findings are recalled before the queue is shown. With more, the last summary stands in.
RECALLED_AT_ONCE = 300
RECALL_PATIENCE_SEC = 2
NAMED_CONFLICTS = 5


@dataclass(frozen=True)
class KeyedChange(Change):
    key: str | None = None
    """The queue's name for the episode. It outranks the index, which may have moved since."""


class ReviewSession:
    def __init__(self, raw: Path, settings: Settings) -> None:
        self.dataset, self.settings = LiveDataset(raw), settings
        self.inspecting = BackgroundInspection(self.dataset, settings)
        self._queue = Queue(self.dataset.current().name, split_rule(raw, settings.export_options))
        self._listing = threading.RLock()

    def queue(self, since: int) -> Row:
        """The episodes that changed after a revision, with the findings that are known already."""
        source = self.dataset.current()
        if since:
            self.inspecting.follow(source)
        else:
            # A large dataset's recall would slow this answer down, so it waits for the next question.
            self.inspecting.invalidate()
            if len(source.episodes) <= RECALLED_AT_ONCE:
                self.inspecting.follow(source)
                self.inspecting.settle(RECALL_PATIENCE_SEC)
        inspection = self.inspecting.status()  # First, so that the rows have all that it speaks of.
        with self._listing:
            changed_rows = self._updated().since(since)
        return changed_rows | {"has_cameras": bool(source.info.cameras), "inspection": inspection}

    def prepare(self) -> None:
        """List the episodes before a page asks for them."""
        with self._listing:
            self._updated()

    def episode(self, index: int) -> Episode:
        """One whose files may be read."""
        episode = self._listed(index).episode
        fetch_episodes([episode])
        require_own_files(episode)
        return episode

    def recording(self, index: int) -> Row:
        return recording(self.episode(index), self.settings.inspection)

    def remarks(self, index: int) -> Row:
        """What is too long or too slow to come with the queue."""
        episode = self._listed(index).episode
        inspected = self.inspecting.compared(episode)
        suggested = inspected and inspected.suggested_trim
        return {
            "suggested_trim": stored_trim(episode, suggested) if suggested else None,
            "not_checked": [gap.model_dump() for gap in inspected.not_checked] if inspected else [],
            "subtasks": listed_subtasks(self.dataset.current(), episode),
            "ratios": inspected.ratios if inspected else {},
            "outcome": outcome_of(episode),
            "properties": properties_of(episode.row),
            "history": history_of(self.dataset.current(), episode),
        }

    def inspect(self, indices: Sequence[int] | None) -> None:
        if indices is None:
            self.inspecting.inspect_all()
            return
        episodes = []
        for index in indices:
            with suppress(DatasetError):  # Opening it says why.
                episodes.append(self.episode(index))
        self.inspecting.want(episodes)

    def save(self, changes: Sequence[KeyedChange], reviewer: str | None, via: str | None = None) -> list[Row]:
        self.dataset.review(lambda source: _placed(changes, source), reviewer, via)
        changed = self._changed_by(changes)
        trimmed = [each.episode for each, own in zip(changed, changes, strict=True) if own.trim is not None]
        if trimmed:
            self.inspecting.renew(trimmed)
        return [each.row for each in changed]

    def conflicts(self, changes: Sequence[KeyedChange]) -> list[Row]:
        """The episodes that are not as the changes expect them. The first few say who changed that last."""
        found: dict[str, Row] = {}
        for change, (episode, _, row) in zip(changes, self._changed_by(changes), strict=True):
            now, expected = row["decided"], change.expected or {}
            if differing := {name for name, seen in expected.items() if now.get(name, "") != seen}:
                entries = history_of(self.dataset.current(), episode) if len(found) < NAMED_CONFLICTS else []
                by = next((each.get("reviewer") for each in entries[::-1] if differing & each.keys()), None)
                found[row["key"]] = row | {"by": by}
        return list(found.values())

    def _changed_by(self, changes: Sequence[KeyedChange]) -> list[Listed]:
        with self._listing:
            placed, queue = _placed(changes, self.dataset.current()), self._updated()
            return [queue.find(change.index) for change in placed]

    def _listed(self, index: int) -> Listed:
        with self._listing:
            return self._updated().find(index)

    def _updated(self) -> Queue:
        self._queue.update(self.dataset.current(), self.inspecting.summaries, self.inspecting.obstacles)
        return self._queue


def _placed(changes: Sequence[KeyedChange], source: Source) -> list[KeyedChange]:
    """Each with the index that its episode has now."""
    found = find_ids(source, (change.key for change in changes if change.key))
    if gone := [change.index for change in changes if change.key and change.key not in found]:
        raise DatasetError(f"What was episode {gone[0]} is no longer in {source.name}. Nothing was saved.")
    return [replace(change, index=found[change.key].index) if change.key else change for change in changes]
