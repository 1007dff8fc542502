"""A dataset as it was at a version: today's files of its takes, under what had been decided then."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.catalog.editing import EditedEpisode
from eva_pipeline.catalog.keys import keys_with_previews
from eva_pipeline.catalog.matching import Matcher
from eva_pipeline.catalog.mix import Mix, mixed_row, path_from
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.catalog.versions.version import Version, VersionEpisode
from eva_pipeline.model.decisions import ROW_FIELDS
from eva_pipeline.model.edits import NO_EDITS, Edits
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.info import Info
from eva_pipeline.model.key import EpisodeRef, Match, match_keys
from eva_pipeline.model.source import Source


class PastSource(NamedTuple):
    source: Source
    then: dict[int, VersionEpisode]
    """For each of its episodes."""
    gone: list[VersionEpisode]
    """Those that no dataset has any more as they were."""


class _Candidates:
    """One stored dataset's episodes, each of which can stand for one of the version's."""

    def __init__(self, dataset: Source) -> None:
        self.dataset, self._matcher = dataset, Matcher.of(dataset)
        self._free = {episode.index: episode.unedited for episode in dataset.episodes}

    def take(self, ref: EpisodeRef) -> Episode | None:
        """Of several identical episodes, any will do."""
        found = self._matcher.find(ref)
        for index in (index for index in found.candidates if index in self._free):
            key = self.dataset.keys[index]
            if found.same is None and key.cameras != ref.key.without_previews().cameras:
                [key] = keys_with_previews(self.dataset, [self._free[index]])
            is_same = key.digest and match_keys(ref.key, key) is Match.SAME
            if is_same and set(ref.key.columns) <= set(key.columns):
                return self._free.pop(index)
        return None


def past_source(now: Source, version: Version) -> PastSource:
    datasets = list(_datasets(now, version))
    names = {now.dataset_of(episode).root: episode.origin for episode in now.episodes}
    pools, episodes, then, gone = list(map(_Candidates, datasets)), [], {}, []
    is_mix = version.state["mix"] is not None
    info = Info(version.state["info"]) if is_mix else _with_features_of(now.info, version)
    for each in version.episodes:
        ref = version.ref(each)
        ordered = sorted(pools, key=lambda pool: names.get(pool.dataset.root) != ref.source)
        stored, dataset = next(
            ((own, pool.dataset) for pool in ordered if (own := pool.take(ref))), (None, now)
        )
        edits = _edits(each, stored, version) if stored else None
        if stored is None or edits is None:
            gone.append(each)
            continue
        stored = _as_decided(stored, each)
        if is_mix:
            row = mixed_row(stored.row, edits, ref.source or "", each.episode_index, stored.row.split)
            episode: Episode = EditedEpisode(now.root, info, row, stored, edits, path_from(now.root, dataset))
        elif edits != NO_EDITS:
            episode = EditedEpisode(now.root, info, stored.row, stored, edits)
        else:
            episode = stored
        episodes.append(episode)
        then[episode.index] = each
    unread = [episode.index for episode in now.episodes if episode.index not in then]
    source = replace(now, info=info, episodes=episodes, unread=unread, irregularities=[])
    return PastSource(_as_mix(source, datasets, version) if is_mix else source, then, gone)


def _datasets(now: Source, version: Version) -> Iterator[Source]:
    """A mix may have dropped a source since."""
    yield from now.stored_datasets
    known: set[Path] = {dataset.root.resolve() for dataset in now.stored_datasets}
    for root in version.source_roots(now.root):
        if root not in known:
            with suppress(DatasetError):  # Its episodes are named as gone.
                yield from read_raw(root).stored_datasets


def _with_features_of(info: Info, version: Version) -> Info:
    then = version.state["info"]["features"]
    return info.with_features({name: feature for name, feature in info.features.items() if name in then})


def _edits(episode: VersionEpisode, stored: Episode, version: Version) -> Edits | None:
    """They drop what has been added since. None if a feature is gone, or the frame rate is another."""
    edits, then = episode.edits, Info(version.state["info"])
    kept = {edits.renamed.get(name, name): name for name in stored.info.features if name not in edits.dropped}
    if not kept.keys() >= then.features.keys() or abs(stored.info.fps / edits.step - then.fps) > 1e-6:
        return None
    return replace(
        edits, dropped=(*edits.dropped, *(kept[name] for name in kept if name not in then.features))
    )


def _as_decided(stored: Episode, episode: VersionEpisode) -> Episode:
    state = episode.state
    fields = {name: state["row"].get(name) for name in ROW_FIELDS}
    changes = {name: value for name, value in fields.items() if stored.row.fields.get(name) != value}
    row = replace(
        stored.row.with_fields(changes), edit=episode.decided, split=state["split"], is_doubtful=False
    )
    return replace(stored, row=row)


def _as_mix(source: Source, datasets: list[Source], version: Version) -> Mix:
    renames = {tuple(each.edits.renamed_tasks.items()) for each in source.episodes}
    texts = [text for dataset in datasets for text in dataset.tasks.values()]
    tasks = dict.fromkeys(dict(own).get(text, text) for own in sorted(renames) for text in texts)
    return Mix(
        source.root,
        source.info,
        source.episodes,
        dict(enumerate(tasks)),
        source.side_files,
        wants_retime=version.state["wants_retime"],
        unread=source.unread,
        datasets={dataset.root: replace(dataset, irregularities=[]) for dataset in datasets},
        definition=version.state["mix"],
    )
