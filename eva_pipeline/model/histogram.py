"""Finds the quantiles of any number of frames in one pass, in fixed memory."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.model.statistics import LEVELS, Summary

# A quantile is off by less than one bin, and a bin is at most this share of the range.
PRECISION = 1 / 2048
# Two quantiles that are closer than this share of the range count as equal.
FLAT_SHARE = 2 * PRECISION
# A bin's width is a power of two, so the range takes up between half of them and all.
BINS = 4100
# Counting has a cost for each bin, so values wait until they outnumber the bins, or are this many in all.
MAX_WAITING = 2**22


class Histogram:
    """Of one feature. Bins lie at multiples of their width, so when the range grows, whole bins join."""

    def __init__(self, channels: int) -> None:
        self._channels = [_Channel() for _ in range(channels)]
        self._waiting: list[Array] = []
        self._waiting_values = 0

    def add(self, channels: Array) -> None:
        """Channels on axis 0, and their values on axis 1."""
        self._waiting.append(channels.copy())  # A view would keep its wide neighbours in memory.
        self._waiting_values += channels.size
        if self._waiting_values >= min(2 * BINS * len(channels), MAX_WAITING):
            self.settle()

    def settle(self) -> None:
        """Count the values that wait."""
        if self._waiting:
            rows = np.ascontiguousarray(np.hstack(self._waiting))
            for channel, values in zip(self._channels, rows, strict=True):
                channel.add_values(values[np.isfinite(values)])
        self._waiting, self._waiting_values = [], 0

    def merge(self, other: Self) -> None:
        other.settle()
        for ours, theirs in zip(self._channels, other._channels, strict=True):
            ours.merge(theirs)

    def ranks(self, bounds: Array) -> Array:
        """How many values are at or below each bound, to within a bin. The last axis is the channels'."""
        self.settle()
        return np.stack([own.ranks(bounds[..., n]) for n, own in enumerate(self._channels)], axis=-1)

    def to_plain(self) -> list[Row]:
        self.settle()
        return list(map(vars, self._channels))

    @classmethod
    def from_plain(cls, channels: list[Row]) -> Self:
        histogram = cls(0)
        histogram._channels = [_Channel(**fields) for fields in channels]
        return histogram

    def completed(self, pooled: Summary) -> Summary:
        """The moments of the same values, with their quantiles."""
        self.settle()
        quantiles = np.transpose([channel.quantiles() for channel in self._channels])
        moments = pooled.values
        values = np.vstack([moments, np.clip(quantiles, moments[0], moments[1])])
        return Summary(pooled.shape, pooled.count, pooled.weights, values)


@dataclass
class _Channel:
    """The bins that hold anything, in order.

    Each stands for the mean of its values, which is exact for constants, flags and small indices.
    """

    counts: Array = field(default_factory=lambda: np.zeros(0))
    sums: Array = field(default_factory=lambda: np.zeros(0))
    low: float = np.inf
    high: float = -np.inf

    def add_values(self, values: Array) -> None:
        if len(values):
            self._add(values, np.ones(len(values)), values, values.min(), values.max())

    def merge(self, other: Self) -> None:
        if len(other.counts):
            self._add(other._means(), other.counts, other.sums, other.low, other.high)

    def _add(self, means: Array, counts: Array, sums: Array, low: float, high: float) -> None:
        """More values or bins, and the range of what they hold."""
        means = np.concatenate([self._means(), means])
        self.low, self.high = min(self.low, low), max(self.high, high)
        _, exponent = np.frexp(self.high / (BINS - 2) - self.low / (BINS - 2))
        places = np.floor(means / np.ldexp(1.0, exponent))
        bins = (places - places.min()).astype(np.int64)
        counts = np.bincount(bins, np.concatenate([self.counts, counts]))
        sums = np.bincount(bins, np.concatenate([self.sums, sums]))
        self.counts, self.sums = counts[counts > 0], sums[counts > 0]

    def quantiles(self) -> Array:
        """Interpolated between ranks, as `numpy.quantile` does."""
        if not len(self.counts):
            return np.zeros(len(LEVELS))
        ranks = LEVELS * (self.counts.sum() - 1)
        bins = np.searchsorted(self.counts.cumsum(), [np.floor(ranks), np.ceil(ranks)], side="right")
        below, above = self._means()[bins]
        quantiles: Array = below + (above - below) * (ranks % 1)
        return quantiles

    def ranks(self, bounds: Array) -> Array:
        return np.append(0, self.counts.cumsum())[np.searchsorted(self._means(), bounds, side="right")]

    def _means(self) -> Array:
        means: Array = (self.sums / self.counts).clip(self.low, self.high)
        return means
