"""`import --append`."""

import shutil
from itertools import count

import h5py
import numpy as np
import pytest

from eva_pipeline import EvaError, edit_episodes, list_episodes, open_export, set_verdict
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.checking import check_dataset
from eva_pipeline.catalog.snapshot import read_any
from eva_pipeline.formats.registry import load_appender
from tests.support.datasets import edit_row, export, label, make_dataset, snapshot
from tests.support.processes import dies_at_step
from tests.support.recordings import (
    JOINT_STATE,
    column,
    imported,
    joint_state,
    rows,
    shown,
    take,
    write_aloha,
    write_mcap,
    write_robomimic,
    write_sqlite,
)
from tests.support.tools import change_pictures, darker, make_v21, takes_in

CAMERA = "observation.images.cam_high"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out/raw"


def appended(source, target, **options):
    done = imported(source, target, append=True, **options)
    return done.episodes, done.already_there


def test_only_new_content_is_added_and_verdicts_and_edits_stay(tmp_path, target):
    source = write_aloha(tmp_path / "aloha/episode_1.hdf5", 1).parent
    write_aloha(source / "episode_2.hdf5", 2)
    assert appended(source, target) == (2, 0)
    set_verdict(target, 0, "fail", note="dropped it")
    edit_episodes(target, 1, trim="1:3")
    before = snapshot(target)
    assert (appended(source, target), snapshot(target)) == ((0, 2), before)
    (source / "episode_1.hdf5").rename(source / "episode_7.hdf5")
    write_aloha(source / "episode_1.hdf5", 3, signals=2)
    shutil.copy(source / "episode_1.hdf5", source / "copy.hdf5")
    assert appended(source, target, task="pour") == (1, 3)
    assert shown(target, 2, "cam_high") == [(3, 0, frame) for frame in range(4)]
    assert column(target, 2, "index").tolist() == [8, 9, 10, 11]
    assert check_dataset(target, Workers(1)) == []
    made = export(target, deep=True)
    assert [row["qc_note"] for row in open_export(made.rejected).episodes] == ["dropped it"]
    assert [(row["length"], row["tasks"]) for row in open_export(made.accepted).episodes] == [
        (2, ["fold"]),
        (4, ["pour"]),
    ]


def test_a_robomimic_file_that_grew_adds_its_new_demos_to_their_splits(tmp_path, target):
    path = write_robomimic(tmp_path / "lift.hdf5", [0, 1], masks={"train": [0], "valid": [1]})
    appended(path, target, fps=None)
    write_robomimic(path, range(4), masks={"train": [0, 3], "valid": [1, 2]})
    assert appended(path, target, fps=None) == (2, 2)
    accepted = export(target, "v21").accepted
    demos = [[row["original_group"][-1] for row in rows(folder)] for folder in (accepted, accepted / "val")]
    assert demos == [["0", "3"], ["1", "2"]]


def test_a_converted_bag_is_known_and_a_new_one_takes_the_datasets_order_of_joints(tmp_path, target):
    def joints(episode, order):
        own = (message for message in take(episode) if message[1] == JOINT_STATE)
        return [[topic, kind, sec, joint_state(sec, episode, order)] for topic, kind, sec, _ in own]

    first = joints(0, ["shoulder", "elbow", "gripper"])
    appended(write_mcap(tmp_path / "monday.mcap", first), target)
    write_mcap(tmp_path / "bags/a.mcap", joints(5, ["gripper", "elbow", "shoulder"]))
    write_sqlite(tmp_path / "bags/monday.db3", first)
    assert appended(tmp_path / "bags", target) == (1, 1)
    np.testing.assert_allclose(column(target, 1, "action")[1], [5.07, -0.13, 0], atol=0.02)


def test_a_dataset_is_appended_by_its_signals_and_pictures_with_its_tasks_and_verdicts(raw, tmp_path):
    options = {"fps": None, "task": None}
    assert appended(export(raw, "aloha", compression="jpeg").accepted, raw, **options) == (0, 3)
    episodes = [{"length": 6}, {"episode_index": 9, "task": "wipe", "qc_verdict": "fail"}]
    assert appended(make_dataset(tmp_path / "other", episodes), raw, **options) == (1, 1)
    assert (rows(raw)[5]["tasks"], rows(raw)[5]["qc_verdict"]) == (["wipe"], "fail")
    reader = open_export(export(raw).rejected)
    assert reader.tasks[reader.column(2, "task_index")[0]] == "wipe"
    assert label(reader.frame(2, "observation.images.top", 3)) == (9, 0, 3)


def test_episodes_that_do_not_fit_are_refused_and_an_old_broken_file_stops_nothing(tmp_path, target):
    source = write_aloha(tmp_path / "aloha/episode_0.hdf5", 0).parent
    (source / "episode_1.hdf5").write_bytes(b"junk")
    appended(source, target, skip_broken=True)
    before = snapshot(target)
    assert appended(source, target, skip_broken=True) == (0, 1)
    write_aloha(source / "episode_1.hdf5", 1)
    with pytest.raises(EvaError, match="they have 25 fps, and it has 10"):
        appended(source, target, fps=25)
    with pytest.raises(EvaError, match="--append"):
        imported(source, target)
    assert snapshot(target) == before


def move_in(staged, target):
    load_appender().append_dataset(read_any(staged), target)


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_dataset_sound_and_the_next_run_completes_it(tmp_path):
    options = {"columns": {"action": ["/action"]}, "cameras": {CAMERA: "/observations/images/cam_high"}}
    source = write_aloha(tmp_path / "aloha/episode_0.hdf5", 0).parent
    imported(source, tmp_path / "start/raw", **options)
    imported(write_aloha(source / "episode_1.hdf5", 1), tmp_path / "start/staged", **options)
    for step in count():
        folder = shutil.copytree(tmp_path / "start", tmp_path / str(step))
        if not dies_at_step(step, move_in, folder / "staged", target := folder / "raw"):
            break
        assert not [each for each in check_dataset(target, Workers(1)) if each.is_error]
        appended(source, target, **options)
        assert [shown(target, row["episode_index"], "cam_high")[0][0] for row in rows(target)] == [0, 1]
        assert check_dataset(target, Workers(1)) == [] and not (target / ".incoming/import").exists()
    assert step > 6


def test_a_failed_take_whose_file_gains_an_unused_array_is_not_added_again(tmp_path, target):
    path = write_aloha(tmp_path / "aloha/episode_1.hdf5", 1)
    appended(path.parent, target)
    set_verdict(target, 0, "fail")
    with h5py.File(path, "a") as file:
        file["/notes/seed"] = np.arange(99)
    assert appended(path.parent, target) == (0, 1)
    assert [each["subset"] for each in list_episodes(target)] == ["rejected"]


@pytest.mark.parametrize("how", ["qc", "typed"])
def test_a_take_that_is_failed_in_the_source_afterwards_is_failed_here_once(tmp_path, target, how):
    source, options = make_v21(tmp_path / "robot", range(3)), {"fps": None, "task": None}
    appended(source, target, **options)
    set_verdict(target, 1, "pass")
    set_verdict(source, 1, "fail") if how == "qc" else edit_row(source, 1, qc_verdict="fail")
    assert appended(source, target, **options) == (0, 3)
    assert takes_in(export(target).accepted) == [0, 2]
    set_verdict(target, 1, "pass")
    appended(source, target, **options)
    assert takes_in(export(target).accepted) == [0, 1, 2]


@pytest.mark.parametrize(("change", "task"), [(darker, "stack"), (lambda picture: picture + 2, "pour")])
def test_a_replay_with_other_pictures_is_added(tmp_path, target, change, task):
    options = {"fps": None, "task": None}
    appended(make_v21(tmp_path / "monday", [0]), target, **options)
    replay = make_dataset(tmp_path / "tuesday", [{"length": 6, "task": task}])
    change_pictures(replay, 0, change)
    assert [appended(replay, target, **options) for _ in range(2)] == [(1, 0), (0, 1)]
