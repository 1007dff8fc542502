"""An episode's score, from 0 to 100, and the parts that it is made of."""

import math

from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.model.codes import Code, Severity

# What is left of a part after one such finding.
AFTER_SEVERITY = {Severity.ERROR: 0.2, Severity.WARNING: 0.8, Severity.NOTE: 1}
AFTER_DEMONSTRATION = {
    Code.not_done: 0.3,
    Code.aborted: 0.4,
    Code.no_grasp: 0.5,
    Code.empty_grasp: 0.5,
    Code.duplicate_episode: 0.5,
    Code.near_duplicate: 0.6,
    Code.missing_subtask: 0.6,
    Code.shaky: 0.7,
    Code.regrasp: 0.7,
    Code.unusual_ending: 0.7,
    Code.length_outlier: 0.7,
    Code.detour: 0.75,
    Code.hesitant: 0.75,
    Code.unusual_start: 0.8,
}
# One trim cures it, and it is one frame of hundreds.
AFTER_STALE_FIRST_FRAME = 0.99
# The most that each ratio to the task's usual take costs, and from where to where. Together it is so
# little that an episode without warnings outranks every episode with one.
COSTS = {"time": (0.13, 0.6, 2), "path": (0.02, 1, 2), "roughness": (0.015, 1, 3), "route": (0.015, 1, 4)}
MOST_LOST_TO_IDLING = 0.01


def scored(inspected: Inspected, *, is_flagged: bool = False) -> Inspected:
    """A red flag that inspection did not set, such as the recorder's, counts as one red finding."""
    recording, demonstration = AFTER_SEVERITY[Severity.ERROR] if is_flagged else 1.0, 1.0
    kinds = dict.fromkeys((each.code, each.severity, each.name) for each in inspected.findings)
    for code, severity, _ in kinds:
        if code in AFTER_DEMONSTRATION:
            demonstration *= AFTER_DEMONSTRATION[code]
        elif code is Code.stale_first_frame:
            recording *= AFTER_STALE_FIRST_FRAME
        else:
            recording *= AFTER_SEVERITY[severity]
    left = {name: _left(inspected.ratios.get(name, 0), *cost) for name, cost in COSTS.items()}
    parts = {
        "recording": round(100 * recording),
        "demonstration": round(100 * demonstration),
        "time": round(100 * left["time"]),
        "route": round(100 * left["path"] * left["route"]),
        "smoothness": round(100 * left["roughness"]),
        "activity": round(100 * (1 - MOST_LOST_TO_IDLING * inspected.idle_share)),
    }
    inspected.score_parts = parts
    inspected.score = round(math.prod(parts.values()) / 100 ** (len(parts) - 1))
    return inspected


def _left(ratio: float, most: float, best: float, worst: float) -> float:
    return 1 - most * min(1, math.log(max(ratio, best) / best) / math.log(worst / best))
