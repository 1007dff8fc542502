import dagster as dg
import pytest
from dagster._core.instance.ref import InstanceRef

from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.after_failure import follow_ups
from eva_pipeline.orchestration.definition_settings import DefinitionSettings
from eva_pipeline.orchestration.graph import build_definitions
from eva_pipeline.settings import load_settings
from tests.support.datasets import CAMERAS


class Deployment:
    def __init__(self, folder, instance):
        self.config, self.instance, self.cursor = folder / "eva.toml", instance, None
        # Without a reference, though it is never followed, a tick does not ask the instance for partitions.
        self.reference = InstanceRef.from_dir(str(folder))
        self.configure()

    def configure(self, pipeline="quiet_sec = 0", more=""):
        self.config.write_text(f'[collection.storage]\nlog_dir = "data"\n[pipeline]\n{pipeline}\n{more}')
        settings = load_settings(self.config)
        self.definitions, self.defined = build_definitions(settings), DefinitionSettings.of(settings)

    def run(
        self, dataset="cups", assets=None, tags=None, scheduler="", checks=None, job=names.JOB, **options
    ):
        if dataset is not None:
            self.instance.add_dynamic_partitions(names.PARTITIONS, [dataset])
            tags = {names.PARTITION_TAG: dataset} | dict(tags or {})
        resources = {
            "cluster": {"config": {"workers": 1, "scheduler": scheduler}},
            "options": {"config": options},
        }
        definition = self.definitions.resolve_job_def(job)
        # execute_in_process takes no selection of checks. It runs those of the assets that it is given.
        has_other_checks = any(check.asset_key not in assets for check in checks or ())
        if has_other_checks:
            definition = definition.get_subset(asset_selection=set(assets), asset_check_selection=set(checks))
        return definition.execute_in_process(
            {"resources": resources, "loggers": {"console": {"config": {"log_level": "ERROR"}}}},
            self.instance,
            asset_selection=None if has_other_checks else assets,
            tags=tags,
            raise_on_error=False,
        )

    def serve(self, request):
        return self.run(
            request.tags[names.PARTITION_TAG],
            request.asset_selection,
            request.tags,
            checks=request.asset_check_keys,
            job=request.job_name,
        )

    def after(self, failure):
        return list(follow_ups(self.instance, self.instance.get_run_by_id(failure.run_id), self.defined))

    def tick(self):
        context = dg.SensorEvaluationContext(
            self.reference, cursor=self.cursor, definitions=self.definitions, instance=self.instance
        )
        result = self.definitions.resolve_sensor_def("changed_datasets").evaluate_tick(context)
        self.cursor = result.cursor
        for request in result.dynamic_partitions_requests:
            if isinstance(request, dg.AddDynamicPartitionsRequest):
                self.instance.add_dynamic_partitions(names.PARTITIONS, request.partition_keys)
            else:
                for dataset in request.partition_keys:
                    self.instance.delete_dynamic_partition(names.PARTITIONS, dataset)
        return result

    def night(self):
        repository = self.definitions.get_repository_def()
        context = dg.ScheduleEvaluationContext(self.reference, None, repository_def=repository)
        context._instance = self.instance
        return repository.get_schedule_def("look_everything_over").evaluate_tick(context).run_requests


@pytest.fixture
def deployment(tmp_path):
    """Its instance is in memory. On disk, Dagster's bookkeeping takes most of a small run's time."""
    with dg.DagsterInstance.ephemeral(
        str(tmp_path / "dagster"), settings={"telemetry": {"enabled": False}}
    ) as instance:
        yield Deployment(tmp_path, instance)


@pytest.fixture
def cameras():
    return CAMERAS[:1]
