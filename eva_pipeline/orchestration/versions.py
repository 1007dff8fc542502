"""Data versions. Each is a digest of content, so a rerun that changes nothing makes nothing stale."""

from collections.abc import Mapping

import dagster as dg

from eva_pipeline.base.fingerprint import Fingerprint, file_sha256, value_sha256
from eva_pipeline.catalog.validation import Validation
from eva_pipeline.export.record import Record, description_sha256, metadata_sha256
from eva_pipeline.model.plan import Plan
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source


def of_validation(validation: Validation) -> dg.DataVersion:
    source = validation.source
    episodes = [_episode(source, scan) for scan in validation.scans]
    return dg.DataVersion(value_sha256([_dataset(source, validation.statistics.files), episodes]))


def of_plan(plan: Plan) -> dg.DataVersion:
    subsets = {
        subset: [
            own.info.fields,
            [[each.table_recipe, _episode(plan.source, each.scan)] for each in own.episodes],
        ]
        for subset, own in plan.parts.items()
    }
    skipped = [(scan.episode.index, causes) for scan, causes in plan.skipped]
    return dg.DataVersion(value_sha256([_dataset(plan.source, plan.statistics_files), subsets, skipped]))


def of_record(record: Record) -> dg.DataVersion:
    return dg.DataVersion(value_sha256([own.manifest_sha256 for own in record.subsets.values()]))


def _dataset(source: Source, statistics_files: Mapping[str, Fingerprint | None]) -> object:
    side_files = {name: file_sha256(source.root / name) for name in source.side_files.whole}
    return [description_sha256(source), side_files, _contents(statistics_files)]


def _episode(source: Source, scan: Scan) -> object:
    episode = scan.episode
    said = metadata_sha256(source, episode, scan.task_indices)
    return [episode.index, said, repr(episode.edits), _contents(scan.fingerprints)]


def _contents(files: Mapping[str, Fingerprint | None]) -> object:
    return {name: fingerprint and fingerprint.digest for name, fingerprint in files.items()}
