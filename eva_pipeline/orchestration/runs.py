"""Starts runs in a Dagster that is up, and tells how they are doing."""

import logging
from collections.abc import Sequence
from typing import cast

import dagster as dg
from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError
from gql.transport.requests import RequestsHTTPTransport

from eva_pipeline.base import loopback
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import EvaError
from eva_pipeline.delivery.registry import DESTINATIONS
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.orchestration import names

STATES = {
    "NOT_STARTED": "queued",
    "QUEUED": "queued",
    "SUCCESS": "completed",
    "FAILURE": "failed",
    "CANCELED": "failed",
}
RECENT_RUNS = 6
FAILURES = {
    dg.DagsterEventType.STEP_FAILURE,
    dg.DagsterEventType.ENGINE_EVENT,
    dg.DagsterEventType.RUN_FAILURE,
}
ACTIVITIES = {
    names.VALIDATED: "validating",
    names.SPLIT: "splitting",
    **{names.export_key(name): f"exporting {name}" for name in FORMATS},
    **{names.verified_key(name): f"verifying {name}" for name in FORMATS},
    **{
        names.upload_key(name, to): f"uploading {name} to {DESTINATIONS[to].title}"
        for name, to in names.uploads()
    },
}
STEPS = {key.to_python_identifier(): activity for key, activity in ACTIVITIES.items()}


class Runs:
    def __init__(self, url: str, instance: dg.DagsterInstance) -> None:
        self._url, self._instance = url, instance

    def export(self, dataset: str, name: str, *, skip_episodes: Sequence[int] = ()) -> str:
        """The run's id. `recent` lists it from now on."""
        options = {"skip_episodes": list(skip_episodes)} if skip_episodes else {}
        return self._launch(dataset, names.selection(export=[name]), options)

    def upload(self, dataset: str, name: str, to: str) -> str:
        return self._launch(dataset, [names.upload_key(name, to)], {})

    def recent(self, dataset: str) -> list[Row]:
        """The newest first."""
        records = self._instance.get_run_records(
            dg.RunsFilter(tags={names.PARTITION_TAG: dataset}), 2 * RECENT_RUNS
        )
        # At most one run that only restates checks follows each of the others.
        shown = [each for each in records if each.dagster_run.job_name != names.RESTATING_JOB][:RECENT_RUNS]
        return [
            self._described(each.dagster_run) | {"at": each.create_timestamp.timestamp()} for each in shown
        ]

    def _described(self, run: dg.DagsterRun) -> Row:
        state, error, progress = STATES.get(run.status.value, "running"), None, None
        if state == "failed":
            causes = map(_cause, self._instance.all_logs(run.run_id, FAILURES))
            error = next(filter(None, causes), "It was cancelled.")
        elif state == "running":
            latest = self._instance.get_records_for_run(run.run_id, limit=20, ascending=False).records
            messages = (_progress(record.event_log_entry) for record in latest)
            progress = next(filter(None, messages), "starting")
        return {
            "id": run.run_id,
            "what": _what(run),
            "exports": names.exported_by(run),
            "uploads": [{"format": name, "to": to} for name, to in _uploads(run)],
            "state": state,
            "progress": progress,
            "error": error,
            "broken_episodes": self._broken_episodes(run) if state == "failed" else [],
            "url": f"{self._url}/runs/{run.run_id}",
        }

    def _broken_episodes(self, run: dg.DagsterRun) -> list[int]:
        """Those that stopped it, if validation refused nothing but the files of single episodes."""
        entries = self._instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        checks = (entry.get_dagster_event().asset_check_evaluation_data for entry in entries)
        named = [
            check.metadata.get(names.BROKEN_EPISODES)
            for check in checks
            if check.asset_key == names.VALIDATED
            and not check.passed
            and check.severity is dg.AssetCheckSeverity.ERROR
        ]
        if not all(named):
            return []
        return sorted({index for own in named if own for index in cast(list[int], own.value)})

    def _launch(self, dataset: str, assets: list[dg.AssetKey], options: Row) -> str:
        try:
            loopback.OPENER.open(f"{self._url}/server_info", timeout=60).close()
        except OSError:
            raise EvaError("Dagster is still starting. Try again in a moment.") from None
        self._instance.add_dynamic_partitions(names.PARTITIONS, [dataset])
        # No proxy from the environment may stand between us and our own machine.
        direct = RequestsHTTPTransport(
            f"{self._url}/graphql", timeout=60, proxies={"no_proxy": loopback.HOST}
        )
        try:
            return DagsterGraphQLClient(loopback.HOST, transport=direct).submit_job_execution(
                names.JOB,
                names.LOCATION,
                "__repository__",
                run_config={"resources": {"options": {"config": options}}},
                tags={names.PARTITION_TAG: dataset},
                asset_selection=assets,
            )
        except DagsterGraphQLClientError as error:
            raise EvaError(f"Dagster did not start the run: {error.__cause__ or error}") from error


def _uploads(run: dg.DagsterRun) -> list[tuple[str, str]]:
    selected = run.asset_selection or ()
    return [(name, to) for name, to in names.uploads() if names.upload_key(name, to) in selected]


def _what(run: dg.DagsterRun) -> str:
    selected, exported = run.asset_selection or set(), names.exported_by(run)
    verified = [name for name in FORMATS if names.verified_key(name) in selected and name not in exported]
    uploaded = dict.fromkeys(name for name, _ in _uploads(run))
    actions = {"export": exported, "verify": verified, "upload": list(uploaded)}
    what = ", ".join(f"{verb} {name}" for verb, own in actions.items() for name in own)
    rest = ", ".join(sorted(key.to_user_string() for key in selected))
    return what or rest or ("checks" if run.asset_check_selection else "everything")


def _cause(entry: dg.EventLogEntry) -> str | None:
    event = entry.get_dagster_event()
    if event.is_step_failure and (error := event.step_failure_data.error):
        stated = event.step_failure_data.user_failure_data
        return (stated and stated.description) or (error.cause or error).message
    if not event.is_engine_event:
        return event.message or "It failed."
    # Of a run that is "marked as failed from outside", only an engine event before that says why.
    if error := event.engine_event_data.error:
        return (error.cause or error).message
    return event.message if (event.message or "").startswith("Run execution process for") else None


def _progress(entry: dg.EventLogEntry) -> str | None:
    activity = STEPS.get(entry.step_key or "", "checking")
    if entry.dagster_event is None:
        return f"{activity} ({entry.user_message})" if entry.level == logging.INFO else None
    return activity if entry.dagster_event.is_step_start else None
