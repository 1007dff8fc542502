"""A table's columns as protobuf messages, one a frame, with a field for each named channel."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from eva_pipeline.base.arrays import pack, unpack
from eva_pipeline.base.documents import Row
from eva_pipeline.base.tables import Column
from eva_pipeline.model.roles import channel_names, distinct

PACKAGE = "eva"
TEXT, PACKED = "text", "msgpack"
Field = descriptor_pb2.FieldDescriptorProto
FIELD_TYPES = {"b": Field.TYPE_BOOL, "u": Field.TYPE_UINT64, "i": Field.TYPE_INT64, "M": Field.TYPE_INT64}


class Part(NamedTuple):
    """One column of a message."""

    column: str
    dtype: str
    """NumPy's, or `TEXT`, or `PACKED` for values that protobuf has no type for."""
    shape: Sequence[int]
    fields: int
    """How many it takes. With one for several values, that field is repeated."""

    @property
    def is_repeated(self) -> bool:
        return self.fields != math.prod(self.shape)


class ColumnMessages:
    """A message type for some columns. Alone, a column without names is the field `value` or `values`."""

    def __init__(self, name: str, columns: dict[str, Column], features: dict[str, Row]) -> None:
        self._columns, self.parts, labels = columns, list[Part](), list[str]()
        for key, column in columns.items():
            dtype, shape = _form(column)
            size, names = math.prod(shape), channel_names(features.get(key, {})) or []
            if dtype in (TEXT, PACKED) or not size or len(names) != size or len(columns) > 1:
                names = [key if len(columns) > 1 else "value" if size == 1 else "values"]
            self.parts.append(Part(key, dtype, shape, len(names)))
            labels += names
        self._fields = distinct(_identifier(label, position) for position, label in enumerate(labels))
        self.message_class = _message_class(name, self.parts, self._fields)

    @property
    def description(self) -> str:
        """What `ColumnReader` needs besides the messages."""
        return json.dumps(self.parts, separators=(",", ":"))

    def __iter__(self) -> Iterator[bytes]:
        columns = (_field_values(part, self._columns[part.column]) for part in self.parts)
        for row in zip(*columns, strict=True):
            values = (value for own in row for value in own)
            yield self.message_class(**dict(zip(self._fields, values, strict=True))).SerializeToString()


class ColumnReader:
    """Gathers the messages of one type into their columns again."""

    def __init__(self, description: str) -> None:
        self._parts = [Part(*part) for part in json.loads(description)]
        self._rows: dict[str, list[Any]] = {part.column: [] for part in self._parts}

    def add(self, message: Message) -> None:
        fields = (field.name for field in cast(Descriptor, message.DESCRIPTOR).fields)
        for part in self._parts:
            names = list(islice(fields, part.fields))
            row: Any = [getattr(message, name) for name in names]
            if part.dtype == TEXT:
                row = row[0] if message.HasField(names[0]) else None
            elif part.dtype == PACKED:
                row = unpack(row[0])
            else:
                row = np.array(row, _plain(part.dtype)).tobytes()
            self._rows[part.column].append(row)

    def columns(self) -> dict[str, Column]:
        columns: dict[str, Column] = dict(self._rows)
        for part in (part for part in self._parts if part.dtype not in (TEXT, PACKED)):
            rows = self._rows[part.column]
            columns[part.column] = np.frombuffer(b"".join(rows), part.dtype).reshape(len(rows), *part.shape)
        return columns


def _form(column: Column) -> tuple[str, Sequence[int]]:
    if isinstance(column, np.ndarray):
        return column.dtype.name, column.shape[1:]
    return TEXT if all(isinstance(value, str | None) for value in column) else PACKED, ()


def _plain(dtype: str) -> str:
    return "int64" if np.dtype(dtype).kind == "M" else dtype


def _field_values(part: Part, column: Column) -> Iterator[list[Any]]:
    if not isinstance(column, np.ndarray):
        return ([value if part.dtype == TEXT else pack(value)] for value in column)
    rows = column.astype(_plain(part.dtype), copy=False).reshape(len(column), math.prod(part.shape))
    return ([row.tolist()] if part.is_repeated else row.tolist() for row in rows)


def _identifier(label: str, position: int) -> str:
    """In lower case, it can be no method of a message."""
    name = re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_")
    return name if name[:1].isalpha() else f"channel_{name or position}"


def _field_type(dtype: str) -> "Field.Type.ValueType":
    if dtype in (TEXT, PACKED):
        return Field.TYPE_STRING if dtype == TEXT else Field.TYPE_BYTES
    floating = Field.TYPE_DOUBLE if np.dtype(dtype).itemsize == 8 else Field.TYPE_FLOAT
    return FIELD_TYPES.get(np.dtype(dtype).kind, floating)


def _message_class(name: str, parts: list[Part], fields: list[str]) -> type[Message]:
    """It is proto2, which writes a zero like any other value."""
    file = descriptor_pb2.FileDescriptorProto(name=f"{PACKAGE}/{name}.proto", package=PACKAGE)
    message = file.message_type.add(name=name)
    owners = (part for part in parts for _ in range(part.fields))
    for number, (field, part) in enumerate(zip(fields, owners, strict=True), start=1):
        label = Field.LABEL_REPEATED if part.is_repeated else Field.LABEL_OPTIONAL
        added = message.field.add(
            name=field, json_name=field, number=number, type=_field_type(part.dtype), label=label
        )
        if part.is_repeated:
            added.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{PACKAGE}.{name}"))
