"""The routes of COLLECT, which pass everything on to the recorder."""

from typing import Literal

from pydantic import BaseModel
from starlette.routing import Route

from eva_pipeline.base.recorder_client import RecorderClient
from eva_pipeline.base.web import jpeg
from eva_pipeline.console.routing import route

# An operator must learn quickly that the recorder hangs. A command is given longer to take effect.
WATCHING_TIMEOUT_SEC = 2


class Command(BaseModel, extra="forbid"):
    name: Literal["select", "start", "stop", "cancel", "restore", "retry", "arm", "disarm", "operator"]
    dataset: str | None = None
    task: str | None = None
    operator: str = ""


def collect_routes(port: int) -> list[Route]:
    watched, commanded = RecorderClient(port, WATCHING_TIMEOUT_SEC), RecorderClient(port)

    def command(body: Command) -> object:
        if body.name == "operator":
            return commanded.command(body.name, operator=body.operator)
        return commanded.command(body.name, dataset=body.dataset, task=body.task)

    return [
        route("/api/recorder", watched.status),
        route("/api/recorder", command, Command),
        route("/api/recorder/preview/{camera}", lambda camera: jpeg(watched.preview(camera))),
    ]
