"""`edit` and `episodes`."""

import sys
from typing import Annotated, Any

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.base.login import login_name
from eva_pipeline.cli import options
from eva_pipeline.model.split import SplitRule


def edit(
    raw: options.Raw,
    episodes: options.Episodes,
    trim: Annotated[
        str | None,
        typer.Option(metavar="START:END", help="Keep frames START to END - 1, as in 10:250, 2.5s: or :8s."),
    ] = None,
    trim_idle: Annotated[
        bool,
        typer.Option("--trim-idle", help="Cut still ends, and a first frame from which the state jumps."),
    ] = False,
    task: Annotated[str | None, typer.Option(metavar="TEXT", help="The task of every frame.")] = None,
    split: Annotated[str | None, typer.Option(metavar="train|val", help="Hold it out, or do not.")] = None,
    outcome: Annotated[
        str | None, typer.Option(metavar="success|failure", help="Whether its frames show the task done.")
    ] = None,
    validation: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Hold out this share, such as 0.1, of each task.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Take all of its edits away.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take its last edit back.")] = False,
    reviewer: options.Reviewer = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Trim episodes, give them another task, or hold them out. Only exports change."""
    from eva_pipeline.catalog.decisions.changes import Change
    from eva_pipeline.catalog.snapshot import read_raw
    from eva_pipeline.curation.judging import Judging, loses_its_success
    from eva_pipeline.curation.listing import described
    from eva_pipeline.model.meanings.ending import CUT_SHORT
    from eva_pipeline.settings import find_raw, load_settings

    options.require_selection(episodes)
    change = Change(0, trim=trim, task=task, split=split, outcome=outcome)
    if clear:
        change = Change(0, trim=trim or "", task=task or "", split=split or "", outcome=outcome or "")
    if (trim_idle and change.trim is not None) or (undo and (trim_idle or not change.is_empty)):
        raise typer.BadParameter("--trim-idle goes with neither --trim nor --clear, and --undo goes alone.")
    if validation is not None and (undo or trim_idle or not change.is_empty):
        raise typer.BadParameter("--validation goes alone.")
    settings = load_settings(config)
    rule = SplitRule(settings.export_options)
    root = find_raw(raw, config)
    judging = Judging(root, episodes, reviewer or login_name(), rule)
    with terminal.workers() as pool:
        if validation is not None:
            from eva_pipeline.export.versions.recording import complete_log

            complete_log(read_raw(root), pool)  # What an earlier release has exported stays on its side too.
            changed = judging.hold_out(validation)
        elif undo:
            changed = judging.renew_flags(judging.undo_edits(), settings, pool)
        else:
            changed = judging.edit(change, trim_idle=trim_idle, settings=settings, workers=pool)
    table = [described(episode, rule) for episode in changed]
    unclear = [each.index for each in changed if (trim or trim_idle) and loses_its_success(each)]
    if unclear:
        terminal.warn(f"{wording.name_episodes(unclear)}: {CUT_SHORT}.")
    if as_json:
        terminal.say_json({"episodes": table})
        return
    _say_table(table, ("episode_index", "seconds", "trim", "task", "split", "outcome", "subset"))
    if validation is not None:
        accepted = [row["split"] for row in table if row["subset"] == "accepted"]
        terminal.say(
            f"\n{len(accepted) - accepted.count('train'):,} of the {len(accepted):,} accepted are held out. "
            "An episode that was exported beside a validation split stays on its side."
        )


def episodes(
    raw: options.Raw,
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
    table = episode_table(source, load_settings(config))
    if as_json:
        terminal.say_json({"episodes": table, "totals": totals(table)})
    elif as_csv:
        sys.stdout.buffer.write(to_csv(table, source).encode())
    else:
        _say_table(table, LISTED)
        _say_totals(totals(table))
        if doubtful := [row["episode_index"] for row in table if row["is_doubtful"]]:
            terminal.say(f"Doubtful: {wording.name_episodes(doubtful)}. eva-pipeline check says why.")


def _say_table(table: list[dict[str, Any]], columns: tuple[str, ...]) -> None:
    def cell(row: dict[str, Any], name: str) -> object:
        if name == "episode_index" and "source_dataset" in row:
            return f"{row[name]} ({row['source_episode_index']} of {row['source_dataset']})"
        return " ".join(row[name]) if name == "findings" else "" if row[name] is None else row[name]

    headings = [name.removeprefix("qc_").removesuffix("_index").capitalize() for name in columns]
    terminal.say_table(headings, ([cell(row, name) for name in columns] for row in table))


def _say_totals(totals: dict[str, Any]) -> None:
    terminal.say(
        f"\n{wording.count(totals['episodes'], 'episode')}, {totals['hours']:.3g} hours, "
        f"{wording.count(len(totals['tasks']), 'task')}, {totals['unreviewed']:,} unreviewed. "
        f"Accepted: {totals['accepted']:,}, {totals['accepted_hours']:.3g} hours."
    )
