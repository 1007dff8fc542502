"""The points of the checklist that are about one subset."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
from xxhash import xxh3_128_hexdigest

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
from eva_pipeline.export.verify import metadata, statistics, trainable
from eva_pipeline.export.verify.checklist import Checklist
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.export.verify.modality import modality_faults
from eva_pipeline.export.verify.pictures import CameraComparison
from eva_pipeline.export.verify.report import Point
from eva_pipeline.export.verify.rows import RowComparison
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.export.verify.side_files import side_file_faults
from eva_pipeline.export.verify.statistics import Measured, Measurements
from eva_pipeline.export.verify.values import ValueComparison
from eva_pipeline.formats.registry import FORMATS, load_format
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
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


@dataclass(frozen=True)
class EpisodeCheck:
    tasks: dict[int, str]
    subtasks: dict[int, str]
    quantile_bounds: dict[str, Array]
    fidelity: Fidelity
    expected: Expectations
    copy: Episode
    first_frame: int
    original: Original | None
    """None if it has changed since the export."""
    is_sampled: bool
    """One of the few, spread from first to last, whose costlier pictures are sampled too."""
    is_trusted: bool
    """Whether these very pictures have been compared with these of the source before."""

    def run(self) -> tuple[Checklist, Measured]:
        copy, checklist, videos = self.copy, Checklist(), dict[str, VideoScan]()
        place = f"{copy.root.name}/{copy.file}: episode {copy.index}"
        if self.original is not None:
            place += f" (source episode {self.original.episode.index})"
        checklist.fail(Point.LAYOUT, place, self._layout_faults(videos))
        checklist.checked[Point.LAYOUT] += 1
        with checklist.guard(Point.READ_BACK, place):
            columns = copy.columns()
            if wrong := [name for name, column in columns.items() if len(column) != copy.row.length]:
                checklist.fail(Point.TOTALS, place, [f"{wrong[0]} has {len(columns[wrong[0]])} rows"])
            if copy.index == 0:
                pictures = [track.frame(0) for track in copy.cameras().values()]
                checklist.checked[Point.READ_BACK] += len(columns) + len(pictures)
            if self.fidelity.is_lerobot:
                checklist.obstacles += trainable.episode_obstacles(copy, columns, videos)
                checklist.checked[Point.TRAINABLE] += 1
            measured = Measured.of(columns, self.quantile_bounds, self.expected.relative_actions)
            if self.original is None:
                return checklist, measured
            expected = self.expected
            values = ValueComparison(
                self.original,
                copy,
                columns,
                self.first_frame,
                self.tasks,
                self.subtasks,
                self.fidelity,
                expected,
            )
            checklist.fail(Point.VALUES, place, values.table_faults())
            checklist.fail(Point.VALUES, place, RowComparison(values).faults())
            checklist.checked[Point.VALUES] += copy.row.length or 0
            self._compare_cameras(self.original, videos, checklist, place)
            if not expected.is_of_first_release:
                measured.add_cameras(
                    self.original, self.fidelity, copy.info, decode=expected.deep or self.is_sampled
                )
            return checklist, measured
        return checklist, Measured({}, {})

    def _compare_cameras(
        self, original: Original, videos: dict[str, VideoScan], checklist: Checklist, place: str
    ) -> None:
        if self.is_trusted:
            checklist.on_trust.update([Point.PICTURES, *([Point.PACKETS] if original.packet_digests else [])])
            return
        cameras = CameraComparison(
            original, self.copy, self.fidelity, checklist, self.expected.carries_meaning
        )
        checklist.fail(Point.PACKETS, place, cameras.packets(videos))
        pictures = cameras.pictures(deep=self.expected.deep, is_sampled=self.is_sampled)
        checklist.fail(Point.PICTURES, place, pictures)

    def _layout_faults(self, videos: dict[str, VideoScan]) -> Iterator[str]:
        """It leaves the scans of the episode's videos in `videos`."""
        for camera, track in () if self.is_trusted else self.copy.videos.items():
            videos[camera] = track.video.scan(framing=False)
            # A mistake that our reader of MP4 shared with our writer would be in every file.
            if (self.is_sampled or self.expected.deep) and not videos[camera].agrees_with(
                track.video.scan(framing=False, by_ffmpeg=True)
            ):
                yield f"FFmpeg reads other packets or times from {camera}"
            if videos[camera].frames != self.copy.row.length:
                yield f"{camera} has {videos[camera].frames} frames, not {self.copy.row.length}"
        yield from (finding.detail for finding in self.copy.findings(videos, strict=True))


def check_subset(
    root: Path,
    source: Source,
    originals: Sequence[Original | None],
    numbers: Sequence[int],
    splits: Sequence[str],
    audit: Audit,
    expected: Expectations,
    workers: Workers,
    compared_before: Collection[str] = (),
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
    sampled = set(np.linspace(0, len(originals) - 1, SAMPLED_EPISODES).astype(int).tolist())
    comparisons = [_comparison(*both, audit) for both in zip(written.episodes, originals, strict=True)]
    checklist.comparisons = set(filter(None, comparisons))
    check = partial(EpisodeCheck, written.tasks, subtasks, bounds, fidelity, expected)
    checks = [
        check(copy, starts[n], original, n in sampled, comparisons[n] in compared_before)
        for n, (copy, original) in enumerate(zip(written.episodes, originals, strict=True))
        if not damaged & set(files[n])
    ]
    checklist.fail(Point.LAYOUT, root.name, _layout_faults(written, expected))
    checklist.fail(Point.TOTALS, f"{root.name}/{layout.INFO}", _total_faults(written, audit))
    checklist.fail(Point.TOTALS, f"{root.name}/{layout.INFO}", metadata.split_faults(written, splits))
    checklist.checked[Point.TOTALS] += 1
    measurements = Measurements()

    def take(result: tuple[Checklist, Measured]) -> None:
        checklist.merge(result[0])
        measurements.add(result[1])

    workers.for_each(f"Verifying {root.name}", EpisodeCheck.run, checks, take)
    if unread := len(originals) - len(checks):
        checklist.skip(CONTENT, f"{unread} of the episodes of {root.name}, whose checksums failed")
        checklist.obstacles.clear()
        return checklist
    _check_statistics(written, measurements, fidelity, expected, checklist)
    _check_metadata(written, source, originals, fidelity, expected, checklist)
    _name_obstacles(written, numbers, fidelity, expected, checklist)
    return checklist


def _comparison(copy: Episode, original: Original | None, audit: Audit) -> str | None:
    """A digest of both sides of the comparison of an episode's pictures."""
    if original is None or not copy.info.cameras:
        return None
    videos = [(name, audit.listed.get(own.file), own.video.span_sec) for name, own in copy.videos.items()]
    inline = [audit.listed.get(copy.file), copy.row_range] if copy.info.image_keys else []
    described = [copy.info.fps, copy.row.length, [copy.info.features[name] for name in copy.info.cameras]]
    return xxh3_128_hexdigest(repr([original.content, original.edits, videos, inline, described]).encode())


def _check_statistics(
    written: Source, measured: Measurements, fidelity: Fidelity, expected: Expectations, checklist: Checklist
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
