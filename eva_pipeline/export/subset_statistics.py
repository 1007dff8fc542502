"""A subset's statistics: of each episode, and of all its frames together."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from eva_pipeline.base.arrays import pack, unpack
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog import cache
from eva_pipeline.export.table_statistics import STATISTICS, Block, TableStatistics
from eva_pipeline.formats.lerobot import video_recipe
from eva_pipeline.model import statistics
from eva_pipeline.model.format import EpisodeStatistics
from eva_pipeline.model.histogram import FLAT_SHARE
from eva_pipeline.model.info import Info
from eva_pipeline.model.non_finite import name_channels
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode
from eva_pipeline.model.relative_actions import ACTION, RELATIVE_ACTION
from eva_pipeline.model.statistics import KINDS, Summary, is_normalised


def table_statistics(
    plans: Sequence[PlannedDataset], workers: Workers, *, for_lerobot: bool
) -> list[TableStatistics]:
    """In one stage, so that no worker waits while another reads a subset's only block."""
    found = [TableStatistics() for _ in plans]
    blocks = [Block.each_of(plan, plan.relative_actions if for_lerobot else None) for plan in plans]
    totals = (total for total, own in zip(found, blocks, strict=True) for _ in own)
    if all(block.path and block.path.exists() for block in chain(*blocks)):
        workers = Workers(1, workers.progress)  # Sending a block would take as long as recalling it.
    stage = workers.queue("Describing tables", Block.statistics, list(chain(*blocks)))
    stage.for_each(lambda block: next(totals).extend(block))
    return found


def subset_statistics(
    plan: PlannedDataset, tables: TableStatistics, workers: Workers, *, for_lerobot: bool
) -> tuple[EpisodeStatistics, dict[str, Summary]]:
    each = tables.each
    for summaries, cameras in zip(each, _of_cameras(plan.raw, plan.episodes, workers), strict=True):
        summaries.update(cameras)
    pooled = statistics.pool_by_name(each)
    for name in pooled.keys() - set(plan.info.cameras):
        pooled[name] = tables.histograms[name, pooled[name].shape].completed(pooled[name])
    if not for_lerobot:
        return each, pooled
    if RELATIVE_ACTION in pooled:
        pooled[ACTION] = pooled[RELATIVE_ACTION]
    left_out = {RELATIVE_ACTION, *statistics.refused_by_lerobot(each, plan.info.cameras)}
    kept = ({name: own[name] for name in own if name not in left_out} for own in [*each, pooled])
    *each, pooled = (statistics.in_stated_units(own, plan.info.features) for own in kept)
    return each, pooled


def with_usable_quantiles(pooled: dict[str, Summary], info: Info) -> tuple[dict[str, Summary], list[str]]:
    """LeRobot divides by q99 - q01, which is 0 in a channel that seldom moves."""
    usable, named = dict(pooled), []
    for name, summary in pooled.items():
        if name in info.cameras or not is_normalised(name):
            continue
        values = dict(zip(KINDS, summary.values, strict=True))
        if (is_flat := values["q99"] - values["q01"] < FLAT_SHARE * (values["max"] - values["min"])).any():
            values["q01"] = np.where(is_flat, values["min"], values["q01"])
            values["q99"] = np.where(is_flat, values["max"], values["q99"])
            widened = np.array([*values.values()])
            usable[name] = Summary(summary.shape, summary.count, summary.weights, widened)
            named.append(name_channels(info, name, np.flatnonzero(is_flat).tolist()))
    remark = (
        f"stated the min and max of {', '.join(named)} as q01 and q99. "
        "The true ones are equal, so LeRobot's normaliser would divide by 0"
    )
    return usable, [remark] if named else []


def _of_cameras(raw: Path | None, episodes: Sequence[PlannedEpisode], workers: Workers) -> EpisodeStatistics:
    """As the source states them, and where it does not, from sampled pictures."""
    unstated = [(each, key) for each in episodes for key in each.cameras if key not in each.camera_statistics]
    sampled = iter(workers.map("Describing pictures", partial(_sampled, raw), unstated))
    return [{key: own.camera_statistics.get(key) or next(sampled) for key in own.cameras} for own in episodes]


def _sampled(raw: Path | None, wanted: tuple[PlannedEpisode, str]) -> Summary:
    episode, camera = wanted

    def sample() -> bytes:
        with episode.unchanged(), episode.named_in_errors():
            return pack(Summary.of_track(episode.track(camera), episode.length).to_plain())

    key = [camera, video_recipe(episode, camera)]
    content = cache.cached(cache.cache_path(raw, STATISTICS, key), sample) if raw else sample()
    return Summary.from_plain(*unpack(content))
