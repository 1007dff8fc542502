"""Datasets with the irregularities that people report. Each comes with what an export must then show."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.datasets import (
    CAMERAS,
    edit_json,
    make_dataset,
    picture,
    read_json,
    read_rows,
    table_of,
    video_of,
    write_rows,
    write_video,
)
from tests.support.v3 import LOCATORS, SHARD, make_v3, set_columns

LENGTH = 12
SECOND_SHARD = SHARD.replace("file-000", "file-001")
OPEN_GOP_H264 = {"x264-params": "keyint=4:min-keyint=4:open-gop=1:b-adapt=0:bframes=3:scenecut=0"}
OPEN_GOP_HEVC = {
    "codec": "libx265",
    "x265-params": "log-level=none:keyint=4:min-keyint=4:open-gop=1:b-adapt=0:bframes=3:scenecut=0",
}


@dataclass(frozen=True)
class Case:
    make: Callable
    code: str | None = None
    """What `check` calls it."""
    flag: str | None = None
    """The remedy that its message must name."""
    import_flag: str | None = None
    """What an import needs, where an export needs nothing."""
    lengths: tuple[int, ...] = (LENGTH, LENGTH, LENGTH)

    def labels(self, camera):
        return [(take, camera, frame) for take, length in enumerate(self.lengths) for frame in range(length)]


CASES = {}


def case(*arguments, **options):
    def register(make):
        CASES[make.__name__] = Case(make, *arguments, **options)
        return make

    return register


def v21(root, second=None, **each):
    return make_dataset(root, [{"length": LENGTH} | each | (own or {}) for own in (None, second, None)])


def v3(root, **options):
    return make_v3(root, [0, 1, 2], lengths=dict.fromkeys(range(3), LENGTH), **options)


def edit_feature(root, name, **changes):
    features = read_json(root / "meta/info.json")["features"]
    edit_json(root / "meta/info.json", features=features | {name: features.get(name, {}) | changes})


def move_last_episode_to_a_second_shard(root):
    table = pq.read_table(root / SHARD)
    pq.write_table(table.slice(0, 2 * LENGTH), root / SHARD)
    pq.write_table(table.slice(2 * LENGTH), root / SECOND_SHARD)


def state_camera_statistics(root, **stated):
    usual = {"min": 0.0, "max": 1.0, "mean": 0.3, "std": 0.3} | stated
    own = {kind: [[[value]]] * 3 for kind, value in usual.items()} | {"count": [LENGTH]}
    rows = [{"episode_index": index, "stats": dict.fromkeys(CAMERAS, own)} for index in range(3)]
    write_rows(root / "meta/episodes_stats.jsonl", rows)


@case("LOCATOR_MISMATCH", lengths=(LENGTH, 8, LENGTH))
def surplus_frames(root):
    table = pq.read_table(v3(root) / SHARD)
    pq.write_table(pa.concat_tables([table.slice(0, 20), table.slice(24)]), root / SHARD)
    ends = {"dataset_from_index": [0, 12, 20], "dataset_to_index": [12, 20, 32]}
    set_columns(root / LOCATORS, length=[12, 8, 12], **ends)


@case("LOCATOR_MISMATCH")
def wrong_shard_number(root):
    move_last_episode_to_a_second_shard(v3(root))


@case("LOCATOR_MISMATCH")
def no_shard_numbers(root):
    table = pq.read_table(v3(root) / LOCATORS)
    pq.write_table(table.drop_columns(["data/chunk_index", "data/file_index"]), root / LOCATORS)


@case("LOCATOR_MISMATCH")
def spans_end_on_their_last_frame(root):
    ends = [(LENGTH * (index + 1) - 1) / 30 for index in range(3)]
    set_columns(v3(root) / LOCATORS, **{f"videos/{camera}/to_timestamp": ends for camera in CAMERAS})


@case("OFF_GRID", import_flag="--retime")
def times_run_through_the_shard(root):
    set_columns(v3(root) / SHARD, timestamp=np.arange(3 * LENGTH, dtype=np.float32) / 30)
    set_columns(root / LOCATORS, **{f"videos/{camera}/from_timestamp": [0.0] * 3 for camera in CAMERAS})


@case("PARQUET_FOOTER", "--skip-broken", lengths=(LENGTH, LENGTH))
def crash_in_the_last_shard(root):
    move_last_episode_to_a_second_shard(v3(root))
    (root / SECOND_SHARD).write_bytes((root / SECOND_SHARD).read_bytes()[:-8])
    set_columns(root / LOCATORS, **{"data/file_index": [0, 0, 1]})


@case("PARQUET_FOOTER", "--skip-broken", lengths=(LENGTH, LENGTH))
def crash_in_the_last_episode_table(root):
    last = v3(root, per_shard=2) / LOCATORS.replace("file-000", "file-001")
    last.write_bytes(last.read_bytes()[:-8])


@case("MISSING_FILE", "--repair")
def lost_episode_table(root):
    shutil.rmtree(v3(root, per_shard=2) / "meta/episodes")


@case("MISSING_FILE", "--repair")
def lost_episode_list(root):
    (v21(root) / "meta/episodes.jsonl").unlink()


@case("FRAME_COUNT", "--repair", lengths=(LENGTH, LENGTH - 1, LENGTH))
def video_one_frame_short(root):
    v21(root, {"video": {"frames": LENGTH - 1}})


@case("FRAME_COUNT", "--repair")
def video_two_frames_long(root):
    v21(root, {"video": {"frames": LENGTH + 2, "bf": "0"}})


@case("OFF_GRID", import_flag="--retime")
def video_off_the_grid(root):
    write_video(video_of(v21(root), 1), [picture(1, 0, frame) for frame in range(LENGTH)], fps=29)


@case("OFF_GRID", import_flag="--retime")
def measured_times(root):
    v21(root, columns={"timestamp": (np.arange(LENGTH) / 30 + np.arange(LENGTH) % 2 / 200).astype("float32")})


@case("NOT_SEEKABLE", import_flag="--repair")
def open_gop_h264(root):
    v21(root, video=OPEN_GOP_H264)


@case()
def open_gop_h264_in_a_shard(root):
    v3(root, video=OPEN_GOP_H264 | {"x264-params": OPEN_GOP_H264["x264-params"].replace("=4", "=5")})


@case("NOT_SEEKABLE", import_flag="--repair")
def open_gop_hevc(root):
    v21(root, video=OPEN_GOP_HEVC)


@case()
def vp9(root):
    v21(root, video={"codec": "libvpx-vp9"})


@case()
def mpeg4(root):
    v21(root, video={"codec": "mpeg4", "b": "2M"})


@case()
def mjpeg(root):
    v21(root, video={"codec": "mjpeg", "pix_fmt": "yuvj420p"})


@case()
def vp8_in_webm(root):
    in_another_container(v21(root), "webm", "libvpx")


@case()
def h264_in_matroska(root):
    in_another_container(v21(root), "mkv", "libx264")


def in_another_container(root, suffix, codec):
    """Its times are whole milliseconds, which 25 fps are too."""
    template = read_json(root / "meta/info.json")["video_path"].replace("mp4", suffix)
    edit_json(root / "meta/info.json", video_path=template, fps=25)
    for index in range(3):
        set_columns(table_of(root, index), timestamp=np.arange(LENGTH, dtype=np.float32) / 25)
        for camera, key in enumerate(CAMERAS):
            video_of(root, index, key).unlink()
            pictures = [picture(index, camera, frame) for frame in range(LENGTH)]
            write_video(video_of(root, index, key).with_suffix(f".{suffix}"), pictures, 25, codec)


@case()
def language_column(root):
    table = pq.read_table(v3(root) / SHARD)
    turns = [[{"role": "assistant", "content": "reach", "style": "subtask", "timestamp": 0.0}]] * len(table)
    pq.write_table(table.append_column("language_persistent", pa.array(turns)), root / SHARD)
    edit_feature(root, "language_persistent", dtype="language", shape=[1], names=None)


@case("NO_CAMERA_NAMES")
def null_camera_names(root):
    edit_feature(v21(root), CAMERAS[0], names=None)


@case("TASK_MISMATCH")
def reworded_task(root):
    tasks = read_rows(v21(root) / "meta/tasks.jsonl")
    write_rows(root / "meta/tasks.jsonl", [row | {"task": f"{row['task']} them"} for row in tasks])


@case("STALE_STATS")
def collapsed_picture_std(root):
    state_camera_statistics(v21(root), std=0.006)


@case()
def picture_statistics_of_another_shape(root):
    state_camera_statistics(v21(root))
    rows = read_rows(root / "meta/episodes_stats.jsonl")
    for row in rows:
        row["stats"][CAMERAS[0]] = {k: np.ravel(v).tolist() for k, v in row["stats"][CAMERAS[0]].items()}
    write_rows(root / "meta/episodes_stats.jsonl", rows)


@case()
def number_with_image_in_its_name(root):
    edit_feature(v21(root, columns={"image_age": np.ones(LENGTH)}), "image_age", dtype="float64", shape=[1])


@case()
def validation_split(root):
    edit_json(v21(root) / "meta/info.json", splits={"train": "0:2", "val": "2:3"})
