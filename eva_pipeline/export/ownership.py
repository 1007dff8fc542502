"""Tells what in an export folder we wrote for a source. Nothing else is ever replaced or removed."""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp

from eva_pipeline.base import durable, wording
from eva_pipeline.base.documents import read_json
from eva_pipeline.base.errors import DatasetError, ExportError
from eva_pipeline.catalog.versions.log import VersionLog
from eva_pipeline.export.record import RECORD, Record
from eva_pipeline.export.verify.report import REPORT
from eva_pipeline.model import layout
from eva_pipeline.model.manifest import listed_files, walk
from eva_pipeline.model.row import Subset

log = logging.getLogger(__name__)


def why_not_ours(folder: Path, raw: Path) -> str | None:
    """None if the pair's place is free, or holds what we wrote for this source, here or before it moved."""
    if raw.resolve().is_relative_to(folder.resolve()):
        return f"{folder} holds the raw dataset itself"
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return None
    try:
        record = Record.read(folder / RECORD)
    except ExportError:
        if any(_is_marked_for(folder / subset, raw) for subset in Subset):
            return None
        return f"{folder} is not an export that eva-pipeline made of this dataset"
    if record.source_dir == str(raw.resolve()) or _is_of_moved_source(record, folder, raw):
        return None
    return f"{folder} is the export of another dataset, {record.source_dir}"


def stray_files(folder: Path) -> list[str]:
    """The files in a pair that its manifests do not list."""
    ours = {RECORD, REPORT}
    for subset in Subset:
        ours.update(f"{subset}/{file}" for file in [layout.MANIFEST, *listed_files(folder / subset)])
    files, links = walk(folder)
    return [file for file in files if file not in ours] + links


def set_aside(folder: Path, files: list[str], place: Path) -> None:
    """Move some of a folder's files into a new folder beside `place`, where they lay."""
    if not files:
        return
    prefix = f"{place.name}.set-aside-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-"
    aside = Path(mkdtemp(prefix=prefix, dir=place.parent))
    aside.chmod(folder.stat().st_mode)
    warning = "Warning: %s held files that eva-pipeline did not write. They are now in %s:\n%s"
    log.warning(warning, place, aside, wording.listing(files))
    for file in files:
        (aside / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).rename(aside / file)
        durable.sync((aside / file).parent)
    durable.sync(place.parent)


def _is_marked_for(subset: Path, raw: Path) -> bool:
    """A pair whose record is damaged is known by its markers. EVA's own have no format version."""
    with suppress(DatasetError):
        marker = read_json(subset / layout.MARKER)
        return "format_version" in marker and marker.get("source_dir") == str(raw.resolve())
    return False


def _is_of_moved_source(record: Record, folder: Path, raw: Path) -> bool:
    """Whether the dataset has the version or the files of a source that no longer exports to this folder."""
    source = Path(record.source_dir)
    if (repository := layout.hub_repository(source)) and repository == layout.hub_repository(raw.resolve()):
        return True  # Its revisions share their exports.
    published_at = Path(record.pair_dir or layout.export_root(source) / record.format)
    if layout.key_file(source).exists() and published_at.resolve() == folder.resolve():
        return False
    if VersionLog(raw).has(record.subsets[Subset.ACCEPTED].manifest_sha256):
        return True
    return not record.episodes or any(
        all(fingerprint.matches(raw / file) for file, fingerprint in episode.files.items())
        for episode in record.episodes
    )
