"""The checks of a verified export: one for each point of the checklist, and `current`."""

from collections.abc import Iterable, Iterator
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)

from eva_pipeline.base import wording
from eva_pipeline.base.errors import EvaError, ExportError
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.reverifying import restate
from eva_pipeline.export.verify.report import CLAIMS, Outcome, Report
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model import layout
from eva_pipeline.orchestration import metadata, names
from eva_pipeline.orchestration.names import CURRENT_CHECK, DATASETS
from eva_pipeline.orchestration.remedies import for_dagster
from eva_pipeline.orchestration.resources import Context, DatasetRun, Datasets

Evaluations = Iterator[dg.AssetCheckEvaluation]

CHECKS = {
    CURRENT_CHECK: "An export of the dataset as it stands, under the settings, would be of the same version.",
    **{point.value: claim for point, claim in CLAIMS.items()},
}


def checklist(name: str) -> dg.AssetChecksDefinition:
    key = names.verified_key(name)

    # None blocks. Damage fails the asset itself, and a blocking check could not be left without a result.
    @dg.multi_asset_check(
        name=f"checklist_{FORMATS[name].short_name}",
        specs=[
            dg.AssetCheckSpec(check, asset=key, description=claim, partitions_def=DATASETS)
            for check, claim in CHECKS.items()
        ],
        can_subset=True,
    )
    def checks(context: dg.AssetCheckExecutionContext, lab: Datasets) -> Iterator[Any]:
        if not context.has_partition_key:  # The Execute buttons of the Checks page name no dataset.
            yield from _check_all(context, lab, name)
            return
        with lab.step(context) as run:
            pair = Pair(run.raw, name)
            if report := _report(context, run, pair):
                yield from _selected_results(context, report)
                if not report.is_intact and not _only_restates(context):
                    raise damage(pair, report)

    return checks


def shown_as_stale(instance: dg.DagsterInstance, dataset: str) -> list[str]:
    """The formats whose `current` failed when it was last checked."""
    names_of = {dg.AssetCheckKey(names.verified_key(name), CURRENT_CHECK): name for name in FORMATS}
    latest = instance.event_log_storage.get_asset_check_partition_info(
        list(names_of), partition_keys=[dataset]
    )
    return [names_of[each.check_key] for each in latest if each.latest_execution_status.value == "FAILED"]


def evaluations(context: dg.AssetExecutionContext, key: dg.AssetKey, report: Report) -> Evaluations:
    """For an asset's step, where the checks' own does not follow it."""
    return _evaluations(context, key, context.partition_key, _results(report))


def damage(pair: Pair, report: Report) -> ExportError:
    again = f"Materialize {names.export_key(pair.format).to_user_string()} again."
    return ExportError(f"Verification of {pair.label} failed:\n{wording.listing(report.faults)}\n{again}")


def _check_all(context: dg.AssetCheckExecutionContext, lab: Datasets, name: str) -> Evaluations:
    found, faults = list[dg.AssetCheckEvaluation](), []
    for dataset in context.instance.get_dynamic_partitions(names.PARTITIONS):
        try:
            with lab.visit(context, dataset) as run:
                report = _report(context, run, pair := Pair(run.raw, name))
        except EvaError as error:
            context.log.warning(f"{dataset} cannot be checked: {for_dagster(error)}")
            continue
        if report:
            results = _selected_results(context, report)
            found += _evaluations(context, names.verified_key(name), dataset, results)
            if not report.is_intact and not _only_restates(context):
                faults.append(str(damage(pair, report)))
    # A check's overview shows its latest result, whichever dataset's that is.
    yield from sorted(found, key=lambda each: not each.passed)
    if faults:
        raise dg.Failure("\n".join(faults))


def _report(context: dg.AssetCheckExecutionContext, run: DatasetRun, pair: Pair) -> Report | None:
    if not pair.path.exists() and not pair.previous.exists():
        context.log.info(f"{layout.dataset_name(run.raw)} has no {pair.format} export to check.")
        return None
    if _only_restates(context):
        return restate(pair, run.settings.export_options, run.workers)
    return run.verification(pair)


def _only_restates(context: dg.AssetCheckExecutionContext) -> bool:
    selected = {check.name for check in context.selected_asset_check_keys}
    return selected == {CURRENT_CHECK} or context.run.job_name == names.RESTATING_JOB


def _selected_results(context: dg.AssetCheckExecutionContext, report: Report) -> list[dg.AssetCheckResult]:
    selected = {check.name for check in context.selected_asset_check_keys}
    return [result for result in _results(report) if result.check_name in selected]


def _evaluations(
    context: Context, key: dg.AssetKey, dataset: str, results: Iterable[dg.AssetCheckResult]
) -> Evaluations:
    """A result that does not name the latest materialization is left out of the partition's status."""
    latest = dg.AssetRecordsFilter(key, asset_partitions=[dataset])
    records, target = context.instance.fetch_materializations(latest, limit=1).records, None
    if records:
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=records[0].storage_id, run_id=records[0].run_id, timestamp=records[0].timestamp
        )
    for result in results:
        check = str(result.check_name)
        yield dg.AssetCheckEvaluation(
            key, check, result.passed, result.metadata, target, result.severity, partition=dataset
        )


def _results(report: Report) -> Iterator[dg.AssetCheckResult]:
    """A point with nothing to check has none, and so is shown as skipped."""
    yield dg.AssetCheckResult(
        check_name=CURRENT_CHECK, passed=not report.stale, metadata=metadata.of_faults(report.stale)
    )
    for result in report.results:
        if result.outcome is not Outcome.NOT_CHECKED:
            # Also when it passes: Dagster colours every dataset's failure by the latest result's severity.
            severity = dg.AssetCheckSeverity.WARN if result.point.only_warns else dg.AssetCheckSeverity.ERROR
            yield dg.AssetCheckResult(
                check_name=result.point.value,
                passed=result.outcome is Outcome.PASSED,
                severity=severity,
                metadata=metadata.of_result(result) | metadata.of_times(report),
            )
