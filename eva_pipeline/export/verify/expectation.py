"""What an exported episode must hold, worked out from its source and the list of its edits.

Nothing here uses the code that applies edits or numbers episodes, since it would share that code's bugs.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.tables import Column, one_number_a_row
from eva_pipeline.media.timing import is_off_grid
from eva_pipeline.model.edits import Conversion, Edits
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.meanings.unknown import Moves
from eva_pipeline.model.source import Source
from eva_pipeline.model.statistics import Summary
from eva_pipeline.model.track import Track


@dataclass(frozen=True)
class OriginalCamera:
    """Its pictures are numbered as the written episode's are."""

    stored_name: str
    track: Track
    kept: Sequence[int]
    size: tuple[int, int] | None

    def frames(self) -> Iterator[Array]:
        kept = set(self.kept)
        for number, picture in enumerate(self.track.frames()):
            if number > self.kept[-1]:
                return
            if number in kept:
                yield self._sized(picture)

    def sample(self, count: int, also: Iterable[int] = ()) -> dict[int, Array]:
        pictures = self.track.sample(self.kept, count, [self.kept[frame] for frame in also])
        return {self.kept.index(number): self._sized(picture) for number, picture in pictures.items()}

    def _sized(self, picture: Array) -> Array:
        if self.size is None:
            return picture
        height, width = self.size
        return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.BICUBIC))


@dataclass(frozen=True)
class Original:
    episode: Episode
    """As it lies in its own dataset."""
    edits: Edits
    tasks: dict[int, str]
    """That dataset's."""
    packet_digests: dict[str, str]
    """Of the cameras whose packets were copied, as validation read them. They have not changed since."""
    dataset: str | None = None
    """That dataset's name in a mix."""
    camera_statistics: dict[str, Summary] | None = field(default_factory=dict)
    """As the source states them. None if it may have stated others then."""
    held_out_as: str | None = None
    """Its split, if it lies among the held-out episodes."""
    subtasks: dict[int, str] = field(default_factory=dict)
    """That dataset's."""
    content: str = ""
    """The digests of its files, and its parts of them."""

    def trimmed(self) -> range:
        start, end = self.edits.trim or (0, None)
        return range(len(self.episode.table()))[: self.edits.shortest][start:end]

    def kept(self) -> Sequence[int]:
        """The numbers of the source's frames that are written."""
        frames: Sequence[int] = self.trimmed()
        for start, end in self.edits.pauses:
            frames = [frame for frame in frames if not start <= frame < end]
        return frames[:: self.edits.step]

    def name_of(self, stored: str) -> str:
        return self.edits.renamed.get(stored, stored)

    def cameras(self) -> dict[str, OriginalCamera]:
        kept = self.kept()
        return {
            self.name_of(key): OriginalCamera(key, track, kept, self.edits.sizes.get(key))
            for key, track in self.episode.cameras().items()
            if key not in self.edits.dropped
        }

    def task_texts(self, indices: Column, of_frames: Column) -> list[object]:
        """What a column of stored task indices is to say. An index with no text stays a number."""
        own = set(np.ravel(of_frames).tolist()) if self.edits.task else set()
        numbers = np.ravel(indices).tolist()
        stated = {n: self.edits.task if n in own else self.tasks.get(n, n) for n in set(numbers)}
        texts = {n: self.edits.renamed_tasks.get(text or "", text) for n, text in stated.items()}
        return list(map(texts.get, numbers))

    def stored_columns(self) -> dict[str, Column]:
        """Of all frames, in their new units."""
        stored = self.episode.columns()
        for each in self.edits.conversions:
            stored[each.column] = _converted(np.asarray(stored[each.column]), each)
        return stored

    def columns(self, stored: dict[str, Column], episode_index: int, first_frame: int) -> dict[str, Column]:
        """Task indices, and whatever else names something, are still the source's."""
        kept, edits = self.kept(), self.edits
        stored = stored | {name: _zeroed(np.asarray(stored[name]), own) for name, own in edits.zeroed.items()}
        rows, fps = np.arange(len(kept)), self.episode.info.fps / edits.step
        columns = {
            self.name_of(name): _rows_of(column, kept)
            for name, column in stored.items()
            if name not in edits.dropped
        }
        numbering = {"episode_index": np.full_like(rows, episode_index), "index": first_frame + rows}
        if edits.trim or edits.pauses or edits.step > 1:
            numbering["frame_index"] = rows
            if (times := one_number_a_row(stored.get("timestamp", []))) is not None and times.size:
                is_measured = is_off_grid(times[: edits.shortest], self.episode.info.fps)
                from_zero = (
                    times[kept] - times[kept[0]] if is_measured else rows * edits.step / self.episode.info.fps
                )
                for start, end in edits.pauses if is_measured else ():
                    if kept[0] < start and end <= kept[-1]:
                        from_zero = np.where(
                            np.array(kept) < end, from_zero, from_zero - (times[end] - times[start])
                        )
                columns["timestamp"] = _stored_like(columns["timestamp"], from_zero)
        if edits.tidy:
            derived = {"frame_index": rows, "episode_index": rows, "index": rows}
            derived["task_index"] = np.full_like(rows, edits.task_index or 0)
            columns = {
                name: _tidy(column, is_index=name in derived) for name, column in (derived | columns).items()
            }
        if edits.retime_table and "timestamp" in columns:
            measured = "measured_timestamp" if "capture_time" in columns else "capture_time"
            columns[measured] = columns["timestamp"]
            columns["timestamp"] = (rows / fps).astype(np.float32)
        if edits.tidy:
            columns.setdefault("timestamp", (rows / fps).astype(np.float32))
        return columns | {
            name: _stored_like(columns[name], numbers)
            for name, numbers in numbering.items()
            if name in columns
        }


def moves_of(source: Source, originals: Sequence[Original]) -> Moves:
    """What a written dataset shows by itself to have moved."""
    moves = Moves.NOTHING
    for original in originals:
        moves |= Moves.of(original.edits)
    is_renumbered = any(original.episode.index != index for index, original in enumerate(originals))
    return moves | Moves.EPISODES if is_renumbered and source.has_metadata else moves


def _rows_of(column: Column, kept: Sequence[int]) -> Column:
    if isinstance(kept, range):
        return column[kept.start : kept.stop : kept.step]
    return column[kept] if isinstance(column, np.ndarray) else [column[frame] for frame in kept]


def _converted(column: Array, conversion: Conversion) -> Array:
    is_named = np.isin(np.arange(column[0].size), conversion.channels).reshape(column[0].shape)
    converted = column.astype(np.float64) * conversion.scale + conversion.offset
    return np.where(is_named, converted.astype(column.dtype), column)


def _zeroed(column: Array, channels: list[int]) -> Array:
    """A finite value stays, so that overwriting one fails the comparison."""
    is_named = np.isin(np.arange(column[0].size), channels).reshape(column[0].shape)
    return np.where(is_named & ~np.isfinite(column), column.dtype.type(0), column)


def _stored_like(column: Column, numbers: Array) -> Array:
    stored = np.asarray(column)
    return numbers.astype(stored.dtype).reshape(stored.shape)


def _tidy(column: Column, *, is_index: bool) -> Column:
    if not isinstance(column, np.ndarray):
        return column
    if is_index and column.dtype.kind not in "iu":
        column = column.astype(np.int64)
    return column.ravel() if column.shape[1:] == (1,) else column
