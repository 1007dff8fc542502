"""Turns plain functions into routes."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from eva_pipeline.base.web import read_body

DATASET = "/api/datasets/{name}"
# One request may give a new task to every episode of a large dataset.
MAX_BODY_BYTES = 32_000_000


def route(path: str, answer: Callable[..., Any], body: type[BaseModel] | None = None) -> Route:
    """A GET, or with a body a POST. The answer gets the path's parts by name, and runs in a thread."""

    async def endpoint(request: Request) -> Response:
        given = [await read_body(request, body, MAX_BODY_BYTES)] if body else []
        result = await run_in_threadpool(answer, *given, **request.path_params)
        return result if isinstance(result, Response) else JSONResponse(result)

    return Route(path, endpoint, methods=["POST" if body else "GET"])
