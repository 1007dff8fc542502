"""Makes a tag: from the current export, as links, or by rebuilding an earlier version."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.durable import link_or_copy, replace_file, sync_tree
from eva_pipeline.base.errors import ExportError, SettingsError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.editing import edited
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.catalog.versions.version import Version, VersionEpisode
from eva_pipeline.curation.planning import make_plan
from eva_pipeline.curation.repairs import validated_for_export
from eva_pipeline.export.exporting import Export, Exporter
from eva_pipeline.export.freshness import is_whole
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.provenance import make_record
from eva_pipeline.export.qa_report import qa_report
from eva_pipeline.export.record import RECORD, Record
from eva_pipeline.export.reuse import EarlierWork
from eva_pipeline.export.staging import stage
from eva_pipeline.export.trust import Trust, trust_kept
from eva_pipeline.export.verify.report import REPORT, Report
from eva_pipeline.export.versions import tags
from eva_pipeline.export.versions.past_source import PastSource, past_source
from eva_pipeline.export.versions.recording import complete_log
from eva_pipeline.formats.registry import is_lerobot
from eva_pipeline.model import layout
from eva_pipeline.model.manifest import read_manifest
from eva_pipeline.model.options import ExportOptions, ExportRequest
from eva_pipeline.model.plan import Plan
from eva_pipeline.model.row import Subset
from eva_pipeline.model.source import Source


def export_version(
    exporter: Exporter,
    name: str,
    request: ExportRequest,
    settings: ExportOptions,
    tag: str | None = None,
    as_of: str | None = None,
) -> Export:
    """The dataset as it stands, with or without a tag, or an earlier version under one."""
    exporter.options = request.options(settings, Pair(exporter.raw, name).kept_options())
    if tag is None:
        if as_of is not None:
            raise SettingsError("as_of needs a tag, under which the version is rebuilt.")
        return exporter.export(name)
    if as_of is None:
        return _export_tagged(exporter, name, tag)
    return _export_as_of(exporter.raw, name, as_of, tag, exporter.options, exporter.workers)


def _export_tagged(exporter: Exporter, name: str, tag: str) -> Export:
    """Export the dataset as it stands, and keep that under the tag too."""
    raw, pair = exporter.raw, Pair(exporter.raw, name, tags.checked_tag(tag))
    if tags.tagged_pairs(raw, tag):
        tags.require_free(raw, tag, make_record(exporter.plan(), name).version_id)
    current = exporter.export(name)

    def link(folder: Path) -> tuple[Record, Report, Source]:
        if current.pair.record() != current.record:
            raise ExportError(f"Another command has replaced {current.pair.label} meanwhile. Export again.")
        _link_files(current, folder)
        record = current.record.model_copy(update={"pair_dir": str(pair.resolved_path)})
        record.write(folder / RECORD)
        current.report.write(folder / REPORT)
        sync_tree(folder)
        return record, current.report, read_raw(raw)

    kept = _keep(pair, current.version, link, exporter.workers, exporter.options)
    return replace(kept, uninspected=current.uninspected)


def _export_as_of(
    raw: Path, name: str, as_of: str, tag: str, options: ExportOptions, workers: Workers
) -> Export:
    """Rebuild an earlier version under the tag. The current export is left alone."""
    pair, now = Pair(raw, name, tags.checked_tag(tag)), read_raw(raw)
    log = complete_log(now, workers)
    version = log.get(tags.resolve(log, as_of))
    tags.require_free(raw, tag, version.id)
    then = version.options
    if (then.columns or (version.state["mix"] or {}).get("columns")) and then.plugins != options.plugins:
        raise ExportError(
            f"The version {version.id} has columns from plugins with the hash {then.plugins.digest}. "
            "Restore that code to rebuild it."
        )
    options = replace(
        options,
        retime=then.retime,
        repair=then.repair,
        rebuild_list=then.rebuild_list,
        require_review=then.require_review,
        keep_failures=then.keep_failures,
        columns=then.columns,
        skip_broken=False,
    )
    plan = _plan(now, version, name, options, workers)

    def rebuild(folder: Path) -> tuple[Record, Report, Source]:
        with EarlierWork.of(pair, Pair(raw, name)) as earlier, workers.sharing(folder):
            return *stage(plan, pair, folder, earlier, Trust(), workers), plan.source

    return _keep(pair, version.id, rebuild, workers, options)


def _keep(
    pair: Pair,
    version: str,
    fill: Callable[[Path], tuple[Record, Report, Source]],
    workers: Workers,
    options: ExportOptions,
) -> Export:
    """`fill` leaves its folder synced. The current pair is held too, since the tag links to its files."""
    current = Pair(pair.raw, pair.format)
    with pair.disk_errors(), current.held(), tags.tags_lock(pair.raw).held():
        tags.require_free(pair.raw, pair.tag or "", version)
        with trust_kept(current), pair.staging() as folder:
            record, report = pair.record(), pair.report()
            is_sound = record and report and report.is_intact and record.compression == options.compression
            if record and report and is_sound and is_whole(pair, record, workers.progress, Trust()):
                return Export(pair, record, report, was_current=True)
            record, report, source = fill(folder)
            page = qa_report(pair, folder, record, report, source, workers)
            pair.withdraw_qa_report()
            pair.swap_in(folder)
            replace_file(pair.qa_report, page)
    return Export(pair, record, report)


def _link_files(current: Export, folder: Path) -> None:
    for subset, own in current.record.subsets.items():
        for file in [*read_manifest(current.path / subset, own.manifest_sha256), layout.MANIFEST]:
            (folder / subset / file).parent.mkdir(parents=True, exist_ok=True)
            # Some trainers rewrite their dataset's statistics, which must not change the other.
            place = link_or_copy if file in own.recipes else shutil.copyfile
            place(current.path / subset / file, folder / subset / file)


def _plan(now: Source, version: Version, name: str, options: ExportOptions, workers: Workers) -> Plan:
    past = past_source(now, version)
    if gone := [each for each in past.gone if each.subset is Subset.ACCEPTED]:
        raise _cannot_rebuild(now, version, gone)

    def plan_of(source: Source) -> Plan:
        validation = validated_for_export(source, options, workers, for_lerobot=is_lerobot(name))
        return make_plan(validation, options)

    plan = plan_of(past.source)
    if reworded := _with_other_tasks(plan, past):
        episodes = [
            edited(each, task=tasks[0]) if len(tasks := reworded.get(each.index, [])) == 1 else each
            for each in past.source.episodes
        ]
        plan = plan_of(replace(past.source, episodes=episodes))
    if reworded := _with_other_tasks(plan, past):
        raise _cannot_rebuild(now, version, [past.then[index] for index in reworded])
    missing = [f"rejected/ lacks what were {_named(past.gone)}, since gone or changed"] if past.gone else []
    return replace(plan, version=version.id, warnings=[*plan.warnings, *missing])


def _with_other_tasks(plan: Plan, past: PastSource) -> dict[int, list[str]]:
    """The tasks that episodes had, where someone has reworded the dataset's since."""
    then = {index: episode.state["tasks"] for index, episode in past.then.items()}
    now: dict[int, list[str]] = defaultdict(list)
    for each in plan.episodes:
        now[each.source.index] += each.row.get("tasks", [])
    return {index: then[index] for index, tasks in now.items() if tasks != then[index]}


def _cannot_rebuild(now: Source, version: Version, episodes: list[VersionEpisode]) -> ExportError:
    made_from = f" It was made from {', '.join(version.addresses)}." if version.addresses else ""
    return ExportError(
        f"The version {version.id} of {now.name} cannot be rebuilt: it had {_named(episodes)}, "
        "since gone from the source or changed there.\n"
        f"Nothing was published. Restore those takes, under any numbers.{made_from}"
    )


def _named(episodes: list[VersionEpisode]) -> str:
    return wording.name_sourced_episodes((each.state["source"], each.source_index) for each in episodes)
