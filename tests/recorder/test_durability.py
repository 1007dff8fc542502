import shutil
import signal
import urllib.error
import urllib.request
from contextlib import suppress
from io import BytesIO

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from eva_pipeline.base import loopback
from eva_pipeline.base.arrays import pack
from eva_pipeline.base.recorder_client import NoRecorder, RecorderClient
from recorder import save_queue
from recorder.save_queue import QueuedTake, SaveQueue
from tests.support import datasets
from tests.support.datasets import decode, export, label, read_json, read_rows, snapshot, table_of, video_of
from tests.support.processes import command, dies_at_step, eventually, run, running
from tests.support.robot import message

HIGH = "observation.images.cam_high"


def shown_frames(raw, episode):
    return [label(frame)[2] for _, frame in decode(video_of(raw, episode, HIGH))]


def save_left_takes(raw):
    queue = SaveQueue(lambda *_: None)
    for header in raw.parent.glob("takes/*/take.json"):
        queue.add(QueuedTake(header.parent, raw))
    queue.drain()


@pytest.mark.parametrize("earlier", [0, 1])
@pytest.mark.slow
def test_a_kill_at_each_step_of_a_save_loses_nothing_and_repeats_nothing(
    bench, monkeypatch, tmp_path, earlier
):
    bench.configure(more="[collection.schema]\ncameras = ['cam_high']")
    with bench.recording():
        for _ in range(earlier):
            bench.take()
    with monkeypatch.context() as patch, bench.recording():
        patch.setattr(save_queue, "save", None)
        bench.take(20, dataset="cups", task="叠杯子")
    for piece in bench.raw.parent.glob("takes/*/*/*.mp4"):
        piece.unlink()
    kept = {file: digest for file, digest in snapshot(bench.raw).items() if not file.startswith("meta")}
    step = 0
    while dies_at_step(
        step, save_left_takes, raw := shutil.copytree(bench.raw.parent, tmp_path / str(step)) / "raw"
    ):
        if (raw / "meta").exists():
            assert len(export(raw).record.subsets["accepted"].episodes) >= earlier
        save_left_takes(raw)
        rows = read_rows(raw / "meta/episodes.jsonl")
        assert [(row["episode_index"], row["quality"]) for row in rows] == [
            (n, "green") for n in range(earlier + 1)
        ]
        assert shown_frames(raw, earlier) == list(range(bench.frame - 20, bench.frame))
        assert read_json(raw / "meta/info.json")["total_frames"] == 12 * earlier + 20
        assert (
            len(read_rows(raw / "meta/episodes_stats.jsonl"))
            == len(list(raw.glob("data/*/*")))
            == earlier + 1
        )
        assert kept.items() <= snapshot(raw).items()
        step += 1
    assert step > 10


class Process:
    """`eva-recorder run` and its HTTP interface."""

    def __init__(self, bench, process):
        self.bench, self.process, self.client, self.sent = bench, process, RecorderClient(bench.port), 0
        bench.await_listener()

    def play(self, frames, **more):
        for _ in range(frames):
            self.bench.node.send(pack(message(self.sent) | more))
            self.sent += 1
        eventually(self._has_heard_all)

    def _has_heard_all(self):
        with suppress(NoRecorder):
            return self.client.status()["robot"]["messages"] == self.sent


@pytest.fixture
def live(bench):
    with running(command("run", module="recorder")) as process:
        started = Process(bench, process)
        started.play(1)
        yield started


def test_after_kill_9_a_stopped_take_is_completed_and_a_running_one_is_recovered_red(bench, live):
    live.client.command("start")
    live.play(100)
    live.play(1, operator_event="collection_record_toggle", operator_event_id=1)
    live.client.command("start")
    live.play(110)
    eventually(lambda: live.client.status()["recording"]["frames"] == 110)
    live.process.kill()
    live.process.wait()
    with bench.recording():
        pass
    rows = read_rows(bench.raw / "meta/episodes.jsonl")
    assert [[issue["code"] for issue in row["quality_issues"]] for row in rows] == [[], ["interrupted"]]
    assert shown_frames(bench.raw, 0) + shown_frames(bench.raw, 1) == [*range(1, 101), *range(102, 212)]


def test_the_commands_drive_it_and_ctrl_c_drains_the_queue(bench, live):
    assert "No take is being recorded" in run("stop", module="recorder").stderr
    assert "has no dataset 'cusp'" in run("start", "cusp", module="recorder").stderr
    live.play(1)
    live.client.command("start", dataset="cups")
    live.play(30)
    assert "[0/3] cups: stack" in run("status", module="recorder").stdout
    assert "cups: 30 frames, " in run("stop", module="recorder").stdout
    live.play(1)
    live.client.command("start")
    live.play(15)
    live.process.send_signal(signal.SIGINT)
    assert live.process.wait() == 0
    assert [row["length"] for row in read_rows(bench.raw / "meta/episodes.jsonl")] == [30, 15]
    assert "No recorder is running" in run("status", module="recorder").stderr


def test_the_interface_previews_cameras_and_refuses_other_sites(bench, live):
    assert label(np.asarray(Image.open(BytesIO(live.client.preview("cam_left_wrist"))))) == (0, 1, 0)
    for headers in (
        {"Origin": "http://site.example"},
        {"Origin": "null"},
        {"Host": "site.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            loopback.OPENER.open(urllib.request.Request(f"{loopback.url(bench.port)}/start", b"{}", headers))
    assert live.client.status()["state"] == "idle"


def test_a_replay_comes_back_with_its_own_values_and_pictures(bench, tmp_path):
    source = datasets.make_dataset(tmp_path / "source", [{"length": 40}])
    bench.node.close(linger=0)
    bench.configure(more="[collection.schema]\ncameras = ['top', 'wrist']\ngroups = { arm = { size = 3 } }")
    with running(command("run", module="recorder")) as recorder:
        run("simulate", "--replay", source, "--take", "none", "--speed", 4, module="recorder", check=True)
        eventually(lambda: (bench.raw / "meta/stats.json").exists())
        recorder.terminate()
        recorder.wait()
    for column in ("observation.state", "action"):
        assert (
            pq.read_table(table_of(bench.raw, 0))[column].to_pylist()
            == pq.read_table(table_of(source, 0))[column].to_pylist()
        )
    assert [label(frame) for _, frame in decode(video_of(bench.raw, 0))] == [(0, 0, n) for n in range(40)]
