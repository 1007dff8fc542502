"""An episode as the queue lists it: where it will land and why, and what was decided and found."""

from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.catalog.decisions.changes import as_typed
from eva_pipeline.catalog.editing import kept_length
from eva_pipeline.console.obstacles import Obstacle
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.properties import as_text
from eva_pipeline.model.row import INSPECTION, PROPERTY, normal_word
from eva_pipeline.model.split import SplitRule


def queue_row(episode: Episode, summary: Row | None, obstacle: Obstacle | None, rule: SplitRule) -> Row:
    row, decisions = episode.row, as_typed(episode.row)
    try:
        subset, why = rule.subset(row).value, ", ".join(rule.reasons(row))
        if cause := obstacle and obstacle.why_blocked(rule.planned_row(row)):
            subset, why = "blocked", cause
    except DatasetError as error:
        subset, why = "blocked", str(error)
    return {
        "index": row.index,
        "origin": episode.origin and f"{episode.source_index} of {episode.origin}",
        "seconds": round(kept_length(episode) / episode.info.fps, 2),
        "task": " / ".join(row.tasks),
        "operator": as_text(row.edit.get(f"{PROPERTY}operator", row.fields.get("operator"))),
        "day": as_text(row.fields.get("started_at"))[:10],
        "split": row.split,
        "quality": normal_word(row.fields.get("quality")),
        "verdict": decisions["qc_verdict"] or None,
        "note": row.note,
        "decided": decisions,
        "is_proposed": row.is_proposed,
        "is_doubtful": row.is_doubtful,
        "subset": subset,
        "why": why,
        "inspected": summary is not None,
        "score": summary["score"] if summary else None,
        "score_parts": summary["score_parts"] if summary else {},
        "resemblance": summary.get("resemblance") if summary else None,
        "findings": _findings(episode, summary),
    }


def _findings(episode: Episode, summary: Row | None) -> list[Row]:
    """The page plays the stored episode, so their frames are counted in that."""
    recorded = [
        {
            "code": str(issue.get("code")),
            "severity": "red",
            "detail": str(issue.get("detail", "")),
            "frames": _frames(issue),
        }
        for issue in episode.row.issues
        if summary is None or issue.get("source") != INSPECTION
    ]
    first, step = (episode.edits.trim or (0, None))[0], episode.edits.step
    return recorded + [
        found | {"frames": found["frames"] and [first + frame * step for frame in found["frames"]]}
        for found in (summary["findings"] if summary else ())
    ]


def _frames(issue: Row) -> list[int | None] | None:
    frames = issue.get("frames")
    numbers = list(map(whole_number, frames)) if isinstance(frames, list) else []
    return numbers if len(numbers) == 2 and None not in numbers else None
