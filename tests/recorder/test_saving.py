"""How an ended take becomes an episode."""

import threading

import numpy as np
import pyarrow.parquet as pq
import pytest

from eva_pipeline.media.encoding import Encoding
from eva_pipeline.model.row import Decision
from tests.recorder.episodes import HIGH, rows, shown_frames
from tests.support.datasets import (
    decode,
    edit_json,
    export,
    read_json,
    table_of,
    video_of,
    write_rows,
)
from tests.support.decisions import review
from tests.support.processes import eventually
from tests.support.robot import joints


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


def test_an_append_keeps_splits_that_someone_made(bench):
    with bench.recording():
        bench.take()
    edit_json(bench.raw / "meta/info.json", splits={"train": "0:0", "val": "0:1"})
    with bench.recording():
        bench.take()
    assert read_json(bench.raw / "meta/info.json")["splits"] == {"train": "0:0", "val": "0:1"}
