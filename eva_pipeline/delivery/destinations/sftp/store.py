"""Writes, links, copies and reads files over SFTP, with a channel for each thread."""

import stat
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from operator import setitem
from pathlib import PurePosixPath
from queue import SimpleQueue

from eva_pipeline.base import memory
from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.delivery.destinations.sftp import folders
from eva_pipeline.delivery.destinations.sftp.client import COPY_DATA, HARDLINK, Client
from eva_pipeline.delivery.destinations.sftp.connection import Connection
from eva_pipeline.delivery.destinations.sftp.folders import doing
from eva_pipeline.delivery.inventory import Copy, Stamp
from eva_pipeline.delivery.transfer import Reuse

# With its header, a write of this size fills one SSH packet, where paramiko's 32,768 takes two.
BLOCK_BYTES = 32_640
# OpenSSH takes requests of up to 256 KiB. Each has an answer, and handling those is half the work.
OPENSSH_BLOCK_BYTES = 8 * BLOCK_BYTES
READ_AHEAD_REQUESTS = 64
# The server is silent while it copies, and a long silence counts as a lost link.
COPY_BYTES = 16 * 2**20


class SftpStore:
    def __init__(self, connection: Connection, confirmed: dict[str, int]) -> None:
        """`confirmed` outlives the connection. It has how many bytes of each file the server has taken."""
        self._confirmed = confirmed
        self.threads = len(connection.channels)
        is_openssh = "OpenSSH" in connection.transport.remote_version
        self.block_bytes = OPENSSH_BLOCK_BYTES if is_openssh else BLOCK_BYTES
        memory.keep_freed_blocks()
        self._idle: SimpleQueue[Client] = SimpleQueue()
        for channel in connection.channels:
            self._idle.put(channel)

    def listing(self, folder: str) -> dict[str, Stamp]:
        with self._channel(f"list {folder}") as sftp:
            if not folders.exists(sftp, PurePosixPath(folder)):
                return {}
            return {
                file: _stamp(entry.st_size, entry.st_mtime if stat.S_ISREG(entry.st_mode or 0) else None)
                for file, entry in folders.files(sftp, PurePosixPath(folder)).items()
            }

    def reuse(self, copy: Copy, path: str) -> Reuse | None:
        with suppress(DeliveryError), self._channel(f"link {copy.path}") as sftp:
            if HARDLINK in sftp.extensions:
                sftp.hardlink(copy.path, path)
                return Reuse.LINKED
        with suppress(DeliveryError), self._channel(f"copy {copy.path}") as sftp:
            if COPY_DATA in sftp.extensions and _copy(sftp, copy, path):
                return Reuse.COPIED
        return None

    def put(self, blocks: Iterator[bytes], path: str, size_bytes: int, present_bytes: int) -> None:
        # The size alone is no proof: a write that was refused unheard leaves a hole before the later ones.
        start = min(self._confirmed.get(path, 0), present_bytes) if present_bytes <= size_bytes else 0
        self._confirmed[path] = start
        with self._channel(f"write {path}") as sftp:
            sftp.write_file(path, blocks, start, partial(setitem, self._confirmed, path))

    def blocks(self, path: str, size_bytes: int) -> Generator[bytes]:
        with self._channel(f"read {path}") as sftp, sftp.open(path, "rb") as source:
            source.prefetch(size_bytes, READ_AHEAD_REQUESTS)
            while block := source.read(BLOCK_BYTES):
                yield block

    def remove(self, path: str) -> None:
        with self._channel(f"remove {path}") as sftp:
            if folders.exists(sftp, PurePosixPath(path)):
                sftp.remove(path)

    def seal(self, folder: str, written: dict[str, Stamp]) -> dict[str, Stamp]:
        """SFTP's times are whole seconds, so the files of the last second are dated one earlier."""
        last = max((int(stamp.version) for stamp in written.values() if stamp.version), default=0)
        recent = [file for file, stamp in written.items() if stamp.version == str(last)]
        with ThreadPoolExecutor(self.threads) as threads:
            times = threads.map(partial(self._date, last - 1), [f"{folder}/{file}" for file in recent])
            return {f: _stamp(written[f].size_bytes, time) for f, time in zip(recent, times, strict=True)}

    def _date(self, time: int, path: str) -> int | None:
        with suppress(DeliveryError), self._channel(f"date {path}") as sftp:
            sftp.utime(path, (time, time))
            return time
        return None

    @contextmanager
    def _channel(self, action: str) -> Iterator[Client]:
        sftp = self._idle.get()
        try:
            with doing(sftp, action):
                yield sftp
        finally:
            self._idle.put(sftp)


def _stamp(size_bytes: int | None, time: int | None) -> Stamp:
    return Stamp(size_bytes=size_bytes or 0, version=str(time or ""))


def _copy(sftp: Client, copy: Copy, path: str) -> bool:
    """False if the original has changed since it was listed, which may be hours ago."""
    size_bytes = copy.stamp.size_bytes
    # Exclusive, since a file that is there already may be a link to the very file that is read.
    with sftp.open(copy.path, "rb") as source, sftp.open(path, "wbx") as target:
        for start in range(0, size_bytes, COPY_BYTES):
            sftp.copy_data(source, target, start, min(COPY_BYTES, size_bytes - start))
        now = source.stat()
    return _stamp(now.st_size, now.st_mtime) == copy.stamp
