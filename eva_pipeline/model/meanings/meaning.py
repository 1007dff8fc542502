"""What a kind of meaning has to say: how it passes through the frame map, and how that is checked."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from eva_pipeline.base.documents import Row
from eva_pipeline.base.tables import Column
from eva_pipeline.model.edits import Edits
from eva_pipeline.model.frame_map import FrameMap
from eva_pipeline.model.info import Info
from eva_pipeline.model.row import EpisodeRow


@dataclass(frozen=True)
class EpisodeEdit:
    """One episode on its way through the frame map. Columns go by their new names."""

    frames: FrameMap
    info: Info
    """As it is to be written."""
    source_row: EpisodeRow
    is_cut_short: bool = False
    """Whether the trim ends before the task does."""
    losses: list[str] = field(default_factory=list)
    """What could not be carried, for the user."""

    @property
    def edits(self) -> Edits:
        return self.frames.edits

    @property
    def source_fps(self) -> float:
        return self.info.fps * self.edits.step


@dataclass(frozen=True)
class Comparison:
    """A written episode beside its source. It has no frame map, so a check cannot share that code's bugs."""

    kept: Sequence[int]
    """For each written frame, its source frame."""
    edits: Edits
    info: Info
    source: dict[str, Column]
    """All of its frames, under the written names."""
    written: dict[str, Column]
    source_row: EpisodeRow
    source_subtasks: dict[int, str]
    written_subtasks: dict[int, str]
    marked_columns: tuple[str, ...] = ()
    """Those that `--keep-failures` sets on the last frame, where the source has not."""

    @property
    def source_length(self) -> int:
        return len(next(iter(self.source.values())))

    def frames_merged_into(self, frame: int) -> range:
        """A written frame's source frame, and those that were dropped in its favour."""
        first = self.kept[frame - 1] + 1 if frame else self.kept[0]
        if frame < len(self.kept) - 1:
            return range(first, self.kept[frame] + 1)
        _, end = self.edits.trim or (0, None)
        return range(first, min(end or self.source_length, self.source_length))


class Meaning:
    """A kind lives in columns, in the fields of a row, or in both. It has only the methods it needs."""

    def columns(self, names: Collection[str], info: Info) -> list[str]:
        """Those of a table that are of this kind."""
        return []

    def carry_column(self, name: str, source: pa.Table, table: pa.Table, edit: EpisodeEdit) -> pa.Table:
        """`table` has the kept rows of `source`, with their new times."""
        return table

    def column_faults(self, name: str, comparison: Comparison) -> Iterator[str]:
        return iter(())

    def fields(self, row: Row, info: Info) -> list[str]:
        """Those of a row that are of this kind."""
        return []

    def carry_fields(self, row: Row, edit: EpisodeEdit) -> Row:
        """The whole row, as it is to be written."""
        return row

    def field_faults(self, source: Row, written: Row, comparison: Comparison) -> Iterator[str]:
        return iter(())
