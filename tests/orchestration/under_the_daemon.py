"""`make integration`: one `eva-pipeline up` serves all these tests. Each has datasets of its own."""

import json
import shutil
import urllib.request
from contextlib import ExitStack

import dagster as dg
import pytest

from eva_pipeline import verify_export
from eva_pipeline.base import loopback
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model.row import Decision
from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.runs import Runs
from tests.orchestration.results import check_statuses
from tests.support.datasets import export, flip_byte, make_dataset, sources, video_of
from tests.support.decisions import review
from tests.support.processes import eventually, has_ended, is_listening, up
from tests.support.sftp import async_ssh

QUIET = "quiet_sec = 3600"
VERIFIED = names.verified_key("lerobot_v3")
REPOSITORY = f'repositoryLocationName: "{names.LOCATION}", repositoryName: "__repository__"'
SCHEDULE = f'scheduleName: "look_everything_over", {REPOSITORY}'


class Lab:
    def __init__(self, folder, stack):
        self.config, self.data = folder / "eva.toml", folder / "data"
        self.server = stack.enter_context(async_ssh(folder / "server"))
        started = up(folder, f'{QUIET}\npoll_sec = 5\nschedule = "* * * * *"', self.server.section())
        self.process, self.port, _ = stack.enter_context(started)
        self.instance = stack.enter_context(dg.DagsterInstance.from_config(str(self.data / ".dagster")))
        self.url = loopback.url(self.port)
        self.console = Runs(self.url, self.instance)
        self.settings = self.config.read_text()
        self.switch_schedule(on=False)

    def dataset(self, name):
        return make_dataset(self.data / name / "raw", [{}, {}])

    def configure(self, pipeline):
        self.config.with_suffix(".new").write_text(self.settings.replace(QUIET, pipeline))
        self.config.with_suffix(".new").replace(self.config)

    def switch_schedule(self, *, on):
        found = self.graphql(
            f"{{ scheduleOrError(scheduleSelector: {{{SCHEDULE}}}) {{ ... on Schedule {{ id }} }} }}"
        )
        start = f"startSchedule(scheduleSelector: {{{SCHEDULE}}})"
        stop = f'stopRunningSchedule(id: "{found["scheduleOrError"]["id"]}")'
        answer = self.graphql(f"mutation {{ done: {start if on else stop} {{ __typename }} }}")
        assert answer["done"]["__typename"] == "ScheduleStateResult"

    def backfill(self, assets, datasets):
        """As the lineage page asks for it."""
        selection = ", ".join(f"{{path: {json.dumps(list(key.path))}}}" for key in assets)
        asked = f"partitionNames: {json.dumps(datasets)}, assetSelection: [{selection}]"
        answer = self.graphql(
            f"mutation {{ launchPartitionBackfill(backfillParams: {{{asked}}}) {{ __typename }} }}"
        )
        assert answer["launchPartitionBackfill"]["__typename"] == "LaunchBackfillSuccess"

    def graphql(self, query):
        body, headers = json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
        with loopback.OPENER.open(urllib.request.Request(f"{self.url}/graphql", body, headers)) as answer:
            return json.load(answer)["data"]

    def runs(self, dataset):
        """The oldest first."""
        return self.instance.get_run_records(
            dg.RunsFilter(tags={names.PARTITION_TAG: dataset}), ascending=True
        )

    def await_rest(self):
        eventually(lambda: all(run.is_finished for run in self.instance.get_runs()), 200)

    def await_partitions(self, *datasets):
        eventually(lambda: set(self.instance.get_dynamic_partitions(names.PARTITIONS)) == set(datasets))


@pytest.fixture(scope="module")
def shared():
    with ExitStack() as stack:
        yield stack, []


@pytest.fixture
def lab(shared, tmp_path_factory):
    """It starts inside the first test that wants it, and so is as isolated, but its folder stays."""
    stack, labs = shared
    if not labs or labs[-1].process.poll() is not None:
        labs.append(Lab(tmp_path_factory.mktemp("lab"), stack))
    lab = labs[-1]
    lab.configure(QUIET)
    lab.await_rest()
    for dataset in lab.data.glob("[!.]*"):
        shutil.rmtree(dataset)
    lab.await_partitions()
    return lab


def test_a_backfill_its_checks_and_its_report_from_dagsters_pages(lab, browser):
    cups, _ = lab.dataset("cups"), lab.dataset("bowls")
    video_of(lab.dataset("torn"), 1).unlink()
    lab.await_partitions("cups", "bowls", "torn")
    lab.backfill(
        names.selection(export=["lerobot_v3"], upload=[("lerobot_v3", "sftp")]), ["torn", "cups", "bowls"]
    )
    eventually(
        lambda: (
            {"cups_lerobot_v3", "bowls_lerobot_v3"} <= set(lab.server.names()) and len(lab.runs("torn")) == 2
        ),
        300,
    )
    lab.await_rest()
    assert [each.dagster_run.is_success for each in lab.runs("torn")] == [False, True]
    assert [run["broken_episodes"] for run in lab.console.recent("torn")] == [[1]]
    assert set(check_statuses(lab.instance, VERIFIED, "torn").values()) == {"SKIPPED"}
    assert set(check_statuses(lab.instance, VERIFIED, "cups").values()) == {"SUCCEEDED"}

    review(cups, 0, Decision.FAIL)
    browser.get(f"{lab.url}/assets/verified_export/v3?view=checks")
    browser.sees("checksums")
    browser.click("//button[contains(., 'Execute all')]")
    eventually(lambda: check_statuses(lab.instance, VERIFIED, "cups")["current"] == "FAILED", 200)
    lab.await_rest()
    assert set(check_statuses(lab.instance, VERIFIED, "bowls").values()) == {"SUCCEEDED"}

    browser.get(f"{lab.url}/assets/verified_export/v3?view=partitions&partition=cups")
    browser.click("//a[contains(@href, 'report=')]")
    browser.switch_to.window(eventually(lambda: browser.window_handles[1:])[0])
    browser.sees("QA report of the lerobot_v3 export")
    assert browser.text.startswith("This export is stale")


def test_materializing_everything_for_sound_datasets_is_a_backfill_that_succeeds(lab):
    lab.dataset("pots")
    lab.await_partitions("pots")
    lab.backfill(names.selection(export=list(FORMATS), upload=names.uploads(["sftp"])), ["pots"])
    [latest] = lab.instance.get_backfills(limit=1)
    ended = eventually(
        lambda: (now := lab.instance.get_backfill(latest.backfill_id)).backfill_end_timestamp and now, 200
    )
    assert ended.status.value == "COMPLETED_SUCCESS"


def test_a_preview_of_the_schedules_tick_launches_its_export(lab, browser):
    raw = lab.dataset("mugs")
    browser.get(f"{lab.url}/locations/{names.LOCATION}/schedules/look_everything_over")
    for words in ("Preview tick result", "Continue", "Launch all"):
        browser.click(f"//button[contains(., '{words}')]")
    eventually((raw.parent / "export/lerobot_v3/accepted").exists)


def test_two_runs_on_one_dataset_take_turns(lab):
    video_of(lab.dataset("jars"), 1).unlink()
    started = [lab.console.export("jars", name, skip_episodes=[1]) for name in ("lerobot_v3", "mcap")]
    assert [run["id"] for run in lab.console.recent("jars")] == started[::-1]
    lab.await_rest()
    first, second = sorted(lab.runs("jars"), key=lambda each: each.start_time)
    assert first.dagster_run.is_success and second.dagster_run.is_success
    assert first.end_time <= second.start_time


def test_broken_settings_fail_runs_with_their_cause_until_they_are_mended(lab):
    export(lab.dataset("lids"))
    lab.configure("quiet_sec = ")
    lab.console.upload("lids", "lerobot_v3", "sftp")
    lab.await_rest()
    [run] = lab.console.recent("lids")
    assert run["state"] == "failed" and run["error"].startswith(f"{lab.config} is not valid TOML")
    assert run["uploads"] == [{"format": "lerobot_v3", "to": "sftp"}] and not run["broken_episodes"]
    lab.configure("quiet_sec = 0\nauto_upload = true")
    eventually(lambda: "lids_lerobot_v3" in lab.server.names())


def test_the_daemons_schedule_mends_a_stale_and_a_damaged_format(lab):
    raw = lab.dataset("pans")
    hdf5 = export(raw, "hdf5")
    review(raw, 0, Decision.FAIL)
    flip_byte(export(raw).accepted / "meta/stats.json")
    lab.switch_schedule(on=True)
    # While its tick lasts, the daemon would write the schedule's old state over the new one.
    [night, *_] = eventually(lambda: [each for each in lab.runs("pans") if each.start_time], 200)
    lab.switch_schedule(on=False)
    assert night.dagster_run.tags["dagster/schedule_name"] == "look_everything_over"
    eventually(lambda: any(names.HEALING_TAG in each.dagster_run.tags for each in lab.runs("pans")), 200)
    lab.await_rest()
    assert sources(hdf5.accepted) == [1] and verify_export(raw, "v3", workers=1).passed


def test_dagster_does_not_outlive_a_killed_up(lab):
    family = lab.process.children(recursive=True)
    lab.process.kill()
    lab.process.wait()
    eventually(lambda: all(map(has_ended, family)))
    assert len(family) > 3 and not is_listening(lab.port)
