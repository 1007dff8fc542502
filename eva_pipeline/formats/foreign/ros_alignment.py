"""Puts a bag's topics on the grid of frames, with the recorder's rules and its checks."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from isal.isal_zlib import crc32

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.formats.foreign import ros_messages
from eva_pipeline.formats.foreign.bag_files import Message
from eva_pipeline.formats.foreign.recording import Kind, Part, Reading, Recording
from eva_pipeline.model import alignment
from eva_pipeline.model.alignment import GRACE_SEC, MOVEMENT, SAME_SEC, Grid
from eva_pipeline.model.roles import GRIPPER
from eva_pipeline.model.row import Quality

# Stamps that are further than this from another clock are not of it.
SAME_CLOCK_SEC = 1.0
MAX_JUMP_SEC = 10.0
# A clock that is set during the recording would otherwise make millions of frames.
MAX_SILENCE_SEC = 600.0
SIDE = re.compile(r"left|right")


class Series(NamedTuple):
    """One value's samples, or a camera's, at rising times."""

    times: Array
    values: Array
    """For a camera, each message's number in its topic, and its picture's checksum."""
    clock_faults: Array
    """The times of the samples that were dropped because the clock stood still or went back."""


@dataclass
class TopicMessages:
    """One topic's messages. Arrays keep an hour of them small."""

    received_ns: "array[int]" = field(default_factory=lambda: array("q"))
    stamps_ns: "array[int]" = field(default_factory=lambda: array("q"))
    unusable: list[int] = field(default_factory=list)
    blocks: "dict[tuple[str, tuple[str, ...]], array[float]]" = field(default_factory=dict)
    """By stream and names, for each message its number and its values."""
    steps: set[str] = field(default_factory=set)
    """The names of whole numbers and flags, which have no values in between."""

    def add(self, message: Message, reading: Reading, wanted: set[str]) -> None:
        value, number = ros_messages.parsed(message), len(self.received_ns)
        topic, kind = message.topic.name, message.topic.kind
        self.received_ns.append(message.time_ns)
        self.stamps_ns.append(-1 if value is None else ros_messages.stamp_ns(value))
        found: dict[str, ros_messages.Vector] = {}
        usual = reading.streams[topic]
        if value is not None and usual.kind is Kind.PICTURES:
            if ros_messages.picture_form(kind, value) == (usual.dtype, usual.shape):
                found[""] = ("crc",), [crc32(value.data)]
        elif value is not None:
            found = ros_messages.vectors(kind, value)
        is_of_joints = kind in (ros_messages.JOINT_STATE, ros_messages.TRAJECTORY)
        if not is_of_joints and usual.kind is Kind.NUMBERS and found.get("", ((), []))[0] != usual.names:
            found = {}
        # A JointState may well leave an array empty. One that fits its names in no way is at fault.
        if not found or (kind == ros_messages.JOINT_STATE and len(value.position) and "" not in found):
            self.unusable.append(number)
        for suffix, (names, values) in found.items():
            if (stream := topic + suffix) in wanted:
                if (stream, names) not in self.blocks:
                    self.blocks[stream, names] = array("d")
                    self.steps |= {
                        name for name, own in zip(names, values, strict=True) if isinstance(own, int)
                    }
                self.blocks[stream, names].extend([number, *values])

    def offset_sec(self) -> float | None:
        """How far its stamps are from the bag's time. None if they are no clock."""
        stamps, received = np.array(self.stamps_ns), np.array(self.received_ns)
        stamps, received = stamps[stamps >= 0], received[stamps >= 0]
        if not stamps.size or not stamps.all() or 4 * len(np.unique(stamps)) < len(stamps):
            return None
        jumps_sec = (np.diff(stamps) - np.diff(received)) / 1e9
        if (np.diff(stamps) < -SAME_CLOCK_SEC * 1e9).any() or (jumps_sec > MAX_JUMP_SEC).any():
            return None
        return float(np.median(stamps - received)) / 1e9

    def series(self, stream: str, channel: str, times: Array) -> Series:
        own = [
            np.frombuffer(block).reshape(-1, 1 + len(names))[:, [0, 1 + names.index(channel)]]
            for (name, names), block in self.blocks.items()
            if name == stream and channel in names
        ]
        rows = np.vstack([np.empty((0, 2)), *own])
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        when = times[rows[:, 0].astype(int)]
        rises = when > np.maximum.accumulate(np.append(-np.inf, when))[:-1]
        return Series(when[rises], rows[rises], when[~rises])


def aligned(
    reading: Reading, recording: Recording, messages: Iterable[Message], *, cut_off: str
) -> tuple[dict[str, Array], dict[str, Array], Row]:
    """The columns, for each camera the number of each frame's message, and the fields of the row."""
    parts = [part for own in reading.columns.values() for part in own]
    parts += (Part(topic, "crc") for topic in reading.cameras.values())
    wanted = {part.stream for part in parts}
    heard = {_topic_of(stream): TopicMessages() for stream in wanted}
    for message in messages:
        if message.topic.name in heard:
            heard[message.topic.name].add(message, reading, wanted)
    for topic in reading.cameras.values():
        own, usual = recording.streams.get(topic), reading.streams[topic]
        if own and own.kind is Kind.PICTURES and own != usual and not heard[_topic_of(topic)].blocks:
            raise DatasetError(f"its {topic} is {own.label}, and most others' is {usual.label}")
    if not any(own.blocks for own in heard.values()):
        raise DatasetError(": ".join(filter(None, [cut_off, "it has no usable message of the map's topics"])))
    bag = _Bag(reading, heard, parts)
    columns = {name: bag.column(own) for name, own in reading.columns.items()}
    picks = {
        camera: bag.picks(topic) for camera, topic in reading.cameras.items() if bag.camera(topic).times.size
    }
    issues = list({issue["detail"]: issue for issue in bag.issues(cut_off)}.values())
    fields: Row = {
        "length": len(bag.grid.times),
        "quality": Quality.RED if issues else Quality.GREEN,
        "quality_issues": issues,
        "alignment_image_max_skew_sec": {
            camera: bag.grid.max_skew_sec(bag.camera(reading.cameras[camera]).times) for camera in picks
        },
    }
    if bag.timed_by_bag:
        fields["timed_by_bag"] = bag.timed_by_bag
    return {"capture_time": bag.capture_times()} | columns, picks, fields


def _topic_of(stream: str) -> str:
    return stream.partition(".")[0]


class _Bag:
    def __init__(self, reading: Reading, heard: dict[str, TopicMessages], parts: list[Part]) -> None:
        self._reading, self._heard = reading, heard
        self.timed_by_bag = self._topics_without_clock()
        clocks = {
            topic: np.array(own.received_ns if topic in self.timed_by_bag else own.stamps_ns)
            for topic, own in self._heard.items()
        }
        # Seconds since 1970 in a float would lose all below a quarter of a microsecond.
        self._zero_ns = min(int(own[own >= 0].min(initial=2**62)) for own in clocks.values())
        self._times = {topic: (own - self._zero_ns) / 1e9 for topic, own in clocks.items()}
        self._series = {part: self._series_of(part) for part in parts}
        self.grid = self._grid()

    def camera(self, topic: str) -> Series:
        return self._series[Part(topic, "crc")]

    def column(self, parts: list[Part]) -> Array:
        """NaN for a value that never came."""
        column, at = np.full((len(self.grid.times), len(parts)), np.nan), 0
        while at < len(parts):
            width = 4 if _is_quaternion(parts[at : at + 4]) else 1
            own = [self._series[part] for part in parts[at : at + width]]
            if own[0].times.size:
                values = np.column_stack([series.values[:, 1] for series in own])
                held, quaternions = [0] if self._is_held(parts[at]) else [], [0] if width == 4 else []
                column[:, at : at + width] = alignment.resample(
                    own[0].times, values, self.grid.times, held, quaternions
                )
            at += width
        return column

    def picks(self, topic: str) -> Array:
        series = self.camera(topic)
        return np.asarray(series.values[alignment.nearest(series.times, self.grid.times), 0], np.int64)

    def capture_times(self) -> Array:
        """Of the first column's nearest samples, since those are what the frames stand for."""
        lead = next(series.times for series in self._series.values() if series.times.size)
        return np.asarray(lead[alignment.nearest(lead, self.grid.times)] + self._zero_ns / 1e9)

    def issues(self, cut_off: str) -> Iterator[Row]:
        grid = self.grid
        yield from grid.shortness(self._reading.limits.min_frames)
        if cut_off:
            yield from grid.issue("interrupted", f"the bag ends early: {cut_off}", grid.times[-1:], "cut")
        for part, series in self._series.items():
            cause = f"the clock of {_topic_of(part.stream)} stood still or went back"
            yield from grid.issue("non_monotonic_timestamp", cause, series.clock_faults)
        for camera, topic in self._reading.cameras.items():
            yield from self._camera_issues(camera, topic)
        for part in (part for parts in self._reading.columns.values() for part in parts):
            yield from self._value_issues(part)

    def _value_issues(self, part: Part) -> Iterator[Row]:
        grid, series, name = self.grid, self._series[part], part.stream
        yield from grid.issue("invalid_vector_dim", f"{name} did not have its values", self._unusable(name))
        if not series.times.size:
            is_all = not any(own.times.size for other, own in self._series.items() if other.stream == name)
            cause = f"{name} never came" if is_all else f"{name} never had {part.channel}"
            yield from grid.issue("missing_configured_column", cause, grid.times, "frame")
            return
        broken = series.times[~np.isfinite(series.values[:, 1])]
        yield from grid.issue("non_finite_value", f"{name} held NaN or infinity", broken)
        yield from grid.gaps(name, series.times)

    def _camera_issues(self, camera: str, topic: str) -> Iterator[Row]:
        grid, series, usual = self.grid, self.camera(topic), self._reading.streams[topic]
        yield from grid.issue("invalid_image_shape", f"{topic} was not {usual.label}", self._unusable(topic))
        tolerance = self._reading.limits.skew_tolerance_sec or alignment.usual_skew_tolerance_sec(grid.fps)
        yield from grid.camera(
            topic, series.times, series.values[:, 1], tolerance, partial(self._moves, camera)
        )

    def _moves(self, camera: str, start: float, end: float) -> bool:
        """Whether the camera's own arm moved, or for a camera on no arm, any arm."""
        joints = [part for part in next(iter(self._reading.columns.values()), []) if not self._is_held(part)]
        side = SIDE.search(camera)
        own = [part for part in joints if side and side[0] in f"{part.stream} {part.channel}"]
        for series in (self._series[part] for part in own or joints):
            values = series.values[(series.times >= start) & (series.times <= end), 1]
            if values.size and np.ptp(values) > MOVEMENT:
                return True
        return False

    def _is_held(self, part: Part) -> bool:
        is_step = part.channel in self._heard[_topic_of(part.stream)].steps
        return is_step or bool(GRIPPER.search(f"{part.stream} {part.channel}"))

    def _unusable(self, stream: str) -> Array:
        topic = _topic_of(stream)
        times, numbers = self._times[topic], np.array(self._heard[topic].unusable, int)
        return np.asarray(np.maximum.accumulate(times)[numbers])  # One that was not decoded has no stamp.

    def _series_of(self, part: Part) -> Series:
        topic = _topic_of(part.stream)
        return self._heard[topic].series(part.stream, part.channel or "", self._times[topic])

    def _topics_without_clock(self) -> list[str]:
        """Stamps count if they are of the bag's clock, or if all topics share another, as in a simulation."""
        offsets = {topic: heard.offset_sec() for topic, heard in self._heard.items() if heard.received_ns}
        known = [offset for offset in offsets.values() if offset is not None]
        if len(known) == len(offsets) and np.ptp(known) < SAME_CLOCK_SEC:
            return []
        return sorted(
            topic for topic, offset in offsets.items() if offset is None or abs(offset) > SAME_CLOCK_SEC
        )

    def _grid(self) -> Grid:
        """Over the span that all streams cover. One that comes late or ends early does not shorten it."""
        spans = [series.times for series in self._series.values() if series.times.size]
        if not spans:
            raise DatasetError("it has none of the map's values")
        starts, ends, fps = [own[0] for own in spans], [own[-1] for own in spans], self._reading.info.fps
        start = max(time for time in starts if time <= min(starts) + GRACE_SEC)
        end = min(time for time in ends if time >= max(ends) - GRACE_SEC)
        heard = np.unique(np.concatenate([np.unique(own.round()) for own in spans]))
        if (silence_sec := np.diff(heard).max(initial=0)) > MAX_SILENCE_SEC:
            raise DatasetError(f"its clock jumps by {silence_sec:,.0f} s")
        frames = max(1, math.floor((end - start + SAME_SEC) * fps) + 1)
        return Grid(start + np.arange(frames) / fps, fps)


def _is_quaternion(parts: list[Part]) -> bool:
    """Four values of one stream that end in x, y, z and w, and are otherwise named alike."""
    names = [f"{part.stream}.{part.channel}".rpartition(".") for part in parts]
    return sorted(last for _, _, last in names) == [*"wxyz"] and len({stem for stem, _, _ in names}) == 1
