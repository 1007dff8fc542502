"""`eva-pipeline up` with real processes all round."""

import re
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from eva_pipeline import EvaError, open_export
from eva_pipeline.base import loopback
from eva_pipeline.orchestration.instance import DEFAULT_CONFIG, FIRST_CONFIG, dagster_home
from eva_pipeline.orchestration.server import Server
from eva_pipeline.settings import load_settings
from tests.support.datasets import snapshot, sources
from tests.support.processes import (
    command,
    eventually,
    free_port,
    has_ended,
    is_listening,
    require,
    robot_settings,
    run,
    running,
    up,
)


@pytest.mark.slow
def test_recorded_takes_arrive_by_themselves_and_again_without_a_failed_one(tmp_path, server):
    robot = robot_settings()

    def delivery(*wanted):
        folders = (server.remote_dir / name for name in server.names() if name.startswith("cups"))
        return next((path for path in folders if sources(path) == list(wanted)), None)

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
        eventually(lambda: all(map(has_ended, family)), 10)
        assert not is_listening(port)


def test_a_dagster_that_dies_is_given_with_its_cause(tmp_path):
    with (log := tmp_path / "up.log").open("wb") as output:
        process = subprocess.Popen([sys.executable, "-c", "raise OSError('the disk is full')"], stderr=output)
    with pytest.raises(
        EvaError, match=r"(?s)did not start: it ended with status 1.*OSError: the disk is full"
    ):
        Server(loopback.url(free_port()), log, [], process, None).await_answer()


def test_only_an_untouched_dagster_yaml_is_brought_up_to_date(tmp_path):
    config = dagster_home(load_settings()) / "dagster.yaml"
    for before, after in [(FIRST_CONFIG, DEFAULT_CONFIG), (f"{FIRST_CONFIG}# mine\n",) * 2]:
        config.write_text(before)
        dagster_home(load_settings())
        assert config.read_text() == after


def test_the_manuals_systemd_unit_is_sound(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text("utf-8")
    [unit] = re.findall(r"(?s)```ini\n(.*?)```", manual)
    (tmp_path / "eva.service").write_text(unit.replace("/opt/eva/.venv/bin", sysconfig.get_path("scripts")))
    command = [require("systemd-analyze"), "verify", tmp_path / "eva.service"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "eva.service" not in result.stderr, result.stderr


def test_a_taken_port_is_said_plainly(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (tmp_path / "eva.toml").write_text(
            f"[pipeline]\ndagster_port = {taken.getsockname()[1]}\nconsole_port = {free_port()}"
        )
        result = run("up")
    assert result.returncode == 1 and "is taken" in result.stderr and "pipeline.dagster_port" in result.stderr
