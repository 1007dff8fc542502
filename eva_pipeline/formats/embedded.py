"""What the formats share that have one file for each episode, with its pictures inside."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from isal import isal_zlib

from eva_pipeline.base.documents import Row
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.base.tables import Column, to_arrow
from eva_pipeline.formats.listing import read_rows, read_tasks
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.format import EpisodeStatistics, Fidelity, Job
from eva_pipeline.model.info import Info
from eva_pipeline.model.options import Compression, ExportOptions
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.source import Source

Item = TypeVar("Item")

# Enough that the threads seldom wait for each other, and little memory.
PIXELS_AHEAD = 12 * 10**6
OF_OTHER_FORMATS = ("video_path", "data_files_size_in_mb", "video_files_size_in_mb")

EpisodeWriter = Callable[[PlannedEpisode, Compression, Path | None, Path], None]
"""The third argument is an earlier file of the episode, whose pictures are carried over as they are."""


def fidelity(info: Info, options: ExportOptions) -> Fidelity:
    """Of a format that keeps every value and pixel."""
    return Fidelity(remarks=_has_no_jpeg) if options.compression.is_jpeg else Fidelity()


def _has_no_jpeg(plan: PlannedDataset) -> list[str]:
    return ["a format that has no JPEG variant has kept its pictures without loss"]


def jobs(name: str, write: EpisodeWriter, plan: PlannedDataset, options: ExportOptions) -> list[Job]:
    """Of a format that keeps every value and pixel."""
    compression = Compression.DEFAULT if options.compression.is_jpeg else options.compression
    return episode_jobs(_data_path(name), write, plan, compression, frame_bytes=stored_frame_bytes)


def episode_jobs(
    data_path: str,
    write: EpisodeWriter,
    plan: PlannedDataset,
    compression: Compression,
    *,
    frame_bytes: Callable[[PlannedEpisode, str, Compression], int],
    decisive: Sequence[object] = (),
) -> list[Job]:
    """`decisive` has whatever else `write` makes a file from."""
    found, sizes = [], dict[str, int]()
    for episode in plan.episodes:
        cameras = episode.cameras
        for camera in (camera for camera in cameras if camera not in sizes):
            sizes[camera] = frame_bytes(episode, camera, compression)
        sources = [(camera, episode.scan.identity(camera), plan.info.features[camera]) for camera in cameras]
        pictures = value_sha256([compression, episode.info.fps, episode.length, sources, *decisive])
        rewrite = partial(_write, write, episode, compression)
        tasks = [plan.tasks[index] for index in episode.new_task_index.values()]
        found.append(
            Job(
                plan.info.episode_path(data_path, episode.index),
                partial(rewrite, None),
                value_sha256([pictures, episode.table_recipe, tasks, metadata(episode)]),
                episode.scan.table_bytes + episode.length * sum(sizes[camera] for camera in cameras),
                pictures,
                rewrite,
            )
        )
    return found


def finalize(
    name: str,
    root: Path,
    plan: PlannedDataset,
    summaries: EpisodeStatistics,
    info: Row,
    *,
    data_path: str = "",
) -> Row:
    features = {
        key: _as_image(feature) if feature["dtype"] == "video" else feature
        for key, feature in info["features"].items()
    }
    return {key: value for key, value in info.items() if key not in OF_OTHER_FORMATS} | {
        "codebase_version": name,
        "data_path": data_path or _data_path(name),
        "embedded_images": True,
        "total_videos": 0,
        "features": features,
    }


def metadata(episode: PlannedEpisode) -> Row:
    return _metadata(episode.row, episode.info)


def _metadata(row: Row, info: Info) -> Row:
    """EVA's own loader reads `task`."""
    return {"task": next(iter(EpisodeRow(0, row).tasks), "")} | row | {"fps": info.fields["fps"]}


def zip_in_threads(episode: PlannedEpisode, cameras: list[Iterator[Item]]) -> Iterator[tuple[Item, ...]]:
    """Like `zip`, with a thread for each camera, so that even one episode keeps several cores busy."""
    pixels = sum(math.prod(video.size) for video in episode.scan.videos.values())
    ahead = max(1, PIXELS_AHEAD // pixels) if pixels and not episode.image_keys else 1

    def advance(camera: Iterator[Item]) -> list[Item]:
        return list(islice(camera, ahead))

    with ThreadPoolExecutor(len(cameras) or 1) as threads:
        coming = threads.map(advance, cameras)
        while any(runs := list(coming)):
            coming = threads.map(advance, cameras)
            yield from zip(*runs, strict=True)


def _write(
    write: EpisodeWriter,
    episode: PlannedEpisode,
    compression: Compression,
    earlier: Path | None,
    target: Path,
) -> None:
    # Verification only samples the pictures, and the file may be kept for a later export.
    with episode.unchanged(), episode.named_in_errors():
        write(episode, compression, earlier, target)


def stored_frame_bytes(episode: PlannedEpisode, camera: str, compression: Compression) -> int:
    """Judged by the camera's first frame."""
    with episode.named_in_errors():
        pixels = next(episode.frames(camera)).tobytes()
    return len(pixels if compression is Compression.NONE else isal_zlib.compress(pixels, 1))


def _data_path(name: str) -> str:
    return f"{layout.EPISODE_STEM}.{name}"


def _as_image(feature: Row) -> Row:
    """The codec's details describe a video that is no longer there."""
    return {key: value for key, value in feature.items() if key not in ("info", "video_info")} | {
        "dtype": "image",
        "decoded_from": "video",
    }


class EmbeddedEpisode(Episode):
    @property
    def file(self) -> str:
        return self.info.find(self.root, "data_path", self.index)

    @abstractmethod
    def columns(self) -> dict[str, Column]: ...

    def read_table(self) -> pa.Table:
        return pa.table({name: to_arrow(column) for name, column in self.columns().items()})

    def findings(self, videos: Mapping[str, VideoScan], *, strict: bool = False) -> Iterator[Finding]:
        for fault in self.structure_faults(self.row.length or 0):
            yield Finding(Code.BAD_LAYOUT, self.file, fault)
        expected = _metadata(self.row.fields, self.info)
        # The files of the first release have no `task`.
        if strict and value_sha256({"task": expected["task"]} | self.metadata()) != value_sha256(expected):
            yield Finding(Code.BAD_LAYOUT, self.file, f"its metadata is not its row of {layout.EPISODES}")

    @abstractmethod
    def structure_faults(self, length: int) -> Iterator[str]: ...

    @abstractmethod
    def metadata(self) -> Row: ...


class EmbeddedSource(Source):
    @property
    def loose_files(self) -> set[str]:
        return {episode.file for episode in self.episodes}

    def findings(self, *, strict: bool = False) -> Iterator[Finding]:
        yield from super().findings()
        fields = self.info.fields
        if strict and (fields.get("embedded_images"), fields.get("total_videos")) != (True, 0):
            yield Finding(Code.BAD_LAYOUT, layout.INFO, "it does not declare embedded images and no videos")
        if strict and ("video_path" in fields or self.info.video_keys):
            yield Finding(Code.BAD_LAYOUT, layout.INFO, "it still describes videos")


def open_source(kind: type[EmbeddedEpisode], root: Path, info: Info, only: object = None) -> Source:
    return EmbeddedSource(root, info, [kind(root, info, row) for row in read_rows(root)], read_tasks(root))
