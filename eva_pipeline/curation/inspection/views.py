"""Compares what cameras show at the start of one take and of the next."""

from collections import deque
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.steps import AGREEING

LEAST_CONTRAST = 2
# The mean square by which two cameras differ at least, where unrelated views differ by 2.
LEAST_DIFFERENCE = 0.3
# The step between two pixels that makes an edge, as a share of the view's brightness.
EDGE = 0.05
# Of its edges, a camera that stays put keeps at least this share from take to take.
LEAST_STEADY = 0.23
# A view is cut into a grid. Objects fill a few of its cells, and the background has edges in most.
GRID, LEAST_EDGES_IN_A_CELL, LEAST_CELLS = 3, 6, 7
# Correlations of edges: of two views with nothing in common at most, and of one scene at least.
UNRELATED, SAME_SCENE = 0.2, 0.35


def moves(views: Array) -> Iterator[tuple[int, Array | None]]:
    """The places at which the edges that stood still in the takes before are gone, and others stand.

    Each with how far right and down the picture went, in shares of its size, if a shift explains it.
    """
    found: list[tuple[float, int, Array | None]] = []
    recent = deque[Array | None](maxlen=AGREEING + 1)
    for at in range(len(views) - AGREEING + 1):
        recent.append(after := _steady_edges(views[at : at + AGREEING]))
        if at < AGREEING or after is None or (before := recent[0]) is None:
            continue
        cross = np.fft.rfft2(after) * np.conj(np.fft.rfft2(before))
        by_shift = np.fft.irfft2(cross.sum(axis=0)) / (np.linalg.norm(before) * np.linalg.norm(after))
        in_place, best = float(by_shift[0, 0]), by_shift.max()
        if in_place < max(UNRELATED, best / 2):
            peak = np.unravel_index(by_shift.argmax(), by_shift.shape)
            down, right = (np.divide(peak, by_shift.shape) + 0.5) % 1 - 0.5
            found.append((in_place, at, np.array([right, down]) if best > SAME_SCENE else None))
    # A move shows a little in the takes around it too.
    taken = set[int]()
    for _, at, shift in sorted(found, key=lambda each: each[:2]):
        if at not in taken:
            taken.update(range(at - AGREEING + 1, at + AGREEING))
            yield at, shift


def _steady_edges(views: Array) -> Array | None:
    """Those that all the views have, by direction, row and column. None if they show no background."""
    levels = views / np.maximum(views.mean(axis=(1, 2), keepdims=True), 1)
    steps = [np.diff(levels, axis=axis, append=levels.take([-1], axis)) for axis in (1, 2)]
    edges = np.tanh(np.stack(steps, axis=1) / EDGE)
    steady = np.asarray(edges.min(axis=0).clip(min=0) + edges.max(axis=0).clip(max=0))
    _, height, width = steady.shape
    cells = (np.abs(steady) > 0.5).reshape(2, GRID, height // GRID, GRID, width // GRID).sum(axis=(0, 2, 4))
    is_spread = (cells >= LEAST_EDGES_IN_A_CELL).sum() >= LEAST_CELLS
    return steady if is_spread and np.mean(steady**2) > LEAST_STEADY * np.mean(edges**2) else None


def exchanges(views: dict[str, Array]) -> Iterator[tuple[int, str, str]]:
    """The places from which each of two cameras shows what the other did."""
    for first, second in combinations(views, 2):
        if len(views[first]) != len(views[second]):
            continue
        recent = deque[Array](maxlen=2 * AGREEING)
        for last, (one, other) in enumerate(zip(views[first], views[second], strict=True)):
            recent.append((_standardised(one) - _standardised(other)).ravel())
            # Exchanging the two turns their difference round.
            if len(recent) == 2 * AGREEING and recent[AGREEING - 1] @ recent[AGREEING] < 0:
                before, after = np.split(np.array(recent), 2)
                products = before @ after.T / one.size
                if products.max() < 0 and products.mean() < -LEAST_DIFFERENCE:
                    yield last + 1 - AGREEING, first, second


def _standardised(view: Array) -> Array:
    return np.asarray((view - view.mean()) / max(view.std(), LEAST_CONTRAST), np.float32)
