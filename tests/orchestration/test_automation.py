import runpy
import shutil
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

from eva_pipeline import EvaError, list_versions, verify_export
from eva_pipeline.export.pair import Pair
from eva_pipeline.model.locks import run_lock
from eva_pipeline.model.options import Compression, ExportOptions
from eva_pipeline.model.row import Decision
from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.instance import fail_orphans
from eva_pipeline.settings import load_settings
from tests.orchestration.results import errors, failed_checks, shown
from tests.support.datasets import export, flip_byte, make_dataset, sources, video_of
from tests.support.decisions import review
from tests.support.v3 import make_v3

pytestmark = pytest.mark.slow

V3 = names.selection(export=["lerobot_v3"])


def test_a_change_gives_one_run_and_no_change_none_even_after_a_restart(raw, deployment):
    [request] = deployment.tick().run_requests
    assert deployment.instance.get_dynamic_partitions(names.PARTITIONS) == ["cups"]
    assert deployment.serve(request).success
    assert not deployment.tick().run_requests
    deployment.cursor = None
    assert not deployment.tick().run_requests


def test_a_burst_of_verdicts_gives_one_run_once_it_is_over(raw, deployment):
    export(raw)
    deployment.configure("quiet_sec = 3600")
    for number in range(30):
        review(raw, number % 5, Decision.FAIL, f"note {number}")
        assert "still being recorded or reviewed" in deployment.tick().skip_message
    deployment.configure("quiet_sec = 0")
    assert [len(deployment.tick().run_requests) for _ in range(2)] == [1, 0]


def test_a_take_in_progress_holds_the_run_back(raw, deployment, monkeypatch):
    monkeypatch.setattr("eva_pipeline.orchestration.sensors.RECORDER_PULSE_SEC", 3600)
    (raw.parent / "takes/now").mkdir(parents=True)
    (raw.parent / "takes/now/journal.msgpack").touch()
    assert not deployment.tick().run_requests


def test_a_broken_dataset_stops_no_other_and_shows_its_reason(raw, deployment, tmp_path):
    (make_dataset(tmp_path / "data/bowls/raw", [{}], cameras=()) / "meta/episodes.jsonl").write_text("{torn")
    bowls, cups = map(deployment.serve, deployment.tick().run_requests)
    assert cups.success
    [check] = bowls.get_asset_check_evaluations()
    assert (
        check.partition == "bowls"
        and "episodes.jsonl, line 1" in check.metadata["faults"].records[0].data["fault"]
    )


def test_the_schedule_finds_rot_and_then_exports_again(raw, deployment):
    flip_byte(export(raw).accepted / "data/chunk-000/file-000.parquet")
    [verification] = deployment.night()
    assert verification.asset_selection == [names.verified_key("lerobot_v3")]
    assert not deployment.serve(verification).success
    assert deployment.serve(*deployment.night()).success
    assert verify_export(raw, "v3", workers=1).passed


def test_damage_that_a_person_finds_waits_and_the_schedules_is_healed_once(raw, deployment):
    flip_byte(export(raw).accepted / "data/chunk-000/file-000.parquet")
    by_hand = deployment.run(assets=names.selection(verify=["lerobot_v3"]))
    assert names.JOB not in [request.job_name for request in deployment.after(by_hand)]
    flip_byte(export(raw).accepted / "data/chunk-000/file-000.parquet")
    [healing] = deployment.after(deployment.serve(*deployment.night()))
    assert healing.asset_selection == names.selection(export=["lerobot_v3"])
    video_of(raw, 0).unlink()
    failure = deployment.run(assets=healing.asset_selection, tags=healing.tags)
    assert [request.job_name for request in deployment.after(failure)] == [names.RESTATING_JOB]


def test_automatic_runs_keep_the_options_of_each_pair(raw, deployment):
    export(raw, "hdf5", compression="none", deep=True)
    video_of(raw, 4).unlink()
    export(raw, skip_broken=True)
    review(raw, 0, Decision.FAIL)
    assert deployment.serve(*deployment.tick().run_requests).success
    assert sources(raw.parent / "export/lerobot_v3/accepted") == [2]
    assert deployment.serve(*deployment.night()).success
    assert Pair(raw, "hdf5").kept_options() == ExportOptions(compression=Compression.NONE)


def test_an_episode_that_breaks_after_others_were_left_out_stops_the_runs(raw, deployment, server):
    deployment.configure("quiet_sec = 0\nauto_upload = true", server.section())
    video_of(raw, 4).unlink()
    assets = names.selection(export=["lerobot_v3"], upload=[("lerobot_v3", "sftp")])
    assert deployment.run(assets=assets, skip_episodes=[4]).success
    video_of(raw, 2).unlink()
    assert "episode 2" in errors(deployment.run(assets=assets, skip_episodes=[4]))
    assert "episode 2" in errors(deployment.serve(*deployment.night()))
    assert sources(server.remote_dir / "cups_lerobot_v3.latest") == [0, 2]


def test_a_required_review_binds_every_run(raw, deployment, server):
    export(raw)
    deployment.configure("quiet_sec = 0\nrequire_review = true", server.section())
    upload = deployment.run(assets=names.selection(upload=[("lerobot_v3", "sftp")]), require_review=False)
    assert "nobody has passed episodes 0, 4" in errors(upload) and server.names() == []
    [request] = deployment.tick().run_requests
    result = deployment.run(assets=request.asset_selection, require_review=False)
    assert "require_review" in shown(result, names.SPLIT)["options"]


def test_another_published_format_is_marked_stale_at_once_and_exported_at_night(raw, deployment):
    report = export(raw, "hdf5").pair.qa_report
    review(raw, 0, Decision.FAIL)
    result = deployment.serve(*deployment.tick().run_requests)
    assert result.success and list(failed_checks(result)) == [("verified_export/hdf5", "current")]
    assert (
        len(result.get_asset_check_evaluations())
        == len(deployment.run(assets=V3).get_asset_check_evaluations()) + 1
    )
    assert "This export is stale" in report.read_text("utf-8")
    result = deployment.serve(*deployment.night())
    assert result.success and not failed_checks(result)
    assert sources(raw.parent / "export/hdf5/accepted") == [2, 4]
    assert "This export is stale" not in report.read_text("utf-8")


def test_current_follows_an_undone_verdict_a_new_requirement_and_a_restored_file(raw, deployment, tmp_path):
    def is_current_after_a_tick():
        result = deployment.serve(*deployment.tick().run_requests)
        checks = {
            (each.asset_key, each.check_name): each.passed for each in result.get_asset_check_evaluations()
        }
        is_current = checks[names.verified_key("hdf5"), "current"]
        assert ("This export is stale" not in report.read_text("utf-8")) == is_current
        assert not deployment.tick().run_requests
        return is_current

    video = video_of(raw, 4).rename(tmp_path / "away")
    report = export(raw, "hdf5", skip_broken=True).pair.qa_report
    export(raw, skip_broken=True)
    assert not deployment.tick().run_requests
    for change, is_current in [
        (lambda: review(raw, 0, Decision.FAIL), False),
        (lambda: review(raw, 0, Decision.CLEAR), True),
        (lambda: video.rename(video_of(raw, 4)), False),
        (lambda: export(raw, "hdf5") and review(raw, 1, note=""), True),
        (lambda: deployment.configure("quiet_sec = 0\nrequire_review = true"), False),
    ]:
        change()
        assert is_current_after_a_tick() == is_current


def test_settings_that_return_to_an_earlier_state_get_their_run(raw, deployment):
    required = "quiet_sec = 0\nrequire_review = true"
    for _ in range(2):
        deployment.configure()
        export(raw, require_review=False)
        assert not deployment.tick().run_requests
        deployment.configure(required)
        [request] = deployment.tick().run_requests
        assert request.run_key is None  # Dagster drops a request whose key it has seen.
        result = deployment.serve(request)
        assert sources(raw.parent / "export/lerobot_v3/accepted") == [2]
        assert shown(result, names.export_key("lerobot_v3"))["version"] == list_versions(raw)[-1]["id"]


def test_a_plain_copy_whose_videos_come_last_is_tried_again_and_forgotten_when_deleted(deployment, tmp_path):
    original, copy = make_dataset(tmp_path / "elsewhere", [{}, {}]), tmp_path / "data/plain"
    shutil.copytree(original, copy, ignore=shutil.ignore_patterns("videos"))
    [first] = deployment.tick().run_requests
    assert not deployment.serve(first).success
    assert not deployment.tick().run_requests
    shutil.copytree(original / "videos", copy / "videos")
    [second] = deployment.tick().run_requests
    assert deployment.serve(second).success
    assert sources(tmp_path / "data/plain_export/lerobot_v3/accepted") == [0, 1]
    assert not deployment.tick().run_requests
    shutil.rmtree(copy)
    deployment.tick()
    assert deployment.instance.get_dynamic_partitions(names.PARTITIONS) == []


@pytest.fixture
def schedule_under():
    def load(setting):
        patch.setenv("TZ", setting)
        time.tzset()
        return runpy.run_module("eva_pipeline.definitions")["defs"].resolve_schedule_def(
            "look_everything_over"
        )

    with pytest.MonkeyPatch.context() as patch:
        yield load
    time.tzset()


@pytest.mark.parametrize(
    ("setting", "hours"),
    [("CST-8", 8), ("<-03>3", -3), ("UTC+5", -5), ("", 0), (":Asia/Kolkata", 5.5), ("Japan", 9)],
)
def test_the_schedule_runs_in_the_time_zone_of_tz(schedule_under, setting, hours):
    zone = ZoneInfo(schedule_under(setting).execution_timezone)
    assert datetime.now(zone).utcoffset() == timedelta(hours=hours)


@pytest.mark.parametrize("setting", ["Asia/Shangai", "ABC-5:10", "ABC-1DEF,M2.1.0,M8.1.0"])
def test_a_time_zone_that_has_no_name_is_refused(schedule_under, setting):
    with pytest.raises(EvaError, match=f"cannot follow TZ={setting}. Set TZ to a name"):
        schedule_under(setting)


def test_automation_never_sends_the_same_files_twice(raw, deployment, server):
    deployment.configure("quiet_sec = 0\nauto_upload = true", server.section())
    assert deployment.serve(*deployment.tick().run_requests).success
    review(raw, 3, note="only the rejected subset changes")
    assert deployment.serve(*deployment.tick().run_requests).success
    assert deployment.serve(*deployment.night()).success
    assert server.names() == ["cups_lerobot_v3"]


def test_an_orphaned_run_is_failed_and_asked_for_again_but_a_live_one_is_left(raw, deployment):
    instance, settings = deployment.instance, load_settings(deployment.config)
    assert deployment.tick().run_requests and not deployment.tick().run_requests
    run = instance.add_run(
        dg.DagsterRun(names.JOB, status=dg.DagsterRunStatus.STARTED, tags={names.PARTITION_TAG: "cups"})
    )
    with run_lock(raw).held():
        assert fail_orphans(instance, settings) == []
    [said] = fail_orphans(instance, settings)
    assert "cups" in said and "Start it again" in said
    assert instance.get_run_by_id(run.run_id).is_failure
    assert len(deployment.tick().run_requests) == 1


def test_the_sensor_follows_the_verdicts_and_new_episodes_of_a_v3_dataset(deployment, tmp_path):
    raw = make_v3(tmp_path / "data/cups/raw", range(2))
    accepted = raw.parent / "export/lerobot_v3/accepted"
    for change, expected in [
        (lambda: None, [0, 1]),
        (lambda: review(raw, 0, Decision.FAIL), [1]),
        (lambda: make_v3(raw, range(3), per_shard=2), [1, 2]),
    ]:
        change()
        [request] = deployment.tick().run_requests
        assert deployment.serve(request).success and sources(accepted) == expected
    assert not deployment.tick().run_requests


def test_the_sensor_trusts_untouched_files_and_the_night_reads_them_even_after_its_own_export(
    raw, deployment
):
    pair = export(raw).pair
    review(raw, 0, Decision.PASS)
    assert deployment.serve(*deployment.tick().run_requests).success and pair.report().trusted
    review(raw, 4, Decision.PASS)
    assert deployment.serve(*deployment.night()).success and not pair.report().trusted
