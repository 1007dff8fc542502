"""Adds an episode to a raw dataset, so that a kill at any moment leaves every earlier one whole.

The episode exists from the moment that its row is in `episodes.jsonl`. Before that, an intent file
names the files that the next append must take back. After it, only totals are left to bring up to date.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from eva_pipeline.dataset import durable, layout, statistics
from eva_pipeline.dataset.documents import (
    Line,
    Row,
    append_rows,
    read_json,
    read_lines,
    read_optional_lines,
    to_line,
    whole_number,
    write_json,
    write_lines,
)
from eva_pipeline.dataset.episode import Episode
from eva_pipeline.dataset.info import Info
from eva_pipeline.dataset.lock import metadata_lock
from eva_pipeline.dataset.raw import read_tasks, read_v21_info
from eva_pipeline.dataset.statistics import Summary
from eva_pipeline.dataset.tables import to_columns, write_table

INCOMING = ".incoming"
INTENT = "meta/.appending.json"
TAKE_ID = "take_id"


@dataclass(frozen=True)
class NewEpisode:
    take_id: str
    """Goes into its row, so that appending it a second time does nothing."""
    task: str
    fields: Row
    table: pa.Table
    """Without `episode_index`, `index` and `task_index`."""
    videos: dict[str, Path]
    """Files in `incoming(root)`, which are moved."""
    camera_statistics: dict[str, Summary]


def create_dataset(root: Path, info: Info) -> None:
    """Make an empty dataset, unless there is one. Its `meta/` appears in one step."""
    if (root / "meta").exists():
        return
    draft = incoming(root)
    write_json(draft / layout.INFO, info.fields | info.totals(episodes=0, frames=0, tasks=0, videos=0))
    for name in (layout.EPISODES, layout.EPISODE_STATS, layout.TASKS):
        write_lines(draft / name, [])
    (draft / "meta").rename(root / "meta")
    durable.sync(root)


def incoming(root: Path) -> Path:
    """An empty folder on the dataset's own file system, for the files of the next episode."""
    shutil.rmtree(root / INCOMING, ignore_errors=True)
    (root / INCOMING).mkdir(parents=True)
    return root / INCOMING


def append_episode(root: Path, episode: NewEpisode) -> int:
    """Returns the episode's index."""
    with metadata_lock(root):
        info, lines = read_v21_info(root), read_lines(root / layout.EPISODES)
        _take_back(root, lines)
        if not any(line.row.get(TAKE_ID) == episode.take_id for line in lines):
            lines.append(_add(root, info, lines, episode))
        _update_totals(root, info, lines)
        (root / INTENT).unlink(missing_ok=True)
    shutil.rmtree(root / INCOMING, ignore_errors=True)
    return next(
        line.whole_number("episode_index") for line in lines if line.row.get(TAKE_ID) == episode.take_id
    )


def _add(root: Path, info: Info, lines: list[Line], episode: NewEpisode) -> Line:
    index, tasks = _free_index(root, info, lines), read_tasks(root)
    task_index = next((i for i, text in tasks.items() if text == episode.task), max(tasks, default=-1) + 1)
    length = episode.table.num_rows
    numbering = {
        "episode_index": np.full(length, index),
        "index": _frames(lines) + np.arange(length),
        "task_index": np.full(length, task_index),
    }
    table = episode.table
    for name, values in numbering.items():
        table = table.append_column(name, pa.array(values, pa.int64()))
    write_table(root / INCOMING / "table.parquet", table)
    targets = _files(info, index)
    moves = {
        targets[key]: path for key, path in {"": root / INCOMING / "table.parquet", **episode.videos}.items()
    }
    write_json(root / INTENT, {"format_version": 1, "episode_index": index, "files": list(moves)})
    for target, source in moves.items():
        _move(source, root, target)
    if task_index not in tasks:
        append_rows(root / layout.TASKS, [{"task_index": task_index, "task": episode.task}])
    summaries = statistics.summarise(to_columns(table, without=[])) | episode.camera_statistics
    append_rows(
        root / layout.EPISODE_STATS, [{"episode_index": index, "stats": statistics.to_json(summaries)}]
    )
    row = (
        {"episode_index": index, "tasks": [episode.task], "length": length}
        | episode.fields
        | {TAKE_ID: episode.take_id}
    )
    write_lines(root / layout.EPISODES, [*(line.text for line in lines), to_line(row)])
    return Line(layout.EPISODES, to_line(row), row)


def _free_index(root: Path, info: Info, lines: list[Line]) -> int:
    """Past every index that the dataset shows any trace of, even if its row was deleted by hand."""
    traces = [
        *lines,
        *read_optional_lines(root / layout.EPISODE_STATS),
        *read_optional_lines(root / layout.REVIEWS),
    ]
    index = max((line.whole_number("episode_index") + 1 for line in traces), default=0)
    while any((root / file).exists() for file in _files(info, index).values()):
        index += 1
    return index


def _files(info: Info, index: int) -> dict[str, str]:
    """The table's path under "", and each video's under its key."""
    videos = {key: info.episode_path(info.template("video_path"), index, key) for key in info.video_keys}
    return {"": info.episode_path(info.template("data_path"), index)} | videos


def _take_back(root: Path, lines: list[Line]) -> None:
    if not (root / INTENT).exists():
        return
    intent = read_json(root / INTENT)
    if all(line.whole_number("episode_index") != intent["episode_index"] for line in lines):
        for file in intent["files"]:
            (root / layout.inside(file)).unlink(missing_ok=True)
        kept = read_optional_lines(root / layout.EPISODE_STATS)
        write_lines(
            root / layout.EPISODE_STATS,
            (line.text for line in kept if line.row.get("episode_index") != intent["episode_index"]),
        )
    (root / INTENT).unlink()


def _update_totals(root: Path, info: Info, lines: list[Line]) -> None:
    episodes = {line.whole_number("episode_index"): line.row for line in lines}
    videos = sum(len(Episode(index, row).video_keys(info.video_keys)) for index, row in episodes.items())
    totals = info.totals(
        episodes=len(lines), frames=_frames(lines), tasks=len(read_tasks(root)), videos=videos
    )
    write_json(root / layout.INFO, info.fields | totals | info.own_splits)
    stated = {
        line.whole_number("episode_index"): line.row.get("stats")
        for line in read_lines(root / layout.EPISODE_STATS)
    }
    if all(isinstance(stated.get(index), dict) for index in episodes):
        each = (
            {
                name: summary
                for name, own in (stated[index] or {}).items()
                if (summary := Summary.of_stated(own))
            }
            for index in episodes
        )
        write_json(root / layout.STATS, statistics.to_json(statistics.pool_by_name(each)))


def _frames(lines: list[Line]) -> int:
    return sum(whole_number(line.row.get("length")) or 0 for line in lines)


def _move(source: Path, root: Path, target: str) -> None:
    (root / target).parent.mkdir(parents=True, exist_ok=True)
    durable.sync(source)
    source.rename(root / target)
    for folder in Path(target).parents:
        durable.sync(root / folder)
