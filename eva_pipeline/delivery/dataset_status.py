"""How a dataset stands: its episodes, its exports and its deliveries."""

from collections import Counter
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.delivery.status import delivery_statuses
from eva_pipeline.export.reverifying import restated_status
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import Subset
from eva_pipeline.model.split import SplitRule


def dataset_status(raw: Path, required: ExportOptions) -> Row:
    dataset, rule = read_raw(raw, keep=False), SplitRule(required)
    subsets = Counter(map(rule.subset, dataset.rows))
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
        "doubtful": [row.index for row in dataset.rows if row.is_doubtful],
        "deliveries": [standing.to_json() for standing in delivery_statuses(dataset, rule)],
    }
