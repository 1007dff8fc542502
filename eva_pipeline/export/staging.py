"""Writes a plan's pair into a staging folder, and verifies it there while the disk syncs it."""

import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.durable import sync_tree
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog import cache
from eva_pipeline.export.building import Writer, Written
from eva_pipeline.export.marker import write_marker
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.provenance import make_record
from eva_pipeline.export.record import RECORD, Record, SubsetRecord
from eva_pipeline.export.reuse import EarlierWork
from eva_pipeline.export.table_statistics import STATISTICS
from eva_pipeline.export.trust import Trust
from eva_pipeline.export.verify.pair import verify_pair
from eva_pipeline.export.verify.report import REPORT, Report, VerificationError
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.formats.registry import load_format
from eva_pipeline.model import layout
from eva_pipeline.model.manifest import read_manifest, write_manifest
from eva_pipeline.model.plan import Plan
from eva_pipeline.model.row import Part, Subset

log = logging.getLogger(__name__)


def stage(
    plan: Plan, pair: Pair, folder: Path, earlier: EarlierWork, trust: Trust, workers: Workers
) -> tuple[Record, Report]:
    options = plan.options
    if options.deep:
        cache.clear(pair.raw, STATISTICS)
    as_written = _write_pair(plan, pair, folder, earlier, workers)
    with ThreadPoolExecutor(1) as meanwhile:
        syncing = meanwhile.submit(sync_tree, folder)
        expected = Expectations(pair.format, options.deep)
        report = verify_pair(folder, plan.source, expected, workers, as_written, trust)
    syncing.result()
    if report.is_intact and report.training_obstacles and options.strict is not False:
        raise ExportError(
            f"LeRobot could not train on {pair.label}:\n{wording.listing(report.training_obstacles)}\n"
            f"Nothing was published.{'' if options.strict else ' --no-strict publishes it all the same.'}"
        )
    if report.is_intact:
        report.write(folder / REPORT)
        return Record.read(folder / RECORD), report
    cache.clear(pair.raw, STATISTICS)  # Else a wrong entry would fail every later export too.
    if not earlier.files:
        raise VerificationError(pair.label, report)
    # Reused files are not read until they are verified, so this is where damage to one shows.
    log.warning("Files reused from the previous export may be damaged, so they are made again.")
    for subset in Subset:
        shutil.rmtree(folder / subset)
    trust.clear()
    return stage(plan, pair, folder, earlier.without_damaged_files(), trust, workers)


def _write_pair(plan: Plan, pair: Pair, folder: Path, earlier: EarlierWork, workers: Workers) -> Plan:
    """Returns the plan as this format has it."""
    source, name, options = plan.source, pair.format, plan.options
    fidelity = load_format(name).fidelity(source.info, options)
    parts = {
        part: own.for_format(fidelity.copying, reads_language=fidelity.reads_language)
        for part, own in plan.parts.items()
    }
    plan = replace(plan, parts=parts)
    plans = {folder / part: own for part, own in plan.parts.items()}
    writer = Writer(source, name, options, workers)
    written = writer.write_data(plans, earlier)
    remarks = writer.write_metadata(plans, {"dataset_format": name})
    said = [*plan.warnings, *fidelity.remarks(plan.parts[Part.TRAINING]), *remarks[folder / Part.TRAINING]]
    record = make_record(replace(plan, warnings=said), name)
    for part in plan.parts:
        write_marker(folder / part, part, record)
    if Part.HELD_OUT in plan.parts:
        _with_manifest(record.subsets[Subset.ACCEPTED], folder / Part.HELD_OUT, written)
    subsets = {
        subset: _with_manifest(own, folder / subset, written) for subset, own in record.subsets.items()
    }
    record = record.model_copy(update={"subsets": subsets, "pair_dir": str(pair.resolved_path)})
    (folder / RECORD).write_bytes(record.to_bytes())
    return plan


def _with_manifest(record: SubsetRecord, root: Path, written: dict[Path, Written]) -> SubsetRecord:
    """Write the manifest of all under the folder, a dataset within it too, and describe those files."""
    made = {
        (folder.relative_to(root) / job.path).as_posix(): (job, sums)
        for folder, own in written.items()
        if folder.is_relative_to(root)
        for job, sums in own
    }
    manifest_sha256 = write_manifest(root, {file: sums.sha256 for file, (_, sums) in made.items()})
    listed = read_manifest(root, manifest_sha256)
    content = {
        file: own for file, own in listed.items() if not file.endswith((layout.MARKER, layout.MANIFEST))
    }
    files = {
        "manifest_sha256": manifest_sha256,
        "content_sha256": value_sha256(content),
        "size_bytes": sum((root / file).stat().st_size for file in [*listed, layout.MANIFEST]),
        "recipes": {file: (job.recipe, job.pictures) for file, (job, _) in made.items()},
        "digests": {sums.sha256: sums.digest for _, sums in made.values()},
    }
    return record.model_copy(update=files)
