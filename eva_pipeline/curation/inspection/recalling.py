"""What inspection has found already, for a reader that has no settings and inspects nothing."""

import json
from pathlib import Path

from eva_pipeline.catalog.cache import cache_path, load, store
from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.curation.inspection.run import known_inspections
from eva_pipeline.model.plugins import Plugins
from eva_pipeline.model.source import Source
from eva_pipeline.settings.inspection import Inspection


def remember_rules(raw: Path, rules: Inspection) -> None:
    """Findings are cached under their rules, so whoever recalls them must know those."""
    store(_rules_file(raw), json.dumps([rules.model_dump(exclude_unset=True), rules.plugins.digest]).encode())


def recall_inspection(dataset: Source) -> dict[int, Inspected]:
    stated, plugins = json.loads(load(_rules_file(dataset.root)) or b'[{}, ""]')
    return known_inspections(dataset, Inspection.model_validate(stated).with_plugins(Plugins(plugins)))


def _rules_file(raw: Path) -> Path:
    return cache_path(raw, "inspection_rules", "the latest")
