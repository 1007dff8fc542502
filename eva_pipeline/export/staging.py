"""Writes a plan's pair into a staging folder, and verifies it there."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.base.workers import Workers
from eva_pipeline.export.building import write_data, write_metadata
from eva_pipeline.export.marker import write_marker
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.provenance import make_record
from eva_pipeline.export.record import RECORD, Record
from eva_pipeline.export.reuse import EarlierWork
from eva_pipeline.export.verify.pair import verify_pair
from eva_pipeline.export.verify.report import REPORT, Report, VerificationError
from eva_pipeline.formats.registry import load_format
from eva_pipeline.model import layout
from eva_pipeline.model.manifest import read_manifest, walk, write_manifest
from eva_pipeline.model.plan import Plan
from eva_pipeline.model.row import Subset

log = logging.getLogger(__name__)


def stage(
    plan: Plan, pair: Pair, folder: Path, earlier: EarlierWork, workers: Workers
) -> tuple[Record, Report]:
    options = plan.options
    _write_pair(plan, pair, folder, earlier, workers)
    report = verify_pair(
        folder,
        plan.source,
        pair.format,
        workers,
        deep=options.deep,
        staged=True,
        stated=plan.camera_statistics,
    )
    if report.passed and report.training_obstacles and options.strict:
        raise ExportError(
            f"LeRobot could not train on {pair.label}, and --strict refuses that:\n"
            f"{wording.listing(report.training_obstacles)}\nNothing was published."
        )
    if report.passed:
        report.write(folder / REPORT)
        return Record.read(folder / RECORD), report
    if not earlier.files:
        raise VerificationError(pair.label, report)
    # Reused files are not read until they are verified, so this is where damage to one shows.
    log.warning("Files reused from the previous export may be damaged, so they are made again.")
    for subset in plan.subsets:
        shutil.rmtree(folder / subset)
    return stage(plan, pair, folder, earlier.without_damaged_files(), workers)


def _write_pair(plan: Plan, pair: Pair, folder: Path, earlier: EarlierWork, workers: Workers) -> None:
    source, name, options, subsets = plan.source, pair.format, plan.options, {}
    fidelity = load_format(name).fidelity(source.info, options)
    copying = fidelity.copying
    if copying and options.strict:
        copying = replace(copying, hidden_frames=False)
    plan = replace(
        plan,
        subsets={subset: own.with_copying(copying) for subset, own in plan.subsets.items()},
        warnings=[*plan.warnings, *fidelity.remarks(plan.subsets[Subset.ACCEPTED])],
    )
    plans = {folder / subset: own for subset, own in plan.subsets.items()}
    written = write_data(source, plans, name, options, earlier, workers)
    record = make_record(plan, name)
    for subset, own in plan.subsets.items():
        root = folder / subset
        write_metadata(source, own, name, options, root, workers, {"dataset_format": name})
        write_marker(root, source.root, subset, record)
        manifest_sha256 = write_manifest(root, {job.path: sums.sha256 for job, sums in written[root]})
        files = {
            "manifest_sha256": manifest_sha256,
            "content_sha256": value_sha256(read_manifest(root, manifest_sha256) | {layout.MARKER: ""}),
            "size_bytes": sum((root / file).stat().st_size for file in walk(root)[0]),
            "recipes": {job.path: (job.recipe, job.pictures) for job, _ in written[root]},
            "digests": {sums.sha256: sums.digest for _, sums in written[root]},
        }
        subsets[subset] = record.subsets[subset].model_copy(update=files)
    record = record.model_copy(update={"subsets": subsets, "pair_dir": str(pair.resolved_path)})
    (folder / RECORD).write_bytes(record.to_bytes())
