"""Columns and fields that the user has declared to hold frame numbers or times."""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import one_number_a_row, to_column, with_values
from eva_pipeline.model.info import FIELD_KINDS, FieldKind, Info
from eva_pipeline.model.meanings.meaning import Comparison, EpisodeEdit, Meaning

# A time this close to a frame's, in frames, is that frame's.
ROUNDING = 0.01


class DeclaredFrames(Meaning):
    """A value names the first kept frame from its own on, or the last. A negative one stays."""

    def columns(self, names: Collection[str], info: Info) -> list[str]:
        return [name for name in info.declared_as(FieldKind.FRAME, FieldKind.TIME) if name in names]

    def carry_column(self, name: str, source: pa.Table, table: pa.Table, edit: EpisodeEdit) -> pa.Table:
        if not edit.frames.moves_frames:
            return table
        values = one_number_a_row(to_column(table[name]))
        if values is None:
            raise _not_numbers(name)
        return with_values(table, name, np.array(_carried(values.tolist(), name, edit)))

    def column_faults(self, name: str, comparison: Comparison) -> Iterator[str]:
        source = np.ravel(comparison.source[name])[list(comparison.kept)]
        if not _names_same_frames(source, comparison.written[name], name, comparison):
            yield "names other frames than the source's"

    def fields(self, row: Row, info: Info) -> list[str]:
        return [name for name in self.columns(row, info) if row[name] is not None]

    def carry_fields(self, row: Row, edit: EpisodeEdit) -> Row:
        own = self.fields(row, edit.info) if edit.frames.moves_frames else []
        return row | {name: _carried(row[name], name, edit) for name in own}

    def field_faults(self, source: Row, written: Row, comparison: Comparison) -> Iterator[str]:
        for name in self.fields(source, comparison.info):
            own = written.get(name)
            if own is None or not _names_same_frames(source[name], own, name, comparison):
                yield f"its {name} names other frames than the source's"


def _carried(value: object, name: str, edit: EpisodeEdit) -> object:
    if isinstance(value, list):
        return [_carried(item, name, edit) for item in value]
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise _not_numbers(name)
    if not value >= 0:
        return value
    is_time = edit.info.field_kinds[name] == FieldKind.TIME
    source_frame = value * edit.source_fps if is_time else value
    frame = min(edit.frames.position(source_frame - ROUNDING), edit.frames.length - 1)
    return frame / edit.info.fps if is_time else frame


def _names_same_frames(source: object, written: object, name: str, comparison: Comparison) -> bool:
    kept, info = np.array(comparison.kept), comparison.info
    old, new = (np.array(_flat(each), np.float64) for each in (source, written))
    if old.shape != new.shape or len(kept) == comparison.source_length:
        return np.array_equal(old, new, equal_nan=True)
    is_time = info.field_kinds[name] == FieldKind.TIME
    old_rate, new_rate = (info.fps * comparison.edits.step, info.fps) if is_time else (1, 1)
    earlier = np.array([(kept[:-1] < value * old_rate - ROUNDING).sum() for value in old])
    return np.allclose(np.where(old >= 0, earlier / new_rate, old), new, rtol=1e-6, equal_nan=True)


def _flat(value: object) -> list[object]:
    return (
        [each for item in value for each in _flat(item)] if isinstance(value, list | np.ndarray) else [value]
    )


def _not_numbers(name: str) -> DatasetError:
    return DatasetError(
        f"{FIELD_KINDS} says that {name} names frames or times, but it holds no plain numbers"
    )
