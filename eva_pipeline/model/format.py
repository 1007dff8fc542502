"""What a format's module provides."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from eva_pipeline.base.documents import Row
from eva_pipeline.model.info import Info
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import Copying, PlannedDataset, PlannedEpisode
from eva_pipeline.model.source import Source
from eva_pipeline.model.statistics import Summary

EpisodeStatistics = list[dict[str, Summary]]
STORED_AS = "stored_as"


def _no_remarks(plan: PlannedDataset) -> Iterable[str]:
    return ()


@dataclass(frozen=True)
class Fidelity:
    """What a format promises of its source, and so what verification holds it to."""

    copying: Copying | None = None
    """How it copies video packets. None if it holds decoded pictures."""
    is_lerobot: bool = False
    """Then it keeps Arrow's types and encoded pictures too, and LeRobot must be able to train on it."""
    places: Mapping[str, str] = field(default_factory=dict)
    """Where in an episode's file it puts some features. `info.json` says so under `STORED_AS`."""
    least_psnr_db: float | None = None
    """For any colour picture whose packet it does not copy. None if it keeps every pixel."""
    reads_language: bool = False
    """Whether its readers take subtasks in LeRobot's language column. Any other gets them as plain text."""
    has_modality: bool = False
    """Whether it has a true `modality.json` wherever the source tells the robot's parts."""
    remarks: Callable[[PlannedDataset], Iterable[str]] = _no_remarks
    """What a user should know of what it makes of those episodes."""


@dataclass(frozen=True)
class Job:
    """The making of one file. It runs in a worker, so it is picklable, and may run twice."""

    path: str
    write: Callable[..., object]
    recipe: str
    """A digest of all that decides the file's content. A file made to the same recipe can stand in for it."""
    size_bytes: int
    """An estimate."""
    pictures: str = ""
    """The recipe of its pictures alone, if `rewrite` can take them from another file that has the same."""
    rewrite: Callable[[Path, Path], object] | None = None
    """Called with that other file, and the target."""
    block: Sequence[PlannedEpisode] = ()
    """Of a file that joins the tables of one of `table_blocks`. `write` is given those before the target."""


class Format(Protocol):
    def fidelity(self, info: Info, options: ExportOptions) -> Fidelity:
        """It raises a `DatasetError` if the format cannot hold such a dataset."""

    def jobs(self, plan: PlannedDataset, options: ExportOptions) -> list[Job]:
        """The data files."""

    def finalize(self, root: Path, plan: PlannedDataset, summaries: EpisodeStatistics, info: Row) -> Row:
        """Write the metadata that only this format has, and return `info.json` as this format has it."""

    def open_source(self, root: Path, info: Info, only: Collection[int] | None = None) -> Source:
        """With `only`, it may leave other episodes unread, so that one verdict costs the same at any size."""


class Appender(Protocol):
    def append_dataset(self, staged: Source, root: Path) -> None:
        """Move a dataset's episodes to the end of another, each in one step that a kill cannot tear."""

    def finish_appending(self, root: Path) -> None:
        """Clear up after one that was killed."""
