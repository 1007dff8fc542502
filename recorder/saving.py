"""Turns an ended take into an episode of its dataset."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.base.durable import sync
from eva_pipeline.catalog import scan_cache
from eva_pipeline.formats.lerobot_v21 import appending
from eva_pipeline.formats.lerobot_v21.appending import NewEpisode
from eva_pipeline.media import remux
from eva_pipeline.media.decoding import open_video
from eva_pipeline.model.statistics import SAMPLED_PICTURES, Summary
from recorder.alignment import aligned_table
from recorder.checks import Judgement
from recorder.encoder import Encoder, Piece
from recorder.errors import RecorderError
from recorder.header import Header, video_key
from recorder.streams import next_frame_columns
from recorder.take import Take


def require_fit(header: Header, raw: Path) -> None:
    if (raw / "meta").exists() and (differences := header.differences(appending.read_v21_info(raw))):
        raise RecorderError(
            f"The dataset {header.dataset} does not fit this robot: {'; '.join(differences)}. "
            "Record into a new dataset, or put the settings back."
        )


def save(take: Take, encoders: dict[str, Encoder], judgement: Judgement, raw: Path) -> int:
    """Returns the episode's index. It is safe to call again after a failure or a crash."""
    header = take.header
    pieces = {video_key(camera): own for camera, encoder in encoders.items() if (own := encoder.pieces())}
    require_fit(header, raw)
    with appending.incoming(raw, header.id) as draft:
        appending.create_dataset(raw, header.info, draft, header.modality)
        episode = _episode(take, pieces, judgement, draft)
        scan_cache.learn(raw, episode.videos.values())
        return appending.append_episode(raw, episode, draft)


def _episode(take: Take, pieces: dict[str, list[Piece]], judgement: Judgement, draft: Path) -> NewEpisode:
    header = take.header
    videos = {key: draft / f"{key}.mp4" for key in pieces}
    join = partial(_join, header, judgement.frames)
    with ThreadPoolExecutor() as threads:
        summaries = list(threads.map(join, pieces.values(), videos.values()))
    fields: Row = header.properties | {
        "quality": judgement.quality,
        "quality_issues": judgement.issues,
        "started_at": header.started_at.isoformat(),
        "ended_at": take.ended_at.isoformat(),
        "alignment_image_max_skew_sec": judgement.max_skew_sec,
    }
    if len(videos) < len(header.shapes):
        fields["video_keys"] = list(videos)
    return NewEpisode(
        take_id=header.id,
        task=header.task,
        fields=fields,
        table=aligned_table(take.timeline, header.streams, next_frame_columns(header.robot)),
        videos=videos,
        camera_statistics=dict(zip(videos, summaries, strict=True)),
        info_fields=header.provenance,
    )


def _join(header: Header, frames: int, pieces: list[Piece], target: Path) -> Summary:
    clips, orders = zip(*pieces, strict=True)
    remux.join(
        clips, header.info.frame_rate, target, orders=orders, index_at_front=header.video.index_at_front
    )
    sync(target)
    with open_video(target) as (_, stream):
        if stream.frames != frames:
            raise RecorderError(f"{target.name} came out with {stream.frames} frames, not {frames}.")
    sampled = clips[:: math.ceil(len(clips) / SAMPLED_PICTURES)]
    each = SAMPLED_PICTURES // len(sampled)
    return Summary.of_pictures(
        [picture for clip in sampled for picture in clip.sample(keyframes=each).values()]
    )
