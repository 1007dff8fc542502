"""What inspection has found already, for a reader that has no settings and inspects nothing."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from eva_pipeline.base.batch import batch
from eva_pipeline.base.durable import replace_file
from eva_pipeline.catalog.cache import cache_folder, cache_path
from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.curation.inspection.run import Inspector, among_others
from eva_pipeline.model.source import Source
from eva_pipeline.settings.inspection import Inspection


def remember_rules(raw: Path, rules: Inspection) -> None:
    """Findings are cached under their rules, so whoever recalls them must know those."""
    with suppress(OSError):
        replace_file(_rules_file(raw), rules.model_dump_json(exclude_unset=True).encode())


def was_inspected(raw: Path) -> bool:
    return cache_folder(raw, "inspection").exists()


def recall_inspection(dataset: Source) -> dict[int, Inspected]:
    """By index, for the episodes that were inspected as they are now."""
    try:
        rules = Inspection.model_validate_json(_rules_file(dataset.root).read_bytes())
    except (OSError, ValidationError):
        rules = Inspection()
    with batch():
        known = filter(None, map(Inspector(dataset.info, rules).recall, dataset.episodes))
        return {each.episode_index: each for each in among_others(known, dataset.rows, rules)}


def _rules_file(raw: Path) -> Path:
    return cache_path(raw, "inspection_rules", "the latest")
