"""The rule that sends an episode to one subset or the other."""

from dataclasses import dataclass, replace

from eva_pipeline.model.codes import Code
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import (
    FAILURE_KEPT,
    REVIEW_REQUIRED,
    EpisodeRow,
    Quality,
    Subset,
    Verdict,
    changed,
    normal_word,
)

RULE = (
    "qc_verdict pass is accepted and fail is rejected; "
    "without a verdict, only quality red and outcome failure are rejected"
)


@dataclass(frozen=True)
class SplitRule:
    """Where the planner puts an episode. Whoever shows or checks that asks here."""

    options: ExportOptions

    def holds_back(self, verdict: str | None, is_proposed: bool) -> bool:
        return (verdict is None or is_proposed) and self.options.require_review

    def planned_row(self, row: EpisodeRow) -> EpisodeRow:
        """As an export has it, which says by itself where it belongs."""
        if row.non_finite:
            row = _flagged_as_non_finite(row)
        is_kept = self.options.keep_failures and row.is_failure
        if is_kept or FAILURE_KEPT in row.fields:
            row = replace(row, fields=changed(row.fields, {FAILURE_KEPT: is_kept or None}))
        if self.holds_back(normal_word(row.fields.get("qc_verdict")), row.is_proposed):
            return replace(row, fields=row.fields | {REVIEW_REQUIRED: True})
        return row

    def subset(self, row: EpisodeRow) -> Subset:
        return subset_of(self.planned_row(row))

    def reasons(self, row: EpisodeRow) -> list[str]:
        return reasons(self.planned_row(row)) + (["its match is doubtful"] if row.is_doubtful else [])


def subset_of(episode: EpisodeRow) -> Subset:
    """A person's verdict outranks the automatic flag."""
    if _waits_for_confirmation(episode):
        return Subset.REJECTED
    if episode.verdict is None:
        is_held_back = _is_flagged(episode) or episode.fields.get(REVIEW_REQUIRED)
        return Subset.REJECTED if is_held_back else Subset.ACCEPTED
    return Subset.ACCEPTED if episode.verdict is Verdict.PASS else Subset.REJECTED


def reasons(episode: EpisodeRow) -> list[str]:
    """Why the episode lands where it does, in words that episodes can be counted by."""
    if episode.verdict is Verdict.PASS and _waits_for_confirmation(episode):
        return ["its subtasks are not confirmed"]
    if episode.verdict is not None:
        return ["passed in review" if episode.verdict is Verdict.PASS else "failed in review"]
    others = ["the task was not done"] if episode.is_failure else []
    others += ["not reviewed"] if episode.fields.get(REVIEW_REQUIRED) else []
    if episode.quality is Quality.RED:
        codes = [str(issue["code"]) for issue in episode.issues if issue.get("code")]
        return (list(dict.fromkeys(codes)) or ["flagged red"]) + others
    return others or ["not flagged"]


def is_overridden(episode: EpisodeRow) -> bool:
    """Whether a person's verdict changed where the episode lands."""
    return episode.verdict is (Verdict.PASS if _is_flagged(episode) else Verdict.FAIL)


def _is_flagged(episode: EpisodeRow) -> bool:
    return episode.quality is Quality.RED or (episode.is_failure and not episode.fields.get(FAILURE_KEPT))


def _waits_for_confirmation(episode: EpisodeRow) -> bool:
    return bool(episode.fields.get(REVIEW_REQUIRED)) and episode.is_proposed


def _flagged_as_non_finite(row: EpisodeRow) -> EpisodeRow:
    code = Code.non_finite_value.name
    if row.quality is Quality.RED and any(issue.get("code") == code for issue in row.issues):
        return row
    issues = [*row.issues, {"severity": "red", "code": code, "detail": row.non_finite}]
    return replace(row, fields=row.fields | {"quality": Quality.RED.value, "quality_issues": issues})
