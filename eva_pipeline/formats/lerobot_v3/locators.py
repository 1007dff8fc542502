"""Where in its shards each episode of a v3.0 dataset lies. It relies on no more than LeRobot does."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple, TypeGuard

from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.tables import open_parquet
from eva_pipeline.formats.lerobot_v3.survey import survey, video_files
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.info import Info


class Span(NamedTuple):
    file: str
    start_sec: float
    end_sec: float
    """As stated. LeRobot does not read it: it takes a frame for each row."""


@dataclass(frozen=True)
class Locator:
    file: str
    indices: range
    """Its rows in the whole dataset, as stated."""
    rows: range
    """Its rows in that file."""
    videos: dict[str, Span]
    is_as_stated: bool = True


def locate(root: Path, info: Info, rows: list[Row]) -> list[Locator]:
    stated = _stated(root, info, rows)
    is_crowded = any(overlaps(dict(enumerate(stated)), info.fps))
    if not is_crowded and _fits_the_shards(root, stated):
        return stated
    found, locators = survey(root), []
    for row, locator in zip(rows, stated, strict=True):
        if stored := found.get(int(row["episode_index"])):
            spans = {
                camera: _shifted(span, stored.first_sec, len(stored.rows), info.fps, is_crowded)
                for camera, span in locator.videos.items()
            }
            real = replace(locator, file=stored.file, rows=stored.rows, videos=spans)
            locator = replace(real, is_as_stated=real == locator)
        locators.append(locator)
    return locators


def overlaps(locators: dict[int, Locator], fps: float) -> Iterator[Finding]:
    """Episodes that would be given the same pictures."""
    claims = by_key(
        (span.file, (span.start_sec, span.start_sec + (len(locator.rows) - 0.5) / fps, index))
        for index, locator in locators.items()
        for span in locator.videos.values()
    )
    for place, own in claims.items():
        for (_, end, first), (start, _, second) in pairwise(sorted(own)):
            if start < end:
                yield Finding(Code.RANGE_OVERLAP, place, "their ranges overlap", (first, second))


def _stated(root: Path, info: Info, rows: list[Row]) -> list[Locator]:
    files = [_shard(info, row, "data_path", "data") or layout.V3_EPISODES for row in rows]
    ranges = [
        range(_number(row, "dataset_from_index") or 0, _number(row, "dataset_to_index") or 0) for row in rows
    ]
    by_file = by_key(zip(files, ranges, strict=True))
    first = {file: min(indices.start for indices in own) for file, own in by_file.items()}
    return [
        Locator(file, own, range(own.start - first[file], own.stop - first[file]), _spans(root, info, row))
        for row, file, own in zip(rows, files, ranges, strict=True)
    ]


def _fits_the_shards(root: Path, locators: list[Locator]) -> bool:
    """Whether each shard has just the rows that are claimed of it, and its times start at 0."""
    claimed, ends = Counter[str](), Counter[str]()
    for locator in locators:
        if locator.rows.start != ends[locator.file]:
            return False
        claimed[locator.file] += len(locator.rows)
        ends[locator.file] = locator.rows.stop
    try:
        return all(_shard_head(root / file) == (count, 0) for file, count in claimed.items())
    except DatasetError:
        return False


def _shard_head(path: Path) -> tuple[int, object]:
    """Its number of rows, and the least time in its first row group."""
    with open_parquet(path) as file:
        footer = file.metadata
        # Not by `file.schema`, which ties the footer's megabytes into a cycle.
        columns = map(footer.row_group(0).column, range(footer.num_columns)) if footer.num_row_groups else ()
        statistics = next((each.statistics for each in columns if each.path_in_schema == "timestamp"), None)
        return footer.num_rows, statistics.min if statistics else 0


def _shifted(span: Span, first_sec: float, length: int, fps: float, is_crowded: bool) -> Span:
    """LeRobot adds `timestamp` to the span's start. Some writers count on that, and others do not."""
    start_sec = span.start_sec + first_sec
    has_room = start_sec + (length - 0.5) / fps < span.end_sec
    return span._replace(start_sec=start_sec) if first_sec > 0.5 / fps and (has_room or is_crowded) else span


def _spans(root: Path, info: Info, row: Row) -> dict[str, Span]:
    spans = {}
    for camera in info.video_keys:
        start_sec, end_sec = (row.get(f"videos/{camera}/{end}_timestamp") for end in ("from", "to"))
        if _is_time(start_sec):
            stated = _shard(info, row, "video_path", f"videos/{camera}", camera)
            if file := stated or _only_shard(root, info, camera):
                spans[camera] = Span(file, start_sec, end_sec if _is_time(end_sec) else start_sec)
    return spans


def _only_shard(root: Path, info: Info, camera: str) -> str | None:
    files = [file for _, file in islice(video_files(root, info, camera), 2)]
    return files[0] if len(files) == 1 else None


def _shard(info: Info, row: Row, template: str, prefix: str, camera: str = "") -> str | None:
    chunk, file = (_number(row, f"{prefix}/{name}") for name in ("chunk_index", "file_index"))
    if chunk is None or file is None:
        return None
    return layout.fill(info.template(template), video_key=camera, chunk_index=chunk, file_index=file)


def _number(row: Row, name: str) -> int | None:
    """Some writers put `_` for the `/` of a column's name."""
    return whole_number(row.get(name, row.get(name.replace("/", "_"))))


def _is_time(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and 0 <= value < 1e9
