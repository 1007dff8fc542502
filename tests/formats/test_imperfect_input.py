"""Datasets as people really have them, in all four formats, with every frame compared."""

import errno

import av
import numpy as np
import pyarrow as pa
import pytest

from eva_pipeline import EvaError, open_export
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model import locks as lock
from tests.support.datasets import (
    CAMERAS,
    export,
    label,
    make_dataset,
    picture,
    png,
    video_of,
    write_rows,
    write_video,
)

pytestmark = pytest.mark.parametrize("name", FORMATS)


def read(raw, name):
    return open_export(export(raw, name, deep=True, strict=False).accepted)


def test_odd_columns_keep_their_values(tmp_path, name):
    columns = {
        "touch": pa.array(
            np.arange(32, dtype=np.int16).reshape(4, 2, 4).tolist(), pa.list_(pa.list_(pa.int16()))
        ),
        "said": ["a", "杯", "", None],
        "done": [False, False, False, True],
        "blob": [b"\0\xff", b"", b"x\0", b"\0"],
        "ragged": [[1.0], [], [2.0, 3.0], None],
        "seen_at": pa.array([1, 2, 3, 4], pa.timestamp("ns")),
        "episode_index": [7.0] * 4,
        "index": [9.0, 10.0, 11.0, 12.0],
        "task_index": [1.0] * 4,
    }
    got = read(
        make_dataset(tmp_path / "杯子 a b" / "raw", [{"episode_index": 7, "columns": columns}], cameras=()),
        name,
    ).columns(0)
    for key in ("said", "done", "blob", "ragged"):
        assert list(got[key]) == columns[key]
    np.testing.assert_array_equal(got["touch"], np.arange(32, dtype=np.int16).reshape(4, 2, 4), strict=True)
    np.testing.assert_array_equal(got["index"], np.arange(4.0), strict=True)


def test_tasks_out_of_order_several_in_an_episode_and_in_annotations(tmp_path, name):
    columns = {"task_index": [9, 9, 4, 9], "annotation.validity": [2] * 4}
    raw = make_dataset(
        tmp_path / "raw",
        [{"columns": columns}],
        cameras=(),
        features={"annotation.validity": {"dtype": "int64", "shape": [1]}},
    )
    write_rows(raw / "meta/tasks.jsonl", [{"task_index": n, "task": f"task {n}"} for n in (9, 2, 4)])
    reader = read(raw, name)
    for key, indices in columns.items():
        assert [reader.tasks[index] for index in reader.column(0, key)] == [
            f"task {index}" for index in indices
        ]


@pytest.mark.skipif(av.__version__.startswith("15."), reason="PyAV 15 cannot write its depth video")
def test_inline_pictures_and_depth(tmp_path, name):
    depth = np.arange(64 * 64, dtype=np.uint16).reshape(64, 64) * 15
    pictures = [png(picture(0, 3, frame)) for frame in range(4)]
    columns = {
        "plain": pictures,
        "wrapped": [{"bytes": each, "path": None} for each in pictures],
        "depth": [png(depth)] * 4,
    }
    features = {key: {"dtype": "image", "shape": [64, 64, 3]} for key in columns}
    raw = make_dataset(tmp_path / "raw", [{"columns": columns}], cameras=["range"], features=features)
    write_video(video_of(raw, 0, "range"), [depth] * 4, codec="ffv1", pix_fmt="gray16le")
    reader = read(raw, name)
    assert label(reader.frame(0, "plain", 2)) == label(reader.frame(0, "wrapped", 2)) == (0, 3, 2)
    for camera in ("depth", "range"):
        np.testing.assert_array_equal(reader.frame(0, camera, 3), depth[..., None], strict=True)


def test_mixed_codecs_sound_and_an_episode_with_fewer_cameras(tmp_path, name):
    videos = [
        {"codec": "mpeg4"},
        {"codec": "libx265"},
        {"codec": "libx265"},
        {"pix_fmt": "yuvj420p"},
        {"audio": True},
    ]
    episodes = [{"length": 12, "video": video} for video in videos]
    episodes.insert(2, {"length": 12, "video_keys": [CAMERAS[1]]})
    raw = make_dataset(tmp_path / "raw", episodes)
    if name == "rlds":
        with pytest.raises(EvaError, match=r"episode 2: .*every episode has every camera"):
            read(raw, name)
        return
    reader = read(raw, name)
    assert [label(reader.frame(episode, CAMERAS[1], 7)) for episode in range(6)] == [
        (n, 1, 7) for n in range(6)
    ]
    assert reader.cameras(2) == [CAMERAS[1]]


def test_episode_1000_left_in_the_first_chunk_of_a_read_only_dataset(tmp_path, name, monkeypatch):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    raw = make_dataset(
        tmp_path / "raw", [{"episode_index": 1000, "file_stem": "episode_001000"}], cameras=CAMERAS[:1]
    )
    for folder in ("data", "videos"):
        (raw / folder / "chunk-001").rename(raw / folder / "chunk-000")
    real = lock.FileLock  # Permissions do not bind root, so the refusal is put in by hand.
    monkeypatch.setattr(
        lock,
        "FileLock",
        lambda path, **options: (read_only if raw in path.parents else real)(path, **options),
    )
    reader = read(raw, name)
    assert (label(reader.frame(0, CAMERAS[0], 1)), reader.episodes[0]["file_stem"]) == (
        (1000, 0, 1),
        "episode_000000",
    )
