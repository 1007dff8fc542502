"""Makes a large dataset by repeating a small real one. Three episodes in ten are rejected."""

import shutil

import numpy as np
import pyarrow as pa

from eva_pipeline.base.documents import each_optional_line, write_json
from eva_pipeline.base.tables import to_column, with_values, write_table
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.media import remux
from eva_pipeline.model import layout
from tests.support.datasets import write_rows

REJECTED = (3, 5, 8)


def tile(source, raw, episodes, repeats=1, rejected=REJECTED):
    """Grow `raw` to that many episodes, each its original played `repeats` times over."""
    dataset = read_raw(source)
    info = dataset.info
    stated = {
        line.row["episode_index"]: line.row for line in each_optional_line(source / layout.EPISODE_STATS)
    }
    rows, statistics, frames = [], [], 0
    for index in range(episodes):
        original = dataset.episodes[index % len(dataset.episodes)]
        length = original.row.length * repeats
        if not (path := raw / info.episode_path(info.template("data_path"), index)).exists():
            write_table(path, _table(original, index, frames, length, info.fps))
            for camera, track in original.videos.items():
                video = raw / info.episode_path(info.template("video_path"), index, camera)
                video.parent.mkdir(parents=True, exist_ok=True)
                if repeats > 1:
                    remux.join([track.video] * repeats, info.frame_rate, video)
                else:
                    shutil.copyfile(track.video.path, video)
                video.write_bytes(_distinct(video.read_bytes(), index))
        quality = "red" if index % 10 in rejected else "green"
        rows.append(
            {"episode_index": index, "tasks": original.row.tasks, "length": length, "quality": quality}
        )
        statistics += [stated[original.index] | {"episode_index": index}] if original.index in stated else []
        frames += length
    totals = info.totals(
        episodes=episodes, frames=frames, tasks=len(dataset.tasks), videos=episodes * len(info.video_keys)
    )
    write_json(raw / layout.INFO, info.fields | totals)
    write_rows(raw / layout.EPISODES, rows)
    write_rows(raw / layout.EPISODE_STATS, statistics)
    shutil.copyfile(source / layout.TASKS, raw / layout.TASKS)
    return raw


def _distinct(video, index):
    """Copies would be reused as real takes never are. x264 leaves a text in the first packet to change."""
    padding_box = (12).to_bytes(4) + b"free" + index.to_bytes(4)
    return video.replace(b"Copyleft", b"%08d" % index, 1) + padding_box


def _table(original, index, first_frame, length, fps):
    table, frames = original.table(), np.arange(length)
    table = table.take(frames % len(table))
    numbering = {
        "episode_index": np.full(length, index),
        "index": first_frame + frames,
        "frame_index": frames,
    }
    for name, values in (numbering | {"timestamp": frames / fps}).items():
        table = with_values(table, name, values) if name in table.column_names else table
    # So that no two are the same, by too little to make the stated statistics wrong.
    field, actions = table.schema.field("action"), to_column(table["action"]) * (1 + index * 2**-22)
    return table.set_column(
        table.schema.get_field_index("action"), field, pa.array(actions.tolist(), field.type)
    )
