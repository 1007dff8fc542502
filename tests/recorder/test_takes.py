"""Starting, stopping and cancelling a take."""

import numpy as np
import pytest

from eva_pipeline import EvaError, list_episodes
from recorder.save_queue import QueuedTake, SaveQueue
from tests.recorder.episodes import rows, shown_frames
from tests.support.datasets import (
    snapshot,
)
from tests.support.robot import message


def test_cancel_and_an_empty_take_leave_nothing_and_use_no_index(bench):
    with bench.recording() as recorder:
        bench.play(1)
        recorder.start()
        bench.play(100)
        cancelled = bench.raw.parent / "takes" / recorder.cancel()["id"]
        recorder.start()
        assert not cancelled.exists()
        assert recorder.status()["cancelled"] is None
        with pytest.raises(EvaError, match="no cancelled take"):
            recorder.restore()
        recorder.stop()
    assert not bench.raw.parent.exists()
    with bench.recording() as recorder:
        bench.play(1)
        recorder.start()
        bench.play(12)
        recorder.cancel()
    with bench.recording():
        bench.take()
    assert [row["episode_index"] for row in rows(bench)] == [0]
    assert not (bench.raw.parent / "takes").exists()


def test_a_cancelled_take_outlasts_the_recorder(bench):
    with bench.recording() as recorder:
        bench.play(1)
        recorder.start()
        bench.play(12)
        recorder.cancel()
        frames = recorder.status()["cancelled"]["frames"]
    for _ in range(2):
        with bench.recording() as recorder:
            assert (recorder.status()["cancelled"]["frames"], recorder.status()["takes"]) == (frames, [])
    with bench.recording() as recorder:
        recorder.restore()
    assert [(row["length"], row["quality"]) for row in rows(bench)] == [(frames, "green")]


def test_a_cancel_can_be_undone_whole_even_after_a_refused_start(bench):
    with bench.recording() as recorder:
        bench.play(1)
        recorder.start()
        bench.play(100)
        recorder.cancel()
        assert (recorder.status()["cancelled"]["frames"], recorder.status()["takes"]) == (100, [])
        bench.frame += 90
        with pytest.raises(EvaError, match="silent"):
            recorder.start()
        assert recorder.restore()["quality"] == "green"
        assert recorder.status()["cancelled"] is None
    assert shown_frames(bench, 0) == list(range(1, 101))
    assert not (bench.raw.parent / "takes").exists()


@pytest.mark.parametrize(("is_restored", "lengths"), [(False, [5]), (True, [12, 5])])
def test_after_a_crash_a_cancelled_take_is_saved_only_if_it_was_restored(
    bench, monkeypatch, is_restored, lengths
):
    def never_save(_, ticket):
        for encoder in ticket.encoders.values():
            encoder.join()

    with monkeypatch.context() as patch, bench.recording() as recorder:
        patch.setattr(SaveQueue, "add", never_save)
        patch.setattr(QueuedTake, "remove", lambda _: None)
        bench.play(1)
        recorder.start()
        bench.play(12)
        recorder.cancel()
        if is_restored:
            recorder.restore()
    with bench.recording():
        bench.take(5)
    assert [row["length"] for row in rows(bench)] == lengths
    assert not (bench.raw.parent / "takes").exists()


@pytest.mark.parametrize(
    ("settings", "spoil", "cause"),
    [
        ({}, None, "robot is silent"),
        ({}, lambda payload: payload["images"].pop("cam_high"), "camera cam_high is missing"),
        ({}, lambda payload: payload.pop("action"), "action is missing"),
        (
            {},
            lambda payload: payload["state"].update(left_arm=np.zeros(6)),
            "state/left_arm does not have the 7",
        ),
        ({}, lambda payload: payload.update(message(0, (63, 64))), "odd size needs pix_fmt yuv444p"),
        ({}, lambda payload: payload.update(message(0, (32, 64))), r"has the shape \[64, 64, 3\], not \[32"),
        ({"recorder": "min_free_gb = 1e9"}, len, "disk is nearly full"),
        ({"more": "[collection.schema]\ngroups = { right_arm = {}, left_arm = {} }"}, len, "holds left.j0"),
        ({"storage": "fps = 20"}, len, "it has 30 fps, not 20"),
        (
            {"more": "[collection.schema]\ncameras = ['cam_high']"},
            len,
            "also has observation.images.cam_left_wrist",
        ),
        ({"more": "[collection.storage.video]\ncodec = 'nothing'"}, len, "nothing cannot encode"),
    ],
)
def test_start_is_refused_with_the_reason(bench, settings, spoil, cause):
    with bench.recording():
        bench.take()
    before = snapshot(bench.raw.parent)
    bench.configure(**settings)
    with bench.recording() as recorder, pytest.raises(EvaError, match=cause):
        bench.play(1 if spoil else 0, lambda payload, _: spoil(payload))
        recorder.start()
    assert snapshot(bench.raw.parent) == before


def test_a_second_recorder_on_one_dataset_is_refused(bench):
    with bench.recording(), pytest.raises(EvaError, match="Another recorder"), bench.recording():
        pass


def test_a_take_that_the_robot_or_the_recorder_left_is_red(bench):
    with bench.recording() as recorder:
        bench.play(1)
        recorder.start()
        bench.play(12)
        bench.frame += 90
        recorder.stop()
        bench.play(1)
        recorder.start()
        bench.play(12)
    assert [row["quality_issues"][0]["code"] for row in rows(bench)] == ["interrupted"] * 2


def test_a_take_gets_the_properties_of_the_settings_and_of_its_start(bench):
    bench.configure(more='[collection.properties]\nrig = "left"\noperator = "bo"')
    with bench.recording():
        with pytest.raises(EvaError, match="cannot name a property"):
            bench.take(12, dataset="cups", properties={"length": 1})
        bench.take(12, dataset="cups", properties={"operator": "安娜", "gloves": True})
    [episode] = list_episodes(bench.raw, where="started_at > '2020'")
    assert {"rig": "left", "operator": "安娜", "gloves": True}.items() <= episode["properties"].items()
