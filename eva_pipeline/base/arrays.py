"""NumPy arrays in MessagePack, as openpi and EVA write them. Nothing is ever unpickled."""

import re
from collections.abc import Collection
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from eva_pipeline.base.errors import DatasetError

Array = NDArray[Any]

# Booleans, numbers, times and fixed-width text: the types whose bytes are their whole value.
PLAIN_DTYPE = re.compile(r"[<>|=]?[biufcmMSU]\d{1,6}(\[\w{1,4}\])?")


def pack(value: object) -> bytes:
    try:
        packed: bytes = msgpack.packb(value, default=_encode)
    except (TypeError, ValueError, OverflowError) as error:
        raise DatasetError(f"a value cannot be stored as MessagePack: {error}") from error
    return packed


def unpack(payload: bytes | memoryview, *, only: Collection[str] | None = None) -> Any:
    """With `only`, the payload is a map, and whatever its other keys hold is not looked at."""
    try:
        if only is None:
            return msgpack.unpackb(payload, object_hook=_decode)
        plain = msgpack.unpackb(payload, strict_map_key=False)
        return {key: _decoded(plain[key]) for key in only if isinstance(plain, dict) and key in plain}
    except (TypeError, ValueError, KeyError, OverflowError, RecursionError, msgpack.UnpackException) as error:
        raise DatasetError(f"not valid MessagePack: {str(error) or type(error).__name__}") from error


def _encode(value: object) -> dict[bytes, object]:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"{value!r:.60} is of type {type(value).__name__}")
    dtype = _plain(value.dtype.str).str
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": dtype}
    data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    return {b"__ndarray__": True, b"data": data, b"dtype": dtype, b"shape": value.shape}


def _decoded(value: object) -> object:
    return _decode({key: _decoded(item) for key, item in value.items()}) if isinstance(value, dict) else value


def _decode(item: dict[Any, Any]) -> object:
    if b"__ndarray__" in item:
        shape = item[b"shape"]
        if not isinstance(shape, list) or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError(f"an array has the shape {shape!r:.60}")
        return np.frombuffer(item[b"data"], _plain(item[b"dtype"])).reshape(shape)
    if b"__npgeneric__" in item:
        if not isinstance(item[b"data"], int | float | str):
            raise ValueError("a NumPy scalar holds no single value")
        return _plain(item[b"dtype"]).type(item[b"data"])
    return item


def _plain(name: object) -> np.dtype[Any]:
    if not isinstance(name, str) or not PLAIN_DTYPE.fullmatch(name):
        raise ValueError(f"the dtype {name!r:.60} is refused")
    return np.dtype(name)


def runs(marked: Array, least: float = 1) -> list[tuple[int, int]]:
    """The first and last frame of each stretch of at least so many marked frames."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], marked.astype(int), [0]]))).reshape(-1, 2)
    return [(start, end - 1) for start, end in edges.tolist() if end - start >= least]


def array_digest(array: Array) -> str:
    return xxh3_128_hexdigest(f"{array.dtype.name} {array.shape}".encode() + array.tobytes())
