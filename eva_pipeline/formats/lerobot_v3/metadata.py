"""LeRobot v3.0's episode and task tables."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import nullcontext, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.base.errors import FileError
from eva_pipeline.base.tables import open_parquet, to_column, write_table
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.format import EpisodeStatistics
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.statistics import Summary

REQUIRED_COLUMNS = ("episode_index", "length", "dataset_from_index", "dataset_to_index")
LOCATOR = re.compile(r"(data|videos|meta/episodes)[/_].*(_index|_timestamp)|dataset_(from|to)_index")
STATISTIC = re.compile(r"stats/(?P<feature>.+)/(?P<kind>min|max|mean|std|count|q\d\d)")
STATISTICS_AT_ONCE = 500
SHARD_COLUMNS = ["episode_index", "data/chunk_index", "data/file_index"]


def write_episodes(root: Path, rows: list[Row], summaries: EpisodeStatistics) -> None:
    """The columns are the union over all rows, so that a verdict that one row has is not lost."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: _column([row.get(name) for row in rows]) for name in names}
    for feature in dict.fromkeys(feature for own in summaries for feature in own):
        stated = [own[feature] for own in summaries if feature in own]
        is_stated = np.array([feature in own for own in summaries])
        for kind, values in Summary.stacked(stated).items():
            columns[f"stats/{feature}/{kind}"] = _lists(values, is_stated)
    table = pa.table(columns or {name: pa.array([], pa.int64()) for name in REQUIRED_COLUMNS})
    write_table(root / layout.fill(layout.V3_EPISODES_PATH, chunk_index=0, file_index=0), table)


def readable_tables(root: Path) -> list[str]:
    """The episode tables, less the last if it has no footer: LeRobot writes that only when it ends."""
    tables = layout.episode_tables(root)
    try:
        with open_parquet(root / tables[-1]) if len(tables) > 1 else nullcontext():
            return tables
    except FileError:
        return tables[:-1]


def read_episodes(root: Path, only: Collection[int] | None = None) -> tuple[list[Row], list[int]]:
    """The rows, without their statistics, and the indices of those that were left unread.

    With `only`, it reads the rows of the shards that hold those episodes: one is located by the others.
    """
    parts = []
    for table in readable_tables(root):
        with open_parquet(root / table) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            parts.append(file.read(names, use_threads=False))
    if only is None or not all(set(part.column_names) >= set(SHARD_COLUMNS) for part in parts):
        return [row for part in parts for row in part.to_pylist()], []
    places = [list(zip(*part.select(SHARD_COLUMNS).to_pydict().values(), strict=True)) for part in parts]
    shards = {(chunk, file) for own in places for index, chunk, file in own if index in only}
    rows, unread = [], []
    for part, own in zip(parts, places, strict=True):
        start = 0
        for is_wanted, group in groupby(own, lambda place: place[1:] in shards):
            indices = [index for index, _, _ in group]
            if is_wanted:
                rows += part.slice(start, len(indices)).to_pylist()
            else:
                unread += indices
            start += len(indices)
    return rows, unread


def own_fields(stored: Row) -> EpisodeRow:
    """A row without its locators, and without the nulls that it has for other rows' fields."""
    index = whole_number(stored.get("episode_index"))
    if index is None:
        raise FileError(
            Path(layout.V3_EPISODES), f"a row has the episode_index {stored.get('episode_index')!r}."
        )
    fields = {
        name: value for name, value in stored.items() if value is not None and not LOCATOR.fullmatch(name)
    }
    # As JSON has it, since that is how exports hold a row. A date, for one, becomes text.
    fields = json.loads(json.dumps(fields, default=str))
    return EpisodeRow(index, fields | {"episode_index": index, "length": whole_number(stored.get("length"))})


def read_statistics(root: Path, features: Collection[str] | None) -> Iterator[tuple[int, Row]]:
    for table in readable_tables(root):
        with open_parquet(root / table) as file:
            matches = filter(None, map(STATISTIC.fullmatch, file.schema_arrow.names))
            wanted = [match for match in matches if features is None or match["feature"] in features]
            columns = ["episode_index", *(match.string for match in wanted)]
            places = [match.groups() for match in wanted]
            for batch in file.iter_batches(STATISTICS_AT_ONCE, columns=columns, use_threads=False):
                # NumPy makes nested lists several times as quickly as Arrow.
                found = map(to_column, pa.table(batch).select(columns).columns)
                lists = (own if isinstance(own, list) else own.tolist() for own in found)
                for index, *cells in zip(*lists, strict=True):
                    stated: Row = defaultdict(dict)
                    for (feature, kind), cell in zip(places, cells, strict=True):
                        stated[feature][kind] = cell
                    yield int(index), dict(stated)


def findings(root: Path) -> Iterator[Finding]:
    for table in readable_tables(root):
        with open_parquet(root / table) as file:
            for column in REQUIRED_COLUMNS:
                if column not in file.schema_arrow.names:
                    yield Finding(Code.MISSING_EPISODE_COLUMN, table, f"there is no {column}")
    if (root / layout.V3_TASKS).exists():
        with open_parquet(root / layout.V3_TASKS) as file:
            described = (file.schema_arrow.metadata or {}).get(b"pandas", b"")
        if not re.search(rb'"index_columns":\s*\["', described):
            detail = "the task's text is not the table's pandas index"
            yield Finding(Code.TASKS_NOT_INDEXED, layout.V3_TASKS, detail)


def holds(cell: object, value: object) -> bool:
    """Whether a cell of the episode table has a field's value, as itself or as JSON text."""
    return _comparable(cell) == _comparable(value) or cell == _as_text(value)


def _lists(values: Array, is_stated: Array) -> pa.Array:
    """The rows of the values as nested lists, with a null between them wherever none is stated."""
    lists = pa.array(values.ravel())
    for width in reversed(values.shape[2:]):
        lists = pa.ListArray.from_arrays(np.arange(0, len(lists) + 1, width, dtype=np.int32), lists)
    starts = np.append(0, is_stated.cumsum()) * values.shape[1]
    return pa.ListArray.from_arrays(
        pa.array(starts.astype(np.int32), mask=np.append(~is_stated, False)), lists
    )


def _column(values: list[Any]) -> pa.Array:
    """The values in their own type. Where they share none that Parquet can hold, as JSON text."""
    with suppress(pa.ArrowException, OverflowError):
        column = pa.array(values)
        is_storable = "struct<>" not in str(column.type)
        # Arrow would take a text among lists for a list of its letters.
        if is_storable and holds(column.to_pylist(), values):
            return column
    # A property may be text in one episode and a number in another.
    is_plain = not any(isinstance(value, list | dict) for value in values)
    texts = [own if own is None or (is_plain and isinstance(own, str)) else _as_text(own) for own in values]
    return pa.array(texts, pa.string())


def _as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _comparable(value: object) -> object:
    """The value without the nulls that a struct gains from other rows' keys, and with NaN equal to itself."""
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    return value if value == value else "NaN"
