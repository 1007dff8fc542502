"""Applies `Edits`. An edited episode is an episode, so nothing downstream needs to know."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.batch import remembered
from eva_pipeline.base.tables import Column, to_column
from eva_pipeline.catalog.table_editing import TableEditor, renamed_columns
from eva_pipeline.media.pictures import small_grey
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.model import roles
from eva_pipeline.model.edits import EditEffects, Edits
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.frame_map import FrameMap
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.ending import is_cut_short
from eva_pipeline.model.meanings.meaning import EpisodeEdit
from eva_pipeline.model.meanings.registry import carry_table
from eva_pipeline.model.track import InlineTrack, Track, VideoTrack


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
        decoded = (
            [key for key in self.original.info.image_keys if key in self.info.video_keys]
            if self.edits.tidy
            else []
        )
        stored = self.original.cameras() if decoded else {}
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
        edits, editor = self.edits, TableEditor(self.original.usable_table())
        for conversion in edits.conversions:
            editor.convert(conversion)
        source, frames = editor.table, FrameMap(edits, len(editor.table))
        editor.table = source.slice(0, edits.shortest)
        if edits.trim or edits.step > 1:
            editor.start_again(frames.kept, self.original.info.fps)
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
        editor.effects = EditEffects(is_short, tuple(dict.fromkeys(edit.losses)))
        return editor


@dataclass
class EditedVideo(VideoTrack):
    """`video` is still the whole of the source's."""

    camera: str
    edits: Edits

    def frames(self) -> Iterator[Array]:
        kept = kept_frames(self.edits)
        return map(self._at_size, islice(self.video.frames(), kept.start, kept.stop, kept.step))

    def frame(self, index: int) -> Array:
        if index < 0:
            index += self.scan().frames
        return self._at_size(self.video.frame(self._stored_index(index)))

    def sample(self, among: range, count: int, also: Iterable[int] = ()) -> dict[int, Array]:
        first, step = self._stored_index(0), self.edits.step
        stored = range(self._stored_index(among.start), self._stored_index(among.stop), step)
        pictures = super().sample(stored, count, map(self._stored_index, also))
        return {(index - first) // step: self._at_size(picture) for index, picture in pictures.items()}

    def brightness(self, width: int) -> Iterator[Array]:
        if self.camera in self.edits.sizes:
            return (small_grey(picture, width) for picture in self.frames())
        kept = kept_frames(self.edits)
        return islice(self.video.brightness(width), kept.start, kept.stop, kept.step)

    def scan(self) -> VideoScan:
        kept = kept_frames(self.edits)
        video = self.video.scan(slice(kept.start, kept.stop))
        if not self.edits.resamples(self.camera) and self.camera not in self.edits.encode_again:
            return video
        size = self.edits.sizes.get(self.camera, video.size)
        frames = len(range(video.stored_frames)[kept])
        return replace(
            video, size=size, frames=frames, stands_alone=False, is_open_gop=False, tail=1, turns=0
        )

    def _stored_index(self, index: int) -> int:
        return int(kept_frames(self.edits).start + index * self.edits.step)

    def _at_size(self, picture: Array) -> Array:
        size = self.edits.sizes.get(self.camera)
        return picture if size is None else _resized(picture, size)


def edited(episode: Episode, info: Info | None = None, **changes: Any) -> EditedEpisode:
    """The episode with more edits, and perhaps under another `info.json`."""
    folder = episode.folder if isinstance(episode, EditedEpisode) else ""
    edits = Edits(**vars(episode.edits) | changes)
    return EditedEpisode(episode.root, info or episode.info, episode.row, episode.unedited, edits, folder)


def kept_frames(edits: Edits) -> slice:
    start, end = edits.trim or (0, None)
    ends = [each for each in (end, edits.shortest) if each is not None]
    return slice(start, min(ends, default=None), edits.step)


def kept_length(episode: Episode) -> int:
    """Its number of frames once it is edited, going by the length that its row states."""
    length = episode.unedited.row.length or 0
    return FrameMap(episode.edits, length).length if episode.edits.moves_frames else length


def cuts_task_short(episode: Episode) -> bool:
    table = renamed_columns(episode.unedited.table(), episode.edits.dropped, episode.edits.renamed)
    return is_cut_short(_signals(table), episode.info, episode.edits)


def _signals(table: pa.Table) -> dict[str, Column]:
    """With one other column, which tells the length."""
    names = [name for name in table.column_names if roles.is_signal(name)] or table.column_names[-1:]
    return {name: to_column(table[name]) for name in names}


def _resized(picture: Array, size: tuple[int, int]) -> Array:
    """Pillow widens its filter as it shrinks, so fine detail does not alias."""
    return np.asarray(Image.fromarray(picture).resize(size[::-1], Image.Resampling.BICUBIC))
