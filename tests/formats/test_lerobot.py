import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eva_pipeline import open_export
from eva_pipeline.formats.lerobot_v3 import shards
from eva_pipeline.formats.opening import open_source
from eva_pipeline.media.clip import Clip
from tests.support.datasets import (
    CAMERAS,
    decode,
    export,
    label,
    make_dataset,
    read_json,
    read_rows,
    table_of,
    video_of,
)

TOP = CAMERAS[0]


def locators(subset):
    return pq.read_table(subset / "meta/episodes/chunk-000/file-000.parquet").to_pylist()


def files(subset, prefix):
    return [(row[f"{prefix}/chunk_index"], row[f"{prefix}/file_index"]) for row in locators(subset)]


def assert_whole(subset, fps=30):
    """Follow each locator with PyAV and Arrow alone."""
    for row in locators(subset):
        at = {
            name: row[f"videos/{TOP}/{name}"]
            for name in ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
        }
        frames = decode(
            subset / f"videos/{TOP}/chunk-{at['chunk_index']:03d}/file-{at['file_index']:03d}.mp4"
        )
        assert [time for time, _ in frames] == pytest.approx([n / fps for n in range(len(frames))], abs=1e-9)
        own = [
            label(frame) for time, frame in frames if at["from_timestamp"] <= time + 1e-9 < at["to_timestamp"]
        ]
        assert own == [(row["source_episode_index"], 0, n) for n in range(row["length"])]
        shard = subset / f"data/chunk-{row['data/chunk_index']:03d}/file-{row['data/file_index']:03d}.parquet"
        table = pq.read_table(shard, filters=[("episode_index", "=", row["episode_index"])])
        assert table["index"].to_pylist() == list(range(row["dataset_from_index"], row["dataset_to_index"]))


def v3(tmp_path, episodes, **info):
    subset = export(make_dataset(tmp_path / "raw", episodes, cameras=[TOP], **info), deep=True).accepted
    assert_whole(subset, info.get("fps", 30))
    return subset


def test_table_and_video_roll_together_at_the_table_size(tmp_path, monkeypatch):
    monkeypatch.setattr("eva_pipeline.model.blocks.BLOCK_BYTES", 2500)
    subset = v3(tmp_path, [{"length": length} for length in (15, 15, 15, 60, 15)])
    assert files(subset, "data") == files(subset, f"videos/{TOP}") == [(0, 0), (0, 0), (0, 1), (0, 2), (0, 3)]


def test_table_and_video_roll_together_when_the_schema_differs(tmp_path):
    wider = {"columns": {"timestamp": pa.array([n / 30 for n in range(4)], pa.float64())}}
    subset = v3(tmp_path, [{}, wider, wider, {}])
    assert files(subset, "data") == files(subset, f"videos/{TOP}") == [(0, 0), (0, 1), (0, 1), (0, 2)]


def test_video_rolls_at_its_size_and_past_chunks_size(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MAX_VIDEO_BYTES", 100)
    subset = v3(tmp_path, [{}] * 5, chunks_size=2)
    assert files(subset, f"videos/{TOP}") == [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)]
    assert set(files(subset, "data")) == {(0, 0)}


def test_video_rolls_at_1000_seconds(tmp_path):
    subset = v3(tmp_path, [{"length": 50}, {"length": 50}, {"length": 1}], fps=0.1)
    assert files(subset, f"videos/{TOP}") == [(0, 0), (0, 0), (0, 1)]


def test_video_rolls_when_the_codec_or_its_parameters_change(tmp_path):
    videos = [{}, {"codec": "libsvtav1"}, {"codec": "libsvtav1"}, {"bf": "0"}, {"bf": "0", "crf": "30"}]
    subset = v3(tmp_path, [{"length": 9, "video": video} for video in videos])
    assert [file for _, file in files(subset, f"videos/{TOP}")] == [0, 1, 1, 2, 3]


def test_b_frames_and_mixed_time_bases_share_a_shard(tmp_path):
    videos = [{"timescale": 90000}, {"timescale": 1000}, {"first": 7}, {"timescale": 30}]
    subset = v3(
        tmp_path,
        [
            {"length": n, "video": v | {"x264-params": "b-adapt=0"}}
            for n, v in zip((17, 1, 2, 30), videos, strict=True)
        ],
    )
    assert set(files(subset, f"videos/{TOP}")) == {(0, 0)}


@pytest.mark.parametrize("fps", [30, 29.97, 30000 / 1001])
@pytest.mark.parametrize("codec", ["libx264", "libsvtav1"])
def test_episodes_after_one_of_123_frames_start_on_their_own_frame(tmp_path, fps, codec):
    subset = v3(tmp_path, [{"length": length, "video": {"codec": codec}} for length in (123, 10, 5)], fps=fps)
    assert label(open_export(subset).frame(1, TOP, 0)) == (1, 0, 0)


def test_frames_that_an_edit_list_hides_stay_outside_the_episode(tmp_path):
    raw = make_dataset(
        tmp_path / "raw", [{}, {"length": 6, "video": {"frames": 9, "first": -3}}, {}], cameras=[TOP]
    )
    reader = open_export(export(raw, deep=True).accepted)
    assert [label(frame) for frame in reader.frames(1, TOP)] == [(1, 0, n) for n in range(3, 9)]
    assert label(reader.frame(2, TOP, 0)) == (2, 0, 0)


def test_v3_metadata_is_as_lerobot_needs_it(raw):
    subset = export(raw).accepted
    assert [row["qc_verdict"] for row in locators(subset)] == [None, "pass", None]
    assert locators(subset)[1]["stats/index/min"] == [6]
    tasks = pq.read_table(subset / "meta/tasks.parquet")
    assert tasks.to_pydict() == {"task_index": [0, 1], "task": ["stack", "叠杯子"]}
    assert tasks.schema.pandas_metadata["index_columns"] == ["task"]
    video = (subset / f"videos/{TOP}/chunk-000/file-000.mp4").read_bytes()
    assert video.index(b"moov") < video.index(b"mdat")


def test_a_whole_fps_is_an_integer_in_v3(tmp_path):
    assert type(read_json(v3(tmp_path, [{}], fps=30.0) / "meta/info.json")["fps"]) is int


def test_v21_copies_videos_and_keeps_metadata_that_old_readers_load(raw):
    features = {"info": {"features": {"action": {"feature": {"_type": "Value"}, "_type": "List"}}}}
    table = pq.read_table(table_of(raw, 2)).replace_schema_metadata({"huggingface": json.dumps(features)})
    pq.write_table(table, table_of(raw, 2))
    subset = export(raw, "lerobot_v21").accepted
    assert video_of(subset, 1).read_bytes() == video_of(raw, 2).read_bytes()
    assert video_of(raw, 2).stat().st_nlink == 1
    kept = json.loads(pq.read_schema(table_of(subset, 1)).metadata[b"huggingface"])
    assert kept["info"]["features"]["action"]["_type"] == "Sequence"
    assert [row["episode_index"] for row in read_rows(subset / "meta/episodes_stats.jsonl")] == [0, 1, 2]
    assert "叠杯子" in (subset / "meta/tasks.jsonl").read_text("utf-8")


@pytest.mark.parametrize(
    "video",
    [
        {"codec": "libsvtav1"},
        {"codec": "libx265"},
        {"codec": "mpeg4"},
        {"pix_fmt": "yuvj420p"},
        {"x264-params": "colorprim=bt709:transfer=bt709:colormatrix=bt709"},
    ],
    ids=str,
)
def test_a_shard_has_its_sources_codec_parameters_before_and_after_decoding(tmp_path, video):
    subset = v3(tmp_path, [{"video": video}] * 8)  # So many that some are verified in one batch.
    assert (
        open_source(subset).episodes[7].videos[TOP].clip.codec()
        == Clip(video_of(tmp_path / "raw", 7)).codec()
    )


@pytest.mark.parametrize("name", ["lerobot_v21", "lerobot_v3"])
def test_categories_keep_their_order_and_codes(tmp_path, name):
    grades = pa.DictionaryArray.from_arrays([2, 0, 2, 1], ["low", "mid", "high", "unused"], ordered=True)
    raw = make_dataset(tmp_path / "raw", [{"columns": {"grade": grades}}], cameras=[])
    [table] = export(raw, name, strict=False).accepted.glob("data/*/*.parquet")
    assert pq.read_table(table)["grade"].chunk(0).equals(grades)
