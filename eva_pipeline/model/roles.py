"""Tells from a dataset's features which is the robot's state, which its commands, and their plain names."""

import math
import re
from collections.abc import Iterable

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.model.forms import declared_shape
from eva_pipeline.model.info import Info

# The first pattern that a feature's name fits wins.
STATE = (
    r"observations?\.state",
    r"observations?\..*(qpos|joints?|joint_pos\w*|positions?)",
    r"(observations?\.)?state.*",
)
ACTION = (r"actions?", r"actions?\..*(qpos|joints?|joint_pos\w*|positions?)", r"actions?\..*")
ENVIRONMENT_STATE = r"observations?\.environment_state"
VELOCITY = r"(?!action).*(?<![a-z])(qvel|vel|velocity|velocities)"
EFFORT = r"(?!action).*(?<![a-z])(efforts?|torques?)"
GRIPPER = re.compile(r"grip|finger|jaw|claw", re.IGNORECASE)
CAMERA_PREFIX = re.compile(r"^observations?\.(images?\.)?")


def state_column(info: Info) -> str | None:
    return next(iter(_fitting(info, STATE)), None)


def action_column(info: Info) -> str | None:
    return next(iter(_fitting(info, ACTION)), None)


def is_signal(column: str) -> bool:
    """Whether it is named as the state or the action, or as a part of one."""
    return any(re.fullmatch(pattern, column) for pattern in (*STATE, *ACTION, ENVIRONMENT_STATE))


def state_and_action(info: Info, named_state: str | None, named_action: str | None) -> tuple[str, str]:
    """For a caller that must not take one of several at a guess."""
    state, action = _required(info, "state", named_state), _required(info, "action", named_action)
    if state == action:
        raise DatasetError(f"{state} cannot be both the state and the action. Correct [inspection].")
    return state, action


def _required(info: Info, role: str, named: str | None) -> str:
    floats = _floats(info)
    found = [named] if named else _fitting(info, STATE if role == "state" else ACTION)
    if len(found) == 1 and found[0] in floats:
        return found[0]
    if named:
        cause = f"The {role} is set to {named!r}, which is no column of floats"
    else:
        cause = (
            f"The {role} could be {' or '.join(found)}" if found else f"No column is named like the {role}"
        )
    raise DatasetError(
        f'{cause}. Name it in the settings, with {role} = "COLUMN" under [inspection]. '
        f"The columns of floats are {', '.join(floats) or 'none'}."
    )


def companion(info: Info, state: str, pattern: str) -> str | None:
    """The one column that has the `VELOCITY` or the `EFFORT` of each of the state's joints."""
    own = info.features.get(state, {})
    found = [
        name
        for name in _fitting(info, (pattern,))
        if name != state
        and info.features[name].get("shape") == own.get("shape")
        and not re.search(r"(?<![a-z])(base|eef|ee|cartesian)(?![a-z])", name)
    ]
    return found[0] if len(found) == 1 else None


def short_names(cameras: list[str]) -> dict[str, str]:
    """`cam_high` for `observation.images.cam_high`."""
    names = (re.sub(r"[^\w-]", "_", CAMERA_PREFIX.sub("", camera)) or "camera" for camera in cameras)
    return dict(zip(cameras, distinct(names), strict=True))


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after each that has come before."""
    found: dict[str, None] = {}
    for name in names:
        own, number = name, 1
        while own in found:
            own = f"{name}_{(number := number + 1)}"
        found[own] = None
    return list(found)


def channel_names(feature: Row) -> list[str] | None:
    """A feature's `names` as one list, whether it is given as a list, nested lists or a map."""
    names = feature.get("names")
    if isinstance(names, dict) and all(isinstance(position, int) for position in names.values()):
        return sorted(names, key=names.__getitem__)
    return _flat(names) if isinstance(names, list | dict) else None


def names_fit(feature: Row) -> bool:
    """A name for each value of the last axis, or of all of them, or for each axis of a picture or matrix."""
    shape, count = declared_shape(feature) or (None,), len(channel_names(feature) or [])
    if None in shape or count == len(shape) > 1:
        return True
    return count in (shape[-1], math.prod(size for size in shape if size))


def _flat(names: object) -> list[str]:
    if isinstance(names, list | dict):
        return [
            name for part in (names.values() if isinstance(names, dict) else names) for name in _flat(part)
        ]
    return [str(names)]


def _floats(info: Info) -> list[str]:
    return [name for name, feature in info.features.items() if feature["dtype"].startswith("float")]


def _fitting(info: Info, patterns: tuple[str, ...]) -> list[str]:
    """All that fit the first pattern that any fits."""
    floats = _floats(info)
    each = (list(filter(re.compile(pattern).fullmatch, floats)) for pattern in patterns)
    return next(filter(None, each), [])
