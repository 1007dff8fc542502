"""A dataset as a table, with a row for each episode."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from eva_pipeline.base import wording
from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.catalog.decisions.changes import as_typed
from eva_pipeline.catalog.decisions.frames import ranges_text
from eva_pipeline.catalog.editing import kept_length, outcome_of
from eva_pipeline.catalog.query import Scored, matching
from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.curation.inspection.run import known_inspections
from eva_pipeline.curation.labelling import subtasks_in
from eva_pipeline.curation.next_export import split_rule
from eva_pipeline.model.decisions import ISSUES, QUALITY
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.properties import properties_of
from eva_pipeline.model.row import INSPECTION
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule
from eva_pipeline.settings import Settings

log = logging.getLogger(__name__)


def episode_table(
    source: Source, settings: Settings, where: str | None = None, known: dict[int, Inspected] | None = None
) -> list[Row]:
    """With the scores and findings that are known already. Nothing is decoded."""
    known = known_inspections(source, settings.inspection) if known is None else known
    episodes = source.episodes if where is None else chosen(source, source.episodes, where, settings, known)
    rule = split_rule(source.root, settings.export_options)
    with batch():
        return [described(source, episode, rule, known.get(episode.index)) for episode in episodes]


def chosen(
    source: Source,
    episodes: list[Episode],
    where: str,
    settings: Settings,
    known: dict[int, Inspected] | None = None,
) -> list[Episode]:
    """Those of the episodes that a query is true of."""
    rule = split_rule(source.root, settings.export_options)

    def inspections() -> list[Scored]:
        found = known_inspections(source, settings.inspection) if known is None else known
        if missing := [episode.index for episode in episodes if episode.index not in found]:
            named = wording.name_episodes(missing)
            log.warning("Inspection has not scored %s, which a query on scores passes over.", named)
        own = (found.get(episode.index) for episode in source.episodes)
        return [
            Scored(each.score if each else None, _codes(episode, rule, each))
            for episode, each in zip(source.episodes, own, strict=True)
        ]

    indices = {episode.index for episode in matching(source.episodes, where, rule, inspections)}
    return [episode for episode in episodes if episode.index in indices]


def _codes(episode: Episode, rule: SplitRule, inspected: Inspected | None) -> list[str]:
    issues = rule.planned_row(episode.row).issues
    flagged = [
        str(each.get("code")) for each in issues if inspected is None or each.get("source") != INSPECTION
    ]
    return list(dict.fromkeys([*flagged, *(inspected.problems if inspected else ())]))


def listed_subtasks(source: Source, episode: Episode) -> list[Row]:
    with suppress(DatasetError):  # `check` says what is wrong with its table.
        return [subtask._asdict() for subtask in subtasks_in(source, episode)]
    return []


def described(source: Source, episode: Episode, rule: SplitRule, inspected: Inspected | None = None) -> Row:
    row, decisions = episode.row, as_typed(episode.row)
    origin = {"source_dataset": episode.origin, "source_episode_index": episode.source_index}
    return {
        "episode_index": episode.index,
        "task": " / ".join(row.tasks),
        "seconds": round(kept_length(episode) / episode.info.fps, 2),
        "score": inspected.score if inspected else None,
        "findings": _codes(episode, rule, inspected),
        "qc_verdict": decisions["qc_verdict"] or None,
        "qc_note": row.note,
        "trim": decisions["trim"] or None,
        "split": row.split,
        "subset": rule.subset(row).value,
        "outcome": outcome_of(episode),
        "pauses": ranges_text([frame for pause in episode.edits.pauses for frame in pause]) or None,
        "subtasks": listed_subtasks(source, episode),
        "subtask_confidence": row.subtask_confidence,
        "is_proposed": row.is_proposed,
        "properties": properties_of(row),
        "is_doubtful": row.is_doubtful,
    } | (origin if episode.origin else {})


def rows_of(source: Source, episodes: list[Episode], settings: Settings) -> list[Row]:
    """Of some episodes that have just been changed. Their scores are not looked up."""
    rule = split_rule(source.root, settings.export_options)
    with batch():
        return [described(source, episode, rule) for episode in episodes]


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
