"""Adds a change to the log, whole or not at all, even if it spans several of a mix's sources."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from eva_pipeline.base import journal, wording
from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.journal import Journal
from eva_pipeline.catalog.decisions import row_files
from eva_pipeline.catalog.decisions.adopting import note_rows_as_adopted, review_digest
from eva_pipeline.catalog.decisions.applying import with_decided
from eva_pipeline.catalog.decisions.changes import Change, checked_text
from eva_pipeline.catalog.decisions.log import LogEntry, LoggedChange, new_take_id, time_after, with_change
from eva_pipeline.catalog.keys import keys_with_previews, refs_of
from eva_pipeline.catalog.mix import Mix
from eva_pipeline.catalog.snapshot import metadata_stamp, read_locked
from eva_pipeline.model import history, layout, transaction
from eva_pipeline.model.decisions import NOTE, ROW_FIELDS, Event, is_edit
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.source import Source


class Update(NamedTuple):
    episode: Episode
    fields: Row
    by: str | None = None
    is_guess: bool = False
    """Whether it is in doubt that this is the episode that was meant."""


def save_changes(
    source: Source, changes: Sequence[Change], reviewer: str | None = None, via: str | None = None
) -> Source:
    """Hold the source's lock. Returns it as it then stands."""
    wanted = {change.index for change in changes}
    episodes = {episode.index: episode for episode in source.episodes if episode.index in wanted}
    if unknown := wanted - episodes.keys():
        known = wording.name_episodes(each.index for each in source.episodes) if source.episodes else "none"
        raise DatasetError(f"{source.name} has no {wording.name_episodes(unknown)}. It has {known}.")
    fields: dict[int, Row] = defaultdict(dict)
    with batch():
        for change in changes:
            fields[change.index] |= change.fields(episodes[change.index])
    return save(source, [Update(episodes[index], own, reviewer) for index, own in fields.items() if own], via)


def save(source: Source, updates: Sequence[Update], via: str | None = None) -> Source:
    """The same, for fields as the log holds them."""
    if not updates:
        return source
    for name in {update.by for update in updates if update.by}:
        checked_text("reviewer's name", name)
    by_dataset = by_key((source.dataset_of(update.episode).root, update) for update in updates)
    datasets = [dataset for dataset in source.stored_datasets if dataset.root in by_dataset]
    id, at = journal.new_id(), time_after(max(dataset.decisions.latest for dataset in datasets))
    try:
        parts = [
            _prepare(dataset, by_dataset[dataset.root], LogEntry(id, at, [], via)) for dataset in datasets
        ]
        transaction.commit(id, [update for _, update in parts])
    except OSError as error:
        raise DatasetError(
            f"The change to {source.name} could not be saved: {error.strerror or error}."
        ) from error
    for dataset in datasets:
        note_rows_as_adopted(dataset.root)
    if any(_affects_more(source, update) for update in updates):
        only = [update.episode.index for update in updates] if source.unread else None
        return read_locked(source.root, only)
    for dataset, (entry, _) in zip(datasets, parts, strict=True):
        _add_to_decisions(dataset, entry)
    return _with_updates(source, updates)


def _affects_more(source: Source, update: Update) -> bool:
    """Whether the dataset must be read again, to know all that follows from it."""
    if update.is_guess or "split" in update.fields:
        return True
    return isinstance(source, Mix) and bool(
        source.definition["validation"] or source.definition.get("where") or any(map(is_edit, update.fields))
    )


def _prepare(dataset: Source, updates: list[Update], entry: LogEntry) -> tuple[LogEntry, transaction.Update]:
    root = dataset.root
    if layout.is_published(root):
        raise DatasetError(f"{root} is an export, so its episodes cannot be changed.")
    files, reviews = dict[str, bytes](), dict[int, Row]()
    if dataset.has_editable_rows and not dataset.has_lost_list and history.is_writable(root):
        sure = [update for update in updates if not update.is_guess]
        rows: dict[int, tuple[EpisodeRow, Row]] = {}
        for episode, fields, _, _ in sure:
            rows.setdefault(episode.source_index, (episode.row, {}))[1].update(_row_fields(fields))
        files, reviews = row_files.with_changes(root, rows)
    stored = [update.episode.unedited for update in updates]
    refs, changes = refs_of(dataset, stored, keys_with_previews(dataset, stored)), []
    for update, ref in zip(updates, refs, strict=True):
        take = dataset.decisions.of(ref.episode_index).take
        id = journal.new_id() if update.is_guess else take.id if take else new_take_id(ref)
        review = review_digest(reviews.get(ref.episode_index, {}))
        changes.append(LoggedChange(id, ref, update.fields, update.by, update.is_guess, review))
    entry = entry._replace(changes=changes)
    copies = history.writable_log_copies(root)
    if len({path.stat().st_size if path.exists() else 0 for path in copies}) > 1:
        Journal.read(history.log_copies(root)).repair(copies)
    return entry, transaction.Update(root, entry.to_line(), files)


def _row_fields(fields: Row) -> Row:
    return {name: value for name, value in fields.items() if name in ROW_FIELDS}


def _add_to_decisions(dataset: Source, entry: LogEntry) -> None:
    decisions = dataset.decisions
    for change in entry.changes:
        decided = decisions.of(index := change.ref.episode_index)
        event = Event(entry.at, change.by, entry.via, change.fields)
        decisions.by_episode[index] = decided._replace(take=with_change(decided.take, event, change))
    decisions.latest = entry.at


def _with_updates(source: Source, updates: Sequence[Update]) -> Source:
    """Without reading the dataset again."""
    changed: dict[int, Episode] = {}
    splits = {dataset.root: dataset.info.split_ranges() for dataset in source.stored_datasets}
    for episode, fields, _, _ in updates:
        stored = episode.unedited
        row = stored.row.with_fields(_row_fields(fields))  # It may have had a typo.
        now = with_decided(stored.with_row(row), source.decided(episode), splits[stored.root])
        if episode.origin:
            mixed = episode.row.with_fields(
                {name: now.row.fields.get(name) for name in ROW_FIELDS} | {NOTE: now.row.note or None}
            )
            now = replace(episode, row=replace(mixed, is_doubtful=now.row.is_doubtful))
        changed[episode.index] = now.with_row(replace(now.row, id=episode.row.id))
    episodes = [changed.get(episode.row.index, episode) for episode in source.episodes]
    return replace(source, episodes=episodes, stamp=metadata_stamp(source.root))
