"""What a record holds under which key. TFDS joins the names of nested features with slashes."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import Column
from eva_pipeline.formats.rlds.tfrecord import Values
from eva_pipeline.model import roles
from eva_pipeline.model.info import Info
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import SUCCESS, EpisodeRow


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...] = ()


OBSERVATION = "steps/observation/"
STATE, ACTION = f"{OBSERVATION}state", "steps/action"
ROW = "episode_metadata/row"
"""The episode's row, as JSON."""
COLUMNS = "episode_metadata/columns"
"""As MessagePack, each column's type and shape, or its values where the steps cannot hold them exactly."""
STANDARD = {
    "steps/language_instruction": Tensor("string"),
    "steps/reward": Tensor("float32"),
    "steps/discount": Tensor("float32"),
    "steps/is_first": Tensor("bool"),
    "steps/is_last": Tensor("bool"),
    "steps/is_terminal": Tensor("bool"),
    "episode_metadata/episode_index": Tensor("int64"),
    "episode_metadata/outcome": Tensor("string"),
}
# Octo and OpenVLA skip TFDS's decoding, without which a float64 would reach them as bytes.
DTYPES = {"float": "float32", "int": "int64", "uint": "int64", "bool": "bool", "string": "string"}

Places = Mapping[str, str]


def main_places(info: Info, options: ExportOptions) -> Places:
    """The keys of the state, the action and the cameras."""
    state, action = roles.state_and_action(info, options.state, options.action)
    _, *names = roles.distinct(["state", *roles.short_names(info.cameras).values()])
    cameras = {camera: OBSERVATION + name for camera, name in zip(info.cameras, names, strict=True)}
    return {state: STATE, action: ACTION} | cameras


def column_tensors(info: Info, places: Places) -> dict[str, tuple[str, Tensor]]:
    """The key and the type of each column of numbers or of text. A key that is taken gets a number."""
    found, taken = {}, [*places.values(), *STANDARD, OBSERVATION.rstrip("/")]
    for name, feature in info.features.items():
        dtype, shape = DTYPES.get(feature["dtype"].rstrip("0123456789")), feature.get("shape")
        inner, is_observed = re.subn(r"^observations?\.", "", name)
        key = (OBSERVATION if is_observed else "steps/") + re.sub(r"\W", "_", inner)
        is_fixed = isinstance(shape, list) and all(isinstance(size, int) and size > 0 for size in shape)
        if dtype and shape and is_fixed:
            taken.append(key := places.get(name) or roles.distinct([*dict.fromkeys(taken), key])[-1])
            is_scalar = dtype == "string" or (shape == [1] and name not in places)
            found[name] = key, Tensor(dtype, () if is_scalar else tuple(shape))
    return found


def as_values(name: str, column: Column, tensor: Tensor) -> Values:
    if tensor.dtype == "string":
        return [("" if text is None else str(text)).encode() for text in column]
    if not isinstance(column, np.ndarray) or column.size != len(column) * math.prod(tensor.shape):
        raise DatasetError(f"{name} does not have numbers of its declared shape in every row")
    with np.errstate(over="ignore"):
        return column.astype(np.float32 if tensor.dtype == "float32" else np.int64).ravel()


def standard_values(row: EpisodeRow, columns: dict[str, Column], tasks: dict[int, str]) -> dict[str, Values]:
    """Without a column of rewards, the last step of a success earns 1."""
    steps = np.arange(row.length or 0)
    is_last = steps == steps[-1]
    reward = _scalars(columns, "next.reward", "reward")
    done, discount = _scalars(columns, "next.done", "is_terminal"), _scalars(columns, "discount")
    texts = (tasks.get(index, "") for index in np.ravel(columns["task_index"]).tolist())
    values: list[Values] = [
        [text.encode() for text in texts],
        (is_last & (row.outcome == SUCCESS) if reward is None else reward).astype(np.float32),
        (np.ones(len(steps)) if discount is None else discount).astype(np.float32),
        (steps == 0).astype(np.int64),
        is_last.astype(np.int64),
        (is_last & (done is None or bool(done[-1]))).astype(np.int64),
        np.array([row.index]),
        [(row.outcome or "").encode()],
    ]
    return dict(zip(STANDARD, values, strict=True))


def _scalars(columns: dict[str, Column], *names: str) -> np.ndarray | None:
    for column in map(columns.get, names):
        if isinstance(column, np.ndarray) and column.size == len(column):
            return column.ravel()
    return None
