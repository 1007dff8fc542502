"""What every HDF5 layout needs: opening a file, storing any value, and a camera in a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from eva_pipeline.base.arrays import Array, pack, unpack
from eva_pipeline.base.errors import DatasetError, FileError
from eva_pipeline.media.pictures import check_size, decoded
from eva_pipeline.model.track import Track

COLOR_ORDER = "color_order"
DEFLATE_LEVEL = 1
# h5py's own choice of chunks spans many frames, and each would be inflated again for every one of them.
CHUNK_CACHE_BYTES = 64 * 2**20


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False, rdcc_nbytes=CHUNK_CACHE_BYTES) as file:
            yield file
    except (OSError, LookupError, RuntimeError, ValueError) as error:
        raise FileError(path, f"not a readable HDF5 episode ({error})") from error


@contextmanager
def create_hdf5(target: Path) -> Iterator[h5py.File]:
    """Through a Python file, a full disk is an OSError. HDF5's own driver can crash the process instead."""
    with target.open("w+b") as stream, h5py.File(stream, "w") as file:
        yield file


def to_chunk(frame: Array, deflate: bool) -> bytes | memoryview:
    """ISA-L deflates four times as quickly as HDF5's own filter."""
    pixels = np.ascontiguousarray(frame).data.cast("B")
    return isal_zlib.compress(pixels, DEFLATE_LEVEL) if deflate else pixels


def encode_value(value: Any) -> tuple[str, Array | str]:
    """Its kind, and what to store."""
    if value is None:
        return "none", np.empty(0, np.uint8)
    if isinstance(value, bytes):
        return "bytes", np.frombuffer(value, np.uint8)
    if isinstance(value, str) and "\0" not in value:  # An HDF5 string ends at a NUL.
        return "string", value
    if isinstance(value, int | float | np.ndarray) and np.asarray(value).dtype.kind in "biuf":
        return "array", np.asarray(value)
    return "msgpack", np.frombuffer(pack(value), np.uint8)


def decode_value(kind: str, dataset: h5py.Dataset) -> Any:
    stored = dataset[()]
    match kind:
        case "array":
            return stored if stored.ndim else stored.item()
        case "string":
            return stored.decode()
        case "bytes":
            return stored.tobytes()
        case "none":
            return None
        case "msgpack":
            return unpack(stored.tobytes())
    raise DatasetError(f"{dataset.name} is of the unknown kind {kind!r}")


def is_encoded(dataset: h5py.Dataset) -> bool:
    """Whether a camera's frames are JPEG or PNG files, and not pixels."""
    return bool(dataset.ndim <= 2)


def picture_at(dataset: h5py.Dataset, index: int) -> Array:
    """As it is stored. An encoded picture ends by itself, so its padding needs no cutting."""
    if is_encoded(dataset):
        return decoded(bytes(dataset[index]), f"{dataset.name}: frame {index}")
    check_size(*dataset.shape[1:3])
    picture = np.atleast_3d(dataset[index])
    is_grey = picture.dtype == np.uint8 and picture.shape[2] == 1
    return picture.repeat(3, axis=2) if is_grey else picture


@dataclass
class DatasetTrack(Track):
    file: str
    path: Path
    place: str
    is_bgr: bool = False

    def frames(self) -> Iterator[Array]:
        with open_hdf5(self.path) as file:
            dataset = file[self.place]
            yield from (self.picture(dataset, index) for index in range(len(dataset)))

    def frame(self, index: int) -> Array:
        with open_hdf5(self.path) as file:
            return self.picture(file[self.place], index)

    def picture(self, dataset: h5py.Dataset, index: int) -> Array:
        picture = picture_at(dataset, index)
        return np.ascontiguousarray(picture[..., ::-1]) if self.is_bgr else picture
