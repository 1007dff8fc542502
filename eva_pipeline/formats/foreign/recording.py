"""What a layout's module provides, and what it is given."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import to_arrow
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.info import Info
from eva_pipeline.model.options import Limits
from eva_pipeline.model.row import TRAIN, EpisodeRow
from eva_pipeline.model.source_map import ColorOrder, SourceMap


class Kind(Enum):
    NUMBERS = "numbers"
    PICTURES = "pictures"
    OTHER = "neither numbers nor pictures that can be read"


@dataclass(frozen=True)
class Stream:
    """A topic or an HDF5 dataset. Two are equal if they could be one feature."""

    kind: Kind
    dtype: str = ""
    shape: tuple[int, ...] = ()
    """Of one sample."""
    names: tuple[str, ...] = field(default=(), compare=False)
    by_name: frozenset[str] = frozenset()
    """The same names, if its values are found by them and not by position."""
    label: str = field(default="", compare=False)
    """What it is, for a person."""
    feature: str = field(default="", compare=False)
    """Its name in a dataset, if the file says."""
    samples: int = field(default=0, compare=False)
    is_bgr: bool = field(default=False, compare=False)
    """By the layout's habit."""


@dataclass(frozen=True)
class Recording:
    """One episode as it lies, before any map."""

    files: tuple[str, ...]
    group: str = ""
    """Its place in a file that holds several."""
    streams: dict[str, Stream] = field(default_factory=dict)
    sha256: str = ""
    """Of its content, however that is named and compressed."""
    fps: float | None = None
    task: str | None = None
    seconds: float | None = None
    """How long it lasts, if its samples have times."""
    split: str = TRAIN
    fields: Row = field(default_factory=dict)
    """For its row."""
    remarks: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    """What it has besides its streams, which no map can name."""
    states_color_order: bool = False
    fault: str = ""
    """Why it cannot be used."""


class Part(NamedTuple):
    """Of a column."""

    stream: str
    channel: str | None = None
    """None for all of the stream, by position."""


@dataclass(frozen=True)
class Reading:
    """How each recording becomes an episode."""

    root: Path
    info: Info
    columns: dict[str, list[Part]]
    cameras: dict[str, str]
    streams: dict[str, Stream]
    """As most recordings have them."""
    color_order: ColorOrder | None
    limits: Limits
    scratch: Path
    """For what is slow to work out again. It lasts as long as the episodes are used."""


@dataclass(frozen=True, eq=False)
class ForeignEpisode(Episode):
    own_files: tuple[str, ...]
    task_index: int

    @property
    def file(self) -> str:
        return self.own_files[0]

    @abstractmethod
    def mapped_columns(self) -> dict[str, Array]: ...

    def read_table(self) -> pa.Table:
        columns, rows = self.mapped_columns(), np.arange(self.row.length or 0)
        columns.setdefault("timestamp", (rows / self.info.fps).astype(np.float32))
        columns |= {"frame_index": rows, "episode_index": np.full_like(rows, self.index), "index": rows}
        columns["task_index"] = np.full_like(rows, self.task_index)
        return pa.table({name: to_arrow(column) for name, column in columns.items()})


@dataclass(frozen=True, eq=False)
class BrokenEpisode(ForeignEpisode):
    fault: str

    def mapped_columns(self) -> dict[str, Array]:
        raise DatasetError(self.fault)


class Layout(Protocol):
    def group_files(self, root: Path, files: Sequence[str]) -> list[tuple[str, ...]]:
        """The files, with those together that are one recording."""

    def survey(self, root: Path, files: tuple[str, ...]) -> list[Recording]:
        """It reads all of them, in a worker. A `DatasetError` makes them one broken recording."""

    def guess(self, streams: dict[str, Stream]) -> SourceMap:
        """With a blank for a state or an action that is not plain."""

    def episode(self, reading: Reading, recording: Recording, row: EpisodeRow, task_index: int) -> Episode:
        """It runs in a worker. A `DatasetError` makes the episode a broken one."""
