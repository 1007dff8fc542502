"""The routes of DELIVER, which start Dagster's runs and tell how the export and its deliveries stand."""

import threading
from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.console.delivering import delivery_page, tag_export, versions_page
from eva_pipeline.console.obstacles import still_broken
from eva_pipeline.console.remedies import for_operator
from eva_pipeline.console.routing import DATASET, route
from eva_pipeline.delivery.registry import choose
from eva_pipeline.delivery.upload import current_delivery
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.reverifying import restated_qa_report
from eva_pipeline.formats.registry import format_name
from eva_pipeline.model.layout import raw_root
from eva_pipeline.settings import Settings

if TYPE_CHECKING:
    from eva_pipeline.orchestration.runs import Runs

EXPORT = DATASET + "/exports/{format}"


class Launch(BaseModel, extra="forbid"):
    action: Literal["export", "upload"]
    skip_episodes: list[int] = []
    """Leave these out if they are broken."""
    to: str | None = None
    once: bool = False
    """Refuse to upload files that are the latest delivery there already."""


class Tag(BaseModel, extra="forbid"):
    tag: str
    version: str


def deliver_routes(settings: Settings, runs: "Runs") -> list[Route]:
    launching = threading.Lock()

    def standing(name: str, format: str) -> Row:
        recent = runs.recent(name)  # First, so that what a completed run has done is shown with it.
        recent = [run | {"error": run["error"] and for_operator(run["error"])} for run in recent]
        if last := next((run for run in recent if format_name(format) in run["exports"]), None):
            last["broken_episodes"] = still_broken(settings.raw(name), last["broken_episodes"])
        return delivery_page(settings, settings.raw(name), format_name(format)) | {"runs": recent}

    def launch(body: Launch, name: str, format: str) -> Row:
        """Asking again for what is under way starts nothing, and answers with that run."""
        pair = Pair(raw_root(settings.raw(name)), format_name(format))
        with launching:
            active = [run for run in runs.recent(name) if run["state"] in ("queued", "running")]
            if body.action == "export":
                same = next((run["id"] for run in active if pair.format in run["exports"]), None)
                return {"run": same or runs.export(name, pair.format, skip_episodes=body.skip_episodes)}
            to = choose(settings, body.to)
            upload = {"format": pair.format, "to": to}
            same = next((run["id"] for run in active if upload in run["uploads"]), None)
            if not same and body.once and (earlier := current_delivery(pair, settings, to)):
                raise DeliveryError(f"This export is already delivered, to {earlier.remote_path}.")
            return {"run": same or runs.upload(name, pair.format, to)}

    def tag(body: Tag, name: str, format: str) -> None:
        tag_export(settings, settings.raw(name), format_name(format), body.tag, body.version)

    return [
        route(EXPORT, standing),
        route(EXPORT, launch, Launch),
        route(EXPORT + "/report", partial(qa_report, settings)),
        route(EXPORT + "/tag", tag, Tag),
        route(DATASET + "/versions", lambda name: versions_page(settings, settings.raw(name))),
    ]


def qa_report(settings: Settings, name: str, format: str) -> Response:
    path = restated_qa_report(Pair(settings.raw(name), format_name(format)), settings.export_options)
    if path is None:
        return PlainTextResponse(f"{name} has no {format} export that passed its last verification.", 404)
    return FileResponse(path, headers={"Cache-Control": "no-store"})
