"""The upload from end to end: the gate, staging, the commit, the pointer to the latest, and the record."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from eva_pipeline.base.errors import DeliveryError, EvaError
from eva_pipeline.base.progress import Progress, silent
from eva_pipeline.delivery import gate
from eva_pipeline.delivery.destination import Destination, Remote
from eva_pipeline.delivery.errors import LinkLost, RateLimited
from eva_pipeline.delivery.ledger import Delivery, Ledger
from eva_pipeline.delivery.registry import load_destination
from eva_pipeline.delivery.transfer import Transfer
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import RECORD, Record
from eva_pipeline.export.versions.tags import checked_tag
from eva_pipeline.model.layout import raw_root
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import Subset
from eva_pipeline.settings import Settings

log = logging.getLogger(__name__)

FIRST_PAUSE_SEC = 0.5
MAX_PAUSE_SEC = 30
# The Hub counts commits by the hour.
MAX_RATE_LIMITED_SEC = 2 * 3600


def upload(
    raw: Path,
    name: str,
    settings: Settings,
    *,
    to: str | None = None,
    tag: str | None = None,
    required: ExportOptions | None = None,
    read_back: bool = False,
    once: bool = False,
    progress: Progress = silent,
) -> Delivery:
    """Deliver a pair's accepted subset. With `once`, return an earlier delivery of it if there is one."""
    pair = Pair(raw_root(raw), name, None if tag is None else checked_tag(tag))
    destination = load_destination(pair, settings, to)
    pair.require()
    # Holding the pair keeps a re-export from replacing it halfway.
    with pair.held():
        permit = gate.authorize(pair, required or settings.export_options, progress)
        for warning in permit.warnings:
            log.warning("%s.", warning)
        return _Upload(pair, destination, permit, read_back, progress).run(once)


def current_delivery(pair: Pair, settings: Settings, to: str | None = None) -> Delivery | None:
    """The latest delivery to that destination, if it is of the pair's very files. It asks no server."""
    accepted = Record.read(pair.path / RECORD).subsets[Subset.ACCEPTED]
    return Ledger(pair.raw).current(load_destination(pair, settings, to).place, accepted)


def why_not_automatic(pair: Pair, settings: Settings, to: str | None = None) -> str | None:
    """Why automation has nothing to send there, if it has not."""
    if not Record.read(pair.path / RECORD).subsets[Subset.ACCEPTED].episodes:
        return "The accepted subset is empty."
    earlier = current_delivery(pair, settings, to)
    return f"The same files were delivered before, to {earlier.remote_path}." if earlier else None


class _Upload:
    def __init__(
        self, pair: Pair, destination: Destination, permit: gate.Permit, read_back: bool, progress: Progress
    ) -> None:
        self._pair, self._destination, self._ledger = pair, destination, Ledger(pair.raw)
        self._delivery = Delivery(
            id=uuid4().hex,
            format=pair.format,
            **destination.place._asdict(),
            started_at=datetime.now(UTC),
            source_episode_indices=permit.accepted.source_indices,
            source_episode_origins=[each.origin for each in permit.accepted.episodes if each.origin],
            version=permit.record.version_id,
            tag=pair.tag,
            manifest_sha256=permit.accepted.manifest_sha256,
            content_sha256=permit.accepted.content_sha256,
            files=len(permit.files),
            size_bytes=permit.accepted.size_bytes,
            read_back=read_back,
            warnings=permit.warnings,
        )
        self._transfer, self._has_begun = Transfer(permit, self._ledger, progress), False

    def run(self, once: bool) -> Delivery:
        try:
            return self._with_retries(once)
        except BaseException as error:
            if not self._has_begun:
                raise
            outcome = self._give_up()
            if isinstance(error, DeliveryError):
                raise DeliveryError(f"{error}\n{outcome}") from error
            raise

    def _with_retries(self, once: bool) -> Delivery:
        attempt, attempts, waited_sec = 1, self._destination.attempts, 0
        while True:
            try:
                with self._destination.connect() as remote:
                    return self._attempt(remote, once)
            except RateLimited as error:
                if (waited_sec := waited_sec + error.wait_sec) > MAX_RATE_LIMITED_SEC:
                    raise
                log.warning("%s Waiting %d s, as it asks.", error, error.wait_sec)
                time.sleep(error.wait_sec)
            except LinkLost as error:
                if attempt == attempts or not self._has_begun:
                    raise
                pause_sec = min(FIRST_PAUSE_SEC * 2 ** (attempt - 1), MAX_PAUSE_SEC)
                attempt += 1
                log.warning("%s Attempt %d of %d in %g s.", error, attempt, attempts, pause_sec)
                time.sleep(pause_sec)

    def _attempt(self, remote: Remote, once: bool) -> Delivery:
        permit = self._transfer.permit
        if not self._has_begun:
            self._settle_earlier_uploads(remote)
            if once and (earlier := self._ledger.current(self._delivery.place, permit.accepted)):
                return earlier
            remote.require_own_latest(self._delivery, self._ledger)
            self._delivery = self._ledger.begin(self._delivery)
            self._has_begun = True
        if not remote.was_published(self._delivery):
            self._delivery = remote.stage(self._delivery, self._transfer)
            gate.require_current(self._pair, permit.record, permit.required)  # A transfer can take hours.
            self._delivery = remote.commit(self._delivery, self._save)
        return self._point(remote, self._delivery)

    def _point(self, remote: Remote, delivery: Delivery) -> Delivery:
        remote.require_own_latest(delivery, self._ledger)  # Another dataset may have come meanwhile.
        return self._record(remote.point(delivery))

    def _save(self, delivery: Delivery) -> None:
        self._delivery = self._ledger.save(delivery)

    def _settle_earlier_uploads(self, remote: Remote) -> None:
        """Deal with what this dataset's dead uploads left on this server, and with nothing else."""
        for pair in {Pair(self._pair.raw, each.format, each.tag) for each in self._ledger.unfinished()}:
            if pair == self._pair or not pair.path.parent.exists():
                self._settle_dead_uploads(remote, pair)
                continue
            with pair.lock.attempt() as is_free:
                if is_free:
                    self._settle_dead_uploads(remote, pair)

    def _settle_dead_uploads(self, remote: Remote, pair: Pair) -> None:
        """Hold that pair. The records are read under it, since an upload may have just ended."""
        for earlier in self._ledger.unfinished():
            is_of_pair = (earlier.format, earlier.tag) == (pair.format, pair.tag)
            if not is_of_pair or not earlier.place.shares_server(self._delivery.place):
                continue
            try:
                if remote.was_published(earlier):
                    self._complete(remote, earlier)
                elif self._ledger.is_surely_ours(earlier):
                    self._discard(remote, earlier)
                elif folder := remote.leftovers(earlier):
                    log.warning(
                        "%s stays on the server: it may be another copy of this dataset's. "
                        "Remove it if no upload is running.",
                        folder,
                    )
            except LinkLost:
                raise
            except DeliveryError as error:
                log.warning("An earlier upload's staging stays on the server. %s", error)

    def _complete(self, remote: Remote, delivery: Delivery) -> Delivery:
        """Record an upload that did get published. Readers are sent only to files that the gate just saw."""
        ours = self._delivery
        if (delivery.place, delivery.manifest_sha256) == (ours.place, ours.manifest_sha256):
            with suppress(DeliveryError):
                return self._point(remote, delivery)
        if self._ledger.is_surely_ours(delivery):
            remote.clean_up(delivery)
        return self._record(delivery.changed(was_interrupted=True))

    def _discard(self, remote: Remote, delivery: Delivery) -> str:
        if delivery.target is not None:
            delivery = self._ledger.save(delivery.changed(target=None))
        outcome = remote.clean_up(delivery)
        self._ledger.forget(delivery)
        return outcome

    def _give_up(self) -> str:
        with suppress(EvaError), self._destination.connect() as remote:
            if not remote.was_published(self._delivery):
                return self._discard(remote, self._delivery)
            delivery = self._complete(remote, self._delivery)
            reached = f"The files did reach {delivery.remote_path}, and the delivery is recorded."
            if delivery.latest_path is None:
                return f"{reached} Readers of the latest may not get it until you upload again."
            return reached
        return self._destination.state_after_failure(self._delivery)

    def _record(self, delivery: Delivery) -> Delivery:
        return self._ledger.save(delivery.changed(delivered_at=datetime.now(UTC)))
