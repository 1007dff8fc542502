"""Small arrays inside what inspection keeps of an episode, which is JSON."""

from base64 import b64decode, b64encode
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from eva_pipeline.base.arrays import Array


def _unpacked(stored: Array | list[object]) -> Array:
    match stored:
        case [str(dtype), list(shape), str(text)]:
            return np.frombuffer(b64decode(text), dtype).reshape(shape)
    array = np.asarray(stored)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def _packed(array: Array) -> list[object]:
    return [array.dtype.str, list(array.shape), b64encode(array.tobytes()).decode()]


Packed = Annotated[Array, PlainValidator(_unpacked), PlainSerializer(_packed)]
