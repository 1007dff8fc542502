"""Serves an app on loopback to this machine's user, and to no other web site."""

import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from eva_pipeline.base.errors import EvaError

LOCAL_NAMES = ("127.0.0.1", "localhost")
MAX_BODY_BYTES = 1_000_000

Body = TypeVar("Body", bound=BaseModel)


class BadRequest(EvaError):
    """A request that does not say what it should."""


def local_app(routes: Sequence[BaseRoute]) -> Starlette:
    handlers = {EvaError: _refusal, OSError: _refusal}
    return Starlette(routes=routes, middleware=[Middleware(_SameSiteOnly)], exception_handlers=handlers)


async def read_body(request: Request, model: type[Body], limit_bytes: int = MAX_BODY_BYTES) -> Body:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > limit_bytes:
            raise BadRequest(f"The request is over the limit of {limit_bytes:,} bytes.")
    try:
        return model.model_validate_json(content or b"{}")
    except ValidationError as error:
        fault = error.errors()[0]
        raise BadRequest(f"{'.'.join(map(str, fault['loc'])) or 'The request'}: {fault['msg']}.") from None


def jpeg(content: bytes) -> Response:
    return Response(content, media_type="image/jpeg", headers={"Cache-Control": "no-store"})


@contextmanager
def serving(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """Serve from a thread for the length of the block."""
    config = uvicorn.Config(app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def open_in_browser(url: str) -> None:
    """Only on a desktop. Without one, a text browser would take over the terminal."""
    if sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _refusal(request: Request, error: Exception) -> Response:
    return JSONResponse({"error": str(error)}, 400 if isinstance(error, BadRequest) else 409)


class _SameSiteOnly:
    """Host stops a name that was pointed at loopback, Origin a posted form, Sec-Fetch-Site an <img>."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        is_document = headers.get("sec-fetch-dest") == "document"
        is_followed_link = is_document and (scope["method"], scope["path"]) == ("GET", "/")
        is_ours = (
            host.split(":")[0] in LOCAL_NAMES
            and headers.get("origin") in (None, f"http://{host}")
            and (headers.get("sec-fetch-site") in (None, "none", "same-origin") or is_followed_link)
        )
        app = self._app if is_ours else JSONResponse({"error": "Requests from other sites are refused."}, 403)
        await app(scope, receive, send)
