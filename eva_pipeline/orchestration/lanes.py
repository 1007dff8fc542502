"""The export and the verified export of one format. A lane that fails holds up no other."""

import time
from collections.abc import Iterator
from urllib.parse import urlencode

import dagster as dg

from eva_pipeline.base import loopback
from eva_pipeline.export.exporting import Export
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import RECORD, Record
from eva_pipeline.export.verify.report import REPORT, VerificationError
from eva_pipeline.formats.registry import ALL, FORMATS, require_format_for_jpeg
from eva_pipeline.model.plan import Plan
from eva_pipeline.orchestration import checks, metadata, names, versions
from eva_pipeline.orchestration.names import DATASETS
from eva_pipeline.orchestration.resources import Datasets, say_skipped
from eva_pipeline.orchestration.shown_plan import departures, usable_plan
from eva_pipeline.settings import Settings

STAGED_CHECK = "verified_before_publication"


def export_asset(name: str) -> dg.AssetsDefinition:
    key = names.export_key(name)
    claim = "The export passed every check before it was put in place."
    check = dg.AssetCheckSpec(STAGED_CHECK, asset=key, description=claim, partitions_def=DATASETS)

    @dg.asset(
        key=key,
        ins={"shown": dg.AssetIn(names.SPLIT)},
        partitions_def=DATASETS,
        group_name="exports",
        kinds={"export"},
        io_manager_key="pairs",
        description=f"The accepted and rejected subsets as {name}: staged, verified, published together.",
        check_specs=[check],
        output_required=False,
    )
    def export(context: dg.AssetExecutionContext, lab: Datasets, shown: Plan | None) -> Iterator[object]:
        started = time.monotonic()
        with lab.step(context) as run:
            pair = Pair(run.raw, name)
            if not _is_wanted(pair, context.run, run.settings):
                say_skipped(
                    context, f"{name} is not among all formats. Select it, or add it to pipeline.formats."
                )
                # A check is an output that the step must give. This one has no result, and reads "skipped".
                yield dg.Output(None, check.get_python_identifier())
                return
            if run.options.compression.startswith("jpeg"):
                require_format_for_jpeg(names.exported_by(context.run) or FORMATS)
            if damage := _damage_of(pair):
                context.log.warning(f"It replaces a damaged export: {damage}")
            kept = pair.kept_options() or (shown.options if shown else None)
            options = run.options.over(kept, run.settings)
            plan, said = usable_plan(shown, run.raw, options)
            try:
                done = run.exporter(options).export(name, plan)
            except VerificationError as error:
                yield dg.AssetCheckResult(passed=False, metadata=metadata.of_faults(error.report.faults))
                raise
            if said := said + departures(shown, done.record):
                context.log.warning(f"The plan: {' '.join(said)}")
            about = {"plan": " ".join(said) or "As quality_split shows."} | metadata.of_record(done.record)
            about["uninspected_episodes"] = len(done.uninspected)
            about |= {"replaced_damage": damage} if damage else {}
            yield dg.MaterializeResult(
                value=done,
                metadata=about | metadata.of_time_since(started),
                data_version=versions.of_record(done.record),
            )
            yield dg.AssetCheckResult(passed=True)
            selected = context.run.asset_selection
            if damage and selected and names.verified_key(name) not in selected:
                yield from _as_verified(context, done)

    return export


def verified_asset(name: str) -> dg.AssetsDefinition:
    key = names.verified_key(name)

    @dg.asset(
        key=key,
        ins={"pair": dg.AssetIn(names.export_key(name))},
        partitions_def=DATASETS,
        group_name="verified",
        kinds={"verified"},
        io_manager_key="pairs",
        description=f"The published {name} export, held against its source, and its QA report.",
    )
    def verified(context: dg.AssetExecutionContext, lab: Datasets, pair: Pair) -> Iterator[object]:
        started = time.monotonic()
        with lab.step(context) as run:
            report = run.verification(pair)
            if not report.is_intact:
                yield from checks.evaluations(context, key, report)
                raise checks.damage(pair, report)
            record = Record.read(pair.path / RECORD)
            links = {
                "qa_report": dg.MetadataValue.url(_report_url(run.settings, context.partition_key, name)),
                "qa_report_file": dg.MetadataValue.path(pair.qa_report),
            }
            about = metadata.of_report(report) | links | metadata.of_record(record)
            yield dg.MaterializeResult(
                value=Export(pair, record, report),
                metadata=about | metadata.of_time_since(started),
                data_version=versions.of_record(record),
            )

    return verified


def _report_url(settings: Settings, dataset: str, name: str) -> str:
    """A browser follows no link to a file, so the console serves it."""
    return f"{loopback.url(settings.pipeline.console_port)}/?{urlencode({'report': name, 'of': dataset})}"


def _damage_of(pair: Pair) -> str | None:
    if not pair.path.exists():
        return None
    if pair.record() is None or (report := pair.report()) is None:
        return f"its {RECORD} or its {REPORT} could not be read"
    return None if report.is_intact else report.faults[0]


def _as_verified(context: dg.AssetExecutionContext, done: Export) -> Iterator[object]:
    """It has just passed the whole checklist, so the damage must not stay on show."""
    key = names.verified_key(done.pair.format)
    context.log_event(
        dg.AssetMaterialization(
            key, metadata=metadata.of_report(done.report), partition=context.partition_key
        )
    )
    return checks.evaluations(context, key, done.report)


def _is_wanted(pair: Pair, run: dg.DagsterRun, settings: Settings) -> bool:
    """A run of every format means what `--format all` means, and those others that are in use.

    A backfill means every asset that it names, and fails for any that it does not get.
    """
    is_everything = not run.asset_selection or names.exported_by(run) == list(FORMATS)
    is_in_use = pair.format in (*ALL, *settings.pipeline.formats) or pair.path.exists()
    return not is_everything or is_in_use or names.BACKFILL_TAG in run.tags
