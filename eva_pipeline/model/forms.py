"""The type and shape of a column or a camera: as it is stored, and as `info.json` declares it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.base.tables import Column

LEROBOT_DTYPES = ("image", "video", "language")
CHANNELS_LAST = ["height", "width", "channels"]
CHANNELS_FIRST = ["channels", "height", "width"]
ANY_SIZE = (None, -1)


class Form(NamedTuple):
    dtype: str
    """Empty if there is no value to tell by, and `object` for structures."""
    shape: tuple[int, ...] | None
    """Of one row. None if the rows differ."""


def stored_form(column: Column) -> Form:
    if isinstance(column, np.ndarray):
        return Form(column.dtype.name, column.shape[1:] or (1,))
    values = [value for value in column if value is not None]
    widths = []
    while values and all(isinstance(value, list) for value in values):
        widths.append({len(value) for value in values})
        values = [item for value in values for item in value if item is not None]
    kinds = {str: "string", bytes: "binary", bool: "bool", int: "number", float: "number"}
    dtype = kinds.get(type(values[0]), "object") if values else ""
    if any(len(found) > 1 for found in widths):
        return Form(dtype, None)
    return Form(dtype, tuple(found.pop() for found in widths) or (1,))


def is_numeric(dtype: str) -> bool:
    return dtype.startswith(("float", "int", "uint", "bool", "number"))


def declared_dtype(feature: Row) -> str | None:
    """The dtype as NumPy spells it, if LeRobot knows it. It takes Arrow's names too, such as `double`."""
    dtype: str = feature["dtype"]
    if dtype in LEROBOT_DTYPES:
        return dtype
    try:
        kind = pa.type_for_alias(dtype)
    except ValueError:
        return None
    return f"float{kind.bit_width}" if pa.types.is_floating(kind) else str(kind).removeprefix("large_")


def declared_shape(feature: Row) -> tuple[int | None, ...] | None:
    """None if it is no shape. An axis of any size is None."""
    shape = feature.get("shape")
    if not isinstance(shape, list) or not shape:
        return None
    if not all(size in ANY_SIZE or whole_number(size) for size in shape):
        return None
    return tuple(whole_number(size) for size in shape)


def shape_fits(declared: Sequence[int | None], stored: Sequence[int] | None) -> bool:
    if stored is None:
        return None in declared
    return len(declared) == len(stored) and all(a in (None, b) for a, b in zip(declared, stored, strict=True))


def picture_fits(declared: Sequence[int | None], stored: Sequence[int]) -> bool:
    """Channels may be declared first or last."""
    return shape_fits(declared[:2], stored[:2]) or shape_fits(declared[1:], stored[:2])


def has_channels_first(camera: Row) -> bool:
    shape = declared_shape(camera) or ()
    return len(shape) == 3 and shape[0] in (1, 3, 4) and shape[2] not in (1, 3, 4)


def axis_names(camera: Row) -> list[str] | None:
    """What a camera's `names` must be for LeRobot to find its channels. None if its own will do."""
    shape, names = declared_shape(camera) or (), camera.get("names")
    if len(shape) != 3:
        return None
    is_channels_first = has_channels_first(camera)
    if (
        isinstance(names, list)
        and len(names) == 3
        and (names[2] in ("channel", "channels")) != is_channels_first
    ):
        return None
    return CHANNELS_FIRST if is_channels_first else CHANNELS_LAST
