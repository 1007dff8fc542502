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
from eva_pipeline.catalog.versions.log import VersionLog
from eva_pipeline.export.changes import Changes
from eva_pipeline.export.marker import marker_faults
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import RECORD, Record, SubsetRecord
from eva_pipeline.export.status import outdated_meanings, outdated_plugins, unmet_requirements
from eva_pipeline.export.trust import distrust
from eva_pipeline.export.verify.report import REPORT, Report
from eva_pipeline.export.versions.recording import complete_log
from eva_pipeline.export.versions.rejections import Rejections
from eva_pipeline.model import layout
from eva_pipeline.model.manifest import audit
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import Part, Subset
from eva_pipeline.model.split import SplitRule

EXPORT_AGAIN = "Export it again."


@dataclass(frozen=True)
class Permit:
    """Permission to upload these files with these checksums, and nothing else."""

    root: Path
    record: Record
    files: dict[str, str]
    warnings: list[str]
    required: ExportOptions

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
    required: ExportOptions,
    progress: Progress = silent,
    sha256: Callable[[Path], str] | None = None,
) -> Permit:
    """Refuse, or say what may be sent. The answer holds while the caller holds the pair."""
    root = pair.path / Subset.ACCEPTED
    if link := next((path for path in (pair.path, root) if path.is_symlink()), None):
        raise _refusal(pair, f"{link} is a symlink.")
    record = _record(pair)
    if record.format != pair.format:
        raise _refusal(pair, f"its dataset_format is {record.format!r}.")
    accepted = record.subsets[Subset.ACCEPTED]
    _require_marker(pair, root, record)
    report = _passed_verification(pair, record)
    found = audit(root, accepted.manifest_sha256, progress, sha256 or accepted.quick_sha256())
    if found.links:
        raise _refusal(pair, f"it holds a symlink or other special file:\n{wording.listing(found.links)}")
    if faults := [f"{file}: {cause}" for file, cause in found.faults().items()]:
        distrust(pair)
        raise _refusal(pair, f"its files are not the ones that were verified:\n{wording.listing(faults)}")
    if not accepted.episodes:
        raise _refusal(pair, "the accepted subset is empty.", "Record or pass an episode, and export again.")
    additions = require_current(pair, record, required)
    if unmet := unmet_requirements(record, report, required):
        raise _refusal(pair, f"{'; '.join(unmet)}.", "Export it again under these settings.")
    warnings = [f"{addition}, and this delivery does not have that" for addition in additions]
    files = found.listed | {layout.MANIFEST: accepted.manifest_sha256}
    return Permit(root, record, files, warnings, required)


def require_current(pair: Pair, record: Record, required: ExportOptions) -> list[str]:
    """Returns what the dataset has gained since. A tag may be old, but must hold no rejected take."""
    dataset = read_raw(pair.raw)
    if pair.tag:
        version = VersionLog(pair.raw).get(record.version_id)
        if rejected := Rejections(dataset, SplitRule(required)).in_version(version):
            raise _refusal(
                pair, f"it holds {rejected}, since rejected.", "Export the dataset under a new tag."
            )
        return []
    changes = Changes.since(record, dataset)
    if contradictions := changes.contradictions():
        raise _refusal(pair, f"since the export, {'; '.join(contradictions)}.")
    if outdated := outdated_meanings(record, dataset) + outdated_plugins(record, required):
        raise _refusal(pair, f"{outdated[0]}.")
    if record.version is None:
        complete_log(dataset)
    return changes.additions()


def _record(pair: Pair) -> Record:
    try:
        return Record.read(pair.path / RECORD)
    except EvaError as error:
        raise _refusal(pair, f"it is not a completed export: {error}") from error


def _require_marker(pair: Pair, root: Path, record: Record) -> None:
    try:
        # A tag belongs to its dataset wherever that has moved, which its version shows.
        here = record if pair.tag else record.model_copy(update={"source_dir": str(pair.raw.resolve())})
        faults = list(marker_faults(root, Part.TRAINING, here))
    except EvaError as error:
        raise _refusal(pair, f"{layout.MARKER} is unreadable: {error}") from error
    if faults:
        raise _refusal(pair, f"in {layout.MARKER}, {faults[0]}.")


def _passed_verification(pair: Pair, record: Record) -> Report:
    remedy = "Run eva-pipeline verify."
    try:
        report = Report.read(pair.path / REPORT)
    except EvaError as error:
        raise _refusal(pair, f"it has no verification: {error}", remedy) from error
    if not report.is_intact:
        raise _refusal(pair, f"its last verification failed:\n{wording.listing(report.faults)}")
    if report.export_id != record.export_id:
        raise _refusal(pair, f"its {REPORT} is that of another export.", remedy)
    return report


def _refusal(pair: Pair, cause: str, remedy: str = EXPORT_AGAIN) -> DeliveryError:
    return DeliveryError(f"Refusing to upload {pair.label}: {cause}\n{remedy}")
