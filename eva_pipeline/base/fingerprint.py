"""Tells whether a file or a piece of metadata is still what it was.

That guards against accidents, so a file's *digest* is XXH3-128. SHA-256, which takes ten times as long on a
processor without instructions for it, is for `SHA256SUMS`.
"""

import hashlib
import json
import os
from enum import Enum
from pathlib import Path
from typing import NamedTuple, Self

from xxhash import xxh3_128

BLOCK_BYTES = 2**18


class Compare(Enum):
    """What to compare to tell whether a table or a video has changed."""

    NOTHING = "only the dataset's metadata"
    TIMES = "its size, times and inode"
    CONTENT = "its bytes if those have moved, so that a mere copy or chmod is no change"


class Fingerprint(NamedTuple):
    size_bytes: int
    modified_ns: int
    changed_ns: int
    """The inode's change time, which no editor or `touch` can set back."""
    digest: str
    inode: int = 0
    """It tells when a renamed folder brings another file with the same times. Earlier records have none."""

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, file_digest(path), status.st_ino)

    @classmethod
    def of_readable(cls, path: Path) -> Self | None:
        """None for a file that cannot be read. Reading it then says why."""
        try:
            return cls.of(path) if path.is_file() else None
        except OSError:
            return None

    @property
    def stamp(self) -> tuple[int, ...]:
        return *self[:3], self.inode

    def has_stamp(self, now: tuple[int, ...]) -> bool:
        return now[:3] == self[:3] and self.inode in (0, now[3])

    def has_rotted_since(self, then: Self) -> bool:
        return then.has_stamp(self.stamp) and self.digest != then.digest and not is_sha256(then.digest)

    def matches(self, path: Path, compare: Compare = Compare.CONTENT) -> bool:
        if compare is Compare.NOTHING or self.has_stamp(now := stamp(path)):
            return True
        if compare is Compare.TIMES or now[:1] != (self.size_bytes,):
            return False
        try:
            return (file_sha256 if is_sha256(self.digest) else file_digest)(path) == self.digest
        except OSError:
            return False


class Checksums(NamedTuple):
    """Both come from one reading, so a file that still has the digest still has the SHA-256."""

    sha256: str
    digest: str

    @classmethod
    def of(cls, path: Path) -> Self:
        sha256, digest = hashlib.sha256(), xxh3_128()
        with path.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                sha256.update(block)
                digest.update(block)
        return cls(sha256.hexdigest(), digest.hexdigest())


def is_sha256(digest: str) -> bool:
    """In the records of the first release, every digest is one."""
    return len(digest) == 64


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def stamp(path: Path | str) -> tuple[int, ...]:
    """A key that changes whenever the file is written, replaced, removed or restored. Empty without one."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def stamps(root: Path, files: list[str]) -> list[object]:
    """Without the inodes, which a FUSE mount may renumber in the middle of an export."""
    return [(file, *own[:3]) if (own := stamp(root / file)) else file for file in files]
