"""Whether a published pair can stay as it is, and whether a new one may take its place."""

from eva_pipeline.base import wording
from eva_pipeline.base.documents import whole_number
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.fingerprint import Compare
from eva_pipeline.base.progress import Progress
from eva_pipeline.catalog.cache import code_digest
from eva_pipeline.catalog.validation import refusal
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import Record, SourceEpisode
from eva_pipeline.export.status import State, export_status
from eva_pipeline.export.trust import Trust
from eva_pipeline.export.verify.report import REPORT, Report
from eva_pipeline.model.manifest import audit
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import Plan
from eva_pipeline.model.source import Source


def current_pair(
    pair: Pair, dataset: Source, options: ExportOptions, progress: Progress
) -> tuple[Record, Report] | None:
    """The published pair, if it is what this export would make, was verified as closely, and is whole."""
    if not pair.qa_report.exists():
        return None
    status = export_status(dataset, pair.format, options, compare=Compare.TIMES)
    if status.state is not State.CURRENT or status.record is None:
        return None
    record, report = status.record, Report.read(pair.path / REPORT)
    if record.made_with.shaping != options.shaping or record.code_digest != code_digest():
        return None
    if report.training_obstacles and options.strict is not False:
        return None
    # --skip-broken decodes everything, and so may find what a verification by samples did not.
    if (options.deep or options.skip_broken) and not report.deep:
        return None
    trust = Trust() if options.deep else Trust.of(pair)
    if not is_whole(pair, record, progress, trust):
        return None
    if len(trust.used) < len(trust.renewed) and trust.comparisons:
        trust.save(pair, record.export_id)
    return record, report.model_copy(update={"stale": []})


def is_whole(pair: Pair, record: Record, progress: Progress, trust: Trust) -> bool:
    return not any(
        audit(pair.path / subset, own.manifest_sha256, progress, trust.hasher(own.quick_sha256())).faults()
        for subset, own in record.subsets.items()
    )


def require_no_lost_rows(pair: Pair, record: Record | None, source: Source, options: ExportOptions) -> None:
    """A list of episodes that was cut short must not take the place of a good pair."""
    if record is None or (options.skip_broken and source.episodes):
        return
    gone = _lost_from_the_list(record, source) if source.episodes else record.episodes
    if gone:
        raise ExportError(
            f"{source.list_file} no longer lists {wording.name_episodes(each.index for each in gone)}, "
            f"which {pair.label} has. That export was kept.\n"
            f"Restore the rows. If they are meant to be gone, remove {pair.path} and export again."
        )


def require_no_rot(record: Record | None, plan: Plan) -> None:
    """The pair's record still knows its source's files when the cache does not, as after an upgrade."""
    then = {file: own for each in record.episodes for file, own in each.files.items()} if record else {}
    if rotten := [
        each.scan.rot(file)
        for each in plan.episodes
        for file, now in each.scan.fingerprints.items()
        if file in then and now.has_rotted_since(then[file])
    ]:
        raise refusal(f"{plan.source.name} cannot be exported", rotten)


def _lost_from_the_list(record: Record, source: Source) -> list[SourceEpisode]:
    """Those that their dataset still counts and has the files of. In a mix, that is one of the sources."""
    datasets = {episode.origin: source.dataset_of(episode) for episode in source.episodes}
    listed = {(episode.origin, episode.source_index) for episode in source.episodes}
    lost = []
    for then in record.episodes:
        name, index = then.origin or (None, then.index)
        if (dataset := datasets.get(name)) and (name, index) not in listed:
            counted = whole_number(dataset.info.fields.get("total_episodes")) or 0
            if counted > len(dataset.episodes) and all((source.root / file).exists() for file in then.files):
                lost.append(then)
    return lost
