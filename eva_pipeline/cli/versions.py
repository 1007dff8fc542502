"""`versions` and `diff`."""

import json
from typing import Annotated, Any

import typer

from eva_pipeline.base import terminal
from eva_pipeline.cli import options
from eva_pipeline.cli.episodes import episode_label

VERSION_HELP = "A version's id, its first letters, or a tag."


def versions(
    raw: options.Raw,
    remove_tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="Remove that tag's files. Its version stays.")
    ] = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """List every state of a dataset that was published, with its tags and its deliveries."""
    from eva_pipeline.catalog.snapshot import read_raw
    from eva_pipeline.delivery.versions import list_versions
    from eva_pipeline.export.versions import tags
    from eva_pipeline.settings import find_raw

    root = find_raw(raw, config)
    if remove_tag is not None:
        tags.remove_tag(root, remove_tag)
        terminal.warn(f"Removed the tag {remove_tag}.")
    found = list_versions(read_raw(root))
    if as_json:
        terminal.say_json({"versions": found})
    elif found:
        headings = ("Version", "Published (UTC)", "Accepted", "Hours", "Rejected", "Formats", "Tags")
        terminal.say_table(headings, map(_row, found))
        for version in (each for each in found if "addresses" in each):
            terminal.say(f"{version['id']} was made from {', '.join(version['addresses'])}")
        for delivery in (delivery for version in found for delivery in version["deliveries"]):
            where = f"{delivery['server']} {delivery['remote_path']}"
            terminal.say(
                f"{delivery['version']} was delivered {_minute(delivery['delivered_at'])} to {where}"
            )
    else:
        terminal.say("It has never been exported.")


def diff(
    raw: options.Raw,
    old: Annotated[str, typer.Argument(metavar="OLD", help=VERSION_HELP)],
    new: Annotated[
        str | None, typer.Argument(metavar="[NEW]", help="Likewise. By default the dataset as it stands.")
    ] = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show which accepted episodes were added, removed and changed since a version, and by whom."""
    from eva_pipeline.catalog.snapshot import read_raw
    from eva_pipeline.export.versions.diffing import diff_versions
    from eva_pipeline.settings import find_raw, load_settings

    found = diff_versions(read_raw(find_raw(raw, config)), old, new, load_settings(config).export_options)
    if as_json:
        terminal.say_json(found)
        return
    kinds = ("added", "removed", "changed")
    rows = [
        (kind, episode_label(each), each["why"], ", ".join(each["by"]))
        for kind in kinds
        for each in found[kind]
    ]
    if rows:
        terminal.say_table(("", "Episode", "Why", "By"), rows)
    for name, values in found["settings"].items():
        terminal.say(f"{name}: {' → '.join(json.dumps(value, ensure_ascii=False) for value in values)}")
    counts = ", ".join(f"{len(found[kind]):,} {kind}" for kind in kinds)
    terminal.say(f"From {found['old']} to {found['new']}: {counts}.")


def _row(version: dict[str, Any]) -> tuple[object, ...]:
    return (
        version["id"],
        _minute(version["published_at"]),
        f"{version['accepted']:,}",
        f"{version['accepted_hours']:.3g}",
        f"{version['rejected']:,}",
        " ".join(version["formats"]),
        " ".join(version["tags"]),
    )


def _minute(moment: str) -> str:
    return moment[:16].replace("T", " ")
