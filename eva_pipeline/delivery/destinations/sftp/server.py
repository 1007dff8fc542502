"""An SFTP server as a destination: a staging folder, one rename, and a pointer beside it."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.delivery.destination import Destination, Remote
from eva_pipeline.delivery.destinations.sftp import folders, pointer
from eva_pipeline.delivery.destinations.sftp.client import Client
from eva_pipeline.delivery.destinations.sftp.connection import connect
from eva_pipeline.delivery.destinations.sftp.ssh import Ssh
from eva_pipeline.delivery.destinations.sftp.store import SftpStore
from eva_pipeline.delivery.ledger import Delivery, Ledger, Place
from eva_pipeline.delivery.transfer import Transfer
from eva_pipeline.export.pair import Pair
from eva_pipeline.model import layout
from eva_pipeline.settings.sftp import Sftp

log = logging.getLogger(__name__)


class Server(Destination):
    def __init__(self, settings: Sftp, pair: Pair) -> None:
        self._ssh = Ssh.of(settings)
        name = settings.target_name(layout.dataset_name(pair.raw), pair.format, pair.tag)
        self.place = Place("sftp", self._ssh.address, settings.remote_dir, name)
        self.attempts = settings.attempts
        self._confirmed: dict[str, int] = {}

    @contextmanager
    def connect(self) -> Iterator[Remote]:
        with connect(self._ssh) as sessions:
            yield _Connected(sessions[0], SftpStore(sessions, self._confirmed))

    def state_after_failure(self, delivery: Delivery) -> str:
        if delivery.target is not None:
            return f"{delivery.remote_path} is either whole or absent. The next upload will tell."
        return f"Nothing was published. The next upload will remove {_staging(delivery)}."


class _Connected:
    def __init__(self, sftp: Client, store: SftpStore) -> None:
        self._sftp, self._store = sftp, store

    def require_own_latest(self, delivery: Delivery, ledger: Ledger) -> None:
        if folder := pointer.latest(self._sftp, delivery):
            try:
                manifest = self._manifest(folder)
            except DeliveryError:  # Someone has closed the folder to us.
                if any(each.remote_path == str(folder) for each in ledger.delivered()):
                    return
                raise
            ledger.require_own_latest(str(pointer.path_of(delivery)), str(folder), manifest)

    def stage(self, delivery: Delivery, transfer: Transfer) -> Delivery:
        for folder in sorted({(_staging(delivery) / file).parent for file in transfer.sizes}):
            folders.make_folders(self._sftp, folder)
        return transfer.fill(self._store, str(_staging(delivery)), delivery)

    def commit(self, delivery: Delivery, save: Callable[[Delivery], None]) -> Delivery:
        names, staging = folders.target_names(delivery.name), _staging(delivery)
        while True:
            # Saved first, so that a rename whose answer never came can be recognised afterwards.
            save(delivery := delivery.changed(target=next(names)))
            if folders.move_unless_taken(self._sftp, staging, PurePosixPath(delivery.remote_path)):
                return delivery

    def point(self, delivery: Delivery) -> Delivery:
        """A server that only takes new folders is still delivered to, with a warning."""
        try:
            delivery = pointer.point(self._sftp, delivery)
        except DeliveryError as error:
            with suppress(DeliveryError):
                self.clean_up(delivery)
            if pointer.is_ours(self._sftp, delivery):  # Then its readers get an earlier delivery.
                raise
            return _warned(delivery, f"{delivery.name}.latest does not lead to this delivery", error)
        try:
            pointer.mark_first_as_superseded(self._sftp, delivery)
        except DeliveryError as error:
            return _warned(delivery, f"nothing on the server says that {delivery.name} is superseded", error)
        return delivery

    def was_published(self, delivery: Delivery) -> bool:
        """Whether the rename happened: the staging folder is gone, and the target has our manifest."""
        if delivery.target is None or self.leftovers(delivery):
            return False
        manifest = self._manifest(PurePosixPath(delivery.remote_path))
        return manifest is not None and hashlib.sha256(manifest).hexdigest() == delivery.manifest_sha256

    def _manifest(self, folder: PurePosixPath) -> bytes | None:
        manifest = folder / layout.MANIFEST
        with folders.doing(f"read {manifest}"):
            if not folders.exists(self._sftp, manifest):
                return None
            with self._sftp.open(str(manifest), "rb") as file:
                file.prefetch()
                return file.read()

    def leftovers(self, delivery: Delivery) -> str | None:
        staging = _staging(delivery)
        with folders.doing(f"look at {staging}"):
            return str(staging) if folders.exists(self._sftp, staging) else None

    def clean_up(self, delivery: Delivery) -> str:
        folders.remove_tree(self._sftp, pointer.draft_of(delivery))
        folders.remove_tree(self._sftp, _staging(delivery))
        return "Nothing was published, and the staging folder was removed."


def _warned(delivery: Delivery, outcome: str, error: DeliveryError) -> Delivery:
    warning = f"{outcome}: {str(error).rstrip('.')}"
    log.warning("%s.", warning)
    return delivery.changed(warnings=[*delivery.warnings, warning])


def _staging(delivery: Delivery) -> PurePosixPath:
    return PurePosixPath(delivery.remote_dir, f".{delivery.name}.staging-{delivery.id}")
