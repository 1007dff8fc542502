"""`verify`."""

from typing import TYPE_CHECKING

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.cli import options

if TYPE_CHECKING:
    from eva_pipeline.export.verify.report import Report


def verify(
    raw: options.Raw,
    formats: options.Format = None,
    tag: options.Tag = None,
    deep: options.Deep = False,
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Check an export again, against its checksums and its source, and save the result with it."""
    from eva_pipeline.export.pair import Pair
    from eva_pipeline.export.reverifying import verify_published
    from eva_pipeline.export.versions.tags import checked_tag
    from eva_pipeline.settings import find_raw, load_settings

    root, settings = find_raw(raw, config), load_settings(config)
    tag = None if tag is None else checked_tag(tag)
    with terminal.workers(workers, scheduler) as pool:
        reports = {
            name: verify_published(Pair(root, name, tag), settings.export_options, pool, deep=deep)
            for name in formats or settings.pipeline.formats
        }
    for name, report in reports.items():
        if len(reports) > 1 and not as_json:
            terminal.say(f"\n{name}")
        _show(name, report, as_json)
    if as_json:
        options.say_json_by_format(
            {
                name: {"stale": own.stale, "passed": own.passed}
                | own.model_dump(mode="json", exclude={"obstacles"})
                for name, own in reports.items()
            }
        )
    raise typer.Exit(0 if all(report.passed for report in reports.values()) else 1)


def _show(name: str, report: "Report", as_json: bool) -> None:
    if report.stale:
        say = terminal.warn if as_json else terminal.say
        say(f"The {name} export is stale:\n{wording.listing(report.stale)}")
        say("What has changed was not compared with the source. Export again to bring it up to date.\n")
    if not as_json:
        rows = [
            (each.point, each.outcome, each.checked, "; ".join(each.not_checked)) for each in report.results
        ]
        terminal.say_table(("Check", "Result", "Checked", "Not checked"), rows)
        if report.last_deep:
            terminal.say(f"Last verified with --deep on {report.last_deep.verified_at:%Y-%m-%d %H:%M} UTC.")
    for warning in report.warnings:
        terminal.warn(f"Warning: {warning}")
    if not report.is_intact:
        terminal.warn(
            f"The {name} export failed verification:\n{wording.listing(report.faults)}\nExport it again."
        )
    elif report.uncompared:
        terminal.warn(
            f"The {name} export has its checksums, but could not be verified: {report.uncompared}.\n"
            "Restore the source, or export again."
        )
