import json
import os
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from eva_pipeline import open_export
from eva_pipeline.cli.app import app as pipeline_app
from eva_pipeline.formats.registry import FORMATS
from recorder.cli import app as recorder_app
from tests.support.datasets import export, flip_byte, snapshot, sources, video_of
from tests.support.processes import run


def answer(*arguments, **options):
    return json.loads(run(*arguments, "--json", check=True, **options).stdout)


def test_a_day_at_the_command_line(raw, server):
    plain = {"env": os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}}
    exported = answer("export", raw, "--format", "v3", "--format", "hdf5", **plain)["exports"]
    assert exported["hdf5"]["accepted"]["source_episode_indices"] == [0, 2, 4]
    assert (
        answer("upload", raw, "--format", "lerobot_v3", "--config", server.config())["target"]
        == "cups_lerobot_v3"
    )
    assert "will be rejected: failed in review" in run("qc", raw, 0, "FAIL", "--note", "[red]\x1b[2J").stdout
    assert "Note: [red]\\x1b[2J" in run("qc", raw, 0).stdout
    [status] = answer("status", raw)["datasets"]
    states = {name: each["state"] for name, each in status["exports"].items()}
    assert states == dict.fromkeys(FORMATS, "missing") | {"lerobot_v3": "stale", "hdf5": "stale"}
    assert status["deliveries"][0]["source_episode_indices"] == [0, 2, 4]
    assert "the verdict of episode 0 changed" in run("status", raw).stdout
    flip_byte(raw.parent / "export/hdf5/accepted/data/chunk-000/episode_000001.hdf5")
    damaged = run("verify", raw, "--format", "hdf5")
    assert damaged.returncode == 1 and "episode_000001.hdf5: changed" in damaged.stderr


def test_a_refusal_is_one_message_and_status_1(raw):
    video_of(raw, 2).unlink()
    result = run("export", raw, "--format", "all", "--json")
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "episode_000002.mp4: the file is missing" in json.loads(result.stdout)["error"]


@pytest.mark.parametrize(
    "arguments",
    [["export", "x", "--as-of", "3f9a"], ["export", "x", "--format", "zip"], ["qc", "x", "0", "maybe"]],
)
def test_wrong_usage_is_status_2(arguments):
    assert run(*arguments).returncode == 2


def test_help_and_domain_code_import_nothing_heavy():
    def imported(*modules):
        code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
        return set(
            subprocess.run(
                [sys.executable, "-c", code], capture_output=True, text=True, check=True
            ).stdout.split()
        )

    assert not imported("eva_pipeline.cli.app", "recorder.cli") & {
        "numpy",
        "pyarrow",
        "av",
        "polars",
        "paramiko",
        "dagster",
    }
    assert "dagster" not in imported("eva_pipeline.api", "recorder.session")


@pytest.mark.slow
def test_the_demo_records_reviews_and_exports(tmp_path):
    result = run("demo", "my demo")
    assert result.returncode == 0, result.stderr
    for name in ("lerobot_v21", "lerobot_v3", "hdf5", "mcap"):
        assert sources(tmp_path / "my demo/blocks/export" / name / "rejected") == [1, 4]
    assert open_export(tmp_path / "my demo/blocks/export/mcap/accepted").episodes[2]["quality"] == "red"
    small = open_export(tmp_path / "my demo/blocks_small/export/lerobot_v3/accepted")
    assert (
        small.episodes[0]["source_frames"][0] == 15 and small.frame(0, small.cameras(0)[0], 0).shape[1] == 128
    )
    assert "holds other files" in run("demo", tmp_path).stderr


@pytest.mark.parametrize("command", ["verify", "upload"])
def test_a_second_format_is_refused_and_not_passed_over(raw, command):
    result = run(command, raw, "--format", "v3", "--format", "hdf5")
    assert result.returncode == 2 and "one format at a time" in result.stderr


def test_a_published_subset_can_be_looked_at_but_takes_no_verdict(raw):
    subset = export(raw, "v21").accepted
    before = snapshot(subset)
    assert answer("status", subset)["datasets"][0]["episodes"] == 3
    assert "is an export" in run("qc", subset, 0, "fail").stderr
    assert snapshot(subset) == before and not list(subset.glob(".*"))


def test_status_names_the_episodes_that_were_skipped(raw):
    video_of(raw, 1).unlink()
    export(raw, skip_broken=True)
    assert "episode 1 left out as broken" in run("status", raw).stdout


def test_the_version():
    assert run("--version").stdout.strip() == version("eva-pipeline")


@pytest.mark.parametrize("app", [pipeline_app, recorder_app])
def test_the_help_of_every_command_has_examples_that_it_accepts(app):
    for name, command in typer.main.get_command(app).commands.items():
        shown = CliRunner().invoke(app, [name, "--help"]).output
        assert "<bool>" not in shown
        for example in shown.split("For example:")[1].strip().splitlines():
            _, own, *arguments = shlex.split(example.partition(" > ")[0])
            assert own == name and command.make_context(name, arguments).args == []
