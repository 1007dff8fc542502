"""`meta/quality_split.json`: a folder's subset and version, and where its episodes came from."""

from collections.abc import Iterator
from pathlib import Path

from eva_pipeline.base.documents import Row, read_json, to_document
from eva_pipeline.curation.split import RULE
from eva_pipeline.export.record import Record
from eva_pipeline.model import layout
from eva_pipeline.model.row import Subset

FORMAT_VERSION = 1


def write_marker(root: Path, raw: Path, subset: Subset, record: Record) -> None:
    marker = {
        "format_version": FORMAT_VERSION,
        **_identity(raw, subset, record),
        "source_episode_indices": record.subsets[subset].source_indices,
    }
    (root / layout.MARKER).write_bytes(to_document(marker | _account(record)))


def marker_faults(
    root: Path, raw: Path, subset: Subset, record: Record, *, every_field: bool = False
) -> Iterator[str]:
    marker = read_json(root / layout.MARKER)
    account = {"format_version": FORMAT_VERSION, **_account(record)} if every_field else {}
    for field, value in (_identity(raw, subset, record) | account).items():
        if marker.get(field) != value:
            yield f"{field} is {marker.get(field)!r}, not {value!r}"
    if marker.get("source_episode_indices") != record.subsets[subset].source_indices:
        yield "source_episode_indices are not the episodes that were exported"


def _identity(raw: Path, subset: Subset, record: Record) -> Row:
    source = {"source_dir": str(raw.resolve()), "subset": subset.value}
    return source | {"dataset_format": record.format, "version": record.version}


def _account(record: Record) -> Row:
    skipped = [{"episode_index": each.index, "causes": each.causes} for each in record.skipped]
    return {"rule": RULE, "skipped_episodes": skipped}
