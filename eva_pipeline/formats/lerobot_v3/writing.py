"""Writes LeRobot v3.0."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from eva_pipeline.base.documents import Row
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.base.tables import table_writer
from eva_pipeline.formats import lerobot
from eva_pipeline.formats.lerobot_v3 import metadata, shards
from eva_pipeline.media import remux
from eva_pipeline.media.clip import Clip
from eva_pipeline.model import layout
from eva_pipeline.model.blocks import BLOCK_BYTES
from eva_pipeline.model.format import EpisodeStatistics, Fidelity, Job
from eva_pipeline.model.info import Info
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import Copying, PlannedDataset, PlannedEpisode
from eva_pipeline.model.text_table import write_texts

OF_OTHER_FORMATS = ("total_chunks", "total_videos", "embedded_images")


def fidelity(info: Info, options: ExportOptions) -> Fidelity:
    return Fidelity(
        Copying(hidden_frames=True, depth_codes_only=True),
        is_lerobot=True,
        reads_language=True,
        remarks=lerobot.policy_remarks,
    )


def jobs(plan: PlannedDataset, options: ExportOptions) -> list[Job]:
    table_shards = shards.table_shards(plan)
    videos = [
        Job(
            layout.fill(layout.V3_VIDEO_PATH, video_key=camera, **shard.place),
            _video_writer(shard.episodes, camera),
            value_sha256([lerobot.video_recipe(episode, camera) for episode in shard.episodes]),
            sum(lerobot.video_bytes(episode, camera) for episode in shard.episodes),
        )
        for camera in plan.info.video_keys
        for shard in shards.video_shards(plan, table_shards, camera)
    ]
    tables = [
        Job(
            layout.fill(layout.V3_DATA_PATH, **shard.place),
            _write_tables,
            value_sha256([episode.table_recipe for episode in shard.episodes]),
            sum(episode.scan.table_bytes for episode in shard.episodes),
            block=shard.episodes,
        )
        for shard in table_shards
    ]
    return tables + videos  # A table takes far longer than its size suggests, so it must not come last.


def finalize(root: Path, plan: PlannedDataset, summaries: EpisodeStatistics, info: Row) -> Row:
    metadata.write_episodes(root, _locators(plan), summaries)
    write_texts(root / layout.V3_TASKS, "task", plan.tasks)
    return {name: value for name, value in info.items() if name not in OF_OTHER_FORMATS} | {
        "codebase_version": "v3.0",
        "fps": plan.info.fps,
        **stated_limits(),
        "data_path": layout.V3_DATA_PATH,
        "video_path": layout.V3_VIDEO_PATH if plan.info.video_keys else None,
        "features": lerobot.with_true_codecs(plan, info["features"], partial(_first_shard, root)),
    }


def _first_shard(root: Path, episode: PlannedEpisode, camera: str) -> Path:
    return root / layout.fill(layout.V3_VIDEO_PATH, video_key=camera, chunk_index=0, file_index=0)


def stated_limits() -> Row:
    return {
        "data_files_size_in_mb": BLOCK_BYTES // 2**20,
        "video_files_size_in_mb": shards.MAX_VIDEO_BYTES // 10**6,
    }


def _video_writer(episodes: list[PlannedEpisode], camera: str) -> Callable[[Path], object]:
    """A shard's episodes are all copied, or all encoded."""
    if copied := [clip for episode in episodes if (clip := lerobot.copied_clip(episode, camera))]:
        orders = [episode.scan.videos[camera].order for episode in episodes]
        return partial(remux.join, copied, episodes[0].info.frame_rate, orders=orders)
    return partial(_encode_video, episodes, camera)


def _encode_video(episodes: list[PlannedEpisode], camera: str, target: Path) -> None:
    with TemporaryDirectory(dir=target.parent) as folder:
        drafts = [Path(folder, f"{episode.index}.mp4") for episode in episodes]
        lerobot.encode(episodes, camera, drafts)
        remux.join(list(map(Clip, drafts)), episodes[0].info.frame_rate, target)


def _write_tables(tables: Iterator[pa.Table], target: Path) -> None:
    """One row group an episode, so that reading an episode reads nothing else."""
    first = next(tables)
    with table_writer(target, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _locators(plan: PlannedDataset) -> list[Row]:
    rows = [dict(episode.row) for episode in plan.episodes]
    table_shards, rate = shards.table_shards(plan), plan.info.frame_rate
    for shard in table_shards:
        for episode in shard.episodes:
            rows[episode.index] |= {f"data/{name}": value for name, value in shard.place.items()} | {
                "dataset_from_index": episode.first_frame,
                "dataset_to_index": episode.first_frame + episode.length,
                "meta/episodes/chunk_index": 0,
                "meta/episodes/file_index": 0,
            }
    for camera in plan.info.video_keys:
        for shard in shards.video_shards(plan, table_shards, camera):
            start = 0
            for episode in shard.episodes:
                video = episode.packets(camera)
                first = start + (video.hidden_before if video else 0)
                times = {
                    "from_timestamp": float(first / rate),
                    "to_timestamp": float((first + episode.length) / rate),
                }
                rows[episode.index] |= {f"videos/{camera}/{k}": v for k, v in (shard.place | times).items()}
                start += shards.packet_count(episode, camera)
    return rows
