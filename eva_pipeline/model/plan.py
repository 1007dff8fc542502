"""The plan: which source episode becomes which. Writers read the source through it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError, ExportError
from eva_pipeline.base.fingerprint import Fingerprint, stamps
from eva_pipeline.base.tables import for_old_readers, to_column, with_values
from eva_pipeline.media.depth import FULL_RANGE
from eva_pipeline.media.pictures import exactly
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.model.depth import holds_millimetres, with_quantizer
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding, FindingError
from eva_pipeline.model.info import FieldKind, Info
from eva_pipeline.model.labels import LabelColumns, scalar_feature
from eva_pipeline.model.meanings.persistent_language import LANGUAGE_PERSISTENT
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.relative_actions import RelativeActions
from eva_pipeline.model.row import Part, Subset
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source
from eva_pipeline.model.statistics import CameraStatistics, Summary
from eva_pipeline.model.subtasks import SUBTASK_TEXT
from eva_pipeline.model.track import Track


@dataclass(frozen=True)
class Copying:
    """In which forms a format can take a source's packets."""

    whole_files: bool = False
    hidden_frames: bool = False
    reordering: bool = True
    """B-frames, which are stored after a frame that is shown later."""
    codecs: tuple[str, ...] | None = None
    """None for any."""
    rotation: bool = True
    depth_codes_only: bool = False
    """Whether its readers take every depth video to hold codes."""

    def takes(self, video: VideoScan) -> bool:
        is_in_order = self.reordering or bool((video.order == np.arange(len(video.order))).all())
        is_known = self.codecs is None or video.codec.name in self.codecs
        return is_in_order and is_known and (self.rotation or not video.turns)


@dataclass(frozen=True)
class PlannedEpisode:
    scan: Scan
    info: Info
    """As it is to be written."""
    index: int
    first_frame: int
    """The global `index` of its first row."""
    row: Row
    new_task_index: dict[int, int]
    camera_statistics: dict[str, Summary]
    losses: Sequence[str] = ()
    """What its edits could not carry, for the user."""
    dropped_columns: Sequence[str] = ()
    labels: LabelColumns | None = None
    copying: Copying | None = None
    """Set once the format is known, unless it copies no packets."""

    @property
    def source(self) -> Episode:
        return self.scan.episode

    @property
    def length(self) -> int:
        return self.scan.length

    @property
    def video_keys(self) -> list[str]:
        return [key for key in self.info.video_keys if key in self.scan.videos or key in self.scan.forms]

    @property
    def image_keys(self) -> list[str]:
        return [key for key in self.info.image_keys if key in self.scan.forms]

    @property
    def cameras(self) -> list[str]:
        return self.video_keys + self.image_keys

    @property
    def table_recipe(self) -> list[object]:
        """All that decides `table()`."""
        return [*self.content_recipe, self.index, self.first_frame]

    @property
    def content_recipe(self) -> list[object]:
        """The same, less its `numbering()`."""
        is_annotated = any(map(self.info.is_annotation, self.scan.forms))
        used = self.new_task_index if is_annotated else self.scan.task_indices
        tasks = [(old, self.new_task_index.get(old)) for old in used]
        return [self.scan.table_recipe, self.info.digest, tasks, self.dropped_columns, repr(self.labels)]

    def numbering(self, length: int) -> dict[str, Array]:
        """The columns that follow from its place in the dataset."""
        declared = ("episode_index", *self.info.declared_as(FieldKind.EPISODE))
        names = [name for name in declared if name in self.scan.forms and name not in self.dropped_columns]
        frames = self.first_frame + np.arange(length)
        return dict.fromkeys(names, np.full(length, self.index)) | {"index": frames}

    def table(self) -> pa.Table:
        """The source's table, renumbered."""
        self.scan.require_no_rot(self.source.file)
        table = self.source.table()
        if dropped := set(self.dropped_columns).intersection(table.column_names):
            table = table.drop_columns(list(dropped))
        for name, numbers in self.numbering(len(table)).items():
            table = with_values(table, name, numbers)
        for name in self.info.task_columns(table.column_names):
            old = np.ravel(to_column(table[name])).tolist()
            new = list(map(self.new_task_index.get, old, old))
            if new != old:
                table = with_values(table, name, np.array(new))
        return for_old_readers(self.labels.added_to(table, self.info.features) if self.labels else table)

    def track(self, camera: str) -> Track:
        return self.source.videos.get(camera) or self.source.cameras()[camera]

    def frames(self, camera: str) -> Iterator[Array]:
        """A camera's pictures, one for each row of the table."""
        return exactly(self.length, self.track(camera).frames(), camera)

    def packets(self, camera: str) -> VideoScan | None:
        """None if the camera has no packets that can be copied, so that a video of it must be encoded."""
        video = self.scan.videos.get(camera)
        if video is None or self.copying is None or not (video.stands_alone and self.copying.takes(video)):
            return None
        quantizer = self.source.videos[camera].video.quantizer
        if quantizer != self.info.quantizers.get(camera) or (quantizer and self.copying.codecs):
            return None
        can_remux = video.fits_mp4 and (self.copying.hidden_frames or video.packets == video.frames)
        return video if can_remux or self.is_copied_whole(camera) else None

    def is_copied_whole(self, camera: str) -> bool:
        video, track = self.scan.videos.get(camera), self.source.videos.get(camera)
        if not (video and track and self.copying and self.copying.whole_files):
            return False
        is_whole = video.stands_alone and track.video.span_sec is None and video.cut is None
        return is_whole and not self.source.edits.retime_videos

    @property
    def packet_digests(self) -> dict[str, str]:
        """Of the cameras whose packets are copied, by their stored names."""
        copied = {camera: self.packets(camera) for camera in self.video_keys}
        return {
            self.source.edits.stored_name(camera): video.digest for camera, video in copied.items() if video
        }

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Fail unless the source's files are, all through the block, those that were validated."""
        root, files = self.source.root, self.scan.fingerprints
        before = stamps(root, list(files))
        for file in files:
            self.scan.require_no_rot(file)
        yield
        is_same = all(fingerprint.matches(root / file) for file, fingerprint in files.items())
        if not is_same or stamps(root, list(files)) != before:
            raise ExportError(
                f"The files of episode {self.source.index} changed during the export. "
                "Nothing was published. Export again."
            )

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except DatasetError as error:
            finding = Finding.of_error(self.source.root, error, self.source.file)
            raise FindingError(finding.of_episode(self.source.index)) from error


@dataclass(frozen=True)
class PlannedDataset:
    """One dataset to write: a part of a pair, or an import."""

    info: Info
    episodes: list[PlannedEpisode]
    tasks: dict[int, str]
    splits: dict[str, str]
    left_behind: frozenset[str] = frozenset()
    """The columns, fields and side files that would be wrong in it."""
    relative_actions: RelativeActions | None = None
    """If the action's statistics are to be of those."""
    has_subtasks: bool = False
    """Whether it gets a column of them."""
    is_held_out: bool = False
    raw: Path | None = None
    """The dataset whose cache keeps its statistics. An import leaves nothing beside its source."""

    def for_format(self, copying: Copying | None, *, reads_language: bool) -> Self:
        info = self.info
        if self.has_subtasks:
            name, dtype = (LANGUAGE_PERSISTENT, "language") if reads_language else (SUBTASK_TEXT, "string")
            info = info.with_features(info.features | {name: info.features.get(name, scalar_feature(dtype))})
        if copying and copying.depth_codes_only:
            plain = (key for key in info.video_keys if holds_millimetres(key, info.features[key]))
            info = info.with_features(
                info.features | {key: with_quantizer(info.features[key], FULL_RANGE) for key in plain}
            )
        episodes = [replace(each, info=info, copying=copying) for each in self.episodes]
        return replace(self, info=info, episodes=episodes)

    @property
    def frames(self) -> int:
        return sum(episode.length for episode in self.episodes)


@dataclass(frozen=True)
class Plan:
    source: Source
    options: ExportOptions
    parts: dict[Part, PlannedDataset]
    """Without `HELD_OUT` if nothing is."""
    skipped: list[tuple[Scan, list[str]]]
    """The broken episodes that are in neither subset, each with its causes."""
    warnings: list[str]
    statistics_files: dict[str, Fingerprint | None]
    """Where the cameras' statistics were taken from. None for a file that was missing."""
    camera_statistics: CameraStatistics
    """What those state of each source episode."""
    version: str | None = None
    """The earlier version that it rebuilds, if it does."""

    @property
    def episodes(self) -> list[PlannedEpisode]:
        return [episode for part in self.parts.values() for episode in part.episodes]

    @property
    def subsets(self) -> dict[Subset, list[PlannedEpisode]]:
        found: dict[Subset, list[PlannedEpisode]] = {subset: [] for subset in Subset}
        for part, own in self.parts.items():
            found[part.subset] += own.episodes
        return found

    @property
    def is_adapted_to_lerobot(self) -> bool:
        """Whether it may differ from the plan for another format."""
        edits = (episode.source.edits for episode in self.episodes)
        return any(each.retime_table or each.retime_videos or each.encode_again for each in edits)
