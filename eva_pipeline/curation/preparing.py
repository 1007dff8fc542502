"""What the command and the Python function do once, before they export in any format."""

from pathlib import Path

from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.fetching import fetch_episodes
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.settings import Settings


def prepare_export(raw: Path, settings: Settings, workers: Workers, *, fetch_rejected: bool) -> None:
    if fetch_rejected:
        fetch_episodes(read_raw(raw).episodes, workers.progress)
    if settings.pipeline.plugins:
        from eva_pipeline.curation.inspection.outcome import apply_changed_checks  # It is slow to import.

        apply_changed_checks(raw, settings, workers)
