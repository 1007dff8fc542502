"""The list of commands. Each imports what it needs when it runs, which keeps `--help` quick."""

import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from eva_pipeline.base import memory, terminal
from eva_pipeline.cli import (
    demo,
    edit,
    episodes,
    export,
    importing,
    inspect,
    merge,
    qc,
    report,
    review,
    status,
    up,
    upload,
    verify,
    versions,
)

app = terminal.new_app(
    "eva-pipeline", "Takes robot episodes to the training cluster, and proves that they arrived whole."
)
# In the order of a day's work, each with examples of its arguments.
COMMANDS: dict[Callable[..., None], list[str]] = {
    demo.demo: ["--serve"],
    importing.check: ["cups"],
    importing.import_: ["old/cups cups --repair", 'aloha/ cups --fps 50 --task "stack the cups"'],
    inspect.inspect: ["cups"],
    report.report: ["cups --by operator"],
    review.review: ["cups"],
    episodes.episodes: ["cups", "cups --csv > cups.csv"],
    qc.qc: ['cups 3,5 fail --note "cup slipped"', "cups --from cups.csv", "cups_v30 --from cups"],
    edit.edit: ["cups all --trim-idle", 'cups 7 --trim 2.5s:240 --task "stack the red cup"'],
    merge.merge: ["week monday tuesday --size 320x240 --validation 0.1"],
    export.export: ["cups --format v3", "cups --tag paper", "cups --as-of 3f9a --tag tuesday"],
    verify.verify: ["cups --format v3 --deep"],
    upload.upload: ["cups --format v3", "cups --format v3 --to s3"],
    status.status: ["cups"],
    versions.versions: ["cups", "cups --remove-tag paper"],
    versions.diff: ["cups paper", "cups 3f9a 81c2"],
    up.up: ["--config eva.toml"],
}
for command, examples in COMMANDS.items():
    name = command.__name__.rstrip("_")
    epilog = terminal.examples(*(f"eva-pipeline {name} {arguments}" for arguments in examples))
    app.command(name, short_help=command.__doc__, epilog=epilog)(command)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        terminal.say(version("eva-pipeline"))
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    if context.invoked_subcommand in ("check", "import", "inspect", "report", "export", "verify"):
        memory.require_address_space()
    else:
        memory.tune()  # For the commands above, `Workers.fork` does.


def main() -> None:
    """Starting and ending are half of a small export's time, so both are trimmed."""
    gc.disable()  # Until `memory.tune`, since importing makes many objects and little garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Nothing here multiplies matrices.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # It would search every installed package.
    # If it is installed, pandera spends half a second importing it, for a feature that we do not use.
    sys.modules["hypothesis"] = None  # type: ignore[assignment]
    try:
        terminal.run(app)
    finally:
        gc.freeze()
