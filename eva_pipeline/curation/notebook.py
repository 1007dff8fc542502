"""`open_dataset`: a raw dataset or a mix as it stands, for a notebook. It writes nothing to the dataset."""

from dataclasses import dataclass, field
from functools import cached_property

from eva_pipeline.base.documents import Row
from eva_pipeline.base.signals import keeping_ctrl_c
from eva_pipeline.catalog.editing import each_range
from eva_pipeline.catalog.fetching import fetch_episodes
from eva_pipeline.curation.inspection.findings import to_json
from eva_pipeline.curation.inspection.run import known_inspections
from eva_pipeline.curation.listing import episode_table
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.source import Source
from eva_pipeline.model.track import Track
from eva_pipeline.model.view import EpisodeView
from eva_pipeline.settings import Settings

with keeping_ctrl_c():
    import polars as pl


class JudgedEpisode(EpisodeView):
    def __init__(self, episode: Episode, listed: Row, findings: list[Row] | None) -> None:
        super().__init__(episode)
        self.verdict, self.subset, self.split = listed["qc_verdict"], listed["subset"], listed["split"]
        self.score, self.findings = listed["score"], findings

    @cached_property
    def _tracks(self) -> dict[str, Track]:
        fetch_episodes([self._episode])
        return self._episode.cameras()


@dataclass(frozen=True)
class Dataset:
    name: str
    fps: float
    episodes: list[JudgedEpisode] = field(repr=False)
    """A take with several ranges is there once for each."""
    table: pl.DataFrame = field(repr=False)
    """A row for each take, with a column for each property."""


def notebook_dataset(source: Source, settings: Settings, where: str | None) -> Dataset:
    known = known_inspections(source, settings.inspection)
    rows = {row["episode_index"]: row for row in episode_table(source, settings, where, known)}
    findings = {index: list(map(to_json, each.findings)) for index, each in known.items()}
    episodes = [
        JudgedEpisode(part, rows[take.index], findings.get(take.index))
        for take in source.episodes
        if take.index in rows
        for part in each_range(take)
    ]
    return Dataset(source.name, source.info.fps, episodes, _frame(list(rows.values())))


def _frame(rows: list[Row]) -> pl.DataFrame:
    """A property that is a number in some rows and text in others becomes text."""
    flat = [row["properties"] | row for row in rows]
    names = dict.fromkeys(name for row in [*rows[:1], *flat] for name in row if name != "properties")
    return pl.DataFrame([pl.Series(name, [row.get(name) for row in flat], strict=False) for name in names])
