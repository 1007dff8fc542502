"""`report`."""

from typing import Annotated

import typer

from eva_pipeline.base import terminal
from eva_pipeline.cli import options


def report(
    raw: options.Raw,
    by: Annotated[str, typer.Option(metavar="NAME", help="task, day, source, or any property.")] = "task",
    workers: options.WorkerCount = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Write a page on yield and scores by group, the rig's changes, and where takes start and grasp."""
    from eva_pipeline.catalog.snapshot import read_raw
    from eva_pipeline.export.overview_report import write_overview
    from eva_pipeline.settings import find_raw, load_settings

    with terminal.workers(workers) as pool:
        figures = write_overview(read_raw(find_raw(raw, config)), by, load_settings(config), pool)
    if as_json:
        terminal.say_json(figures)
        return
    rows = (
        (
            each["name"],
            each["episodes"],
            f"{each['yield']:.0%}",
            f"{each['median_score']:.0f}",
            each["median_seconds"],
        )
        for each in figures["groups"]
    )
    terminal.say_table((by.capitalize(), "Episodes", "Yield", "Median score", "Median seconds"), rows)
    for change in figures["rig_changes"]:
        terminal.say(f"The rig changed from episode {change['episode_index']} on: {change['detail']}.")
    terminal.say(f"\nThe page is {figures['path']}")
