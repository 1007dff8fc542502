"""`eva-pipeline up` with real processes all round."""

import socket

from eva_pipeline import open_export
from tests.support.datasets import snapshot, sources
from tests.support.processes import (
    command,
    eventually,
    free_port,
    is_listening,
    robot_settings,
    run,
    running,
    up,
)


def test_recorded_takes_arrive_by_themselves_and_again_without_a_failed_one(tmp_path, server):
    robot = robot_settings()

    def delivery(*wanted):
        return next((path for path in server.remote_dir.glob("cups*") if sources(path) == list(wanted)), None)

    with up(tmp_path, "auto_upload = true\nquiet_sec = 3\npoll_sec = 2", robot + server.section()) as (
        process,
        port,
        _,
    ):
        with running(command("run", module="recorder")):
            takes = ("--take", "none", "--take", "frozen_camera", "--take", "none")
            run("simulate", "--size", "64x48", "--speed", 4, *takes, module="recorder", check=True)
            first = eventually(lambda: delivery(0, 2))
        before = snapshot(first)
        run("qc", "cups", 0, "fail", check=True)
        assert open_export(eventually(lambda: delivery(2))).episodes[0]["source_episode_index"] == 2
        assert snapshot(first) == before
        family = process.children(recursive=True)
        process.terminate()
        assert process.wait() == 0
        eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in family), 10)
        assert not is_listening(port)


def test_a_dataset_is_materialized_from_dagsters_page(raw, tmp_path, browser):
    with up(tmp_path, "quiet_sec = 3600\npoll_sec = 2") as (_, port, _):
        browser.get(f"http://127.0.0.1:{port}/locations/eva_pipeline/jobs/export")
        browser.click("//button[contains(., 'Materialize all')]")
        browser.click("//button[@data-testid='all-partition-button' or normalize-space(.)='All']")
        browser.click("//button[contains(., 'Launch')]")
        eventually(lambda: (raw.parent / "export/lerobot_v3/verification.json").exists())
        browser.get(f"http://127.0.0.1:{port}/assets/verified_export/v3?view=checks")
        browser.sees("checksums")
        eventually(lambda: browser.text.count("Passed") + browser.text.count("Succeeded") >= 10)


def test_a_taken_port_is_said_plainly(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (tmp_path / "eva.toml").write_text(
            f"[pipeline]\ndagster_port = {taken.getsockname()[1]}\nconsole_port = {free_port()}"
        )
        result = run("up")
    assert result.returncode == 1 and "is taken" in result.stderr and "pipeline.dagster_port" in result.stderr
