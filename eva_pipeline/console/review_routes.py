"""The routes of QUALITY CHECK."""

from dataclasses import replace

from pydantic import BaseModel
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from eva_pipeline.base.errors import ConflictError
from eva_pipeline.base.web import jpeg
from eva_pipeline.console import media
from eva_pipeline.console.datasets import Datasets
from eva_pipeline.console.reviewing import KeyedChange
from eva_pipeline.console.routing import DATASET, route
from eva_pipeline.model.decisions import VIA_UNDO
from eva_pipeline.model.properties import as_text, parse_value

EPISODE = DATASET + "/episodes/{index:int}"


class Verdicts(BaseModel, extra="forbid"):
    changes: list[KeyedChange]
    reviewer: str | None = None
    is_undo: bool = False


class Wanted(BaseModel):
    episodes: list[int] | None = None
    """By default all."""


def review_routes(datasets: Datasets, reviewer: str | None) -> list[Route]:
    def video(name: str, index: int, camera: str) -> Response:
        path = media.playable(datasets.open(name).episode(index).unedited, camera)
        return FileResponse(path, media_type="video/mp4", headers={"Cache-Control": "no-cache"})

    def last_frame(name: str, index: int) -> Response:
        return jpeg(media.last_frame(datasets.open(name).episode(index)))

    def picture(name: str, index: int, frame: int) -> Response:
        return jpeg(media.picture(datasets.open(name).episode(index), frame))

    def save(body: Verdicts, name: str) -> object:
        reviewing = datasets.open(name)
        changes, via = list(map(_with_values, body.changes)), VIA_UNDO if body.is_undo else None
        try:
            return reviewing.save(changes, body.reviewer or reviewer, via)
        except ConflictError as error:
            return JSONResponse({"error": str(error), "conflicts": reviewing.conflicts(body.changes)}, 409)

    return [
        route(DATASET + "/episodes/since/{since:int}", lambda name, since: datasets.open(name).queue(since)),
        route(EPISODE + "/recording", lambda name, index: datasets.open(name).recording(index)),
        route(EPISODE + "/remarks", lambda name, index: datasets.open(name).remarks(index)),
        route(EPISODE + "/last.jpg", last_frame),
        route(EPISODE + "/frames/{frame:int}", picture),
        route(EPISODE + "/video/{camera:path}", video),
        route(DATASET + "/verdicts", save, Verdicts),
        route(DATASET + "/inspection", lambda body, name: datasets.open(name).inspect(body.episodes), Wanted),
    ]


def _with_values(change: KeyedChange) -> KeyedChange:
    """The page sends properties as they were typed."""
    typed = ((name, as_text(value)) for name, value in (change.properties or {}).items())
    return replace(change, properties={name: parse_value(text) if text else None for name, text in typed})
