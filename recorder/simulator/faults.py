"""What can go wrong with the simulated robot. Most are named for the check that they set off."""

from enum import StrEnum
from typing import Any

Message = dict[str, Any]

# NumPy's NaT as it is on the wire. Python takes it for an integer, but cannot make one of it.
NOT_A_TIME = {b"__npgeneric__": True, b"data": "NaT", b"dtype": "<m8"}


class Fault(StrEnum):
    NONE = "none"
    IMAGE_SKEW = "image_skew_exceeded"
    CLOCK = "non_monotonic_timestamp"
    MISSING_CAMERA = "missing_camera_stream"
    IMAGE_SHAPE = "invalid_image_shape"
    MISSING_ACTION = "missing_configured_column"
    VECTOR_DIM = "invalid_vector_dim"
    NON_FINITE = "non_finite_value"
    FROZEN_CAMERA = "frozen_camera"
    STREAM_GAP = "stream_gap"
    DROPPED_BLOCK = "dropped_block"
    """The data is sound and the task fails, which only a reviewer can see."""
    DYING_CAMERA = "dying_camera"
    """From frame 30 of each run on."""
    GARBLED_BUTTON = "garbled_button"


def inject_faults(message: Message, previous: Message, faults: set[Fault], frame: int) -> None:
    """Change a message as the faults would. The passing ones strike once in every 60 frames."""
    images, beat = message["images"], frame % 60
    if camera := next(iter(images), None):
        if Fault.FROZEN_CAMERA in faults and camera in previous["images"]:
            images[camera] = previous["images"][camera]
        if Fault.IMAGE_SHAPE in faults and beat == 30:
            images[camera] = images[camera][1:]
        is_dead = Fault.MISSING_CAMERA in faults or (Fault.DYING_CAMERA in faults and frame >= 30)
        if is_dead or (Fault.IMAGE_SKEW in faults and beat in (30, 31)):
            del images[camera]
    if Fault.CLOCK in faults and beat == 30:
        message["t"] = previous["t"]
    if Fault.VECTOR_DIM in faults and beat == 30:
        message["action"] = message["action"][1:]
    if Fault.NON_FINITE in faults and beat == 30:
        message["action"] = message["action"] * float("nan")
    if Fault.STREAM_GAP in faults and 30 <= beat < 40:
        message["state"] = {}
    if Fault.GARBLED_BUTTON in faults and beat == 30:
        message["operator_event_id"] = NOT_A_TIME
    if Fault.MISSING_ACTION in faults:
        del message["action"]
