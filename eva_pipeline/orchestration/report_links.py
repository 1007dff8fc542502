"""Links from Dagster to QA reports. A browser follows none to a file, so the console's port serves them."""

from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from eva_pipeline.base import loopback
from eva_pipeline.base.web import local_app
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.reverifying import restated_qa_report
from eva_pipeline.formats.registry import format_name
from eva_pipeline.settings import Settings


def report_url(settings: Settings, dataset: str, name: str) -> str:
    """Its path is `/`, the only one that a link from another site may open."""
    return f"{loopback.url(settings.pipeline.console_port)}/?{urlencode({'report': name, 'of': dataset})}"


def with_report_links(console: ASGIApp, settings: Settings) -> ASGIApp:
    def report(request: Request) -> Response:
        name, dataset = format_name(request.query_params["report"]), request.query_params.get("of", "")
        path = restated_qa_report(Pair(settings.raw(dataset), name), settings.export_options)
        if path is None:
            return PlainTextResponse(
                f"{dataset} has no {name} export that passed its last verification.", 404
            )
        return FileResponse(path, headers={"Cache-Control": "no-store"})

    reports = local_app([Route("/", report)])

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        is_report = scope["path"] == "/" and scope["query_string"].startswith(b"report=")
        await (reports if is_report else console)(scope, receive, send)

    return app
