"""A dataset as a table, with a row for each episode."""

from collections import Counter
from collections.abc import Sequence

from eva_pipeline.base.documents import Row
from eva_pipeline.catalog.decisions.changes import as_typed
from eva_pipeline.catalog.editing import kept_length
from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.curation.inspection.run import Inspector, among_others
from eva_pipeline.model.codes import Severity
from eva_pipeline.model.decisions import ISSUES, QUALITY
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import INSPECTION
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule
from eva_pipeline.settings import Settings


def episode_table(source: Source, settings: Settings) -> list[Row]:
    """With the scores and findings that are known already. Nothing is decoded."""
    inspector = Inspector(source.info, settings.inspection)
    known = list(filter(None, inspector.recall_all(source.episodes)))
    inspected = {each.episode_index: each for each in among_others(known, source.rows, settings.inspection)}
    rule = SplitRule(settings.export_options)
    return [described(episode, rule, inspected.get(episode.index)) for episode in source.episodes]


def described(episode: Episode, rule: SplitRule, inspected: Inspected | None = None) -> Row:
    row, decisions = episode.row, as_typed(episode.row)
    flagged = [
        str(issue.get("code"))
        for issue in rule.planned_row(row).issues
        if inspected is None or issue.get("source") != INSPECTION
    ]
    found = (
        [each.code.name for each in inspected.findings if each.severity is not Severity.NOTE]
        if inspected
        else []
    )
    origin = (
        {"source_dataset": episode.origin, "source_episode_index": episode.source_index}
        if episode.origin
        else {}
    )
    return {
        "episode_index": episode.index,
        "task": " / ".join(row.tasks),
        "seconds": round(kept_length(episode) / episode.info.fps, 2),
        "score": inspected.score if inspected else None,
        "findings": list(dict.fromkeys(flagged + found)),
        "qc_verdict": decisions["qc_verdict"] or None,
        "qc_note": row.note,
        "trim": decisions["trim"] or None,
        "split": row.split,
        "subset": rule.subset(row).value,
        "outcome": row.outcome,
        "is_doubtful": row.is_doubtful,
    } | origin


def history_of(source: Source, episode: Episode) -> list[Row]:
    """When its verdict, note or edits were changed, to what, and by whom. The oldest first."""
    return [
        {"at": event.at, "reviewer": event.by, "via": event.via} | event.fields
        for event in source.decided(episode).events
        if event.fields.keys() - {QUALITY, ISSUES}
    ]


def totals(table: Sequence[Row]) -> Row:
    accepted = [row for row in table if row["subset"] == "accepted"]
    return {
        "episodes": len(table),
        "hours": sum(row["seconds"] for row in table) / 3600,
        "accepted": len(accepted),
        "accepted_hours": sum(row["seconds"] for row in accepted) / 3600,
        "unreviewed": sum(row["qc_verdict"] is None for row in table),
        "tasks": dict(Counter(row["task"] for row in table)),
    }
