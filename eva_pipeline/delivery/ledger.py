"""The local record of deliveries. It lies beside the pairs, so it outlives them."""

import logging
from datetime import datetime
from pathlib import Path, PurePosixPath

from eva_pipeline.dataset.layout import export_root
from eva_pipeline.errors import ExportError
from eva_pipeline.export.sealed import Sealed

log = logging.getLogger(__name__)


class Delivery(Sealed):
    """One upload. It is saved before the server is touched, so that what it leaves there can be found."""

    id: str
    format: str
    server: str
    remote_dir: str
    name: str
    """The name that was asked for."""
    target: str | None = None
    """The name that it was, or is about to be, published under."""
    started_at: datetime
    delivered_at: datetime | None = None
    source_episode_indices: list[int]
    manifest_sha256: str
    files: int
    size_bytes: int
    read_back: bool
    warnings: list[str]

    @property
    def staging(self) -> PurePosixPath:
        return PurePosixPath(self.remote_dir, f".{self.name}.staging-{self.id}")

    @property
    def remote_path(self) -> str:
        return str(PurePosixPath(self.remote_dir, self.target or self.name))


class Ledger:
    def __init__(self, raw: Path) -> None:
        self.folder = export_root(raw) / "deliveries"

    def delivered(self) -> list[Delivery]:
        """The oldest first."""
        return [delivery for delivery in self._all() if delivery.delivered_at]

    def unfinished(self) -> list[Delivery]:
        return [delivery for delivery in self._all() if not delivery.delivered_at]

    def save(self, delivery: Delivery) -> None:
        try:
            delivery.write(self._path(delivery))
        except OSError as error:
            raise ExportError(f"{self._path(delivery)} cannot be written: {error.strerror}.") from error

    def forget(self, delivery: Delivery) -> None:
        self._path(delivery).unlink(missing_ok=True)

    def _all(self) -> list[Delivery]:
        found = []
        for path in sorted(self.folder.glob("[!.]*.json")):
            try:
                found.append(Delivery.read(path))
            except ExportError as error:
                log.warning("A delivery's record is passed over: %s", error)
        return found

    def _path(self, delivery: Delivery) -> Path:
        return (
            self.folder / f"{delivery.started_at:%Y%m%dT%H%M%S%fZ}-{delivery.format}-{delivery.id[:8]}.json"
        )
