"""Writes LeRobot v2.1."""

import shutil
from functools import partial
from pathlib import Path, PurePosixPath

from eva_pipeline.base.documents import Row, to_lines
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.base.tables import write_table
from eva_pipeline.formats import lerobot
from eva_pipeline.media import remux
from eva_pipeline.model import layout, statistics
from eva_pipeline.model.format import EpisodeStatistics, Fidelity, Job
from eva_pipeline.model.info import Info
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import Copying, PlannedDataset, PlannedEpisode
from eva_pipeline.model.statistics import Summary

OF_OTHER_FORMATS = ("embedded_images", "data_files_size_in_mb", "video_files_size_in_mb")


def fidelity(info: Info, options: ExportOptions) -> Fidelity:
    return Fidelity(Copying(whole_files=True), is_lerobot=True, has_modality=True)


def jobs(plan: PlannedDataset, options: ExportOptions) -> list[Job]:
    template = _video_template(plan)
    tables = [
        Job(
            plan.info.episode_path(layout.V2_DATA_PATH, episode.index),
            partial(_write_table, episode),
            value_sha256(episode.table_recipe),
            episode.scan.table_bytes,
        )
        for episode in plan.episodes
    ]
    videos = [
        _video_job(episode, camera, plan.info.episode_path(template, episode.index, camera))
        for episode in plan.episodes
        for camera in episode.video_keys
    ]
    return tables + videos


def finalize(root: Path, plan: PlannedDataset, summaries: EpisodeStatistics, info: Row) -> Row:
    template = _video_template(plan)
    each = enumerate(map(_in_three_colours, summaries))
    rows = ({"episode_index": index, "stats": statistics.to_json(own)} for index, own in each)
    (root / layout.EPISODE_STATS).write_bytes(to_lines(rows))
    return {name: value for name, value in info.items() if name not in OF_OTHER_FORMATS} | {
        "codebase_version": "v2.1",
        "data_path": layout.V2_DATA_PATH,
        "video_path": template if plan.info.video_keys else None,
        "features": lerobot.with_true_codecs(
            plan,
            info["features"],
            lambda episode, key: root / plan.info.episode_path(template, episode.index, key),
        ),
    }


def _video_job(episode: PlannedEpisode, camera: str, path: str) -> Job:
    clip, size_bytes = lerobot.copied_clip(episode, camera), lerobot.video_bytes(episode, camera)
    recipe = value_sha256(lerobot.video_recipe(episode, camera))
    if clip is None:
        return Job(path, partial(_encode, episode, camera), recipe, size_bytes)
    if episode.is_copied_whole(camera):
        return Job(path, partial(shutil.copyfile, clip.path), episode.scan.identity(camera), size_bytes)
    cut_out = partial(remux.join, [clip], episode.info.frame_rate, orders=[episode.scan.videos[camera].order])
    return Job(path, cut_out, recipe, size_bytes)


def _encode(episode: PlannedEpisode, camera: str, target: Path) -> None:
    lerobot.encode([episode], camera, [target])


def _in_three_colours(summaries: dict[str, Summary]) -> dict[str, Summary]:
    """lerobot 0.3.3 takes every feature with `image` in its name to have three."""
    return {
        name: Summary((3, 1, 1), summary.count, summary.weights.repeat(3), summary.values.repeat(3, axis=1))
        if "image" in name and summary.shape == (1, 1, 1)
        else summary
        for name, summary in summaries.items()
    }


def _video_template(plan: PlannedDataset) -> str:
    """The standard template. Where files are copied as they are, it has their extension."""
    for episode in plan.episodes:
        for camera in episode.video_keys:
            if episode.is_copied_whole(camera):
                suffix = PurePosixPath(episode.source.videos[camera].file).suffix
                return layout.V2_VIDEO_PATH.removesuffix(".mp4") + suffix
    return layout.V2_VIDEO_PATH


def _write_table(episode: PlannedEpisode, target: Path) -> None:
    write_table(target, episode.table())
