"""`review`."""

import threading
from contextlib import suppress
from typing import Annotated

import typer

from eva_pipeline.base import terminal, wording
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.cli import options


def review(
    raw: options.Raw,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="By default 3001, or any if that one is taken."),
    ] = None,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="For the history. By default the page asks once.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Review and edit one dataset or mix in the browser, until Ctrl-C."""
    from eva_pipeline.base import loopback, web
    from eva_pipeline.console.app import review_app
    from eva_pipeline.console.datasets import Datasets
    from eva_pipeline.settings import find_raw, load_settings

    root, settings = find_raw(raw, config), load_settings(config)
    datasets = Datasets(settings, only=root)
    reviewing = datasets.open(*datasets.names())
    source = reviewing.dataset.current()
    reviewing.prepare()
    try:
        listener = loopback.listen(port or settings.pipeline.console_port, "another --port")
    except SettingsError:
        if port:
            raise
        listener = loopback.listen(0, "--port")
    url = loopback.url(listener.getsockname()[1])
    with suppress(KeyboardInterrupt), web.serving(review_app(datasets, reviewer), listener):
        terminal.say(f"Reviewing {source.name}, {wording.count(len(source.episodes), 'episode')}, at {url}")
        terminal.say("Ctrl-C stops it.")
        web.open_in_browser(url)
        threading.Event().wait()
