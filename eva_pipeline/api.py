"""The functions that `eva_pipeline` offers to Python programs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.base.login import login_name
from eva_pipeline.base.progress import Progress, silent
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.derived_edits import DerivedEdits
from eva_pipeline.curation.inspection.outcome import inspect_and_apply
from eva_pipeline.curation.judging import Judging
from eva_pipeline.curation.listing import episode_table, rows_of
from eva_pipeline.curation.merging import merge
from eva_pipeline.curation.preparing import prepare_export
from eva_pipeline.curation.selection import Selection
from eva_pipeline.delivery import versions
from eva_pipeline.delivery.dataset_status import dataset_status
from eva_pipeline.delivery.ledger import Delivery
from eva_pipeline.delivery.upload import upload
from eva_pipeline.export.exporting import Export, Exporter
from eva_pipeline.export.overview_report import write_overview
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.reverifying import restate_others, verify_published
from eva_pipeline.export.verify.report import Report
from eva_pipeline.export.versions import diffing, tags
from eva_pipeline.export.versions.recording import complete_log
from eva_pipeline.export.versions.tagging import export_version
from eva_pipeline.formats.registry import format_name
from eva_pipeline.model.hub import locate
from eva_pipeline.model.layout import raw_root
from eva_pipeline.model.options import Compression, ExportRequest
from eva_pipeline.model.properties import Value, as_text
from eva_pipeline.model.row import Decision
from eva_pipeline.settings import load_settings

if TYPE_CHECKING:
    from eva_pipeline.curation.notebook import Dataset

Range = tuple[int | None, int | None]


def export_dataset(
    raw: Path | str,
    format: str,
    *,
    tag: str | None = None,
    as_of: str | None = None,
    deep: bool = False,
    skip_broken: bool = False,
    compression: str | None = None,
    retime: bool | None = None,
    repair: bool | None = None,
    strict: bool | None = None,
    require_review: bool | None = None,
    keep_failures: bool | None = None,
    state: str | None = None,
    action: str | None = None,
    columns: Sequence[str] | None = None,
    fetch_rejected: bool = False,
    config: Path | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Export:
    """Split a raw dataset, write and verify both subsets, and publish them. On any error, publish nothing."""
    name = format_name(format)
    if compression not in (None, *Compression):
        raise SettingsError(f"compression must be {' or '.join(Compression)}, not {compression!r}.")
    pictures = None if compression is None else Compression(compression)
    added = None if columns is None else (columns,) if isinstance(columns, str) else tuple(columns)
    request = ExportRequest(
        deep,
        skip_broken,
        pictures,
        retime,
        repair,
        strict,
        require_review,
        state,
        action,
        keep_failures,
        columns=added,
    )
    settings = load_settings(config)
    root = raw_root(locate(raw, progress))
    with Workers(workers, progress, scheduler) as pool:
        prepare_export(root, settings, pool, fetch_rejected=fetch_rejected)
        exported = export_version(Exporter(root, pool), name, request, settings.export_options, tag, as_of)
    if as_of is None:
        restate_others(root, [name], settings.export_options)
    return exported


def verify_export(
    raw: Path | str,
    format: str,
    *,
    tag: str | None = None,
    deep: bool = False,
    config: Path | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Report:
    """Verify an export again. Damage is no exception: look at `passed` and `faults`."""
    pair = Pair(raw_root(locate(raw)), format_name(format), None if tag is None else tags.checked_tag(tag))
    with Workers(workers, progress, scheduler) as pool:
        return verify_published(pair, load_settings(config).export_options, pool, deep=deep)


def upload_accepted(
    raw: Path | str,
    format: str,
    *,
    to: str | None = None,
    tag: str | None = None,
    config: Path | str | None = None,
    read_back: bool = False,
    progress: Progress = silent,
) -> Delivery:
    """Deliver an export's accepted subset, if it is verified and up to date. `to` is sftp, s3 or hub."""
    settings = load_settings(config)
    return upload(
        locate(raw), format_name(format), settings, to=to, tag=tag, read_back=read_back, progress=progress
    )


def list_versions(raw: Path | str) -> list[Row]:
    """A dictionary for each state of the dataset that was published, the oldest first."""
    return versions.list_versions(read_raw(locate(raw)))


def diff_versions(
    raw: Path | str, old: str, new: str | None = None, *, config: Path | str | None = None
) -> Row:
    """The accepted episodes that were added, removed and changed. `new` is by default the present."""
    return diffing.diff_versions(read_raw(locate(raw)), old, new, load_settings(config).export_options)


def remove_tag(raw: Path | str, tag: str) -> None:
    """Remove a tag's files. Its version stays, and can be rebuilt."""
    tags.remove_tag(raw_root(locate(raw)), tag)


def list_episodes(
    raw: Path | str, *, where: str | None = None, config: Path | str | None = None
) -> list[Row]:
    """A dictionary for each episode, with what has been found and decided about it."""
    return episode_table(read_raw(locate(raw)), load_settings(config), where)


def open_dataset(raw: Path | str, *, where: str | None = None, config: Path | str | None = None) -> "Dataset":
    """Its episodes as edited, with what has been found and decided about them."""
    from eva_pipeline.curation.notebook import notebook_dataset  # Polars is slow to import.

    return notebook_dataset(read_raw(locate(raw), keep=False), load_settings(config), where)


def inspect_dataset(
    raw: Path | str,
    *,
    apply: bool | None = None,
    config: Path | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Row:
    """Look for bad episodes, and reject those that surely are unless `apply` is False."""
    with Workers(workers, progress, scheduler) as pool:
        return inspect_and_apply(read_raw(locate(raw)), load_settings(config), apply, pool).to_json()


def get_status(raw: Path | str, *, config: Path | str | None = None) -> Row:
    """Whether each export is missing, current or stale, and which deliveries are the latest."""
    return dataset_status(locate(raw), load_settings(config).export_options)


def write_report(
    raw: Path | str, *, by: str = "task", config: Path | str | None = None, workers: int | None = None
) -> Row:
    """Write the page on yield, scores and the rig. Returns its figures, and its `path`."""
    with Workers(workers) as pool:
        return write_overview(read_raw(locate(raw)), by, load_settings(config), pool)


def set_verdict(
    raw: Path | str,
    episodes: Selection,
    verdict: str | None = None,
    *,
    note: str | None = None,
    where: str | None = None,
    reviewer: str | None = None,
    config: Path | str | None = None,
) -> list[Row]:
    """Pass, fail or clear all of the episodes, or on any error none. Returns them as they then stand."""
    if verdict is not None and verdict not in list(Decision):
        raise SettingsError(f"verdict must be one of {', '.join(Decision)}, not {verdict!r}.")
    change = Change(0, None if verdict is None else Decision(verdict), note)
    settings = load_settings(config)
    judging = Judging(locate(raw), episodes, reviewer or login_name(), settings, where)
    return rows_of(*judging.change(change), settings)


def edit_episodes(
    raw: Path | str,
    episodes: Selection,
    *,
    where: str | None = None,
    trim: str | Range | list[Range] | None = None,
    trim_idle: bool = False,
    cut_pauses: bool | None = None,
    task: str | list[str] | None = None,
    split: str | None = None,
    outcome: str | None = None,
    subtasks: Mapping[int | str, str] | None = None,
    subtasks_like: Selection | None = None,
    properties: Mapping[str, Value | None] | None = None,
    validation: float | None = None,
    reviewer: str | None = None,
    config: Path | str | None = None,
) -> list[Row]:
    """Edit all of the episodes, or on any error none. Empty text takes an edit away."""
    if trim is not None and not isinstance(trim, str):
        ranges = trim if any(isinstance(own, tuple | list) for own in trim) else [trim]
        trim = ",".join(":".join(map(as_text, cast(Range, own))) for own in ranges)
    typed = None if subtasks is None else [f"{start}={text}" for start, text in subtasks.items()]
    given: Row = {name: "" if value is None else value for name, value in (properties or {}).items()}
    change = Change(0, None, None, trim, task, split, outcome, typed, given)
    derived, settings = DerivedEdits(trim_idle, cut_pauses, subtasks_like), load_settings(config)
    judging = Judging(locate(raw), episodes, reviewer or login_name(), settings, where)
    with Workers() as pool:
        if validation is None:
            return rows_of(*judging.edit(change, derived, pool), settings)
        if derived or not change.is_empty:
            raise SettingsError("Give validation alone.")
        complete_log(read_raw(locate(raw)), pool)
        return rows_of(*judging.hold_out(validation), settings)


def merge_datasets(
    target: Path | str,
    sources: Sequence[Path | str],
    *,
    rename: Mapping[str, str] | None = None,
    drop: Sequence[str] = (),
    tasks: Mapping[str, str] | None = None,
    size: str | None = None,
    fps: float | None = None,
    validation: float | None = None,
    retime: bool = False,
    convert: Sequence[Mapping[str, object]] = (),
    alike: Sequence[str] = (),
    robot_type: str | None = None,
    where: str | None = None,
    field_kinds: Mapping[str, str] | None = None,
) -> Path:
    """Define a mix in a new folder, and return that. The keywords are the keys of `mix.toml`."""
    return merge(
        Path(target),
        [locate(source) for source in sources],
        drop=[drop] if isinstance(drop, str) else list(drop),
        size=size,
        fps=fps,
        validation=validation,
        retime=retime,
        where=where,
        robot_type=robot_type,
        alike=[alike] if isinstance(alike, str) else list(alike),
        field_kinds=dict(field_kinds or {}),
        rename=dict(rename or {}),
        tasks=dict(tasks or {}),
        convert=list(map(dict, convert)),
    ).root
