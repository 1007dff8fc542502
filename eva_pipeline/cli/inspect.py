"""`inspect`."""

from collections import Counter, defaultdict
from typing import Annotated

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.cli import options

JSON_KEYS = {"episode_index", "findings", "not_checked", "score", "score_parts", "suggested_trim"}
LOWEST_SHOWN = 5


def inspect(
    raw: options.Raw,
    apply: Annotated[bool, typer.Option("--apply", help="Flag episodes with red findings as red.")] = False,
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Look for bad episodes in the signals and the pictures."""
    from eva_pipeline.catalog import scan_cache
    from eva_pipeline.catalog.keys import keys_with_previews
    from eva_pipeline.catalog.mix import Mix
    from eva_pipeline.catalog.scanning import Scanner
    from eva_pipeline.catalog.snapshot import read_raw
    from eva_pipeline.curation.inspection.run import apply_findings, flag_sources, inspect_dataset
    from eva_pipeline.settings import find_raw, load_settings

    dataset, rules = read_raw(find_raw(raw, config)), load_settings(config).inspection
    with terminal.workers(workers, scheduler) as pool:
        scan_cache.remember(Scanner().scan_all(dataset.episodes, pool))  # It spares the export that.
        inspected = inspect_dataset(dataset, rules, pool)
        keys_with_previews(dataset, dataset.episodes, pool)  # And this, the verdicts that follow.
        if apply and isinstance(dataset, Mix):
            changed = flag_sources(dataset, rules, pool)
        else:
            changed = apply_findings(dataset, inspected) if apply else []
    if as_json:
        episodes = [each.model_dump(mode="json", include=JSON_KEYS) for each in inspected]
        terminal.say_json({"episodes": episodes} | ({"changed": changed} if apply else {}))
        return
    unchecked: dict[tuple[str, str], list[int]] = defaultdict(list)
    for each in inspected:
        for line in each.lines():
            terminal.say(line)
        for gap in each.not_checked:
            unchecked[gap.code, gap.reason].append(each.episode_index)
    for (code, reason), indices in unchecked.items():
        terminal.say(f"not checked: {code} in {wording.name_episodes(indices)}: {reason}")
    if lowest := sorted(inspected, key=lambda each: each.score)[:LOWEST_SHOWN]:
        scores = ", ".join(f"{each.score} (episode {each.episode_index})" for each in lowest)
        terminal.say(f"Lowest scores: {scores}.")
    counts = Counter(
        severity for each in inspected for severity in {found.severity.flag for found in each.findings}
    )
    terminal.say(
        f"{wording.count(len(inspected), 'episode')}: {counts['red']} red, {counts['warn']} with a warning."
    )
    if apply:
        terminal.say(
            f"Changed the flag of {wording.name_episodes(changed)}."
            if changed
            else "No flag needed changing."
        )
    elif counts["red"]:
        terminal.say("Nothing was changed. --apply flags the red ones.")
