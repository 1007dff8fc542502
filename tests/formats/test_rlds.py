"""`make interop` has TensorFlow Datasets read these too."""

import re
import shutil

import numpy as np
import pyarrow as pa
import pytest

from eva_pipeline import EvaError, edit_episodes, merge_datasets, open_export, set_verdict, verify_export
from eva_pipeline.formats.rlds import steps, tfrecord, writing
from tests.support.datasets import (
    CAMERAS,
    export,
    flip_byte,
    label,
    make_dataset,
    read_json,
    snapshot,
    video_of,
    write_rows,
    write_video,
)

FOLDER = "cups/1.0.0"


def record(subset, name):
    with tfrecord.open_example(subset / FOLDER / name) as example:
        return {key: example.values(key) for key in example.lists}


def test_tasks_whose_texts_are_exchanged_are_written_anew_at_once(tmp_path, caplog):
    episode = {"tasks": ["lift", "pour"], "columns": {"task_index": np.array([0, 0, 1, 1])}}
    raw = make_dataset(tmp_path / "cups/raw", [episode])
    for texts in (["lift", "pour"], ["pour", "lift"]):
        write_rows(raw / "meta/tasks.jsonl", [{"task_index": n, "task": own} for n, own in enumerate(texts)])
        written = record(export(raw, "rlds").accepted, "cups-train.tfrecord-00000-of-00001")
        assert written["steps/language_instruction"][::2] == [text.encode() for text in texts]
    assert "made again" not in caplog.text


def test_steps_have_the_task_the_subtask_and_the_outcome(raw):
    edit_episodes(raw, 0, outcome="success", subtasks={0: "reach", 2: "lift"})
    accepted = export(raw, "rlds", deep=True).accepted
    first, second = (record(accepted, f"cups-train.tfrecord-0000{n}-of-00003") for n in (0, 1))
    assert first["steps/subtask"] == [b"reach"] * 2 + [b"lift"] * 4
    assert first["steps/language_instruction"] == [open_export(accepted).episodes[0]["tasks"][0].encode()] * 6
    assert [first[f"steps/{name}"].tolist() for name in ("is_first", "is_last", "reward")] == [
        [1, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 1],
        [0, 0, 0, 0, 0, 1],
    ]
    assert (second["episode_metadata/outcome"], second["steps/reward"].sum()) == ([b""], 0)


def test_held_out_episodes_are_the_split_val_and_in_no_training_shard(raw):
    edit_episodes(raw, 2, split="val")
    accepted = export(raw, "rlds").accepted
    splits = read_json(accepted / FOLDER / "dataset_info.json")["splits"]
    assert [(each["name"], len(each["shardLengths"])) for each in splits] == [("train", 2), ("val", 1)]
    assert b'"source_episode_index": 2' in record(accepted, "cups-val.tfrecord-00000-of-00001")[steps.ROW][0]
    assert [row["source_episode_index"] for row in open_export(accepted).episodes] == [0, 4]


def test_what_steps_cannot_hold_exactly_is_still_read_back(tmp_path):
    columns = {
        "force": np.array([0.1, 1e-60, -3, np.nan]),
        "ticks": [-1, 2**62, 0, 5],
        "seen": pa.array([[1], [], None, [2]]),
    }
    features = {"force": {"dtype": "float64", "shape": [1]}, "ticks": {"dtype": "int64", "shape": [1]}}
    raw = make_dataset(tmp_path / "cups/raw", [{"columns": columns}], features=features)
    reader = open_export(export(raw, "rlds").accepted)
    np.testing.assert_array_equal(reader.column(0, "force"), columns["force"], strict=True)
    assert reader.column(0, "ticks").tolist() == columns["ticks"] and len(reader.column(0, "seen")) == 4


def test_after_a_verdict_the_pictures_are_carried_over_to_the_same_bytes(raw, tmp_path, monkeypatch):
    export(raw, "rlds")
    set_verdict(raw, 0, "fail")
    with monkeypatch.context() as patched:
        patched.setattr(writing, "_frame_bytes", lambda *_: 1)
        patched.setattr(writing, "_encoded", None)
        done = export(raw, "rlds")
    carried = snapshot(done.accepted / FOLDER)
    assert label(open_export(done.accepted).frame(0, CAMERAS[1], 3)) == (2, 1, 3)
    shutil.rmtree(done.path)
    assert snapshot(export(raw, "rlds").accepted / FOLDER) == carried
    assert verify_export(raw, "rlds", deep=True, workers=1).passed


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_an_episode_too_large_for_a_record_is_refused_with_a_size_that_fits(tmp_path, monkeypatch, share):
    raw = make_dataset(tmp_path / "cups/raw", [{"length": 8, "video": {"size": (128, 160)}}])
    for camera in CAMERAS:
        write_video(
            video_of(raw, 0, camera),
            list(np.random.default_rng(0).integers(0, 255, (8, 128, 160, 3), np.uint8)),
        )
    [shard] = (done := export(raw, "rlds")).accepted.glob("*/*/*.tfrecord-*")
    monkeypatch.setattr(tfrecord, "MAX_RECORD_BYTES", int(shard.stat().st_size * share))
    shutil.rmtree(done.path)
    with pytest.raises(EvaError, match=r"episode 0: .*a record holds") as refusal:
        export(raw, "rlds")
    size = re.search(r"--size (\d+x\d+)", str(refusal.value))[1]
    assert export(merge_datasets(tmp_path / "mix", [raw], size=size), "rlds").report.passed


def test_a_wrong_checksum_of_the_record_is_never_published(raw, monkeypatch):
    write = tfrecord.write_example
    monkeypatch.setattr(tfrecord, "write_example", lambda path, own: (write(path, own), flip_byte(path, -1)))
    with pytest.raises(EvaError, match="true checksums"):
        export(raw, "rlds")


def test_a_column_with_a_standard_name_is_neither_lost_nor_contradicted(tmp_path):
    columns = {name: np.full(4, 0.5, np.float32) for name in ("discount", "a.b", "a_b")}
    features = {name: {"dtype": "float32", "shape": [1]} for name in columns}
    raw = make_dataset(tmp_path / "cups/raw", [{"columns": columns}], features=features, cameras=())
    found = record(export(raw, "rlds").accepted, "cups-train.tfrecord-00000-of-00001")
    assert [found[f"steps/{key}"][0] for key in ("discount", "a_b", "a_b_2")] == [0.5] * 3
