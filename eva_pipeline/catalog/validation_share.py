"""Holds out a mix's share for validation.

Each take draws a number from its key, and is held out if that is under the share. The mix's own log keeps the
number, so neither other episodes, nor a source's name, nor a rewritten column ever moves the take across.
"""

from contextlib import suppress
from dataclasses import replace

from eva_pipeline.base import journal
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
from eva_pipeline.model import history
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.source import Source
from eva_pipeline.settings.mix import MixDefinition

DRAW = "validation_draw"


def with_validation_share(source: Source, mix: MixDefinition, *, keep: bool) -> Source:
    if not mix.validation:
        return source
    draws = _draws(source, mix, keep=keep)
    episodes = [
        replace(episode, row=replace(episode.row, split="val"))
        if draws[episode.index] < mix.validation and not _has_own_split(episode)
        else episode
        for episode in source.episodes
    ]
    return replace(source, episodes=episodes)


def _has_own_split(episode: Episode) -> bool:
    return "split" in episode.row.edit or bool(episode.unedited.info.split_ranges())


def _draws(source: Source, mix: MixDefinition, *, keep: bool) -> dict[int, float]:
    paths = [folder / history.LOG for folder in history.history_dirs(source.root)]
    log, finder = Log(parse_entries(Journal.read(paths).lines.values())), Finder.of(source, keep=keep)
    sure, doubtful = {}, {}
    for take in reversed(log.takes.values()):  # The first draw of a take outranks any later one.
        found = finder.find(take.ref)
        if found.same is None:
            doubtful[found.doubtful] = take.fields[DRAW]
        else:
            sure[found.same] = take.fields[DRAW]
    draws = {index: draw for indices, draw in doubtful.items() for index in indices} | sure
    new = [episode for episode in source.episodes if episode.index not in sure]
    changes = []
    for episode, ref in zip(new, refs_of(source, new, keys_of(source, new, keep=keep)), strict=True):
        # Version 1 drew by name and number. What it has drawn stays on its side.
        by_name = [episode.origin, episode.row.fields.get("take_id", episode.source_index)]
        seed = by_name if mix.format_version == 1 and not log.takes else ref.key.digest
        draws.setdefault(episode.index, int(value_sha256(seed)[:8], 16) / 16**8)
        if ref.key.digest:
            changes.append(LoggedChange(new_take_id(ref), ref, {DRAW: draws[episode.index]}))
    if changes and keep:
        with suppress(OSError):
            journal.append(paths[0], [LogEntry(journal.new_id(), time_after(log.latest), changes).to_line()])
    return draws
