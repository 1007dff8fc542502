"""Enters a pair into the log of versions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.fingerprint import file_sha256
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.keys import queue_previews
from eva_pipeline.catalog.versions.log import VersionLog
from eva_pipeline.catalog.versions.version import Version, VersionEpisode, dataset_state, episode_state
from eva_pipeline.export.ownership import why_not_ours
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import Record
from eva_pipeline.formats.listing import read_rows
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model import layout
from eva_pipeline.model.decisions import RANGE_TASKS, TASK
from eva_pipeline.model.edits import NO_EDITS
from eva_pipeline.model.key import EpisodeKey
from eva_pipeline.model.row import Subset
from eva_pipeline.model.source import Source


def queue_keys(source: Source, indices: set[int], workers: Workers) -> Callable[[], dict[int, EpisodeKey]]:
    """Have those episodes' keys read as a version needs them. The function returned waits for them."""
    episodes = [episode for episode in source.episodes if episode.index in indices]
    stage = queue_previews(source, episodes, workers, for_version=True, keep=True)
    return lambda: {episode.index: key for episode, key in zip(episodes, stage.results(), strict=True)}


def version_of(record: Record, folder: Path, source: Source, keys: dict[int, EpisodeKey]) -> Version:
    """From a pair and its source. An episode whose files have changed since has no key."""
    decided = {episode.index: episode.row.edit for episode in source.episodes if episode.index in keys}
    episodes = []
    for part, recorded in record.parts.items():
        # A version has one entry for a take, however many ranges it has.
        for index, ranges in groupby(
            zip(recorded, read_rows(folder / part), strict=True), lambda pair: pair[0].index
        ):
            own_records, rows = zip(*ranges, strict=True)
            then, frames = own_records[0], sum(each.length for each in own_records)
            labels = decided.get(index, {}).items()
            edit = {name: value for name, value in labels if name not in (TASK, RANGE_TASKS)}
            fields = rows[-1].fields | (
                {"tasks": [text for row in rows for text in row.tasks]} if rows[1:] else {}
            )
            row = replace(rows[-1], fields=fields, split=then.split, edit=edit)
            origin, source_index = then.origin or (None, index)
            key = keys.get(index, EpisodeKey(then.length))
            state = episode_state(key, row, then.edits or NO_EDITS, part.subset, frames, origin)
            episodes.append(VersionEpisode(index, source_index, state))
    episodes.sort(key=lambda episode: episode.episode_index)
    return Version(record.version_id, dataset_state(source, record.made_with), episodes)


def add_version(log: VersionLog, version: Version, record: Record) -> None:
    log.add(version, record.format, record.subsets[Subset.ACCEPTED].manifest_sha256, record.exported_at)


def complete_log(source: Source, workers: Workers | None = None) -> VersionLog:
    """With the published pairs that it lacks: those of an earlier release, or all if the log was lost."""
    log = VersionLog(source.root)
    for pair in (Pair(source.root, name) for name in FORMATS):
        manifest = pair.path / Subset.ACCEPTED / layout.MANIFEST
        with suppress(OSError, DatasetError, ValueError):  # A damaged pair is made anew, and entered then.
            if log.has(file_sha256(manifest)) or why_not_ours(pair.path, pair.raw):
                continue
            if (record := pair.record()) and not log.has(record.subsets[Subset.ACCEPTED].manifest_sha256):
                wait_for_keys = queue_keys(source, _unchanged(record, source), workers or Workers(1))
                add_version(log, version_of(record, pair.path, source, wait_for_keys()), record)
    return log


def _unchanged(record: Record, source: Source) -> set[int]:
    """The exported episodes whose content still lies under their numbers. The files may have new names."""
    episodes, unchanged = {episode.index: episode for episode in source.episodes}, set()
    matches = cache(lambda fingerprint, file: fingerprint.matches(source.root / file))
    for then in record.episodes:
        now = episodes.get(then.index)
        files = now.files if now and now.spans == then.spans else []
        kept = [file for file in files if any(matches(each, file) for each in then.files.values())]
        if 0 < len(kept) == len(files) == len(then.files):
            unchanged.add(then.index)
    return unchanged
