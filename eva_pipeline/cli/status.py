"""`status`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.base.errors import EvaError
from eva_pipeline.cli import options
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model.options import ExportOptions


def status(
    raw: Annotated[str | None, typer.Argument(metavar="[RAW]", help="By default, all under log_dir.")] = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show whether each export is missing, current or stale, and which deliveries are the latest."""
    from eva_pipeline.settings import find_raw, load_settings

    settings, found = load_settings(config), []
    if raw is not None:
        found.append(_status_of(find_raw(raw, config), settings.export_options))
    else:
        for name in settings.datasets():
            try:
                found.append(_status_of(settings.raw(name), settings.export_options))
            except EvaError as error:
                found.append({"name": name, "error": str(error)})
        if not found and not as_json:
            terminal.say(f"There are no datasets under {settings.log_dir}.")
    if as_json:
        terminal.say_json({"datasets": found})
    else:
        for position, dataset in enumerate(found):
            if position:
                terminal.say()
            _show(dataset)
    raise typer.Exit(1 if any("error" in dataset for dataset in found) else 0)


def _status_of(raw: Path, required: ExportOptions) -> dict[str, Any]:
    from eva_pipeline.catalog.snapshot import read_raw
    from eva_pipeline.delivery.status import delivery_statuses
    from eva_pipeline.export.reverifying import restated_status
    from eva_pipeline.model.row import Subset
    from eva_pipeline.model.split import SplitRule

    dataset, rule = read_raw(raw, keep=False), SplitRule(required)
    subsets = Counter(map(rule.subset, dataset.rows))
    exports = [restated_status(dataset, name, required) for name in FORMATS]
    return {
        "name": dataset.name,
        "path": dataset.root,
        "episodes": len(dataset.episodes),
        **{subset.value: subsets[subset] for subset in Subset},
        "exports": {
            e.pair.format: {
                "state": e.state,
                "reasons": e.reasons,
                "skipped": e.skipped,
                "path": e.pair.path,
                "version": e.record and e.record.version_id,
            }
            for e in exports
        },
        "doubtful": [row.index for row in dataset.rows if row.is_doubtful],
        "deliveries": [standing.to_json() for standing in delivery_statuses(dataset, rule)],
    }


def _show(dataset: dict[str, Any]) -> None:
    if "error" in dataset:
        terminal.say(f"{dataset['name']}: {dataset['error']}")
        return
    episodes = wording.count(dataset["episodes"], "episode")
    terminal.say(
        f"{dataset['name']}: {episodes}, {dataset['accepted']} accepted, {dataset['rejected']} rejected\n"
    )
    rows = [
        (name, export["state"], export["version"] or "", _why(export))
        for name, export in dataset["exports"].items()
    ]
    terminal.say_table(("Format", "Export", "Version", "Why"), rows)
    if dataset["doubtful"]:
        terminal.say(f"Doubtful: {wording.name_episodes(dataset['doubtful'])}. eva-pipeline check says why.")
    for delivery in dataset["deliveries"]:
        terminal.say(
            f"Delivered {delivery['delivered_at'][:19]}Z: {delivery['format']}, "
            f"version {delivery['version'] or 'unknown'}, "
            f"source {wording.name_episodes(delivery['source_episode_indices'])}, "
            f"manifest {delivery['manifest_sha256'][:12]}, to {delivery['server']} {delivery['remote_path']}"
            f" ({delivery['standing']})"
        )


def _why(export: dict[str, Any]) -> str:
    skipped = [f"{wording.name_episodes(export['skipped'])} left out as broken"] if export["skipped"] else []
    return "; ".join(export["reasons"] + skipped)
