"""`episodes`."""

import sys
from typing import Annotated, Any

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.cli import options

# Each is shown if some episode has one.
LABELS = ("pauses", "outcome", "subtasks", "properties")
# They would fill the screen. The JSON and the CSV have them.
OF_THE_RECORDER = ("started_at", "ended_at", "collection_fps")


def episodes(
    raw: options.Raw,
    where: options.Where = None,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print it for a spreadsheet; qc --from takes it back.")
    ] = False,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """List a dataset's episodes, with what has been found and decided about each."""
    from eva_pipeline.catalog.snapshot import read_raw
    from eva_pipeline.curation.listing import episode_table, totals
    from eva_pipeline.curation.spreadsheet import LISTED, to_csv
    from eva_pipeline.settings import find_raw, load_settings

    source = read_raw(find_raw(raw, config))
    table = episode_table(source, load_settings(config), where)
    if as_json:
        terminal.say_json({"episodes": table, "totals": totals(table)})
    elif as_csv:
        sys.stdout.buffer.write(to_csv(table, source).encode())
    else:
        say_table(table, LISTED)
        _say_totals(totals(table))
        if doubtful := [row["episode_index"] for row in table if row["is_doubtful"]]:
            terminal.say(f"Doubtful: {wording.name_episodes(doubtful)}. eva-pipeline check says why.")


def episode_label(row: dict[str, Any]) -> str:
    """`3`, or in a mix `3 (1 of tuesday)`."""
    origin = f" ({row['source_episode_index']} of {row['source_dataset']})" if "source_dataset" in row else ""
    return f"{row['episode_index']}{origin}"


def say_table(table: list[dict[str, Any]], columns: tuple[str, ...]) -> None:
    def cell(row: dict[str, Any], name: str) -> object:
        if name == "episode_index":
            return episode_label(row)
        if name == "subtasks":
            mark = f" ?{row['subtask_confidence']}" if row["is_proposed"] else ""
            return ", ".join(f"{each['start']}={each['text']}" for each in row[name]) + mark
        if name == "properties":
            return ", ".join(f"{key}={value}" for key, value in row[name].items() if key in shown)
        if name == "pauses":
            return row[name].count(":") if row[name] else ""
        if name == "findings":
            return " ".join(row[name])
        return "" if row[name] is None else row[name]

    shown = {name for row in table for name in row["properties"]} - set(OF_THE_RECORDER)
    columns += tuple(name for name in LABELS if any(cell(row, name) for row in table))
    headings = [name.removeprefix("qc_").removesuffix("_index").capitalize() for name in columns]
    terminal.say_table(headings, ([cell(row, name) for name in columns] for row in table))


def _say_totals(totals: dict[str, Any]) -> None:
    terminal.say(
        f"\n{wording.count(totals['episodes'], 'episode')}, {totals['hours']:.3g} hours, "
        f"{wording.count(len(totals['tasks']), 'task')}, {totals['unreviewed']:,} unreviewed. "
        f"Accepted: {totals['accepted']:,}, {totals['accepted_hours']:.3g} hours."
    )
