"""Statistics of a task's episodes that a few bad ones do not move."""

import numpy as np

from eva_pipeline.base.arrays import Array

MIN_PEERS = 5
# So many episodes tell what is usual as well as thousands do.
SAMPLE = 500
MOST_THAT_ARE_RARE = 1 / 3
SIGMAS_IN_A_MEDIAN_DEVIATION = 1.4826


def spread(values: Array) -> Array:
    """Along axis 0: the standard deviation, as told from the median deviation."""
    deviations = np.abs(values - np.median(values, axis=0))
    return np.asarray(SIGMAS_IN_A_MEDIAN_DEVIATION * np.median(deviations, axis=0))


def densest_half(values: Array) -> tuple[float, float]:
    """The centre and the standard deviation, as told from the half of the values that lie closest together.

    Unlike the median, it stays put when nearly half of the takes are off to one side.
    """
    centres, spreads = densest_halves(values[:, np.newaxis])
    return float(centres[0]), float(spreads[0])


def densest_halves(values: Array) -> tuple[Array, Array]:
    """The same along axis 0. A few values show less than the whole spread, which is made up for."""
    ordered, half = np.sort(values, axis=0), len(values) // 2
    widths = ordered[half:] - ordered[: len(values) - half]
    first = widths.argmin(axis=0)[np.newaxis]
    centres = np.take_along_axis(ordered, first + half // 2, axis=0)[0]
    small_sample = 1 + 2 * MIN_PEERS / len(values)
    return centres, small_sample * widths.min(axis=0) * SIGMAS_IN_A_MEDIAN_DEVIATION / 2


def if_rare(marked: Array, most: float = MOST_THAT_ARE_RARE) -> Array:
    """What many episodes do is another way to do the task, and none of them stays marked."""
    return marked if marked.mean() <= most else np.zeros_like(marked)
