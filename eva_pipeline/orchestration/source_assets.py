"""`validated_raw` and `quality_split`: the steps that all formats share."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import dagster as dg

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.catalog.snapshot import is_current, read_raw
from eva_pipeline.catalog.validation import Validation
from eva_pipeline.curation.inspection.findings import finding_lines
from eva_pipeline.curation.inspection.flagging import apply_findings
from eva_pipeline.curation.inspection.run import inspect_dataset, rig_timeline
from eva_pipeline.curation.planning import make_plan
from eva_pipeline.curation.warnings import warnings
from eva_pipeline.export.pair import Pair
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model.finding import Finding, summarized
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import Plan
from eva_pipeline.orchestration import metadata, versions
from eva_pipeline.orchestration.names import BROKEN_EPISODES, DATASETS, SPLIT, VALIDATED, exported_by
from eva_pipeline.orchestration.options import common_to, plan_differences
from eva_pipeline.orchestration.remedies import for_dagster
from eva_pipeline.orchestration.resources import DatasetRun, Datasets

GROUP = "source"
CHECKS = {
    "episode_rows": "The metadata is readable and fits its schema: unique indices, known verdicts and flags.",
    "frame_tables": "Every table is readable, and has each declared column, type and width, and known tasks.",
    "videos": "Every video is readable and has one frame for each row.",
    "inspection": "Inspection finds nothing red or suspect. What is red is rejected, and holds nothing up.",
    "rig": "No joint's zero, latency, frame rate or camera has changed during the last 100 takes.",
}
RECENT_TAKES = 100


@dataclass(frozen=True)
class Snapshot:
    """A dataset as it was when it was validated."""

    validation: Validation
    options: ExportOptions

    def is_up_to_date(self, run: DatasetRun, options: ExportOptions) -> bool:
        source, scans = self.validation.source, self.validation.scans
        is_same_work = source.root == run.raw and not plan_differences(self.options, options)
        # A scan of an episode that lacks a file never holds, but then nothing of it is exported.
        whole = (scan for scan in scans if len(scan.fingerprints) == len(scan.episode.files))
        return is_same_work and is_current(source) and all(scan.is_up_to_date() for scan in whole)


@dg.asset(
    key=VALIDATED,
    partitions_def=DATASETS,
    group_name=GROUP,
    kinds={"snapshot"},
    io_manager_key="snapshots",
    description="The raw LeRobot dataset, with every table and video read and found fit for export.",
    check_specs=[
        dg.AssetCheckSpec(name, asset=VALIDATED, description=claim, partitions_def=DATASETS)
        for name, claim in CHECKS.items()
    ],
    output_required=False,
)
def validated_raw(context: dg.AssetExecutionContext, lab: Datasets) -> Iterator[object]:
    started = time.monotonic()
    with lab.step(context) as run:
        options = _options(context, run)
        try:
            inspection_checks, inspection = _inspect(run)
            validation = run.exporter(options).validation()
        except DatasetError as error:
            yield _check("episode_rows", [error])
            raise
        checks = [*_rule_checks(validation), *inspection_checks]
        try:
            validation.require_valid("exported")
        except DatasetError:
            yield from checks
            raise
        for warning in warnings(validation):
            context.log.warning(for_dagster(warning))
        # The result goes first. Checks that come before it vanish from the partition's status.
        yield dg.MaterializeResult(
            value=Snapshot(validation, options),
            metadata=metadata.of_validation(validation) | inspection | metadata.of_time_since(started),
            data_version=versions.of_validation(validation),
        )
        yield from checks


@dg.asset(
    key=SPLIT,
    ins={"snapshot": dg.AssetIn(VALIDATED)},
    partitions_def=DATASETS,
    group_name=GROUP,
    kinds={"plan"},
    io_manager_key="snapshots",
    description="Which episodes are accepted and which rejected. It is a plan: nothing is copied.",
)
def quality_split(
    context: dg.AssetExecutionContext, lab: Datasets, snapshot: Snapshot | None
) -> dg.MaterializeResult[Plan]:
    with lab.step(context) as run:
        options, said = _options(context, run, snapshot.options if snapshot else None), {}
        if snapshot and snapshot.is_up_to_date(run, options):
            plan = make_plan(snapshot.validation, options)
        else:
            said["snapshot"] = (
                "Taken anew: validated_raw has none of the dataset as it is, with these options."
            )
            context.log.warning(f"Snapshot: {said['snapshot']}")
            plan = run.exporter(options).plan()
        return dg.MaterializeResult(
            value=plan, metadata=said | metadata.of_plan(plan), data_version=versions.of_plan(plan)
        )


def _options(
    context: dg.AssetExecutionContext, run: DatasetRun, otherwise: ExportOptions | None = None
) -> ExportOptions:
    """They follow the pairs that this run exports, or if it exports none, all the dataset's pairs."""
    kept = common_to((Pair(run.raw, name) for name in exported_by(context.run) or FORMATS), run.settings)
    return run.options.over(kept or otherwise, run.settings)


def _inspect(run: DatasetRun) -> tuple[list[dg.AssetCheckResult], metadata.Metadata]:
    source, settings = read_raw(run.raw), run.settings
    inspected = inspect_dataset(source, settings.inspection, run.workers)
    if settings.pipeline.apply_inspection:
        apply_findings(source, inspected, settings.inspection, run.workers)
    timeline = rig_timeline(source, inspected)
    recent = {each.episode_index for each in inspected[-RECENT_TAKES:]}
    changes = timeline.changes()
    recent_changes = [
        f"From episode {each.episode_index} on, {each.detail}"
        for each in changes
        if each.episode_index in recent
    ]
    gaps = {"not_checked": "; ".join(timeline.not_checked)} if timeline.not_checked else {}
    checks = [
        _check("inspection", finding_lines(inspected, notes=False), tolerated=True),
        _check("rig", recent_changes, gaps, tolerated=True),
    ]
    return checks, metadata.of_inspection(inspected, timeline, changes, source.info.fps)


def _rule_checks(validation: Validation) -> list[dg.AssetCheckResult]:
    videos = {track.file for episode in validation.source.episodes for track in episode.videos.values()}
    errors, stopping = validation.episode_errors, set(validation.stopping_errors)

    def check(name: str, own: list[Finding]) -> dg.AssetCheckResult:
        broken = sorted({index for each in own if each in stopping for index in each.episodes})
        about = {BROKEN_EPISODES: broken} if broken else {}
        return _check(name, summarized(own), about, tolerated=bool(own) and not broken)

    return [
        _check("episode_rows", summarized(validation.metadata_errors)),
        check("frame_tables", [each for each in errors if each.place not in videos]),
        check("videos", [each for each in errors if each.place in videos]),
    ]


def _check(
    name: str, faults: Sequence[object], about: metadata.Metadata | None = None, *, tolerated: bool = False
) -> dg.AssetCheckResult:
    severity = dg.AssetCheckSeverity.WARN if tolerated else dg.AssetCheckSeverity.ERROR
    return dg.AssetCheckResult(
        check_name=name,
        passed=not faults,
        severity=severity,
        metadata=metadata.of_faults(faults) | (about or {}),
    )
