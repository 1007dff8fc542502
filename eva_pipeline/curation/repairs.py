"""The repairs that must be asked for, since they change values. No file of the source is changed."""

from collections.abc import Sequence
from dataclasses import replace

from eva_pipeline.base import wording
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.editing import edited
from eva_pipeline.catalog.scanning import MAX_REPAIRED_FRAMES, Scanner
from eva_pipeline.catalog.table_editing import measured_time_column
from eva_pipeline.catalog.validation import Validation, validate
from eva_pipeline.media.timing import TOLERANCE_SEC
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source


def validated_for_export(
    source: Source, options: ExportOptions, workers: Workers, earlier: Sequence[Scan] = ()
) -> Validation:
    """With the repairs that the options ask for."""
    # Episodes are numbered before they are converted, so those to skip must all be found first.
    scanner = Scanner(decode=options.skip_broken)
    validation = validate(source, workers, scanner, earlier)
    if options.repair:
        validation = repaired(validation, workers, scanner)
    if options.retime or source.wants_retime:
        validation = retimed(validation, workers, scanner)
    return validation


def repaired(validation: Validation, workers: Workers, scanner: Scanner) -> Validation:
    """With what must be dropped or rebuilt: uneven ends, a lost list, and videos that defeat seeking."""
    source, repairs, episodes, unseekable = validation.source, [], list[Episode](), []
    if source.has_lost_list:
        repairs.append(
            f"rebuilt the list of {wording.count(len(source.episodes), 'episode')} from the tables. "
            "Verdicts and flags that eva-pipeline has seen still count; any other is lost with the list"
        )
    for scan in validation.scans:
        episode = scan.episode
        if shortest := _shortest(scan):
            counts = ", ".join(
                f"{video.stored_frames} frames of {camera}" for camera, video in scan.videos.items()
            )
            stored = f"{scan.stored_length} rows and {counts}"
            repairs.append(f"kept the first {shortest} of {stored} (episode {episode.index})")
            episode = edited(episode, shortest=shortest)
        if cameras := [camera for camera, video in scan.videos.items() if video.is_open_gop]:
            unseekable.append(episode.index)
            episode = edited(episode, encode_again=tuple(map(episode.edits.stored_name, cameras)))
        episodes.append(episode)
    if unseekable:
        repairs.append(f"gave up the packets of open-GOP video ({wording.name_episodes(unseekable)})")
    return _again(
        validation, replace(source, episodes=episodes, has_lost_list=False), repairs, workers, scanner
    )


def retimed(validation: Validation, workers: Workers, scanner: Scanner) -> Validation:
    """With tables and videos on the fps grid. If one table is retimed all are, so that they stay alike."""
    source, info, repairs = validation.source, validation.source.info, []
    off_grid = [scan for scan in validation.scans if scan.grid_error_sec > TOLERANCE_SEC]
    if off_grid:
        kept, stored = measured_time_column(off_grid[0].forms), off_grid[0].forms["timestamp"]
        scalar = {"shape": [1], "names": None}
        times = {"timestamp": {"dtype": "float32"} | scalar, kept: {"dtype": stored.dtype} | scalar}
        info = info.with_features(info.features | times)
        repairs.append(f"put timestamp on the fps grid, and kept the measured times in {kept}")
    episodes, late = list[Episode](), []
    for scan in validation.scans:
        episode = edited(scan.episode, info, retime_table=True) if off_grid else scan.episode
        if any(scan.video_grid_error_sec(camera) > TOLERANCE_SEC for camera in scan.videos):
            late.append(episode.index)
            episode = edited(episode, retime_videos=True)
        episodes.append(episode)
    if late:
        repairs.append(f"put the videos' frames on the fps grid ({wording.name_episodes(late)})")
    return _again(validation, replace(source, info=info, episodes=episodes), repairs, workers, scanner)


def _shortest(scan: Scan) -> int | None:
    """None if its rows and frames are as many, or too far apart to be sure that only the end is lost."""
    counts = [scan.stored_length, *(video.stored_frames for video in scan.videos.values())]
    is_near = all(abs(count - scan.stored_length) <= MAX_REPAIRED_FRAMES for count in counts)
    return min(counts) if is_near and len(set(counts)) > 1 else None


def _again(
    before: Validation, source: Source, repairs: list[str], workers: Workers, scanner: Scanner
) -> Validation:
    if not repairs:
        return before
    scans = scanner.scan_all(source.episodes, workers, before.scans)
    return Validation(
        source, scans, before.statistics, [*before.repairs, *repairs], before.unrepaired or before
    )
