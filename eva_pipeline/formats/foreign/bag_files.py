"""The messages in a bag's file, from its start on and with no use of its index, which a crash leaves out."""

import bz2
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import ExitStack, closing
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

import lz4.frame
import zstandard
from isal.isal_zlib import crc32
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Schema
from mcap.writer import MCAP0_MAGIC
from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_bytes, read_uint32
from rosbags.typesys.msg import normalize_msgtype

from eva_pipeline.base.errors import FileError

ROS1_MAGIC, SQLITE_MAGIC, ZSTD_MAGIC = b"#ROSBAG V2.0\n", b"SQLite format 3\0", b"\x28\xb5\x2f\xfd"
RECORD, MESSAGE, CHUNK = struct.Struct("<BQ"), struct.Struct("<HIQQ"), struct.Struct("<QQQII")
# A damaged length must not be taken for an order to fill the memory.
MAX_RECORD_BYTES = 2**30
MAX_OPEN_CHUNK_BYTES = 2**27
DAMAGE = (
    *(EOFError, LookupError, ValueError, RuntimeError, OSError, struct.error),
    *(McapError, ReaderError, sqlite3.DatabaseError, zstandard.ZstdError),
)


class Topic(NamedTuple):
    name: str
    kind: str
    """The type of its messages."""
    encoding: str
    definition: str
    """Empty in older ROS 2 bags."""


class Message(NamedTuple):
    topic: Topic
    time_ns: int
    """When the bag got it."""
    data: bytes


class TruncatedFile(FileError):
    """The file ends early or is damaged. The messages before that are sound."""


def read_messages(path: Path, only: str | None = None) -> Iterator[Message]:
    """Of every topic, or of one."""
    with ExitStack() as stack:
        stream: BinaryIO = stack.enter_context(path.open("rb"))
        try:
            if path.suffix == ".zstd":
                stream = stack.enter_context(zstandard.open(stream))
            for message in _by_magic(path, stream, only):
                if only in (None, message.topic.name):
                    is_packed = message.data.startswith(ZSTD_MAGIC) and message.topic.encoding == "cdr"
                    yield message._replace(data=_inflated("zstd", message.data)) if is_packed else message
        except DAMAGE as error:
            cause = f"it is cut off or damaged ({error})" if str(error) else "it is cut off"
            raise TruncatedFile(path, cause) from error


def _by_magic(path: Path, stream: BinaryIO, only: str | None) -> Iterator[Message]:
    head = stream.read(len(MCAP0_MAGIC))
    if head == MCAP0_MAGIC:
        return _mcap(stream)
    if (head := head + stream.read(len(ROS1_MAGIC) - len(head))) == ROS1_MAGIC:
        return _ros1(stream)
    if (head := head + stream.read(len(SQLITE_MAGIC) - len(head))) == SQLITE_MAGIC:
        return _sqlite(path, stream, only)
    raise TruncatedFile(path, "it is neither MCAP, SQLite nor a ROS 1 bag")


def _topic(name: str, kind: str, encoding: str, definition: str) -> Topic:
    return Topic(
        f"/{name.strip('/')}", normalize_msgtype(kind) if "/" in kind else kind, encoding, definition
    )


def _inflated(compression: str, data: bytes) -> bytes:
    """As much as there is of it."""
    match compression:
        case "" | "none":
            return data
        case "zstd":
            return zstandard.ZstdDecompressor().decompressobj().decompress(data)
        case "lz4":
            return bytes(lz4.frame.LZ4FrameDecompressor().decompress(data))
        case "bz2":
            return bz2.BZ2Decompressor().decompress(data)
    raise ValueError(f"the compression {compression!r} is unknown")


def _mcap(stream: BinaryIO) -> Iterator[Message]:
    schemas, topics = dict[int, Schema](), dict[int, Topic]()
    for opcode, content in _mcap_records(stream):
        if opcode == Opcode.MESSAGE:
            channel, _, time_ns, _ = MESSAGE.unpack_from(content)
            yield Message(topics[channel], time_ns, content[MESSAGE.size :])
        elif opcode == Opcode.SCHEMA:
            schema = Schema.read(ReadDataStream(BytesIO(content)))
            schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            own = Channel.read(ReadDataStream(BytesIO(content)))
            known = schemas.get(own.schema_id) or Schema(id=0, name="", encoding="", data=b"")
            definition = known.data.decode(errors="replace")
            topics[own.id] = _topic(own.topic, known.name, own.message_encoding, definition)
        elif opcode == Opcode.DATA_END:
            return
    raise EOFError


def _mcap_records(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """With those of a chunk in its place. `mcap`'s own reader gives nothing of a chunk that is cut off."""
    while len(prefix := stream.read(RECORD.size)) == RECORD.size:
        opcode, size = RECORD.unpack(prefix)
        content = stream.read(min(size, MAX_RECORD_BYTES))
        if opcode == Opcode.CHUNK and len(content) >= CHUNK.size:
            *_, crc, name_size = CHUNK.unpack_from(content)
            end = CHUNK.size + name_size
            records = _inflated(content[CHUNK.size : end].decode(), content[end + 8 :])
            if crc and len(content) == size and crc32(records) != crc:
                raise ValueError("a chunk fails its checksum")
            yield from _mcap_records(BytesIO(records))
        if len(content) < size or not opcode:
            raise EOFError
        yield opcode, content


def _ros1(stream: BinaryIO) -> Iterator[Message]:
    topics = dict[int, Topic]()
    index_at = Header.read(stream, RecordType.BAGHEADER).get_uint64("index_pos")
    read_bytes(stream, read_uint32(stream))
    for header, content in _ros1_records(stream, index_at or None):
        if header.get_uint8("op") == RecordType.MSGDATA:
            yield Message(topics[header.get_uint32("conn")], header.get_time("time"), content)
        elif header.get_uint8("op") == RecordType.CONNECTION:
            about = Header.read(BytesIO(struct.pack("<I", len(content)) + content))
            kind, definition = about.get_string("type"), about.get_string("message_definition")
            topics[header.get_uint32("conn")] = _topic(header.get_string("topic"), kind, "ros1", definition)


def _ros1_records(stream: BinaryIO, end: int | None) -> Iterator[tuple[Header, bytes]]:
    """With those of a chunk in its place. A bag that was never closed has no `end`."""
    while stream.tell() != end:
        try:
            header, size = Header.read(stream), read_uint32(stream)
        except ReaderError:
            raise EOFError from None
        is_chunk = header.get_uint8("op") == RecordType.CHUNK
        # A chunk gets its size only when it is closed.
        is_open = is_chunk and not size and end is None
        content = stream.read(MAX_OPEN_CHUNK_BYTES if is_open else min(size, MAX_RECORD_BYTES))
        if is_chunk:
            records = _inflated(header.get_string("compression"), content)
            yield from _ros1_records(BytesIO(records), len(records))
        if len(content) < size:
            raise EOFError
        yield header, content


def _sqlite(path: Path, stream: BinaryIO, only: str | None) -> Iterator[Message]:
    log = path.with_name(f"{path.name}-wal")
    has_log = log.is_file() and log.stat().st_size > 0
    with ExitStack() as stack:
        address = f"{path.absolute().as_uri()}?immutable=1"
        if has_log or path.suffix == ".zstd":  # To read its log, SQLite writes. So that is done to a copy.
            copy = Path(stack.enter_context(TemporaryDirectory()), "bag.db3")
            with copy.open("wb") as file:
                file.write(SQLITE_MAGIC)
                shutil.copyfileobj(stream, file)
            if has_log:
                shutil.copyfile(log, f"{copy}-wal")
            address = copy.as_uri()
        database = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        database.execute("PRAGMA writable_schema = ON")  # Or it refuses a file that is shorter than it says.
        yield from _rows(database, only)
    if has_log:
        raise EOFError("it was never closed")


def _rows(database: sqlite3.Connection, only: str | None) -> Iterator[Message]:
    definitions = {}
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
        definitions = dict(
            database.execute("SELECT topic_type, encoded_message_definition FROM message_definitions")
        )
    listed = database.execute("SELECT id, name, type, serialization_format FROM topics")
    topics = {
        number: _topic(name, kind, encoding, definitions.get(kind, ""))
        for number, name, kind, encoding in listed
    }
    wanted = ", ".join(str(int(number)) for number, topic in topics.items() if only in (None, topic.name))
    # Every row is gone through, so that reading one topic gets as far into a damaged file as reading all.
    query = f"SELECT topic_id, timestamp, CASE WHEN topic_id IN ({wanted}) THEN data END FROM messages"
    before = None
    for number, time_ns, data in database.execute(f"{query} ORDER BY id"):
        # The last page of a file that is cut off reads as zeros, so a message counts once the next is read.
        if before:
            yield before
        before = Message(topics[number], time_ns, data or b"")
    if before:
        yield before
