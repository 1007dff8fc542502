"""How a dataset stands: its episodes, its exports and its deliveries."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.catalog import cache
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.next_export import split_rule
from eva_pipeline.delivery.status import delivery_statuses
from eva_pipeline.export.pair import tags_root
from eva_pipeline.export.reverifying import restated_status
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model import layout
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import Subset
from eva_pipeline.model.split import SplitRule


def dataset_status(raw: Path, required: ExportOptions) -> Row:
    dataset = read_raw(raw, keep=False)
    subsets = Counter(map(split_rule(dataset.root, required).subset, dataset.rows))
    exports = [restated_status(dataset, name, required) for name in FORMATS]
    return {
        "name": dataset.name,
        "path": dataset.root,
        "episodes": len(dataset.episodes),
        **{subset.value: subsets[subset] for subset in Subset},
        "exports": {
            e.pair.format: {
                "state": e.state,
                "reasons": e.reasons,
                "skipped": e.skipped,
                "path": e.pair.path,
                "version": e.record and e.record.version_id,
            }
            for e in exports
        },
        "disk_bytes": _disk_bytes(dataset.root),
        "doubtful": [row.index for row in dataset.rows if row.is_doubtful],
        "deliveries": [standing.to_json() for standing in delivery_statuses(dataset, SplitRule(required))],
    }


def _disk_bytes(raw: Path) -> dict[str, int]:
    """A file that a tag shares with an export counts for the export, as does what a killed one has left."""
    places = {
        "exports": [path for name in FORMATS for path in layout.export_root(raw).glob(f"*{name}*")],
        "tags": [tags_root(raw)],
        "cache": [layout.export_root(raw) / cache.FOLDER],
    }
    sizes, seen = dict.fromkeys(places, 0), set()
    for kind, folders in places.items():
        for file in (
            f"{folder}/{name}" for top in folders for folder, _, names in os.walk(top) for name in names
        ):
            with suppress(OSError):
                if (status := os.lstat(file)).st_ino not in seen:
                    seen.add(status.st_ino)
                    sizes[kind] += status.st_size
    return sizes
