"""Statistics of one episode's features, and of many episodes pooled.

Values that are not finite are left out, since JSON cannot hold what they would make of a mean.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Self

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.tables import Column, to_numbers
from eva_pipeline.model.depth import DEPTH_UNIT, camera_info
from eva_pipeline.model.track import Track

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
LEVELS = np.array(list(QUANTILES.values()))
MOMENTS = ("min", "max", "mean", "std")
KINDS = (*MOMENTS, *QUANTILES)
# A wider feature, such as a depth map stored as numbers, is summarised as one channel.
MAX_CHANNELS = 4096
SAMPLED_PICTURES = 8
SAMPLED_SIDE = 160
MIN_STD_OF_RANGE = 0.04


class Summary:
    """One feature's statistics. There are many thousands, so the numbers are kept as bytes."""

    __slots__ = ("_numbers", "count", "shape")

    def __init__(self, shape: tuple[int, ...], count: int, weights: Array, values: Array) -> None:
        self.shape, self.count = shape, count
        self._numbers = np.concatenate([weights, values], axis=None, dtype=np.float64).tobytes()

    @property
    def weights(self) -> Array:
        """For each channel, how many finite values it has."""
        return np.frombuffer(self._numbers, count=math.prod(self.shape))

    @property
    def values(self) -> Array:
        """A row for each of `MOMENTS`, then for each of `QUANTILES` if they are known; a column a channel."""
        return np.frombuffer(self._numbers).reshape(-1, math.prod(self.shape))[1:]

    @classmethod
    def of_each(cls, features: Sequence[Array]) -> Iterator[tuple[Self, Array]]:
        """Features with equally many values a channel. Together they take little longer than one."""
        parts = [numbers.reshape(-1, math.prod(_shape(numbers))).T for numbers in features]
        channels = np.concatenate(parts, out=np.empty((sum(map(len, parts)), parts[0].shape[1])))
        finite = np.isfinite(channels)
        channels[~finite] = np.inf
        channels.sort()
        weights, start = np.count_nonzero(finite, axis=1), 0
        if finite.all():
            values = _describe(channels)
        else:
            kept = (row[:n] if n else np.zeros(1) for row, n in zip(channels, weights, strict=True))
            values = np.hstack([_describe(row[np.newaxis]) for row in kept])
        for numbers, part in zip(features, parts, strict=True):
            own = slice(start, start := start + len(part))
            yield cls(_shape(numbers), len(numbers), weights[own], values[:, own]), channels[own]

    @classmethod
    def of_pictures(cls, pictures: Sequence[Array]) -> Self:
        """Per colour, on a scale of 0 to 1. Depth keeps its stored unit, as in LeRobot."""
        step = max(1, max(pictures[0].shape[:2]) // SAMPLED_SIDE)
        colours = pictures[0].shape[2] if pictures[0].ndim == 3 else 1
        pixels = np.concatenate([picture[::step, ::step].reshape(-1, colours) for picture in pictures])
        planes = np.nan_to_num(np.ascontiguousarray(pixels.T), posinf=0, neginf=0)
        moments = [getattr(planes, name)(axis=1) for name in MOMENTS]
        values = np.array(moments, np.float64) / (255 if pixels.dtype == np.uint8 else 1)
        return cls((colours, 1, 1), len(pictures), np.full(colours, len(pictures)), values)

    @classmethod
    def of_track(cls, track: Track, length: int) -> Self:
        """From a few of its pictures."""
        return cls.of_pictures(list(track.sample(range(length), SAMPLED_PICTURES).values()))

    @classmethod
    def of_stated(cls, stated: object) -> Self | None:
        """The moments as a dataset states them, unless they are incomplete."""
        if not isinstance(stated, dict):
            return None
        try:
            values = np.array([stated[name] for name in MOMENTS], np.float64)
            count = whole_number(np.ravel(stated["count"]).tolist()[0])
        except (KeyError, IndexError, TypeError, ValueError, OverflowError):
            return None
        if not count or not values.size or not np.isfinite(values).all():
            return None
        return cls(
            values.shape[1:] or (1,), count, np.full(values[0].size, count), values.reshape(len(MOMENTS), -1)
        )

    @classmethod
    def of_stated_pictures(cls, stated: object, *, is_depth: bool, unit_mm: float = 1) -> Self | None:
        """The same for a camera, unless they have another shape or scale, or have collapsed."""
        summary = cls.of_stated(stated)
        if summary is None or summary.is_collapsed:
            return None
        if is_depth:
            summary = summary.scaled(unit_mm)
            return summary if summary.shape == (1, 1, 1) and summary.values.max() > 1 else None
        is_on_scale = 0 <= summary.values.min() <= summary.values.max() <= 1
        return summary if summary.shape == (3, 1, 1) and is_on_scale else None

    @property
    def is_collapsed(self) -> bool:
        """Whether the std is too small for pictures of that range, as when squares overflowed 8 bits."""
        low, high, _, std = self.values[: len(MOMENTS)]
        return bool((std < MIN_STD_OF_RANGE * (high - low)).any())

    @classmethod
    def pool(cls, parts: Sequence[Self]) -> Self:
        """The moments of all the parts that have the first one's shape. Quantiles need a `Histogram`."""
        parts = [part for part in parts if part.shape == parts[0].shape]
        channels, rows = math.prod(parts[0].shape), 1 + len(MOMENTS)
        stacked = np.array([np.frombuffer(part._numbers, count=rows * channels) for part in parts])
        weights, low, high, mean, std = stacked.reshape(len(parts), rows, channels).swapaxes(0, 1)
        total = weights.sum(axis=0)
        share = weights / np.maximum(total, 1)
        pooled_mean = (share * mean).sum(axis=0)
        values = [
            np.where(weights > 0, low, np.inf).min(axis=0),
            np.where(weights > 0, high, -np.inf).max(axis=0),
            pooled_mean,
            np.sqrt((share * (std**2 + (mean - pooled_mean) ** 2)).sum(axis=0)),
        ]
        values[2] = np.where(total > 0, np.clip(pooled_mean, values[0], values[1]), 0)
        return cls(parts[0].shape, sum(part.count for part in parts), total, np.where(total > 0, values, 0))

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> dict[str, Array]:
        """What `to_json` gives of each, on axis 0. They have one shape."""
        values = np.array([part.values for part in parts]).reshape(len(parts), -1, *parts[0].shape)
        counts = np.array([[part.count] for part in parts])
        return dict(zip(KINDS, values.swapaxes(0, 1), strict=False)) | {"count": counts}

    def scaled(self, factor: float) -> Self:
        return self if factor == 1 else type(self)(self.shape, self.count, self.weights, self.values * factor)

    def to_plain(self) -> list[object]:
        return [self.shape, self.count, self._numbers]

    @classmethod
    def from_plain(cls, shape: list[int], count: int, numbers: bytes) -> Self:
        summary = cls.__new__(cls)
        summary.shape, summary.count, summary._numbers = tuple(shape), count, numbers
        return summary

    def to_json(self) -> Row:
        rows = self.values.reshape(-1, *self.shape).tolist()
        return dict(zip(KINDS, rows, strict=False)) | {"count": [self.count]}


CameraStatistics = dict[int, dict[str, Summary]]
"""By episode and camera."""


def numeric(columns: Mapping[str, Column]) -> dict[str, Array]:
    converted = {name: to_numbers(column) for name, column in columns.items()}
    return {name: numbers for name, numbers in converted.items() if numbers is not None and numbers.size}


def summarise(columns: Mapping[str, Column]) -> dict[str, Summary]:
    return {name: summary for name, (summary, _) in with_sorted_channels(numeric(columns)).items()}


def with_sorted_channels(features: dict[str, Array]) -> dict[str, tuple[Summary, Array]]:
    """Each one's summary, and a sorted row for each channel, with infinity for whatever is not finite."""
    alike = groupby(features.values(), lambda numbers: numbers.size // math.prod(_shape(numbers)))
    found = (own for _, group in alike for own in Summary.of_each(list(group)))
    return dict(zip(features, found, strict=True))


def pool_by_name(episodes: Iterable[dict[str, Summary]]) -> dict[str, Summary]:
    parts = by_key(named for summaries in episodes for named in summaries.items())
    return {name: Summary.pool(summaries) for name, summaries in parts.items()}


def is_normalised(feature: str) -> bool:
    """Whether LeRobot's policies scale it by its statistics."""
    return feature.startswith(("observation", "action"))


def refused_by_lerobot(each: Iterable[dict[str, Summary]], cameras: Collection[str]) -> set[str]:
    """It will not open a dataset that has statistics of these: of several shapes, or of no picture's."""
    shapes = by_key((name, summary.shape) for summaries in each for name, summary in summaries.items())
    uneven = {name for name, own in shapes.items() if len(set(own)) > 1}
    return uneven | {name for name in shapes if "image" in name and name not in cameras}


def stated_unit_mm(feature: Row) -> float:
    """A depth video is read in millimetres, but LeRobot states its statistics in its `depth_unit`."""
    return 1000 if feature.get("dtype") == "video" and camera_info(feature).get(DEPTH_UNIT) == "m" else 1


def in_stated_units(summaries: dict[str, Summary], features: dict[str, Row]) -> dict[str, Summary]:
    return {name: own.scaled(1 / stated_unit_mm(features.get(name, {}))) for name, own in summaries.items()}


def to_json(summaries: dict[str, Summary]) -> Row:
    return {name: summary.to_json() for name, summary in summaries.items()}


def _shape(numbers: Array) -> tuple[int, ...]:
    return numbers.shape[1:] if numbers.ndim > 1 and numbers[0].size <= MAX_CHANNELS else (1,)


def _describe(ordered: Array) -> Array:
    ranks = LEVELS * (ordered.shape[1] - 1)
    below, above = ordered[:, np.floor(ranks).astype(int)], ordered[:, np.ceil(ranks).astype(int)]
    quantiles = below + (above - below) * (ranks % 1)
    return np.vstack([ordered[:, 0], ordered[:, -1], ordered.mean(axis=1), ordered.std(axis=1), quantiles.T])
