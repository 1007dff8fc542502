"""Applies `Edits` to an episode's table."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import LISTS, one_number_a_row, to_column, with_values
from eva_pipeline.media.pictures import exactly, to_png
from eva_pipeline.media.timing import is_off_grid
from eva_pipeline.model.edits import Conversion, EditEffects
from eva_pipeline.model.frame_map import FrameMap
from eva_pipeline.model.track import Track

PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def measured_time_column(columns: Collection[str]) -> str:
    return "measured_timestamp" if "capture_time" in columns else "capture_time"


def renamed_columns(table: pa.Table, dropped: Collection[str], renamed: dict[str, str]) -> pa.Table:
    names = [name for name in table.column_names if name not in dropped]
    return table.select(names).rename_columns([renamed.get(name, name) for name in names])


@dataclass
class TableEditor:
    table: pa.Table
    done: list[str] = field(default_factory=list)
    effects: EditEffects = field(default_factory=EditEffects)

    def convert(self, conversion: Conversion) -> None:
        stored = np.asarray(to_column(self.table[conversion.column]))
        values, channels = stored.astype(np.float64).reshape(len(stored), -1), list(conversion.channels)
        values[:, channels] = values[:, channels] * conversion.scale + conversion.offset
        self._replace_values(conversion.column, values.reshape(stored.shape).astype(stored.dtype))

    def keep_frames(self, frames: FrameMap, stored_fps: float) -> None:
        """Keep those rows, with `frame_index` and `timestamp` from 0."""
        names, kept = self.table.column_names, frames.kept
        times = one_number_a_row(to_column(self.table["timestamp"])) if "timestamp" in names else None
        if not len(kept):
            raise DatasetError("its trim leaves no frame")
        self.table = self.table.take(kept)
        if "frame_index" in names:
            self.table = with_values(self.table, "frame_index", np.arange(len(kept)))
        if times is not None:
            # Counting frames spares a late start the rounding of its float32 times.
            from_zero = np.arange(len(kept)) * frames.edits.step / stored_fps
            if is_off_grid(times, stored_fps):
                from_zero = times[kept] - times[kept[0]]
                for start, end in frames.edits.pauses:
                    if kept[0] < start and end <= kept[-1]:
                        from_zero[kept >= end] -= times[end] - times[start]
            self.table = with_values(self.table, "timestamp", from_zero)

    def replace_pictures(self, camera: str, pictures: Iterable[Array]) -> None:
        encoded = list(map(to_png, pictures))
        kind = self.table[camera].type
        is_bare = kind in (pa.binary(), pa.large_binary())
        values = (
            pa.array(encoded, kind) if is_bare else pa.array([{"bytes": each} for each in encoded], PICTURE)
        )
        self.table = self.table.set_column(self.table.column_names.index(camera), camera, values)

    def set_to_zero(self, name: str, channels: list[int]) -> None:
        values = np.array(to_column(self.table[name]))
        values.reshape(len(values), -1)[:, channels] = 0
        self._replace_values(name, values)

    def _replace_values(self, name: str, values: Array) -> None:
        column = pa.array(values.tolist(), self.table[name].type)
        self.table = self.table.set_column(self.table.column_names.index(name), name, column)

    def drop_and_rename(self, dropped: Collection[str], renamed: dict[str, str]) -> None:
        """In the `huggingface` metadata too, which tells `datasets` the columns that hold pictures."""
        metadata = self.table.schema.metadata or {}
        names = [name for name in self.table.column_names if name not in dropped]
        table = renamed_columns(self.table, dropped, renamed)
        described = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
        features = {renamed.get(name, name): described[name] for name in names if name in described}
        stated = {b"huggingface": json.dumps({"info": {"features": features}}).encode()}
        self.table = table.replace_schema_metadata(stated if features else None)

    def tidy_indices(self, episode_index: int, task_index: int | None) -> None:
        """The plan gives `episode_index` and `index` their final values."""
        rows = np.arange(len(self.table))
        if task_index is None and "task_index" not in self.table.column_names:
            raise DatasetError("neither the table nor the episode's row tells its task")
        derived = {
            "frame_index": rows,
            "episode_index": episode_index,
            "index": rows,
            "task_index": task_index,
        }
        for name, values in derived.items():
            if name not in self.table.column_names:
                self._set(name, pa.array(np.full(len(rows), values, np.int64)), f"derived {name}")
            elif not pa.types.is_integer(self.table[name].type):
                stored = one_number_a_row(to_column(self.table[name]))
                if stored is None or not np.isfinite(stored).all() or (stored % 1).any():
                    raise DatasetError(f"{name} is not a whole number in every row")
                self._set(name, pa.array(stored.astype(np.int64)), f"stored {name} as int64")

    def set_times(self, fps: float, *, derive: bool, retime: bool) -> None:
        grid = pa.array(np.arange(len(self.table)) / fps, pa.float32())
        if "timestamp" not in self.table.column_names:
            if derive:
                self._set("timestamp", grid, "derived timestamp")
        elif retime:
            kept = measured_time_column(self.table.column_names)
            self._set(kept, self.table["timestamp"], f"kept the measured times in {kept}")
            self._set("timestamp", grid, "put timestamp on the fps grid")

    def unwrap_scalars(self) -> None:
        """LeRobot takes the shape [1] to mean a number, and fails on a list of one."""
        for name in self.table.column_names:
            column = to_column(self.table[name]) if isinstance(self.table[name].type, LISTS) else None
            if isinstance(column, np.ndarray) and column.shape[1:] == (1,):
                self._set(name, pa.array(column.ravel()), f"stored {name} as a number, not a list of one")

    def wrap_pictures(self, tracks: dict[str, Track]) -> None:
        """As `datasets` stores pictures, and marked as such, or LeRobot hands out their bytes."""
        for key, track in tracks.items():
            if key not in self.table.column_names:
                encoded = list(map(to_png, exactly(len(self.table), track.frames(), key)))
            elif self.table[key].type in (pa.binary(), pa.large_binary()):
                encoded = self.table[key].to_pylist()
            else:
                continue
            wrapped = pa.array([{"bytes": value} for value in encoded], PICTURE)
            self._set(key, wrapped, f"stored {key} as LeRobot stores pictures")
        metadata = self.table.schema.metadata or {}
        marked = {key: {"_type": "Image"} for key in tracks if self.table[key].type == PICTURE}
        if marked and b'"Image"' not in metadata.get(b"huggingface", b""):
            metadata |= {b"huggingface": json.dumps({"info": {"features": marked}}).encode()}
        self.table = self.table.replace_schema_metadata(metadata)

    def _set(self, name: str, values: pa.Array, edit: str) -> None:
        if name in self.table.column_names:
            self.table = self.table.set_column(self.table.column_names.index(name), name, values)
        else:
            self.table = self.table.append_column(name, values)
        self.done.append(edit)
