"""Where a v3.0 dataset's episodes really lie, for when its locators cannot be followed.

LeRobot reads all table shards as one and never looks at their numbers, so wrong ones go unnoticed.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import one_number_a_row, open_parquet, to_column
from eva_pipeline.media.clip import Clip
from eva_pipeline.model import layout
from eva_pipeline.model.info import Info


class Stored(NamedTuple):
    file: str
    rows: range
    first_sec: float
    """Its first `timestamp`."""


def survey(root: Path) -> dict[int, Stored]:
    """By episode. One whose rows are not all in one run of one readable shard is left out."""
    runs: dict[int, list[Stored]] = {}
    for path in sorted(root.glob("data/*/*.parquet")):
        with suppress(DatasetError):
            for index, stored in _runs(path, path.relative_to(root).as_posix()):
                runs.setdefault(index, []).append(stored)
    return {index: own[0] for index, own in runs.items() if len(own) == 1}


def rebuilt_rows(root: Path, info: Info) -> list[Row]:
    """The episode table of a dataset that has lost it. Empty unless each camera's frames add up exactly."""
    found = sorted(survey(root).items())
    rows: list[Row] = [{"episode_index": index, "length": len(stored.rows)} for index, stored in found]
    for camera in info.video_keys:
        shards, start, frames = _video_shards(root, info, camera), 0, 0
        for row in rows:
            if start == frames:
                start, (place, frames) = 0, next(shards, ({}, 0))
            if start + row["length"] > frames:
                return []
            times = {"from_timestamp": start / info.fps, "to_timestamp": (start + row["length"]) / info.fps}
            row |= {f"videos/{camera}/{name}": value for name, value in (place | times).items()}
            start += row["length"]
        if start != frames or next(shards, None):
            return []
    return rows


def video_files(root: Path, info: Info, camera: str) -> Iterator[tuple[dict[str, int], str]]:
    """The place and the file of each of a camera's shards, up to the first gap."""
    for number in range(10**6):
        place = dict(zip(("chunk_index", "file_index"), divmod(number, info.chunks_size), strict=True))
        file = layout.fill(info.template("video_path"), video_key=camera, **place)
        if not (root / file).exists():
            return
        yield place, file


def _video_shards(root: Path, info: Info, camera: str) -> Iterator[tuple[dict[str, int], int]]:
    for place, file in video_files(root, info, camera):
        yield place, Clip(root / file).scan(framing=False).frames


def _runs(path: Path, name: str) -> Iterator[tuple[int, Stored]]:
    with open_parquet(path) as file:
        table = file.read(
            [each for each in ("episode_index", "timestamp") if each in file.schema_arrow.names]
        )
    numbers = {name: one_number_a_row(to_column(table[name])) for name in table.column_names}
    owners, times = numbers.get("episode_index"), numbers.get("timestamp")
    if owners is None or not len(owners) or not np.isfinite(owners).all():
        return
    changes = np.flatnonzero(np.diff(owners)) + 1
    for start, stop in pairwise([0, *changes.tolist(), len(owners)]):
        first_sec = 0 if times is None else float(times[start])
        yield int(owners[start]), Stored(name, range(start, stop), first_sec)
