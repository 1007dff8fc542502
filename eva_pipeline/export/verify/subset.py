"""The points of the checklist that are about one subset."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Self, cast

import numpy as np

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Stage, Workers
from eva_pipeline.export.table_statistics import Block
from eva_pipeline.export.verify import metadata, statistics
from eva_pipeline.export.verify.checklist import Checklist
from eva_pipeline.export.verify.comparisons import Comparisons
from eva_pipeline.export.verify.episode import EpisodeCheck
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.export.verify.modality import modality_faults
from eva_pipeline.export.verify.report import Point
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.export.verify.side_files import side_file_faults
from eva_pipeline.export.verify.statistics import Measured
from eva_pipeline.formats.registry import FORMATS, load_format
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import merged
from eva_pipeline.model.format import Fidelity
from eva_pipeline.model.info import Info
from eva_pipeline.model.manifest import Audit
from eva_pipeline.model.meanings.subtask_index import read_subtasks
from eva_pipeline.model.modality import MODALITY
from eva_pipeline.model.plan import PlannedDataset
from eva_pipeline.model.row import Subset
from eva_pipeline.model.source import Source

AGAINST_SOURCE = (Point.VALUES, Point.METADATA, Point.PACKETS, Point.PICTURES)
CONTENT = (Point.TOTALS, Point.LAYOUT, Point.READ_BACK, Point.STATISTICS, Point.TRAINABLE, *AGAINST_SOURCE)
SAMPLED_EPISODES = 4


@dataclass
class SubsetCheck:
    root: Path
    source: Source
    originals: Sequence[Original | None]
    """Each episode has one of these, of `numbers` in the source, and of `splits`."""
    numbers: Sequence[int]
    splits: Sequence[str]
    audit: Audit
    expected: Expectations
    workers: Workers
    passed: Collection[str] = ()
    """The `Comparisons` that need not be made again. Naming them takes the `plan`."""
    plan: PlannedDataset | None = None
    checklist: Checklist = field(default_factory=Checklist)
    measured: Measured = field(default_factory=Measured)

    def start(self) -> Self:
        """Queue its episodes, so that the workers have them while another subset is finished."""
        self.queued: Stage[tuple[Checklist, Measured]] | None = None
        try:
            self._open()
        except DatasetError as error:
            self.checklist.fail(Point.LAYOUT, self.root.name, [str(error)])
            self.checklist.skip(CONTENT, f"{self.root.name}, whose metadata cannot be used")
        else:
            self._queue_episodes()
        return self

    def finish(self) -> Checklist:
        checklist, name = self.checklist, self.root.name
        if self.queued is None:
            return checklist
        written, audit = self.written, self.audit
        checklist.fail(Point.LAYOUT, name, _layout_faults(written, self.expected))
        checklist.fail(Point.TOTALS, f"{name}/{layout.INFO}", _total_faults(written, audit))
        checklist.fail(Point.TOTALS, f"{name}/{layout.INFO}", metadata.split_faults(written, self.splits))
        checklist.checked[Point.TOTALS] += 1
        self.queued.for_each(self._take)
        if unread := len(self.originals) - len(self.sound):
            checklist.skip(CONTENT, f"{unread} of the episodes of {name}, whose checksums failed")
            checklist.obstacles.clear()
            return checklist
        self._check_statistics()
        self._check_metadata()
        # An obstacle must be named again in each export, so an episode that has one is always read.
        checklist.comparisons = self.comparisons.without(self._name_obstacles())
        return checklist

    def _open(self) -> None:
        format, root, originals = load_format(self.expected.format), self.root, self.originals
        self.fidelity = format.fidelity(self.source.info, self.expected.options)
        if not self.fidelity.is_lerobot:
            self.expected = replace(self.expected, relative_actions=None)
        self.written = written = format.open_source(root, Info.read(root))
        self.starts = [0, *accumulate(_lengths(written, len(originals)))]
        self.bounds, self.subtasks = statistics.quantile_bounds(written), read_subtasks(root, written.info)
        # A parser can crash on a file that is known to be damaged, and has nothing to add about it.
        damaged, listed = self.audit.faults().keys(), self.audit.listed
        self.sound = {each.index for each in written.episodes if damaged.isdisjoint(each.files) and listed}
        rules = replace(self.expected, deep=False, options=self.expected.options.shaping)
        self.comparisons = Comparisons(written, self.source, self.audit, [rules, self.subtasks])
        for block in Block.each_of(self.plan, self.expected.relative_actions) if self.plan else ():
            self.comparisons.add(block, originals, self.starts)

    def _queue_episodes(self) -> None:
        written, comparisons, sound = self.written, self.comparisons, self.sound
        unchanged = (block for name, block in comparisons.of_blocks.items() if name in self.passed)
        self._trust([block for block in unchanged if sound.issuperset(block.indices)])
        unread = sorted(sound - self.measured.each.keys())
        sampled = {unread[int(at)] for at in np.linspace(0, len(unread) - 1, SAMPLED_EPISODES) if unread}
        trusted = {n for n in unread if comparisons.of_pictures.get(n) in self.passed}
        check = partial(EpisodeCheck, written.tasks, self.subtasks, self.bounds, self.fidelity, self.expected)
        checks = [
            check(written.episodes[n], self.starts[n], self.originals[n], n in sampled, n in trusted)
            for n in sorted(unread, key=lambda n: n not in sampled)  # The slowest must not come last.
        ]
        self.queued = self.workers.queue(f"Verifying {self.root.name}", EpisodeCheck.run, checks)

    def _take(self, result: tuple[Checklist, Measured]) -> None:
        self.checklist.merge(result[0])
        self.measured.merge(result[1])

    def _trust(self, blocks: Sequence[Block]) -> None:
        info, recall = self.written.info, partial(Measured.of_block, self.bounds)
        self.workers.queue("Recalling statistics", recall, blocks).for_each(self.measured.merge)
        for episode in (episode for block in blocks for episode in block.episodes):
            original = cast(Original, self.originals[episode.index])
            cameras = statistics.of_cameras(original, episode.cameras, info, decode=False)
            self.measured.each[episode.index] |= cameras
            self.checklist.on_trust.update(_points_of_an_episode(original, self.fidelity, info))

    def _check_statistics(self) -> None:
        written, measured, checklist = self.written, self.measured, self.checklist
        if self.expected.is_of_first_release:
            faults = statistics.first_release_faults(written, measured, checklist)
            checklist.skip(
                [Point.STATISTICS], "the quantiles and the cameras' statistics of an earlier release"
            )
        else:
            widens = self.expected.carries_meaning
            faults = statistics.statistics_faults(written, measured, self.fidelity, checklist, widens=widens)
        checklist.fail(Point.STATISTICS, f"{written.root.name}/{layout.STATS}", faults)

    def _check_metadata(self) -> None:
        written, source, expected, checklist = self.written, self.source, self.expected, self.checklist
        unchanged, name, fidelity = list(filter(None, self.originals)), written.root.name, self.fidelity
        if expected.is_of_first_release or not all(self.originals) or expected.has_other_description:
            why = (
                "an earlier release wrote" if expected.is_of_first_release else "the source has moved on from"
            )
            checklist.skip([Point.METADATA], f"the metadata of {name}, which {why}")
            return
        fail = partial(checklist.fail, Point.METADATA)
        fail(f"{name}/{layout.INFO}", metadata.info_faults(written, source, unchanged, fidelity, expected))
        fail(f"{name}/{layout.TASKS}", metadata.task_faults(written, source, unchanged))
        fail(name, side_file_faults(written, source, unchanged, fidelity, expected))
        if fidelity.has_modality:
            fail(f"{name}/{MODALITY}", modality_faults(written, source))
        checklist.checked[Point.METADATA] += 1

    def _name_obstacles(self) -> set[int]:
        """Returns the written episodes that have any."""
        checklist, numbers = self.checklist, self.numbers
        if not self.fidelity.is_lerobot:
            checklist.skip([Point.TRAINABLE], "LeRobot does not read this format")
            return set()
        subset = Subset.REJECTED if self.written.root.name == Subset.REJECTED else Subset.ACCEPTED
        # NaN is what some episodes are rejected for, and an import leaves it to the export.
        may_hold_nan = subset is Subset.REJECTED or self.expected.is_import
        found = [each for each in checklist.obstacles if not (may_hold_nan and each.code is Code.NON_FINITE)]
        checklist.obstacles = [
            replace(obstacle, subset=subset, episodes=tuple(numbers[n] for n in sorted(obstacle.episodes)))
            for obstacle in merged(found)
        ]
        checklist.faults[Point.TRAINABLE] += (f"{each}. {each.remedy}" for each in checklist.obstacles)
        return {index for each in found for index in each.episodes}


def _points_of_an_episode(original: Original, fidelity: Fidelity, info: Info) -> Iterator[Point]:
    yield from (Point.LAYOUT, Point.READ_BACK, Point.VALUES)
    if original.packet_digests:
        yield Point.PACKETS
    if info.cameras:
        yield Point.PICTURES
    if fidelity.is_lerobot:
        yield Point.TRAINABLE


def _lengths(written: Source, episodes: int) -> list[int]:
    if [row.index for row in written.rows] != list(range(episodes)):
        raise DatasetError(f"{written.list_file} does not number {episodes} episodes from 0")
    lengths = [row.length or 0 for row in written.rows]
    if not all(lengths):
        raise DatasetError(f"{written.list_file}: episode {lengths.index(0)} has no length")
    return lengths


def _layout_faults(written: Source, expected: Expectations) -> Iterator[str]:
    yield from map(str, written.findings(strict=True))
    stated = written.info.fields.get("codebase_version"), written.info.fields.get("dataset_format")
    if stated != (FORMATS[expected.format].versions[-1], None if expected.is_import else expected.format):
        yield f"{layout.INFO} does not name the format {expected.format}"
    has_all_tasks = expected.is_import or list(written.tasks) == list(range(len(written.tasks)))
    if written.has_lost_list or not has_all_tasks:
        yield "its episodes or tasks are not listed from 0"


def _total_faults(written: Source, audit: Audit) -> Iterator[str]:
    """Each episode's length has been held against its files, so the sums can come from the rows."""
    stated = written.info.fields
    real = written.info.totals(
        episodes=len(written.episodes),
        frames=sum(row.length or 0 for row in written.rows),
        tasks=len(written.tasks),
        videos=sum(len(episode.videos) for episode in written.episodes),
    )
    del real["splits"]
    for name, value in real.items():
        if stated.get(name, value if name in ("total_chunks", "total_videos") else None) != value:
            yield f"{name} is {stated.get(name)}, but the files give {value}"
    used = {file for episode in written.episodes for file in episode.files}
    suffix = Path(stated.get("data_path") or "").suffix
    for file in audit.listed:
        is_data = file.startswith(("data/", "videos/")) or ("/" not in file and Path(file).suffix == suffix)
        if is_data and file not in used:
            yield f"{file} belongs to no episode"
