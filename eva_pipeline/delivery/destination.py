"""What an upload needs of the place that it goes to."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from eva_pipeline.delivery.ledger import Delivery, Ledger, Place
from eva_pipeline.delivery.transfer import Transfer


class Remote(Protocol):
    """A destination while it is connected. Every step can be repeated after a lost link."""

    def require_own_latest(self, delivery: Delivery, ledger: Ledger) -> None:
        """Refuse a name whose readers get another dataset."""

    def stage(self, delivery: Delivery, transfer: Transfer) -> Delivery:
        """Get the files there, where no reader is sent. The answer says how many bytes were reused."""

    def commit(self, delivery: Delivery, save: Callable[[Delivery], None]) -> Delivery:
        """Make them a delivery. What `was_published` would need after a crash goes to `save` in time."""

    def point(self, delivery: Delivery) -> Delivery:
        """Make it the one that readers of the latest get."""

    def was_published(self, delivery: Delivery) -> bool: ...

    def leftovers(self, delivery: Delivery) -> str | None:
        """Where an upload that was not published still has files, if it has."""

    def clean_up(self, delivery: Delivery) -> str:
        """Remove all that an upload left but a published delivery. For one without, say how things stand."""


class Destination(Protocol):
    """Where one format of one dataset goes. Making one touches no network."""

    place: Place
    attempts: int

    def connect(self) -> AbstractContextManager[Remote]: ...

    def state_after_failure(self, delivery: Delivery) -> str:
        """How things stand after an upload that failed, if the server cannot be asked."""
