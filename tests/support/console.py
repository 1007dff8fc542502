"""The console in this process, behind a line that a test can make slow, or cut."""

import threading
from contextlib import contextmanager

import anyio
import pytest
from starlette.responses import Response

from eva_pipeline.base import loopback, web
from eva_pipeline.catalog.decisions.changes import as_typed
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.console.app import console_app
from eva_pipeline.settings import load_settings
from tests.support.processes import eventually, free_port


class Line:
    """Each fault is for the requests whose path contains a text."""

    def __init__(self, app):
        self._app, self._faults = app, {}
        self.hindered = threading.Event()
        """Set once a request has met the latest fault."""

    def holding(self, text):
        """Requests wait until the block ends."""
        return self._fault(text, "hold")

    def dropping(self, text):
        """Requests never arrive."""
        return self._fault(text, "drop")

    def losing_answers(self, text):
        """Requests take effect, and their sender does not learn it."""
        return self._fault(text, "lose")

    @contextmanager
    def _fault(self, text, kind):
        self.hindered.clear()
        self._faults[text] = kind
        try:
            yield
        finally:
            del self._faults[text]

    def _fault_of(self, path):
        return next((kind for text, kind in list(self._faults.items()) if text in path), None)

    async def __call__(self, scope, receive, send):
        async def ignore(_):
            pass

        if fault := self._fault_of(scope["path"]):
            self.hindered.set()
        body = [await receive()]  # A sender that has gone meanwhile has still sent it.

        async def replay():
            return body.pop() if body else await receive()

        while self._fault_of(scope["path"]) == "hold":
            await anyio.sleep(0.02)
        if fault != "drop":
            await self._app(scope, replay, ignore if fault == "lose" else send)
        if fault in ("drop", "lose"):
            await Response(status_code=503)(scope, replay, send)


class Console(Line):
    def __init__(self, app, port):
        super().__init__(app)
        self.url = loopback.url(port)

    def open(self, browser, page="review", reviewer="ana"):
        """As someone who has given their name before."""
        browser.get(f"{self.url}/static/style.css")
        browser.execute_script("sessionStorage.reviewer = arguments[0]", reviewer)
        browser.get(f"{self.url}/#{page}")


@contextmanager
def serving_console(runs=None):
    """With the settings of the working folder."""
    console = Console(console_app(load_settings(), runs), port := free_port())
    with web.serving(console, loopback.listen(port, "")):
        yield console


@pytest.fixture
def console(tmp_path):
    """The console of `data/`, without Dagster."""
    settings = f'[collection.storage]\nlog_dir = "data"\n[recorder]\nport = {free_port()}'
    (tmp_path / "eva.toml").write_text(settings)
    with serving_console() as served:
        yield served


def stored(raw, name="qc_verdict"):
    return [as_typed(row)[name] for row in read_raw(raw).rows]


def comes_to(raw, values, name="qc_verdict"):
    try:
        eventually(lambda: stored(raw, name) == values)
    except AssertionError:
        assert stored(raw, name) == values
