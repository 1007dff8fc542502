"""`make interop`: the manual's examples for LeRobot, openpi, Rerun and TFDS, each in its own environment."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from eva_pipeline import edit_episodes
from tests.interop.running import in_environment, in_lerobot
from tests.support.datasets import CAMERAS, decode, export, table_of, video_of
from tests.support.manual import POSITIONS, example, make_cups

EVERY_STEP = """
import tensorflow as tf, tensorflow_datasets as tfds
builder = tfds.builder_from_directory(f"{arguments[0]}/cups/1.0.0")
plain = lambda value: value.decode() if isinstance(value, bytes) else value.tolist()
in_order = tfds.ReadConfig(interleave_cycle_length=1)
result = {
    split: [
        [tf.nest.map_structure(plain, step) for step in episode["steps"]]
        for episode in tfds.as_numpy(builder.as_dataset(split=split, read_config=in_order))
    ]
    for split in builder.info.splits
}
"""
IN_RERUN = "result = [codec, len(samples), [state['right_gripper'] for state in states]]"


@pytest.mark.parametrize("version", ["v3", "v21"])
def test_lerobot(tmp_path, version):
    export(make_cups(tmp_path), version)
    script = example("LeRobot").replace("lerobot_v3", f"lerobot_{version}")
    assert in_lerobot(version, script + "result = item['action'].tolist()") == POSITIONS[0].tolist()


def test_openpi(tmp_path):
    export(make_cups(tmp_path), "lerobot_v21")
    actions = in_lerobot("v21", example("openpi") + "result = item['action'].tolist()")
    assert (len(actions), actions[:5]) == (50, POSITIONS.tolist())


@pytest.mark.parametrize(
    ("video", "codec"),
    [
        ({}, "avc1"),
        ({"bf": "0"}, "avc1"),
        ({"codec": "libx265", "x265-params": "log-level=none:bframes=0"}, "hev1"),
        ({"codec": "libsvtav1"}, "av01"),
    ],
)
def test_rerun_finds_video_and_signals(tmp_path, video, codec):
    export(make_cups(tmp_path, **video), "foxglove")
    found = in_environment("RERUN", example("Rerun") + IN_RERUN)
    assert found == [codec, 5, POSITIONS[:, 5].tolist()]


def test_rlds(tmp_path):
    export(make_cups(tmp_path), "rlds")
    script = example("OpenVLA and Octo") + "result = [step['action'].tolist() for step in steps]"
    assert in_environment("TFDS", script) == POSITIONS.tolist()


@pytest.mark.parametrize("compression", ["default", "jpeg"])
def test_tensorflow_datasets_reads_every_step_of_the_source(raw, compression):
    edit_episodes(raw, 0, outcome="success", subtasks={0: "reach", 2: "lift"})
    edit_episodes(raw, 2, split="val")
    found = in_environment("TFDS", EVERY_STEP, export(raw, "rlds", compression=compression).accepted)
    assert {split: len(own) for split, own in found.items()} == {"train": 2, "val": 1}
    for index, own in zip([0, 4, 2], found["train"] + found["val"], strict=True):
        table = pq.read_table(table_of(raw, index))
        assert [step["action"] for step in own] == table["action"].to_pylist()
        assert [step["observation"]["state"] for step in own] == table["observation.state"].to_pylist()
        for camera, name in zip(CAMERAS, ("top", "wrist"), strict=True):
            pictures = np.array([step["observation"][name] for step in own])
            errors = np.abs(pictures - [picture for _, picture in decode(video_of(raw, index, camera))])
            assert errors.max() == 0 if compression == "default" else errors.mean() < 3
    assert [(step["subtask"], step["reward"], step["is_last"]) for step in found["train"][0][1::2]] == [
        ("reach", 0, False),
        ("lift", 0, False),
        ("lift", 1, True),
    ]
