"""`inspect`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.base.grouping import by_key
from eva_pipeline.cli import options

if TYPE_CHECKING:
    from eva_pipeline.curation.inspection.findings import Inspected
    from eva_pipeline.curation.inspection.outcome import InspectionOutcome
    from eva_pipeline.model.source import Source

LOWEST_SHOWN = 5


def inspect(
    raw: options.Raw,
    apply: Annotated[
        bool | None,
        typer.Option(
            "--apply/--no-apply", help="Reject episodes with red findings, as by default, or only look."
        ),
    ] = None,
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Look for bad episodes in the signals and the pictures, and reject those that surely are."""
    from eva_pipeline.catalog.snapshot import read_raw
    from eva_pipeline.curation.inspection.findings import finding_lines
    from eva_pipeline.curation.inspection.outcome import inspect_and_apply
    from eva_pipeline.settings import find_raw, load_settings

    with terminal.workers(workers, scheduler) as pool:
        dataset, settings = read_raw(find_raw(raw, config)), load_settings(config)
        outcome = inspect_and_apply(dataset, settings, apply, pool)
    if as_json:
        terminal.say_json(outcome.to_json())
        return
    inspected, changed = outcome.episodes, outcome.changed
    for finding in outcome.of_dataset:
        terminal.say(f"{finding.detail}. {finding.remedy}")
    for line in [*finding_lines(inspected), *_unchecked_lines(outcome), *outcome.facts]:
        terminal.say(line)
    for change in outcome.rig.changes():
        terminal.say(f"The rig changed from episode {change.episode_index} on: {change.detail}.")
    _say_resemblances(inspected)
    if lowest := sorted(inspected, key=lambda each: each.score)[:LOWEST_SHOWN]:
        scores = ", ".join(f"{each.score} (episode {each.episode_index})" for each in lowest)
        terminal.say(f"Lowest scores: {scores}.")
    counts = Counter(
        severity for each in inspected for severity in {found.severity.flag for found in each.findings}
    )
    terminal.say(
        f"{wording.count(len(inspected), 'episode')}: {counts['red']} red, {counts['warn']} with a warning."
    )
    if changed:
        terminal.say(f"Changed the flag of {wording.name_episodes(changed)}.")
    if counts["red"] and changed is None:
        terminal.say("Nothing was changed. --apply rejects the red ones.")
    elif counts["red"]:
        _say_outcomes(read_raw(dataset.root), inspected)


def _unchecked_lines(outcome: "InspectionOutcome") -> list[str]:
    unchecked = by_key((gap, each.episode_index) for each in outcome.episodes for gap in each.not_checked)
    gaps = [f"{gap.code} in {wording.name_episodes(own)}: {gap.reason}" for gap, own in unchecked.items()]
    return [f"not checked: {gap}" for gap in (*gaps, *outcome.rig.not_checked)]


def _say_resemblances(inspected: list["Inspected"]) -> None:
    alike = [(each.resemblance, each.episode_index) for each in inspected if each.resemblance]
    for own, index in sorted(alike, key=lambda each: -each[0].suspicion)[:LOWEST_SHOWN]:
        if own.suspicion > 0.5:
            terminal.say(
                f"Episode {index} is like the failed {wording.name_episodes(own.like)}, in {own.why}."
            )


def _say_outcomes(dataset: "Source", inspected: list["Inspected"]) -> None:
    from eva_pipeline.curation.inspection.flagging import is_broken
    from eva_pipeline.model.row import Subset
    from eva_pipeline.model.split import subset_of

    rows, outcomes = {row.index: row for row in dataset.rows}, []
    for each in (each for each in inspected if any(found.is_error for found in each.findings)):
        if is_broken(each):
            outcome = "Broken, and never exported as it is"
        elif each.episode_index in rows and subset_of(rows[each.episode_index]) is Subset.ACCEPTED:
            outcome = "Red, but passed or part of an export"
        else:
            outcome = "Rejected"
        outcomes.append((outcome, each.episode_index))
    for outcome, indices in by_key(outcomes).items():
        terminal.say(f"{outcome}: {wording.name_episodes(indices)}.")
