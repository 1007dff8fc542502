"""Compares how a take's pictures begin and end with how the task's other takes do."""

from collections.abc import Iterator

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.look import Look
from eva_pipeline.curation.inspection.usual import SAMPLE, if_rare, spread
from eva_pipeline.model.codes import Code

MIN_LOOKS = 10
# Shares of the picture.
NEW_COLOUR, TRACE_OF_COLOUR = 0.01, 0.003
MOST_WITH_FOREIGN_OBJECT = 0.15
MIN_CONTACT = 25
MOST_THAT_FAIL = 0.25
# A take has made less than this share of the usual change.
UNCHANGED = 0.25
SPREADS = 4
# In grey levels, the root mean square of a change that is more than noise.
LEAST_CHANGE = 3


def look_warnings(camera: str, looks: list[Look]) -> Iterator[tuple[int, Code, str]]:
    """Each with its episode's place in the list."""
    for place in np.flatnonzero(_has_foreign_object(looks)).tolist():
        detail = f"{camera} starts with something in view that other takes lack, such as a hand"
        yield place, Code.unusual_start, detail
    for place in np.flatnonzero(_lacks_contact(looks) | _lacks_change(looks)).tolist():
        yield place, Code.not_done, f"{camera} does not show at the end what the task usually changes"


def _has_foreign_object(looks: list[Look]) -> Array:
    starts, ends = np.stack([look.hues for look in looks], axis=1).astype(np.float32)
    usual = np.quantile(starts, 1 - MOST_WITH_FOREIGN_OBJECT, axis=0)
    is_new = (starts > NEW_COLOUR) & (usual < TRACE_OF_COLOUR) & (ends < starts / 4)
    # Under other light, a large surface takes on the next hue.
    is_spill = np.maximum(np.roll(usual, 1), np.roll(usual, -1)) > starts / 2
    return if_rare((is_new & ~is_spill).any(axis=1), MOST_WITH_FOREIGN_OBJECT)


def _lacks_contact(looks: list[Look]) -> Array:
    """Two colours that the task brings together, as those of a banana and of a plate."""
    starts, ends = np.stack([look.contacts for look in looks], axis=1).astype(np.float32)
    least = np.quantile(ends, MOST_THAT_FAIL, axis=0)
    at_start = np.quantile(starts, 1 - MOST_THAT_FAIL, axis=0)
    is_made = (least > MIN_CONTACT) & (at_start < least / 4)
    if not is_made.any():
        return np.zeros(len(looks), bool)
    return if_rare((ends[:, is_made] < least[is_made] / 8).all(axis=1), MOST_THAT_FAIL)


def _lacks_change(looks: list[Look]) -> Array:
    """The change that takes have in common, as when a camera that stays put sees a box filled."""
    changes = 2 * np.array([look.change.ravel() for look in looks], np.float32)
    usual = np.median(changes[:: 1 + len(looks) // SAMPLE], axis=0)
    if np.sqrt(np.mean(usual**2)) < LEAST_CHANGE:
        return np.zeros(len(looks), bool)
    shares = changes @ usual / (usual @ usual)
    return if_rare(shares < min(UNCHANGED, np.median(shares) - SPREADS * spread(shares)), MOST_THAT_FAIL)
