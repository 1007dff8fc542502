"""Decides whether an accepted subset may leave the machine. It believes nothing but the disk."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_128

from eva_pipeline.base import wording
from eva_pipeline.base.errors import DeliveryError, EvaError
from eva_pipeline.base.progress import Progress, silent
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.export.changes import Changes
from eva_pipeline.export.marker import marker_faults
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import RECORD, Record, SubsetRecord
from eva_pipeline.export.verify.report import REPORT, Report
from eva_pipeline.model import layout
from eva_pipeline.model.manifest import audit
from eva_pipeline.model.row import Subset, Verdict

EXPORT_AGAIN = "Export it again."


@dataclass(frozen=True)
class Permit:
    """Permission to upload these files with these checksums, and nothing else."""

    root: Path
    record: Record
    files: dict[str, str]
    warnings: list[str]

    @property
    def accepted(self) -> SubsetRecord:
        return self.record.subsets[Subset.ACCEPTED]

    def blocks(self, file: str, block_bytes: int) -> Iterator[bytes]:
        """A file to send. It ends in an error if it is not the one that was verified."""
        path, digest = self.root / file, self.accepted.digests.get(self.files[file])
        seen = xxh3_128() if digest else hashlib.sha256()
        try:
            with path.open("rb", buffering=0) as source:
                while block := source.read(block_bytes):
                    seen.update(block)
                    yield block
        except OSError as error:
            raise DeliveryError(f"{path} cannot be read: {error.strerror}.") from error
        if seen.hexdigest() != digest:
            self.require_same(file, seen.hexdigest())

    def require_same(self, file: str, sha256: str) -> None:
        """Refuse a file that, as it was sent, had another checksum."""
        if sha256 != self.files[file]:
            raise DeliveryError(f"{self.root / file} changed during the upload. {EXPORT_AGAIN}")


def authorize(
    pair: Pair,
    progress: Progress = silent,
    sha256: Callable[[Path], str] | None = None,
    *,
    require_review: bool = False,
    strict: bool = False,
) -> Permit:
    """Refuse, or say what may be sent. The answer holds while the caller holds the pair."""
    root = pair.path / Subset.ACCEPTED
    if link := next((path for path in (pair.path, root) if path.is_symlink()), None):
        raise _refusal(pair, f"{link} is a symlink.")
    record = _record(pair)
    accepted = record.subsets[Subset.ACCEPTED]
    _require_marker(pair, root, accepted)
    _require_verification(pair, record)
    found = audit(root, accepted.manifest_sha256, progress, sha256 or accepted.quick_sha256())
    if found.links:
        raise _refusal(pair, f"it holds a symlink or other special file:\n{wording.listing(found.links)}")
    if faults := [f"{file}: {cause}" for file, cause in found.faults().items()]:
        raise _refusal(pair, f"its files are not the ones that were verified:\n{wording.listing(faults)}")
    if not accepted.episodes:
        raise _refusal(pair, "the accepted subset is empty.", "Record or pass an episode, and export again.")
    changes = require_current(pair, record)
    if strict and (obstacles := Report.read(pair.path / REPORT).doubts_of_training):
        raise _refusal(pair, f"strict is set, and LeRobot may trip on it:\n{wording.listing(obstacles)}")
    if require_review:
        _require_passes(pair, accepted)
    warnings = [f"{addition}, and this delivery does not have that" for addition in changes.additions()]
    return Permit(root, record, found.listed | {layout.MANIFEST: accepted.manifest_sha256}, warnings)


def require_current(pair: Pair, record: Record) -> Changes:
    changes = Changes.since(record, read_raw(pair.raw))
    if contradictions := changes.contradictions():
        raise _refusal(pair, f"since the export, {'; '.join(contradictions)}.")
    return changes


def _record(pair: Pair) -> Record:
    try:
        return Record.read(pair.path / RECORD)
    except EvaError as error:
        raise _refusal(pair, f"it is not a completed export: {error}") from error


def _require_marker(pair: Pair, root: Path, accepted: SubsetRecord) -> None:
    try:
        faults = list(marker_faults(root, pair.raw, Subset.ACCEPTED, pair.format, accepted.source_indices))
    except EvaError as error:
        raise _refusal(pair, f"{layout.MARKER} is unreadable: {error}") from error
    if faults:
        raise _refusal(pair, f"in {layout.MARKER}, {faults[0]}.")


def _require_verification(pair: Pair, record: Record) -> None:
    remedy = "Run eva-pipeline verify."
    try:
        report = Report.read(pair.path / REPORT)
    except EvaError as error:
        raise _refusal(pair, f"it has no verification: {error}", remedy) from error
    if not report.passed:
        raise _refusal(pair, f"its last verification failed:\n{wording.listing(report.faults)}")
    if report.export_id != record.export_id:
        raise _refusal(pair, f"its {REPORT} is that of another export.", remedy)


def _require_passes(pair: Pair, accepted: SubsetRecord) -> None:
    """The pair may be older than the setting, or have been made without it."""
    if unreviewed := [episode.index for episode in accepted.episodes if episode.verdict != Verdict.PASS]:
        raise _refusal(
            pair,
            f"require_review is set, and nobody has passed {wording.name_episodes(unreviewed)}.",
            "Export it again with --require-review, which accepts only what has been passed.",
        )


def _refusal(pair: Pair, cause: str, remedy: str = EXPORT_AGAIN) -> DeliveryError:
    return DeliveryError(f"Refusing to upload {pair.label}: {cause}\n{remedy}")
