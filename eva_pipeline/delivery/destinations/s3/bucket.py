"""A bucket as a destination: a prefix for each delivery, and `LATEST`, which names one that is whole."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.delivery.destination import Destination, Remote
from eva_pipeline.delivery.destinations.s3.client import Client
from eva_pipeline.delivery.destinations.s3.store import S3Store
from eva_pipeline.delivery.ledger import TIME, Delivery, Ledger, Place
from eva_pipeline.delivery.transfer import Transfer
from eva_pipeline.export.pair import Pair
from eva_pipeline.model import layout
from eva_pipeline.settings.s3 import S3

POINTER_TEXT = re.compile(r"\d{8}T\d{12}Z\n?")
MAX_POINTER_BYTES = 64


class Bucket(Destination):
    def __init__(self, settings: S3, pair: Pair) -> None:
        self._settings, self.attempts = settings, settings.attempts
        folder = f"s3://{settings.bucket}/{settings.prefix}".rstrip("/")
        name = settings.target_name(layout.dataset_name(pair.raw), pair.format, pair.tag)
        self.place = Place("s3", settings.endpoint_url or "S3", folder, name)

    @contextmanager
    def connect(self) -> Iterator[Remote]:
        client = Client(self._settings)
        with closing(client.s3):
            store, pointer = S3Store(client), _pointer(self.place)
            # This also shows a wrong bucket or key before anything is begun.
            text = store.text(pointer, MAX_POINTER_BYTES)
            if text is not None and not POINTER_TEXT.fullmatch(text):
                raise DeliveryError(
                    f"{pointer} is not ours, so it was left as it is.\n"
                    "Move it away, or set another prefix or remote_name under [collection.storage.s3]."
                )
            yield _Connected(store)

    def state_after_failure(self, delivery: Delivery) -> str:
        if delivery.target is not None:
            return f"{delivery.remote_path} is whole, but LATEST may not name it. Upload again."
        return f"Nothing was published. The next upload will remove {_folder(delivery)}."


class _Connected:
    def __init__(self, store: S3Store) -> None:
        self._store = store

    def require_own_latest(self, delivery: Delivery, ledger: Ledger) -> None:
        pointer = _pointer(delivery.place)
        if time := self._store.text(pointer, MAX_POINTER_BYTES):
            folder = f"{delivery.remote_dir}/{delivery.name}/{time.strip()}"
            manifest = self._store.text(f"{folder}/{layout.MANIFEST}")
            ledger.require_own_latest(pointer, folder, None if manifest is None else manifest.encode())

    def stage(self, delivery: Delivery, transfer: Transfer) -> Delivery:
        staged = transfer.fill(self._store, _folder(delivery), delivery)
        self._store.abort_unfinished(_folder(delivery))  # Of an attempt that lost its connection.
        return staged

    def commit(self, delivery: Delivery, save: Callable[[Delivery], None]) -> Delivery:
        """The objects are in their place already. From here on they are never removed."""
        save(delivery := delivery.changed(target=f"{delivery.name}/{_time(delivery)}"))
        return delivery

    def point(self, delivery: Delivery) -> Delivery:
        self._store.put_text(f"{_time(delivery)}\n", _pointer(delivery.place))
        return delivery.changed(latest_path=_pointer(delivery.place), latest_is_text=True)

    def was_published(self, delivery: Delivery) -> bool:
        return delivery.target is not None and bool(self._store.listing(_folder(delivery)))

    def leftovers(self, delivery: Delivery) -> str | None:
        folder = _folder(delivery)
        return folder if self._store.listing(folder) or self._store.unfinished(folder) else None

    def clean_up(self, delivery: Delivery) -> str:
        if delivery.target is None:
            folder = _folder(delivery)
            self._store.abort_unfinished(folder)
            paths = [f"{folder}/{file}" for file in self._store.listing(folder)]
            with ThreadPoolExecutor(self._store.threads) as threads:
                list(threads.map(self._store.remove, paths))
        return "Nothing was published, and what had been sent was removed."


def _time(delivery: Delivery) -> str:
    return f"{delivery.started_at:{TIME}}"


def _folder(delivery: Delivery) -> str:
    return f"{delivery.remote_dir}/{delivery.name}/{_time(delivery)}"


def _pointer(place: Place) -> str:
    return f"{place.remote_dir}/{place.name}/LATEST"
