"""`edit`."""

from typing import Annotated

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.base.login import login_name
from eva_pipeline.cli import options
from eva_pipeline.cli.episodes import say_table


def edit(
    raw: options.Raw,
    episodes: options.Episodes = None,
    where: options.Where = None,
    trim: Annotated[
        str | None,
        typer.Option(
            metavar="START:END",
            help="Keep frames START to END - 1, as in 10:250 or 2.5s:. 0:90,120:300 makes two episodes.",
        ),
    ] = None,
    trim_idle: Annotated[
        bool,
        typer.Option("--trim-idle", help="Cut still ends, and a first frame from which the state jumps."),
    ] = False,
    cut_pauses: Annotated[
        bool | None, typer.Option("--cut-pauses/--no-cut-pauses", help="Drop the still frames inside a take.")
    ] = None,
    task: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="The task of every frame, or one for each range.")
    ] = None,
    split: Annotated[str | None, typer.Option(metavar="train|val", help="Hold it out, or do not.")] = None,
    outcome: Annotated[
        str | None, typer.Option(metavar="success|failure", help="Whether its frames show the task done.")
    ] = None,
    subtask: Annotated[
        list[str] | None,
        typer.Option(
            metavar="START=TEXT", help="As in 40=lift or 2.5s=lift. Give all of its subtasks at once."
        ),
    ] = None,
    subtasks_like: Annotated[
        str | None, typer.Option(metavar="EPISODES", help="Propose subtasks like those of these takes.")
    ] = None,
    properties: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A property. Repeatable.")
    ] = None,
    validation: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Hold out this share, such as 0.1, of each task.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Take all of its edits and labels away.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take its last edit back.")] = False,
    reviewer: options.Reviewer = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Trim episodes, label them, give them another task, or hold them out. Only exports change."""
    from eva_pipeline.catalog.decisions.changes import Change
    from eva_pipeline.catalog.snapshot import read_raw
    from eva_pipeline.curation.derived_edits import DerivedEdits
    from eva_pipeline.curation.judging import Judging, loses_its_success
    from eva_pipeline.curation.listing import rows_of
    from eva_pipeline.model.meanings.ending import CUT_SHORT
    from eva_pipeline.model.properties import parse_assignments
    from eva_pipeline.settings import find_raw, load_settings

    if episodes is None and where is None:
        raise typer.BadParameter("Give EPISODES, or --where.")
    options.require_selection(episodes)
    options.require_selection(subtasks_like)
    change = Change(
        0, None, None, trim, task, split, outcome, subtask, parse_assignments(properties or []), clear
    )
    derived = DerivedEdits(trim_idle, cut_pauses, subtasks_like)
    if (trim_idle and (trim is not None or clear)) or (undo and (derived or not change.is_empty)):
        raise typer.BadParameter("--trim-idle goes with neither --trim nor --clear, and --undo goes alone.")
    if validation is not None and (undo or derived or not change.is_empty):
        raise typer.BadParameter("--validation goes alone.")
    root, settings = find_raw(raw, config), load_settings(config)
    judging = Judging(root, episodes or "all", reviewer or login_name(), settings, where)
    with terminal.workers() as pool:
        if validation is not None:
            from eva_pipeline.export.versions.recording import complete_log

            complete_log(read_raw(root), pool)  # What an earlier release has exported stays on its side too.
            changed = judging.hold_out(validation)
        else:
            changed = judging.undo_edits(pool) if undo else judging.edit(change, derived, pool)
    trimmed = changed.episodes if trim or trim_idle else []
    if unclear := [each.index for each in trimmed if loses_its_success(each)]:
        terminal.warn(f"{wording.name_episodes(unclear)}: {CUT_SHORT}.")
    table = rows_of(*changed, settings)
    if as_json:
        terminal.say_json({"episodes": table})
        return
    say_table(table, ("episode_index", "seconds", "trim", "task", "split", "subset"))
    if subtasks_like is not None:
        terminal.say(
            "\nA ? gives a proposal's confidence. Confirm with: eva-pipeline qc RAW proposed --confirm"
        )
    if validation is not None:
        accepted = [row["split"] for row in table if row["subset"] == "accepted"]
        terminal.say(
            f"\n{len(accepted) - accepted.count('train'):,} of the {len(accepted):,} accepted are held out. "
            "An episode that was exported beside a validation split stays on its side."
        )
