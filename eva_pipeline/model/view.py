"""An episode as a plugin or a notebook sees it: as edited, in NumPy and plain Python."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.batch import remembered
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import Column
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.frame_map import FrameMap
from eva_pipeline.model.meanings.subtask_index import read_subtasks
from eva_pipeline.model.properties import properties_of
from eva_pipeline.model.row import SUBTASKS, SUCCESS
from eva_pipeline.model.subtasks import Subtask, subtasks_of
from eva_pipeline.model.track import Track


class EpisodeView:
    """Frames count from the first that is kept."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self.index, self.fps = episode.index, episode.info.fps
        task = episode.edits.task  # That of its own range.
        self.task = episode.edits.renamed_tasks.get(task, task) if task else " / ".join(episode.row.tasks)
        self.properties: Row = properties_of(episode.row)

    def __repr__(self) -> str:
        return f"<episode {self._episode.label}: {self.task}>"

    def __len__(self) -> int:
        return len(self._source_frames.kept)

    @cached_property
    def outcome(self) -> str | None:
        """A trim that cuts the task short leaves no success."""
        stated = self._episode.row.outcome
        return None if stated == SUCCESS and self._episode.edit_effects().is_cut_short else stated

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    @property
    def cameras(self) -> list[str]:
        return list(self._tracks)

    @property
    def subtasks(self) -> list[Subtask]:
        own = subtasks_of(self._episode, _subtask_texts(self._episode), self._source_frames.source_length)
        spans = ((self._source_frames.span(start, end), text) for start, end, text in own)
        return [Subtask(span.start, span.stop, text) for span, text in spans if span]

    def column(self, name: str) -> Column:
        if name not in self._columns:
            raise DatasetError(f"There is no column {name!r}, only {', '.join(self._columns)}.")
        return self._columns[name].copy()

    def frame(self, camera: str, index: int) -> Array:
        if not -len(self) <= index < len(self):
            raise DatasetError(f"There is no frame {index}: the episode has {len(self)}.")
        return np.array(self._track(camera).frame(int(index) % len(self)))

    def frames(self, camera: str) -> Iterator[Array]:
        return map(np.array, self._track(camera).frames())

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return self._episode.columns()

    @cached_property
    def _tracks(self) -> dict[str, Track]:
        return self._episode.cameras()

    @cached_property
    def _source_frames(self) -> FrameMap:
        return FrameMap(self._episode.edits, len(self._episode.unedited.table()))

    def _track(self, camera: str) -> Track:
        if camera not in self._tracks:
            raise DatasetError(f"There is no camera {camera!r}, only {', '.join(self._tracks) or 'none'}.")
        return self._tracks[camera]


def labels_seen(episode: Episode) -> list[object]:
    """All that a view shows which its files and its edits do not decide. A plugin's results depend on it."""
    view, row = EpisodeView(episode), episode.unedited.row
    stated = {name: value for name, value in row.fields.items() if re.search("sub_?task|action_config", name)}
    described = [view.index, view.fps, view.task, row.outcome, view.properties, list(episode.info.features)]
    return [*described, row.edit.get(SUBTASKS), stated, _subtask_texts(episode)]


def _subtask_texts(episode: Episode) -> dict[int, str]:
    stored = episode.unedited
    return remembered(("subtasks", stored.root), lambda: read_subtasks(stored.root, stored.info))
