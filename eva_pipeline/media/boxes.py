"""The boxes that an MP4 file is made of: each is its size, its four-letter name and its content."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from eva_pipeline.base.arrays import Array

Boxes = dict[bytes, bytes]
"""Their contents by name, in order."""

HEADER = struct.Struct(">I4s")
LARGE = 1
"""As a size, it says that the real one follows in eight bytes."""


def box(name: bytes, content: bytes) -> bytes:
    return HEADER.pack(HEADER.size + len(content), name) + content


def packed(boxes: Boxes) -> bytes:
    return b"".join(box(name, content) for name, content in boxes.items())


def unpacked(content: bytes) -> Boxes:
    """A ValueError unless they fill the content exactly, and each name occurs once."""
    boxes, at = {}, 0
    while at < len(content):
        size, name = HEADER.unpack_from(content, at)
        if not HEADER.size <= size <= len(content) - at or name in boxes:
            raise ValueError(f"the box {name!r} does not fit")
        boxes[name] = content[at + HEADER.size : at + size]
        at += size
    return boxes


def outermost(file: BinaryIO, size_bytes: int) -> Iterator[tuple[bytes, range]]:
    """Each box of a file, with the place of its content."""
    at = 0
    while at < size_bytes:
        file.seek(at)
        size, name = HEADER.unpack(file.read(HEADER.size))
        size, skip = (int.from_bytes(file.read(8)), 2 * HEADER.size) if size == LARGE else (size, HEADER.size)
        if not skip <= size <= size_bytes - at:
            raise ValueError(f"the box {name!r} does not fit")
        yield name, range(at + skip, at + size)
        at += size


def read_table(content: bytes, columns: int, dtype: str = ">u4") -> Array:
    """The columns of a box that holds a version, a number of rows, and the rows."""
    rows = int.from_bytes(content[4:8])
    return np.frombuffer(content, dtype, offset=8).reshape(rows, columns).T.astype(np.int64)


def table(*columns: Array | list[int], dtype: str = ">u4") -> bytes:
    return struct.pack(">II", 0, len(columns[0])) + np.column_stack(columns).astype(dtype).tobytes()
