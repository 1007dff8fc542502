"""The recorder's HTTP interface."""

from collections.abc import Callable

from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from eva_pipeline.base.web import local_app, read_body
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
    async def start(request: Request) -> Response:
        body = await read_body(request, Start)
        return JSONResponse(await run_in_threadpool(recorder.start, body.dataset, body.task, body.properties))

    async def select(request: Request) -> Response:
        body = await read_body(request, Select)
        return JSONResponse(await run_in_threadpool(recorder.select, body.dataset, body.task))

    async def operator(request: Request) -> Response:
        return JSONResponse(recorder.name_operator((await read_body(request, Operator)).operator))

    def preview(request: Request) -> Response:
        jpeg = recorder.preview(request.path_params["camera"])
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "no-store"})

    def route(path: str, method: str, answer: Callable[[], object]) -> Route:
        return Route(path, lambda _: JSONResponse(answer()), methods=[method])

    return local_app(
        [
            route("/status", "GET", recorder.status),
            Route("/operator", operator, methods=["POST"]),
            Route("/select", select, methods=["POST"]),
            Route("/start", start, methods=["POST"]),
            route("/stop", "POST", lambda: recorder.caught_up().stop()),
            route("/cancel", "POST", lambda: recorder.caught_up().cancel()),
            route("/restore", "POST", recorder.restore),
            route("/arm", "POST", recorder.arm),
            route("/disarm", "POST", recorder.disarm),
            route("/retry", "POST", lambda: {"retried": recorder.queue.retry()}),
            Route("/preview/{camera}.jpg", preview),
        ]
    )
