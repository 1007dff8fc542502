"""The cache's way from a file's `stat` to the digest of its content, by which all else in it is keyed."""

import os
import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import msgpack

from eva_pipeline.base.batch import remembered
from eva_pipeline.base.fingerprint import Fingerprint, stamp
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog import cache
from eva_pipeline.model.episode import Episode

StatTable = dict[str, tuple[str, str]]
"""For each name, the `stat` of its files, and what they were found to hold."""
MISSING = str(())

_writing = threading.Lock()


def stat_of(root: Path | str, file: str) -> str:
    return str(stamp(f"{root}/{file}"))


def read_table(root: Path, kind: str) -> StatTable:
    """All of a dataset's are one entry, which is many times quicker than one for each file."""
    content = cache.load(_path(root, kind))
    return msgpack.unpackb(content, use_list=False) if content else {}


def update_table(root: Path, kind: str, new: StatTable) -> None:
    with _writing:
        if new and not new.items() <= (table := read_table(root, kind)).items():
            cache.store(_path(root, kind), msgpack.packb(table | new))


def content_key(episode: Episode) -> list[object] | None:
    """All that decides what its files hold of it. None if one has not been hashed since it was touched."""
    stored = episode.unedited
    table, digests = _digest_table(stored.root), []
    for file in stored.files:
        stat, known = stat_of(stored.root, file), table.get(file)
        if stat != MISSING and not (known and known[0] == stat):
            return None
        digests.append(known[1] if known and stat != MISSING else f"{file} missing")
    return [*digests, *stored.spans]


def known_fingerprint(episode: Episode, file: str) -> Fingerprint | None:
    """Of a file of its own dataset, if it was hashed and has not been touched since."""
    root = episode.unedited.root
    stat, digest = remembered(("digests", root), lambda: _digest_table(root)).get(file, ("", ""))
    if not stat or stat != str(now := stamp(f"{root}/{file}")):
        return None
    size_bytes, modified_ns, changed_ns, inode = now
    return Fingerprint(size_bytes, modified_ns, changed_ns, digest, inode)


def hash_files(episodes: Sequence[Episode], workers: Workers | None = None) -> None:
    """Those of their files that `content_key` does not know."""
    stored = (episode.unedited for episode in episodes if content_key(episode) is None)
    files = list(dict.fromkeys((episode.root, file) for episode in stored for file in episode.files))
    paths = [root / file for root, file in files]
    taken = (workers or Workers(1)).map("Hashing", Fingerprint.of_readable, paths)
    remember_digests((*place, own) for place, own in zip(files, taken, strict=True) if own)


def remember_digests(files: Iterable[tuple[Path, str, Fingerprint]]) -> None:
    tables: dict[Path, StatTable] = {}
    for root, file, fingerprint in files:
        tables.setdefault(root, {})[file] = str(fingerprint.stamp), fingerprint.digest
    for root, table in tables.items():
        update_table(root, "digests", table)


def _digest_table(root: Path) -> StatTable:
    return _digest_table_as_of(root, stat_of(*os.path.split(_path(root, "digests"))))


@lru_cache(maxsize=8)
def _digest_table_as_of(root: Path, stat: str) -> StatTable:
    return read_table(root, "digests")


@lru_cache(maxsize=64)
def _path(root: Path, kind: str) -> Path:
    return cache.cache_path(root, kind, "all")
