"""A pair's place on disk, and the swap that publishes it whole or not at all."""

import logging
import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from eva_pipeline.dataset import durable, layout
from eva_pipeline.dataset.lock import Lock
from eva_pipeline.errors import ExportError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pair:
    raw: Path
    format: str

    @property
    def path(self) -> Path:
        return layout.export_root(self.raw) / self.format

    @property
    def qa_report(self) -> Path:
        return self.path.parent / "reports" / f"{self.format}.html"

    @property
    def spare(self) -> Path:
        """Holds the episodes that an export has converted so far, in case it is killed."""
        return self._sibling("spare")

    @property
    def lock(self) -> Lock:
        return Lock(self._sibling("lock"))

    @property
    def label(self) -> str:
        return f"the {self.format} export of {layout.dataset_name(self.raw)}"

    def require(self) -> None:
        self.tidy()
        if not self.path.exists():
            command = shlex.join(["eva-pipeline", "export", str(self.raw), "--format", self.format])
            raise ExportError(f"There is no completed {self.format} export at {self.path}.\nRun: {command}")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep every other export, verification and upload off this pair, waiting for them if need be."""
        if self.path.resolve().is_relative_to(self.raw.resolve()):
            raise ExportError(f"{self.path} leads into the raw dataset, where an export never writes.")
        with ExitStack() as stack:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                if self.lock.is_held():
                    log.warning("Waiting for another command that is working on %s.", self.label)
                stack.enter_context(self.lock.held())
            except OSError as error:
                raise ExportError(f"{self.path.parent} cannot be written: {error.strerror}.") from error
            self._recover()
            yield

    @contextmanager
    def disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            place = f" ({error.filename})" if error.filename else ""
            raise ExportError(
                f"Work on {self.label} stopped: {error.strerror or error}{place}.\n"
                "No part of a pair was published. Put the cause right and run the command again."
            ) from error

    def tidy(self) -> None:
        """Clear up after a command that was killed, unless one is at work or the folder is read-only."""
        if self._previous.exists() or self._stagings():
            with suppress(OSError), self.lock.attempt() as is_ours:
                if is_ours:
                    self._recover()

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A new folder beside the pair, which is gone afterwards whatever happens."""
        with self.held():
            if self.path.is_symlink():
                raise ExportError(
                    f"{self.path} is a link. To export elsewhere, link {self.path.parent} instead."
                )
            folder = self._sibling(f"staging-{uuid4().hex}")
            try:
                folder.mkdir()
                yield folder
            finally:
                with suppress(OSError):  # Then it is left to the next command, as after a kill.
                    self._recover()

    def publish(self, staging: Path) -> None:
        """Put a staging folder in the pair's place. The old pair goes when `staging()` ends."""
        durable.sync_tree(staging)
        if not self.path.exists():
            staging.rename(self.path)
        elif not durable.exchange(staging, self.path):
            self.path.rename(self._previous)
            staging.rename(self.path)
        durable.sync(self.path.parent)

    def _recover(self) -> None:
        if self._previous.exists():
            # Renamed before it is removed, so that a half-removed pair can never be restored.
            is_replaced = self.path.exists()
            self._previous.rename(self._sibling(f"staging-{uuid4().hex}") if is_replaced else self.path)
        for dead in self._stagings():
            shutil.rmtree(dead, ignore_errors=True)

    @property
    def _previous(self) -> Path:
        return self._sibling("previous")

    def _stagings(self) -> list[Path]:
        return list(self.path.parent.glob(f".{self.format}.staging-*"))

    def _sibling(self, role: str) -> Path:
        return self.path.with_name(f".{self.format}.{role}")
