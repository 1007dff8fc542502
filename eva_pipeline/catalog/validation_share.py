"""Holds out a share of a mix or a dataset, and keeps each take on its side.

An export that had no validation split fixes no take's side. A larger share is made up from takes that are
not fixed yet. A mix with `format_version = 1` draws its first takes by their source's name and their number.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from eva_pipeline.base import journal
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.base.journal import Journal
from eva_pipeline.catalog.decisions.log import (
    Log,
    LogEntry,
    LoggedChange,
    new_take_id,
    parse_entries,
    time_after,
)
from eva_pipeline.catalog.keys import keys_of, refs_of
from eva_pipeline.catalog.matching import Finder
from eva_pipeline.catalog.versions.log import VersionLog
from eva_pipeline.model import history, layout
from eva_pipeline.model.decisions import SPLIT, VIA_SHARE, Take
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.hold_out import Candidate, choose_held_out
from eva_pipeline.model.key import EpisodeRef
from eva_pipeline.model.row import TRAIN, VAL, Subset
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import subset_of
from eva_pipeline.settings.mix import MixDefinition

Value = TypeVar("Value")

IS_FIXED = "is_fixed"


def with_validation_share(source: Source, mix: MixDefinition, *, keep: bool) -> Source:
    """The mix's own log has where each take has been, so that it moves only if it must."""
    if not mix.validation:
        return with_duplicates_held_out(source, keep=keep)
    paths = [folder / history.LOG for folder in history.history_dirs(source.root)]
    log, finder = Log(parse_entries(Journal.read(paths).lines.values())), Finder.of(source, keep=keep)
    takes: dict[int, Take] = _by_present_index(
        finder, ((take.ref, take) for take in reversed(log.takes.values()))
    )
    before = {index: take.fields for index, take in takes.items()}
    if not log.takes and _is_of_an_earlier_release(source, mix):
        before = {each.index: {SPLIT: _drawn_by_name(each, mix), IS_FIXED: True} for each in source.episodes}
    fixed = {index: own[SPLIT] for index, own in before.items() if own.get(IS_FIXED)}
    fixed |= _by_present_index(finder, VersionLog(source.root).exported_splits())
    fixed |= {
        each.index: each.row.split
        for each in source.episodes
        if _has_own_split(each) or each.row.split != TRAIN
    }
    splits = _splits(source, mix.validation, {n: own[SPLIT] for n, own in before.items()}, fixed)
    moved = [
        each
        for each in source.episodes
        if each.index not in takes or takes[each.index].fields[SPLIT] != splits[each.index]
    ]
    changes = []
    for each, ref in zip(moved, refs_of(source, moved, keys_of(source, moved)), strict=True):
        if ref.key.digest and not _has_own_split(each):
            id = takes[each.index].id if each.index in takes else new_take_id(ref)
            changes.append(LoggedChange(id, ref, before.get(each.index, {}) | {SPLIT: splits[each.index]}))
    if changes and keep:
        with suppress(OSError):
            journal.append(paths[0], [LogEntry(journal.new_id(), time_after(log.latest), changes).to_line()])
    return _with_splits(source, splits)


def exported_splits(source: Source) -> dict[int, str]:
    """Of the episodes that have been exported with a validation split."""
    return _by_present_index(Finder.of(source), VersionLog(source.root).exported_splits())


def share_of(source: Source, episodes: list[Episode], share: float) -> dict[int, str]:
    """The splits that give those episodes the share. Only an earlier share's unexported choice may change."""
    fixed, before = exported_splits(source), {}
    for each in source.episodes:
        event = next(reversed(source.decided(each).about(SPLIT)), None)
        if event and event.via == VIA_SHARE and SPLIT in each.row.edit:
            before[each.index] = each.row.split
        elif SPLIT in each.row.edit or each.row.split != TRAIN:
            fixed[each.index] = each.row.split
    chosen = {each.index for each in episodes}
    fixed |= {each.index: each.row.split for each in source.episodes if each.index not in chosen}
    splits = _splits(source, share, before, fixed, counted=chosen)
    return {index: splits[index] for index in chosen}


def with_duplicates_held_out(source: Source, *, keep: bool) -> Source:
    """A copy of a held-out take is held out too, unless someone has said otherwise."""
    is_all_training = all(row.split == TRAIN for row in source.rows)
    if source.unread or is_all_training or all(map(_has_own_split, source.episodes)):
        return source
    keys = dict(zip(source.episodes, keys_of(source, source.episodes, keep=keep), strict=True))
    held_out = {
        key.digest: each.row.split for each, key in keys.items() if key.motion and each.row.split != TRAIN
    }
    copies = {
        each.index: held_out[key.digest]
        for each, key in keys.items()
        if key.digest in held_out and each.row.split == TRAIN and not _has_own_split(each)
    }
    return _with_splits(source, copies)


def _splits(
    source: Source,
    share: float,
    before: dict[int, str],
    fixed: dict[int, str],
    counted: Collection[int] | None = None,
) -> dict[int, str]:
    episodes, sides = source.episodes, before | fixed
    candidates = [
        Candidate(
            each.index,
            key,
            tuple(each.row.tasks),
            _is_accepted(each) and (counted is None or each.index in counted),
            sides[each.index] != TRAIN if each.index in sides else None,
            each.index in fixed,
            _cut_from(each.unedited),
        )
        for each, key in zip(episodes, keys_of(source, episodes), strict=True)
    ]
    held_out = choose_held_out(candidates, share)
    return {each.index: VAL if each.index in held_out else TRAIN for each in episodes} | fixed


def _cut_from(stored: Episode) -> tuple[object, ...] | None:
    row = stored.row.fields
    for prefix in ("original_", "source_"):
        if f"{prefix}frames" in row:
            index = row.get(f"{prefix}episode_index", stored.index)
            return stored.root, str(row.get(f"{prefix}dataset")), str(index)
    return None


def _by_present_index(finder: Finder, values: Iterable[tuple[EpisodeRef, Value]]) -> dict[int, Value]:
    """By today's numbers. The first of several counts, and a sure match outranks a doubtful one."""
    sure, doubtful = dict[int, Value](), dict[int, Value]()
    for ref, value in values:
        found = finder.find(ref)
        for index in found.candidates:
            (doubtful if found.same is None else sure).setdefault(index, value)
    return doubtful | sure


def _with_splits(source: Source, splits: dict[int, str]) -> Source:
    episodes = [
        each
        if splits.get(each.index, each.row.split) == each.row.split
        else each.with_row(replace(each.row, split=splits[each.index]))
        for each in source.episodes
    ]
    return replace(source, episodes=episodes)


def _has_own_split(episode: Episode) -> bool:
    return SPLIT in episode.row.edit or bool(episode.unedited.info.split_ranges())


def _is_accepted(episode: Episode) -> bool:
    with suppress(DatasetError):  # The rules name a mistyped verdict.
        return subset_of(episode.row) is Subset.ACCEPTED and not episode.row.non_finite
    return False


def _is_of_an_earlier_release(source: Source, mix: MixDefinition) -> bool:
    """A file that states no version is, if it was exported before there were versions."""
    if "format_version" in mix.model_fields_set:
        return mix.format_version == 1
    exports = layout.export_root(source.root).glob(f"*/{layout.PAIR_RECORD}")
    return not VersionLog(source.root).lines and any(exports)


def _drawn_by_name(episode: Episode, mix: MixDefinition) -> str:
    seed = [episode.origin, episode.row.fields.get("take_id", episode.source_index)]
    return VAL if int(value_sha256(seed)[:8], 16) / 16**8 < mix.validation else TRAIN
