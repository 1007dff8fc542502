"""What need not be read again: a file that was verified stays so while nobody but us has touched it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import msgpack

from eva_pipeline.catalog import cache
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.verify.report import REPORT, Report

Identity = tuple[int, int, int]
"""A file's inode, size and mtime. Our own links and unlinks leave these alone, though not its ctime."""


@dataclass
class Trust:
    sha256s: dict[Identity, str] = field(default_factory=dict)
    comparisons: set[str] = field(default_factory=set)
    """The digests of the `Comparisons` that have passed."""
    used: list[Path] = field(default_factory=list)
    """The files that were not read."""
    renewed: dict[Identity, str] = field(default_factory=dict)
    """The files that were read, or trusted again."""

    @classmethod
    def of(cls, pair: Pair) -> Self:
        """Empty unless the pair's last verification passed."""
        if (content := cache.load(_path(pair))) and (report := pair.report()) and report.is_intact:
            export_id, files, comparisons = msgpack.unpackb(content, use_list=False)
            if report.export_id == export_id:
                now = dict(_stamps(pair))
                own = {identity: sha256 for identity, ctime, sha256 in files if now.get(identity) == ctime}
                return cls(own, set(comparisons))
        return cls()

    def clear(self) -> None:
        self.sha256s, self.comparisons, self.used, self.renewed = {}, set(), [], {}

    def hasher(self, sha256: Callable[[Path], str]) -> Callable[[Path], str]:
        def trusted_or_read(path: Path) -> str:
            identity = _identity(path.stat())
            if identity in self.sha256s:
                self.used.append(path)
            self.renewed[identity] = self.sha256s.get(identity) or sha256(path)
            return self.renewed[identity]

        return trusted_or_read

    def save(self, pair: Pair, export_id: str) -> None:
        """Once the last of our own links has been made or removed."""
        known = self.renewed or self.sha256s
        files = [(identity, ctime, known[identity]) for identity, ctime in _stamps(pair) if identity in known]
        cache.store(_path(pair), msgpack.packb([export_id, files, list(self.comparisons)]))


@contextmanager
def trust_kept(pair: Pair) -> Iterator[None]:
    """For a block in which we link to the pair's files."""
    trust = Trust.of(pair)
    yield
    if trust.sha256s:
        trust.save(pair, Report.read(pair.path / REPORT).export_id)


def distrust(pair: Pair) -> None:
    with suppress(OSError):
        _path(pair).unlink()


def _stamps(pair: Pair) -> Iterator[tuple[Identity, int]]:
    for folder, _, names in os.walk(pair.path):
        for name in names:
            with suppress(OSError):
                status = os.lstat(f"{folder}/{name}")
                yield _identity(status), status.st_ctime_ns


def _identity(status: os.stat_result) -> Identity:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _path(pair: Pair) -> Path:
    return cache.cache_path(pair.raw, "trust", [pair.format, pair.tag])
