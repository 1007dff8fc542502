"""Writes each episode's shard."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.base.arrays import Array, pack
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import Column, same_column, to_columns
from eva_pipeline.formats import embedded
from eva_pipeline.formats.rlds import steps, tfrecord
from eva_pipeline.formats.rlds.steps import Places
from eva_pipeline.formats.rlds.tfrecord import Spool, Values
from eva_pipeline.media.pictures import JPEG_PSNR_DB, to_close_jpeg, to_png
from eva_pipeline.model import layout
from eva_pipeline.model.format import Fidelity, Job
from eva_pipeline.model.info import Info
from eva_pipeline.model.options import Compression, ExportOptions
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode
from eva_pipeline.model.row import TRAIN, VAL, EpisodeRow

VERSION = "1.0.0"
# The first frame tells an episode's size only roughly.
ESTIMATE_MARGIN = 1.5
# A smaller picture compresses less well.
RESIZE_MARGIN = 0.8


def fidelity(info: Info, options: ExportOptions) -> Fidelity:
    least_db = JPEG_PSNR_DB if options.compression.is_jpeg else None
    return Fidelity(places=steps.main_places(info, options), least_psnr_db=least_db)


def jobs(plan: PlannedDataset, options: ExportOptions) -> list[Job]:
    places = steps.main_places(plan.info, options)
    found = embedded.episode_jobs(
        data_path(plan),
        partial(_write_episode, places, plan.tasks),
        plan,
        options.compression,
        decisive=[places],
        frame_bytes=_frame_bytes,
    )
    for episode, job in zip(plan.episodes, found, strict=True):
        if job.size_bytes > ESTIMATE_MARGIN * tfrecord.MAX_RECORD_BYTES:
            with episode.named_in_errors():
                raise _too_large(episode, job.size_bytes)
    return found


def data_path(plan: PlannedDataset) -> str:
    """TFDS wants a name in snake case."""
    given = layout.dataset_name(plan.episodes[0].source.root) if plan.episodes else ""
    name = "_".join(re.findall("[a-z0-9]+", given.lower()))
    name = name if name[:1].isalpha() else f"dataset_{name}".rstrip("_")
    split, shards = VAL if plan.is_held_out else TRAIN, f"{len(plan.episodes):05d}"
    return f"{name}/{VERSION}/{name}-{split}.tfrecord-{{episode_index:0{len(shards)}d}}-of-{shards}"


def _write_episode(
    places: Places,
    tasks: dict[int, str],
    episode: PlannedEpisode,
    compression: Compression,
    earlier: Path | None,
    target: Path,
) -> None:
    if missing := set(episode.info.cameras).difference(episode.cameras):
        raise DatasetError(
            f"it lacks {', '.join(sorted(missing))}, and in RLDS every episode has every camera"
        )
    features = _table_features(episode, places, tasks)
    keys = [places[camera] for camera in episode.cameras]
    with ExitStack() as stack:
        spools = [Spool(stack.enter_context(TemporaryFile(dir=target.parent))) for _ in keys]
        if earlier is None:
            streams = [_encoded(episode.frames(camera), compression) for camera in episode.cameras]
        else:
            streams = list(map(stack.enter_context(tfrecord.open_example(earlier)).strings, keys))
        # With room for the lengths of the values.
        size_bytes = sum(
            2 * sum(map(len, own)) if isinstance(own, list) else 2 * own.nbytes for own in features.values()
        )
        for done, pictures in enumerate(embedded.zip_in_threads(episode, streams), start=1):
            for spool, picture in zip(spools, pictures, strict=True):
                spool.append(picture)
            if (so_far := size_bytes + sum(each.file.tell() for each in spools)) > tfrecord.MAX_RECORD_BYTES:
                raise _too_large(episode, so_far * episode.length // done)
        tfrecord.write_example(target, features | dict(zip(keys, spools, strict=True)))


def _table_features(episode: PlannedEpisode, places: Places, tasks: dict[int, str]) -> dict[str, Values]:
    columns = to_columns(episode.table(), without=episode.image_keys)
    features = steps.standard_values(EpisodeRow(episode.index, episode.row), columns, tasks)
    stored: dict[str, object] = {name: {"values": column} for name, column in columns.items()}
    for name, (key, tensor) in steps.column_tensors(episode.info, places).items():
        if name not in columns:
            raise DatasetError(f"it lacks {name}, and in RLDS every episode has every column")
        features[key] = steps.as_values(name, columns[name], tensor)
        stored[name] = _form_if_exact(columns[name], features[key]) or stored[name]
    row = json.dumps(embedded.metadata(episode)).encode()
    return features | {steps.ROW: [row], steps.COLUMNS: [pack(stored)]}


def _form_if_exact(column: Column, values: Values) -> dict[str, object] | None:
    if not isinstance(column, np.ndarray) or isinstance(values, list):
        return None
    is_exact = same_column(column, values.astype(column.dtype).reshape(column.shape))
    return {"dtype": column.dtype.str, "shape": column.shape} if is_exact else None


def _encoded(frames: Iterator[Array], compression: Compression) -> Iterator[bytes]:
    for frame in frames:
        if frame.itemsize > 2:
            raise DatasetError("RLDS has no picture of more than 16 bits")
        is_jpeg = compression.is_jpeg and frame.shape[2] == 3
        yield to_close_jpeg(frame) if is_jpeg else to_png(frame, level=1)


def _frame_bytes(episode: PlannedEpisode, camera: str, compression: Compression) -> int:
    with episode.named_in_errors():
        return len(next(_encoded(episode.frames(camera), compression)))


def _too_large(episode: PlannedEpisode, size_bytes: int) -> DatasetError:
    limit = tfrecord.MAX_RECORD_BYTES
    cause = f"it would take about {wording.size(size_bytes)}, and a record holds {wording.size(limit)}"
    if not episode.cameras:
        return DatasetError(f"{cause}. Cut it into ranges with edit --trim")
    shape = max(episode.track(camera).frame(0).shape for camera in episode.cameras)
    height, width = (
        max(2, int(side * RESIZE_MARGIN * math.sqrt(limit / size_bytes)) // 2 * 2) for side in shape[:2]
    )
    return DatasetError(
        f"{cause}. Export a mix that fits: eva-pipeline merge MIX RAW --size {width}x{height}"
    )
