"""Verdicts and edits for many episodes at once, each call one change that is made whole or not at all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from eva_pipeline.base.documents import each_optional_line
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions import decided
from eva_pipeline.catalog.live import lasting_key
from eva_pipeline.catalog.snapshot import locked_snapshot, read_locked, read_raw
from eva_pipeline.catalog.verdicts import EDIT_FIELDS, Change, save_changes
from eva_pipeline.curation.selection import Selection, select
from eva_pipeline.model import layout
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.source import Source
from eva_pipeline.settings.inspection import Inspection


@dataclass(frozen=True)
class Judging:
    raw: Path
    selection: Selection
    reviewer: str | None
    require_review: bool
    """It decides which episodes `accepted` and `rejected` select."""

    def change(self, change: Change) -> list[Episode]:
        """Make one change to each selected episode. Returns them as they then stand."""
        return self._save(
            lambda episodes: [replace(change, index=each.index) for each in episodes],
            changing=not change.is_empty,
        )

    def undo_edits(self) -> list[Episode]:
        """Take back the last edit of each. That is an edit too, so a second undo restores it."""
        return self._save(_undoing)

    def trim_idle(self, also: Change, rules: Inspection, workers: Workers) -> list[Episode]:
        """Store the trims that inspection suggests. It sees what is kept, so a trim only narrows."""
        from eva_pipeline.curation.inspection.run import inspect_dataset

        source = read_raw(self.raw)
        chosen = self._selected(source)
        inspected, changes = inspect_dataset(replace(source, episodes=chosen), rules, workers), {}
        for episode, found in zip(chosen, inspected, strict=True):
            trim = stored_trim(episode, found.suggested_trim) if found.suggested_trim else None
            changes[lasting_key(episode)] = replace(
                also, trim=trim, expected={"trim": decided(episode.row)["trim"]}
            )
        # Inspection takes long enough for a mix to be renumbered.
        return self._save(
            lambda now: [replace(changes[lasting_key(each)], index=each.index) for each in now],
            pick=lambda now: [each for each in now.episodes if lasting_key(each) in changes],
        )

    def _selected(self, source: Source) -> list[Episode]:
        return _episodes(source, select(source, self.selection, require_review=self.require_review))

    def _save(
        self,
        make: Callable[[list[Episode]], list[Change]],
        *,
        pick: Callable[[Source], list[Episode]] | None = None,
        changing: bool = True,
    ) -> list[Episode]:
        root = layout.raw_root(self.raw)
        with locked_snapshot(root, changing=changing) as source:
            episodes = (pick or self._selected)(source)
            save_changes(source, make(episodes), self.reviewer)
            return _episodes(read_locked(root), [each.index for each in episodes]) if changing else episodes


def stored_trim(episode: Episode, kept: tuple[int, int]) -> str:
    """A range of an edited episode's frames, as a trim of its stored ones."""
    (first, end), step = episode.edits.trim or (0, None), episode.edits.step
    start, stop = (first + frame * step for frame in kept)
    return f"{start}:{min(stop, end or len(episode.unedited.table()))}"


def _undoing(episodes: list[Episode]) -> list[Change]:
    histories = (root / layout.HISTORY for root in {episode.unedited.root for episode in episodes})
    entries = (line.row for history in histories for line in each_optional_line(history))
    before = {entry["review_id"]: entry["before"] for entry in entries if entry.keys() & EDIT_FIELDS}
    changes = [
        Change(each.index, **before[each.row.edit_id]) for each in episodes if each.row.edit_id in before
    ]
    if not changes:
        raise DatasetError("None of those episodes has an edit to undo.")
    return changes


def _episodes(source: Source, indices: list[int]) -> list[Episode]:
    by_index = {episode.index: episode for episode in source.episodes}
    return [by_index[index] for index in indices]
