"""`qc`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.base.login import login_name
from eva_pipeline.cli import options
from eva_pipeline.model.row import Decision, EpisodeRow, Subset
from eva_pipeline.model.split import SplitRule

if TYPE_CHECKING:
    from eva_pipeline.curation.carrying import Carried
    from eva_pipeline.model.episode import Episode
    from eva_pipeline.settings import Settings


def qc(
    raw: options.Raw,
    episode: options.Episodes = None,
    decision: Annotated[
        Decision | None, typer.Argument(case_sensitive=False, metavar="[pass|fail|clear]")
    ] = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Given alone, it keeps the verdict.")
    ] = None,
    origin: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FILE|RAW",
            help="Take the changes in an edited `episodes --csv`, or another dataset's decisions.",
        ),
    ] = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Confirm doubtful matches, or proposed subtasks.")
    ] = False,
    where: options.Where = None,
    reviewer: options.Reviewer = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Give episodes a verdict or a note, and show where they will land."""
    from eva_pipeline.catalog.decisions.changes import Change
    from eva_pipeline.curation.judging import Judging
    from eva_pipeline.curation.next_export import split_rule
    from eva_pipeline.settings import find_raw, load_settings

    if where is not None and decision is None and (episode or "").lower() in list(Decision):
        episode, decision = "all", Decision((episode or "").lower())
    elif where is not None and episode is None:
        episode = "all"
    change = Change(0, decision, note)
    actions = [origin is not None, confirm, not change.is_empty]
    if (origin is None) == (episode is None) or sum(actions) > 1:
        raise typer.BadParameter("Give EPISODES with a verdict, a note or --confirm; or give --from alone.")
    options.require_selection(episode)
    root, settings = find_raw(raw, config), load_settings(config)
    reviewer, rule = reviewer or login_name(), split_rule(root, settings.export_options)
    if origin is not None:
        _show_carried(_carry(root, origin, reviewer, settings, config), as_json)
        return
    judging = Judging(root, episode or "", reviewer, settings, where)
    _, episodes = judging.confirm() if confirm else judging.change(change)
    if as_json:
        rows = [_described(each.row, rule) for each in episodes]
        terminal.say_json(rows[0] if (episode or "").strip().isdecimal() and rows else {"episodes": rows})
    elif len(episodes) == 1:
        _show(episodes[0], rule)
    else:
        for subset in Subset:
            if own := [each.index for each in episodes if rule.subset(each.row) is subset]:
                terminal.say(f"{wording.name_episodes(own).capitalize()} will be {subset}.")


def _carry(
    root: Path, origin: str, reviewer: str | None, settings: "Settings", config: Path | None
) -> "Carried":
    from eva_pipeline.curation.carrying import carry_decisions
    from eva_pipeline.curation.spreadsheet import apply_csv
    from eva_pipeline.settings import find_raw

    path = Path(origin).expanduser()
    with terminal.workers() as pool:
        if not path.is_dir() and (path.exists() or path.suffix.lower() in (".csv", ".tsv", ".txt")):
            return apply_csv(root, path, reviewer, settings, pool)
        return carry_decisions(root, find_raw(origin, config), settings, pool)


def _show_carried(carried: "Carried", as_json: bool) -> None:
    for indices, text in (
        (
            carried.doubtful,
            "{} may not be the same take, so only a rejection holds until someone confirms it",
        ),
        (carried.still_rejected, "the other dataset has passed {}, but a fail that was given here stands"),
        (carried.unmatched, "what was {} there is not in this dataset, so nothing was taken over for it"),
    ):
        if indices:
            terminal.warn(f"Warning: {text.format(wording.name_episodes(indices))}.")
    if carried.ignored_columns:
        names = ", ".join(name or "one without a heading" for name in carried.ignored_columns)
        terminal.warn(f"Warning: these columns cannot name a property, and are not saved: {names}.")
    if as_json:
        terminal.say_json({name: own for name, own in asdict(carried).items() if own or name == "changed"})
    elif changed := carried.changed + carried.doubtful:
        terminal.say(f"Changed {wording.name_episodes(changed)}.")
    else:
        terminal.say("It changes nothing.")


def _described(row: EpisodeRow, rule: SplitRule) -> dict[str, object]:
    return {
        "episode_index": row.index,
        "quality": row.quality,
        "qc_verdict": row.verdict,
        "qc_note": row.note,
        "subset": rule.subset(row),
    }


def _show(episode: "Episode", rule: SplitRule) -> None:
    row = episode.row
    terminal.say(f"Episode {episode.label} will be {rule.subset(row)}: {', '.join(rule.reasons(row))}.")
    if row.note:
        terminal.say(f"Note: {row.note}")
