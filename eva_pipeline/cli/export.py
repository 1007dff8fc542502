"""`export`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.base.errors import EvaError
from eva_pipeline.cli import options
from eva_pipeline.model.options import Compression, ExportRequest
from eva_pipeline.model.row import Part

if TYPE_CHECKING:
    from eva_pipeline.export.exporting import Export


def export(
    raw: options.Raw,
    formats: options.Formats = None,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keep this version too, as links, under that name.")
    ] = None,
    as_of: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="Rebuild an earlier version under --tag, and leave the current export alone.",
        ),
    ] = None,
    deep: options.Deep = False,
    skip_broken: options.SkipBroken = False,
    retime: Annotated[
        bool | None,
        typer.Option(
            "--retime/--no-retime",
            help="Put tables and videos on the fps grid, as LeRobot's formats do by default.",
        ),
    ] = None,
    repair: Annotated[bool | None, typer.Option("--repair/--no-repair", help=options.REPAIR_HELP)] = None,
    strict: Annotated[
        bool | None,
        typer.Option("--strict/--no-strict", help="Refuse what LeRobot could not train on, as by default."),
    ] = None,
    require_review: Annotated[
        bool | None,
        typer.Option("--require-review/--no-require-review", help="Reject what nobody has passed."),
    ] = None,
    keep_failures: Annotated[
        bool | None,
        typer.Option("--keep-failures/--no-keep-failures", help="Accept failures, and mark each outcome."),
    ] = None,
    compression: Annotated[
        Compression | None,
        typer.Option(help="Of pictures inside an episode's file. aloha and rlds have JPEGs."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="NAME", help='Add a plugin\'s column. "" adds none.'),
    ] = None,
    fetch_rejected: Annotated[
        bool, typer.Option("--fetch-rejected", help="From the Hub, get the rejected episodes' files too.")
    ] = False,
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Write the accepted and the rejected episodes as two datasets, and verify both against the source.

    What is not given is as in the export that this one replaces.
    """
    from eva_pipeline.catalog.cache import code_digest
    from eva_pipeline.curation.preparing import prepare_export
    from eva_pipeline.export.exporting import Exporter
    from eva_pipeline.export.reverifying import restate_others
    from eva_pipeline.export.versions.tagging import export_version
    from eva_pipeline.formats.registry import load_format
    from eva_pipeline.settings import find_raw, load_settings

    if as_of is not None and tag is None:
        raise typer.BadParameter("--as-of needs --tag NAME, under which the version is rebuilt.")
    settings = load_settings(config)
    usual, formats = settings.export_options, formats or settings.pipeline.formats
    request = ExportRequest(
        deep,
        skip_broken,
        compression,
        retime,
        repair,
        strict,
        require_review,
        keep_failures=keep_failures,
        columns=tuple(columns) if columns else None,
    )
    published: dict[str, Export] = {}
    errors: dict[str, str] = {}
    with suppress(EvaError):  # A format that lacks its extra fails in its turn.
        for name in formats:
            load_format(name)
    code_digest()  # Once, and not in each worker.
    with terminal.workers(workers, scheduler) as pool:
        exporter = Exporter(find_raw(raw, config), pool)
        prepare_export(exporter.raw, settings, pool, fetch_rejected=fetch_rejected)
        for name in formats:
            try:
                published[name] = export_version(exporter, name, request, usual, tag, as_of)
            except EvaError as error:
                errors[name] = str(error)
    if not published:
        raise EvaError("\n".join(dict.fromkeys(errors.values())))
    if as_of is None:
        restate_others(exporter.raw, formats, usual)
    last = list(published.values())[-1]
    skipped = {episode.index: episode.causes for episode in last.record.skipped if not episode.is_unfetched}
    warnings = list(dict.fromkeys(warning for done in published.values() for warning in done.record.warnings))
    if unfetched := [episode.index for episode in last.record.skipped if episode.is_unfetched]:
        named = wording.name_episodes(unfetched)
        warnings.append(f"rejected/ lacks {named}, left on the Hub. --fetch-rejected gets all files")
    if uninspected := last.uninspected:
        warnings.append(
            f"{len(uninspected):,} of the accepted episodes {'was' if len(uninspected) == 1 else 'were'} "
            "never inspected. Run eva-pipeline inspect, and export again"
        )
    for warning in warnings:
        terminal.warn(f"Warning: {warning}.")
    for done in list(published.values())[:-1]:
        if tag is None and (changes := done.contradictions()):
            terminal.warn(f"Warning: {done.pair.label} is stale already: {'; '.join(changes)}. Export again.")
    if as_json:
        terminal.say_json(
            {
                "exports": {name: _described(done) for name, done in published.items()},
                "errors": errors,
                "uninspected": last.uninspected,
                "skipped": [{"episode_index": index, "causes": causes} for index, causes in skipped.items()],
                "warnings": [
                    *warnings,
                    *(text for done in published.values() for text in done.report.warnings),
                ],
            }
        )
    else:
        _summarise(list(published.values()), list(errors), skipped)
    for message in errors.values():
        terminal.warn(message)
    raise typer.Exit(1 if errors else 0)


def _described(done: "Export") -> dict[str, object]:
    subsets = {
        subset.value: {
            "episodes": len(record.episodes),
            "frames": record.frames,
            "size_bytes": record.size_bytes,
            "source_episode_indices": record.source_indices,
            "manifest_sha256": record.manifest_sha256,
        }
        for subset, record in done.record.subsets.items()
    }
    return {
        "path": done.path,
        "version": done.version,
        "tag": done.pair.tag,
        "was_current": done.was_current,
        "qa_report": done.pair.qa_report,
        **subsets,
        "held_out": {
            "path": done.held_out,
            "source_episode_indices": [each.index for each in done.record.parts.get(Part.HELD_OUT, [])],
        },
        "verification": done.report.model_dump(mode="json")["results"],
    }


def _summarise(published: list["Export"], failed: list[str], skipped: dict[int, list[str]]) -> None:
    rows = [
        (
            done.pair.format,
            "current" if done.was_current else "published",
            *(
                f"{wording.count(len(record.episodes), 'episode')}, {wording.count(record.frames, 'frame')}"
                for record in done.record.subsets.values()
            ),
            wording.size(sum(record.size_bytes for record in done.record.subsets.values())),
        )
        for done in published
    ]
    terminal.say_table(
        ("Format", "Result", "Accepted", "Rejected", "Size"), [*rows, *((n, "failed") for n in failed)]
    )
    outcome = "Whole and up to date" if all(e.was_current for e in published) else "Verified and published"
    terminal.say(f"\n{outcome} in {published[0].path.parent}, with QA reports in reports/.")
    terminal.say(f"This is version {published[-1].version}.")
    if held_out := published[-1].record.parts.get(Part.HELD_OUT):
        terminal.say(f"Of the accepted, {len(held_out):,} held out: in {Part.HELD_OUT}/, and not trained on.")
    if not published[-1].record.parts[Part.TRAINING]:
        terminal.say("No episode is left to train on. The QA report says why.")
    if not published[0].report.deep:
        terminal.say("Pictures were sampled; --deep decodes and compares every frame.")
    if skipped:
        terminal.say(f"Left out as broken: {wording.name_episodes(skipped)}")
        terminal.say(
            wording.listing(f"episode {index}: {c}" for index, causes in skipped.items() for c in causes)
        )
    for done in published:
        for warning in done.report.warnings:
            terminal.say(f"Before you train on {done.pair.format}: {warning}")
