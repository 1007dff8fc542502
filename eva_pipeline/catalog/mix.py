"""A mix as a source: its sources' episodes in order, each with the mix's edits added to its own."""

import os
import posixpath
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.catalog.editing import EditedEpisode
from eva_pipeline.catalog.mix_features import mixed_edits, mixed_info, require_known_names, robot_type
from eva_pipeline.catalog.mix_units import conversions, unit_differences
from eva_pipeline.catalog.rules import duplicate_findings
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.edits import Edits
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.subtask_index import SUBTASK_INDEX
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.side_files import SideFiles, unlisted_findings
from eva_pipeline.model.source import Source
from eva_pipeline.settings.mix import MixDefinition


class Alike(NamedTuple):
    """Columns or channels that a mix has declared to have one unit in all of its datasets."""

    roots: set[Path]
    names: list[str]


@dataclass(frozen=True)
class Mix(Source):
    stated_totals = ()

    datasets: dict[Path, Source] = field(default_factory=dict)
    """The datasets that store its episodes, even through another mix."""
    definition: Row = field(default_factory=dict)
    alike: Sequence[Alike] | None = None
    """Its own and its inner mixes'. None if its sources are known to fit together."""
    filtered_out: Sequence[Episode] = ()

    @property
    def unfiltered(self) -> Source:
        episodes = sorted([*self.episodes, *self.filtered_out], key=lambda episode: episode.index)
        return replace(self, episodes=episodes, filtered_out=()) if self.filtered_out else self

    @property
    def description(self) -> object:
        of_datasets = [dataset.description for dataset in self.datasets.values()]
        return [super().description, self.definition, of_datasets]

    def dataset_of(self, episode: Episode) -> Source:
        return self.datasets[episode.unedited.root]

    @property
    def stored_datasets(self) -> list[Source]:
        return list(self.datasets.values())

    @property
    def statistics_files(self) -> list[str]:
        return [
            path_from(self.root, dataset, file)
            for dataset in self.datasets.values()
            for file in dataset.statistics_files
        ]

    def stated_statistics(self, features: Collection[str] | None = None) -> Iterator[tuple[int, Row]]:
        for dataset in self.datasets.values():
            own = self._episodes_of(dataset)
            for index, stated in dataset.stated_statistics(dataset.info.cameras):
                if episode := own.get(index):
                    cameras = {key: stated.get(episode.edits.stored_name(key)) for key in self.info.cameras}
                    yield episode.index, cameras

    def differences(self) -> Iterator[str]:
        """Where its sources seem not to fit together, though they have the same features."""
        if self.alike is None:
            return
        episodes = by_key((episode.origin or "", episode) for episode in self.episodes)
        datasets = {name: self.dataset_of(own[0]) for name, own in episodes.items()}
        alike = {
            (first, second): {
                name
                for each in self.alike
                if {datasets[first].root, datasets[second].root} <= each.roots
                for name in each.names
            }
            for first, second in combinations(datasets, 2)
        }
        yield from unit_differences(episodes, self.info, alike)
        robots = {name: own for name, dataset in datasets.items() if (own := robot_type(dataset.info))}
        if len(set(robots.values())) > 1 and not robot_type(self.info):
            listed = ", ".join(f"{name} is of {robot!r}" for name, robot in robots.items())
            yield f'the sources name different robots: {listed}. Give the mix one, as in robot_type = "NAME"'

    def findings(self, *, strict: bool = False) -> Iterator[Finding]:
        yield from self.irregularities
        yield from (Finding(Code.SOURCES_DIFFER, layout.MIX, detail) for detail in self.differences())
        for dataset in self.datasets.values():
            own = self._episodes_of(dataset)
            files = (file for episode in dataset.episodes for file in episode.files)
            found = [*dataset.findings(), *unlisted_findings(dataset.root, files)]
            found += duplicate_findings(dataset)
            if dataset.has_lost_list:
                found.append(Finding(Code.MISSING_FILE, dataset.list_file, "the list of episodes is lost"))
            for finding in found:
                episodes = tuple(own[index].index for index in finding.episodes if index in own)
                if finding.episodes and not episodes:
                    continue
                yield replace(finding, place=path_from(self.root, dataset, finding.place), episodes=episodes)

    def _episodes_of(self, dataset: Source) -> dict[int, Episode]:
        return {each.source_index: each for each in self.episodes if each.unedited.root == dataset.root}


def mix_of(root: Path, mix: MixDefinition, sources: list[Source]) -> Mix:
    names = [source.name for source in sources]
    members = dict(zip(names if len(set(names)) == len(names) else mix.sources, sources, strict=True))
    require_known_names(mix, members)
    info, episodes, count = mixed_info(mix, members), list[Episode](), 0
    subtasks = list(dict.fromkeys(text for source in sources for text in source.side_files.subtasks.values()))
    _require_subtask_texts(info, members)
    filtered_out: list[Episode] = []
    for (name, member), path in zip(members.items(), mix.sources, strict=True):
        converted = list(conversions(mix, (name, path, member.name), member.info))
        renumbered = {
            dataset.root: {
                old: subtasks.index(text)
                for old, text in dataset.side_files.subtasks.items()
                if subtasks.index(text) != old
            }
            for dataset in member.stored_datasets
        }
        chosen = {episode.index for episode in member.episodes}
        folders = {dataset.root: path_from(root, dataset) for dataset in member.stored_datasets}
        unread = sorted(member.unread)
        for position, episode in enumerate(member.unfiltered.episodes):
            stored, edits = episode.unedited, mixed_edits(mix, member.info, episode.edits, converted)
            edits = replace(edits, renumbered_subtasks=renumbered[stored.root])
            index = count + position + bisect_left(unread, episode.index)
            row = mixed_row(stored.row, edits, episode.origin or name, index, episode.row.split)
            mixed = EditedEpisode(root, info, row, stored, edits, folders[stored.root])
            (episodes if episode.index in chosen else filtered_out).append(mixed)
        count += member.unfiltered.episode_count
    texts = dict.fromkeys(mix.tasks.get(text, text) for source in sources for text in source.tasks.values())
    datasets = {dataset.root: dataset for source in sources for dataset in source.stored_datasets}
    inner = [source for source in sources if isinstance(source, Mix)]
    return Mix(
        root,
        Info(info.fields | {"splits": {"train": f"0:{len(episodes)}"}}),
        episodes,
        dict(enumerate(texts)),
        replace(
            _side_files(root, members),
            subtasks=dict(enumerate(subtasks)) if SUBTASK_INDEX in info.features else {},
        ),
        unread=sorted(set(range(count)) - {episode.index for episode in (*episodes, *filtered_out)}),
        wants_retime=mix.retime or any(source.wants_retime for source in sources),
        irregularities=[finding for each in inner for finding in each.irregularities],
        filtered_out=filtered_out,
        datasets=datasets,
        definition=mix.to_json() | {"inner": [each.definition for each in inner]},
        alike=[Alike(set(datasets), mix.alike), *(own for each in inner for own in each.alike or ())],
    )


def _require_subtask_texts(info: Info, members: dict[str, Source]) -> None:
    """Numbers without texts would be taken for another source's."""
    lacking = [name for name, member in members.items() if not member.side_files.subtasks]
    if SUBTASK_INDEX in info.features and 0 < len(lacking) < len(members):
        raise SettingsError(
            f"{lacking[0]} has {SUBTASK_INDEX} but no {layout.SUBTASKS}, unlike another source. "
            f'Restore that file, or give drop = ["{SUBTASK_INDEX}"].'
        )


def path_from(root: Path, dataset: Source, file: str = "") -> str:
    return posixpath.join(os.path.relpath(dataset.root.resolve(), root.resolve()), file)


def mixed_row(stored: EpisodeRow, edits: Edits, origin: str, index: int, split: str) -> EpisodeRow:
    fields = stored.fields | {"episode_index": index, "source_dataset": origin}
    if own := stored.stated_tasks:
        fields["tasks"] = list(dict.fromkeys(edits.renamed_tasks.get(text, text) for text in own))
    if isinstance(listed := fields.get("video_keys"), list):
        kept = (key for key in map(str, listed) if key not in edits.dropped)
        fields["video_keys"] = [edits.renamed.get(key, key) for key in kept]
    return replace(
        stored, index=index, fields=fields, split=split, non_finite="", renamed_tasks=edits.renamed_tasks
    )


def _side_files(root: Path, members: dict[str, Source]) -> SideFiles:
    """A source's card and licence describe that source, so they go into a folder with its name."""
    found = SideFiles()
    for number, member in enumerate(members.values()):
        folder = f"meta/sources/{number}-{layout.dataset_name(member.root)}"
        for file, copy in member.side_files.whole.items():
            found.whole[path_from(root, member, file)] = f"{folder}/{copy}"
        found.per_episode.update(member.side_files.per_episode)
        found.left_out.extend(path_from(root, member, file) for file in member.side_files.left_out)
    return found
