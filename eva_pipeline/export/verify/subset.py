"""The points of the checklist that are about one subset."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import cast

import numpy as np

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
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


def check_subset(
    root: Path,
    source: Source,
    originals: Sequence[Original | None],
    numbers: Sequence[int],
    splits: Sequence[str],
    audit: Audit,
    expected: Expectations,
    workers: Workers,
    passed: Collection[str] = (),
    plan: PlannedDataset | None = None,
) -> Checklist:
    """Each episode has one of `originals`, of `numbers` in the source, and of `splits`.

    `passed` has the `Comparisons` that need not be made again. To skip tables takes their `plan` too.
    """
    checklist = Checklist()
    try:
        subset = WrittenSubset(root, source, originals, audit, expected, plan, checklist)
    except DatasetError as error:
        checklist.fail(Point.LAYOUT, root.name, [str(error)])
        checklist.skip(CONTENT, f"{root.name}, whose metadata cannot be used")
        return checklist
    checklist.fail(Point.LAYOUT, root.name, _layout_faults(subset.written, expected))
    checklist.fail(Point.TOTALS, f"{root.name}/{layout.INFO}", _total_faults(subset.written, audit))
    checklist.fail(Point.TOTALS, f"{root.name}/{layout.INFO}", metadata.split_faults(subset.written, splits))
    checklist.checked[Point.TOTALS] += 1
    subset.check_episodes(passed, workers)
    if unread := len(originals) - len(subset.sound):
        checklist.skip(CONTENT, f"{unread} of the episodes of {root.name}, whose checksums failed")
        checklist.obstacles.clear()
        return checklist
    subset.check_statistics()
    subset.check_metadata()
    # An obstacle must be named again in each export, so an episode that has one is always read.
    checklist.comparisons = subset.comparisons.without(subset.name_obstacles(numbers), subset.blocks)
    return checklist


class WrittenSubset:
    def __init__(
        self,
        root: Path,
        source: Source,
        originals: Sequence[Original | None],
        audit: Audit,
        expected: Expectations,
        plan: PlannedDataset | None,
        checklist: Checklist,
    ) -> None:
        format = load_format(expected.format)
        self.source, self.originals, self.checklist, self.measured = source, originals, checklist, Measured()
        self.fidelity = format.fidelity(source.info, expected.options)
        self.expected = expected if self.fidelity.is_lerobot else replace(expected, relative_actions=None)
        self.written = written = format.open_source(root, Info.read(root))
        self.starts = [0, *accumulate(_lengths(written, len(originals)))]
        self.bounds, self.subtasks = statistics.quantile_bounds(written), read_subtasks(root, written.info)
        self.blocks = Block.each_of(plan, self.expected.relative_actions) if plan else []
        self.comparisons = Comparisons(written, source, originals, audit, expected, self.subtasks)
        # A parser can crash on a file that is known to be damaged, and has nothing to add about it.
        damaged = audit.faults().keys()
        self.sound = {
            each.index for each in written.episodes if audit.listed and damaged.isdisjoint(each.files)
        }

    def check_episodes(self, passed: Collection[str], workers: Workers) -> None:
        written, comparisons = self.written, self.comparisons
        sound_blocks = (block for block in self.blocks if self.sound.issuperset(block.indices))
        self._trust([block for block in sound_blocks if comparisons.of_block(block) in passed], workers)
        unread = sorted(self.sound - self.measured.each.keys())
        sampled = {unread[int(at)] for at in np.linspace(0, len(unread) - 1, SAMPLED_EPISODES) if unread}
        trusted = {n for n in unread if comparisons.of_pictures.get(n) in passed}
        check = partial(EpisodeCheck, written.tasks, self.subtasks, self.bounds, self.fidelity, self.expected)
        checks = [
            check(written.episodes[n], self.starts[n], self.originals[n], n in sampled, n in trusted)
            for n in sorted(unread, key=lambda n: n not in sampled)  # The slowest must not come last.
        ]

        def take(result: tuple[Checklist, Measured]) -> None:
            self.checklist.merge(result[0])
            self.measured.merge(result[1])

        workers.for_each(f"Verifying {written.root.name}", EpisodeCheck.run, checks, take)

    def _trust(self, blocks: Sequence[Block], workers: Workers) -> None:
        info, recall = self.written.info, partial(Measured.of_block, self.bounds)
        workers.for_each("Recalling statistics", recall, blocks, self.measured.merge)
        for episode in (episode for block in blocks for episode in block.episodes):
            original = cast(Original, self.originals[episode.index])
            cameras = statistics.of_cameras(original, episode.cameras, info, decode=False)
            self.measured.each[episode.index] |= cameras
            self.checklist.on_trust.update(_points_of_an_episode(original, self.fidelity, info))

    def check_statistics(self) -> None:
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

    def check_metadata(self) -> None:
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

    def name_obstacles(self, numbers: Sequence[int]) -> set[int]:
        """By the source's `numbers`. Returns the written episodes that have any."""
        checklist = self.checklist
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
