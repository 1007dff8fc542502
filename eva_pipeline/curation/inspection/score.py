"""An episode's score, from 0 to 100, and the parts that it is made of."""

import math

from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.model.codes import Code, Severity

# What is left of a part after one such finding.
AFTER_SEVERITY = {Severity.ERROR: 0.2, Severity.WARNING: 0.8, Severity.NOTE: 1}
AFTER_DEMONSTRATION = {
    Code.aborted: 0.4,
    Code.no_grasp: 0.5,
    Code.duplicate_episode: 0.5,
    Code.near_duplicate: 0.6,
    Code.regrasp: 0.7,
    Code.unusual_ending: 0.7,
    Code.length_outlier: 0.7,
}
# So little that an episode without warnings outranks every episode with one.
MOST_LOST_WITHOUT_A_FINDING = 0.1
WORST_DEVIATION = 4


def scored(inspected: Inspected, *, is_flagged: bool = False) -> Inspected:
    """A red flag that inspection did not set, such as the recorder's, counts as one red finding."""
    recording, demonstration = AFTER_SEVERITY[Severity.ERROR] if is_flagged else 1.0, 1.0
    for code, severity in dict.fromkeys((each.code, each.severity) for each in inspected.findings):
        if code in AFTER_DEMONSTRATION:
            demonstration *= AFTER_DEMONSTRATION[code]
        else:
            recording *= AFTER_SEVERITY[severity]
    oddness = min(1, max(0, inspected.route_deviation - 1) / (WORST_DEVIATION - 1))
    parts = {
        "recording": round(100 * recording),
        "demonstration": round(100 * demonstration),
        "route": round(100 * (1 - MOST_LOST_WITHOUT_A_FINDING * oddness)),
        "activity": round(100 * (1 - MOST_LOST_WITHOUT_A_FINDING * inspected.idle_share)),
    }
    inspected.score_parts = parts
    inspected.score = round(math.prod(parts.values()) / 100 ** (len(parts) - 1))
    return inspected
