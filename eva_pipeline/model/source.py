"""A dataset as its metadata describes it at one moment, in whatever format it lies."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from eva_pipeline.base.documents import Row
from eva_pipeline.model import layout
from eva_pipeline.model.decisions import Decided, Decisions
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.info import TOTALS, Info
from eva_pipeline.model.key import EpisodeKey
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.side_files import SideFiles


@dataclass(frozen=True)
class Source:
    """Saved tables and videos never change, so it stays true while recording goes on."""

    has_editable_rows: ClassVar[bool] = False
    """Whether verdicts can be written into `episodes.jsonl`."""
    has_metadata: ClassVar[bool] = True
    """Whether its folder is a dataset's, with a `meta/`. Another program's recordings have none."""
    list_file: ClassVar[str] = layout.EPISODES
    """Where its episodes are listed."""
    tasks_file: ClassVar[str] = layout.TASKS
    stated_totals: ClassVar[tuple[str, ...]] = (
        "total_episodes",
        "total_frames",
        "total_tasks",
        "total_videos",
    )

    root: Path
    info: Info
    episodes: list[Episode]
    tasks: dict[int, str]
    side_files: SideFiles = field(default_factory=SideFiles)
    irregularities: list[Finding] = field(default_factory=list)
    """What was noticed in opening it."""
    stamp: object = None
    """Of its metadata files, just before they were read."""
    has_lost_list: bool = False
    """Whether its episodes had to be found from its tables."""
    wants_retime: bool = False
    unread: Sequence[int] = ()
    """The episodes that it lists besides, if it was opened for only some."""
    decisions: Decisions = field(default_factory=Decisions)
    keys: dict[int, EpisodeKey] = field(default_factory=dict, compare=False)
    """Those of its episodes that have been worked out so far."""

    @property
    def name(self) -> str:
        return layout.dataset_name(self.root)

    @property
    def rows(self) -> list[EpisodeRow]:
        return [episode.row for episode in self.episodes]

    @property
    def episode_count(self) -> int:
        return len(self.episodes) + len(self.unread)

    @property
    def description(self) -> object:
        """What it says of itself as a whole, without the totals that every new episode moves."""
        return {name: value for name, value in self.info.fields.items() if name not in TOTALS}

    def dataset_of(self, episode: Episode) -> "Source":
        """The dataset that stores the episode, and its tasks and verdicts."""
        return self

    @property
    def stored_datasets(self) -> list["Source"]:
        """Itself, or a mix's sources."""
        return [self]

    @property
    def unfiltered(self) -> "Source":
        """With the episodes that a mix's query leaves out."""
        return self

    def dataset_with(self, file: str) -> "Source":
        """The dataset that one of its side files belongs to."""
        path = Path(os.path.normpath(self.root.resolve() / file))
        return next((each for each in self.stored_datasets if path.is_relative_to(each.root.resolve())), self)

    def decided(self, episode: Episode) -> Decided:
        return self.dataset_of(episode).decisions.of(episode.source_index)

    @property
    def loose_files(self) -> set[str]:
        """Those of its episodes' files that may lie outside `data/` and `videos/`."""
        return set()

    @property
    def statistics_files(self) -> list[str]:
        """Where it states each episode's statistics."""
        return []

    def stated_statistics(self, features: Collection[str] | None = None) -> Iterator[tuple[int, Row]]:
        """Each episode's index with what is stated of those features at least, or of all."""
        return iter(())

    def findings(self, *, strict: bool = False) -> Iterator[Finding]:
        """How its metadata departs from its format, or if `strict`, from what our writer promises."""
        return iter(self.irregularities)
