"""The recorder's HTTP interface."""

from collections.abc import Callable

from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from eva_pipeline.base.web import jpeg, local_app, read_body
from eva_pipeline.model.properties import Value
from recorder.recorder import Recorder


class Start(BaseModel, extra="forbid"):
    dataset: str | None = None
    task: str | None = None
    properties: dict[str, Value | None] = {}


class Select(BaseModel, extra="forbid"):
    dataset: str
    task: str | None = None


class Operator(BaseModel, extra="forbid"):
    operator: str


def control_app(recorder: Recorder) -> Starlette:
    return local_app(
        [
            Route("/status", lambda _: JSONResponse(recorder.status())),
            _command("/operator", recorder.name_operator, Operator),
            _command("/select", recorder.select, Select),
            _command("/start", recorder.start, Start),
            _command("/stop", lambda: recorder.caught_up().stop()),
            _command("/cancel", lambda: recorder.caught_up().cancel()),
            _command("/restore", recorder.restore),
            _command("/arm", recorder.arm),
            _command("/disarm", recorder.disarm),
            _command("/retry", lambda: {"retried": recorder.queue.retry()}),
            Route("/preview/{camera}.jpg", lambda request: jpeg(recorder.preview(**request.path_params))),
        ]
    )


def _command(path: str, answer: Callable[..., object], body: type[BaseModel] | None = None) -> Route:
    """The answer gets the body's fields by name, and runs in a thread."""

    async def endpoint(request: Request) -> Response:
        fields = dict(await read_body(request, body)) if body else {}
        return JSONResponse(await run_in_threadpool(answer, **fields))

    return Route(path, endpoint, methods=["POST"])
