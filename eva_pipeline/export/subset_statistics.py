"""A subset's statistics: of each episode, and of all its frames together."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from eva_pipeline.base.tables import to_columns
from eva_pipeline.base.workers import Workers
from eva_pipeline.model.format import EpisodeStatistics
from eva_pipeline.model.histogram import FLAT_SHARE, Histogram
from eva_pipeline.model.info import Info
from eva_pipeline.model.non_finite import name_channels
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode
from eva_pipeline.model.relative_actions import ACTION, RELATIVE_ACTION, STATE, RelativeActions
from eva_pipeline.model.statistics import (
    MOMENTS,
    QUANTILES,
    Summary,
    channels_of,
    is_normalised,
    numeric,
    pool_by_name,
    summarise,
)

Histograms = dict[tuple[str, tuple[int, ...]], Histogram]
"""By a column's name and shape."""


def subset_statistics(plan: PlannedDataset, workers: Workers) -> tuple[EpisodeStatistics, dict[str, Summary]]:
    # Histograms are megabytes each, so there is one set for each worker.
    size = max(1, math.ceil(len(plan.episodes) / workers.count))
    shares = [plan.episodes[start : start + size] for start in range(0, len(plan.episodes), size)]
    described = workers.map("Describing tables", partial(_of_tables, plan.relative_actions), shares)
    each = [summaries for own, _ in described for summaries in own]
    for summaries, cameras in zip(each, _of_cameras(plan.episodes, workers), strict=True):
        summaries.update(cameras)
    pooled = pool_by_name(each)
    for name in pooled.keys() - set(plan.info.cameras):
        key = name, pooled[name].shape
        whole, *rest = (histograms[key] for _, histograms in described if key in histograms)
        for histogram in rest:
            whole.merge(histogram)
        pooled[name] = whole.completed(pooled[name])
    if RELATIVE_ACTION in pooled:
        pooled[ACTION] = pooled.pop(RELATIVE_ACTION)
        each = [
            {name: own for name, own in summaries.items() if name != RELATIVE_ACTION} for summaries in each
        ]
    return each, pooled


def with_usable_quantiles(pooled: dict[str, Summary], info: Info) -> tuple[dict[str, Summary], list[str]]:
    """LeRobot divides by q99 - q01, which is 0 in a channel that seldom moves."""
    usable, named = dict(pooled), []
    for name, summary in pooled.items():
        if name in info.cameras or not is_normalised(name):
            continue
        values = dict(zip([*MOMENTS, *QUANTILES], summary.values, strict=True))
        if (is_flat := values["q99"] - values["q01"] < FLAT_SHARE * (values["max"] - values["min"])).any():
            values["q01"] = np.where(is_flat, values["min"], values["q01"])
            values["q99"] = np.where(is_flat, values["max"], values["q99"])
            usable[name] = Summary(
                summary.shape, summary.count, summary.weights, np.array([*values.values()])
            )
            named.append(name_channels(info, name, np.flatnonzero(is_flat).tolist()))
    remark = (
        f"stated the min and max of {', '.join(named)} as q01 and q99. "
        "The true ones are equal, so LeRobot's normaliser would divide by 0"
    )
    return usable, [remark] if named else []


def _of_tables(
    relative: RelativeActions | None, episodes: Sequence[PlannedEpisode]
) -> tuple[EpisodeStatistics, Histograms]:
    each, histograms = [], Histograms()
    for episode in episodes:
        with episode.named_in_errors():
            columns = numeric(to_columns(episode.table(), without=episode.image_keys))
        if relative and episode.length >= relative.chunk_size:
            columns[RELATIVE_ACTION] = relative.values(columns[ACTION], columns[STATE])
        each.append(summarise(columns))
        for name, numbers in columns.items():
            key, channels = (name, each[-1][name].shape), channels_of(numbers)
            if key not in histograms:
                histograms[key] = Histogram(len(channels))
            histograms[key].add(channels)
    for histogram in histograms.values():
        histogram.settle()
    return each, histograms


def _of_cameras(episodes: Sequence[PlannedEpisode], workers: Workers) -> EpisodeStatistics:
    """As the source states them, and where it does not, from sampled pictures."""
    unstated = [episode for episode in episodes if set(episode.cameras) - episode.camera_statistics.keys()]
    sampled = workers.map("Describing pictures", _camera_statistics, unstated)
    by_index = {episode.index: own for episode, own in zip(unstated, sampled, strict=True)}
    return [by_index.get(episode.index) or _camera_statistics(episode) for episode in episodes]


def _camera_statistics(episode: PlannedEpisode) -> dict[str, Summary]:
    with episode.named_in_errors():
        return {
            camera: episode.camera_statistics.get(camera)
            or Summary.of_track(episode.track(camera), episode.length)
            for camera in episode.cameras
        }
