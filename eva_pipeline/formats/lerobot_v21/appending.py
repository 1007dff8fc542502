"""Adds an episode to a raw dataset, so that a kill at any moment leaves every earlier one whole.

The episode exists from the moment that its row is in `episodes.jsonl`. Before that, an intent file
names the files that the next append must take back. After it, only totals are left to bring up to date.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa

from eva_pipeline.base import durable
from eva_pipeline.base.documents import Row, each_line, read_json, with_rows, write_json, write_lines
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import to_columns, with_values, write_table
from eva_pipeline.formats.lerobot_v21.ledger import Ledger
from eva_pipeline.formats.lerobot_v21.reading import require_templates
from eva_pipeline.formats.listing import read_tasks
from eva_pipeline.model import layout, statistics
from eva_pipeline.model.info import Info
from eva_pipeline.model.locks import metadata_lock
from eva_pipeline.model.modality import MODALITY
from eva_pipeline.model.row import APPENDED_SPLIT, TRAIN
from eva_pipeline.model.source import Source
from eva_pipeline.model.statistics import Summary

INCOMING = ".incoming"
# No two imports of one dataset run at once, so their drafts can share a name.
IMPORT_DRAFT = "import"
TAKE_ID = "take_id"
SEARCH_BYTES = 2**18
OF_ITS_PLACE = ("episode_index", "original_episode_index", "file_stem", "global_index_start")


@dataclass(frozen=True)
class NewEpisode:
    take_id: str
    """Goes into its row, so that appending it a second time does nothing."""
    task: str
    fields: Row
    table: pa.Table
    """Its `episode_index`, `index` and `task_index` are added, or renumbered."""
    videos: dict[str, Path]
    """Files in the take's `incoming` folder, which are moved."""
    camera_statistics: dict[str, Summary]
    info_fields: Row = field(default_factory=dict)
    """Go into `info.json`, unless it has them."""
    tasks: dict[int, str] = field(default_factory=dict)
    """What the table's own task indices stand for, if it has any."""


@contextmanager
def incoming(root: Path, take_id: str) -> Iterator[Path]:
    """An empty folder on the dataset's own file system. It bears the take's id, so all in it is ours."""
    folder = root / INCOMING / take_id
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            folder.parent.rmdir()


def create_dataset(root: Path, info: Info, draft: Path, modality: Row) -> None:
    """Make an empty dataset, unless there is one. Its `meta/` appears in one step, out of `draft`."""
    if (root / "meta").exists():
        return
    write_json(draft / layout.INFO, info.fields | info.totals(episodes=0, frames=0, tasks=0, videos=0))
    for name in (layout.EPISODES, layout.EPISODE_STATS, layout.TASKS):
        write_lines(draft / name, [])
    write_json(draft / MODALITY, modality)
    (draft / "meta").rename(root / "meta")
    durable.sync(root)


def append_episode(root: Path, episode: NewEpisode, draft: Path) -> int:
    """Returns the episode's index. `draft` is the take's `incoming` folder."""
    with metadata_lock(root):
        _take_back(root)
    ledger = Ledger.read(root)
    # Counting afresh is slow, so it is done before others have to wait. A real fault shows again below.
    with suppress(DatasetError):
        ledger.refresh(root, read_v21_info(root))
    with metadata_lock(root):
        info = read_v21_info(root)
        ledger.refresh(root, info)
        index = _index_of_take(root, episode.take_id)
        if index is None:
            index = _add(root, info, ledger, episode, draft)
        _update_totals(root, info, ledger, episode.info_fields)
        ledger.write(root)
        (root / layout.APPEND_INTENT).unlink(missing_ok=True)
    return index


def append_dataset(staged: Source, root: Path) -> None:
    stated = dict(staged.stated_statistics(staged.info.cameras))
    for episode in staged.episodes:
        row, table = episode.row, episode.table()
        fields = {name: value for name, value in row.fields.items() if name not in OF_ITS_PLACE}
        if TAKE_ID in fields:
            fields.setdefault(f"original_{TAKE_ID}", fields[TAKE_ID])
        if row.split != TRAIN:
            fields[APPENDED_SPLIT] = row.split
        used = {
            index
            for name in staged.info.task_columns(table.column_names)
            for index in table[name].to_pylist()
        }
        tasks = {index: text for index, text in staged.tasks.items() if index in used}
        summaries = {key: Summary.of_stated(stated[row.index].get(key)) for key in staged.info.cameras}
        with incoming(root, IMPORT_DRAFT) as draft:
            videos = {key: draft / f"{number}.mp4" for number, key in enumerate(episode.videos)}
            for key, path in videos.items():
                shutil.move(episode.videos[key].video.path, path)
            cameras = {key: summary for key, summary in summaries.items() if summary}
            new = NewEpisode(uuid4().hex, row.tasks[0], fields, table, videos, cameras, tasks=tasks)
            append_episode(root, new, draft)


def finish_appending(root: Path) -> None:
    """What the next append would do after a kill, for when there is nothing to append."""
    if (root / INCOMING / IMPORT_DRAFT).exists():
        with incoming(root, IMPORT_DRAFT):
            pass
    if (root / layout.APPEND_INTENT).exists():
        with metadata_lock(root):
            ledger, info = Ledger.read(root), read_v21_info(root)
            ledger.refresh(root, info)
            _update_totals(root, info, ledger, {})
            _take_back(root)


def read_v21_info(root: Path) -> Info:
    info = Info.read(root)
    if (version := info.fields.get("codebase_version")) != "v2.1":
        raise DatasetError(
            f"{root / layout.INFO}: codebase_version is {version!r}, and takes are only added to v2.1. "
            "Record under another name."
        )
    require_templates(root, info)
    return info


def rows_mention(root: Path, word: str) -> bool:
    """Whether `episodes.jsonl` has the word anywhere. It is a hundred times faster than parsing."""
    wanted, block = word.encode(), b""
    with (root / layout.EPISODES).open("rb") as file:
        while more := file.read(SEARCH_BYTES):
            block = block[-len(wanted) :] + more
            if wanted in block:
                return True
    return False


def _index_of_take(root: Path, take_id: str) -> int | None:
    if rows_mention(root, take_id):
        for line in each_line(root / layout.EPISODES):
            if line.row.get(TAKE_ID) == take_id:
                return line.whole_number("episode_index")
    return None


def _add(root: Path, info: Info, ledger: Ledger, episode: NewEpisode, draft: Path) -> int:
    index, tasks = _free_index(root, info, ledger), read_tasks(root)
    numbers = {text: number for number, text in reversed(tasks.items())}
    new_tasks: list[Row] = []
    for text in (text for text in (episode.task, *episode.tasks.values()) if text not in numbers):
        numbers[text] = max(tasks, default=-1) + 1 + len(new_tasks)
        new_tasks.append({"task_index": numbers[text], "task": text})
    table, length = episode.table, episode.table.num_rows
    numbering = {
        "episode_index": np.full(length, index),
        "index": ledger.totals.frames + np.arange(length),
        "task_index": np.full(length, numbers[episode.task]),
    }
    renumbered = {old: numbers[text] for old, text in episode.tasks.items()}
    for name in info.task_columns(table.column_names):
        numbering[name] = np.array([renumbered.get(old, old) for old in table[name].to_pylist()])
    for name, values in numbering.items():
        if name in table.column_names:
            table = with_values(table, name, values)
        else:
            table = table.append_column(name, pa.array(values, pa.int64()))
    write_table(draft / "table.parquet", table)
    targets = _files(info, index)
    moves = {targets[key]: path for key, path in {"": draft / "table.parquet", **episode.videos}.items()}
    sizes = {target: source.stat().st_size for target, source in moves.items()}
    intent = {"format_version": 1, "episode_index": index, "files": list(moves), "bytes": sizes}
    write_json(root / layout.APPEND_INTENT, intent)
    for target, source in moves.items():
        _move(source, root, target)
    if new_tasks:
        durable.replace_file(root / layout.TASKS, with_rows(root / layout.TASKS, new_tasks))
    summaries = statistics.summarise(to_columns(table, without=info.image_keys)) | episode.camera_statistics
    row = (
        {"episode_index": index, "tasks": [episode.task], "length": length}
        | episode.fields
        | {TAKE_ID: episode.take_id}
    )
    ledger.enter(root, info, row, statistics.to_json(summaries))
    return index


def _free_index(root: Path, info: Info, ledger: Ledger) -> int:
    index = ledger.next_index
    while any(os.path.lexists(root / file) for file in _files(info, index).values()):
        index += 1
    return index


def _files(info: Info, index: int) -> dict[str, str]:
    """The table's path under "", and each video's under its key."""
    videos = {key: info.episode_path(info.template("video_path"), index, key) for key in info.video_keys}
    return {"": info.episode_path(info.template("data_path"), index)} | videos


def _take_back(root: Path) -> None:
    if not (root / layout.APPEND_INTENT).exists():
        return
    intent = read_json(root / layout.APPEND_INTENT)
    index, stats = intent["episode_index"], root / layout.EPISODE_STATS
    if all(line.whole_number("episode_index") != index for line in each_line(root / layout.EPISODES)):
        for file in intent["files"]:
            path, size = root / layout.inside(file), intent.get("bytes", {}).get(file)
            # A file of another size was put there by someone else, after the crash.
            if path.is_file() and size in (None, path.stat().st_size):
                path.unlink()
        if stats.exists():
            kept = (line.text for line in each_line(stats) if line.row.get("episode_index") != index)
            write_lines(stats, kept)
    (root / layout.APPEND_INTENT).unlink()


def _update_totals(root: Path, info: Info, ledger: Ledger, info_fields: Row) -> None:
    counted = ledger.totals
    totals = info.totals(
        episodes=counted.episodes, frames=counted.frames, tasks=len(read_tasks(root)), videos=counted.videos
    )
    missing = {name: value for name, value in info_fields.items() if name not in info.fields}
    write_json(root / layout.INFO, info.fields | missing | totals | info.own_splits)
    if ledger.pool.stats is not None:
        write_json(root / layout.STATS, ledger.pool.stats)


def _move(source: Path, root: Path, target: str) -> None:
    (root / target).parent.mkdir(parents=True, exist_ok=True)
    durable.sync(source)
    source.rename(root / target)
    for folder in Path(target).parents:
        durable.sync(root / folder)
