"""LeRobot's depth video, whose 12-bit codes stand for distances."""

import math
from collections.abc import Collection
from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row

PIX_FMT, MAX_CODE = "gray12le", 4095
KEYS = ("video.depth_min", "video.depth_max", "video.shift", "video.use_log")


@dataclass(frozen=True)
class Quantizer:
    """In metres, with LeRobot's defaults. With `use_log`, codes are even steps of log(distance + shift)."""

    depth_min: float = 0.01
    depth_max: float = 10.0
    shift: float = 3.5
    use_log: bool = True

    @classmethod
    def of(cls, info: Row) -> Self | None:
        """From a depth video's `info`. None if its values are millimetres as they are."""
        stated = {key.removeprefix("video."): info[key] for key in KEYS if info.get(key) is not None}
        return cls(**stated) if stated or info.get("video.pix_fmt") == PIX_FMT else None

    @classmethod
    def covering(cls, quantizers: Collection[Self]) -> Self:
        """One of them, if it has the whole range."""
        low, high = min(each.depth_min for each in quantizers), max(each.depth_max for each in quantizers)
        whole = (each for each in quantizers if (each.depth_min, each.depth_max) == (low, high))
        return next(whole, cls(low, high))

    @property
    def is_valid(self) -> bool:
        if not all(isinstance(value, int | float) and math.isfinite(value) for value in astuple(self)):
            return False
        return self.depth_min < self.depth_max and (self.depth_min + self.shift > 0 or not self.use_log)

    def to_info(self) -> Row:
        return dict(zip(KEYS, astuple(self), strict=True))

    def millimetres(self, codes: Array) -> Array:
        return np.asarray(_distances(self)[np.minimum(codes, MAX_CODE)])

    def codes(self, millimetres: Array) -> Array:
        return np.asarray(_nearest_codes(self)[millimetres])

    def error_mm(self, millimetres: Array) -> Array:
        """The furthest that those distances can be from their codes': half a step, and the rounding."""
        if not self.use_log:
            return np.full(millimetres.shape, 500 * (self.depth_max - self.depth_min) / MAX_CODE + 1)
        growth = math.log((self.depth_max + self.shift) / (self.depth_min + self.shift)) / MAX_CODE
        return np.asarray((millimetres + 1000 * self.shift) * growth / 2 + 1)


# All that 16 bits of millimetres can hold, with 0 for no measurement. At 1 m a step is 1.8 mm.
FULL_RANGE = Quantizer(0.0, 65.535, 0.5)


@lru_cache(16)
def _distances(quantizer: Quantizer) -> Array:
    """In float32, so that they are rounded as LeRobot rounds them."""
    low, high, shift, use_log = astuple(quantizer)
    first, last = (math.log(low + shift), math.log(high + shift)) if use_log else (low, high)
    steps = np.arange(MAX_CODE + 1, dtype=np.float32) * ((last - first) / MAX_CODE) + first
    metres = np.clip(np.exp(steps) - shift if use_log else steps, low, high)
    return np.asarray(np.rint(metres * 1000).clip(0, 2**16 - 1), np.uint16)


@lru_cache(16)
def _nearest_codes(quantizer: Quantizer) -> Array:
    distances = _distances(quantizer).astype(np.float64)
    return np.searchsorted((distances[:-1] + distances[1:]) / 2, np.arange(2**16)).astype(np.uint16)
