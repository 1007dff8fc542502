"""Arguments that several commands share."""

from typing import Annotated

import typer

from eva_pipeline.base import terminal
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.formats.registry import FORMATS, format_names

Raw = Annotated[str, typer.Argument(metavar="RAW", help="A dataset's path, or its name under log_dir.")]
Config = terminal.Config
Json = terminal.Json
Deep = Annotated[bool, typer.Option("--deep", help="Decode and compare every frame, not a sample.")]
WorkerCount = Annotated[
    int | None, typer.Option("--workers", min=1, metavar="N", help="Processes to use. By default one a core.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Do the work on this Dask cluster.")]
BY_DEFAULT = "By default pipeline.formats, which is lerobot_v3 unless the settings say otherwise."


def require_selection(text: str | None) -> None:
    """What can name no episodes in any dataset is wrong usage."""
    from eva_pipeline.curation.selection import numbers_of

    try:
        if text is not None:
            numbers_of(text)
    except SettingsError as error:
        raise typer.BadParameter(str(error), param_hint="EPISODES") from None


def say_json_by_format(results: dict[str, dict[str, object]]) -> None:
    """For a command that takes one format, unless `pipeline.formats` gives it several."""
    terminal.say_json({"formats": results} if len(results) > 1 else next(iter(results.values())))


def only_one(texts: list[str] | None) -> list[str]:
    """A plain option would keep the last of several, and pass over the others in silence."""
    if len(names := several_formats(texts)) > 1:
        raise typer.BadParameter("Give one format at a time.", param_hint="--format")
    return names


def several_formats(texts: list[str] | None) -> list[str]:
    try:
        return format_names(texts or [])
    except SettingsError as error:
        raise typer.BadParameter(str(error), param_hint="--format") from None


Format = Annotated[
    list[str] | None,
    typer.Option("--format", metavar="F", callback=only_one, help=f"{', '.join(FORMATS)}. {BY_DEFAULT}"),
]
Formats = Annotated[
    list[str] | None,
    typer.Option(
        "--format",
        metavar="F",
        callback=several_formats,
        help=f"{', '.join(FORMATS)} or all. Repeatable. {BY_DEFAULT}",
    ),
]
Tag = Annotated[
    str | None, typer.Option(metavar="NAME", help="A tagged version, and not the current export.")
]
EPISODES_HELP = "3, or 3,5,10-20, or all, unreviewed, red, doubtful, proposed, accepted, rejected."
Episodes = Annotated[str | None, typer.Argument(metavar="EPISODES", help=EPISODES_HELP)]
Where = Annotated[
    str | None,
    typer.Option(metavar="QUERY", help="Only episodes like these: \"operator = 'ana' AND score < 80\"."),
]
Reviewer = Annotated[
    str | None, typer.Option(metavar="NAME", help="For the history. By default your login name.")
]
SkipBroken = Annotated[
    bool, typer.Option("--skip-broken", help="Leave episodes with errors out, and list them.")
]
Retime = Annotated[
    bool,
    typer.Option(
        "--retime", help="Put tables and videos on the fps grid; keep measured times in capture_time."
    ),
]
REPAIR_HELP = "Make the repairs that drop, overwrite or rebuild something, and list each."
Repair = Annotated[bool, typer.Option("--repair", help=REPAIR_HELP)]
