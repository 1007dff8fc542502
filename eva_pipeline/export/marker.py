"""`meta/quality_split.json`: a folder's subset and version, and where its episodes came from."""

from collections.abc import Iterator
from pathlib import Path

from eva_pipeline.base.documents import Row, read_json, to_document
from eva_pipeline.export.record import Record
from eva_pipeline.model import layout
from eva_pipeline.model.row import VAL, Part
from eva_pipeline.model.split import RULE

FORMAT_VERSION = 1
FIRST_RULE = (
    "qc_verdict pass is accepted and fail is rejected; without a verdict, only quality red is rejected"
)


def write_marker(root: Path, part: Part, record: Record) -> None:
    episodes = {"source_episode_indices": [episode.index for episode in record.parts[part]]}
    marker = {"format_version": FORMAT_VERSION} | _identity(part, record) | episodes | _account(record)
    (root / layout.MARKER).write_bytes(to_document(marker))


def marker_faults(root: Path, part: Part, record: Record, *, every_field: bool = False) -> Iterator[str]:
    marker = read_json(root / layout.MARKER)
    account = {"format_version": FORMAT_VERSION, **_account(record)} if every_field else {}
    for field, value in (_identity(part, record) | account).items():
        if marker.get(field) != value:
            yield f"{field} is {marker.get(field)!r}, not {value!r}"
    if marker.get("source_episode_indices") != [episode.index for episode in record.parts[part]]:
        yield "source_episode_indices are not the episodes that were exported"


def _identity(part: Part, record: Record) -> Row:
    source = {"source_dir": record.source_dir, "subset": part.subset.value}
    split = {"split": VAL} if part is Part.HELD_OUT else {}
    return source | split | {"dataset_format": record.format, "version": record.version}


def _account(record: Record) -> Row:
    skipped = [{"episode_index": each.index, "causes": each.causes} for each in record.skipped]
    rule = RULE if record.format_version > 1 else FIRST_RULE
    return {"rule": FIRST_RULE if record.made_with.keep_failures else rule, "skipped_episodes": skipped}
