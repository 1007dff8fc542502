import dagster as dg
import pytest

from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.graph import build_definitions
from eva_pipeline.settings import load_settings


class Deployment:
    def __init__(self, folder, instance):
        self.config, self.instance, self.cursor = folder / "eva.toml", instance, None
        self.configure()

    def configure(self, pipeline="quiet_sec = 0", more=""):
        self.config.write_text(f'[collection.storage]\nlog_dir = "data"\n[pipeline]\n{pipeline}\n{more}')
        self.definitions = build_definitions(load_settings(self.config))

    def run(self, dataset="cups", assets=None, tags=None, scheduler="", **options):
        self.instance.add_dynamic_partitions(names.PARTITIONS, [dataset])
        resources = {
            "cluster": {"config": {"workers": 1, "scheduler": scheduler}},
            "options": {"config": options},
        }
        return self.definitions.resolve_job_def(names.JOB).execute_in_process(
            {"resources": resources, "loggers": {"console": {"config": {"log_level": "ERROR"}}}},
            self.instance,
            partition_key=dataset,
            asset_selection=assets,
            tags=tags,
            raise_on_error=False,
        )

    def serve(self, request):
        return self.run(request.partition_key, request.asset_selection, request.tags)

    def tick(self):
        context = dg.build_sensor_context(
            cursor=self.cursor, definitions=self.definitions, instance_ref=self.instance.get_ref()
        )
        result = self.definitions.resolve_sensor_def("changed_datasets").evaluate_tick(context)
        self.cursor = result.cursor
        for request in result.dynamic_partitions_requests:
            self.instance.add_dynamic_partitions(names.PARTITIONS, request.partition_keys)
        return result

    def night(self):
        repository = self.definitions.get_repository_def()
        context = dg.build_schedule_context(self.instance, repository_def=repository)
        return repository.get_schedule_def("look_everything_over").evaluate_tick(context).run_requests


@pytest.fixture
def deployment(tmp_path):
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        yield Deployment(tmp_path, instance)
