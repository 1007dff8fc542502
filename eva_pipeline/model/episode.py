"""An episode, whatever holds it. It is small, so that it can be sent to a worker, and keeps no file open."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa

from eva_pipeline.base.batch import remembered
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import Column, to_columns
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.model import hub
from eva_pipeline.model.edits import NO_EDITS, EditEffects, Edits
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.info import Info
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.track import InlineTrack, Track, VideoTrack


@dataclass(frozen=True, eq=False)
class Episode(ABC):
    root: Path
    info: Info
    row: EpisodeRow

    @property
    def index(self) -> int:
        return self.row.index

    @property
    @abstractmethod
    def file(self) -> str:
        """The file that holds its table, relative to the dataset."""

    @property
    def videos(self) -> Mapping[str, VideoTrack]:
        """The cameras that have files of their own. Naming them reads nothing."""
        return {}

    @property
    def files(self) -> list[str]:
        return [self.file, *(track.file for track in self.videos.values())]

    @property
    def row_range(self) -> range | None:
        """Its rows in that file, if it shares the file with other episodes."""
        return None

    @property
    def spans(self) -> list[float]:
        """Which parts of its files are its own. Empty if all of them are."""
        spans = [sec for track in self.videos.values() for sec in track.video.span_sec or ()]
        return [] if self.row_range is None else [self.row_range.start, self.row_range.stop, *spans]

    @property
    def edits(self) -> Edits:
        return NO_EDITS

    @property
    def origin(self) -> str | None:
        """In a mix, the name of the dataset that stores it."""
        is_own = self.unedited is self or self.root == self.unedited.root
        return None if is_own else str(self.row.fields["source_dataset"])

    @property
    def source_index(self) -> int:
        """Its index in the dataset that stores it."""
        return self.unedited.index

    @property
    def source_length(self) -> int:
        """Its frames before any edit. The table is read only if the row does not say."""
        stored = self.unedited
        with suppress(DatasetError):  # Its scan says what is wrong.
            return stored.row.table_length or stored.row.length or len(stored.table())
        return 0

    @property
    def label(self) -> str:
        """`3`, or in a mix `3 (1 of tuesday)`."""
        return f"{self.index} ({self.source_index} of {self.origin})" if self.origin else str(self.index)

    @property
    def unedited(self) -> "Episode":
        """As it lies in its own dataset."""
        return self

    def with_row(self, row: EpisodeRow) -> Self:
        """For a row that names the same files. It keeps what has been worked out about those."""
        episode = object.__new__(type(self))
        vars(episode).update(vars(self), row=row)
        return episode

    def table(self) -> pa.Table:
        """A batch reads it once, however many steps ask for it in a row."""
        hub.fetch(self.root, [self.file])
        return remembered(("table", type(self)), self.read_table, version=self)

    def edit_effects(self) -> EditEffects:
        return EditEffects()

    def usable_table(self) -> pa.Table:
        table = self.table()
        if table.num_rows == 0:
            raise DatasetError("the table has no rows")
        if len(set(table.column_names)) < table.num_columns:
            raise DatasetError("two columns of the table have one name")
        return table

    @abstractmethod
    def read_table(self) -> pa.Table: ...

    def columns(self) -> dict[str, Column]:
        """Every column but the pictures."""
        return to_columns(self.table(), without=self.info.image_keys)

    def cameras(self) -> dict[str, Track]:
        cameras: dict[str, Track] = dict(self.videos)
        if self.info.image_keys:
            table = self.table()
            for key in self.info.image_keys:
                if key in table.column_names:
                    cameras[key] = InlineTrack(self.file, key, table[key])
        return cameras

    def findings(self, videos: Mapping[str, VideoScan], *, strict: bool = False) -> Iterator[Finding]:
        """How its files depart from their format, or if `strict`, from what our writer promises."""
        return iter(())
