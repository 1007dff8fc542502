"""The names that the graph's parts know each other by."""

from collections.abc import Iterable, Sequence

import dagster as dg

from eva_pipeline.delivery.registry import DESTINATIONS
from eva_pipeline.formats.registry import FORMATS

LOCATION = "eva_pipeline"
USUAL_JOB = "export"
JOB = "every_format"
RESTATING_JOB = "restate_checks"
PARTITIONS = "datasets"
DATASETS = dg.DynamicPartitionsDefinition(name=PARTITIONS)

PARTITION_TAG = "dagster/partition"
SCHEDULE_TAG = "dagster/schedule_name"
BACKFILL_TAG = "dagster/backfill"
AUTOMATIC_TAG = "eva/automatic"
HEALING_TAG = "eva/healing"
ORPHANED_TAG = "eva/orphaned"

VALIDATED = dg.AssetKey("validated_raw")
SPLIT = dg.AssetKey("quality_split")
BROKEN_EPISODES = "broken_episodes"
"""In a check's metadata, those that stopped the run."""
CURRENT_CHECK = "current"


def export_key(name: str) -> dg.AssetKey:
    return dg.AssetKey(f"{FORMATS[name].short_name}_export")


def verified_key(name: str) -> dg.AssetKey:
    return dg.AssetKey(["verified_export", FORMATS[name].short_name])


def upload_key(name: str, to: str) -> dg.AssetKey:
    return dg.AssetKey([f"{to}_upload", FORMATS[name].short_name])


def uploads(destinations: Iterable[str] = DESTINATIONS) -> list[tuple[str, str]]:
    """Each format with each of these destinations that takes it."""
    return [(name, to) for to in destinations for name in FORMATS if DESTINATIONS[to].takes(name)]


def format_of(key: dg.AssetKey) -> str:
    """Of an export, or of a verified one."""
    return next(name for name in FORMATS if key in (export_key(name), verified_key(name)))


def exported_by(run: dg.DagsterRun) -> list[str]:
    """The formats whose export it selects. A run of a whole job selects none."""
    return [name for name in FORMATS if export_key(name) in (run.asset_selection or ())]


def selection(
    *, export: Sequence[str] = (), verify: Sequence[str] = (), upload: Sequence[tuple[str, str]] = ()
) -> list[dg.AssetKey]:
    """The assets of a run that exports some formats, verifies some as they are, and uploads some."""
    return [
        *([VALIDATED, SPLIT] if export else []),
        *map(export_key, export),
        *map(verified_key, dict.fromkeys([*export, *verify])),
        *(upload_key(name, to) for name, to in upload),
    ]
