"""Makes the `Record` of a pair that is being written."""

from datetime import UTC, datetime
from uuid import uuid4

from eva_pipeline.base.fingerprint import Fingerprint
from eva_pipeline.catalog.cache import code_digest
from eva_pipeline.catalog.fetching import is_unfetched
from eva_pipeline.curation.skipping import is_unwanted
from eva_pipeline.curation.warnings import encodings
from eva_pipeline.export.record import (
    Record,
    SkippedEpisode,
    SourceEpisode,
    SubsetRecord,
    description_sha256,
    metadata_sha256,
)
from eva_pipeline.model.edits import NO_EDITS
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.plan import Plan, PlannedEpisode
from eva_pipeline.model.row import Part
from eva_pipeline.model.source import Source


def make_record(plan: Plan, name: str) -> Record:
    """Its subsets do not describe their files yet."""
    source, options = plan.source, plan.options
    stored = {episode.index: episode for episode in source.episodes}
    subsets = {
        subset: SubsetRecord(
            manifest_sha256="",
            size_bytes=0,
            episodes=[_source_episode(source, stored[each.source.index], each) for each in own],
            recipes={},
        )
        for subset, own in plan.subsets.items()
    }
    record = Record(
        export_id=uuid4().hex,
        format=name,
        source_dir=str(source.root.resolve()),
        exported_at=datetime.now(UTC),
        compression=options.compression,
        options=options,
        code_digest=code_digest(),
        description_sha256=description_sha256(source),
        info_digest=source.info.digest,
        side_files={file: Fingerprint.of(source.root / file) for file in source.side_files.whole},
        statistics_files=plan.statistics_files,
        left_behind=sorted({name for part in plan.parts.values() for name in part.left_behind}),
        relative_actions=plan.parts[Part.TRAINING].relative_actions,
        has_subtasks=plan.parts[Part.TRAINING].has_subtasks,
        subsets=subsets,
        skipped=[
            SkippedEpisode(
                index=scan.episode.index,
                causes=causes,
                task_indices=scan.task_indices,
                metadata_sha256=metadata_sha256(source, stored[scan.episode.index], scan.task_indices),
                files={file: scan.fingerprints.get(file) for file in scan.episode.files},
                is_unwanted=is_unwanted(scan.episode.row) or is_unfetched(scan.episode),
                is_unfetched=is_unfetched(scan.episode),
            )
            for scan, causes in plan.skipped
        ],
        warnings=[*plan.warnings, *encodings(plan.episodes)],
    )
    return record.model_copy(update={"version": plan.version or record.version_id})


def _source_episode(source: Source, episode: Episode, planned: PlannedEpisode) -> SourceEpisode:
    """`episode` is as the source has it, before any repair."""
    task_indices = list(planned.new_task_index)
    return SourceEpisode(
        index=episode.index,
        length=planned.length,
        verdict=episode.row.verdict,
        task_indices=task_indices,
        metadata_sha256=metadata_sha256(source, episode, task_indices),
        files=planned.scan.fingerprints,
        spans=episode.spans,
        packet_digests=planned.packet_digests,
        edits=None if planned.source.edits == NO_EDITS else planned.source.edits,
        split=episode.row.split,
        is_proposed=episode.row.is_proposed,
        origin=(episode.origin, episode.source_index) if episode.origin else None,
    )
