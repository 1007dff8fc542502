"""HDF5: a file for each episode, with the groups `columns`, `images` and `metadata`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.tables import Column, to_columns
from eva_pipeline.formats import embedded
from eva_pipeline.formats.hdf5_files import (
    DEFLATE_LEVEL,
    DatasetTrack,
    create_hdf5,
    decode_value,
    encode_value,
    open_hdf5,
    to_chunk,
)
from eva_pipeline.model.options import Compression
from eva_pipeline.model.plan import PlannedEpisode
from eva_pipeline.model.track import Track

GROUPS = ("columns", "images", "metadata")


def write_episode(
    episode: PlannedEpisode, compression: Compression, earlier: Path | None, target: Path
) -> None:
    table = episode.table()
    with create_hdf5(target) as file:
        _write_values(file.create_group("columns"), to_columns(table, without=episode.image_keys))
        _write_values(file.create_group("metadata"), embedded.metadata(episode))
        if earlier is not None:
            with h5py.File(earlier, "r", locking=False) as donor:
                donor.copy("images", file)  # Chunk by chunk, still compressed.
            return
        _write_images(file.create_group("images"), episode, compression is not Compression.NONE)


def _new_item(group: h5py.Group, key: str, kind: str) -> h5py.Group:
    item = group.create_group(f"item_{len(group):06d}")
    item.attrs.update(key=key, kind=kind)
    return item


def _write_values(group: h5py.Group, values: dict[str, Any]) -> None:
    for key, value in values.items():
        kind, stored = encode_value(value)
        _new_item(group, key, kind)["value"] = stored


def _write_images(group: h5py.Group, episode: PlannedEpisode, deflate: bool) -> None:
    streams = [_chunks(episode.frames(camera), deflate) for camera in episode.cameras]
    datasets: list[h5py.Dataset] = []
    for index, chunks in enumerate(embedded.zip_in_threads(episode, streams)):
        datasets = datasets or [
            _new_item(group, camera, "array").create_dataset(
                "value",
                (episode.length, *frame.shape),
                frame.dtype,
                maxshape=(None, *frame.shape),
                chunks=(1, *frame.shape),
                compression=DEFLATE_LEVEL if deflate else None,
            )
            for camera, (frame, _) in zip(episode.cameras, chunks, strict=True)
        ]
        for dataset, (frame, chunk) in zip(datasets, chunks, strict=True):
            dataset.id.write_direct_chunk((index,) + (0,) * frame.ndim, chunk)


def _chunks(frames: Iterator[Array], deflate: bool) -> Iterator[tuple[Array, bytes | memoryview]]:
    return ((frame, to_chunk(frame, deflate)) for frame in frames)


def _items(file: h5py.File, group: str) -> dict[str, h5py.Group]:
    return {item.attrs["key"]: item for item in file[group].values()}


class Hdf5Track(DatasetTrack):
    def picture(self, dataset: h5py.Dataset, index: int) -> Array:
        """This format keeps pixels just as they came, in any shape."""
        return np.asarray(dataset[index])


class Hdf5Episode(embedded.EmbeddedEpisode):
    def columns(self) -> dict[str, Column]:
        return self._values("columns")

    def metadata(self) -> Row:
        return self._values("metadata")

    def cameras(self) -> dict[str, Track]:
        with open_hdf5(path := self.root / self.file) as file:
            items = _items(file, "images").items()
            return {camera: Hdf5Track(self.file, path, item["value"].name) for camera, item in items}

    def structure_faults(self, length: int) -> Iterator[str]:
        with open_hdf5(self.root / self.file) as file:
            if sorted(file) != sorted(GROUPS):
                yield f"its groups are {', '.join(file)}, not {', '.join(GROUPS)}"
                return
            for camera, item in _items(file, "images").items():
                value = item["value"]
                if value.maxshape[0] is not None or value.chunks != (1, *value.shape[1:]):
                    yield f"{camera} is not appendable with one frame in each chunk"
                # A chunk that was never written reads as a black picture.
                elif len(value) != length or value.id.get_num_chunks() != length:
                    stored = value.id.get_num_chunks()
                    yield f"{camera} has {len(value)} frames, {stored} stored, not {length}"

    def _values(self, group: str) -> Row:
        with open_hdf5(self.root / self.file) as file:
            return {
                key: decode_value(item.attrs["kind"], item["value"])
                for key, item in _items(file, group).items()
            }


fidelity = embedded.fidelity
jobs = partial(embedded.jobs, "hdf5", write_episode)
finalize = partial(embedded.finalize, "hdf5")
open_source = partial(embedded.open_source, Hdf5Episode)
