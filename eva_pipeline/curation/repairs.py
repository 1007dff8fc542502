"""What is done to a source so that it can be exported. No file of the source is changed."""

from collections.abc import Sequence
from dataclasses import replace

from eva_pipeline.base import wording
from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog import non_finite
from eva_pipeline.catalog.editing import each_range, edited
from eva_pipeline.catalog.fetching import fetch_episodes, is_unfetched
from eva_pipeline.catalog.keys import keyless
from eva_pipeline.catalog.scanning import MAX_REPAIRED_FRAMES, Scanner
from eva_pipeline.catalog.table_editing import measured_time_column
from eva_pipeline.catalog.validation import Validation, validate
from eva_pipeline.curation.added_columns import with_added_columns
from eva_pipeline.curation.skipping import is_flagged_as_damaged, is_unwanted
from eva_pipeline.media.timing import TOLERANCE_SEC
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.non_finite import name_channels
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import Subset
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule


def validated_for_export(
    source: Source,
    options: ExportOptions,
    workers: Workers,
    earlier: Sequence[Scan] = (),
    scanner: Scanner = Scanner(),  # noqa: B008
    *,
    for_lerobot: bool = True,
) -> Validation:
    """With the repairs that the options ask for, and those that lose nothing and that LeRobot needs."""
    # Episodes are numbered before they are converted, so those to skip must all be found first.
    flagged = (row.index for row in source.rows if is_flagged_as_damaged(row))
    rule, suspected = SplitRule(options), frozenset([*options.skip_episodes, *scanner.suspects, *flagged])
    scanner = Scanner(
        options.skip_broken,
        suspected,
        trusts_times=scanner.trusts_times and not options.deep,
        unfetched=_fetch_accepted(source, rule, workers),
        keyless=frozenset(each.index for each in keyless(source, source.episodes)),
    )
    validation = validate(source, workers, scanner, earlier)
    if options.rebuild_list:
        validation = with_rebuilt_list(validation)
    if options.repair:
        validation = repaired(validation, workers, scanner)
    if options.repair or for_lerobot:
        validation = seekable(validation, workers, scanner)
    if source.wants_retime or (for_lerobot if options.retime is None else options.retime):
        validation = retimed(validation, workers, scanner)
    validation = with_ranges(validation, workers, scanner)
    validation = with_added_columns(validation, options, workers)
    rows = map(rule.planned_row, source.rows) if options.keep_failures else source.rows
    unwanted = (row.index for row in rows if options.skip_broken or is_unwanted(row))
    return replace(validation, skippable={*options.skip_episodes, *unwanted, *scanner.unfetched})


def _fetch_accepted(source: Source, rule: SplitRule, workers: Workers) -> frozenset[int]:
    """Returns the rejected episodes that still have files on the Hub. If all are rejected, none has."""
    absent = list(filter(is_unfetched, source.episodes))
    rejected = [each for each in absent if rule.subset(each.row) is Subset.REJECTED]
    spared = rejected if len(rejected) < len(source.episodes) else []
    fetch_episodes(set(absent).difference(spared), workers.progress)
    return frozenset(each.index for each in spared if is_unfetched(each))


def with_rebuilt_list(validation: Validation) -> Validation:
    source = validation.source
    if not source.has_lost_list:
        return validation
    repair = (
        f"rebuilt the list of {wording.count(len(source.episodes), 'episode')} from the tables. "
        "Verdicts and flags that eva-pipeline has seen still count; any other is lost with the list"
    )
    return replace(
        validation,
        source=replace(source, has_lost_list=False),
        repairs=[*validation.repairs, repair],
        unrepaired=validation.unrepaired or validation,
    )


def repaired(validation: Validation, workers: Workers, scanner: Scanner) -> Validation:
    """Without uneven ends, and with 0 in the channels that were never measured."""
    source, episodes = validation.source, list[Episode]()
    missing = non_finite.unmeasured(validation.scans)
    unmeasured = {name: own for name, own in missing.items() if non_finite.can_be_zeroed(source, name, own)}
    repairs = [
        f"wrote 0 in place of the NaN of {name_channels(source.info, *each)}" for each in unmeasured.items()
    ]
    for scan in validation.scans:
        episode = scan.episode
        if shortest := _shortest(scan):
            counts = ", ".join(
                f"{video.stored_frames} frames of {camera}" for camera, video in scan.videos.items()
            )
            stored = f"{scan.stored_length} rows and {counts}"
            repairs.append(f"kept the first {shortest} of {stored} (episode {episode.index})")
            episode = edited(episode, shortest=shortest)
        if unmeasured and scan.forms:
            zeroed = {episode.edits.stored_name(name): own for name, own in unmeasured.items()}
            episode = edited(episode, zeroed=zeroed)
        episodes.append(episode)
    return _rescanned(validation, replace(source, episodes=episodes), repairs, workers, scanner)


def seekable(validation: Validation, workers: Workers, scanner: Scanner) -> Validation:
    """With open-GOP video to be encoded again."""
    episodes, unseekable = list[Episode](), []
    for scan in validation.scans:
        episode = scan.episode
        if cameras := [camera for camera, video in scan.videos.items() if video.is_open_gop]:
            unseekable.append(episode.index)
            episode = edited(episode, encode_again=tuple(map(episode.edits.stored_name, cameras)))
        episodes.append(episode)
    repairs = [f"LeRobot cannot seek in the open-GOP video of {wording.name_episodes(unseekable)}"]
    source = replace(validation.source, episodes=episodes)
    return _rescanned(validation, source, repairs if unseekable else [], workers, scanner)


def retimed(validation: Validation, workers: Workers, scanner: Scanner) -> Validation:
    """With tables and videos on the fps grid. If one table is retimed all are, so that they stay alike."""
    source, info, repairs = validation.source, validation.source.info, []
    off_grid = [scan for scan in validation.scans if scan.grid_error_sec > TOLERANCE_SEC]
    if off_grid:
        kept, stored = measured_time_column(off_grid[0].forms), off_grid[0].forms["timestamp"]
        scalar = {"shape": [1], "names": None}
        times = {"timestamp": {"dtype": "float32"} | scalar, kept: {"dtype": stored.dtype} | scalar}
        info = info.with_features(info.features | times)
        worst_sec = max(scan.grid_error_sec for scan in off_grid)
        repairs.append(
            f"put timestamp on the fps grid, from up to {worst_sec:.3g} s off, "
            f"and kept the measured times in {kept}"
        )
    episodes, late = list[Episode](), []
    for scan in validation.scans:
        episode = edited(scan.episode, info, retime_table=True) if off_grid else scan.episode
        if any(scan.video_grid_error_sec(camera) > TOLERANCE_SEC for camera in scan.videos):
            late.append(episode.index)
            episode = edited(episode, retime_videos=True)
        episodes.append(episode)
    if late:
        repairs.append(f"put the videos' frames on the fps grid ({wording.name_episodes(late)})")
    return _rescanned(validation, replace(source, info=info, episodes=episodes), repairs, workers, scanner)


def with_ranges(validation: Validation, workers: Workers, scanner: Scanner) -> Validation:
    sound = (scan.episode for scan in validation.scans if not any(f.is_error for f in scan.findings))
    parts = [part for take in sound if take.edits.ranges for part in each_range(take)]
    if not parts:
        return validation
    ranges = by_key((scan.episode.index, scan) for scan in scanner.scan_all(parts, workers))
    return replace(validation, ranges=ranges, unrepaired=validation.unrepaired or validation)


def _shortest(scan: Scan) -> int | None:
    """None if its rows and frames are as many, or too far apart to be sure that only the end is lost."""
    counts = [scan.stored_length, *(video.stored_frames for video in scan.videos.values())]
    is_near = all(abs(count - scan.stored_length) <= MAX_REPAIRED_FRAMES for count in counts)
    return min(counts) if is_near and len(set(counts)) > 1 else None


def _rescanned(
    before: Validation, source: Source, repairs: list[str], workers: Workers, scanner: Scanner
) -> Validation:
    if not repairs:
        return before
    scans = scanner.scan_all(source.episodes, workers, before.scans)
    return Validation(
        source, scans, before.statistics, [*before.repairs, *repairs], before.unrepaired or before
    )
