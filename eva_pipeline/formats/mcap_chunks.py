"""An indexed MCAP file with one message in each chunk.

`mcap.writer.Writer` copies a picture six times on its way to the disk, and can neither take a chunk
that is already compressed nor read a message's header without the rest of it. The records here are
the library's own, and its reader is what reads these files back.
"""

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import BinaryIO, NamedTuple

import lz4.frame
from isal.isal_zlib import crc32
from mcap import records
from mcap.data_stream import ReadDataStream, RecordBuilder
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

RECORD_PREFIX = struct.Struct("<BQ")
MESSAGE_PREFIX = struct.Struct("<BQHIQQ")
CRC_BYTES = 4
# A chunk's own fields and its first LZ4 block, which is 64 KiB at most.
HEAD_BYTES = 65 * 2**10


class Stamp(NamedTuple):
    """A message without its payload."""

    channel: int
    sequence: int
    log_time: int
    publish_time: int


class ChunkWriter:
    def __init__(
        self, file: BinaryIO, header: records.Header, schema: records.Schema, channels: list[records.Channel]
    ) -> None:
        self._file, self._schema, self._channels = file, schema, channels
        self._indexes: list[records.ChunkIndex] = []
        file.write(MCAP0_MAGIC + _encoded([header, schema, *channels]))

    def add(self, channel: int, chunk: records.Chunk) -> None:
        start, time = self._file.tell(), chunk.message_start_time
        chunk_length = self._file.write(_encoded([chunk]))
        index_length = self._file.write(_encoded([records.MessageIndex(channel, [(time, 0)])]))
        self._indexes.append(
            records.ChunkIndex(
                chunk_length=chunk_length,
                chunk_start_offset=start,
                compression=chunk.compression,
                compressed_size=len(chunk.data),
                message_start_time=time,
                message_end_time=time,
                message_index_length=index_length,
                message_index_offsets={channel: start + chunk_length},
                uncompressed_size=chunk.uncompressed_size,
            )
        )

    def finish(self) -> None:
        self._file.write(_encoded([records.DataEnd(data_section_crc=0)]))
        start, summary, offsets = self._file.tell(), b"", []
        groups: dict[Opcode, Sequence[records.McapRecord]] = {
            Opcode.SCHEMA: [self._schema],
            Opcode.CHANNEL: self._channels,
            Opcode.STATISTICS: [self._statistics()],
            Opcode.CHUNK_INDEX: self._indexes,
        }
        for opcode, members in groups.items():
            group = _encoded(members)
            offsets.append(records.SummaryOffset(opcode, start + len(summary), len(group)))
            summary += group
        footer = records.Footer(start, summary_offset_start=start + len(summary), summary_crc=0)
        covered = summary + _encoded([*offsets, footer])[:-CRC_BYTES]
        self._file.write(covered + crc32(covered).to_bytes(CRC_BYTES, "little") + MCAP0_MAGIC)

    def _statistics(self) -> records.Statistics:
        return records.Statistics(
            attachment_count=0,
            channel_count=len(self._channels),
            channel_message_counts=Counter(c for index in self._indexes for c in index.message_index_offsets),
            chunk_count=len(self._indexes),
            message_count=len(self._indexes),
            message_start_time=self._indexes[0].message_start_time,
            message_end_time=self._indexes[-1].message_end_time,
            metadata_count=0,
            schema_count=1,
        )


def to_chunk(stamp: Stamp, payload: bytes, *, compress: bool) -> records.Chunk:
    length = MESSAGE_PREFIX.size - RECORD_PREFIX.size + len(payload)
    message = MESSAGE_PREFIX.pack(Opcode.MESSAGE, length, *stamp) + payload
    return records.Chunk(
        compression="lz4" if compress else "",
        data=lz4.frame.compress(message, block_linked=False) if compress else message,
        message_start_time=stamp.log_time,
        message_end_time=stamp.log_time,
        uncompressed_crc=crc32(message),
        uncompressed_size=len(message),
    )


def read_chunks(file: BinaryIO, indexes: Sequence[records.ChunkIndex]) -> Iterator[records.Chunk]:
    for index in indexes:
        file.seek(index.chunk_start_offset + RECORD_PREFIX.size)
        yield records.Chunk.read(ReadDataStream(file))


def read_stamp(file: BinaryIO, index: records.ChunkIndex) -> Stamp | None:
    """The stamp of the chunk's message, or None if it holds anything but one message."""
    file.seek(index.chunk_start_offset + RECORD_PREFIX.size)
    chunk = records.Chunk.read(ReadDataStream(BytesIO(file.read(HEAD_BYTES))))  # Its data is cut short.
    head = chunk.data
    if chunk.compression:
        head = lz4.frame.LZ4FrameDecompressor().decompress(chunk.data, max_length=MESSAGE_PREFIX.size)
    opcode, length, *stamp = MESSAGE_PREFIX.unpack_from(head)
    is_alone = opcode == Opcode.MESSAGE and RECORD_PREFIX.size + length == chunk.uncompressed_size
    return Stamp(*stamp) if is_alone else None


def _encoded(members: Sequence[records.McapRecord]) -> bytes:
    builder = RecordBuilder()
    for member in members:
        member.write(builder)
    encoded: bytes = builder.end()  # type: ignore[no-untyped-call]
    return encoded
