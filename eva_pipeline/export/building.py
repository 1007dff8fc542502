"""Writes planned datasets into folders, for an export and for an import alike.

Nothing is synced here: that would wait for the data, which the disk can write during the verification.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy.ma  # noqa: F401  # Arrow needs it to write, and forked workers get it from here.

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row, to_document, to_lines
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.fingerprint import Checksums
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.validation import refusal
from eva_pipeline.export.reuse import EarlierWork, NewFile
from eva_pipeline.export.side_writing import write_side_files
from eva_pipeline.export.subset_statistics import subset_statistics, table_statistics, with_usable_quantiles
from eva_pipeline.export.table_statistics import Block, TableStatistics
from eva_pipeline.formats.registry import load_format
from eva_pipeline.model import layout, modality, statistics
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.format import STORED_AS, Job
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import PlannedDataset
from eva_pipeline.model.source import Source

SHORT_JOB_BYTES = 2**24

Written = list[tuple[Job, Checksums]]


@dataclass(frozen=True)
class Writer:
    source: Source
    format: str
    options: ExportOptions
    workers: Workers

    def write_data(self, plans: dict[Path, PlannedDataset], earlier: EarlierWork) -> dict[Path, Written]:
        name = self.format
        jobs = [(job, root) for root, plan in plans.items() for job in self._jobs(plan)]
        new = [earlier.new_file(job, root) for job, root in jobs if job.recipe not in earlier.files]
        _require_room(next(iter(plans)).parent, sum(file.job.size_bytes for file in new))
        written: dict[Path, Written] = {root: [] for root in plans}
        kept = [(job, root) for job, root in jobs if job.recipe in earlier.files]
        for done, (job, root) in enumerate(kept, start=1):
            written[root].append((job, earlier.files[job.recipe].keep_as(root / job.path)))
            self.workers.progress("Keeping unchanged files", done, len(kept))
        # The longest first, so that no worker is left alone with one at the end.
        # Short ones keep their order, in which neighbours share a source's shard.
        new.sort(key=lambda file: (file.earlier is not None, -(file.job.size_bytes // SHORT_JOB_BYTES)))
        reused = sum(file.earlier is not None for file in new)
        stage = f"Writing {name} ({reused:,} from earlier work)" if reused else f"Writing {name}"
        outcomes = self.workers.map(stage, NewFile.make, new)
        if failures := [outcome for outcome in outcomes if isinstance(outcome, Finding)]:
            raise refusal(f"{self.source.name} cannot be written as {name}", failures)
        for made, outcome in zip(new, outcomes, strict=True):
            written[made.root].append((made.job, cast(Checksums, outcome)))
        return written

    def _jobs(self, plan: PlannedDataset) -> Iterator[Job]:
        for job in load_format(self.format).jobs(plan, self.options):
            block = Block(plan.raw, job.block, plan.relative_actions)
            yield replace(job, write=partial(block.write, job.write)) if job.block else job

    def write_metadata(self, plans: dict[Path, PlannedDataset], stated: Row) -> dict[Path, list[str]]:
        """`stated` goes into `info.json`, over what a plan gives. Returns what a user should know of each."""
        is_lerobot = load_format(self.format).fidelity(self.source.info, self.options).is_lerobot
        tables = table_statistics(list(plans.values()), self.workers, for_lerobot=is_lerobot)
        return {root: self._describe(plan, tables.pop(0), root, stated) for root, plan in plans.items()}

    def _describe(self, plan: PlannedDataset, tables: TableStatistics, root: Path, stated: Row) -> list[str]:
        format, info, episodes = load_format(self.format), plan.info, plan.episodes
        fidelity = format.fidelity(info, self.options)
        each, pooled = subset_statistics(plan, tables, self.workers, for_lerobot=fidelity.is_lerobot)
        pooled, remarks = with_usable_quantiles(pooled, info)
        videos = sum(len(episode.video_keys) for episode in episodes)
        totals = info.totals(episodes=len(episodes), frames=plan.frames, tasks=len(plan.tasks), videos=videos)
        described = {"splits": plan.splits, "chunks_size": info.chunks_size}
        described |= {STORED_AS: dict(fidelity.places)} if fidelity.places else {}
        (root / "meta").mkdir(parents=True)
        fields = format.finalize(root, plan, each, info.fields | totals | described | stated)
        (root / layout.INFO).write_bytes(to_document(fields))
        (root / layout.STATS).write_bytes(to_document(statistics.to_json(pooled)))
        (root / layout.EPISODES).write_bytes(to_lines(episode.row for episode in episodes))
        tasks = ({"task_index": index, "task": task} for index, task in plan.tasks.items())
        (root / layout.TASKS).write_bytes(to_lines(tasks))
        write_side_files(self.source, plan, root, fields)
        if fidelity.has_modality and (parts := modality.for_export(self.source)):
            (root / modality.MODALITY).write_bytes(to_document(parts))
        return remarks


def _require_room(folder: Path, size_bytes: int) -> None:
    if size_bytes > (free := shutil.disk_usage(folder).free):
        raise ExportError(
            f"The export needs about {wording.size(size_bytes)}, but {folder.parent} has "
            f"{wording.size(free)} free. Nothing was written."
        )
