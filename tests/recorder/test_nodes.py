"""EVA's real nodes: by hand on the wire, and as the simulator plays them."""

import json
import os
import subprocess
from contextlib import contextmanager

import numpy as np
import pyarrow.parquet as pq
import pytest

from eva_pipeline import EvaError
from eva_pipeline.base.arrays import unpack
from eva_pipeline.base.recorder_client import RecorderClient
from eva_pipeline.settings.robot import Robot
from recorder.sources import Observation
from recorder.watch import Watch
from tests.support.datasets import decode, export, read_json, read_rows, table_of, video_of
from tests.support.processes import command, eventually, is_listening, run, running
from tests.support.robot import joints

POSES = '[collection.schema.columns]\neef = "eef"\naction_eef = "action_eef"'
NEXT_STATE = '[collection.schema]\naction_source = "next_state"\n'
QUICKLY = ("--size", "64x48", "--speed", "8")

pytestmark = pytest.mark.slow


def rows(bench):
    return read_rows(bench.raw / "meta/episodes.jsonl")


def without_action(message, frame):
    del message["action"]
    message["eef"] = {"left_arm": np.full(8, frame), "right_arm": np.zeros(8)}


@contextmanager
def recorder_process(bench, **settings):
    """A recorder, with the bench's ports left free for the simulator."""
    bench.node.close(linger=0)
    bench.commands.close(linger=0)
    bench.configure(**settings)
    with running(command("run", module="recorder")):
        eventually(lambda: is_listening(bench.port))
        yield RecorderClient(bench.port)


def simulate(*arguments):
    return run("simulate", *QUICKLY, *arguments, module="recorder")


@pytest.mark.parametrize("first_id", [0, 1])
def test_the_first_press_counts_and_again_after_the_node_restarts(bench, first_id):
    press = {"operator_event": "collection_record_toggle", "operator_event_id": first_id}
    with bench.recording() as recorder:
        for state in ("recording", "idle"):
            bench.play(3)
            bench.play(3, lambda message, _: message.update(press))
            assert recorder.status()["state"] == state


def test_arming_sends_only_the_two_commands_and_starts_no_take(bench):
    bench.configure(transport="arm_teleop = true")
    with bench.recording() as recorder:
        bench.commands.poll(500)  # Lets the node's socket take up the connection.
        with pytest.raises(EvaError, match="silent"):
            recorder.arm()
        bench.play(1)
        recorder.arm()
        assert (recorder.status()["state"], recorder.status()["robot"]["armed"]) == ("idle", True)
        recorder.disarm()
        assert not recorder.status()["robot"]["armed"]
        recorder.start()
        with pytest.raises(EvaError, match="Stop or cancel it first"):
            recorder.disarm()
    targets = []
    while bench.commands.poll(500):
        targets.append(unpack(bench.commands.recv())["target"])
    assert targets == (["collect_start"] * 5 + ["collect_stop"] * 5) * 2


def test_arming_is_refused_without_arm_teleop(bench):
    with bench.recording() as recorder:
        bench.play(1)
        for action in (recorder.arm, recorder.disarm):
            with pytest.raises(EvaError, match=r"Set transport\.arm_teleop"):
                action()
    assert not bench.commands.poll(200)


def test_the_next_state_can_stand_for_the_action_and_the_dataset_says_so(bench):
    bench.configure(more=NEXT_STATE + POSES)
    with bench.recording() as recorder:
        bench.play(1, without_action)
        recorder.start()
        bench.play(12, without_action)
        assert recorder.stop()["quality"] == "green"
    table = pq.read_table(table_of(bench.raw, 0)).to_pydict()
    assert table["action"] == [joints(frame).tolist() for frame in [*range(2, 13), 12]]
    assert [pose[0] for pose in table["action_eef"]] == [*range(1, 12), 11]
    assert read_json(export(bench.raw).accepted / "meta/info.json")["action_source"] == "next_state"
    bench.configure(transport="arm_teleop = true", more=POSES)
    with bench.recording(), pytest.raises(EvaError, match='its action_source is "next_state", not "robot"'):
        bench.take()


def test_a_franka_is_refused_with_both_remedies_and_the_simulator_fails(bench):
    with recorder_process(bench) as client:
        done = simulate("--node", "franka", "--take", "none")
        assert (done.returncode, client.status()["state"], client.status()["takes"]) == (1, "idle", [])
    assert "arm_teleop" in done.stderr
    assert "action_source" in done.stderr


def test_a_franka_is_recorded_in_its_true_colours_and_its_faults_are_judged(bench):
    takes = [word for fault in ("garbled_button", "dying_camera") for word in ("--take", fault)]
    with recorder_process(bench, more=NEXT_STATE):
        assert simulate("--node", "franka", *takes).returncode == 0
    assert [row["quality"] for row in rows(bench)] == ["green", "red"]
    red, _, blue = decode(video_of(bench.raw, 0, "observation.images.cam_high"))[0][1].mean(axis=(0, 1))
    assert red > blue + 20  # The table is of wood.


def test_an_arx_that_sends_poses_only_once_armed_is_armed_by_start(bench):
    with recorder_process(bench, transport="arm_teleop = true", more=POSES):
        assert simulate("--node", "arx", "--take", "none").returncode == 0
    table = pq.read_table(table_of(bench.raw, 0)).to_pydict()
    assert np.isfinite([table["eef"], table["action_eef"]]).all()


def test_a_yam_is_armed_by_command_and_then_its_button_records(bench):
    yam = command("simulate", *QUICKLY, "--node", "yam", "--take", "none", module="recorder")
    with recorder_process(bench, transport="arm_teleop = true") as client, running(yam) as node:
        eventually(lambda: client.status()["robot"]["messages"] > 30)
        assert client.status()["state"] == "idle"
        assert json.loads(run("arm", "--json", module="recorder").stdout) == {"armed": True}
        assert node.wait() == 0
        assert run("disarm", module="recorder").stdout == "Disarmed.\n"
    assert [row["quality"] for row in rows(bench)] == ["green"]


def test_keys_arm_and_disarm(bench):
    bench.node.close(linger=0)
    bench.configure(transport="arm_teleop = true")
    client, (keyboard, terminal) = RecorderClient(bench.port), os.openpty()
    with (
        running(command("simulate", "--size", "64x48", module="recorder")),
        subprocess.Popen(command("run", module="recorder"), stdin=terminal) as recorder,
    ):
        try:
            eventually(lambda: is_listening(bench.port) and not client.status()["robot"]["silent"])
            eventually(lambda: os.write(keyboard, b"a") and client.status()["robot"]["armed"])
            eventually(lambda: os.write(keyboard, b"d") and not client.status()["robot"]["armed"])
        finally:
            recorder.kill()
            os.close(keyboard)
            os.close(terminal)


def test_a_take_whose_robot_was_killed_is_red_and_not_counted(bench):
    robot = command("simulate", "--size", "64x48", module="recorder")
    with recorder_process(bench) as client:
        with running(robot):
            eventually(lambda: not client.status()["robot"]["silent"])
            client.command("start")
            eventually(lambda: client.status()["recording"]["frames"] > 15)
        eventually(lambda: client.status()["robot"]["silent"])
        assert [issue["code"] for issue in client.command("stop")["issues"]] == ["interrupted"]
        eventually(lambda: not client.status()["queued"])
        assert [client.status()["targets"][0][subset] for subset in ("accepted", "rejected")] == [0, 1]


def test_the_simulator_fails_when_its_take_cannot_be_saved(bench):
    bench.raw.parent.mkdir(parents=True)
    bench.raw.write_text("not a folder")
    with recorder_process(bench):
        done = simulate("--take", "none")
    assert done.returncode == 1
    assert "A take was not saved" in done.stderr


def test_armed_is_what_the_robot_does_and_otherwise_unknown():
    def sees(*, action, after_sec=1):
        now[0] += after_sec
        watch.see(Observation(now[0], vectors={"action": [0.0]} if action else {}))
        return watch.is_armed

    now = [0.0]
    watch = Watch(Robot(), lambda: now[0])
    assert sees(action=True) is None  # A recorder before this one may have armed it.
    watch.was_told_to_arm = True
    assert [sees(action=each) for each in (True, False, True)] == [True, False, True]
    assert sees(action=False, after_sec=0.1) is True
    now[0] += 5
    assert watch.is_armed is None
