"""Reads the index of a plain MP4, which gives the place and time of every packet at once.

Taking packets from FFmpeg one by one costs several times as much. But FFmpeg has rules of its own for
edit lists, fragments, sound and damage, so a file with any of those is left to it.
"""

import math
import os
import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.batch import remembered
from eva_pipeline.base.fingerprint import stamp
from eva_pipeline.media.boxes import Boxes, box, outermost, packed, read_table, unpacked

CODECS = {b"avc1", b"hvc1", b"hev1", b"av01", b"vp09"}
TABLES = {b"stsd", b"stts", b"ctts", b"stss", b"stsc", b"stsz", b"stco", b"co64", b"sdtp"}
IN_THIS_FILE = box(b"dref", struct.pack(">II", 0, 1) + box(b"url ", struct.pack(">I", 1)))
VIDEO_ENTRY_BYTES = 78
MAX_INDEX_BYTES = 2**28
MAX_TICKS = 2**28
NORMAL_SPEED = 1 << 16
UPRIGHT = struct.pack(">9I", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)


@dataclass(frozen=True)
class Header:
    """All that an MP4 says of its video, the packets aside."""

    description: bytes
    """The codec, its parameters, and the colour tags."""
    display: bytes
    """The rotation, the width and the height."""

    @property
    def rotation_degrees(self) -> float:
        """Anticlockwise."""
        cosine, sine = struct.unpack(">2i", self.display[:8])
        return -math.degrees(math.atan2(sine, cosine))


@dataclass(frozen=True)
class Index:
    """Each array has a value for each packet, in the order of decoding."""

    header: Header
    ticks_per_second: int
    offsets: Array
    sizes: Array
    times: Array
    is_key: Array
    delay: int
    """How many frames the first packet is decoded before it is shown."""


@dataclass(frozen=True)
class Movie:
    """A plain MP4, as far as that shows without going through its tables."""

    header: Header
    ticks_per_second: int
    start: int
    end: float
    """Of what its edit list shows, in ticks."""
    first_packet: range
    """Its bytes in the file."""
    tables: Boxes
    size_bytes: int

    @cached_property
    def index(self) -> Index | None:
        with suppress(LookupError, ValueError):
            return _index(self)
        return None


def plain_movie(path: Path) -> Movie | None:
    """A batch reads a shard's once."""
    return remembered(("mp4", path), lambda: _read(path), version=stamp(path))


def plain_index(path: Path) -> Index | None:
    movie = plain_movie(path)
    return movie.index if movie else None


def header_of(file: BinaryIO) -> Header:
    track = unpacked(_movie(file)[b"trak"])
    return _header(track, unpacked(unpacked(unpacked(track[b"mdia"])[b"minf"])[b"stbl"]))


def _read(path: Path) -> Movie | None:
    try:
        with path.open("rb") as file:
            return _parsed(_movie(file), os.fstat(file.fileno()).st_size)
    except (OSError, LookupError, ValueError, struct.error):
        return None


def _movie(file: BinaryIO) -> Boxes:
    found = list(outermost(file, file.seek(0, os.SEEK_END)))
    names, places = [name for name, _ in found if name not in (b"free", b"mdat")], dict(found)
    _require(names == [b"ftyp", b"moov"] and len(places[b"moov"]) < MAX_INDEX_BYTES)
    file.seek(places[b"ftyp"].start)
    _require(file.read(4) != b"qt  ")
    file.seek(places[b"moov"].start)
    return unpacked(file.read(len(places[b"moov"])))


def _header(track: Boxes, tables: Boxes) -> Header:
    stated = tables[b"stsd"]
    [(codec, entry)] = unpacked(stated[8:]).items()
    _require(stated[:8] == struct.pack(">II", 0, 1))
    parts = unpacked(entry[VIDEO_ENTRY_BYTES:])
    parts.pop(b"btrt", None)  # The bit rate, which is true of this one file only.
    return Header(box(codec, entry[:VIDEO_ENTRY_BYTES] + packed(parts)), track[b"tkhd"][-44:])


def _parsed(movie: Boxes, size_bytes: int) -> Movie:
    track = unpacked(movie[b"trak"])
    media = unpacked(track[b"mdia"])
    storage = unpacked(media[b"minf"])
    tables = unpacked(storage[b"stbl"])
    header = _header(track, tables)
    _require(movie.keys() <= {b"mvhd", b"trak", b"udta"} and track.keys() <= {b"tkhd", b"edts", b"mdia"})
    _require(media[b"hdlr"][8:12] == b"vide" and storage[b"dinf"] == IN_THIS_FILE)
    _require(tables.keys() <= TABLES and header.description[4:8] in CODECS)
    _require(movie[b"mvhd"][-64:-28] == UPRIGHT)  # Otherwise it turns the track further.
    _require(tables[b"stsz"][4:8] == bytes(4))  # Otherwise it states one size for all.
    offset = int.from_bytes(tables[b"co64"][8:16] if b"co64" in tables else tables[b"stco"][8:12])
    first_packet = range(offset, offset + int.from_bytes(tables[b"stsz"][12:16]))
    _require(0 < first_packet.start < first_packet.stop <= size_bytes)
    ticks_per_second, start, end = _time_scale(media[b"mdhd"]), 0, math.inf
    if b"edts" in track:
        edits = unpacked(track[b"edts"])[b"elst"]
        count, duration, start, speed = struct.unpack(">4xIQqI" if edits[0] else ">4xIIiI", edits)
        end = start + duration * ticks_per_second // _time_scale(movie[b"mvhd"])
        _require((count, speed) == (1, NORMAL_SPEED))
    _require(start == int.from_bytes(tables.get(b"ctts", b"")[12:16]))  # The first packet is shown first.
    return Movie(header, ticks_per_second, start, end, first_packet, tables, size_bytes)


def _index(movie: Movie) -> Index:
    tables, start = movie.tables, movie.start
    [sizes] = read_table(tables[b"stsz"][4:], 1)
    offsets, times = _offsets(tables, sizes), _times(tables, len(sizes))
    _require(sizes.min() > 0 and offsets.min() > 0 and (offsets + sizes).max() <= movie.size_bytes)
    _require(times[0] == times.min() == start and times.max() < movie.end)
    is_key = np.full(len(sizes), b"stss" not in tables)
    if b"stss" in tables:
        [keys] = read_table(tables[b"stss"], 1)
        _require(keys[0] == 1 and (keys[1:] > keys[:-1]).all())
        is_key[keys - 1] = True
    delay = round(start / (int.from_bytes(tables[b"stts"][12:16]) or 1))
    return Index(movie.header, movie.ticks_per_second, offsets, sizes, times - start, is_key, delay)


def _offsets(tables: Boxes, sizes: Array) -> Array:
    """Packets lie in chunks, one after another."""
    [starts] = read_table(tables[b"co64"], 1, ">u8") if b"co64" in tables else read_table(tables[b"stco"], 1)
    first_chunks, lengths, descriptions = read_table(tables[b"stsc"], 3)
    runs = np.concatenate([first_chunks[1:], [len(starts) + 1]]) - first_chunks
    _require(first_chunks[0] == 1 and runs.min() > 0 and lengths.min() > 0 and (descriptions == 1).all())
    lengths = _repeated(runs, lengths, len(starts))
    before = sizes.cumsum() - sizes
    offsets: Array = before + _repeated(lengths, starts - before[lengths.cumsum() - lengths], len(sizes))
    return offsets


def _times(tables: Boxes, count: int) -> Array:
    """A packet is decoded when those before it are over, and shown some time after that."""
    runs, durations = read_table(tables[b"stts"], 2)
    durations = _repeated(runs, durations, count)
    runs, delays = read_table(tables[b"ctts"], 2) if b"ctts" in tables else np.array([[count], [0]])
    _require(durations[:-1].all() and max(durations.max(), delays.max()) < MAX_TICKS)
    times: Array = durations.cumsum() - durations + _repeated(runs, delays, count)
    return times


def _repeated(runs: Array, values: Array, count: int) -> Array:
    _require(runs.sum() == count and runs.all())
    return values.repeat(runs)


def _time_scale(header: bytes) -> int:
    scale = int.from_bytes(header[20:24] if header[0] else header[12:16])
    _require(header[0] <= 1 and 0 < scale < MAX_TICKS)
    return scale


def _require(holds: object) -> None:
    if not holds:
        raise ValueError("it is no plain MP4")
