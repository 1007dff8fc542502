"""Dagster's storage under `log_dir`, and running the job in it."""

import json
import os
from pathlib import Path

import dagster as dg

from eva_pipeline.base.errors import SettingsError
from eva_pipeline.model.locks import run_lock
from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.graph import build_definitions
from eva_pipeline.settings import Settings

HOME_VARIABLE = "DAGSTER_HOME"
PATIENCE_SEC = 1800
FIRST_CONFIG = f"""\
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 2
    tag_concurrency_limits:
      - key: {names.PARTITION_TAG}
        value:
          applyLimitPerUniqueValue: true
        limit: 1
"""
DEFAULT_CONFIG = f"""{FIRST_CONFIG}\
code_servers:
  local_startup_timeout: {PATIENCE_SEC}
  reload_timeout: {PATIENCE_SEC}
"""
IN_FLIGHT = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def dagster_home(settings: Settings) -> Path:
    """The user's own `DAGSTER_HOME`, as it is, or else ours."""
    if own := os.environ.get(HOME_VARIABLE):
        if not Path(own).expanduser().is_dir():
            raise SettingsError(f"{HOME_VARIABLE} is {own}, which is not a folder.")
        return Path(own).expanduser().absolute()
    config = _state_folder(settings) / "dagster.yaml"
    # The file is the user's once it differs from what we have written, now or in the first release.
    if not config.exists() or config.read_bytes() == FIRST_CONFIG.encode():
        config.write_text(DEFAULT_CONFIG, "utf-8")
    return config.parent


def workspace_file(settings: Settings) -> Path:
    """The checkout's `workspace.yaml` again, for an installed wheel has none."""
    location = {"module_name": "eva_pipeline.definitions", "location_name": names.LOCATION}
    path = _state_folder(settings) / "workspace.yaml"
    path.write_text(json.dumps({"load_from": [{"python_module": location}]}), "utf-8")
    return path


def fail_orphans(instance: dg.DagsterInstance, settings: Settings) -> list[str]:
    """End the runs whose process is gone. Left STARTED, each would block its dataset for good.

    Returns what to say of each.
    """
    orphaned = []
    for run in instance.get_runs(dg.RunsFilter(statuses=IN_FLIGHT)):
        origin, dataset = run.remote_job_origin, run.tags.get(names.PARTITION_TAG, "")
        is_ours = (
            origin.location_name == names.LOCATION if origin else run.job_name in (names.JOB, names.USUAL_JOB)
        )
        if is_ours and not (dataset in settings.datasets() and run_lock(settings.raw(dataset)).is_held()):
            instance.add_run_tags(run.run_id, {names.ORPHANED_TAG: "true"})
            is_automatic = names.AUTOMATIC_TAG in run.tags
            again = "It will be done again." if is_automatic else "Start it again, with the same button."
            instance.report_run_failed(run, f"Its process was killed. {again}")
            orphaned.append(f"A run on {dataset} was killed earlier, and is marked as failed. {again}")
    return orphaned


def run_job(settings: Settings, dataset: str) -> dg.ExecuteInProcessResult:
    """Run the whole job for one dataset in this process."""
    job = build_definitions(settings).resolve_job_def(names.JOB)
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    with dg.DagsterInstance.from_config(str(dagster_home(settings))) as instance:
        instance.add_dynamic_partitions(names.PARTITIONS, [dataset])
        return job.execute_in_process(quiet, instance, partition_key=dataset, raise_on_error=False)


def _state_folder(settings: Settings) -> Path:
    folder = settings.log_dir / ".dagster"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
