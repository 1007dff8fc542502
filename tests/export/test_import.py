import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eva_pipeline import EvaError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.checking import check_dataset
from eva_pipeline.export.importing import import_dataset
from eva_pipeline.formats.registry import FORMATS
from tests.support.datasets import (
    CAMERAS,
    DATA_PATH,
    decode,
    edit_json,
    export,
    label,
    make_dataset,
    picture,
    png,
    read_json,
    read_rows,
    snapshot,
    table_of,
    video_of,
    write_video,
)


def imported(source, target, **options):
    before = snapshot(source)
    done = import_dataset(source, target, Workers(1), **options)
    assert snapshot(source) == before
    return done


def codes(root):
    return {finding.code.name for finding in check_dataset(root, Workers(1))}


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_comes_back_with_the_same_values_rows_and_frames(tmp_path, name):
    episodes = [
        {"length": 123, "task": "叠杯子", "extra": {"a": 1}},
        {"length": 9, "qc_verdict": "pass"},
        {} if name == "rlds" else {"video_keys": [CAMERAS[0]]},
    ]
    if name == "foxglove":  # It keeps every pixel only of a video that viewers can play.
        episodes = [episode | {"video": {"bf": "0"}} for episode in episodes]
    raw, back = make_dataset(tmp_path / "raw", episodes), tmp_path / "back"
    done = imported(export(raw, name, strict=False).accepted, back)
    assert codes(back) == set()
    assert any("encoded" in repair for repair in done.repairs) == ("lerobot" not in name)
    assert read_rows(back / "meta/episodes.jsonl") == read_rows(raw / "meta/episodes.jsonl")
    for episode in range(3):
        tables = [
            pq.read_table(table_of(root, episode)).drop_columns("task_index").to_pydict()
            for root in (raw, back)
        ]
        assert tables[0] == tables[1]
        np.testing.assert_array_equal(
            *([frame for _, frame in decode(video_of(root, episode))] for root in (raw, back))
        )


@pytest.mark.parametrize("tasks", ["task", "__index_level_0__", "tasks.jsonl"])
def test_a_foreign_v3_is_cut_by_frame_number_and_encoded_where_it_must_be(raw, tmp_path, tasks):
    source = export(raw).accepted
    edit_json(source / "meta/info.json", dataset_format=None)
    for file in (
        "episodes.jsonl",
        "SHA256SUMS",
        "tasks.parquet" if tasks == "tasks.jsonl" else "tasks.jsonl",
    ):
        (source / "meta" / file).unlink()
    if tasks != "tasks.jsonl":
        pq.write_table(
            pa.table({"task_index": [0.0, 1.0], tasks: ["stack", "叠杯子"]}), source / "meta/tasks.parquet"
        )
    locators = pq.read_table(path := source / "meta/episodes/chunk-000/file-000.parquet").drop_columns(
        "tasks"
    )
    pq.write_table(
        locators.rename_columns([name.replace("data/", "data_") for name in locators.column_names]), path
    )
    write_video(
        source / f"videos/{CAMERAS[0]}/chunk-000/file-000.mp4",
        [picture(7, 0, n) for n in range(16)],
        g="13",
        sc_threshold="0",
    )
    done = imported(source, back := tmp_path / "back")
    assert [[label(frame)[2] for _, frame in decode(video_of(back, n))] for n in range(3)] == [
        [*range(6)],
        [*range(6, 13)],
        [13, 14, 15],
    ]
    [encoded] = [repair for repair in done.repairs if "encoded" in repair]
    assert CAMERAS[0] in encoded and "1)" in encoded
    rows = read_rows(back / "meta/episodes.jsonl")
    assert [(row["tasks"], row.get("qc_verdict")) for row in rows] == [
        (["stack"], None),
        (["叠杯子"], "pass"),
        (["stack"], None),
    ]
    assert codes(back) == set()


def test_a_loose_v20_is_repaired_and_the_repairs_are_listed(tmp_path):
    loose = {
        "frame_index": None,
        "index": None,
        "task_index": [1.0] * 4,
        "reward": [[0.5]] * 4,
        "still": [png(picture(0, 0, 0))] * 4,
    }
    features = {
        "ghost": {"dtype": "video", "shape": [8, 8, 3]},
        "still": {"dtype": "image", "shape": [64, 64, 3]},
        "action": {"dtype": "float64", "shape": [9]},
    }
    source = make_dataset(
        tmp_path / "source",
        [{"episode_index": n, "columns": loose} for n in (5, 2)],
        features=features,
        codebase_version="v2.0",
        total_frames=1,
    )
    edit_json(source / "meta/info.json", data_path=DATA_PATH.replace("episode_chunk", "chunk_index"))
    with pytest.raises(EvaError, match="eva-pipeline import"):
        export(source)
    repairs = "\n".join(imported(source, back := tmp_path / "back").repairs)
    for repair in (
        "dropped the camera ghost",
        "derived frame_index",
        "task_index as int64",
        "action as float32 [3]",
        "total_frames",
    ):
        assert repair in repairs
    assert [row["original_episode_index"] for row in read_rows(back / "meta/episodes.jsonl")] == [2, 5]
    assert read_json(back / "meta/stats.json")["index"]["max"] == [7]
    assert codes(back) == set()


def test_measured_times_are_kept_with_a_warning_or_moved_by_retime(tmp_path):
    measured = [0.05, 0.09, 0.2, 0.21]
    source = make_dataset(tmp_path / "source", [{"columns": {"timestamp": measured}}])
    assert "refuse" in imported(source, tmp_path / "kept").warnings[0]
    assert "refuse" in export(tmp_path / "kept", retime=False, strict=False).report.warnings[0]
    assert pq.read_table(table_of(tmp_path / "kept", 0))["timestamp"].to_pylist() == measured
    imported(source, tmp_path / "moved", retime=True)
    assert pq.read_table(table_of(tmp_path / "moved", 0))["capture_time"].to_pylist() == measured
    assert codes(tmp_path / "moved") == set()


def test_a_failed_import_names_every_episode_and_leaves_nothing(raw, tmp_path):
    for episode in (1, 3):
        video_of(raw, episode).write_bytes(b"junk")
    with pytest.raises(EvaError, match=r"(?s)episode 1: .*episode 3: "):
        imported(raw, tmp_path / "out/raw")
    assert snapshot(tmp_path / "out") == {}


@pytest.mark.parametrize(
    ("target", "cause"), [("data", "exists already"), ("data/cups/raw/inner", "inside the source")]
)
def test_an_import_never_overwrites(raw, tmp_path, target, cause):
    with pytest.raises(EvaError, match=cause):
        imported(raw, tmp_path / target)


def test_a_missing_task_table_is_derived_from_the_stored_indices_and_strays_are_named(raw, tmp_path):
    tasks = read_rows(raw / "meta/tasks.jsonl")
    (raw / "meta/tasks.jsonl").unlink()
    table_of(raw, 9).touch()
    assert "episode_000009" in imported(raw, tmp_path / "back").warnings[0]
    assert read_rows(tmp_path / "back/meta/tasks.jsonl") == tasks[1:]
