"""An import keeps each colour, each field and each stream in its place."""

import cv2
import h5py
import numpy as np
import pytest
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from eva_pipeline import EvaError
from eva_pipeline.model.options import Compression
from tests.support.datasets import export, read_json
from tests.support.recordings import (
    COMPRESSED,
    EPOCH_NS,
    FOLLOWER,
    TOP,
    column,
    imported,
    pictures,
    take,
    write_aloha,
    write_mcap,
)
from tests.support.scenes import scene

COLUMNS = {"observation.state": ["/observations/qpos"], "action": ["/action"]}
HIGH, WRIST = "/observations/images/cam_high", "/observations/images/cam_wrist"
CAMERAS = {"observation.images.cam_high": HIGH, "observation.images.cam_wrist": WRIST}
LOW_STATE = """
uint8 MODE_IDLE=0
float64[2] O_T_EE
robot/MotorState[2] motor_state
================================================================================
MSG: robot/MotorState
float32 q
float32 dq
"""


def has_true_colours(picture, expected):
    error, exchanged = (np.abs(picture - each.astype(int)).mean() for each in (expected, expected[..., ::-1]))
    return error < exchanged / 3


def test_jpegs_without_mobile_alohas_marks_have_true_colours(tmp_path):
    path = write_aloha(tmp_path / "takes/episode_0.hdf5", 0, jpeg="true")
    with h5py.File(path, "r+") as file:
        del file["compress_len"]
    imported(path, tmp_path / "raw", columns=COLUMNS, cameras=CAMERAS)
    assert has_true_colours(pictures(tmp_path / "raw", 0, "cam_high")[0], scene(0, 0, 0))


def test_a_map_must_say_the_colour_order_where_the_file_leaves_it_open(tmp_path):
    path = write_aloha(tmp_path / "takes/episode_0.hdf5", 0, jpeg="true")
    with pytest.raises(EvaError, match="does not say what these are: color_order"):
        imported(path, tmp_path / "raw", columns=COLUMNS, cameras=CAMERAS)
    imported(path, tmp_path / "raw", columns=COLUMNS, cameras=CAMERAS, color_order="rgb")
    assert has_true_colours(pictures(tmp_path / "raw", 0, "cam_high")[0], scene(0, 0, 0))


@pytest.mark.parametrize("compression", [Compression.JPEG, Compression.JPEG_RGB])
def test_our_jpegs_suit_their_reader_and_say_their_order(tmp_path, compression):
    imported(write_aloha(tmp_path / "takes/episode_0.hdf5", 0), tmp_path / "raw")
    path = export(tmp_path / "raw", "aloha", compression=compression).accepted / "episode_0.hdf5"
    with h5py.File(path) as file:
        decoded = cv2.imdecode(file[HIGH][0], 1)
    if compression is Compression.JPEG_RGB:  # As openpi's converter goes on.
        decoded = cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB)
    assert has_true_colours(decoded, scene(0, 0, 0))
    imported(path, tmp_path / "again", columns=COLUMNS, cameras=CAMERAS)
    assert has_true_colours(pictures(tmp_path / "again", 0, "cam_high")[0], scene(0, 0, 0))


def test_a_compressed_bayer_mosaic_gets_its_colours(tmp_path):
    colour = np.tile(np.array([200, 120, 40], np.uint8), (48, 64, 1))
    mosaic = cv2.imencode(".png", np.tile(np.array([[200, 120], [120, 40]], np.uint8), (24, 32)))[1].tobytes()
    stated = {"format": "bayer_rggb8; png compressed bayer_rggb8", "data": mosaic}
    messages = [
        [topic, kind, sec, own | stated if kind == COMPRESSED else own] for topic, kind, sec, own in take()
    ]
    bag = write_mcap(tmp_path / "take.mcap", messages)
    imported(
        bag,
        tmp_path / "raw",
        columns={"observation.state": [FOLLOWER]},
        cameras={"observation.images.top": TOP},
    )
    assert has_true_colours(pictures(tmp_path / "raw", 0, "top")[0], colour)


def test_arrays_of_messages_and_fields_in_capitals_are_read(tmp_path):
    types, kind = get_typestore(Stores.EMPTY), "robot/msg/LowState"
    types.register(get_types_from_msg(LOW_STATE, kind))
    motors = [types.types["robot/msg/MotorState"](q, q + 1) for q in (1, 3)]
    message = types.serialize_ros1(types.types[kind](np.array([7.0, 8.0]), motors), kind)
    with Writer(tmp_path / "take.bag") as writer:
        connection = writer.add_connection("/lowstate", kind, typestore=types)
        for tick in range(12):
            writer.write(connection, EPOCH_NS + tick * 10**8, message)
    columns = {"observation.state": ["/lowstate.motor_state.*.q"], "observation.pose": ["/lowstate.O_T_EE"]}
    done = imported(tmp_path / "take.bag", tmp_path / "raw", columns=columns)
    assert [column(tmp_path / "raw", 0, name)[0].tolist() for name in columns] == [[1, 3], [7, 8]]
    assert "left out motor_state.0.dq, motor_state.1.dq of /lowstate" in " ".join(done.warnings)


@pytest.mark.parametrize(
    "exchanged",
    [
        {"cameras": dict(zip(CAMERAS, (WRIST, HIGH), strict=True))},
        {"columns": {"observation.state": ["/action"], "action": ["/observations/qpos"]}},
    ],
    ids=["cameras", "columns"],
)
def test_append_refuses_a_map_that_exchanges_streams(tmp_path, exchanged):
    raw, given = tmp_path / "raw", {"columns": COLUMNS, "cameras": CAMERAS}
    imported(write_aloha(tmp_path / "monday/episode_0.hdf5", 0), raw, **given)
    tuesday = write_aloha(tmp_path / "tuesday/episode_0.hdf5", 1)
    with pytest.raises(EvaError, match=r"their \S+ is from /\S+, which is its "):
        imported(tuesday, raw, append=True, **given | exchanged)
    assert read_json(raw / "meta/info.json")["total_episodes"] == 1
    assert imported(tuesday, raw, append=True, **given).episodes == 1
