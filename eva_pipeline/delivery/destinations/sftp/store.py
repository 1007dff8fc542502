"""Writes, links, copies and reads files over SFTP, with a session for each thread."""

import logging
import stat
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from operator import setitem
from pathlib import PurePosixPath
from queue import SimpleQueue

from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.delivery.destinations.sftp import folders
from eva_pipeline.delivery.destinations.sftp.client import COPY_DATA, HARDLINK, Client
from eva_pipeline.delivery.destinations.sftp.folders import doing
from eva_pipeline.delivery.inventory import Copy, Stamp
from eva_pipeline.delivery.transfer import Reuse

log = logging.getLogger(__name__)

# Every server takes a request of this size.
BLOCK_BYTES = 32_768
READ_AHEAD_REQUESTS = 64
# The server is silent while it copies, and a long silence counts as a lost link.
COPY_BYTES = 16 * 2**20
METADATA_SUFFIXES = (".json", ".jsonl")
WRITE_BITS = 0o222


class SftpStore:
    def __init__(self, sessions: list[Client], confirmed: dict[str, int]) -> None:
        """`confirmed` outlives the connection. It has how many bytes of each file the server has taken."""
        self._confirmed = confirmed
        self._modes: dict[str, int] = {}
        """Of the files that have been listed."""
        self.threads = len(sessions)
        self.block_bytes = sessions[0].largest_write() or BLOCK_BYTES
        self._idle: SimpleQueue[Client] = SimpleQueue()
        for session in sessions:
            self._idle.put(session)

    def listing(self, folder: str) -> dict[str, Stamp]:
        with self._session(f"list {folder}") as sftp:
            if not folders.exists(sftp, PurePosixPath(folder)):
                return {}
            entries = folders.files(sftp, PurePosixPath(folder))
        self._modes |= {f"{folder}/{file}": entry.st_mode or 0 for file, entry in entries.items()}
        return {
            file: _stamp(entry.st_size, entry.st_mtime if stat.S_ISREG(entry.st_mode or 0) else None)
            for file, entry in entries.items()
        }

    def reuse(self, copy: Copy, path: str) -> Reuse | None:
        """Metadata is copied if it can be: trainers rewrite it, and root may write to any file."""
        ways = [self._link, self._copy]
        if PurePosixPath(path).suffix in METADATA_SUFFIXES:
            ways.reverse()
        for way in ways:
            with suppress(DeliveryError), self._session(f"reuse {copy.path}") as sftp:
                if how := way(sftp, copy, path):
                    return how
        return None

    def _link(self, sftp: Client, copy: Copy, path: str) -> Reuse | None:
        """Only what is read-only is shared."""
        if HARDLINK not in sftp.extensions:
            return None
        if (mode := self._modes.get(copy.path) or sftp.lstat(copy.path).st_mode or 0) & WRITE_BITS:
            sftp.chmod(copy.path, _read_only(mode))
        sftp.hardlink(copy.path, path)
        return Reuse.LINKED

    def _copy(self, sftp: Client, copy: Copy, path: str) -> Reuse | None:
        """None also if the original has changed since it was listed, which may be hours ago."""
        if COPY_DATA not in sftp.extensions:
            return None
        size_bytes = copy.stamp.size_bytes
        # Exclusive, since a file that is there already may be a link to the very file that is read.
        with sftp.open(copy.path, "rb") as source, sftp.open(path, "wbx") as target:
            for start in range(0, size_bytes, COPY_BYTES):
                sftp.copy_data(source, target, start, min(COPY_BYTES, size_bytes - start))
            now = source.stat()
        return Reuse.COPIED if _stamp(now.st_size, now.st_mtime) == copy.stamp else None

    def put(self, blocks: Iterator[bytes], path: str, size_bytes: int, present_bytes: int) -> None:
        # The size alone is no proof: a write that was refused unheard leaves a hole before the later ones.
        start = min(self._confirmed.get(path, 0), present_bytes) if present_bytes <= size_bytes else 0
        self._confirmed[path] = start
        with self._session(f"write {path}") as sftp:
            mode = self._modes.get(path)
            if mode and not mode & WRITE_BITS and folders.exists(sftp, PurePosixPath(path)):
                sftp.remove(path)  # An attempt that lost its connection had sealed it.
                start = self._confirmed[path] = 0
            sftp.write_file(path, blocks, start, partial(setitem, self._confirmed, path))

    def blocks(self, path: str, size_bytes: int) -> Generator[bytes]:
        with self._session(f"read {path}") as sftp, sftp.open(path, "rb") as source:
            source.prefetch(size_bytes, READ_AHEAD_REQUESTS)
            while block := source.read(BLOCK_BYTES):
                yield block

    def remove(self, path: str) -> None:
        with self._session(f"remove {path}") as sftp:
            if folders.exists(sftp, PurePosixPath(path)):
                sftp.remove(path)

    def seal(self, folder: str, written: dict[str, Stamp]) -> dict[str, Stamp]:
        """SFTP's times are whole seconds, so the files of the last second are dated one earlier."""
        paths = (f"{folder}/{file}" for file in written)
        try:
            with self._session(f"make the files of {folder} read-only") as sftp:
                sftp.set_modes({path: _read_only(self._modes[path]) for path in paths if self._modes[path]})
        except DeliveryError as error:
            log.warning("%s They stay writable, so no later delivery will share them.", error)
        last = max((int(stamp.version) for stamp in written.values() if stamp.version), default=0)
        recent = [file for file, stamp in written.items() if stamp.version == str(last)]
        with ThreadPoolExecutor(self.threads) as threads:
            times = threads.map(partial(self._date, last - 1), [f"{folder}/{file}" for file in recent])
            return {f: _stamp(written[f].size_bytes, time) for f, time in zip(recent, times, strict=True)}

    def _date(self, time: int, path: str) -> int | None:
        with suppress(DeliveryError), self._session(f"date {path}") as sftp:
            sftp.utime(path, (time, time))
            return time
        return None

    @contextmanager
    def _session(self, action: str) -> Iterator[Client]:
        sftp = self._idle.get()
        try:
            with doing(action):
                yield sftp
        finally:
            self._idle.put(sftp)


def _read_only(mode: int) -> int:
    return stat.S_IMODE(mode) & ~WRITE_BITS


def _stamp(size_bytes: int | None, time: int | None) -> Stamp:
    return Stamp(size_bytes=size_bytes or 0, version=str(time or ""))
