"""What follows a failed run: damage is healed at once, and checks that never ran stop reading as failed."""

from collections.abc import Iterator

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from eva_pipeline.base.errors import EvaError
from eva_pipeline.export.pair import Pair
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model.layout import raw_root
from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.definition_settings import DefinitionSettings
from eva_pipeline.orchestration.pending_work import PendingWork
from eva_pipeline.settings import load_settings


def failure_sensor(
    defined: DefinitionSettings, jobs: list[UnresolvedAssetJobDefinition]
) -> dg.SensorDefinition:
    @dg.run_failure_sensor(
        name="after_failure",
        request_jobs=jobs,
        minimum_interval_seconds=defined.poll_sec,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Heals what an automatic run found damaged, and restates checks that did not run.",
    )
    def after_failure(context: dg.RunFailureSensorContext) -> Iterator[dg.RunRequest]:
        yield from follow_ups(context.instance, context.dagster_run, defined)

    return after_failure


def follow_ups(
    instance: dg.DagsterInstance, run: dg.DagsterRun, defined: DefinitionSettings
) -> Iterator[dg.RunRequest]:
    dataset = run.tags.get(names.PARTITION_TAG, "")
    if run.job_name == names.RESTATING_JOB or not instance.has_dynamic_partition(names.PARTITIONS, dataset):
        return
    try:
        settings = load_settings(defined.settings_file)
        raw = raw_root(settings.raw(dataset))
    except EvaError:
        return  # Any other run would fail for the same reason.
    if damaged := [name for name in FORMATS if _is_to_heal(run, Pair(raw, name))]:
        uploads = [(name, to) for name, to in defined.automatic_uploads(settings) if name in damaged]
        healing = PendingWork(export=damaged, upload=uploads)
        yield healing.request(dataset, f"heal:{run.run_id}", {names.HEALING_TAG: "true"})
    others = {names.verified_key(name) for name in FORMATS if name not in damaged}
    # Dagster shows every check that a failed run did not reach as failed, until a later run has it.
    if unreached := [check for check in _unreached_checks(instance, run) if check.asset_key in others]:
        yield dg.RunRequest(
            f"restate:{run.run_id}",
            job_name=names.RESTATING_JOB,
            tags={names.PARTITION_TAG: dataset},  # A job without assets takes no partition_key.
            asset_selection=[],
            asset_check_keys=unreached,
        )


def _is_to_heal(run: dg.DagsterRun, pair: Pair) -> bool:
    """Whoever verifies by hand may want to look at the damage first."""
    is_automatic = names.AUTOMATIC_TAG in run.tags and names.HEALING_TAG not in run.tags
    if not is_automatic or names.verified_key(pair.format) not in (run.asset_selection or ()):
        return False
    report = pair.report()
    return report is not None and not report.is_intact


def _unreached_checks(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[dg.AssetCheckKey]:
    def checks(kind: dg.DagsterEventType) -> set[dg.AssetCheckKey]:
        events = (entry.get_dagster_event() for entry in instance.all_logs(run.run_id, kind))
        return {event.event_specific_data.asset_check_key for event in events}  # type: ignore[union-attr]

    planned = checks(dg.DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED)
    return sorted(planned - checks(dg.DagsterEventType.ASSET_CHECK_EVALUATION))
