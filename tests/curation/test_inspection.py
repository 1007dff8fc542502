"""Faults planted in an episode of the simulated robot, seen through a noisy sensor."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.inspection.flagging import apply_findings
from eva_pipeline.curation.inspection.run import Inspector, inspect_dataset
from eva_pipeline.settings import Settings
from eva_pipeline.settings.inspection import Inspection
from recorder.simulator import scene
from tests.support.datasets import (
    decode,
    edit_row,
    make_dataset,
    overwrite_packet,
    read_rows,
    snapshot,
    table_of,
    video_of,
    write_video,
)
from tests.support.processes import run

HIGH, LEFT, RIGHT = CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")
NAMES = [f"{arm}.{joint}" for arm in ("left", "right") for joint in (*"abcdef", "gripper")]
STATE, ACTION = "observation.state", "action"


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scene, "RUN_SEC", 8)
        messages = list(scene.Scene(128, 96, Settings()).run(set()))
    messages += messages[-1:] * 75
    columns = {
        STATE: [np.concatenate(list(each["state"].values())) for each in messages],
        ACTION: [each["action"] for each in messages],
    }
    features = {name: {"dtype": "float32", "shape": [14], "names": NAMES} for name in columns}
    episode = {"length": len(messages), "columns": columns, "video": {"frames": 1}}
    raw = make_dataset(tmp_path_factory.mktemp("good") / "raw", [episode], cameras=CAMERAS, features=features)
    noise = np.random.default_rng(0)
    for camera in CAMERAS:
        seen = [
            np.clip(each["images"][camera] + noise.normal(0, 3, (96, 128, 1)), 0, 255) for each in messages
        ]
        write_video(video_of(raw, 0, camera), np.uint8(seen), crf="12")
    return raw


@pytest.fixture
def raw(good, tmp_path):
    return shutil.copytree(good, tmp_path / "raw")


def inspect(raw, **rules):
    return inspect_dataset(read_raw(raw), Inspection(**rules), Workers(1))


def found(raw, severity="red", **rules):
    return {
        each.code.name: each.frames
        for each in inspect(raw, **rules)[0].findings
        if each.severity.flag == severity
    }


def numbers(name, where, value):
    def plant(raw):
        table = pq.read_table(table_of(raw, 0))
        values = np.array(table[name].to_pylist())
        values[where] = value(values)
        pq.write_table(
            table.set_column(table.column_names.index(name), name, pa.array(values.tolist())),
            table_of(raw, 0),
        )

    return plant


def pictures(camera, change):
    return lambda raw: write_video(
        video_of(raw, 0, camera), change([frame for _, frame in decode(video_of(raw, 0, camera))]), crf="12"
    )


def swap(raw):
    left, right = (video_of(raw, 0, camera) for camera in (LEFT, RIGHT))
    content = left.read_bytes()
    right.replace(left)
    right.write_bytes(content)


def test_a_good_episode_gets_only_the_note_on_its_idle_tail(raw):
    [finding] = inspect(raw)[0].findings
    assert (finding.code.name, finding.severity) == ("idle", "note")


@pytest.mark.parametrize(
    ("plant", "code", "frame"),
    [
        (numbers(ACTION, (50, 9), lambda _: np.nan), "non_finite_value", 50),
        (lambda raw: video_of(raw, 0, LEFT).unlink(), "missing_video", None),
        (pictures(HIGH, lambda frames: frames[:-30]), "frame_count_mismatch", None),
        (pictures(RIGHT, lambda frames: frames[:-2]), "frame_count_mismatch", None),
        (lambda raw: overwrite_packet(video_of(raw, 0, RIGHT), 150), "corrupt_video", None),
        (
            pictures(RIGHT, lambda frames: [*frames[:200], *(frame * 0 for frame in frames[200:])]),
            "black_camera",
            250,
        ),
        (
            pictures(HIGH, lambda frames: frames[:130] + frames[130:131] * 30 + frames[160:]),
            "frozen_camera",
            150,
        ),
        (pictures(LEFT, lambda frames: frames[:10] + frames[10:11] * 25 + frames[35:]), "frozen_camera", 25),
        (swap, "cameras_swapped", 30),
        (numbers("timestamp", np.s_[90:], lambda times: times[90:] + 0.5), "time_gap", 90),
        (numbers(STATE, (0, 4), lambda values: values[0, 4] + 1.5), "spike", 0),
        (numbers(STATE, (170, 7), lambda values: values[170, 7] - 1.5), "spike", 170),
        (numbers(ACTION, np.s_[20:65, 13], lambda _: np.arange(45) // 3 % 2), "gripper_chatter", 40),
        (numbers(STATE, np.s_[170:215], lambda values: values[170]), "state_frozen", 190),
        (numbers(STATE, np.s_[15:], lambda values: values[:-15].copy()), "state_lag", 100),
    ],
)
def test_each_planted_fault_is_red_at_its_own_frames(raw, plant, code, frame):
    plant(raw)
    seen = found(raw)
    assert list(seen) == [code]
    frames = seen[code]
    assert frame is None or frames[0] <= frame <= frames[1]


def test_a_stuttering_camera_is_a_warning(raw):
    pictures(LEFT, lambda frames: [frames[n // 2 * 2] for n in range(len(frames))])(raw)
    assert (found(raw), list(found(raw, "warn"))) == ({}, ["camera_stutter"])


def test_actions_that_mean_something_else_are_not_checked_against_the_state(raw):
    numbers(ACTION, np.s_[:], lambda values: np.gradient(values, axis=0) * 30)(raw)
    assert found(raw) == {}
    assert {"state_frozen", "state_lag"} <= {gap.code for gap in inspect(raw)[0].not_checked}


def test_episodes_are_compared_with_each_other(tmp_path):
    same = {"length": 20, "columns": {STATE: [[n / 100] * 3 for n in range(20)], ACTION: None}}
    raw = make_dataset(tmp_path / "raw", [same, *[{"length": 20}] * 3, {"length": 3}, same], cameras=())
    of_white_noise = ("spike", "gripper_chatter")
    warnings = [
        [
            each.code.name
            for each in episode.findings
            if each.severity.flag == "warn" and each.code.name not in of_white_noise
        ]
        for episode in inspect(raw)
    ]
    assert warnings == [[], [], [], [], ["length_outlier"], ["duplicate_episode"]]


def test_results_are_cached_by_the_files_and_the_settings(raw, monkeypatch):
    numbers(STATE, (50, 0), lambda values: values[50, 0] + 1)(raw)
    assert "spike" in found(raw) and "spike" not in found(raw, spike=2)
    with monkeypatch.context() as patch:
        patch.setattr(Inspector, "inspect", None)
        assert "spike" in found(raw)
    video_of(raw, 0, HIGH).unlink()
    assert "missing_video" in found(raw)


def test_only_apply_changes_the_flag_and_never_the_verdict(raw):
    edit_row(raw, 0, qc_verdict="pass")
    shutil.copy(video_of(raw, 0, HIGH), raw.parent / "away")
    pictures(HIGH, lambda frames: [frame * 0 for frame in frames])(raw)
    before = snapshot(raw)
    [episode] = json.loads(run("inspect", raw, "--no-apply", "--json").stdout)["episodes"]
    assert list(episode["findings"][0]) == ["code", "severity", "frames", "detail"]
    assert snapshot(raw) == before
    assert [apply_findings(read_raw(raw), inspect(raw), Inspection(), Workers(1)) for _ in range(2)] == [
        [0],
        [],
    ]
    [row] = read_rows(raw / "meta/episodes.jsonl")
    assert (row["quality"], row["qc_verdict"], row["quality_issues"][0]["code"]) == (
        "red",
        "pass",
        "black_camera",
    )
    (raw.parent / "away").rename(video_of(raw, 0, HIGH))
    apply_findings(read_raw(raw), inspect(raw), Inspection(), Workers(1))
    assert read_rows(raw / "meta/episodes.jsonl")[0]["quality"] == "green"


def darkening(frames):
    light = np.ones(len(frames))
    light[100:130] = np.abs(np.linspace(-1, 1, 30)) ** 2
    return [np.uint8(frame * each) for frame, each in zip(frames, light, strict=True)]


def quick_grasps(values):
    return np.arange(30) // 4 % 2


@pytest.mark.parametrize(
    ("plant", "code"),
    [
        (pictures(RIGHT, darkening), "black_camera"),
        (numbers(ACTION, np.s_[20:50, 13], quick_grasps), "gripper_chatter"),
        (
            numbers(
                STATE, np.s_[:, 0], lambda v: (np.linspace(2.6, 3.6, len(v)) + np.pi) % (2 * np.pi) - np.pi
            ),
            "wrapped_angle",
        ),
    ],
)
def test_what_is_not_certain_is_a_warning(raw, plant, code):
    plant(raw)
    assert code in found(raw, "warn") and code not in found(raw)


@pytest.mark.parametrize("seed", range(6))
def test_a_speed_that_is_commanded_for_one_frame_is_never_red(tmp_path, seed):
    draw = np.random.default_rng(seed)
    speeds = np.repeat(draw.normal(0, 0.1, (10, 3)), 20, axis=0) * (seed % 3)
    speeds[draw.integers(5, 195, 4), [0, 1, 0, 1]] = 2
    positions = np.cumsum(speeds, axis=0) / 30 + 0.12 * (seed % 2)
    columns = {STATE: positions.tolist(), ACTION: speeds.tolist()}
    raw = make_dataset(tmp_path / "raw", [{"length": 200, "columns": columns}], cameras=())
    assert found(raw) == {}
