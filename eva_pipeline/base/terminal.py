"""What every command does with the terminal: results on stdout, progress and errors on stderr."""

import io
import json
import logging
import re
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from eva_pipeline.base import memory
from eva_pipeline.base.errors import EvaError
from eva_pipeline.base.progress import Progress, amount

if TYPE_CHECKING:
    from eva_pipeline.base.workers import Workers

Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The settings. By default $EVA_CONFIG, else ./eva.toml.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]

ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
STATE_STYLES = {
    "passed": "green",
    "current": "green",
    "published": "green",
    "stale": "yellow",
    "failed": "red",
}


def new_app(name: str, summary: str) -> typer.Typer:
    return typer.Typer(
        name=name,
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def examples(*lines: str) -> str:
    """The end of a command's help. The backspace keeps it from being wrapped."""
    return "\n  ".join(["\b\nFor example:", *lines])


def run(app: typer.Typer) -> None:
    """Run a command line, so that a failure is one message and status 1."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A shell starts background jobs with Ctrl-C ignored, and their children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for package in ("eva_pipeline", "recorder"):
        logging.getLogger(package).addHandler(_Messages())
    memory.limit_reserved_memory()
    try:
        app()
    except EvaError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except Exception as error:
        if message := memory.shortage(error):
            _fail(message)
        raise
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:
            _fail("Interrupted.")
        raise


def say(text: str = "") -> None:
    print(harmless(text), flush=True)


def warn(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2, default=str)
    sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))
    sys.stdout.flush()


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(h, overflow="fold") for h in headings), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False
    )
    for row in rows:
        table.add_row(*(Text(harmless(str(cell)), STATE_STYLES.get(str(cell), "")) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def harmless(text: str) -> str:
    """Users' text with its control characters spelt out, so that it cannot drive the terminal."""
    return ESCAPE.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


@contextmanager
def workers(count: int | None = None, scheduler: str | None = None) -> Iterator["Workers"]:
    """A pool that shows its progress. Import what it will run first, so that the workers need not."""
    from eva_pipeline.base.workers import Workers

    with Workers(count, scheduler=scheduler) as pool:
        pool.fork()  # Before the bars start their thread.
        with progress_bars() as pool.progress:
            yield pool


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars in a terminal. In a log, a line for each finished stage."""
    if not sys.stderr.isatty():
        yield _progress_line
        return
    from rich import progress
    from rich.console import Console

    columns = (
        "{task.description}",
        progress.BarColumn(),
        "{task.fields[amount]}",
        progress.TimeRemainingColumn(),
    )
    bars = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    stages: dict[str, progress.TaskID] = {}

    def show(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            stages[stage] = bars.add_task(stage, amount="")
        bars.update(
            stages[stage],
            completed=done,
            total=total,
            visible=done < total,
            amount=amount(stage, done, total),
        )
        # Between stages nothing is drawn, since that would wipe out a question of ssh's.
        if any(task.visible for task in bars.tasks):
            bars.start()
        else:
            bars.stop()

    try:
        yield show
    finally:
        bars.stop()


def _progress_line(stage: str, done: int, total: int) -> None:
    if done == total:
        warn(f"{stage}: {amount(stage, done, total)}")


def _fail(message: str) -> NoReturn:
    warn(message)
    if "--json" in sys.argv:
        say_json({"error": message})
    sys.exit(1)


class _Messages(logging.Handler):
    """Looks stderr up for each line, since progress bars replace it while they show."""

    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())
