"""What both LeRobot formats share: how a camera becomes a video, and how to tell their files apart."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.encoding import DEPTH_CODES, NEAR_LOSSLESS, Encoding, lossless_for, video_info
from eva_pipeline.media.pictures import psnr_db, squared_error
from eva_pipeline.model import roles
from eva_pipeline.model.depth import encoded_info, is_depth
from eva_pipeline.model.edits import TRIMMED_PSNR_DB
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode

# Encoded anew, a video is rarely more than this many times its source.
LOSSLESS_GROWTH, LOSSY_GROWTH = 30, 8


def has_v2_tables(root: Path) -> bool:
    return any(root.glob("data/*/episode_*.parquet"))


def has_v3_tables(root: Path) -> bool:
    return any(root.glob("data/*/file-*.parquet"))


def policy_remarks(plan: PlannedDataset) -> Iterator[str]:
    """LeRobot loads a dataset whatever its columns are called, but its policies take two by name."""
    found = {"observation.state": roles.state_column(plan.info), "action": roles.action_column(plan.info)}
    renames = [
        f"--rename {own}={name}" for name, own in found.items() if own and name not in plan.info.features
    ]
    if renames:
        command = f"eva-pipeline merge MIX RAW {' '.join(renames)}"
        yield f"lerobot-train needs other names for the state or the action. Export this mix: {command}"


def copied_clip(episode: PlannedEpisode, camera: str) -> Clip | None:
    video = episode.packets(camera)
    return replace(episode.source.videos[camera].video, cut=video.cut) if video else None


def encode(episodes: Sequence[PlannedEpisode], camera: str, targets: Sequence[Path]) -> None:
    """For a camera whose packets cannot be copied. All get one encoding, so that they can share a shard."""
    lossy = [_lossy_encoding(episode, camera) for episode in episodes]
    if lossy[0] and all(encoding == lossy[0] for encoding in lossy):
        both = zip(episodes, targets, strict=True)
        if all(_write_well_enough(lossy[0], episode, camera, target) for episode, target in both):
            return
    for episode, target in zip(episodes, targets, strict=True):
        with episode.unchanged(), episode.named_in_errors():
            pictures, rate = episode.frames(camera), episode.info.frame_rate
            if quantizer := episode.info.quantizers.get(camera):
                DEPTH_CODES.write(
                    target, (quantizer.codes(_millimetres(each, camera)) for each in pictures), rate
                )
            else:
                _lossless_encoding(episode, camera).write(target, pictures, rate)


def video_recipe(episode: PlannedEpisode, camera: str) -> list[object]:
    how = "copied" if episode.packets(camera) else repr(_lossy_encoding(episode, camera))
    return [episode.scan.identity(camera), episode.info.fps, how, repr(episode.info.quantizers.get(camera))]


def video_bytes(episode: PlannedEpisode, camera: str) -> int:
    """An estimate."""
    video = episode.scan.videos.get(camera)
    if video is None:
        # The file may hold many episodes.
        pixel_bytes = episode.length * math.prod(episode.scan.forms[camera].shape or ())
        stored = episode.scan.fingerprints[episode.source.file].size_bytes // len(episode.cameras)
        return min(stored, pixel_bytes // (LOSSY_GROWTH if _lossy_encoding(episode, camera) else 1))
    if episode.packets(camera):
        return video.size_bytes
    return video.size_bytes * (LOSSY_GROWTH if _lossy_encoding(episode, camera) else LOSSLESS_GROWTH)


def with_true_codecs(
    plan: PlannedDataset, features: dict[str, Row], video_of: Callable[[PlannedEpisode, str], Path]
) -> dict[str, Row]:
    """A camera that is encoded in every episode is declared with the codec that it got."""
    features = dict(features)
    for camera in plan.info.video_keys:
        own = [episode for episode in plan.episodes if camera in episode.video_keys]
        if own and not any(episode.packets(camera) for episode in own):
            stated = features[camera].get("info") or {}
            measured = video_info(video_of(own[0], camera), plan.info.fps)
            features[camera] = features[camera] | {"info": encoded_info(stated, measured)}
    return features


def _lossy_encoding(episode: PlannedEpisode, camera: str) -> Encoding | None:
    """None where no pixel may change: in a depth map, and in a video that is not edited."""
    edits, video = episode.source.edits, episode.scan.videos.get(camera)
    stored = edits.stored_name(camera)
    if is_depth(camera, episode.info.features[camera]):
        return None
    if video is None or edits.resamples(stored):
        return edits.encoding
    if not edits.of_camera(stored):
        return None
    return None if video.size[0] % 2 or video.size[1] % 2 else NEAR_LOSSLESS


def _millimetres(picture: Array, camera: str) -> Array:
    if picture.dtype.name != "uint16":
        raise DatasetError(f"{camera} is declared as depth, but its pictures are no 16-bit depth maps")
    return picture


def _lossless_encoding(episode: PlannedEpisode, camera: str) -> Encoding:
    stated = episode.info.features[camera].get("info") or {}
    return lossless_for(episode.track(camera).frame(0).dtype.name, stated.get("video.pix_fmt"))


def _write_well_enough(encoding: Encoding, episode: PlannedEpisode, camera: str, target: Path) -> bool:
    with episode.unchanged(), episode.named_in_errors():
        if episode.track(camera).frame(0).shape[2] != 3:
            return False
        encoding.write(target, episode.frames(camera), episode.info.frame_rate)
        if encoding != NEAR_LOSSLESS:
            return True
        errors = map(squared_error, episode.frames(camera), Clip(target).frames())
        return psnr_db(max(errors)) >= TRIMMED_PSNR_DB
