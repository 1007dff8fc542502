"""`merge`."""

import tomllib
from typing import Annotated

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.cli import options


def merge(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="The mix's new folder, or its name under log_dir.")
    ],
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Datasets or mixes, in order.")],
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="A column or camera. Repeatable.")
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A column or camera. Repeatable.")
    ] = None,
    task: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Reword a task. Repeatable.")
    ] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Of every colour camera.")] = None,
    fps: Annotated[float | None, typer.Option(metavar="N", help="It must divide each source's.")] = None,
    validation: Annotated[float | None, typer.Option(metavar="SHARE", help="To hold out, as in 0.1.")] = None,
    convert: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TABLE", help="A [[convert]] of mix.toml, its keys parted by commas. Repeatable."
        ),
    ] = None,
    alike: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A column or channel with one unit in all. Repeatable."),
    ] = None,
    robot_type: Annotated[str | None, typer.Option(metavar="NAME", help="If the sources' differ.")] = None,
    where: options.Where = None,
    retime: options.Retime = False,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Define a mix: a dataset made of others, which takes no space and follows them as they change."""
    from eva_pipeline.curation.merging import merge
    from eva_pipeline.settings import find_raw, load_settings
    from eva_pipeline.settings.loading import new_dataset_folder

    video = load_settings(config).collection.storage.video.model_dump(exclude_defaults=True)
    mix = merge(
        new_dataset_folder(target, config),
        [find_raw(source, config) for source in sources],
        drop=drop,
        size=size,
        fps=fps,
        validation=validation,
        retime=retime,
        where=where,
        robot_type=robot_type,
        alike=alike,
        rename=_pairs(rename, "--rename"),
        tasks=_pairs(task, "--task"),
        video=video,
        convert=list(map(_table, convert or [])),
    )
    if as_json:
        terminal.say_json({"path": mix.root, "episodes": len(mix.episodes)})
    else:
        terminal.say(f"{mix.root}/mix.toml defines a mix of {wording.count(len(mix.episodes), 'episode')}.")


def _table(text: str) -> object:
    try:
        return tomllib.loads(f"table = {{{text}}}")["table"]
    except tomllib.TOMLDecodeError:
        example = 'source = "tuesday", columns = ["action"], scale = 0.001'
        raise typer.BadParameter(f"Give TOML, as in '{example}'.", param_hint="--convert") from None


def _pairs(texts: list[str] | None, option: str) -> dict[str, str]:
    if any(text.count("=") != 1 for text in texts or []):
        raise typer.BadParameter("Give OLD=NEW. For text that has a =, edit mix.toml.", param_hint=option)
    return dict(text.split("=") for text in texts or [])
