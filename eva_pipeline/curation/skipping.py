"""Which broken episodes an export may leave out without being told to."""

from eva_pipeline.model.codes import Code
from eva_pipeline.model.row import FAILURE_KEPT, INSPECTION, EpisodeRow, Quality, Verdict, normal_word

SEEN_BY_EXPORTS = (Code.unreadable_table, Code.missing_video, Code.frame_count_mismatch)
DAMAGE = {code.name for code in (*SEEN_BY_EXPORTS, Code.corrupt_video)}


def is_unwanted(row: EpisodeRow) -> bool:
    """Whether it would be rejected if it were whole. Inspection's flag may come from the damage itself."""
    verdict = normal_word(row.fields.get("qc_verdict"))
    is_rejected_failure = row.is_failure and not row.fields.get(FAILURE_KEPT)
    return verdict == Verdict.FAIL if verdict else is_rejected_failure or is_flagged_by_others(row)


def is_flagged_by_others(row: EpisodeRow) -> bool:
    """By the recorder, an import or a person, and not by inspection alone."""
    if normal_word(row.fields.get("quality")) != Quality.RED:
        return False
    return not row.issues or any(issue.get("source") != INSPECTION for issue in row.issues)


def is_flagged_as_damaged(row: EpisodeRow) -> bool:
    return any(issue.get("source") == INSPECTION and issue.get("code") in DAMAGE for issue in row.issues)
