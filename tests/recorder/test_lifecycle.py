import threading

import numpy as np
import pyarrow.parquet as pq
import pytest

from eva_pipeline import EvaError, list_episodes
from eva_pipeline.base.arrays import pack, unpack
from eva_pipeline.media.encoding import Encoding
from eva_pipeline.model.row import Decision
from recorder.save_queue import QueuedTake, SaveQueue
from recorder.sources import eva_node
from tests.support.datasets import (
    decode,
    edit_json,
    export,
    label,
    read_json,
    read_rows,
    snapshot,
    table_of,
    video_of,
    write_rows,
)
from tests.support.decisions import review
from tests.support.processes import eventually
from tests.support.robot import joints, message

HIGH = "observation.images.cam_high"


def rows(bench):
    return read_rows(bench.raw / "meta/episodes.jsonl")


def shown_frames(bench, episode):
    return [label(frame)[2] for _, frame in decode(video_of(bench.raw, episode, HIGH))]


@pytest.mark.parametrize("video", ["", "b_frames = 2\npreset = 'veryfast'\nkeyframe_interval = 30"])
def test_a_take_becomes_an_episode_with_every_picture_at_its_own_frame(bench, video):
    bench.configure(more=f"[collection.storage.video]\n{video}")
    with bench.recording():
        bench.take(200, dataset="cups", task="叠杯子")
    table, info = pq.read_table(table_of(bench.raw, 0)), read_json(bench.raw / "meta/info.json")
    assert shown_frames(bench, 0) == list(range(1, 201))
    assert table["observation.state"].to_pylist() == [joints(frame).tolist() for frame in range(1, 201)]
    assert table["capture_time"].to_pylist() == [1000 + frame / 30 for frame in range(1, 201)]
    assert info["features"]["action"]["names"][5:8] == ["left.j5", "left.gripper", "right.j0"]
    for name, stored in table.to_pydict().items():
        assert np.stack(table[name].to_numpy()).dtype == info["features"][name]["dtype"], stored
    assert (info["total_frames"], rows(bench)[0]["tasks"]) == (200, ["叠杯子"])
    assert not (bench.raw.parent / "takes").exists()


def test_bgr_and_end_effector_columns_are_settings(bench):
    def extras(payload, frame=0):
        payload["images"]["cam_high"][:] = (200, 0, 0)
        payload["eef"] = {"left_arm": np.ones(8), "right_arm": np.zeros(8)}

    bench.configure(
        more='[collection.schema]\ncolor_order = "bgr"\ncolumns = { state = "qpos", eef = "hand" }'
    )
    with bench.recording() as recorder:
        bench.play(1, extras)
        recorder.start()
        bench.play(3, extras)
    assert decode(video_of(bench.raw, 0, HIGH))[0][1][0, 0].tolist() == pytest.approx([0, 0, 200], abs=5)
    assert (
        pq.read_table(table_of(bench.raw, 0), columns=["qpos", "hand"])["hand"][0].as_py()
        == [1] * 8 + [0] * 8
    )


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


@pytest.mark.parametrize("chosen", [("cups", "叠杯子"), ("bowls", "typed by hand")])
def test_the_operators_choice_outlasts_the_recorder(bench, chosen):
    with bench.recording() as recorder:
        recorder.select(*chosen)
    with bench.recording() as recorder:
        bench.play(1)
        started = recorder.start()
    assert (started["dataset"], started["task"]) == chosen


def test_a_choice_that_the_settings_have_lost_is_named(bench):
    with bench.recording() as recorder:
        recorder.select("cups", "叠杯子")
        settings = recorder.settings.file
    settings.write_text(settings.read_text().replace("叠杯子", "pour"))
    with bench.recording() as recorder:
        assert "no longer have '叠杯子'" in recorder.status()["notice"]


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


def test_the_selection_is_refused_during_a_take_and_for_a_name_that_is_no_folder(bench):
    with bench.recording() as recorder:
        for dataset, cause in (("../up", "cannot name a dataset"), ("other", "no dataset 'other'")):
            with pytest.raises(EvaError, match=cause):
                recorder.select(dataset)
        bench.play(1)
        recorder.start()
        with pytest.raises(EvaError, match="during a take"):
            recorder.select("cups", "叠杯子")
        assert recorder.status()["selection"] == {"dataset": "cups", "task": "stack"}


def test_the_notice_of_a_refused_button_goes_with_its_cause(bench):
    def press_without_a_camera(payload, _):
        payload.update(operator_event="collection_record_toggle", operator_event_id=1)
        del payload["images"]["cam_high"]

    with bench.recording() as recorder:
        bench.play(1, lambda payload, _: payload["images"].pop("cam_high"))
        bench.play(3, press_without_a_camera)
        assert "cam_high is missing" in recorder.status()["notice"]
        bench.play(1)
        assert recorder.status()["notice"] is None


def test_a_restart_appends_and_episode_1000_starts_a_chunk(bench):
    with bench.recording():
        bench.take()
    write_rows(bench.raw / "meta/episodes.jsonl", [*rows(bench), rows(bench)[0] | {"episode_index": 999}])
    with bench.recording() as recorder:
        bench.take()
    assert pq.read_table(bench.raw / "data/chunk-001/episode_001000.parquet")["index"][0].as_py() == 24
    assert recorder.status()["targets"][0] == {
        "dataset": "cups",
        "task": "stack",
        "target": 3,
        "accepted": 3,
        "rejected": 0,
    }


def test_the_index_of_a_row_deleted_by_hand_is_not_used_again(bench):
    with bench.recording():
        bench.take()
    write_rows(bench.raw / "meta/episodes.jsonl", [])
    with bench.recording():
        bench.take()
    assert [row["episode_index"] for row in rows(bench)] == [1]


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


def test_a_button_acts_once_when_its_id_rises(bench):
    def press(event, number):
        bench.play(
            12,
            lambda payload, _: payload.update(operator_event=f"collection_{event}", operator_event_id=number),
        )
        return bench.recorder.status()["state"]

    with bench.recording():
        presses = [
            ("record_toggle", 7),
            ("record_toggle", 8),
            ("record_toggle", 2),
            ("record_toggle", 3),
            ("record_toggle", 4),
            ("cancel", 5),
        ]
        assert [press(*each) for each in presses] == [
            "idle",
            "recording",
            "recording",
            "idle",
            "recording",
            "idle",
        ]
    assert [row["length"] for row in rows(bench)] == [24]


def test_malformed_and_oversized_messages_are_counted_and_skipped(bench, monkeypatch):
    monkeypatch.setattr(eva_node, "MAX_MESSAGE_BYTES", 100_000)
    junk = [
        b"\xc1",
        pack([1]),
        pack({"t": "now"}),
        pack({"t": float("nan")}),
        pack({"t": 1, "images": 2}),
        pack(message(0, (256, 256))),
    ]
    with bench.recording() as recorder:
        shown = bench.take(12, lambda _, frame: frame < len(junk) and bench.send(junk[frame]))
    assert (shown["frames"], shown["quality"], recorder.status()["robot"]["malformed"]) == (
        12,
        "green",
        len(junk),
    )


def test_a_slow_host_warns_spills_and_drops_nothing_while_the_next_take_goes_on(bench, monkeypatch, caplog):
    bench.configure(recorder="min_free_gb = 0\nbacklog_memory_mb = 0.5")
    write, caught_up = Encoding.write, threading.Event()
    monkeypatch.setattr(
        Encoding,
        "write",
        lambda self, target, *rest: (
            (hasattr(target, "read") or caught_up.wait(60)) and write(self, target, *rest)
        ),
    )
    with bench.recording() as recorder:
        bench.take(100)
        bench.take(20)
        assert (recorder.status()["queued"], recorder.status()["behind"]) == (2, True)
        caught_up.set()
    assert "spills to disk" in caplog.text
    assert (shown_frames(bench, 0), shown_frames(bench, 1)) == (list(range(1, 101)), list(range(102, 122)))


def test_a_failed_save_keeps_its_take_and_does_not_block_the_queue(bench):
    def states():
        return [take["state"] for take in bench.recorder.status()["takes"]]

    with bench.recording() as recorder:
        bench.take()
        eventually(lambda: states() == ["saved"])
        bench.take(100, lambda *_: edit_json(bench.raw / "meta/info.json", fps=1))
        eventually(lambda: states() == ["failed", "saved"])
        edit_json(bench.raw / "meta/info.json", fps=30)
        bench.take()
        assert recorder.queue.retry() == 1
    assert [(row["length"], row["quality"]) for row in rows(bench)] == [
        (12, "green"),
        (12, "green"),
        (100, "green"),
    ]


def test_verdicts_written_during_saves_are_not_lost(bench):
    with bench.recording() as recorder:
        for episode in range(8):
            bench.take()
            if episode:
                eventually(
                    lambda episode=episode: (
                        len(rows(bench)) >= episode if (bench.raw / "meta").exists() else False
                    )
                )
                while recorder.status()["queued"]:
                    review(bench.raw, episode - 1, Decision.PASS)
                review(bench.raw, episode - 1, Decision.FAIL)
    assert [row.get("qc_verdict") for row in rows(bench)] == ["fail"] * 7 + [None]
    assert export(bench.raw).report.passed


@pytest.mark.parametrize(
    ("setting", "targets"), [("", []), ("arm_teleop = true", ["collect_start"] * 5 + ["collect_stop"] * 5)]
)
def test_no_command_is_sent_unless_arm_teleop_is_set(bench, setting, targets):
    bench.configure(transport=setting)
    with bench.recording():
        bench.commands.poll(500)  # Lets the node's socket take up a connection, if one is made.
        bench.take()
    received = []
    while bench.commands.poll(500):
        received.append(unpack(bench.commands.recv()))
    assert [command["target"] for command in received] == targets
    assert all(command["action"].tolist() == [0] * 14 for command in received)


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


def test_other_keys_are_ignored_whatever_they_hold(bench):
    strange = {"motor_temp": {1: 40}, "debug": {b"__ndarray__": True, b"dtype": "|O"}}
    with bench.recording():
        assert bench.take(12, lambda payload, _: payload.update(strange))["frames"] == 12


def test_an_append_keeps_splits_that_someone_made(bench):
    with bench.recording():
        bench.take()
    edit_json(bench.raw / "meta/info.json", splits={"train": "0:0", "val": "0:1"})
    with bench.recording():
        bench.take()
    assert read_json(bench.raw / "meta/info.json")["splits"] == {"train": "0:0", "val": "0:1"}


def test_a_take_gets_the_properties_of_the_settings_and_of_its_start(bench):
    bench.configure(more='[collection.properties]\nrig = "left"\noperator = "bo"')
    with bench.recording():
        with pytest.raises(EvaError, match="cannot name a property"):
            bench.take(12, dataset="cups", properties={"length": 1})
        bench.take(12, dataset="cups", properties={"operator": "安娜", "gloves": True})
    [episode] = list_episodes(bench.raw, where="started_at > '2020'")
    assert {"rig": "left", "operator": "安娜", "gloves": True}.items() <= episode["properties"].items()
