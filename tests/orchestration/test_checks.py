import shutil

import dagster as dg
import pytest

from eva_pipeline import open_export
from eva_pipeline.model.row import Decision
from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.checks import CHECKS
from eva_pipeline.orchestration.remedies import for_dagster
from tests.curation.test_rig import ARM, take
from tests.orchestration.results import check_statuses, errors, failed_checks, materialized, shown
from tests.support.datasets import export, flip_byte, make_dataset
from tests.support.decisions import review

pytestmark = pytest.mark.slow

V3 = names.selection(export=["lerobot_v3"])
VERIFIED = names.verified_key("lerobot_v3")
ONLY_CHECKS = [dg.AssetCheckKey(VERIFIED, name) for name in CHECKS]


def failing(deployment):
    statuses = check_statuses(deployment.instance, VERIFIED, "cups")
    assert statuses.keys() == CHECKS.keys()
    return {name for name, status in statuses.items() if "FAILED" in status}


def test_checks_that_a_failed_run_never_reached_are_restated(raw, deployment):
    def fail_and_restate():
        (raw / "meta/episodes.jsonl").write_text("{torn")
        failure = deployment.run(assets=V3)
        assert failing(deployment) == set(CHECKS)
        assert deployment.serve(*deployment.after(failure)).success
        (raw / "meta/episodes.jsonl").write_bytes(rows)

    rows = (raw / "meta/episodes.jsonl").read_bytes()
    fail_and_restate()
    assert set(check_statuses(deployment.instance, VERIFIED, "cups").values()) == {"SKIPPED"}
    deployment.run(assets=V3)
    fail_and_restate()
    assert failing(deployment) == {"current"}


def test_damage_to_a_materialized_pair_shows_in_its_partition(raw, deployment):
    deployment.run(assets=V3)
    (raw.parent / "export/lerobot_v3/accepted/stray.txt").touch()
    assert "Materialize v3_export again" in errors(deployment.run(assets=[VERIFIED]))
    assert failing(deployment) == {"checksums"}


def test_checks_alone_verify_again_and_a_stale_pair_fails_only_current(raw, deployment):
    done = export(raw, deep=True)
    review(raw, 0, Decision.FAIL)
    result = deployment.run(assets=[], checks=ONLY_CHECKS)
    assert result.success and not materialized(result) and failing(deployment) == {"current"}
    [pictures] = (
        each.metadata for each in result.get_asset_check_evaluations() if each.check_name == "pictures"
    )
    assert (
        pictures["last_deep_at"].value == done.report.verified_at.timestamp() < pictures["verified_at"].value
    )
    flip_byte(done.accepted / "meta/stats.json")
    result = deployment.run(assets=[], checks=ONLY_CHECKS)
    assert not result.success and ("verified_export/v3", "checksums") in failed_checks(result)


def test_a_check_that_only_warns_says_so_when_it_passes_too(deployment, raw):
    results = deployment.run(assets=names.selection(export=["lerobot_v3"])).get_asset_check_evaluations()
    warning = {
        each.check_name: each.passed for each in results if each.severity is dg.AssetCheckSeverity.WARN
    }
    assert warning.keys() == {"inspection", "rig", "trainable"} and warning["trainable"] and warning["rig"]


def test_a_pair_that_lerobot_will_trip_on_is_delivered_only_where_that_is_allowed(
    deployment, tmp_path, server
):
    make_dataset(tmp_path / "data/cups/raw", [{"columns": {"timestamp": [0.0, 0.05, 0.07, 0.1]}}])
    deployment.configure(more=server.section())
    assets = names.selection(export=["lerobot_v3"], upload=[("lerobot_v3", "sftp")])
    assert "options.strict" in errors(deployment.run(assets=assets, retime=False))
    result = deployment.run(assets=assets, retime=False, strict=False)
    assert result.success and server.names() == ["cups_lerobot_v3"]
    assert failed_checks(result)["verified_export/v3", "trainable"].severity is dg.AssetCheckSeverity.WARN
    assert "retime" in shown(result, VERIFIED)["will_fail_in_training"].records[0].data["warning"]
    deployment.configure("quiet_sec = 0\nstrict = true", server.section())
    upload = deployment.run(assets=[names.upload_key("lerobot_v3", "sftp")], strict=False)
    assert "strict is set, and LeRobot may trip on it" in errors(upload)
    [request] = deployment.tick().run_requests
    assert request.asset_selection == V3


@pytest.mark.parametrize(
    ("message", "worded"),
    [
        ("Gone. --skip-broken leaves it out.", "Gone. The run option options.skip_broken leaves it out."),
        ("leave it out with export --skip-broken.", "leave it out with the run option options.skip_broken."),
        ("use fewer with --workers.", "use fewer with the run option cluster.workers."),
        ("Export or import with --retime.", "Export with the run option options.retime."),
        ("Use eva-pipeline import --retime.", "Use eva-pipeline import --retime."),
        ("/data/a--deep/--deep/raw is missing", "/data/a--deep/--deep/raw is missing"),
    ],
)
def test_a_remedy_names_the_run_option(message, worded):
    assert for_dagster(message) == worded


def test_the_morning_page_says_that_a_joint_moved(deployment, raw):
    shutil.rmtree(raw)
    ARM.dataset(raw.parent, [take(n, zero=0.05 * (n >= 4)) for n in range(8)])
    result = deployment.run(assets=names.selection(export=["lerobot_v3"]))
    [rig] = [each for each in result.get_asset_check_evaluations() if each.check_name == "rig"]
    assert result.success and not rig.passed and "From episode 4 on, joint_1" in str(rig)


def test_checking_every_dataset_ends_red_on_damage_and_shows_that_last(deployment, raw, tmp_path):
    shutil.copytree(raw, tmp_path / "data/plates/raw")
    for dataset in ("cups", "plates"):
        deployment.run(dataset, assets=names.selection(export=["lerobot_v3"]))
    flip_byte(raw.parent / "export/lerobot_v3/accepted/meta/stats.json")
    result = deployment.run(None, assets=[], checks=ONLY_CHECKS)
    last = [each for each in result.get_asset_check_evaluations() if each.check_name == "checksums"][-1]
    assert not result.success and (last.partition, last.passed) == ("cups", False)

    healed = deployment.run(assets=[names.export_key("lerobot_v3")])
    shown = {
        event.asset_key: event.materialization.metadata for event in healed.get_asset_materialization_events()
    }
    assert "stats.json" in shown[names.export_key("lerobot_v3")]["replaced_damage"].value
    assert names.verified_key("lerobot_v3") in shown and not failed_checks(healed)
    assert "checksums" in {each.check_name for each in healed.get_asset_check_evaluations()}


def test_a_request_names_its_checks_as_a_launch_from_a_preview_needs(deployment, raw):
    [request] = deployment.tick().run_requests
    assert dg.AssetCheckKey(names.VALIDATED, "videos") in request.asset_check_keys
    assert deployment.serve(request).success


def test_a_backfill_of_everything_gets_every_asset_that_it_names(deployment, raw):
    result = deployment.run(tags={names.BACKFILL_TAG: "a"})
    made = {event.asset_key for event in result.get_asset_materialization_events()}
    assert result.success and made == set(deployment.definitions.resolve_all_asset_keys())


def test_jpeg_is_refused_where_no_format_has_it(deployment, raw):
    result = deployment.run(assets=names.selection(export=["hdf5"]), compression="jpeg")
    assert not result.success and "Only aloha and rlds have JPEGs" in str(result.all_events)


def test_the_export_job_has_only_what_the_sensor_gives_a_dataset(deployment, raw):
    [request] = deployment.tick().run_requests
    usual = deployment.definitions.resolve_job_def(names.USUAL_JOB)
    assert usual.asset_layer.executable_asset_keys == set(request.asset_selection)


def test_a_plugins_check_and_column_count_and_the_sensor_follows_its_code(deployment, raw, tmp_path):
    code = "from eva_pipeline import *\n@check()\ndef mine(e): return 'odd'\n"
    code += "@column('n')\ndef n(e): return [1] * len(e)"
    (tmp_path / "lab.py").write_text(code)
    deployment.configure('quiet_sec = 0\nplugins = ["lab.py"]\ncolumns = ["n"]')
    for value in (1, 2):
        (tmp_path / "lab.py").write_text(code.replace("[1]", f"[{value}]"))
        result = deployment.serve(*deployment.tick().run_requests)
        [own] = [each for each in result.get_asset_check_evaluations() if each.check_name == "inspection"]
        assert result.success and "warn mine" in str(own) and not deployment.tick().run_requests
        assert open_export(raw.parent / "export/lerobot_v3/accepted").column(0, "n")[0] == value
