"""A TFRecord file of one `tf.train.Example`, without TensorFlow. Pictures pass through in pieces."""

import mmap
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import google_crc32c
import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import FileError

MAX_RECORD_BYTES = 2**31 - 1
"""Protobuf's limit."""
HEADER_BYTES, FOOTER_BYTES = 12, 4
BLOCK_BYTES = 2**20
# The field numbers of tf.train.Feature.
BYTES_LIST, FLOAT_LIST, INT64_LIST = 1, 2, 3
LENGTH_DELIMITED = 2

Values = Array | list[bytes]
"""Floats, integers or byte strings."""


@dataclass
class Spool:
    """Byte strings that wait in a file."""

    file: BinaryIO

    def append(self, value: bytes) -> None:
        self.file.write(_field(1, value))


def write_example(target: Path, features: dict[str, Values | Spool]) -> None:
    """A message's length stands before it, so the lengths are worked out from the inside."""
    parts: list[bytes | Spool] = []
    size_bytes = 0
    for key, values in features.items():
        kind, body = (BYTES_LIST, values) if isinstance(values, Spool) else _encoded(values)
        body_bytes = body.file.tell() if isinstance(body, Spool) else len(body)
        head = _tag(kind, body_bytes)
        head = _field(1, key.encode()) + _tag(2, len(head) + body_bytes) + head
        head = _tag(1, len(head) + body_bytes) + head
        parts += [head, body]
        size_bytes += len(head) + body_bytes
    head = _tag(1, size_bytes)
    length = struct.pack("<Q", len(head) + size_bytes)
    with target.open("wb") as file:
        file.write(length + _masked(google_crc32c.value(length)))
        crc = 0
        for block in _blocks([head, *parts]):
            file.write(block)
            crc = google_crc32c.extend(crc, block)
        file.write(_masked(crc))


@contextmanager
def open_example(path: Path) -> Iterator["Example"]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            yield Example(content)
    except (OSError, LookupError, ValueError) as error:
        raise FileError(path, f"not a readable RLDS episode ({error!r})") from error


class Example:
    def __init__(self, content: mmap.mmap) -> None:
        self._content, self._record = content, slice(HEADER_BYTES, len(content) - FOOTER_BYTES)
        self.lists: dict[str, tuple[int, slice]] = {}
        """By key, each list's kind and its place in the file."""
        [(_, features)] = self._fields(self._record)
        for _, entry in self._fields(features):
            (_, key), (_, feature) = self._fields(entry)
            [self.lists[content[key].decode()]] = self._fields(feature)

    def is_framed_right(self) -> bool:
        """Whether the file is one record, with both of its checksums true."""
        content, record, crc = self._content, self._record, 0
        length = struct.pack("<Q", record.stop - record.start)
        for start in range(record.start, record.stop, BLOCK_BYTES):
            crc = google_crc32c.extend(crc, content[start : min(start + BLOCK_BYTES, record.stop)])
        header = length + _masked(google_crc32c.value(length))
        return (content[:HEADER_BYTES], content[record.stop :]) == (header, _masked(crc))

    def count(self, key: str) -> int:
        return sum(1 for _ in self._fields(self.lists[key][1]))

    def strings(self, key: str, start: int = 0) -> Iterator[bytes]:
        return (self._content[span] for _, span in list(self._fields(self.lists[key][1]))[start:])

    def values(self, key: str) -> Values:
        kind, _ = self.lists[key]
        if kind == BYTES_LIST:
            return list(self.strings(key))
        packed = b"".join(self.strings(key))
        if kind == FLOAT_LIST:
            return np.frombuffer(packed, "<f4")
        numbers, position = [], 0
        while position < len(packed):
            number, position = _read_varint(packed, position)
            numbers.append(number)
        return np.array(numbers, np.uint64).view(np.int64)

    def _fields(self, message: slice) -> Iterator[tuple[int, slice]]:
        position = message.start
        while position < message.stop:
            tag, position = _read_varint(self._content, position)
            size, start = _read_varint(self._content, position)
            if tag & 7 != LENGTH_DELIMITED or (position := start + size) > message.stop:
                raise ValueError("it is no tf.train.Example")
            yield tag >> 3, slice(start, position)


def _encoded(values: Values) -> tuple[int, bytes]:
    if isinstance(values, list):
        return BYTES_LIST, b"".join(_field(1, value) for value in values)
    if values.dtype.kind == "f":
        return FLOAT_LIST, _field(1, values.astype("<f4").tobytes())
    numbers = values.astype(np.int64).ravel().view(np.uint64).tolist()
    return INT64_LIST, _field(1, b"".join(map(_varint, numbers)))


def _blocks(parts: Iterable[bytes | Spool]) -> Iterator[bytes]:
    for part in parts:
        if isinstance(part, bytes):
            yield part
            continue
        part.file.seek(0)
        while block := part.file.read(BLOCK_BYTES):
            yield block


def _field(number: int, content: bytes) -> bytes:
    return _tag(number, len(content)) + content


def _tag(number: int, size_bytes: int) -> bytes:
    return _varint(number << 3 | LENGTH_DELIMITED) + _varint(size_bytes)


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _read_varint(content: bytes | mmap.mmap, position: int) -> tuple[int, int]:
    """The number, and the position after it."""
    number = 0
    for shift in range(0, 70, 7):
        byte, position = content[position], position + 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number % 2**64, position
    raise ValueError("a number has over 64 bits")


def _masked(crc: int) -> bytes:
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
