"""Finds where a series, with a value for each take, steps to another level and stays there."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.usual import SIGMAS_IN_A_MEDIAN_DEVIATION

# So many takes must agree on each side. Up to `WINDOW` tell the levels.
AGREEING, WINDOW = 3, 8
MIN_TAKES = 2 * AGREEING
SPREADS = 5


class Step(NamedTuple):
    at: int
    """The place of the first value on the new level."""
    before: float
    after: float


def steps(values: Array, least: float) -> Iterator[Step]:
    """Those that are larger than `least`, and than the series' own scatter."""
    if len(values) < MIN_TAKES:
        return
    least = max(least, SPREADS * scatter(values))
    levels = np.median(sliding_window_view(values, AGREEING), axis=1)
    start = 0
    for near in np.flatnonzero(np.abs(levels[AGREEING:] - levels[:-AGREEING]) > least / 2) + AGREEING:
        if near < start + AGREEING:
            continue
        before, after = values[max(start, near - WINDOW) : near], values[near : near + WINDOW]
        old, new = float(np.median(before)), float(np.median(after[: 2 * AGREEING - 1]))
        is_new = np.abs(np.r_[before[-AGREEING:], after[:AGREEING]] - new) < abs(new - old) / 2
        # One take before the step may have strayed, but not the last.
        is_step = is_new[AGREEING:].all() and not is_new[AGREEING - 1] and is_new.sum() <= AGREEING + 1
        if is_step and abs(new - old) > least:
            start = int(near)
            yield Step(start, old, new)


def scatter(values: Array) -> float:
    """The standard deviation, as told from neighbours, which a step does not move. A few show less of it."""
    deviation = SIGMAS_IN_A_MEDIAN_DEVIATION * np.median(np.abs(np.diff(values))) / np.sqrt(2)
    return float(deviation * (1 + AGREEING / len(values)))
