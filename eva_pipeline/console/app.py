"""The console as a web app: whole, or its review page alone."""

from pathlib import Path
from typing import TYPE_CHECKING

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from eva_pipeline.base.documents import Row
from eva_pipeline.base.login import login_name
from eva_pipeline.base.web import local_app
from eva_pipeline.console.collect_routes import collect_routes
from eva_pipeline.console.datasets import Datasets
from eva_pipeline.console.labelling_routes import labelling_routes
from eva_pipeline.console.review_routes import review_routes
from eva_pipeline.console.routing import route
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.settings import Settings

if TYPE_CHECKING:
    from eva_pipeline.orchestration.runs import Runs

STATIC = Path(__file__).with_name("static")
ALWAYS_ASK = {"Cache-Control": "no-cache"}
POLICY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"}


def console_app(settings: Settings, runs: "Runs") -> Starlette:
    from eva_pipeline.console.deliver_routes import deliver_routes, qa_report  # `review` starts sooner.

    def page_or_report(request: Request) -> Response:
        """Dagster's links to QA reports lead to `/`, the only path that another site may open."""
        query = request.query_params
        return qa_report(settings, query.get("of", ""), query["report"]) if "report" in query else _page()

    formats = list(dict.fromkeys([*settings.pipeline.formats, *FORMATS]))
    offer = {"pages": ["collect", "review", "deliver"], "formats": formats}
    routes = [*collect_routes(settings.recorder.port), *deliver_routes(settings, runs)]
    return local_app([Route("/", page_or_report), *_reviewing(Datasets(settings), None, offer), *routes])


def review_app(datasets: Datasets, reviewer: str | None) -> Starlette:
    offer = {"pages": ["review"], "formats": []}
    return local_app([route("/", _page), *_reviewing(datasets, reviewer, offer)])


def _page() -> Response:
    return FileResponse(STATIC / "index.html", headers=POLICY | ALWAYS_ASK)


def _reviewing(datasets: Datasets, reviewer: str | None, offer: Row) -> list[BaseRoute]:
    people = {"reviewer": reviewer, "login": login_name()}
    return [
        Mount("/static", _Modules(directory=STATIC)),
        route("/api/datasets", lambda: {"datasets": datasets.names()} | offer | people),
        *review_routes(datasets, reviewer),
        *labelling_routes(datasets),
    ]


class _Modules(StaticFiles):
    """After an upgrade, a browser must not mix the modules that it has cached with new ones."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(ALWAYS_ASK)
        return response
