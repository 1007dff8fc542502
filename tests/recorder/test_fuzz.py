"""No message may end the recorder."""

import random

import msgpack
import pytest

from eva_pipeline.base.arrays import pack
from tests.support.robot import message

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in cast")

DTYPES = ["<m8", "<m8[s]", "<M8[ns]", "<m8[0s]", "<i8", ">u8", "|u1", "<f2", "<f4", "<f16", "<c8", "|b1"]
DTYPES += ["<U1", "|S0", "<U999999", "|O", "<i3", "<M8[xx]", 4]
PLAIN = [
    None,
    True,
    0,
    -1,
    2**64 - 1,
    -(2**63),
    0.5,
    1e308,
    float("nan"),
    float("inf"),
    "",
    "NaT",
    "7",
    b"\xff",
]
PLAIN += ["collection_record_toggle", "collection_cancel", msgpack.ExtType(5, b"x"), msgpack.Timestamp(2**40)]
SHAPES = [[], [0], [1], [7], [14], [2, 7], [1, 1, 3], [2, 2, 3], [0, 2**62, 3], [1] * 70]
KEYS = ["t", "images", "state", "action", "eef", "action_eef", "operator_event", "operator_event_id"]


def scalar(data, dtype):
    return {b"__npgeneric__": True, b"data": data, b"dtype": dtype}


def anything(draw, depth=0):
    match draw.randrange(5 if depth < 2 else 3):
        case 0:
            return draw.choice(PLAIN)
        case 1:
            return scalar(draw.choice(PLAIN), draw.choice(DTYPES))
        case 2:
            data = draw.randbytes(draw.choice([0, 3, 7, 8, 12, 14, 28, 56, 112]))
            return {
                b"__ndarray__": 1,
                b"data": data,
                b"dtype": draw.choice(DTYPES),
                b"shape": draw.choice(SHAPES),
            }
        case 3:
            return [anything(draw, depth + 1)] * draw.choice([0, 1, 7, 14])
        case _:
            return {draw.choice(["cam_high", "left_arm", 3, b"__ndarray__"]): anything(draw, depth + 1)}


def spoiled(draw, frame):
    press = {"operator_event": "collection_record_toggle", "operator_event_id": frame // 100}
    fields = message(frame, (16, 16)) | press
    holder = draw.choice([fields, fields, fields["images"], fields["state"]])
    holder[draw.choice(KEYS if holder is fields else list(holder))] = anything(draw)
    payload = bytearray(pack(fields))
    if draw.random() < 0.2:
        payload[draw.randrange(-200, 60)] = draw.randrange(256)
    if draw.random() < 0.05:
        del payload[draw.randrange(len(payload)) :]
    return bytes(payload)


def assert_still_records(bench):
    if bench.recorder.status()["recording"]:
        bench.recorder.cancel()
    assert bench.take(dataset="after", task="rest")["quality"] == "green"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_random_messages_leave_the_recorder_working(bench, seed):
    draw = random.Random(seed)
    with bench.recording() as recorder:
        for frame in range(600):
            bench.send(spoiled(draw, frame))
        assert 0 < recorder.status()["robot"]["malformed"] < 600
        assert_still_records(bench)


@pytest.mark.parametrize("key", ["t", "operator_event", "operator_event_id", "action"])
def test_every_numpy_scalar_leaves_the_recorder_working(bench, key):
    with bench.recording():
        bench.play(1)
        for dtype in DTYPES:
            for data in PLAIN:
                bench.send(message(0, (16, 16)) | {key: scalar(data, dtype)})
        assert_still_records(bench)
