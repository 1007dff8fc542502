"""An append-only JSON Lines file, kept in any number of copies. Each line has an id and a checksum.

Reading takes the union of the copies, so a line that one has lost, or has twice, does no harm.
"""

import fcntl
import json
import os
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Self
from uuid import uuid4

from eva_pipeline.base import durable
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import FileError

FORMAT_VERSION = 1
HEAD = re.compile(rb'\{"crc32":"([0-9a-f]{8})",("id":"([0-9a-f]{16})","format_version":(\d+))')
CHECKSUM, ID = slice(10, 18), slice(26, 42)


def new_id() -> str:
    return uuid4().hex[:16]


def to_line(id: str, fields: Row) -> bytes:
    entry = {"id": id, "format_version": FORMAT_VERSION} | fields
    rest = json.dumps(entry, ensure_ascii=False, separators=(",", ":")).encode().removeprefix(b"{")
    return b'{"crc32":"%08x",%s' % (zlib.crc32(rest), rest)


@dataclass
class Copy:
    """What one file holds. A last line that was cut off is neither intact nor damaged."""

    lines: dict[bytes, bytes] = field(default_factory=dict)
    """The intact ones, by id."""
    damaged: dict[int, bytes] = field(default_factory=dict)
    """By line number."""

    @classmethod
    def parse(cls, path: Path, content: bytes) -> Self:
        copy, texts = cls(), content.removeprefix(BOM_UTF8).split(b"\n")
        for number, text in enumerate(map(bytes.strip, texts), start=1):
            if head := _intact_head(text):
                if int(head[4]) > FORMAT_VERSION:
                    cause = f"it has format version {int(head[4])}. Upgrade eva-pipeline to read it."
                    raise FileError(path, cause, f"line {number}")
                copy.lines[head[3]] = text
            elif text and number < len(texts):
                copy.damaged[number] = text
        return copy


@dataclass
class Journal:
    copies: dict[Path, Copy]
    lines: dict[bytes, bytes]
    """The union of the copies, by id."""

    @classmethod
    def read(cls, paths: Sequence[Path]) -> Self:
        """A damaged line is refused, unless another copy has it intact."""
        copies, parsed = {}, dict[bytes, Copy]()
        for path in paths:
            content = _content(path)
            copies[path] = parsed[content] = parsed.get(content) or Copy.parse(path, content)
        journal = cls(copies, {id: line for copy in parsed.values() for id, line in copy.lines.items()})
        for path, copy in copies.items():
            for number, text in copy.damaged.items():
                if not journal._has_elsewhere(text, copy):
                    raise FileError(
                        path,
                        "it is damaged, and no other copy has it. Restore the file from a backup, "
                        "or delete the line to give up what it said.",
                        f"line {number}",
                    )
        return journal

    def lacking_in(self, path: Path) -> list[bytes]:
        return [line for id, line in self.lines.items() if id not in self.copies[path].lines]

    def repair(self, paths: Sequence[Path]) -> None:
        """Complete those copies, and only then drop their damaged lines, so that a crash loses none."""
        for path in paths:
            append(path, self.lacking_in(path))
        for path in paths:
            if self.copies[path].damaged:
                with _locked(path) as file:
                    lines = Copy.parse(path, file.read()).lines.values()
                    file.truncate(0)
                    file.writelines(line + b"\n" for line in lines)

    def _has_elsewhere(self, text: bytes, damaged: Copy) -> bool:
        if text[ID] in self.lines or any(line[CHECKSUM] == text[CHECKSUM] for line in self.lines.values()):
            return True
        # Nothing tells what the line was, so it takes a whole copy that is no older.
        return not HEAD.match(text) and any(
            other.lines and not other.damaged and other.lines.keys() >= damaged.lines.keys()
            for other in self.copies.values()
        )


def append(path: Path, lines: Sequence[bytes]) -> None:
    """It makes the file, even for no lines."""
    with _locked(path) as file:
        size = file.seek(0, os.SEEK_END)
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            file.seek(0)
            last = file.read().rpartition(b"\n")[2]
            if _intact_head(last.strip()):
                file.write(b"\n")
            else:
                file.truncate(size - len(last))
        file.writelines(line + b"\n" for line in lines)
    if not size:
        durable.sync(path.parent)
        durable.sync(path.parent.parent)


def contains(path: Path, id: str) -> bool:
    return id.encode() in Copy.parse(path, _content(path)).lines


def _intact_head(text: bytes) -> re.Match[bytes] | None:
    head = HEAD.match(text)
    return head if head and int(head[1], 16) == zlib.crc32(memoryview(text)[head.start(2) :]) else None


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise FileError(path, f"it cannot be read: {error.strerror}.") from error


@contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A file with a second name, as in a copy made of links, belongs to another dataset too.
    if path.exists() and (path.is_symlink() or path.stat().st_nlink > 1):
        durable.replace_file(path, path.read_bytes())
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        yield file
        file.flush()
        os.fsync(file.fileno())
