"""What the reader of an export or an import should know of what it left out or changed."""

from collections.abc import Collection, Iterator

import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.base.grouping import by_key
from eva_pipeline.catalog.validation import Validation
from eva_pipeline.curation.outdated import left_behind_warnings
from eva_pipeline.curation.skipping import is_flagged_as_damaged
from eva_pipeline.model.codes import Code
from eva_pipeline.model.depth import is_depth
from eva_pipeline.model.edits import TRIMMED_PSNR_DB
from eva_pipeline.model.finding import merged, summarized
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode
from eva_pipeline.model.row import EpisodeRow, Part
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source

# What the other warnings name is mended, harmless, or said by the checklist.
REPORTED = (
    Code.LENGTH_MISMATCH,
    Code.INDEX_MISMATCH,
    Code.LOCATOR_MISMATCH,
    Code.TASK_MISMATCH,
    Code.LOST_REVIEW,
    Code.CHECKSUM_MISMATCH,
    Code.LEFT_OUT,
    Code.READ_WITH_CAVEAT,
    Code.FLAGGED_RED,
)
WITH_REMEDY = (Code.DOUBTFUL_MATCH, Code.OUTDATED_VERDICT, Code.UNMEASURED_CHANNEL)


def warnings(validation: Validation, plans: Collection[PlannedDataset] = ()) -> list[str]:
    messages = []
    reported = (Code.UNLISTED_FILE, Code.NON_FINITE, *WITH_REMEDY, *REPORTED)
    for finding in summarized(merged(each for each in validation.findings if each.code in reported)):
        subject = wording.name_episodes(finding.episodes) if finding.episodes else finding.place
        if finding.code is Code.UNLISTED_FILE:
            messages.append(f"left out, {finding.detail}")
        elif finding.code is Code.NON_FINITE:
            messages.append(f"{subject}: {finding.detail}, which rejects it. {finding.advice}".rstrip(". "))
        elif finding.code in WITH_REMEDY:
            messages.append(f"{subject}: {finding.detail}. {finding.remedy.rstrip('.')}")
        elif not (finding.is_error and finding.episodes):
            messages.append(f"{subject}: {finding.detail}")
    source = validation.source
    losses = [(loss, scan.episode.index) for scan in validation.scans for loss in _losses(source, scan)]
    losses += ((loss, each.source.index) for plan in plans for each in plan.episodes for loss in each.losses)
    messages += [f"{wording.name_episodes(indices)}: {loss}" for loss, indices in by_key(losses).items()]
    messages += left_behind_warnings(frozenset().union(*(plan.left_behind for plan in plans)))
    if left_out := source.side_files.left_out:
        messages.append(f"left out, being no part of the format: {', '.join(left_out)}")
    return messages


def untrained_tasks(parts: dict[Part, PlannedDataset]) -> list[str]:
    trained, held_out = (
        {task for each in parts[part].episodes for task in EpisodeRow(0, each.row).tasks}
        if part in parts
        else set()
        for part in (Part.TRAINING, Part.HELD_OUT)
    )
    tasks = ", ".join(map(repr, sorted(held_out - trained)))
    return [f"every accepted episode is held out of {tasks}, so nothing trains that"] if tasks else []


def encodings(episodes: list[PlannedEpisode]) -> list[str]:
    """The cameras whose packets could not be copied, and why."""
    encoded = []
    for episode in episodes:
        for camera in episode.video_keys:
            if not episode.copying or episode.packets(camera):
                continue
            if not (episode.copying.codecs and is_depth(camera, episode.info.features[camera])):
                again = " again" if camera in episode.scan.videos else ""
                what = f"encoded {camera}{again}{_why_encoded(episode, camera)}"
                encoded.append((what, episode.source.index))
    return [f"{what} ({wording.name_episodes(indices)})" for what, indices in by_key(encoded).items()]


def _why_encoded(episode: PlannedEpisode, camera: str) -> str:
    edits, video = episode.source.edits, episode.scan.videos.get(camera)
    stored = edits.stored_name(camera)
    if quantizer := episode.info.quantizers.get(camera):
        if quantizer == episode.source.unedited.info.quantizers.get(stored):
            return ", without loss"
        error_mm = float(quantizer.error_mm(np.array(1000)))
        return (
            f", as LeRobot's depth codes for up to {quantizer.depth_max:g} m, within {error_mm:.0f} mm at 1 m"
        )
    if episode.copying and episode.copying.codecs:
        if video and video.turns:
            return ", because viewers do not rotate video"
        if video is None or episode.copying.takes(video):
            return ", because it has no packets that show just these pictures"
        is_known = video.codec.name in episode.copying.codecs
        return f", because viewers cannot play {'B-frames' if is_known else video.codec.name}"
    if video is None and edits.encoding and not is_depth(camera, episode.info.features[camera]):
        return " with the recorder's video settings"
    if video is None:
        return ", without loss, because the source holds decoded pictures"
    if edits.resamples(stored):
        return " at the mix's size and fps"
    if edits.pauses:
        return f", at {TRIMMED_PSNR_DB} dB or better, because pauses are cut out of it"
    if edits.of_camera(stored):
        return f", at {TRIMMED_PSNR_DB} dB or better, because its packets cannot be cut there"
    if stored in edits.encode_again:
        return ", without loss, so that LeRobot can seek in it"
    if not video.fits_mp4:
        return f", without loss, because MP4 cannot hold this {video.codec.name} video as it is"
    return ", without loss, because it cannot be cut at a keyframe"


def _losses(source: Source, scan: Scan) -> Iterator[str]:
    if is_flagged_as_damaged(scan.episode.row) and not any(finding.is_error for finding in scan.findings):
        yield "it is still flagged for damage, though its files are whole now. Inspect it again"
    for camera in source.info.video_keys:
        video = scan.videos.get(camera)
        if camera not in scan.episode.row.video_keys(source.info.video_keys):
            yield f"video_keys leaves out {camera}, so it is not exported"
        if video and video.has_audio:
            yield "a video has sound, which is kept only where the file is copied whole"
