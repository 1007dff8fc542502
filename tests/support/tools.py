"""What other programs do to a dataset, written without the product."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from eva_pipeline import open_export
from tests.support.datasets import (
    CAMERAS,
    decode,
    edit_json,
    label,
    make_dataset,
    read_rows,
    table_of,
    video_of,
    write_rows,
    write_video,
)


def make_v21(root, takes, rows=None, *, length=6, cameras=CAMERAS):
    """Episode n shows the take `takes[n]`, as in `make_v3`. `rows` has more fields for some takes."""
    root.mkdir(parents=True, exist_ok=True)
    for name in ("data", "videos"):
        shutil.rmtree(root / name, ignore_errors=True)
    draft = make_dataset(
        root / ".draft",
        [{"episode_index": take, "length": length} for take in sorted(set(takes))],
        cameras=cameras,
    )
    shutil.copytree(draft / "meta", root / "meta", dirs_exist_ok=True)
    for index, take in enumerate(takes):
        table = pq.read_table(table_of(draft, take))
        table = table.set_column(4, "episode_index", pa.array([index] * length))
        table_of(root, index).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, table_of(root, index))
        for camera in cameras:
            video_of(root, index, camera).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(video_of(draft, take, camera), video_of(root, index, camera))
    shutil.rmtree(draft)
    listed = [
        {"episode_index": index, "tasks": ["stack"], "length": length} | (rows or {}).get(take, {})
        for index, take in enumerate(takes)
    ]
    write_rows(root / "meta/episodes.jsonl", listed)
    edit_json(root / "meta/info.json", total_episodes=len(takes), total_frames=length * len(takes))
    return root


def in_place(root, write, *arguments, **options):
    """As LeRobot's tools work in place: the old folder goes, and a new one takes its name."""
    shutil.rmtree(root)
    return write(root, *arguments, **options)


def change_columns(root, **changes):
    """Each change is a function of a column's values. One for a new column is given the state."""
    for path in root.glob("data/*/*.parquet"):
        table = pq.read_table(path)
        for name, change in changes.items():
            is_new = name not in table.column_names
            values = change(np.array(table["observation.state" if is_new else name].to_pylist(), np.float32))
            column = pa.array(values.tolist(), pa.list_(pa.float32()))
            position = table.schema.get_field_index(name)
            table = table.append_column(name, column) if is_new else table.set_column(position, name, column)
        pq.write_table(table, path)


def change_pictures(root, episode, change, **options):
    for camera in CAMERAS:
        path = video_of(root, episode, camera)
        write_video(path, [np.ascontiguousarray(change(each)) for _, each in decode(path)], **options)


def darker(picture):
    return picture - np.minimum(picture, 25)


def verdicts_in_rows(root):
    return [row.get("qc_verdict") for row in read_rows(root / "meta/episodes.jsonl")]


def takes_in(subset):
    """The take that each episode's pictures show."""
    reader = open_export(subset)
    return [label(reader.frame(episode, CAMERAS[0], 0))[0] for episode in range(len(reader.episodes))]
