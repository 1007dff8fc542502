"""Writes planned datasets into folders, for an export and for an import alike.

Nothing is synced here: that would wait for the data, which the disk can write during the verification.
"""

import shutil
from itertools import starmap
from pathlib import Path
from typing import cast

import numpy.ma  # noqa: F401  # Arrow needs it to write, and forked workers get it from here.

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row, to_document, to_lines
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.fingerprint import Checksums
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.validation import refusal
from eva_pipeline.export.reuse import EarlierWork, KeptFile, NewFile
from eva_pipeline.export.side_writing import write_side_files
from eva_pipeline.export.subset_statistics import subset_statistics, with_usable_quantiles
from eva_pipeline.formats.registry import load_format
from eva_pipeline.model import layout, modality, statistics
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.format import STORED_AS, Job
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import PlannedDataset
from eva_pipeline.model.source import Source

SHORT_JOB_BYTES = 2**24

Written = list[tuple[Job, Checksums]]


def write_data(
    source: Source,
    plans: dict[Path, PlannedDataset],
    name: str,
    options: ExportOptions,
    earlier: EarlierWork,
    workers: Workers,
) -> dict[Path, Written]:
    jobs = [(job, root) for root, plan in plans.items() for job in load_format(name).jobs(plan, options)]
    kept = [(job, root) for job, root in jobs if job.recipe in earlier.files]
    new = [earlier.new_file(job, root) for job, root in jobs if job.recipe not in earlier.files]
    _require_room(next(iter(plans)).parent, sum(file.job.size_bytes for file in new))
    # The longest first, so that no worker is left alone with one at the end.
    # Short ones keep their order, in which neighbours share a source's shard.
    new.sort(key=lambda file: (file.earlier is not None, -(file.job.size_bytes // SHORT_JOB_BYTES)))
    reused = sum(file.earlier is not None for file in new)
    stage = f"Writing {name} ({reused:,} from earlier work)" if reused else f"Writing {name}"
    checksums = workers.map("Keeping unchanged files", KeptFile.make, list(starmap(earlier.kept_file, kept)))
    outcomes = workers.map(stage, NewFile.make, new)
    if failures := [outcome for outcome in outcomes if isinstance(outcome, Finding)]:
        raise refusal(f"{source.name} cannot be written as {name}", failures)
    written: dict[Path, Written] = {root: [] for root in plans}
    for (job, root), own in zip(kept, checksums, strict=True):
        written[root].append((job, own))
    for file, outcome in zip(new, outcomes, strict=True):
        written[file.root].append((file.job, cast(Checksums, outcome)))
    return written


def write_metadata(
    source: Source,
    plan: PlannedDataset,
    name: str,
    options: ExportOptions,
    root: Path,
    workers: Workers,
    stated: Row,
) -> list[str]:
    """`stated` goes into `info.json`, over what the plan gives. Returns what a user should know."""
    format, info, episodes = load_format(name), plan.info, plan.episodes
    fidelity = format.fidelity(info, options)
    each, pooled = subset_statistics(plan, plan.relative_actions if fidelity.is_lerobot else None, workers)
    pooled, remarks = with_usable_quantiles(pooled, info)
    if fidelity.is_lerobot:
        if any(statistics.stated_unit_mm(feature) != 1 for feature in info.features.values()):
            *each, pooled = (statistics.in_stated_units(own, info.features) for own in [*each, pooled])
        left_out = statistics.refused_by_lerobot(each, info.cameras)
        *each, pooled = ({name: own[name] for name in own if name not in left_out} for own in [*each, pooled])
    videos = sum(len(episode.video_keys) for episode in episodes)
    totals = info.totals(episodes=len(episodes), frames=plan.frames, tasks=len(plan.tasks), videos=videos)
    described = {
        "splits": plan.splits,
        "chunks_size": info.chunks_size,
        "features": info.features,
    } | ({STORED_AS: dict(fidelity.places)} if fidelity.places else {})
    (root / "meta").mkdir(parents=True)
    fields = format.finalize(root, plan, each, info.fields | totals | described | stated)
    (root / layout.INFO).write_bytes(to_document(fields))
    (root / layout.STATS).write_bytes(to_document(statistics.to_json(pooled)))
    (root / layout.EPISODES).write_bytes(to_lines(episode.row for episode in episodes))
    tasks = ({"task_index": index, "task": task} for index, task in plan.tasks.items())
    (root / layout.TASKS).write_bytes(to_lines(tasks))
    write_side_files(source, plan, root, fields)
    if fidelity.has_modality and (parts := modality.for_export(source)):
        (root / modality.MODALITY).write_bytes(to_document(parts))
    return remarks


def _require_room(folder: Path, size_bytes: int) -> None:
    if size_bytes > (free := shutil.disk_usage(folder).free):
        raise ExportError(
            f"The export needs about {wording.size(size_bytes)}, but {folder.parent} has "
            f"{wording.size(free)} free. Nothing was written."
        )
