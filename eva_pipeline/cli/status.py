"""`status`."""

from typing import Annotated, Any

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.base.errors import EvaError
from eva_pipeline.cli import options


def status(
    raw: Annotated[str | None, typer.Argument(metavar="[RAW]", help="By default, all under log_dir.")] = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show whether each export is missing, current or stale, and which deliveries are the latest."""
    from eva_pipeline.delivery.dataset_status import dataset_status
    from eva_pipeline.settings import find_raw, load_settings

    settings, found = load_settings(config), []
    if raw is not None:
        found.append(dataset_status(find_raw(raw, config), settings.export_options))
    else:
        for name in settings.datasets():
            try:
                found.append(dataset_status(settings.raw(name), settings.export_options))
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
    sizes = ", ".join(f"{kind} {wording.size(size)}" for kind, size in dataset["disk_bytes"].items())
    terminal.say(f"On the disk: {sizes}.")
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
