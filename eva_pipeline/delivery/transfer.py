"""Fills a folder on a server with the permitted files, over as many connections as that takes."""

import hashlib
import logging
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from enum import Enum, auto
from functools import partial
from threading import Event
from typing import Protocol

from eva_pipeline.base import wording
from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.base.progress import Progress
from eva_pipeline.delivery.errors import LinkLost
from eva_pipeline.delivery.gate import Permit
from eva_pipeline.delivery.inventory import Copy, Inventory, Stamp, intact_copies
from eva_pipeline.delivery.ledger import Delivery, Ledger

log = logging.getLogger(__name__)

REPORT_EVERY_SEC = 0.2


class Reuse(Enum):
    LINKED = auto()
    COPIED = auto()


class Store(Protocol):
    """The files of a server. That many threads may use it at once."""

    threads: int
    block_bytes: int

    def listing(self, folder: str) -> dict[str, Stamp]:
        """Everything under a folder, which may be missing."""

    def reuse(self, copy: Copy, path: str) -> Reuse | None:
        """Link or copy a file within the server. None if it will not."""

    def put(self, blocks: Iterator[bytes], path: str, size_bytes: int, present_bytes: int) -> None:
        """Write a file, of which an earlier attempt may have left the beginning."""

    def blocks(self, path: str, size_bytes: int) -> Generator[bytes]: ...

    def remove(self, path: str) -> None:
        """Remove a file if it is there."""

    def seal(self, folder: str, written: dict[str, Stamp]) -> dict[str, Stamp]:
        """Protect files that were just written. Returns their stamps, which any later write changes."""


class Transfer:
    def __init__(self, permit: Permit, ledger: Ledger, progress: Progress) -> None:
        self.permit, self.ledger, self.progress = permit, ledger, progress
        self.sizes = {file: (permit.root / file).stat().st_size for file in permit.files}
        self._has_searched = False
        self._copies: dict[str, Copy] = {}
        self._reused: dict[str, Reuse | None] = {}
        """Those that were tried. Any may be a link to an earlier delivery, and must never be written to."""
        self._placed: set[str] = set()
        self._read_back: set[str] = set()
        self._positions: dict[str, int] = {}
        self._stopping = Event()

    def fill(self, store: Store, folder: str, delivery: Delivery) -> Delivery:
        """Reuse or send what the folder does not have yet, check it, and note how it was left."""
        if not self._has_searched:
            self._copies, self._has_searched = self._find_copies(store, delivery), True
        arrived = self._send(store, folder)
        if delivery.read_back:
            self._each(store, "Reading back", partial(self._read_file, store, folder), self._read_back)
        linked = self._placed & {file for file, how in self._reused.items() if how is Reuse.LINKED}
        for file in linked:
            if arrived[file] != self._copies[file].stamp:
                self._distrust(file)
        if self._placed != self.sizes.keys():
            return self.fill(store, folder, delivery)
        stamps = arrived | store.seal(folder, {file: arrived[file] for file in arrived.keys() - linked})
        files = {file: (sha256, stamps[file]) for file, sha256 in self.permit.files.items()}
        self.ledger.save_inventory(delivery, Inventory(files=files))
        reused = sum(self.sizes[file] for file in self._reused)
        return delivery.changed(bytes_sent=sum(self.sizes.values()) - reused, bytes_reused=reused)

    def _find_copies(self, store: Store, delivery: Delivery) -> dict[str, Copy]:
        def listing(folder: str) -> dict[str, Stamp]:
            try:
                return store.listing(folder)
            except LinkLost:
                raise
            except DeliveryError:  # Someone has closed the folder to us.
                return {}

        wanted = {file: sha256 for file, sha256 in self.permit.files.items() if self.sizes[file]}
        found = intact_copies(set(wanted.values()), self.ledger.inventories(delivery.place), listing)
        return {file: found[sha256] for file, sha256 in wanted.items() if sha256 in found}

    def _distrust(self, file: str) -> None:
        log.warning("%s has changed on the server, so it is not reused.", self._copies.pop(file).path)
        self._placed.remove(file)

    def _send(self, store: Store, folder: str) -> dict[str, Stamp]:
        present = _sizes(store.listing(folder))
        self._placed = {file for file in self._placed if present.get(file) == self.sizes[file]}
        self._read_back &= self._placed
        self._each(store, "Sending", partial(self._place_file, store, folder, present), self._placed)
        arrived = store.listing(folder)
        if wrong := sorted({file for file, _ in _sizes(arrived).items() ^ self.sizes.items()}):
            raise DeliveryError(
                f"These files do not have the right size on the server:\n{wording.listing(wrong)}"
            )
        return arrived

    def _place_file(self, store: Store, folder: str, present: dict[str, int], file: str) -> None:
        path, present_bytes = f"{folder}/{file}", present.get(file, 0)
        if file in self._copies:
            if file in self._reused:
                store.remove(path)
            self._reused[file] = None  # Before the request, whose answer may never come.
            if how := store.reuse(self._copies[file], path):
                self._reused[file], self._positions[file] = how, self.sizes[file]
                return
            del self._copies[file]
        if file in self._reused:
            store.remove(path)
            del self._reused[file]
            present_bytes = 0
        blocks = self._tracked(file, self.permit.blocks(file, store.block_bytes))
        store.put(blocks, path, self.sizes[file], present_bytes)

    def _tracked(self, file: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """They count as progress, and end in an error once the transfer is stopping."""
        self._positions[file] = 0
        for block in blocks:
            if self._stopping.is_set():
                raise DeliveryError("The transfer was stopped.")
            yield block
            self._positions[file] += len(block)

    def _read_file(self, store: Store, folder: str, file: str) -> None:
        digest = hashlib.sha256()
        with closing(store.blocks(f"{folder}/{file}", self.sizes[file])) as blocks:
            for block in self._tracked(file, blocks):
                digest.update(block)
        if digest.hexdigest() == self.permit.files[file]:
            return
        if file not in self._reused:
            raise DeliveryError(f"{file} arrived with the right size but another SHA-256.")
        self._distrust(file)

    def _each(self, store: Store, verb: str, action: Callable[[str], None], done: set[str]) -> None:
        """Do something to every file not done yet, the largest first."""
        queue = deque(sorted(self.sizes.keys() - done, key=self.sizes.__getitem__, reverse=True))
        queue += [""] * store.threads  # Each thread ends at one of these.
        self._positions = dict.fromkeys(self.sizes, 0) | {file: self.sizes[file] for file in done}
        self._stopping.clear()

        def work() -> None:
            while not self._stopping.is_set() and (file := queue.popleft()):
                action(file)
                done.add(file)

        with ThreadPoolExecutor(store.threads) as threads:
            pending = {threads.submit(work) for _ in range(store.threads)}
            try:
                while pending:
                    finished, pending = wait(pending, REPORT_EVERY_SEC, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    self.progress(f"{verb} files", len(done), len(self.sizes))
                    self.progress(f"{verb} bytes", sum(self._positions.values()), sum(self.sizes.values()))
            finally:
                self._stopping.set()


def _sizes(stamps: dict[str, Stamp]) -> dict[str, int]:
    return {file: stamp.size_bytes for file, stamp in stamps.items()}
