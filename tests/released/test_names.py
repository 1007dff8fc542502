"""Every name that the release promised is still there. More may be added."""

import inspect
import json
import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import dagster as dg
import pytest

import eva_pipeline
from tests.released.lab import ANSWERS, pipeline_answers, program, recorder_answers

FLAGS = {
    "eva-pipeline": "--version",
    "eva-pipeline demo": "--serve",
    "eva-pipeline export": (
        "--format --deep --skip-broken --compression --workers --scheduler --config --json"
    ),
    "eva-pipeline verify": "--format --deep --workers --scheduler --config --json",
    "eva-pipeline upload": "--format --read-back --config --json",
    "eva-pipeline qc": "--note --config --json",
    "eva-pipeline inspect": "--apply --workers --scheduler --config --json",
    "eva-pipeline check": "--config --json",
    "eva-pipeline import": "--retime --config --json",
    "eva-pipeline status": "--config --json",
    "eva-pipeline up": "--config",
    "eva-recorder run": "--config",
    "eva-recorder start": "--task --config --json",
    "eva-recorder stop": "--config --json",
    "eva-recorder cancel": "--config --json",
    "eva-recorder status": "--config --json",
    "eva-recorder simulate": "--replay --endpoint --fault --take --size --speed --config",
}
ARGUMENTS = {
    "export_dataset": (["raw", "format"], "deep skip_broken compression workers scheduler progress"),
    "verify_export": (["raw", "format"], "deep workers scheduler progress"),
    "upload_accepted": (["raw", "format"], "config read_back progress"),
    "open_export": (["path"], ""),
}
LANES = ["v21", "v3", "hdf5", "mcap"]
SOURCE_CHECKS = "episode_rows frame_tables videos inspection"
POINTS = "checksums markers coverage totals layout read_back values statistics packets pictures"
CODES = """
    MISSING_FILE EMPTY_FILE LFS_POINTER PARQUET_FOOTER UNREADABLE_FILE INVALID_METADATA UNKNOWN_VERSION
    VERSION_MISMATCH VERSION_MISMATCH_V3 UNKNOWN_DTYPE INVALID_SHAPE DUPLICATE_EPISODE CAMERA_WITHOUT_FILES
    MISSING_COLUMN WIDTH_MISMATCH UNKNOWN_TASK FRAME_COUNT RANGE_OVERLAP RANGE_PAST_END BAD_LAYOUT
    CHECKSUM_MISMATCH NAMES_MISMATCH TOTALS_MISMATCH LENGTH_MISMATCH INDEX_MISMATCH MISSING_EPISODE_COLUMN
    NO_TRAIN_SPLIT NONSTANDARD_TEMPLATE SUBTASKS_OUTSIDE_V3 TASKS_NOT_INDEXED DTYPE_MISMATCH UNDECLARED_COLUMN
    NO_FRAME_COLUMN OFF_GRID MISSING_STATS STALE_STATS UNLISTED_FILE

    unreadable_table missing_video corrupt_video frame_count_mismatch non_finite_value non_monotonic_timestamp
    time_gap spike gripper_chatter state_frozen state_lag black_camera frozen_camera cameras_swapped
    camera_stutter length_outlier duplicate_episode idle

    image_skew_exceeded episode_too_short missing_camera_stream invalid_image_shape missing_configured_column
    invalid_vector_dim stream_gap interrupted
"""


def shape(value, path=""):
    """Every key of a JSON value, as a path, with the kind of value at its end."""
    if isinstance(value, dict):
        return {path}.union(*(shape(each, f"{path}.{key}") for key, each in value.items()))
    if isinstance(value, list):
        return {f"{path}[]"}.union(*(shape(each, f"{path}[]") for each in value))
    return {path} if value is None else {path, f"{path}: {type(value).__name__}"}


def assert_released_shapes(answers):
    released = json.loads(ANSWERS.read_bytes())
    for name, answer in answers.items():
        assert shape(released[name]) - shape(answer) == set(), name


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_has_its_flags(command):
    name, *words = command.split()
    plain = os.environ | {"COLUMNS": "200", "TYPER_USE_RICH": "0", "TERM": "dumb"}
    text = subprocess.check_output([program(name), *words, "--help"], env=plain, encoding="utf-8")
    assert set(FLAGS[command].split()) <= set(re.findall(r"--[a-z-]+", text))


@pytest.mark.slow
def test_the_pipeline_prints_its_json_keys(lab, server):
    lab.deliver_to(server)
    answers = {
        "export": lab.ask("eva-pipeline", "export", "cups", "--format", "all", "--workers", 1),
        "upload": lab.ask("eva-pipeline", "upload", "cups", "--format", "v3"),
    } | pipeline_answers(lab)
    assert_released_shapes(answers)
    assert [each["point"] for each in answers["verify"]["results"] if each["point"] in POINTS.split()] == (
        POINTS.split()
    )
    assert "MISSING_FILE" in [finding["code"] for finding in answers["check"]["findings"]]
    assert "missing_video" in [finding["code"] for finding in answers["inspect"]["episodes"][3]["findings"]]


def test_the_recorder_answers_on_its_routes_and_to_its_commands(lab):
    with lab.recorder(), lab.robot() as send:
        assert_released_shapes(recorder_answers(lab, send))
        assert lab.fetch("/preview/cam_high.jpg").startswith(b"\xff\xd8")
        lab.record(send, 0)
        assert_released_shapes({"/status": lab.ask("eva-recorder", "status")})
        assert_released_shapes({"/cancel": lab.ask("eva-recorder", "cancel")})
        assert_released_shapes({"refusal": lab.ask("eva-recorder", "stop", status=1)})


def test_every_setting_loads_and_dagster_has_its_assets_checks_and_options(tmp_path):
    shutil.copy(Path(__file__).with_name("every_setting.toml"), tmp_path / "eva.toml")
    definitions = runpy.run_module("eva_pipeline.definitions")["defs"]
    graph = definitions.resolve_asset_graph()
    assets = {key.to_user_string() for key in graph.get_all_asset_keys()}
    checks = {(key.asset_key.to_user_string(), key.name) for key in graph.asset_check_keys}
    assert {"validated_raw", "quality_split"} <= assets
    assert {("validated_raw", name) for name in SOURCE_CHECKS.split()} <= checks
    for lane in LANES:
        assert {f"{lane}_export", f"verified_export/{lane}", f"sftp_upload/{lane}"} <= assets
        assert {(f"verified_export/{lane}", point) for point in POINTS.split()} <= checks
    job = definitions.resolve_job_def("export")
    assert job.partitions_def.name == "datasets"
    assert definitions.resolve_sensor_def("changed_datasets").job_name == "every_format"  # See the changelog.
    assert definitions.resolve_schedule_def("look_everything_over").cron_schedule == "0 2 * * *"
    resources = {
        "options": {"config": {"deep": True, "skip_broken": True, "compression": "none", "read_back": True}},
        "cluster": {"config": {"workers": 1, "scheduler": ""}},
    }
    assert dg.validate_run_config(job, {"resources": resources})


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_function_takes_its_arguments(name):
    positional, keywords = ARGUMENTS[name]
    signature = inspect.signature(getattr(eva_pipeline, name))
    assert set(keywords.split()) <= signature.parameters.keys()
    assert list(signature.bind(*positional).arguments) == positional


def test_results_have_their_attributes_and_a_refusal_its_type(lab, server):
    with pytest.raises(eva_pipeline.EvaError, match="SFTP"):
        eva_pipeline.upload_accepted(lab.dataset, "v3", config=lab.config)
    lab.deliver_to(server)
    calls = []
    export = eva_pipeline.export_dataset(str(lab.dataset), "v3", workers=1, compression="default")
    delivery = eva_pipeline.upload_accepted(
        str(lab.dataset), "v3", config=str(lab.config), progress=lambda *call: calls.append(call)
    )
    assert (export.accepted, export.rejected) == (export.path / "accepted", export.path / "rejected")
    result = next(result for result in export.report.results if result.point == "checksums")
    assert (result.outcome, result.not_checked, result.faults) == ("passed", [], [])
    assert isinstance(result.checked, str)
    assert (len(delivery.manifest_sha256), delivery.warnings) == (64, [])
    assert {tuple(map(type, call)) for call in calls} == {(str, int, int)}


def test_every_finding_code_is_still_in_the_source_and_the_manual():
    """No command lists the codes. That each is found when it should be is tested with its check."""
    project = Path(__file__).parents[2]
    source = [path for mark in project.glob("*/py.typed") for path in mark.parent.rglob("*.py")]
    for files in (source, project.glob("docs/**/*.md")):
        words = {word for path in files for word in re.findall(r"\w+", path.read_text("utf-8"))}
        assert set(CODES.split()) - words == set()
