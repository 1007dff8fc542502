"""Whether a dataset's exports are missing, current or stale. It reads metadata, not the exported data."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.fingerprint import Compare
from eva_pipeline.catalog.mix import Mix
from eva_pipeline.export.changes import Changes
from eva_pipeline.export.ownership import why_not_ours
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import RECORD, Record
from eva_pipeline.export.verify.report import REPORT, Report
from eva_pipeline.model import hub
from eva_pipeline.model.depth import is_depth
from eva_pipeline.model.edits import NO_EDITS
from eva_pipeline.model.meanings.registry import known_columns, known_fields
from eva_pipeline.model.meanings.unknown import Moves, outdated_columns, outdated_fields
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import TRAIN, Part, Subset
from eva_pipeline.model.side_tables import outdated_files, side_file
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule


class State(StrEnum):
    MISSING = "missing"
    CURRENT = "current"
    STALE = "stale"


@dataclass(frozen=True)
class ExportStatus:
    pair: Pair
    state: State
    reasons: list[str]
    record: Record | None = None
    staleness: list[str] = field(default_factory=list)
    """Those of the reasons that are no damage."""

    @property
    def skipped(self) -> list[int]:
        return [each.index for each in self.record.skipped if not each.is_unfetched] if self.record else []


def export_status(
    dataset: Source, name: str, required: ExportOptions, *, compare: Compare = Compare.CONTENT
) -> ExportStatus:
    pair = Pair(dataset.root, name)
    if conflict := why_not_ours(pair.path, dataset.root):
        return ExportStatus(pair, State.MISSING, [conflict])
    if not pair.path.exists():
        reason = "an export was killed; the next command on it restores the previous one"
        return ExportStatus(pair, State.MISSING, [reason if pair.previous.exists() else "never exported"])
    try:
        record = Record.read(pair.path / RECORD)
        report = Report.read(pair.path / REPORT)
    except ExportError as error:
        return ExportStatus(pair, State.STALE, [str(error)])
    stale = staleness(record, report, dataset, required, compare=compare)
    reasons = [*stale]
    if not report.is_intact:
        reasons.append(f"its last verification failed ({report.faults[0]})")
    elif report.export_id != record.export_id:
        reasons.append(f"{REPORT} is that of another export")
    return ExportStatus(pair, State.STALE if reasons else State.CURRENT, reasons, record, stale)


def staleness(
    record: Record,
    report: Report,
    dataset: Source,
    required: ExportOptions,
    *,
    compare: Compare = Compare.CONTENT,
) -> list[str]:
    """Why an export now would be of another version. Whoever says whether a pair is current asks here."""
    changes = Changes.since(record, dataset, compare=compare)
    reasons = changes.contradictions() + changes.additions()
    if gone := changes.without_files(dataset):
        reasons.append(f"the source lacks files of {wording.name_episodes(gone)}")
    if record.source_dir != str(dataset.root.resolve()):
        reasons.append(f"it was made from {hub.address_of(Path(record.source_dir)) or record.source_dir}")
    reasons += outdated_meanings(record, dataset) + outdated_plugins(record, required)
    return reasons + unmet_requirements(record, report, required)


def outdated_plugins(record: Record, required: ExportOptions) -> list[str]:
    if required.plugins and required.plugins != record.made_with.plugins:
        return ["the plugins have changed"]
    missing = (name for name in required.columns if name not in record.made_with.columns)
    return [f"it lacks the column {name}" for name in missing]


def outdated_meanings(record: Record, dataset: Source) -> list[str]:
    is_wrong = record.format_version == 1 and _has_outdated_meaning(record, dataset)
    cause = "it has frame or episode numbers, or units, that an earlier release copied as they were"
    return [cause] if is_wrong else []


def _has_outdated_meaning(record: Record, dataset: Source) -> bool:
    """It goes by names, which is all that the metadata shows."""
    info, moves = dataset.info, Moves.NOTHING
    is_renumbered = record.subsets[Subset.ACCEPTED].source_indices != list(range(len(record.episodes)))
    if is_renumbered or isinstance(dataset, Mix):
        moves |= Moves.EPISODES
    has_known_columns = bool(known_columns(info.features, info))
    for episode in dataset.episodes:
        own, row = Moves.of(episode.edits), episode.row.fields
        moves |= own
        if has_known_columns and episode.edits != NO_EDITS:
            return True
        if (own and known_fields(row, info)) or outdated_fields(row, info, own | moves & Moves.EPISODES):
            return True
    has_tables = any(side_file(dataset, file).episode_column for file in dataset.side_files.whole)
    has_depth = any(is_depth(camera, info.features[camera]) for camera in info.video_keys)
    return bool(
        has_depth
        or (has_tables and Moves.EPISODES in moves)
        or outdated_files(dataset, moves)
        or outdated_columns(info, moves)
        or (isinstance(dataset, Mix) and any(dataset.differences()))
    )


def unmet_requirements(record: Record, report: Report, required: ExportOptions) -> list[str]:
    """The pair may be older than the settings, or have been made without them."""
    unmet, rule = [], SplitRule(required)
    accepted = record.subsets[Subset.ACCEPTED].episodes
    if held_back := [each.index for each in accepted if rule.holds_back(each.verdict, each.is_proposed)]:
        unmet.append(f"require_review is set, and nobody has passed {wording.name_episodes(held_back)}")
    if mixed_in := [each.index for each in record.parts[Part.TRAINING] if each.split != TRAIN]:
        unmet.append(f"training would read the held-out {wording.name_episodes(mixed_in)}")
    obstacles = " ".join(report.training_obstacles).rstrip(".")
    if required.strict and obstacles:
        unmet.append(f"strict is set, and LeRobot may trip on it: {obstacles}")
    elif required.strict is None and record.format_version == 1 and report.obstacles and obstacles:
        unmet.append(f"LeRobot would trip on it: {obstacles}")
    return unmet
