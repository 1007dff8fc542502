"""Reads LeRobot v3.0, ours and other people's, by its locators."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.base.errors import MissingFile
from eva_pipeline.base.tables import one_number_a_row, open_parquet, read_row_range, to_column
from eva_pipeline.formats import listing
from eva_pipeline.formats.lerobot import has_v2_tables, has_v3_tables
from eva_pipeline.formats.lerobot_v3 import metadata
from eva_pipeline.formats.lerobot_v3.locators import Locator, locate, overlaps
from eva_pipeline.formats.lerobot_v3.survey import rebuilt_rows
from eva_pipeline.formats.lerobot_v3.writing import stated_limits
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding, FindingError
from eva_pipeline.model.info import Info
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.source import Source
from eva_pipeline.model.text_table import read_texts
from eva_pipeline.model.track import VideoTrack

MAX_UNFINISHED = 100_000
OUR_GRID_SEC = 1e-6
TEMPLATES = {"data_path": layout.V3_DATA_PATH, "video_path": layout.V3_VIDEO_PATH}


@dataclass(frozen=True, eq=False)
class V3Episode(Episode):
    locator: Locator

    @property
    def file(self) -> str:
        return self.locator.file

    @property
    def row_range(self) -> range:
        return self.locator.rows

    @cached_property
    def videos(self) -> Mapping[str, VideoTrack]:
        tracks, fps = {}, self.info.fps
        for camera, span in self.locator.videos.items():
            start_sec = span.start_sec - 0.5 / fps
            span_sec = start_sec, start_sec + len(self.row_range) / fps
            clip = Clip(self.root / span.file, span_sec, quantizer=self.info.quantizers.get(camera))
            tracks[camera] = VideoTrack(span.file, clip)
        return tracks

    def read_table(self) -> pa.Table:
        table = read_row_range(self.root / self.file, self.row_range)
        if len(table) < len(self.row_range):
            raise FindingError(Finding(Code.RANGE_PAST_END, self.file, "the rows pass the end of the shard"))
        if "episode_index" in table.column_names:
            owners = one_number_a_row(to_column(table["episode_index"]))
            if owners is not None and np.any(owners != self.index):
                raise FindingError(
                    Finding(Code.RANGE_OVERLAP, self.file, "its range holds another episode's rows")
                )
        return table

    def findings(self, videos: Mapping[str, VideoScan], *, strict: bool = False) -> Iterator[Finding]:
        for camera in self.row.video_keys(self.info.video_keys):
            if camera not in self.locator.videos:
                yield Finding(Code.INVALID_METADATA, layout.V3_EPISODES, f"it has no valid span of {camera}")
        if not self.locator.is_as_stated:
            detail = "the episode table gives the wrong place for its rows or frames"
            yield Finding(Code.LOCATOR_MISMATCH, layout.V3_EPISODES, detail)
        lengths = {
            round((span.end_sec - span.start_sec) * self.info.fps) for span in self.locator.videos.values()
        }
        if lengths - {len(self.row_range)}:
            detail = "its video is not as long as its table, so frames are counted from its start"
            yield Finding(Code.LOCATOR_MISMATCH, layout.V3_EPISODES, detail)
        for camera, video in videos.items() if strict else ():
            span, rate = self.locator.videos[camera], float(self.info.frame_rate)
            end_error_sec = abs(span.end_sec - span.start_sec - video.frames / rate)
            if max(video.grid_error_sec(span.start_sec, rate), end_error_sec) > OUR_GRID_SEC:
                yield Finding(
                    Code.BAD_LAYOUT, span.file, "its frames or the end of its span are off the fps grid"
                )


@dataclass(frozen=True)
class V3Source(Source):
    # Nobody agrees on what `total_videos` counts here, and LeRobot's own writer leaves it out.
    stated_totals = ("total_episodes", "total_frames", "total_tasks")
    list_file = layout.V3_EPISODES
    tasks_file = layout.V3_TASKS

    locators: dict[int, Locator] = field(default_factory=dict)

    @property
    def statistics_files(self) -> list[str]:
        return layout.episode_tables(self.root)

    def stated_statistics(self, features: Collection[str] | None = None) -> Iterator[tuple[int, Row]]:
        return metadata.read_statistics(self.root, features)

    def findings(self, *, strict: bool = False) -> Iterator[Finding]:
        yield from super().findings()
        yield from overlaps(self.locators, self.info.fps)
        yield from metadata.findings(self.root)
        for name, default in TEMPLATES.items():
            if self.info.fields.get(name) not in (None, default):
                yield Finding(Code.NONSTANDARD_TEMPLATE, layout.INFO, f"{name} is not {default}")
        if strict:
            yield from (Finding(Code.BAD_LAYOUT, *fault) for fault in self._broken_promises())

    def _broken_promises(self) -> Iterator[tuple[str, str]]:
        (stored, _), rows = metadata.read_episodes(self.root), listing.read_rows(self.root)
        if len(stored) != len(rows):
            yield layout.V3_EPISODES, f"it has {len(stored)} rows for {len(rows)} episodes"
            return
        end, shard_rows = 0, {}
        for row, cells, locator in zip(rows, stored, self.locators.values(), strict=True):
            if lost := [
                name for name, value in row.fields.items() if not metadata.holds(cells.get(name), value)
            ]:
                yield layout.V3_EPISODES, f"episode {row.index} differs from its row in {', '.join(lost)}"
            if (locator.indices.start, len(locator.indices)) != (end, row.length):
                fault = f"the rows of episode {row.index} do not follow on, or are not its length"
                yield layout.V3_EPISODES, fault
            own = (cells.get(f"meta/episodes/{name}") for name in ("chunk_index", "file_index"))
            if any(own) or metadata.own_fields(cells).fields.keys() - row.fields.keys():
                yield layout.V3_EPISODES, f"episode {row.index} has cells that are not its row's"
            end, shard_rows[locator.file] = locator.indices.stop, locator.rows.stop
        for shard, claimed in shard_rows.items():
            with open_parquet(self.root / shard) as file:
                if file.metadata.num_rows != claimed:
                    yield shard, f"it has {file.metadata.num_rows} rows, but its episodes add up to {claimed}"
        if self.info.fields | stated_limits() != self.info.fields:
            yield layout.INFO, "its limits on the shards' sizes are not ours"
        texts = read_texts(self.root / layout.V3_TASKS, "task")
        if list(texts.items()) != list(listing.read_tasks(self.root).items()):
            yield layout.V3_TASKS, f"it differs from {layout.TASKS}"


def open_source(root: Path, info: Info, only: Collection[int] | None = None) -> Source:
    has_lost_list = not layout.episode_tables(root)
    stored, unread = (_rebuilt_list(root, info), []) if has_lost_list else metadata.read_episodes(root, only)
    rows = _exact_rows(root, info, stored, is_partial=bool(unread)) or list(map(metadata.own_fields, stored))
    locators = locate(root, info, stored)
    if has_lost_list:  # It states nothing that could be wrong.
        locators = [replace(locator, is_as_stated=True) for locator in locators]
    episodes = [V3Episode(root, info, *both) for both in zip(rows, locators, strict=True)]
    by_index = {row.index: locator for row, locator in zip(rows, locators, strict=True)}
    tasks = read_texts(root / layout.V3_TASKS, "task") or listing.read_tasks(root)
    unfinished = _unfinished_episodes(root, info, max([-1, *by_index, *unread]) + 1)
    listed: list[Episode] = [*episodes, *unfinished]
    return V3Source(root, info, listed, tasks, has_lost_list=has_lost_list, unread=unread, locators=by_index)


def _exact_rows(root: Path, info: Info, stored: list[Row], *, is_partial: bool) -> list[EpisodeRow] | None:
    """An export has its rows as JSON too, which is exact. Anyone else's is at best a leftover."""
    if info.fields.get("dataset_format") != "lerobot_v3" or not (root / layout.EPISODES).exists():
        return None
    indices = [whole_number(row.get("episode_index")) or 0 for row in stored]
    rows = listing.read_rows(root, set(indices) if is_partial else None)
    return rows if [row.index for row in rows] == indices else None


def _rebuilt_list(root: Path, info: Info) -> list[Row]:
    if not has_v3_tables(root) and (has_v2_tables(root) or (root / layout.EPISODES).exists()):
        detail = "it says v3.0, but the files are laid out as v2"
        raise FindingError(Finding(Code.VERSION_MISMATCH_V3, layout.INFO, detail), root)
    if rows := rebuilt_rows(root, info):
        return rows
    raise MissingFile(root / layout.fill(layout.V3_EPISODES_PATH, chunk_index=0, file_index=0))


def _unfinished_episodes(root: Path, info: Info, first: int) -> Iterator[Episode]:
    """Those that only an episode table with no footer lists. Reading one says so."""
    for table in layout.episode_tables(root)[len(metadata.readable_tables(root)) :]:
        counted = min(whole_number(info.fields.get("total_episodes")) or 0, first + MAX_UNFINISHED)
        for index in range(first, max(counted, first + 1)):
            row = EpisodeRow(index, {"episode_index": index})
            yield V3Episode(root, info, row, Locator(table, range(0), range(1), {}))
