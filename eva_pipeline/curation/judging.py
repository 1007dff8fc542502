"""Verdicts and edits for many episodes at once, each call one change that is made whole or not at all."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from eva_pipeline.base import wording
from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import ConflictError, DatasetError, SettingsError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.decisions.saving import Update, save
from eva_pipeline.catalog.editing import each_range
from eva_pipeline.catalog.keys import MAX_UNCACHED, keys_with_previews
from eva_pipeline.catalog.matching import find_ids, with_ids
from eva_pipeline.catalog.snapshot import locked_snapshot, read_raw
from eva_pipeline.catalog.summaries import read_summaries
from eva_pipeline.catalog.validation_share import exported_splits, share_of
from eva_pipeline.curation.derived_edits import DerivedEdits, derived_fields
from eva_pipeline.curation.labelling import subtasks_in
from eva_pipeline.curation.next_export import split_rule
from eva_pipeline.curation.selection import Selection, numbers_of, select
from eva_pipeline.model import layout
from eva_pipeline.model.decisions import SPLIT, VIA_INSPECTION, VIA_SHARE, is_edit
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.meanings.ending import CUT_SHORT
from eva_pipeline.model.row import CONFIDENCE, SUBTASKS, SUCCESS, TRAIN, Decision
from eva_pipeline.model.source import Source
from eva_pipeline.settings import Settings

log = logging.getLogger(__name__)


class Judged(NamedTuple):
    """The selected episodes as they stand after a change, and their dataset."""

    source: Source
    episodes: list[Episode]


class Judging:
    def __init__(
        self,
        raw: Path,
        selection: Selection,
        reviewer: str | None,
        settings: Settings,
        where: str | None = None,
    ) -> None:
        self._root, self._reviewer, self._where = layout.raw_root(raw), reviewer, where
        self._settings, self._rule = settings, split_rule(self._root, settings.export_options)
        numbers = numbers_of(selection)
        self._selection = selection if numbers is None else numbers
        self._few = set(numbers) if numbers and len(numbers) <= MAX_UNCACHED and where is None else None

    def change(self, change: Change) -> Judged:
        """Make one change to each."""
        if change.is_empty:
            return Judged(source := read_raw(self._root), self._select(source))
        # A person's verdict settles where an episode lands, whatever the others hold.
        only = self._few if change.decision in (Decision.PASS, Decision.FAIL) else None
        with self._locked(only) as (source, episodes):
            with batch():
                fields = [replace(change, index=each.index).fields(each) for each in episodes]
            updates = self._updates(source, episodes, fields, may_move=change.split is not None)
            return _judged(save(source, updates), episodes)

    def edit(self, change: Change, derived: DerivedEdits, workers: Workers) -> Judged:
        if derived.trim_idle and (change.trim is not None or change.clear):
            raise SettingsError("Give trim or trim_idle, not both.")
        if derived.subtasks_like is not None and change.subtasks is not None:
            raise SettingsError("Give subtasks or subtasks_like, not both.")
        changed = self._derive(change, derived, workers) if derived else self.change(change)
        is_trimmed = derived.trim_idle or change.trim is not None or change.clear
        return inspected_again(changed, self._settings, workers) if is_trimmed else changed

    def undo_edits(self, workers: Workers) -> Judged:
        """Take back the last edit of each. That is an edit too, so a second undo restores it."""
        undone = self._save_fields(_undoing, "has an edit to undo")
        return inspected_again(undone, self._settings, workers)

    def confirm(self) -> Judged:
        """Give each what was decided of the take that it may be, or else its proposed subtasks."""

        return self._save_fields(_confirming, "is doubtful, or has proposed subtasks")

    def hold_out(self, share: float) -> Judged:
        """Hold out that share of them for validation, task by task."""
        if not 0 <= share < 1:
            raise SettingsError(
                f"The share for validation is {share:g}. Give one from 0 to under 1, as in 0.1."
            )
        with self._locked() as (source, episodes):
            splits = share_of(source, episodes, share)
            moved = ((each, splits[each.index]) for each in episodes if splits[each.index] != each.row.split)
            updates = [
                Update(each, {SPLIT: None if split == TRAIN else split}, self._reviewer)
                for each, split in moved
            ]
            return _judged(save(source, updates, VIA_SHARE), episodes)

    def _derive(self, change: Change, derived: DerivedEdits, workers: Workers) -> Judged:
        source, like = with_ids(read_raw(self._root)), derived.subtasks_like
        episodes, examples = self._select(source), [] if like is None else select(source, like, self._rule)
        found = derived_fields(
            source, episodes, change, derived, examples, self._settings.inspection, workers
        )
        by_id = {each.row.id: (each.row.edit, fields) for each, fields in zip(episodes, found, strict=True)}
        keys_with_previews(source, episodes, workers)
        with locked_snapshot(self._root, changing=True, known=source) as now:
            # That takes long enough for episodes to be renumbered, or edited by someone else.
            placed = find_ids(now if now is source else with_ids(now), by_id)
            if edited := [each.index for id, each in placed.items() if each.row.edit != by_id[id][0]]:
                raise ConflictError(
                    f"Someone has edited {wording.name_episodes(edited)} meanwhile. Nothing was saved."
                )
            episodes, found = list(placed.values()), [by_id[id][1] for id in placed]
            updates = self._updates(now, episodes, found, may_move=change.split is not None)
            return _judged(save(now, updates), episodes)

    def _select(self, source: Source) -> list[Episode]:
        episodes = select(source, self._selection, self._rule)
        if self._where is None:
            return episodes
        from eva_pipeline.curation.listing import chosen

        if not (episodes := chosen(source, episodes, self._where, self._settings)):
            raise DatasetError(f"None of those episodes of {source.name} has {self._where}.")
        return episodes

    def _save_fields(self, fields_of: Callable[[Source, Episode], Row], needed: str) -> Judged:
        with self._locked() as (source, episodes):
            fields = [fields_of(source, each) for each in episodes]
            if not (updates := self._updates(source, episodes, fields, may_move=False)):
                raise DatasetError(f"None of those episodes {needed}.")
            return _judged(save(source, updates), episodes)

    def _updates(
        self, source: Source, episodes: list[Episode], fields: list[Row], *, may_move: bool
    ) -> list[Update]:
        """Unless it `may_move`, an episode that was exported with a validation split stays on its side."""
        sides = {} if may_move or not any(SPLIT in own for own in fields) else exported_splits(source)
        staying = []
        for each, own in zip(episodes, fields, strict=True):
            is_changed = SPLIT in own and own[SPLIT] != each.row.edit.get(SPLIT)
            if is_changed and each.row.split == sides.get(each.index):
                del own[SPLIT]
                staying.append(each.index)
        if staying:
            log.warning(
                "Only --split moves %s, exported with a validation split.", wording.name_episodes(staying)
            )
        return [Update(each, own, self._reviewer) for each, own in zip(episodes, fields, strict=True) if own]

    @contextmanager
    def _locked(self, only: set[int] | None = None) -> Iterator[tuple[Source, list[Episode]]]:
        """The dataset and the selected episodes, which nobody else changes during the block."""
        known = read_raw(self._root, only)
        episodes = self._select(known)
        keys_with_previews(known, episodes)  # Before the lock, since it may decode.
        with locked_snapshot(self._root, changing=True, known=known, only=only) as source:
            yield source, episodes if source is known else self._select(source)


def inspected_again(judged: Judged, settings: Settings, workers: Workers) -> Judged:
    """After a trim, so that those that had a score have one. It may cut off a fault, or bring one back."""
    from eva_pipeline.curation.inspection.flagging import apply_findings
    from eva_pipeline.curation.inspection.run import inspect_some

    source, rules = judged.source, settings.inspection
    scored = {key.partition(" ")[0] for key in read_summaries(source.root)}
    ids = {each.index: each.row.id for each in with_ids(source).episodes} if scored else {}
    vias = {each.index: {event.via for event in source.decided(each).events} for each in judged.episodes}
    own = [
        each
        for each in judged.episodes
        if ids.get(each.index) in scored or VIA_INSPECTION in vias[each.index]
    ]
    inspected = inspect_some(source, own, rules, workers) if own else []
    if inspected and settings.pipeline.apply_inspection and apply_findings(source, inspected, rules, workers):
        return _judged(read_raw(source.root), judged.episodes)
    return judged


def loses_its_success(episode: Episode) -> bool:
    """Whether its source claims a success that one of its ranges may no longer show."""
    effects = (own.edit_effects() for own in each_range(episode) if own.edits.trim)
    return any(
        own.is_cut_short and (episode.row.outcome == SUCCESS or CUT_SHORT in own.losses) for own in effects
    )


def _confirming(source: Source, episode: Episode) -> Row:
    if unconfirmed := source.decided(episode).unconfirmed:
        return unconfirmed
    if not episode.row.is_proposed:
        return {}
    if SUBTASKS in episode.row.edit:
        return {CONFIDENCE: None}
    return {SUBTASKS: [[each.start, each.text] for each in subtasks_in(source, episode)]}


def _undoing(source: Source, episode: Episode) -> Row:
    """The edits that its last edit replaced."""
    take = source.decided(episode).take
    edits = [event.fields for event in take.events if any(map(is_edit, event.fields))] if take else []
    before = {name: value for fields in edits[:-1] for name, value in fields.items()}
    return {name: before.get(name) for name in edits[-1] if is_edit(name)} if edits else {}


def _judged(source: Source, before: list[Episode]) -> Judged:
    """A change may take an episode out of a mix that has a query."""
    now = {episode.index: episode for episode in source.episodes}
    return Judged(source, [now[each.index] for each in before if each.index in now])
