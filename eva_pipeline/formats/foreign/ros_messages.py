"""What a ROS message holds: its time, and its numbers or its picture."""

import dataclasses
import re
import struct
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from typing import Any

import av
import numpy as np
from PIL import Image
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.formats.foreign.bag_files import Message
from eva_pipeline.media.pictures import ENCODINGS, check_size, decoded

JOINT_STATE, TRAJECTORY = "sensor_msgs/msg/JointState", "trajectory_msgs/msg/JointTrajectory"
IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
NO_SIGNAL = re.compile(r"header|stamp|layout|__\w+__|\w*covariance")
MAX_VALUES = 1024
# By encoding: the type of a value, the values of a pixel, and those of them that are red, green and blue.
PIXELS = {
    "rgb8": ("u1", 3, [0, 1, 2]),
    "rgba8": ("u1", 4, [0, 1, 2]),
    **dict.fromkeys(["bgr8", "8uc3"], ("u1", 3, [2, 1, 0])),
    **dict.fromkeys(["bgra8", "8uc4"], ("u1", 4, [2, 1, 0])),
    **dict.fromkeys(["mono8", "8uc1"], ("u1", 1, [0, 0, 0])),
    **dict.fromkeys(["mono16", "16uc1"], ("u2", 1, [0])),
    "32fc1": ("f4", 1, [0]),
}
# Those that FFmpeg converts: its name for each, and the bytes of a pixel.
CONVERTED = {
    **dict.fromkeys(["yuv422", "uyvy"], ("uyvy422", 2)),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], ("yuyv422", 2)),
    **{f"bayer_{order}8": (f"bayer_{order}8", 1) for order in ("rggb", "bggr", "gbrg", "grbg")},
}
BAYER = re.compile(r"bayer_(rggb|bggr|gbrg|grbg)8")
DEPTH_HEADER_BYTES = 12

Vector = tuple[tuple[str, ...], list[float]]
"""Names, and a value for each."""
Form = tuple[str, tuple[int, int, int]]
"""A picture's dtype and shape."""


def parsed(message: Message) -> Any:
    """None if it is damaged, or of a type that neither the bag nor ROS itself defines."""
    _, kind, encoding, definition = message.topic
    if (store := _typestore(kind, encoding, definition)) is None:
        return None
    try:
        return (store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr)(message.data, kind)
    except (SerdeError, AssertionError, LookupError, ValueError, struct.error):
        return None


def stamp_ns(value: Any) -> int:
    """Zero if it has none."""
    stamp = getattr(getattr(value, "header", None), "stamp", None)
    return 0 if stamp is None else int(stamp.sec * 10**9 + stamp.nanosec)


def vectors(kind: str, value: Any) -> dict[str, Vector]:
    """By what follows the topic in the stream's name. An array that is empty or fits no names is left out."""
    if kind == JOINT_STATE:
        names = tuple(value.name)
        arrays = {"": value.position, ".velocity": value.velocity, ".effort": value.effort}
    elif kind == TRAJECTORY:  # With several points it is a plan, and no command for one moment.
        names = tuple(value.joint_names)
        arrays = {"": value.points[0].positions} if len(value.points) == 1 else {}
    else:
        found = dict(_numbers(value, ""))
        return {"": (tuple(found), list(found.values()))} if 0 < len(found) <= MAX_VALUES else {}
    return {field: (names, own.tolist()) for field, own in arrays.items() if names and len(own) == len(names)}


def picture_form(kind: str, value: Any) -> Form | None:
    """Without decoding it. None if it is no picture that can be read."""
    if kind == COMPRESSED_IMAGE:
        try:
            with Image.open(BytesIO(_file(value)), formats=ENCODINGS) as image:
                is_depth = image.mode.startswith("I;16")
                return "uint16" if is_depth else "uint8", (image.height, image.width, 1 if is_depth else 3)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            return None
    encoding = value.encoding.lower() if kind == IMAGE else ""
    if encoding in CONVERTED:
        dtype, row_bytes, channels = np.dtype(np.uint8), value.width * CONVERTED[encoding][1], 3
    elif encoding in PIXELS:
        code, values, colours = PIXELS[encoding]
        dtype, channels = np.dtype(code), len(colours)
        row_bytes = value.width * values * dtype.itemsize
    else:
        return None
    is_whole = 0 < row_bytes <= value.step and 0 < value.height * value.step <= len(value.data)
    return (dtype.name, (value.height, value.width, channels)) if is_whole else None


def picture(kind: str, value: Any, subject: str) -> Array:
    """Of a message that has a `picture_form`."""
    if kind == COMPRESSED_IMAGE:
        picture, mosaic = decoded(_file(value), subject), BAYER.match(value.format.lower())
        # Some publishers compress the mosaic as it is, and others the colours that they have made of it.
        is_mosaic = mosaic and (picture[..., :1] == picture).all() and picture.shape[2] == 3
        return _converted(picture[..., 0], mosaic[0], subject) if mosaic and is_mosaic else picture
    check_size(value.width, value.height)
    encoding, rows = value.encoding.lower(), value.data[: value.height * value.step].reshape(value.height, -1)
    if encoding in CONVERTED:
        return _converted(rows[:, : value.width * CONVERTED[encoding][1]], encoding, subject)
    code, values, colours = PIXELS[encoding]
    stored = np.dtype((">" if value.is_bigendian else "<") + code)
    row_bytes = value.width * values * stored.itemsize
    pixels = rows[:, :row_bytes].view(stored).reshape(value.height, value.width, values)
    return np.ascontiguousarray(pixels[..., colours], code)


def _converted(rows: Array, encoding: str, subject: str) -> Array:
    """`rows` has the bytes of each row of pixels."""
    name, pixel_bytes = CONVERTED[encoding]
    frame = av.VideoFrame(rows.shape[1] // pixel_bytes, len(rows), name)
    frame.planes[0].update(np.pad(rows, ((0, 0), (0, frame.planes[0].line_size - rows.shape[1]))).tobytes())
    try:
        return frame.to_ndarray(format="rgb24")
    except av.FFmpegError as error:
        raise DatasetError(f"{subject} cannot be converted from {encoding}") from error


def _file(value: Any) -> bytes:
    """Depth in floats is stored as its inverse in integers, which is no longer what was measured."""
    data = bytes(value.data)
    if "compresseddepth" not in value.format.lower():
        return data
    return b"" if value.format.lower().startswith("32fc1") else data[DEPTH_HEADER_BYTES:]


def _numbers(value: Any, prefix: str) -> Iterator[tuple[str, float]]:
    for name in _signal_fields(value.__class__):
        own = getattr(value, name)
        if isinstance(own, int | float):
            yield prefix + name, own
        elif isinstance(own, np.ndarray):
            for n, each in enumerate(own[: MAX_VALUES + 1].tolist()):
                yield f"{prefix}{name}.{n}", each
        elif dataclasses.is_dataclass(own):
            yield from _numbers(own, f"{prefix}{name}.")
        elif isinstance(own, list):
            for n, each in enumerate(filter(dataclasses.is_dataclass, own[: MAX_VALUES + 1])):
                yield from _numbers(each, f"{prefix}{name}.{n}.")


@cache
def _signal_fields(kind: type) -> list[str]:
    """A message's constants are fields with a default."""
    names = (field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING)
    return [name for name in names if not NO_SIGNAL.fullmatch(name)]


@cache
def _typestore(kind: str, encoding: str, definition: str) -> Typestore | None:
    if encoding not in ("cdr", "ros1"):
        return None
    try:
        store = get_typestore(Stores.EMPTY)
        if re.search(r"^IDL: ", definition, re.MULTILINE):
            for part in re.split(r"=+\nIDL: .*\n", definition)[1:]:
                store.register(get_types_from_idl(part))
        else:
            store.register(get_types_from_msg(definition, kind) if definition.strip() else {})
        store.get_msgdef(kind)
    except (TypesysError, SerdeError, LookupError, AssertionError):
        store = _standard_types(encoding)
    return store if kind in store.types else None


@cache
def _standard_types(encoding: str) -> Typestore:
    """A bag without definitions is of Humble or earlier."""
    return get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
