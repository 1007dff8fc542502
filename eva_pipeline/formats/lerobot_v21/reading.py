"""Reads LeRobot v2.0 and v2.1."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from eva_pipeline.base.documents import Row, each_optional_line
from eva_pipeline.base.errors import DatasetError, FileError
from eva_pipeline.base.tables import open_parquet, read_table
from eva_pipeline.formats.lerobot import has_v2_tables, has_v3_tables
from eva_pipeline.formats.listing import read_rows, read_tasks, unread_indices
from eva_pipeline.media.clip import Clip
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding, FindingError
from eva_pipeline.model.info import Info
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.side_files import holds_saved_tables
from eva_pipeline.model.source import Source
from eva_pipeline.model.track import VideoTrack


class V21Episode(Episode):
    @cached_property
    def file(self) -> str:
        return self.info.find(self.root, "data_path", self.index)

    @cached_property
    def videos(self) -> Mapping[str, VideoTrack]:
        cameras = self.row.video_keys(self.info.video_keys)
        files = {key: self.info.find(self.root, "video_path", self.index, key) for key in cameras}
        return {
            key: VideoTrack(file, Clip(self.root / file, quantizer=self.info.quantizers.get(key)))
            for key, file in files.items()
        }

    def read_table(self) -> pa.Table:
        return read_table(self.root / self.file)


class V21Source(Source):
    has_editable_rows = True

    @property
    def statistics_files(self) -> list[str]:
        return [layout.EPISODE_STATS]

    def stated_statistics(self, features: Collection[str] | None = None) -> Iterator[tuple[int, Row]]:
        for line in each_optional_line(self.root / layout.EPISODE_STATS):
            stated = line.row.get("stats")
            yield line.whole_number("episode_index"), stated if isinstance(stated, dict) else {}

    def findings(self, *, strict: bool = False) -> Iterator[Finding]:
        yield from super().findings()
        statistics = self.root / layout.EPISODE_STATS
        if strict:
            if [index for index, _ in self.stated_statistics()] != [row.index for row in self.rows]:
                yield Finding(
                    Code.BAD_LAYOUT, layout.EPISODE_STATS, "it does not have one row for each episode"
                )
            return
        if (self.root / layout.SUBTASKS).exists():
            yield Finding(Code.SUBTASKS_OUTSIDE_V3, layout.SUBTASKS, "only v3.0 has subtasks")
        is_needed = self.episodes and self.info.fields["codebase_version"] == "v2.1"
        if is_needed and not (statistics.exists() and statistics.stat().st_size):
            yield Finding(Code.MISSING_STATS, layout.EPISODE_STATS, "the file is missing or empty")


def open_source(root: Path, info: Info, only: Collection[int] | None = None) -> Source:
    has_only_v3_list = layout.episode_tables(root) and not (root / layout.EPISODES).exists()
    if (has_only_v3_list or has_v3_tables(root)) and not has_v2_tables(root):
        detail = "it says v2, but the files are laid out as v3.0"
        raise FindingError(Finding(Code.VERSION_MISMATCH, layout.INFO, detail), root)
    require_templates(root, info)
    has_list = (root / layout.EPISODES).exists() or not has_v2_tables(root)
    rows, unread = (read_rows(root, only), unread_indices(root, only)) if has_list else ([], [])
    has_lost_list = not rows and not unread and holds_saved_tables(root)
    episodes: list[Episode] = [
        V21Episode(root, info, row) for row in (_rows_of_tables(root) if has_lost_list else rows)
    ]
    return V21Source(root, info, episodes, read_tasks(root), has_lost_list=has_lost_list, unread=unread)


def _rows_of_tables(root: Path) -> Iterator[EpisodeRow]:
    for path in sorted(root.glob("data/*/episode_*.parquet")):
        if (number := path.stem.removeprefix("episode_")).isdecimal():
            fields: Row = {"episode_index": int(number)}
            with suppress(DatasetError), open_parquet(path) as file:  # Its scan says what is wrong.
                fields["length"] = file.metadata.num_rows
            yield EpisodeRow(int(number), fields)


def require_templates(root: Path, info: Info) -> None:
    for name, cameras in (("data_path", [""]), ("video_path", info.video_keys)):
        paths = [
            info.episode_path(info.template(name), episode, key) for episode in (0, 1) for key in cameras
        ]
        if len(set(paths)) < len(paths):
            raise FileError(root / layout.INFO, f"{name} gives several episodes or cameras one file.")
