"""`check` and `import`."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.cli import options

SOURCES = "LeRobot v2.0, v2.1 or v3.0, an export, ALOHA or robomimic HDF5, or ROS bags."
Map = Annotated[
    Path | None, typer.Option("--map", metavar="FILE", help="What is what in HDF5 files and bags.")
]
Fps = Annotated[float | None, typer.Option(metavar="N", help="The frame rate of HDF5 files and bags.")]
Task = Annotated[str | None, typer.Option(metavar="TEXT", help="The task of HDF5 files and bags.")]


def check(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help=SOURCES)],
    map_file: Map = None,
    fps: Fps = None,
    task: Task = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Say what is wrong with a dataset, and what to do about it. Nothing is written."""
    from eva_pipeline.catalog.checking import check_dataset
    from eva_pipeline.formats.foreign.survey import is_foreign
    from eva_pipeline.settings import find_raw, load_settings
    from eva_pipeline.settings.source_map import read_source_map

    path = Path(os.path.abspath(Path(dataset).expanduser()))  # noqa: PTH100
    limits = load_settings(config).collection.robot.limits if is_foreign(path) else None
    is_bare = limits or (path.is_dir() and not (path / "raw/meta/info.json").exists())
    root, given = path if is_bare else find_raw(dataset, config), read_source_map(map_file, fps, task)
    with terminal.workers() as pool:
        findings = check_dataset(root, pool, given, limits)
    errors = sum(finding.is_error for finding in findings)
    if as_json:
        described = [
            {
                "code": found.code.name,
                "place": found.place,
                "detail": found.detail,
                "episodes": found.episodes,
                "severity": found.severity,
                "remedy": found.remedy,
            }
            for found in findings
        ]
        terminal.say_json(
            {"path": root, "errors": errors, "warnings": len(findings) - errors, "findings": described}
        )
    else:
        for found in findings:
            episodes = f" ({wording.name_episodes(found.episodes)})" if found.episodes else ""
            terminal.say(f"{found.code.severity} {found.code.name}  {found.place}{episodes}")
            terminal.say(f"  {found.detail.rstrip('.')}. {found.remedy}")
        terminal.say(
            f"{root}: {wording.count(errors, 'error')}, {wording.count(len(findings) - errors, 'warning')}"
        )
    raise typer.Exit(1 if errors else 0)


def import_(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help=SOURCES)],
    raw: Annotated[
        str, typer.Argument(metavar="RAW", help="The new dataset's path, or its name under log_dir.")
    ],
    retime: options.Retime = False,
    repair: options.Repair = False,
    skip_broken: options.SkipBroken = False,
    append: Annotated[
        bool, typer.Option("--append", help="Add the episodes that RAW does not have yet.")
    ] = False,
    map_file: Map = None,
    fps: Fps = None,
    task: Task = None,
    lossless: Annotated[
        bool,
        typer.Option("--lossless", help="Keep every pixel of HDF5 files and bags, in far larger videos."),
    ] = False,
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Make a sound v2.1 raw dataset from another one, which is left as it is."""
    from eva_pipeline.export.importing import import_dataset
    from eva_pipeline.formats.foreign.survey import is_foreign
    from eva_pipeline.model.hub import locate
    from eva_pipeline.settings import Settings, load_settings
    from eva_pipeline.settings.source_map import read_source_map

    is_name, given = os.sep not in raw, read_source_map(map_file, fps, task)
    settings = load_settings(config) if is_name or is_foreign(source.expanduser()) else Settings()
    target = settings.raw(raw) if is_name and settings.file.exists() else Path(raw).expanduser()
    with terminal.workers(workers, scheduler) as pool:
        done = import_dataset(
            locate(source, pool.progress),
            target,
            pool,
            retime=retime,
            repair=repair,
            skip_broken=skip_broken,
            append=append,
            lossless=lossless,
            map=given,
            collection=settings.collection,
        )
    for warning in done.warnings:
        terminal.warn(f"Warning: {warning}.")
    if as_json:
        terminal.say_json(asdict(done))
        return
    if done.guessed_map and done.episodes:
        terminal.say(
            f"# This map was guessed. To change it, save it and give it with --map.\n{done.guessed_map}\n"
        )
    episodes, frames = wording.count(done.episodes, "episode"), wording.count(done.frames, "frame")
    terminal.say(f"Imported {episodes}, {frames}, to {done.path}")
    if done.already_there:
        terminal.say(f"  passed over {wording.count(done.already_there, 'episode')} that it has")
    for line in done.repairs:
        terminal.say(f"  {line}")
