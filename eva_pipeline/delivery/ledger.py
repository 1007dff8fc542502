"""The local record of deliveries. It lies beside the pairs, so it outlives them."""

import hashlib
import logging
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DeliveryError, ExportError
from eva_pipeline.base.sealed import Sealed
from eva_pipeline.catalog.versions.log import VersionLog
from eva_pipeline.delivery.inventory import Inventory
from eva_pipeline.export.record import SubsetRecord
from eva_pipeline.model.layout import export_root

log = logging.getLogger(__name__)

TIME = "%Y%m%dT%H%M%S%fZ"


class Place(NamedTuple):
    """Where deliveries follow one another."""

    destination: str
    server: str
    remote_dir: str
    name: str

    def shares_server(self, other: "Place") -> bool:
        return (self.destination, self.server) == (other.destination, other.server)


class Delivery(Sealed):
    """One upload. It is saved before the server is touched, so that what it leaves there can be found."""

    id: str
    format: str
    destination: str = "sftp"
    server: str
    remote_dir: str
    name: str
    """The name that was asked for."""
    target: str | None = None
    """The name that it was, or is about to be, published under."""
    started_at: datetime
    delivered_at: datetime | None = None
    source_episode_indices: list[int]
    source_episode_origins: list[tuple[str, int]] = []
    """For a mix, whose numbers shift as its sources grow: each episode's own dataset, and its index there."""
    version: str | None = None
    tag: str | None = None
    episode_keys: list[str] = []
    """For a delivery of an earlier release whose export or source files were gone by the upgrade."""
    manifest_sha256: str
    content_sha256: str | None = None
    files: int
    size_bytes: int
    bytes_sent: int | None = None
    bytes_reused: int = 0
    read_back: bool
    warnings: list[str]
    latest_path: str | None = None
    """The pointer that was moved to it, and that later deliveries will move on."""
    latest_is_text: bool = False
    """Whether that is a file with the delivery's name, and not itself a way to the dataset."""
    was_interrupted: bool = False
    """Whether it was published, but its upload ended before the pointer was known to have moved."""
    source_dir: str | None = None
    ledger_inode: int | None = None
    """Of the folder that this record was written to. A move keeps it, and a copy does not."""

    @property
    def place(self) -> Place:
        return Place(self.destination, self.server, self.remote_dir, self.name)

    @property
    def remote_path(self) -> str:
        return posixpath.join(self.remote_dir, self.target or self.name)

    @property
    def train_from(self) -> str:
        """On the Hub that is the commit: a machine that has the dataset does not see the tag move."""
        if self.latest_path is None or self.latest_is_text or self.destination == "hub":
            return self.remote_path
        return self.latest_path

    def has_files_of(self, accepted: SubsetRecord) -> bool:
        """The marker aside, which names another version even if only rejected episodes have changed."""
        is_alike = accepted.content_sha256 is not None and self.content_sha256 == accepted.content_sha256
        return is_alike or self.manifest_sha256 == accepted.manifest_sha256

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    def to_json(self) -> Row:
        return self.model_dump(mode="json", exclude={"episode_keys", "content_sha256"}) | {
            "remote_path": self.remote_path
        }


class Ledger:
    def __init__(self, raw: Path) -> None:
        self._raw, self._source = raw, raw.resolve()
        self.folder = export_root(raw) / "deliveries"

    def uploads(self) -> list[Delivery]:
        """Finished or not, the oldest first."""
        found = []
        for path in sorted(self.folder.glob("[!.]*.json")):
            try:
                found.append(Delivery.read(path))
            except ExportError as error:
                log.warning("A delivery's record is passed over: %s", error)
        return [delivery for delivery in found if not self._is_of_another_dataset(delivery)]

    def delivered(self) -> list[Delivery]:
        return [delivery for delivery in self.uploads() if delivery.delivered_at]

    def unfinished(self) -> list[Delivery]:
        return [delivery for delivery in self.uploads() if not delivery.delivered_at]

    def current(self, place: Place, accepted: SubsetRecord) -> Delivery | None:
        """The last upload to that place, if it went to its end and was of these very files.

        An older one does not count: whoever takes the latest would get episodes that have since failed.
        """
        there = [each for each in self.uploads() if each.place == place and each.target]
        if not there or there[-1].delivered_at is None or there[-1].was_interrupted:
            return None
        return there[-1] if there[-1].has_files_of(accepted) else None

    def has_published(self, manifest_sha256: str) -> bool:
        """Whether a delivery with that manifest is this dataset's. Its versions outlast these records."""
        is_recorded = any(each.manifest_sha256 == manifest_sha256 for each in self.uploads())
        return is_recorded or VersionLog(self._raw).has(manifest_sha256) is not None

    def has_version(self, version: str) -> bool:
        recorded = (each.version for each in self.uploads())
        return version in (*recorded, *(line["version"] for line in VersionLog(self._raw).lines))

    def require_own_latest(self, pointer: str, folder: str, manifest: bytes | None) -> None:
        """Readers of another dataset's pointer must never be sent to this one."""
        if manifest is None or self.has_published(hashlib.sha256(manifest).hexdigest()):
            return
        raise DeliveryError(
            f"{folder} is the latest delivery under that name, and is another dataset's.\n"
            "Give this one a remote_name of its own in the settings. "
            f"If it is to take the other's place, move that folder and {pointer} away."
        )

    def inventories(self, place: Place) -> Iterator[tuple[str, Inventory]]:
        """The folder and the inventory of each delivery to that server that has one, the newest first."""
        for delivery in reversed(self.delivered()):
            path = self._inventory_path(delivery)
            if delivery.place.shares_server(place) and path.exists():
                try:
                    yield delivery.remote_path, Inventory.read(path)
                except ExportError as error:
                    log.warning("An earlier delivery's files are not reused: %s", error)

    def begin(self, delivery: Delivery) -> Delivery:
        """Save a new upload as this dataset's own."""
        with self._writing(delivery):
            self.folder.mkdir(exist_ok=True)
            owner = {"source_dir": str(self._source), "ledger_inode": self.folder.stat().st_ino}
        return self.save(delivery.changed(**owner))

    def is_surely_ours(self, delivery: Delivery) -> bool:
        """Whether this dataset began it, here or before it moved.

        A record that was copied here may be of a live upload, under a lock that we cannot see.
        """
        if delivery.source_dir is None or delivery.ledger_inode != self.folder.stat().st_ino:
            return False
        try:
            return self._source.samefile(delivery.source_dir)
        except OSError as error:
            return isinstance(error, FileNotFoundError)

    def save(self, delivery: Delivery) -> Delivery:
        with self._writing(delivery):
            delivery.write(self._path(delivery))
        return delivery

    def save_inventory(self, delivery: Delivery, inventory: Inventory) -> None:
        with self._writing(delivery):
            inventory.write(self._inventory_path(delivery))

    def forget(self, delivery: Delivery) -> None:
        self._inventory_path(delivery).unlink(missing_ok=True)
        self._path(delivery).unlink(missing_ok=True)

    def _is_of_another_dataset(self, delivery: Delivery) -> bool:
        """Whether it belongs to another dataset that shares this export folder."""
        if delivery.source_dir is None:
            return False
        source = Path(delivery.source_dir)
        try:
            is_another = not source.samefile(self._source)
            return is_another and export_root(source).samefile(self.folder.parent)
        except OSError:
            return False  # It is this dataset, before it moved.

    @contextmanager
    def _writing(self, delivery: Delivery) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ExportError(f"{self._path(delivery)} cannot be written: {error.strerror}.") from error

    def _path(self, delivery: Delivery) -> Path:
        return self.folder / f"{delivery.started_at:{TIME}}-{delivery.format}-{delivery.id[:8]}.json"

    def _inventory_path(self, delivery: Delivery) -> Path:
        return self.folder / "inventories" / self._path(delivery).name
