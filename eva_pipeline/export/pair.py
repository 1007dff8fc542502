"""A pair's place on disk, and the swap that publishes it whole or not at all."""

import logging
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from uuid import uuid4

from eva_pipeline.base import durable
from eva_pipeline.base.errors import ExportError
from eva_pipeline.export.ownership import set_aside, stray_files, why_not_ours
from eva_pipeline.export.record import RECORD, Record
from eva_pipeline.export.verify.report import REPORT, Report
from eva_pipeline.model import hub, layout
from eva_pipeline.model.locks import Lock
from eva_pipeline.model.options import ExportOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pair:
    raw: Path
    format: str
    tag: str | None = None
    """None for the current export."""

    @property
    def path(self) -> Path:
        return (tags_root(self.raw) / self.tag if self.tag else layout.export_root(self.raw)) / self.format

    @property
    def resolved_path(self) -> Path:
        return self.path.parent.resolve() / self.format

    @property
    def qa_report(self) -> Path:
        return self.path.parent / "reports" / f"{self.format}.html"

    @property
    def unpublished(self) -> Path:
        """Holds the files that an export has made so far, in case it is killed."""
        return self._sibling("spare")

    @property
    def lock(self) -> Lock:
        return Lock(self._sibling("lock"))

    @property
    def label(self) -> str:
        tagged = f" tagged {self.tag}" if self.tag else ""
        return f"the {self.format} export of {layout.dataset_name(self.raw)}{tagged}"

    @property
    def previous(self) -> Path:
        """Where the old pair waits while the new one is renamed, on a system that cannot exchange them."""
        return self._sibling("previous")

    def record(self) -> Record | None:
        """None if there is none that can be read."""
        with suppress(ExportError):
            return Record.read(self.path / RECORD)
        return None

    def report(self) -> Report | None:
        """Of its last verification. None if there is none that can be read."""
        with suppress(ExportError):
            return Report.read(self.path / REPORT)
        return None

    def kept_options(self) -> ExportOptions | None:
        record = self.record()
        return record.kept_options if record else None

    def require(self) -> None:
        self._tidy()
        if not self.path.exists():
            tagged = ["--as-of", self.tag, "--tag", self.tag] if self.tag else []
            command = shlex.join(["eva-pipeline", "export", str(self.raw), *tagged, "--format", self.format])
            raise ExportError(f"There is no completed {self.format} export at {self.path}.\nRun: {command}")
        if layout.hub_repository(self.raw) and (record := self.record()):
            made_from = Path(record.source_dir)
            if made_from != self.raw.resolve() and (address := hub.address_of(made_from)):
                raise ExportError(f"The Hub has moved on since {self.label}. Export again, or give {address}")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep every other export, verification and upload off this pair, waiting for them if need be."""
        self._require_ours()
        make_export_root(self.raw)
        if self.lock.is_held():
            log.warning("Waiting for another command that is working on %s.", self.label)
        with self.lock.held():
            self._recover()
            self._require_ours()
            yield

    @contextmanager
    def disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            place = f" ({error.filename})" if error.filename else ""
            raise ExportError(
                f"Work on {self.label} stopped: {error.strerror or error}{place}.\n"
                "No partial export was published. Put the cause right and run the command again."
            ) from error

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A new folder beside the pair, which is gone afterwards whatever happens."""
        with self.held():
            if self.path.is_symlink():
                raise ExportError(
                    f"{self.path} is a link. To export elsewhere, link {self.path.parent} instead."
                )
            folder = self._new_staging()
            try:
                folder.mkdir()
                yield folder
            finally:
                with suppress(OSError):  # Then it is left to the next command, as after a kill.
                    self._recover()

    def swap_in(self, staging: Path) -> None:
        """Put a synced staging folder in the pair's place. The old pair goes when `staging()` ends."""
        self._require_ours()
        if not self.path.exists():
            staging.rename(self.path)
        elif not durable.exchange(staging.rename(self._swapping), self.path):
            self.path.rename(self.previous)
            self._swapping.rename(self.path)
        durable.sync(self.path.parent)

    def remove(self) -> None:
        """Hold the pair. Files of someone else's in it are set aside."""
        self.withdraw_qa_report()
        if self.path.exists():
            self.path.rename(self._swapping)
        self._recover()
        shutil.rmtree(self.unpublished, ignore_errors=True)

    def is_our_report(self, page: bytes) -> bool:
        return f": QA report ({self.format})</title>".encode() in page

    def withdraw_qa_report(self) -> None:
        """Free the QA report's place. A file there that is no report of ours is set aside."""
        if not self.qa_report.exists():
            return
        if self.is_our_report(self.qa_report.read_bytes()):
            self.qa_report.unlink()
        else:
            set_aside(self.qa_report.parent, [self.qa_report.name], self.qa_report.parent)

    def _require_ours(self) -> None:
        if self.path.resolve().is_relative_to(self.raw.resolve()) and not layout.is_mix(self.raw):
            raise ExportError(f"{self.path} leads into the raw dataset, where an export never writes.")
        if conflict := why_not_ours(self.path, self.raw):
            raise ExportError(
                f"{conflict}, so it was left as it is.\n"
                f"Move it away, or make {self.path.parent} a folder that this dataset has to itself."
            )

    def _tidy(self) -> None:
        """Clear up after a command that was killed, unless one is at work or the folder is read-only."""
        if self.previous.exists() or self._swapping.exists() or self._stagings():
            with suppress(OSError), self.lock.attempt() as is_ours:
                if is_ours:
                    self._recover()

    def _recover(self) -> None:
        if self.previous.exists() and not self.path.exists():
            self.previous.rename(self.path)
        for old in (self.previous, self._swapping):
            if old.exists():
                set_aside(old, stray_files(old), self.path)
                # Renamed before it is removed, so that a half-removed pair is never taken for a whole one.
                old.rename(self._new_staging())
        for dead in self._stagings():
            shutil.rmtree(dead, ignore_errors=True)

    @property
    def _swapping(self) -> Path:
        """Holds the new pair before the exchange and the old one after it, so always a whole pair."""
        return self._sibling("swapping")

    def _new_staging(self) -> Path:
        return self._sibling(f"staging-{uuid4().hex}")

    def _stagings(self) -> list[Path]:
        return list(self.path.parent.glob(f".{self.format}.staging-{'[0-9a-f]' * 32}"))

    def _sibling(self, role: str) -> Path:
        return self.path.with_name(f".{self.format}.{role}")


def tags_root(raw: Path) -> Path:
    return layout.export_root(raw) / "versions"


def make_export_root(raw: Path) -> None:
    """Make the folder that a dataset's exports go to, or say how to give it one elsewhere."""
    folder = layout.export_root(raw)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        link = shlex.join(["ln", "-s", str(raw), layout.dataset_name(raw)])
        raise ExportError(
            f"{folder} cannot be written: {error.strerror}.\n"
            f"To keep the exports elsewhere, run this in a folder of your own and use the link as RAW: {link}"
        ) from error
