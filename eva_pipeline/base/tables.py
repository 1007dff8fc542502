"""Frame tables: Parquet files, and their columns as NumPy arrays."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.types import is_boolean, is_floating, is_integer, is_timestamp

from eva_pipeline.base.arrays import Array, pack
from eva_pipeline.base.batch import remembered
from eva_pipeline.base.errors import DatasetError, FileError, MissingFile

Column = Array | list[Any]
"""An array with frames on axis 0. Text, bytes, and ragged or incomplete columns are lists."""

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
TEXTS = (pa.string(), pa.large_string())


@contextmanager
def open_parquet(path: Path, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    try:
        # Given a path, Arrow first works out its file system, which takes half as long as reading an episode.
        with pa.OSFile(str(path)) as stream:
            yield pq.ParquetFile(stream, metadata=footer, page_checksum_verification=True, pre_buffer=False)
    except FileNotFoundError:
        raise MissingFile(path) from None
    except MemoryError:
        raise  # It says nothing about the file.
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise FileError(path, f"not a readable Parquet file ({str(error).strip()})") from error


def read_table(path: Path) -> pa.Table:
    with open_parquet(path) as file:
        return file.read(use_threads=False)


def read_row_range(path: Path, rows: range) -> pa.Table:
    """Those of the rows that the file has. A batch keeps its footer, and a row group with other rows."""
    footer, bounds = remembered(("footer", path.parent), partial(_footer, path), version=path)
    groups = range(bisect_right(bounds, rows.start) - 1, min(bisect_left(bounds, rows.stop), len(bounds) - 1))
    read = partial(_row_groups, path, footer, groups)
    is_shared = bounds[groups.stop] - bounds[groups.start] > len(rows)
    table = remembered("row groups", read, version=(path, groups)) if is_shared else read()
    return table.slice(rows.start - bounds[groups.start], len(rows))


def write_table(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with table_writer(path, table.schema) as writer:
        writer.write_table(table)


def table_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Measurements seldom repeat, so a dictionary of them only makes the file larger and slower to write."""
    # Categories, at any depth, keep their order and their codes only as a dictionary.
    has_categories = any("dictionary<" in str(field.type) for field in schema)
    texts = [field.name for field in schema if field.type in TEXTS]
    # Readers skip row groups by the range of a number, such as `episode_index`, but never by a list's.
    scalars = [field.name for field in schema if not isinstance(field.type, LISTS)]
    return pq.ParquetWriter(path, schema, use_dictionary=has_categories or texts, write_statistics=scalars)


def to_column(values: pa.ChunkedArray) -> Column:
    """The values in their stored type."""
    array = _to_array(values)
    return values.to_pylist() if array is None else array


def to_columns(table: pa.Table, *, without: list[str]) -> dict[str, Column]:
    named = zip(table.schema.names, table.columns, strict=True)
    return {name: to_column(values) for name, values in named if name not in without}


def to_numbers(column: Column) -> Array | None:
    """The column as float64, with NaN for a missing value, if it holds numbers of one shape."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64, copy=False) if column.dtype.kind in "biuf" else None
    if all(value is None or isinstance(value, int | float) for value in column):
        return np.array(column, np.float64)
    return None


def one_number_a_row(column: Column) -> Array | None:
    """The column as a float64 vector, if that is what it holds."""
    numbers = to_numbers(column)
    return None if numbers is None or numbers.size != len(column) else numbers.reshape(-1)


def to_arrow(column: Column) -> pa.Array:
    if not isinstance(column, np.ndarray):
        return pa.array(column)
    values = pa.array(column.ravel())
    for width in reversed(column.shape[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, width)
    return values


def same_column(first: Column, second: Column) -> bool:
    """Whether two columns are equal bit for bit, in type as in value. NaN equals NaN."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return (first.dtype, first.shape) == (second.dtype, second.shape) and (
            first.tobytes() == second.tobytes()
        )
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return False
    return first == second or pack(first) == pack(second)


def with_values(table: pa.Table, name: str, values: Array) -> pa.Table:
    """The table with one number a row in a column, stored as the column was."""
    position = table.schema.get_field_index(name)
    field = table.schema.field(position)
    try:
        if isinstance(field.type, LISTS):
            column = pa.array(values.reshape(-1, 1).tolist(), field.type)
        elif (column := pa.array(values)).type != field.type:  # Casting loads a large library.
            column = column.cast(field.type, safe=not is_floating(field.type))
    except pa.ArrowInvalid as error:
        raise DatasetError(f"the column {name} is stored as {field.type}, which is too narrow") from error
    return table.set_column(position, field, column)


def with_lists(table: pa.Table, name: str, values: list[Any]) -> pa.Table:
    """The table with other lists or structures in a column, stored as the column was."""
    position = table.schema.get_field_index(name)
    field = table.schema.field(position)
    return table.set_column(position, field, pa.array(values, _storage_type(field.type)).cast(field.type))


def for_old_readers(table: pa.Table) -> pa.Table:
    """The table with `huggingface` metadata that `datasets` 3.6 loads: it has Sequence, but no List."""
    metadata = table.schema.metadata or {}
    if b'"List"' not in metadata.get(b"huggingface", b""):
        return table
    features = json.loads(
        metadata[b"huggingface"],
        object_hook=lambda item: item | {"_type": "Sequence"} if item.get("_type") == "List" else item,
    )
    return table.replace_schema_metadata(metadata | {b"huggingface": json.dumps(features).encode()})


def _storage_type(kind: pa.DataType) -> pa.DataType:
    """Arrow cannot make an extension type, such as JSON, from Python's values inside a list."""
    if isinstance(kind, pa.BaseExtensionType):
        return kind.storage_type
    if isinstance(kind, pa.StructType):
        return pa.struct([field.with_type(_storage_type(field.type)) for field in kind])
    return pa.list_(_storage_type(kind.value_type)) if isinstance(kind, LISTS) else kind


def _footer(path: Path) -> tuple[pq.FileMetaData, list[int]]:
    """A file's footer, and the rows at which its row groups begin and end."""
    with open_parquet(path) as file:
        sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
        return file.metadata, [0, *accumulate(sizes)]


def _row_groups(path: Path, footer: pq.FileMetaData, groups: range) -> pa.Table:
    with open_parquet(path, footer) as file:
        return file.read_row_groups(groups, use_threads=False)


def _to_array(values: pa.ChunkedArray) -> Array | None:
    kind = values.type.storage_type if isinstance(values.type, pa.BaseExtensionType) else values.type
    while isinstance(kind, LISTS):
        kind = kind.value_type
    if not (is_floating(kind) or is_integer(kind) or is_boolean(kind) or is_timestamp(kind)):
        return None
    flat = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if isinstance(flat, pa.ExtensionArray):
        flat = flat.storage
    shape = [len(flat)]
    while isinstance(flat.type, LISTS):
        if flat.null_count:
            return None
        if isinstance(flat.type, pa.FixedSizeListType):
            start, width = flat.offset * flat.type.list_size, flat.type.list_size
        else:
            offsets = flat.offsets.to_numpy()
            widths = np.diff(offsets)
            if not widths.size or (widths != widths[0]).any():
                return None
            start, width = int(offsets[0]), int(widths[0])
        shape.append(width)
        flat = flat.values.slice(start, len(flat) * width)
    array: Array | None = None if flat.null_count else flat.to_numpy(zero_copy_only=False).reshape(shape)
    return array
