"""ALOHA's HDF5, a file for each episode, and robomimic's and LIBERO's, a group for each."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.formats.foreign.recording import ForeignEpisode, Kind, Part, Reading, Recording, Stream
from eva_pipeline.formats.foreign.survey import natural_order
from eva_pipeline.formats.hdf5_files import COLOR_ORDER, DatasetTrack, is_encoded, open_hdf5, picture_at
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.info import MAX_FPS, MIN_FPS
from eva_pipeline.model.roles import distinct
from eva_pipeline.model.row import FAILURE, OUTCOME, SUCCESS, TRAIN, VAL, EpisodeRow
from eva_pipeline.model.source_map import ACTION, CAMERA, COUNTED, STATE, SourceMap
from eva_pipeline.model.track import Track

MAGICS = (b"\xff\xd8\xff", b"\x89PNG")
HASHED_AT_ONCE_BYTES = 2**24
# They say how the rest is stored, or are counted anew.
NO_CONTENT = ("compress_len", "compress_len_depth", *(f"extra/{name}" for name in COUNTED))
NEXT = "next_obs"
SPLITS = {"train": TRAIN, "valid": VAL, "val": VAL, "test": "test"}
SUCCESS_MARKS = ("success", "is_success", "successful")
READ_ATTRIBUTES = (
    "sim",
    "compress",
    COLOR_ORDER,
    "metadata",
    "total",
    "num_samples",
    "macros_image_convention",
    *SUCCESS_MARKS,
)
VERDICT_FIELDS = ("qc_verdict", "qc_note", "quality", "quality_issues", OUTCOME)
# The first that a recording has all of.
STATES = (
    ["/observations/qpos"],
    [
        "/obs/robot0_joint_pos",
        "/obs/robot0_gripper_qpos",
        "/obs/robot1_joint_pos",
        "/obs/robot1_gripper_qpos",
    ],
    ["/obs/robot0_joint_pos", "/obs/robot0_gripper_qpos"],
    ["/obs/joint_states", "/obs/gripper_states"],
    ["/obs/robot0_eef_pos", "/obs/robot0_eef_quat", "/obs/robot0_gripper_qpos"],
)
ACTIONS = (["/action"], ["/actions"])
SIMULATOR_STATE = "/states"
NAMES = {
    "/observations/qvel": "observation.velocity",
    "/rewards": "next.reward",
    "/dones": "next.done",
    "/timestamp": "capture_time",
}


def group_files(root: Path, files: Sequence[str]) -> list[tuple[str, ...]]:
    return [(file,) for file in files]


def survey(root: Path, files: tuple[str, ...]) -> list[Recording]:
    with open_hdf5(root / files[0]) as file:
        data = file.get("data")
        demos = [name for name in data if name.startswith("demo")] if isinstance(data, h5py.Group) else []
        if not demos:
            return [_with_content(_aloha(files, file), file)]
        members = [*(f"/{name}" for name in file), *(f"/data/{name}" for name in data)]
        other_groups = tuple(name for name in members if not re.match(r"/(data|mask)$|/data/demo", name))
        masks = {name: set(map(_text, own[()])) for name, own in file.get("mask", {}).items()}
        return [
            _with_content(_demo(files, data, name, masks, other_groups), data[name])
            for name in sorted(demos, key=natural_order)
        ]


def guess(streams: dict[str, Stream]) -> SourceMap:
    numbers = [name for name, stream in streams.items() if stream.kind is Kind.NUMBERS]
    observed = [name for name in numbers if name.startswith("/obs")]
    # The simulator's whole state is the observation only where there is no other.
    last_resort = observed if len(observed) == 1 else [] if observed else [SIMULATOR_STATE]
    state, action = (
        next((own for own in choices if own and set(own) <= set(numbers)), [])
        for choices in ((*STATES, last_resort), ACTIONS)
    )
    frames = streams[(action or state)[0]].samples if action or state else None
    others = [
        name
        for name in numbers
        if name not in (*state, *action, SIMULATOR_STATE)
        and (name in observed or streams[name].samples == frames)
    ]
    cameras = [name for name, own in streams.items() if own.kind is Kind.PICTURES and own.dtype != "float32"]
    roles = [
        (streams[own[0]].feature if own else "") or role for own, role in ((state, STATE), (action, ACTION))
    ]
    names = distinct([*COUNTED, *roles, *(_feature(name, streams[name]) for name in (*others, *cameras))])
    columns = [state, action, *([name] for name in others)]
    names = names[len(COUNTED) :]
    return SourceMap(
        columns=dict(zip(names[: len(columns)], columns, strict=True)),
        cameras=dict(zip(names[len(columns) :], cameras, strict=True)),
    )


def episode(reading: Reading, recording: Recording, row: EpisodeRow, task_index: int) -> Episode:
    used = [*(part.stream for parts in reading.columns.values() for part in parts), *reading.cameras.values()]
    if not used:
        raise DatasetError("it holds nothing that is known from ALOHA or robomimic")
    for name in used:
        own, usual = recording.streams.get(name), reading.streams[name]
        if own is None:
            raise DatasetError(f"it has no {name}")
        if own != usual:
            raise DatasetError(f"its {name} is {own.label}, and most others' is {usual.label}")
        if own.samples != (length := recording.streams[used[0]].samples):
            raise DatasetError(f"its {name} has {own.samples} frames, but its {used[0]} has {length}")
    is_bgr = None if reading.color_order is None else reading.color_order == "bgr"
    cameras = {
        camera: (name, recording.streams[name].is_bgr if is_bgr is None else is_bgr)
        for camera, name in reading.cameras.items()
    }
    row = replace(row, fields=row.fields | {"length": length})
    return Hdf5Episode(
        reading.root,
        reading.info,
        row,
        recording.files,
        task_index,
        recording.group,
        reading.columns,
        cameras,
    )


@dataclass(frozen=True, eq=False)
class Hdf5Episode(ForeignEpisode):
    group: str
    parts: dict[str, list[Part]]
    camera_places: dict[str, tuple[str, bool]]
    """Each with whether it is stored as BGR."""

    def mapped_columns(self) -> dict[str, Array]:
        columns = {}
        with open_hdf5(self.root / self.file) as file:
            for name, parts in self.parts.items():
                arrays = [file[self.group + part.stream][()] for part in parts]
                joined = np.hstack([own.reshape(len(own), -1) for own in arrays]) if parts[1:] else arrays[0]
                columns[name] = joined.astype(self.info.features[name]["dtype"])
        return columns

    def cameras(self) -> dict[str, Track]:
        return {
            camera: DatasetTrack(self.file, self.root / self.file, self.group + place, is_bgr)
            for camera, (place, is_bgr) in self.camera_places.items()
        }


def _aloha(files: tuple[str, ...], file: h5py.File) -> Recording:
    """Only a file that we wrote states its rate and its task, and it keeps its verdict."""
    row = _json(file.attrs.get("metadata"))
    fields = {name: row[name] for name in VERDICT_FIELDS if name in row}
    is_simulated = np.array_equal(file.attrs.get("sim"), True)
    return Recording(
        files,
        fps=_rate(row.get("fps")),
        task=_task(row.get("task")),
        fields=fields | _outcome(file) | ({"sim": True} if is_simulated else {}),
        unread=_unread_attributes(file),
    )


def _demo(
    files: tuple[str, ...],
    data: h5py.Group,
    name: str,
    masks: dict[str, set[str]],
    other_groups: tuple[str, ...],
) -> Recording:
    environment = _json(data.attrs.get("env_args")).get("env_kwargs") or _json(data.attrs.get("env_info"))
    own = [mask for mask, demos in masks.items() if name in demos]
    splits = [SPLITS[mask] for mask in own if mask in SPLITS]
    remarks = []
    if _text(data.attrs.get("macros_image_convention")) == "opengl":
        remarks.append("its pictures are stored upside down, as LIBERO's simulator gives them, and stay so")
    if not splits and masks.keys() & SPLITS.keys():
        remarks.append("it is in no mask that names a split, and goes to train")
    return Recording(
        files,
        f"{data.name}/{name}",
        fps=_rate(environment.get("control_freq") if isinstance(environment, dict) else None),
        task=_task(_json(data.attrs.get("problem_info")).get("language_instruction")),
        split=next((split for split in splits if split != TRAIN), TRAIN),
        fields=({"masks": own} if own else {}) | _outcome(data[name]),
        remarks=tuple(remarks),
        unread=_unread_attributes(data, data[name]) + other_groups,
    )


def _outcome(recording: h5py.Group) -> Row:
    """Isaac Lab marks a demo with a truth value. Others have a number, or text."""
    marks = [np.ravel(recording.attrs[name]) for name in SUCCESS_MARKS if name in recording.attrs]
    if not marks or not marks[0].size:
        return {}
    last = marks[0][-1]
    if isinstance(last, str | bytes):
        last = _text(last).strip().lower() in ("true", "1", "yes", SUCCESS)
    return {OUTCOME: SUCCESS if last else FAILURE}


def _unread_attributes(*groups: h5py.Group) -> tuple[str, ...]:
    names = [name for group in groups for name in group.attrs if name not in READ_ATTRIBUTES]
    return (f"the attributes {', '.join(names)}",) if names else ()


def _with_content(recording: Recording, group: h5py.Group) -> Recording:
    digest, streams = hashlib.sha256(), {}
    # Mobile ALOHA gives RGB to OpenCV's encoder, which takes it for BGR. It leaves these marks.
    has_marks = bool(np.any(group.attrs.get("compress"))) and "compress_len" in group
    stated = _text(group.attrs.get(COLOR_ORDER)) or ("bgr" if has_marks and "metadata" in group.attrs else "")
    may_be_bgr = stated == "bgr" if stated else has_marks
    try:
        for name, dataset in _datasets(group):
            if isinstance(dataset, str):
                streams[f"/{name}"] = Stream(Kind.OTHER, label=dataset)
            elif name not in NO_CONTENT:
                streams[f"/{name}"] = _stream(name, dataset, may_be_bgr=may_be_bgr)
                digest.update(f"{name} {dataset.shape}".encode())
                for block in _blocks(dataset):
                    digest.update(block)
    except (OSError, LookupError, RuntimeError, TypeError, ValueError, DatasetError) as error:
        return replace(recording, fault=f"it cannot be read ({error})")
    return replace(recording, streams=streams, sha256=digest.hexdigest(), states_color_order=bool(stated))


def _datasets(group: h5py.Group, prefix: str = "") -> Iterator[tuple[str, h5py.Dataset | str]]:
    """Each with its path, or with what it is if it is not to be read. A link could lead to any file."""
    for name in sorted(group):
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            yield prefix + name, "a link, which is not followed"
        elif prefix + name == NEXT:
            yield NEXT, "the next frame's obs"
        elif isinstance(item := group[name], h5py.Group):
            yield from _datasets(item, f"{prefix}{name}/")
        elif isinstance(item, h5py.Dataset):
            yield prefix + name, item


def _blocks(dataset: h5py.Dataset) -> Iterator[bytes]:
    if not dataset.shape:
        return
    step = max(1, HASHED_AT_ONCE_BYTES // max(1, math.prod(dataset.shape[1:]) * dataset.dtype.itemsize))
    for start in range(0, len(dataset), 1 if dataset.dtype.hasobject else step):
        yield bytes(dataset[start]) if dataset.dtype.hasobject else dataset[start : start + step].tobytes()


def _stream(name: str, dataset: h5py.Dataset, *, may_be_bgr: bool) -> Stream:
    label = f"{dataset.dtype.name} {list(dataset.shape or ())}"
    if not dataset.shape or not dataset.size or dataset.attrs.get("kind") == "msgpack":
        return Stream(Kind.OTHER, label=label)
    if dataset.attrs.get("derived"):
        return Stream(Kind.OTHER, label="derived, not measured")
    stream = Stream(
        Kind.OTHER, label=label, feature=_text(dataset.attrs.get("feature")), samples=len(dataset)
    )
    if _is_camera(name, dataset):
        first = picture_at(dataset, 0)
        label = f"{first.shape[1]} x {first.shape[0]} {'pictures' if first.shape[2] == 3 else 'depth maps'}"
        is_bgr = may_be_bgr and is_encoded(dataset) and bytes(dataset[0]).startswith(MAGICS[0])
        return replace(
            stream, kind=Kind.PICTURES, dtype=first.dtype.name, shape=first.shape, label=label, is_bgr=is_bgr
        )
    if dataset.dtype.kind not in "biuf" or dataset.ndim > 3 or "/images" in name:
        return stream
    # Only our own files name a dataset's feature, and then its channels.
    names = tuple(json.loads(dataset.attrs.get("names", "[]"))) if stream.feature else ()
    return replace(stream, kind=Kind.NUMBERS, dtype=dataset.dtype.name, shape=dataset.shape[1:], names=names)


def _is_camera(name: str, dataset: h5py.Dataset) -> bool:
    if is_encoded(dataset):
        is_bytes = dataset.dtype.kind in "SOV" if dataset.ndim == 1 else dataset.dtype == np.uint8
        return bool(is_bytes) and bytes(dataset[0]).startswith(MAGICS)
    if dataset.dtype == np.uint8 and dataset.shape[3:] == (3,):
        return True
    is_plane = dataset.shape[3:] in ((), (1,)) and dataset.dtype.name in ("uint8", "uint16", "float32")
    return is_plane and bool(re.search("image|depth", name))


def _feature(name: str, stream: Stream) -> str:
    if stream.feature and "/" not in stream.feature:
        return stream.feature
    if stream.kind is Kind.PICTURES:
        camera = re.sub(r"_(image|rgb)$", "", re.sub(r"/(rgb|image)$", "", name).rpartition("/")[2])
        is_depth = stream.shape[2] == 1 and "depth" not in camera
        return CAMERA + camera + ("_depth" if is_depth else "")
    return NAMES.get(name) or re.sub(r"^obs(ervations?)?\.", "observation.", name[1:].replace("/", "."))


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def _json(attribute: object) -> Row:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(_text(attribute)), dict):
            return found
    return {}


def _rate(stated: object) -> float | None:
    return stated if isinstance(stated, int | float) and MIN_FPS <= stated <= MAX_FPS else None


def _task(stated: Any) -> str | None:
    """LIBERO has it in quotes of its own, and sometimes as a list of words."""
    text = " ".join(map(str, stated)) if isinstance(stated, list) else _text(stated)
    return text.strip().strip('"').strip() or None
