"""The points of the checklist that are about one subset."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import cast

import numpy as np

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
from eva_pipeline.export.verify import metadata, statistics
from eva_pipeline.export.verify.checklist import Checklist
from eva_pipeline.export.verify.earlier import NOTHING, Comparisons, Earlier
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
    earlier: Earlier = NOTHING,
) -> Checklist:
    """Each episode has one of `originals`, of `numbers` in the source, and of `splits`."""
    checklist, format = Checklist(), load_format(expected.format)
    try:
        fidelity = format.fidelity(source.info, expected.options)
        written = format.open_source(root, Info.read(root))
        starts = [0, *accumulate(_lengths(written, len(originals)))]
        files, bounds = [episode.files for episode in written.episodes], statistics.quantile_bounds(written)
        subtasks = read_subtasks(root, written.info)
    except DatasetError as error:
        checklist.fail(Point.LAYOUT, root.name, [str(error)])
        checklist.skip(CONTENT, f"{root.name}, whose metadata cannot be used")
        return checklist
    expected = expected if fidelity.is_lerobot else replace(expected, relative_actions=None)
    # A parser can crash on a file that is known to be damaged, and has nothing to add about it.
    damaged = audit.faults().keys() if audit.listed else {file for own in files for file in own}
    sound = [n for n, own in enumerate(files) if not damaged & set(own)]
    comparisons = Comparisons.of(written, source, originals, audit, expected, subtasks)
    checklist.comparisons = comparisons.digests()
    blocks = earlier.trusted_blocks({n: comparisons.whole.get(n) for n in sound}, expected)
    trusted = {episode.index: episode.cameras for block in blocks for episode in block.episodes}
    unread = [n for n in sound if n not in trusted]
    sampled = {unread[int(at)] for at in np.linspace(0, len(unread) - 1, SAMPLED_EPISODES) if unread}
    compared = {n for n, digest in comparisons.pictures.items() if digest in earlier.digests}
    check = partial(EpisodeCheck, written.tasks, subtasks, bounds, fidelity, expected)
    checks = [
        check(written.episodes[n], starts[n], originals[n], n in sampled, n in compared) for n in unread
    ]
    checklist.fail(Point.LAYOUT, root.name, _layout_faults(written, expected))
    checklist.fail(Point.TOTALS, f"{root.name}/{layout.INFO}", _total_faults(written, audit))
    checklist.fail(Point.TOTALS, f"{root.name}/{layout.INFO}", metadata.split_faults(written, splits))
    checklist.checked[Point.TOTALS] += 1
    measured = Measured()

    def take(result: tuple[Checklist, Measured]) -> None:
        checklist.merge(result[0])
        measured.merge(result[1])

    workers.for_each(f"Verifying {root.name}", EpisodeCheck.run, checks, take)
    recall = partial(Measured.of_block, bounds, fidelity)
    workers.for_each("Recalling statistics", recall, blocks, measured.merge)
    for n, cameras in trusted.items():
        original = cast(Original, originals[n])
        measured.each[n] |= statistics.of_cameras(original, cameras, fidelity, written.info, decode=False)
        checklist.on_trust.update(_trusted_points(original, fidelity, written.info))
    if skipped := len(originals) - len(sound):
        checklist.skip(CONTENT, f"{skipped} of the episodes of {root.name}, whose checksums failed")
        checklist.obstacles.clear()
        return checklist
    _check_statistics(written, measured, fidelity, expected, checklist)
    _check_metadata(written, source, originals, fidelity, expected, checklist)
    _name_obstacles(written, numbers, fidelity, expected, checklist)
    return checklist


def _trusted_points(original: Original, fidelity: Fidelity, info: Info) -> Iterator[Point]:
    yield from (Point.LAYOUT, Point.READ_BACK, Point.VALUES)
    if original.packet_digests:
        yield Point.PACKETS
    if info.cameras:
        yield Point.PICTURES
    if fidelity.is_lerobot:
        yield Point.TRAINABLE


def _check_statistics(
    written: Source, measured: Measured, fidelity: Fidelity, expected: Expectations, checklist: Checklist
) -> None:
    if expected.is_of_first_release:
        faults = statistics.first_release_faults(written, measured, checklist)
        checklist.skip([Point.STATISTICS], "the quantiles and the cameras' statistics of an earlier release")
    else:
        faults = statistics.statistics_faults(
            written, measured, fidelity, checklist, widens=expected.carries_meaning
        )
    checklist.fail(Point.STATISTICS, f"{written.root.name}/{layout.STATS}", faults)


def _check_metadata(
    written: Source,
    source: Source,
    originals: Sequence[Original | None],
    fidelity: Fidelity,
    expected: Expectations,
    checklist: Checklist,
) -> None:
    unchanged, name = [original for original in originals if original], written.root.name
    if expected.is_of_first_release or len(unchanged) < len(originals) or expected.has_other_description:
        why = "an earlier release wrote" if expected.is_of_first_release else "the source has moved on from"
        checklist.skip([Point.METADATA], f"the metadata of {name}, which {why}")
        return
    faults = metadata.info_faults(written, source, unchanged, fidelity, expected)
    checklist.fail(Point.METADATA, f"{name}/{layout.INFO}", faults)
    checklist.fail(Point.METADATA, f"{name}/{layout.TASKS}", metadata.task_faults(written, source, unchanged))
    checklist.fail(Point.METADATA, name, side_file_faults(written, source, unchanged, fidelity, expected))
    if fidelity.has_modality:
        checklist.fail(Point.METADATA, f"{name}/{MODALITY}", modality_faults(written, source))
    checklist.checked[Point.METADATA] += 1


def _name_obstacles(
    written: Source, numbers: Sequence[int], fidelity: Fidelity, expected: Expectations, checklist: Checklist
) -> None:
    if not fidelity.is_lerobot:
        checklist.skip([Point.TRAINABLE], "LeRobot does not read this format")
        return
    subset = Subset.REJECTED if written.root.name == Subset.REJECTED else Subset.ACCEPTED
    # NaN is what some episodes are rejected for, and an import leaves it to the export.
    may_hold_nan = subset is Subset.REJECTED or expected.is_import
    checklist.obstacles = [
        replace(obstacle, subset=subset, episodes=tuple(numbers[index] for index in obstacle.episodes))
        for obstacle in merged(checklist.obstacles)
        if not (may_hold_nan and obstacle.code is Code.NON_FINITE)
    ]
    checklist.faults[Point.TRAINABLE] += (f"{each}. {each.remedy}" for each in checklist.obstacles)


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
