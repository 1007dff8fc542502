"""Makes a sound v2.1 dataset from any source that can be read. The source is only ever read."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from uuid import uuid4

from eva_pipeline.base import durable, wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.checking import require_no_map
from eva_pipeline.catalog.editing import edited
from eva_pipeline.catalog.scanning import Scanner
from eva_pipeline.catalog.snapshot import read_any, read_raw
from eva_pipeline.catalog.validation import Validation
from eva_pipeline.curation.carrying import Carried
from eva_pipeline.curation.labelling import Labelling, has_subtasks, with_labels
from eva_pipeline.curation.outdated import Outdated
from eva_pipeline.curation.planning import in_splits, partition_broken, plan_dataset, relative_actions
from eva_pipeline.curation.repairs import repaired, retimed, seekable, with_ranges, with_rebuilt_list
from eva_pipeline.curation.tidying import tidied
from eva_pipeline.curation.warnings import encodings, warnings
from eva_pipeline.export import appending
from eva_pipeline.export.building import Writer
from eva_pipeline.export.reuse import EarlierWork
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.export.verify.report import Point, Report, VerificationError
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.export.verify.subset import SubsetCheck
from eva_pipeline.formats.foreign.mapping import Mapping
from eva_pipeline.formats.foreign.source import foreign_source
from eva_pipeline.formats.foreign.survey import Survey, is_foreign
from eva_pipeline.formats.registry import IMPORT_FORMAT, load_appender, load_format
from eva_pipeline.model import layout
from eva_pipeline.model.format import STORED_AS
from eva_pipeline.model.info import TOTALS, Info
from eva_pipeline.model.locks import Lock
from eva_pipeline.model.manifest import Audit
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode
from eva_pipeline.model.row import APPENDED_SPLIT, PROVENANCE_FIELDS, changed
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.side_tables import side_file
from eva_pipeline.model.source import Source
from eva_pipeline.model.source_map import SourceMap
from eva_pipeline.settings.sections import Collection


@dataclass(frozen=True)
class ImportOptions:
    retime: bool = False
    repair: bool = False
    skip_broken: bool = False
    append: bool = False
    lossless: bool = False
    map: SourceMap = field(default_factory=SourceMap)
    collection: Collection = field(default_factory=Collection)
    """It has the recorder's video settings, and the limits of its checks."""


@dataclass(frozen=True)
class Import:
    path: Path
    episodes: int = 0
    frames: int = 0
    repairs: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    already_there: int = 0
    guessed_map: str | None = None


def import_dataset(source: Path, target: Path, workers: Workers, **chosen: Any) -> Import:
    """The keywords are those of `ImportOptions`."""
    options, target = ImportOptions(**chosen), target.absolute()
    source = Path(os.path.abspath(source.expanduser()))  # noqa: PTH100
    if options.append and layout.is_dataset(target / layout.RAW):
        target /= layout.RAW
    found = _found(source, target, options, workers)
    with _staging(target) as work, workers.sharing(work):
        if raw := _existing(target, options):
            load_appender().finish_appending(target)
        if isinstance(found, Source):
            return _import(found, raw, target, work, options, workers)
        recordings = found.survey.recordings
        if options.append:
            recordings = appending.new_recordings(recordings, raw)
        done = Import(target)
        if recordings:
            limits, like = options.collection.robot.limits, raw.info if raw else None
            dataset = foreign_source(found, recordings, workers, work, limits, like=like)
            done = _import(_with_encoding(dataset, options), raw, target, work, options, workers)
        known = len(found.survey.recordings) - len(recordings)
        guess = found.to_toml() if found.is_guessed else None
        return replace(done, already_there=done.already_there + known, guessed_map=guess)


def _found(source: Path, target: Path, options: ImportOptions, workers: Workers) -> Source | Mapping:
    """All that can refuse an import before it makes a folder."""
    if is_foreign(source):
        _require_outside(target, {source})
        _existing(target, options)
        mapping = Mapping.of(Survey.of(source, workers), options.map)
        mapping.require_complete()
        return mapping
    try:
        root = layout.raw_root(source)
    except DatasetError as error:
        if layout.is_dataset(source) or not source.exists():
            raise
        raise DatasetError(f"{error} Nor are there HDF5 files or ROS bags.") from None
    require_no_map(root, options.map)
    dataset = read_any(root)
    _require_outside(target, {root, *(stored.root for stored in dataset.stored_datasets)})
    if not dataset.episodes:
        raise DatasetError(f"{root} has no episodes. Run eva-pipeline check on it.")
    return dataset


def _require_outside(target: Path, datasets: set[Path]) -> None:
    if any(target.resolve().is_relative_to(dataset.resolve()) for dataset in datasets):
        raise DatasetError(f"{target} is inside the source, which an import leaves alone.")


def _existing(target: Path, options: ImportOptions) -> Source | None:
    """The dataset to add to, or None if a new one is to be made."""
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return None
    if not options.append:
        raise DatasetError(f"{target} exists already. Give a new RAW, or add to that one with --append.")
    raw = read_raw(target)
    if not raw.has_editable_rows or raw.has_lost_list or layout.is_published(target):
        raise DatasetError(f"{target} is not a sound raw v2.1 dataset, and --append adds to no other.")
    return raw


def _with_encoding(source: Source, options: ImportOptions) -> Source:
    video = options.collection.storage.video
    encoding = None if options.lossless else video.encoding
    for camera, feature in source.info.features.items():
        is_colour = camera in source.info.cameras and feature["shape"][2] == 3
        is_odd = is_colour and any(size % 2 for size in feature["shape"][:2])
        if encoding and "420" in video.pix_fmt and is_odd:
            raise DatasetError(
                f"{camera} has an odd size, which {video.pix_fmt} cannot hold. Give --lossless, "
                'or set pix_fmt = "yuv444p" under [collection.storage.video].'
            )
    return replace(source, episodes=[edited(episode, encoding=encoding) for episode in source.episodes])


def _import(
    dataset: Source, raw: Source | None, target: Path, work: Path, options: ImportOptions, workers: Workers
) -> Import:
    validation = _validated(dataset, options, workers)
    sound, skipped = partition_broken(validation)
    # All that is new to a dataset may be a file that has been broken for days.
    if sound or not (raw and options.skip_broken):
        validation.require_valid("imported")
    tidy = _as_raw(validation.source)
    known = appending.known_takes(sound, raw, workers) if raw else {}
    new = [scan for scan in sound if scan.episode.index not in known]
    carried = appending.carry_verdicts(dataset, known, raw) if raw else Carried()
    done = Import(target, already_there=len(sound) - len(new))
    for scan, causes in skipped:
        done.skipped.append(scan.episode.index)
        done.warnings.append(f"left out as broken, episode {scan.episode.index}: {'; '.join(causes)}")
    if carried.still_rejected:
        named = wording.name_episodes(carried.still_rejected)
        done.warnings.append(f"{named}: the source's pass lifts no fail given here")
    if taken_over := [*carried.changed, *carried.doubtful]:
        named = wording.name_episodes(taken_over)
        done.repairs.append(f"took over the source's later verdict, note or flag ({named})")
    if not new:
        return done
    plan, folder = _plan(replace(validation, source=tidy), new), work / "dataset"
    if raw:
        appending.require_fit(plan, raw)
    report = _write_and_verify(tidy, plan, folder, workers)
    done.repairs.extend([*validation.repairs, *encodings(plan.episodes)])
    done.warnings.extend([*warnings(validation, [plan]), *(each.rstrip(".") for each in report.warnings)])
    if raw:
        load_appender().append_dataset(read_any(folder), target)
        tables = (file for file in tidy.side_files.whole if side_file(tidy, file).episode_column)
        if lost := [file for file in [*tidy.side_files.per_episode, *tables] if file != layout.REVIEWS]:
            done.warnings.append(f"--append leaves out the episodes' rows of {', '.join(lost)}")
    else:
        before, after = dataset.info.fields if dataset.has_metadata else {}, Info.read(folder).fields
        if wrong := [name for name in TOTALS if name in before and before[name] != after[name]]:
            done.repairs.append(f"corrected {', '.join(wrong)}")
        durable.sync_tree(folder)
        folder.rename(target)
        durable.sync(target.parent)
    done.repairs.append("computed the statistics")
    return replace(done, episodes=len(plan.episodes), frames=plan.frames)


def _validated(dataset: Source, options: ImportOptions, workers: Workers) -> Validation:
    scanner = Scanner(decode=options.skip_broken)
    validation = tidied(dataset, workers, scanner)
    if options.repair:
        validation = seekable(repaired(with_rebuilt_list(validation), workers, scanner), workers, scanner)
    if options.retime or dataset.wants_retime:
        validation = retimed(validation, workers, scanner)
    validation = with_ranges(validation, workers, scanner)
    return replace(validation, skippable=[row.index for row in dataset.rows] if options.skip_broken else ())


def _as_raw(source: Source) -> Source:
    """It no longer says that it is an export."""
    features = {name: changed(own, {"decoded_from": None}) for name, own in source.info.features.items()}
    fields = changed(source.info.fields, {"dataset_format": None, STORED_AS: None, "features": features})
    return replace(source, info=Info(fields))


def _plan(validation: Validation, scans: list[Scan]) -> PlannedDataset:
    """Every task keeps its number, and the episodes their order, unless that would scatter a split."""
    runs = [name for name, _ in groupby(scan.episode.row.split for scan in scans)]
    ordered = scans if len(set(runs)) == len(runs) else in_splits(validation.source, scans)
    plan = plan_dataset(validation, ordered, Outdated.of(validation.source, ordered), keep_task_indices=True)
    plan = with_labels(plan, validation.source, Labelling(has_subtasks(validation.source), adds_column=False))
    plan = replace(plan, episodes=[replace(episode, row=_row(episode)) for episode in plan.episodes])
    plan = replace(plan, relative_actions=relative_actions(validation.source)[0])
    copying = load_format(IMPORT_FORMAT).fidelity(plan.info, ExportOptions()).copying
    return plan.for_format(copying, reads_language=False)


def _row(episode: PlannedEpisode) -> Row:
    """An export gives the `source_` fields new values, so those from before go under other names."""
    stored, row = episode.source.unedited.row.fields, changed(episode.row, {APPENDED_SPLIT: None})
    for name in ("source_episode_index", *PROVENANCE_FIELDS):
        value = stored.get(name, row.pop(name, None))
        if value is not None and (name, value) != ("source_episode_index", episode.index):
            row.setdefault(name.replace("source_", "original_"), value)
    has_outdated_keys = "video_keys" in row and episode.source.edits.dropped
    if has_outdated_keys or episode.video_keys != episode.info.video_keys:
        row["video_keys"] = episode.video_keys
    return row


def _write_and_verify(source: Source, plan: PlannedDataset, folder: Path, workers: Workers) -> Report:
    writer = Writer(source, IMPORT_FORMAT, ExportOptions(), workers)
    written = writer.write_data({folder: plan}, EarlierWork())
    writer.write_metadata({folder: plan}, {})
    originals = [
        Original(
            each.source.unedited,
            each.source.edits,
            source.dataset_of(each.source).tasks,
            each.packet_digests,
            each.source.origin,
            each.camera_statistics,
            subtasks=source.dataset_of(each.source).side_files.subtasks,
        )
        for each in plan.episodes
    ]
    splits = [episode.source.row.split for episode in plan.episodes]
    audit = Audit({job.path: sums.sha256 for job, sums in written[folder]})
    indices = [each.source.index for each in plan.episodes]
    expected = Expectations(
        IMPORT_FORMAT,
        is_import=True,
        has_subtasks=has_subtasks(source),
        left_behind=plan.left_behind,
        relative_actions=plan.relative_actions,
    )
    check = SubsetCheck(folder, source, originals, indices, splits, audit, expected, workers)
    if not (report := check.start().finish().report()).is_intact:
        error = VerificationError(f"the import of {source.name}", report)
        is_lossy = not source.has_metadata and any(each.edits.encoding for each in originals)
        if is_lossy and any(each.faults for each in report.results if each.point is Point.PICTURES):
            raise DatasetError(f"{error}\nIf the video settings lose too much, give --lossless.") from error
        raise error
    return report


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """A folder to work in, beside the target. No other import of that target runs during the block."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise DatasetError(
            f"{target.parent} cannot be written: {error.strerror}. Give a RAW in a folder that you can write."
        ) from error
    stem = f".{target.name}.importing"
    folder = target.with_name(f"{stem}-{uuid4().hex}")
    with Lock(target.with_name(f"{stem}.lock")).held_and_removed():
        for dead in target.parent.glob(f"{glob.escape(stem)}-{'[0-9a-f]' * 32}"):
            shutil.rmtree(dead, ignore_errors=True)
        try:
            folder.mkdir()
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
