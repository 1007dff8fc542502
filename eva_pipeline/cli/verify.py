"""`verify`."""

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.cli import options


def verify(
    raw: options.Raw,
    formats: options.Format,
    deep: options.Deep = False,
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Check an export again, against its checksums and its source, and save the result with it."""
    from eva_pipeline.export.reverifying import verify_published
    from eva_pipeline.settings import find_raw

    [name] = formats
    with terminal.workers(workers, scheduler) as pool:
        report = verify_published(find_raw(raw, config), name, pool, deep=deep)
    if report.stale:
        say = terminal.warn if as_json else terminal.say
        say(f"The {name} export is stale:\n{wording.listing(report.stale)}")
        say("What has changed was not compared with the source. Export again to bring it up to date.\n")
    if as_json:
        terminal.say_json({"stale": report.stale, "passed": report.passed} | report.model_dump(mode="json"))
    else:
        rows = [
            (each.point, each.outcome, each.checked, "; ".join(each.not_checked)) for each in report.results
        ]
        terminal.say_table(("Check", "Result", "Checked", "Not checked"), rows)
        if report.last_deep:
            terminal.say(f"Last verified with --deep on {report.last_deep.verified_at:%Y-%m-%d %H:%M} UTC.")
    for warning in report.warnings:
        terminal.warn(f"Warning: {warning}")
    if not report.passed:
        terminal.warn(
            f"The {name} export failed verification:\n{wording.listing(report.faults)}\nExport it again."
        )
        raise typer.Exit(1)
