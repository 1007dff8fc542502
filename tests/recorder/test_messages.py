"""What the node sends, and what it is sent."""

import pytest

from eva_pipeline.base.arrays import pack, unpack
from recorder.sources import eva_node
from tests.recorder.episodes import rows
from tests.support.robot import message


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


def test_other_keys_are_ignored_whatever_they_hold(bench):
    strange = {"motor_temp": {1: 40}, "debug": {b"__ndarray__": True, b"dtype": "|O"}}
    with bench.recording():
        assert bench.take(12, lambda payload, _: payload.update(strange))["frames"] == 12
