"""Applies `Edits`. An edited episode is an episode, so nothing downstream needs to know."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from PIL import Image

from eva_pipeline.base.arrays import Array, unpack
from eva_pipeline.base.batch import remembered
from eva_pipeline.base.errors import DatasetError, ExportError
from eva_pipeline.base.tables import Column, to_arrow, to_column
from eva_pipeline.catalog.cache import cache_path, load
from eva_pipeline.catalog.table_editing import TableEditor, renamed_columns
from eva_pipeline.media.pictures import Preview, preview_of
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.model import roles
from eva_pipeline.model.edits import EditEffects, Edits
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.frame_map import FrameMap, source_frame
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.ending import SUCCESS_FLAGS, is_cut_short
from eva_pipeline.model.meanings.meaning import EpisodeEdit
from eva_pipeline.model.meanings.registry import carry_table
from eva_pipeline.model.row import SUCCESS
from eva_pipeline.model.track import InlineTrack, Track, VideoTrack

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class EditedEpisode(Episode):
    original: Episode
    applied: Edits
    folder: str = ""
    """The way from a mix to the original's dataset."""

    @property
    def file(self) -> str:
        return posixpath.join(self.folder, self.original.file)

    @property
    def row_range(self) -> range | None:
        return self.original.row_range

    @property
    def edits(self) -> Edits:
        return self.applied

    @property
    def unedited(self) -> Episode:
        return self.original

    @cached_property
    def videos(self) -> Mapping[str, VideoTrack]:
        return {
            self.edits.renamed.get(key, key): EditedVideo(
                posixpath.join(self.folder, track.file), track.video, key, self.edits
            )
            for key, track in self.original.videos.items()
            if key not in self.edits.dropped
        }

    def cameras(self) -> dict[str, Track]:
        """An export's decoded pictures that become a video again are in neither a video nor the table."""
        decoded = [key for key in self.original.info.image_keys if key in self.info.video_keys]
        stored = self.original.cameras() if decoded and self.edits.tidy else {}
        return super().cameras() | {key: stored[key] for key in decoded if key in stored}

    def findings(self, videos: Mapping[str, VideoScan], *, strict: bool = False) -> Iterator[Finding]:
        return self.original.findings(videos, strict=strict)

    def read_table(self) -> pa.Table:
        return self.edit_table().table

    def edit_effects(self) -> EditEffects:
        return self.edit_table().effects

    def edit_table(self) -> TableEditor:
        return remembered("edited table", self._edit_table, version=self)

    def _edit_table(self) -> TableEditor:
        edits, editor = self.edits, _in_new_units(self)
        source, frames = editor.table, FrameMap(edits, len(editor.table))
        editor.table = source.slice(0, edits.shortest)
        if edits.trim or edits.pauses or edits.step > 1:
            editor.keep_frames(frames, self.original.info.fps)
        for camera, size in edits.sizes.items():
            if camera in editor.table.column_names:
                pictures = InlineTrack(self.file, camera, editor.table[camera]).frames()
                editor.replace_pictures(camera, (_resized(picture, size) for picture in pictures))
        for column, channels in edits.zeroed.items():
            editor.set_to_zero(column, channels)
        if edits.renamed or set(edits.dropped) & set(editor.table.column_names):
            editor.drop_and_rename(edits.dropped, edits.renamed)
        if edits.tidy:
            editor.tidy_indices(self.index, edits.task_index)
            editor.unwrap_scalars()
            stored = self.original.cameras() if self.info.image_keys else {}
            names = {key: edits.stored_name(key) for key in self.info.image_keys}
            editor.wrap_pictures({key: stored[name] for key, name in names.items() if name in stored})
        editor.set_times(self.info.fps, derive=edits.tidy, retime=edits.retime_table)
        source = renamed_columns(source, edits.dropped, edits.renamed)
        is_short = bool(edits.trim) and is_cut_short(_signals(source), self.info, edits)
        edit = EpisodeEdit(frames, self.info, self.original.row, is_short)
        editor.table = carry_table(source, editor.table, edit)
        for name, digest in edits.columns.items():
            if not (content := load(added_column_path(self.root, digest))):
                raise ExportError(f"The values of {name} could not be kept in the cache. Export again.")
            editor.table = editor.table.append_column(name, to_arrow(unpack(content)))
        editor.effects = EditEffects(is_short, tuple(dict.fromkeys(edit.losses)))
        return editor


@dataclass
class EditedVideo(VideoTrack):
    """`video` is still the whole of the source's."""

    camera: str
    edits: Edits

    def frames(self) -> Iterator[Array]:
        return map(self._at_size, self._kept(self.video.frames()))

    def frame(self, index: int) -> Array:
        if index < 0:
            index += self.scan().frames
        return self._at_size(self.video.frame(source_frame(self.edits, index)))

    def sample(self, among: Sequence[int], count: int, also: Iterable[int] = ()) -> dict[int, Array]:
        also = list(also)
        frames = {source_frame(self.edits, frame): frame for frame in [*among, *also]}
        named = (source_frame(self.edits, frame) for frame in also)
        pictures = super().sample(list(frames)[: len(among)], count, named)
        return {frames[index]: self._at_size(picture) for index, picture in pictures.items()}

    def previews(self, width: int) -> Iterator[Preview]:
        if self.camera in self.edits.sizes:
            return (preview_of(picture, width) for picture in self.frames())
        return self._kept(self.video.previews(width))

    def scan(self) -> VideoScan:
        kept = kept_frames(self.edits)
        video = self.video.scan(slice(kept.start, kept.stop))
        frames = FrameMap(self.edits, video.stored_frames).length
        is_unbroken = not self.edits.pauses or frames == video.frames
        is_encoded = self.edits.resamples(self.camera) or self.camera in self.edits.encode_again
        if is_unbroken and not is_encoded:
            return video
        size = self.edits.sizes.get(self.camera, video.size)
        return replace(
            video, size=size, frames=frames, stands_alone=False, is_open_gop=False, tail=1, turns=0
        )

    def _kept(self, pictures: Iterator[Value]) -> Iterator[Value]:
        kept = kept_frames(self.edits)
        paused = {frame for pause in self.edits.pauses for frame in range(*pause)}
        trimmed = islice(enumerate(pictures), kept.start, kept.stop)
        return islice((picture for frame, picture in trimmed if frame not in paused), 0, None, kept.step)

    def _at_size(self, picture: Array) -> Array:
        size = self.edits.sizes.get(self.camera)
        return picture if size is None else _resized(picture, size)


def edited(episode: Episode, info: Info | None = None, **changes: Any) -> EditedEpisode:
    """The episode with more edits, and perhaps under another `info.json`."""
    folder = episode.folder if isinstance(episode, EditedEpisode) else ""
    edits = Edits(**vars(episode.edits) | changes)
    return EditedEpisode(episode.root, info or episode.info, episode.row, episode.unedited, edits, folder)


def added_column_path(root: Path, digest: str) -> Path:
    return cache_path(root, "columns", digest)


def kept_frames(edits: Edits) -> slice:
    """With any pauses among them."""
    start, end = edits.trim or (0, None)
    ends = [each for each in (end, edits.shortest) if each is not None]
    return slice(start, min(ends, default=None), edits.step)


def kept_length(episode: Episode) -> int:
    """Its number of frames once it is edited."""
    length = episode.source_length
    if not episode.edits.moves_frames:
        return length
    return sum(FrameMap(edits, length).length for edits in episode.edits.of_each_range)


def each_range(episode: Episode) -> list[Episode]:
    """The episodes that a take becomes. They all have its number."""
    if not episode.edits.ranges:
        return [episode]
    return [edited(episode, **vars(edits)) for edits in episode.edits.of_each_range]


def cuts_task_short(episode: Episode) -> bool:
    table = renamed_columns(_in_new_units(episode).table, episode.edits.dropped, episode.edits.renamed)
    return is_cut_short(_signals(table), episode.info, episode.edits)


def outcome_of(episode: Episode) -> str | None:
    """As an export has it: a trim that cuts the task short leaves no success."""
    if episode.row.outcome == SUCCESS:
        with suppress(DatasetError):  # Its scan says what is wrong.
            if any(cuts_task_short(own) for own in each_range(episode) if own.edits.trim):
                return None
    return episode.row.outcome


def _in_new_units(episode: Episode) -> TableEditor:
    editor = TableEditor(episode.unedited.usable_table())
    for conversion in episode.edits.conversions:
        editor.convert(conversion)
    return editor


def _signals(table: pa.Table) -> dict[str, Column]:
    """What tells how it ends, or else any column, which tells its length."""
    names = [name for name in table.column_names if roles.is_signal(name) or name in SUCCESS_FLAGS]
    return {name: to_column(table[name]) for name in names or table.column_names[-1:]}


def _resized(picture: Array, size: tuple[int, int]) -> Array:
    """Pillow widens its filter as it shrinks, so fine detail does not alias."""
    return np.asarray(Image.fromarray(picture).resize(size[::-1], Image.Resampling.BICUBIC))
