"""Pictures stored inside a table, and the rules that every camera's frames obey."""

import math
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image, UnidentifiedImageError

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import to_column

MAX_PIXELS = 8192 * 8192
ENCODINGS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP")
DEPTH_MODES = ("I;16", "I;16L", "I;16B", "I", "F")
JPEG_PSNR_DB = 32


class Preview(NamedTuple):
    """A frame in grey, averaged down, which costs little more than decoding it."""

    grey: Array
    picture: Callable[[], Array]
    """Gives the whole of it."""


def preview_of(picture: Array, width: int) -> Preview:
    return Preview(small_grey(picture, width), lambda: picture)


def inline_picture(column: pa.ChunkedArray, camera: str, frame: int) -> Array:
    """One decoded picture: uint8 H x W x 3, or H x W x 1 in its own bit depth if it is a depth map."""
    [stored] = to_column(column.slice(frame, 1))
    if isinstance(stored, np.ndarray):
        return stored
    encoded = stored.get("bytes") if isinstance(stored, dict) else stored
    if not isinstance(encoded, bytes):
        raise DatasetError(f"{camera}: frame {frame} holds no picture")
    return decoded(encoded, f"{camera}: frame {frame}")


def decoded(encoded: bytes, subject: str) -> Array:
    """The picture in a file's bytes. `subject` names it in errors."""
    try:
        with Image.open(BytesIO(encoded), formats=ENCODINGS) as image:
            check_size(*image.size)
            if image.mode in DEPTH_MODES:
                return np.asarray(image)[..., np.newaxis]
            return np.asarray(image.convert("RGB"))
    except UnidentifiedImageError:
        raise DatasetError(f"{subject} is none of {', '.join(ENCODINGS)}") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise DatasetError(f"{subject} does not decode ({error})") from error


def to_rgb(picture: Array) -> Array:
    """A picture that a screen can show. A depth map becomes grey, stretched over its own range."""
    if picture.dtype == np.uint8 and picture.shape[2:] == (3,):
        return picture
    plane = np.nan_to_num(np.atleast_3d(picture)[..., :1].astype(np.float32), posinf=0, neginf=0)
    grey = (plane - plane.min()) * (255 / (np.ptp(plane) or 1))
    return np.repeat(grey.astype(np.uint8), 3, axis=2)


def small_grey(picture: Array, width: int) -> Array:
    """Averaging blocks of pixels takes out most of the sensor's and the codec's noise."""
    factor = max(1, picture.shape[1] // width)
    # Every other row is enough for an average, and halves its cost.
    step = 2 if factor >= 4 else 1
    image = Image.fromarray((picture if picture.ndim == 2 else to_rgb(picture))[::step]).convert("L")
    return np.asarray(image.reduce((factor, factor // step)))


def to_jpeg(picture: Array, longest_side: int) -> bytes:
    image, encoded = Image.fromarray(to_rgb(picture)), BytesIO()
    image.thumbnail((longest_side, longest_side))
    image.save(encoded, "JPEG", quality=80)
    return encoded.getvalue()


def to_close_jpeg(picture: Array) -> bytes:
    """At the first quality that keeps the picture within `JPEG_PSNR_DB`. The last keeps any within 45 dB."""
    image = Image.fromarray(picture)
    for quality, subsampling in ((85, "4:2:0"), (92, "4:4:4"), (100, "4:4:4")):
        image.save(encoded := BytesIO(), "JPEG", quality=quality, subsampling=subsampling)
        if psnr_db(squared_error(picture, decoded(encoded.getvalue(), "a JPEG"))) >= JPEG_PSNR_DB:
            break
    return encoded.getvalue()


def to_png(picture: Array, level: int = 6) -> bytes:
    """Without loss. PNG has no form for depth of more than 16 bits, which goes as TIFF."""
    encoded = BytesIO()
    image = Image.fromarray(picture[..., 0] if picture.shape[2:] == (1,) else picture)
    image.save(encoded, "PNG" if picture.itemsize <= 2 else "TIFF", compress_level=level)
    return encoded.getvalue()


def squared_error(first: Array, second: Array) -> float:
    """The mean over all values of two pictures of one shape."""
    difference = np.subtract(first, second, dtype=np.int32 if first.itemsize == 1 else np.float64).ravel()
    return float(np.einsum("i,i->", difference, difference, dtype=np.float64)) / difference.size


def psnr_db(mean_squared_error: float) -> float:
    return 10 * math.log10(255**2 / max(mean_squared_error, 1e-9))


def overview_camera(cameras: list[str]) -> str | None:
    """The camera most likely to show how an episode ended."""
    return min(cameras, key=lambda name: ("wrist" in name, "depth" in name), default=None)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise DatasetError(f"a picture of {width} x {height} is over the limit of {MAX_PIXELS:,} pixels")


def exactly(length: int, frames: Iterable[Array], camera: str) -> Iterator[Array]:
    """Pass on `length` frames of one shape, or fail. Nothing is ever padded or cut."""
    count, first = 0, None
    for frame in frames:
        first = first or (frame.shape, frame.dtype)
        if (frame.shape, frame.dtype) != first:
            raise DatasetError(f"{camera}: frame {count} has the shape {frame.shape}, not {first[0]}")
        if count == length:
            raise DatasetError(f"{camera} has more frames than the table's {length} rows")
        count += 1
        yield frame
    if count < length:
        raise DatasetError(f"{camera} decodes to {count} frames but the table has {length} rows")
