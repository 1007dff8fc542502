"""Verdicts and edits for many episodes at once, each call one change that is made whole or not at all."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError, SettingsError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.changes import Change, as_typed
from eva_pipeline.catalog.decisions.saving import Update, save, save_changes
from eva_pipeline.catalog.editing import cuts_task_short, edited
from eva_pipeline.catalog.keys import MAX_UNCACHED, keys_with_previews
from eva_pipeline.catalog.matching import find_ids, with_ids
from eva_pipeline.catalog.snapshot import locked_snapshot, read_raw
from eva_pipeline.catalog.validation_share import share_of
from eva_pipeline.curation.selection import Selection, numbers_of, select
from eva_pipeline.model import layout
from eva_pipeline.model.decisions import EDIT_FIELDS, ISSUES, VIA_INSPECTION, VIA_SHARE, Take
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.meanings.ending import CUT_SHORT
from eva_pipeline.model.row import SUCCESS, TRAIN, Decision
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule
from eva_pipeline.settings import Settings
from eva_pipeline.settings.inspection import Inspection


class Judging:
    """Each change returns the selected episodes as they then stand."""

    def __init__(self, raw: Path, selection: Selection, reviewer: str | None, rule: SplitRule) -> None:
        self._root, self._reviewer, self._rule = layout.raw_root(raw), reviewer, rule
        numbers = numbers_of(selection)
        self._selection = selection if numbers is None else numbers
        self._few = set(numbers) if numbers and len(numbers) <= MAX_UNCACHED else None

    def change(self, change: Change) -> list[Episode]:
        """Make one change to each."""
        if change.is_empty:
            return self._select(read_raw(self._root))

        def save_all(source: Source, episodes: list[Episode]) -> Source:
            return save_changes(
                source, [replace(change, index=each.index) for each in episodes], self._reviewer
            )

        # A person's verdict settles where an episode lands, whatever the others hold.
        return self._save(save_all, self._few if change.decision in (Decision.PASS, Decision.FAIL) else None)

    def edit(self, change: Change, *, trim_idle: bool, settings: Settings, workers: Workers) -> list[Episode]:
        changed = self._trim_idle(change, settings.inspection, workers) if trim_idle else self.change(change)
        is_trimmed = trim_idle or change.trim is not None
        return self.renew_flags(changed, settings, workers) if is_trimmed else changed

    def undo_edits(self) -> list[Episode]:
        """Take back the last edit of each. That is an edit too, so a second undo restores it."""
        return self._save_fields(
            lambda source, episode: _undoing(source.decided(episode).take), "has an edit to undo"
        )

    def confirm(self) -> list[Episode]:
        """Give each what was decided of the take that it may be."""
        return self._save_fields(lambda source, episode: source.decided(episode).unconfirmed, "is doubtful")

    def hold_out(self, share: float) -> list[Episode]:
        """Hold out that share of them for validation, task by task."""
        if not 0 <= share < 1:
            raise SettingsError(
                f"The share for validation is {share:g}. Give one from 0 to under 1, as in 0.1."
            )

        def save_all(source: Source, episodes: list[Episode]) -> Source:
            splits = share_of(source, episodes, share)
            moved = (each for each in episodes if splits[each.index] != each.row.split)
            updates = [
                Update(
                    each,
                    {"split": None if splits[each.index] == TRAIN else splits[each.index]},
                    self._reviewer,
                )
                for each in moved
            ]
            return save(source, updates, VIA_SHARE)

        return self._save(save_all)

    def renew_flags(self, episodes: list[Episode], settings: Settings, workers: Workers) -> list[Episode]:
        """A new trim may cut off what inspection has flagged, or bring back what it had."""
        from eva_pipeline.curation.inspection.flagging import apply_findings
        from eva_pipeline.curation.inspection.run import inspect_some

        # One that was flagged and is no more still has the field.
        flagged = [each.index for each in episodes if ISSUES in each.row.fields]
        if not flagged or not settings.pipeline.apply_inspection:
            return episodes
        source, rules = read_raw(self._root), settings.inspection
        own = [
            each
            for each in _episodes(source, flagged)
            if any(event.via == VIA_INSPECTION for event in source.decided(each).events)
        ]
        if not own:
            return episodes
        apply_findings(source, inspect_some(source, own, rules, workers), rules, workers)
        return _episodes(read_raw(self._root), [episode.index for episode in episodes])

    def _trim_idle(self, also: Change, rules: Inspection, workers: Workers) -> list[Episode]:
        """Store the trims that inspection suggests. It sees what is kept, so a trim only narrows."""
        from eva_pipeline.curation.inspection.run import inspect_some

        source = with_ids(read_raw(self._root))
        chosen = self._select(source)
        inspected, changes = inspect_some(source, chosen, rules, workers), {}
        for episode, found in zip(chosen, inspected, strict=True):
            trim = stored_trim(episode, found.suggested_trim) if found.suggested_trim else None
            changes[episode.row.id] = replace(
                also,
                trim=trim,
                outcome_end=_idle_from(episode, trim) if trim else None,
                expected={"trim": as_typed(episode.row)["trim"]},
            )
        keys_with_previews(source, chosen, workers)
        with locked_snapshot(self._root, changing=True, known=source) as now:
            # Inspection takes long enough for episodes to be renumbered.
            placed = find_ids(now if now is source else with_ids(now), changes)
            own = [replace(changes[id], index=episode.index) for id, episode in placed.items()]
            return _episodes(save_changes(now, own, self._reviewer), [change.index for change in own])

    def _select(self, source: Source) -> list[Episode]:
        return select(source, self._selection, self._rule)

    def _save_fields(self, fields_of: Callable[[Source, Episode], Row], needed: str) -> list[Episode]:
        def save_all(source: Source, episodes: list[Episode]) -> Source:
            updates = [
                Update(each, own, self._reviewer) for each in episodes if (own := fields_of(source, each))
            ]
            if not updates:
                raise DatasetError(f"None of those episodes {needed}.")
            return save(source, updates)

        return self._save(save_all)

    def _save(
        self, save_all: Callable[[Source, list[Episode]], Source], only: set[int] | None = None
    ) -> list[Episode]:
        known = read_raw(self._root, only)
        keys_with_previews(known, self._select(known))  # Before the lock, since it may decode.
        with locked_snapshot(self._root, changing=True, known=known, only=only) as source:
            episodes = self._select(source)
            return _episodes(save_all(source, episodes), [episode.index for episode in episodes])


def stored_trim(episode: Episode, kept: tuple[int, int]) -> str:
    """A range of an edited episode's frames, as a trim of its stored ones."""
    (first, end), step = episode.edits.trim or (0, None), episode.edits.step
    start, stop = (first + frame * step for frame in kept)
    return f"{start}:{min(stop, end or len(episode.unedited.table()))}"


def _idle_from(episode: Episode, trim: str) -> int | None:
    """The end of a trim of idle frames, where an export could not tell by itself that the task is over."""
    start, end = map(int, trim.split(":"))
    is_mistaken = cuts_task_short(edited(episode, trim=(start, end))) and not cuts_task_short(episode)
    return end if is_mistaken else None


def loses_its_success(episode: Episode) -> bool:
    """Whether its source claims a success that its trim may no longer show."""
    if not episode.edits.trim:
        return False
    effects = episode.edit_effects()
    return effects.is_cut_short and (episode.row.outcome == SUCCESS or CUT_SHORT in effects.losses)


def _undoing(take: Take | None) -> Row:
    """The edits that its last edit replaced."""
    edits = [event.fields for event in take.events if event.fields.keys() & EDIT_FIELDS] if take else []
    before = {name: value for fields in edits[:-1] for name, value in fields.items()}
    return {name: before.get(name) for name in EDIT_FIELDS if edits and name in edits[-1]}


def _episodes(source: Source, indices: list[int]) -> list[Episode]:
    by_index = {episode.index: episode for episode in source.episodes}
    return [by_index[index] for index in indices]
