"""`up`."""

from contextlib import suppress
from typing import TYPE_CHECKING

from eva_pipeline.base import terminal
from eva_pipeline.cli import options

if TYPE_CHECKING:
    from eva_pipeline.settings import Settings


def up(config: options.Config = None) -> None:
    """Run unattended: Dagster's web server and daemon, and the console, until Ctrl-C."""
    from eva_pipeline.settings import load_settings

    serve_all(load_settings(config))


def serve_all(settings: "Settings", *, browse: bool = False) -> None:
    from eva_pipeline.base import loopback, web
    from eva_pipeline.console.app import console_app
    from eva_pipeline.orchestration.runs import Runs
    from eva_pipeline.orchestration.server import serve

    def announce(name: str, url: str) -> None:
        terminal.say(f"{name:<10}{url}")
        if browse:
            web.open_in_browser(url)

    listener = loopback.listen(settings.pipeline.console_port, "pipeline.console_port")
    with suppress(KeyboardInterrupt), serve(settings) as dagster:
        console = console_app(settings, Runs(dagster.url, dagster.instance))
        with web.serving(console, listener):
            for remark in dagster.orphaned:
                terminal.warn(remark)
            terminal.say(f"Datasets  {settings.log_dir}")
            terminal.say(f"Log       {dagster.log}")
            announce("Console", loopback.url(settings.pipeline.console_port))
            terminal.warn("Starting Dagster...")
            dagster.await_answer()
            announce("Dagster", dagster.url)
            terminal.say("Ctrl-C stops everything.")
            dagster.wait()
