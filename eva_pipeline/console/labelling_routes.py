"""What QUALITY CHECK asks about several episodes at once. Nothing here changes a dataset."""

from dataclasses import replace

from pydantic import BaseModel
from starlette.routing import Route

from eva_pipeline.base.documents import Row
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.changes import Change, as_typed
from eva_pipeline.console.datasets import Datasets
from eva_pipeline.console.routing import DATASET, route
from eva_pipeline.curation.derived_edits import DerivedEdits, derived_fields
from eva_pipeline.curation.inspection.run import rig_timeline
from eva_pipeline.curation.listing import chosen
from eva_pipeline.model.row import changed


class Query(BaseModel, extra="forbid"):
    where: str


class Derivation(BaseModel, extra="forbid"):
    episodes: list[int]
    like: list[int] = []
    """The takes whose subtasks they are to get. Without any, their pauses are found."""


def labelling_routes(datasets: Datasets) -> list[Route]:
    def query(body: Query, name: str) -> list[str]:
        reviewing = datasets.open(name)
        source = reviewing.dataset.current()
        known = reviewing.inspecting.known(source)
        return [
            each.row.id for each in chosen(source, source.episodes, body.where, reviewing.settings, known)
        ]

    def derive(body: Derivation, name: str) -> dict[str, Row]:
        """By key, what each would then have. The page saves that as an act which can be undone."""
        reviewing = datasets.open(name)
        episodes, examples = (list(map(reviewing.episode, own)) for own in (body.episodes, body.like))
        asked, rules = DerivedEdits(cut_pauses=None if examples else True), reviewing.settings.inspection
        found = derived_fields(
            reviewing.dataset.current(), episodes, Change(0), asked, examples, rules, Workers(1)
        )
        return {
            each.row.id: as_typed(replace(each.row, edit=changed(each.row.edit, fields)))
            for each, fields in zip(episodes, found, strict=True)
            if fields
        }

    def alignment(name: str, index: int, other: int) -> list[int]:
        from eva_pipeline.curation.propagation import matching_frames

        reviewing = datasets.open(name)
        first, second = (reviewing.episode(each).unedited for each in (index, other))
        return list(matching_frames(first, second, reviewing.settings.inspection).tolist())

    def rig(name: str) -> Row:
        reviewing = datasets.open(name)
        source = reviewing.dataset.current()
        timeline = rig_timeline(source, list(reviewing.inspecting.known(source).values()))
        changes = [each.to_json() for each in timeline.changes()]
        return {"changes": changes, "not_checked": timeline.not_checked}

    return [
        route(DATASET + "/query", query, Query),
        route(DATASET + "/derived", derive, Derivation),
        route(DATASET + "/episodes/{index:int}/alignment/{other:int}", alignment),
        route(DATASET + "/rig", rig),
    ]
