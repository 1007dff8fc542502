"""Holds the statistics that a written dataset states against its own tables and its source's pictures."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row, read_json
from eva_pipeline.base.tables import Column
from eva_pipeline.export.table_statistics import Block
from eva_pipeline.export.verify.checklist import Checklist
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.export.verify.report import Point
from eva_pipeline.model import layout, statistics
from eva_pipeline.model.format import Fidelity
from eva_pipeline.model.histogram import FLAT_SHARE, PRECISION
from eva_pipeline.model.info import Info
from eva_pipeline.model.relative_actions import ACTION, RELATIVE_ACTION, STATE, RelativeActions
from eva_pipeline.model.source import Source
from eva_pipeline.model.statistics import LEVELS, QUANTILES, Summary

Bounds = dict[str, Array]


@dataclass
class Measured:
    """The real statistics of some episodes."""

    each: dict[int, dict[str, Summary]] = field(default_factory=dict)
    """By episode."""
    ranks: dict[str, Array] = field(default_factory=dict)
    """For each stated quantile and channel, how many values are clearly below it, and not clearly above."""

    @classmethod
    def of(
        cls, index: int, columns: dict[str, Column], bounds: Bounds, relative: RelativeActions | None
    ) -> Self:
        summaries, ranks, numeric = {}, {}, statistics.numeric(columns)
        if relative and len(numeric[ACTION]) >= relative.chunk_size:
            numeric[RELATIVE_ACTION] = _relative_actions(numeric[ACTION], numeric[STATE], relative)
        for name, (summary, channels) in statistics.with_sorted_channels(numeric).items():
            summaries[name] = summary
            if name in bounds and bounds[name].shape[-1] == len(channels):
                both = zip(channels, bounds[name].T, strict=True)
                ranks[name] = np.array([values.searchsorted(own, "right") for values, own in both]).T
        return cls({index: summaries}, ranks)

    @classmethod
    def of_block(cls, bounds: Bounds, block: Block) -> Self:
        """Its statistics were held against these very tables before. Its histograms give the new ranks."""
        found = block.statistics()
        ranks = {
            name: histogram.ranks(bounds[name])
            for (name, shape), histogram in found.histograms.items()
            if name in bounds and bounds[name].shape[-1] == math.prod(shape)
        }
        return cls(dict(zip(block.indices, found.each, strict=True)), ranks)

    def merge(self, other: Self) -> None:
        self.each |= other.each
        for name, ranks in other.ranks.items():
            self.ranks[name] = self.ranks.get(name, 0) + ranks


def of_cameras(original: Original, names: Iterable[str], info: Info, *, decode: bool) -> dict[str, Summary]:
    """A camera that shows what it did keeps the source's. Any other is sampled again, if `decode`."""
    if original.camera_statistics is None:
        return {}
    found, edits = {}, original.edits
    for name in names:
        if not edits.of_camera(edits.stored_name(name)) and name in original.camera_statistics:
            found[name] = original.camera_statistics[name]
        elif decode:
            pictures = original.cameras()[name].sample(statistics.SAMPLED_PICTURES)
            found[name] = Summary.of_pictures(list(pictures.values()))
    return statistics.in_stated_units(found, info.features)


def quantile_bounds(written: Source) -> Bounds:
    """Just under and just over each stated quantile. Counting the values against them proves it.

    The last pair is a little wider, around the median. It shows whether the channel is flat.
    """
    bounds = {}
    for name, stated in read_json(written.root / layout.STATS).items():
        try:
            low, high, *quantiles = (
                np.ravel(stated[kind]).astype(np.float64) for kind in ("min", "max", *QUANTILES)
            )
            margin = PRECISION * (high - low) + 1e-9 * np.maximum(abs(low), abs(high)) + 1e-300
            centres = np.array([*quantiles, np.ravel(stated["q50"])])
            margins = np.array([margin] * len(quantiles) + [2 * margin + FLAT_SHARE * (high - low)])
            bounds[name] = np.array([centres - margins, centres + margins])
        except (LookupError, TypeError, ValueError):
            continue
    return bounds | ({RELATIVE_ACTION: bounds[ACTION]} if ACTION in bounds else {})


def statistics_faults(
    written: Source, measured: Measured, fidelity: Fidelity, checklist: Checklist, *, widens: bool
) -> Iterator[str]:
    """`widens` is whether the writer stated min and max where q01 and q99 were equal."""
    cameras, each = written.info.cameras, [measured.each.get(row.index, {}) for row in written.rows]
    unsampled = [key for key in cameras if any(key not in own for own in each)]
    left_out = statistics.refused_by_lerobot(each, cameras) if fidelity.is_lerobot else set()
    for index, stated in written.stated_statistics():
        if not 0 <= index < len(each):
            continue  # The layout says so.
        present = {name: own for name, own in stated.items() if own.get("count") is not None}
        for camera in (key for key in cameras if key not in each[index]):
            if summary := _of_stated_camera(present.get(camera), written.info, camera):
                each[index] = each[index] | {camera: summary}
        expected = {
            name: summary for name, summary in each[index].items() if name not in {*left_out, RELATIVE_ACTION}
        }
        yield from (f"{fault} in episode {index}" for fault in _faults(present, expected))
    stated, pooled = read_json(written.root / layout.STATS), statistics.pool_by_name(each)
    all_ranks: dict[str, Array | None] = dict(measured.ranks)
    if RELATIVE_ACTION in pooled:
        pooled[ACTION] = pooled.pop(RELATIVE_ACTION)
        all_ranks = all_ranks | {ACTION: all_ranks.get(RELATIVE_ACTION)}
    if unsampled := [key for key in unsampled if key in stated]:
        checklist.skip([Point.STATISTICS], "some cameras' statistics, which --deep samples again")
    unknown = {
        key
        for key in unsampled
        if not written.statistics_files
        or key not in pooled
        or np.shape(stated[key].get("mean")) not in (pooled[key].shape, (3, 1, 1))
    }
    expected = {name: summary for name, summary in pooled.items() if name not in left_out | unknown}
    yield from _faults({name: own for name, own in stated.items() if name not in unknown}, expected)
    for name in expected.keys() - set(cameras):
        ranks, is_widened = all_ranks.get(name), widens and statistics.is_normalised(name)
        if ranks is None or not _has_true_quantiles(stated[name], expected[name], ranks, is_widened):
            yield f"the quantiles of {name} are not those of the tables"
    checklist.checked[Point.STATISTICS] += len(expected)


def _of_stated_camera(stated: Row | None, info: Info, camera: str) -> Summary | None:
    """A depth map's one channel is stated three times in v2.1."""
    summary = Summary.of_stated(stated)
    if summary and summary.shape == (3, 1, 1) and 1 in info.features[camera]["shape"]:
        return Summary((1, 1, 1), summary.count, summary.weights[:1], summary.values[:, :1])
    return summary


def first_release_faults(written: Source, measured: Measured, checklist: Checklist) -> Iterator[str]:
    """Its cameras' statistics followed other rules."""
    stated = read_json(written.root / layout.STATS)
    pooled = statistics.pool_by_name(measured.each.values())
    yield from _faults({name: own for name, own in stated.items() if name in pooled}, pooled)
    checklist.checked[Point.STATISTICS] += len(pooled)


def _relative_actions(action: Array, state: Array, relative: RelativeActions) -> Array:
    starts = len(action) - relative.chunk_size + 1
    origin = np.zeros((starts, action.shape[1]))
    for channel in set(relative.channels).intersection(range(state.shape[1])):
        origin[:, channel] = state[:starts, channel]
    return np.concatenate([action[ahead : ahead + starts] - origin for ahead in range(relative.chunk_size)])


def _faults(stated: Row, real: dict[str, Summary]) -> Iterator[str]:
    for name in sorted(stated.keys() ^ real.keys()):
        yield f"there are statistics of {name} that should not be, or none where they should"
    for name in stated.keys() & real.keys():
        expected = real[name].to_json()
        for kind, values in expected.items() if stated[name] != expected else ():
            try:
                written = np.array(stated[name][kind], np.float64)
                # A depth map's one channel is stated three times in v2.1.
                has_shape = written.shape == np.shape(values) or written.shape == (3, 1, 1)
                holds = has_shape and (abs(written - values) <= 1e-9 * abs(written) + 1e-12).all()
            except (LookupError, TypeError, ValueError):
                holds = False
            if not holds:
                yield f"the {kind} of {name} is not that of the data"


def _has_true_quantiles(stated: Row, pooled: Summary, ranks: Array, is_widened: bool) -> bool:
    wanted = dict(zip(QUANTILES, LEVELS[:, np.newaxis] * (pooled.weights - 1), strict=True))

    def holds(bound: int, quantile: str) -> Array:
        below, not_above = ranks[:, bound]
        return np.asarray((below <= np.ceil(wanted[quantile])) & (not_above > np.floor(wanted[quantile])))

    is_true = {quantile: holds(bound, quantile) for bound, quantile in enumerate(QUANTILES)}
    if is_widened:
        low, high, q01, q99 = (np.ravel(stated[name]) for name in ("min", "max", "q01", "q99"))
        is_replaced = holds(-1, "q01") & holds(-1, "q99") & (q01 == low) & (q99 == high)
        is_usable = q99 - q01 >= FLAT_SHARE * (high - low)
        is_true["q01"] = is_true["q99"] = is_usable & ((is_true["q01"] & is_true["q99"]) | is_replaced)
    return bool((np.all([*is_true.values()], axis=0) | (pooled.weights == 0)).all())
