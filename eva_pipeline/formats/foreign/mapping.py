"""Settles the map of a survey: what was given, what the files state, and what can be guessed."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from io import BytesIO
from typing import Self

import av
import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.formats.foreign.recording import Kind, Part, Stream
from eva_pipeline.formats.foreign.survey import Survey
from eva_pipeline.formats.registry import load_layout
from eva_pipeline.media.encoding import lossless_for
from eva_pipeline.model.depth import DEPTH_UNIT, OLD_DEPTH_FLAG
from eva_pipeline.model.forms import CHANNELS_LAST
from eva_pipeline.model.info import Info
from eva_pipeline.model.roles import channel_names, distinct
from eva_pipeline.model.source_map import SourceMap

UNNAMED_TASK = "?"


@dataclass(frozen=True)
class Mapping:
    survey: Survey
    map: SourceMap
    is_guessed: bool
    has_given_fps: bool

    @classmethod
    def of(cls, survey: Survey, given: SourceMap) -> Self:
        is_guessed = not (survey.sound and (given.columns or given.cameras))
        chosen = load_layout(survey.layout).guess(survey.usual_streams) if is_guessed else given
        rates = Counter(recording.fps for recording in survey.sound if recording.fps)
        # Where files differ in it, each is left to its own habit.
        orders = {
            stream.is_bgr
            for recording in survey.sound
            for name, stream in recording.streams.items()
            if is_guessed and name in chosen.cameras.values() and stream.shape[2:] == (3,)
        }
        chosen = replace(
            chosen,
            fps=given.fps or next((fps for fps, _ in rates.most_common(1)), None),
            task=given.task,
            color_order=given.color_order or (None if len(orders) != 1 else "bgr" if any(orders) else "rgb"),
        )
        return cls(survey, chosen, is_guessed, given.fps is not None)

    @property
    def blanks(self) -> list[str]:
        """What only a person can say. Where nothing can be read, the faults are to be told instead."""
        if not self.survey.sound:
            return []
        lacks_task = not self.map.task and not all(recording.task for recording in self.survey.sound)
        settings = {"fps": not self.map.fps, "task": lacks_task, "color_order": self._is_color_order_open}
        columns = {name: not streams for name, streams in self.map.columns.items()}
        return [name for name, is_blank in (settings | columns).items() if is_blank]

    @property
    def _is_color_order_open(self) -> bool:
        """Whoever writes a map may have a recorder that leaves Mobile ALOHA's marks on true JPEGs."""
        mapped = {f"/{name.strip('/')}" for name in self.map.cameras.values()}
        unstated = (recording for recording in self.survey.sound if not recording.states_color_order)
        has_marks = any(
            own.is_bgr for each in unstated for name, own in each.streams.items() if name in mapped
        )
        return has_marks and not (self.is_guessed or self.map.color_order)

    def require_complete(self) -> None:
        """And true: all that it names must be there."""
        self._used()
        if self.blanks:
            flags = " and ".join(f"--{name}" for name in self.blanks)
            short = f" Or just give {flags}." if set(self.blanks) <= {"fps", "task"} else ""
            raise DatasetError(
                f"{self.survey.path.name} does not say what these are: {', '.join(self.blanks)}. Nothing was "
                f"imported.\nSave this as map.toml, fill in the blanks, and give it with --map.{short}\n\n"
                f"{self.to_toml()}"
            )

    def provisional(self) -> Self:
        """With stand-ins for the blanks, so that the files can be read. Nothing may be written from it."""
        columns = {name: streams for name, streams in self.map.columns.items() if streams}
        if not columns:
            streams = self.survey.usual_streams.items()
            columns = {name: [name] for name, own in streams if own.kind is Kind.NUMBERS and "." not in name}
        rates = [self._rate(name) for name in self.cameras.values()] or [
            self._rate(self._parts(name, own[0])[0].stream) for name, own in columns.items()
        ]
        fps = self.map.fps or min(filter(None, rates), default=1)
        task = UNNAMED_TASK if "task" in self.blanks else self.map.task
        return replace(self, map=replace(self.map, fps=fps, task=task, columns=columns))

    def to_toml(self) -> str:
        notes = []
        if "fps" in self.blanks:
            rates = {name: self._rate(name) for name in self._used()}
            measured = [f"{name} came at about {rate:g} Hz." for name, rate in rates.items() if rate]
            notes += measured or ["ALOHA usually runs at 50 Hz, and robosuite at 20."]
        if "color_order" in self.blanks:
            notes.append('color_order is "bgr" for Mobile ALOHA\'s own recorder, and "rgb" for true JPEGs.')
        if not all(self.map.columns.values()):
            notes.append("A blank takes a topic or a path, or a list to join. Remove its line to do without.")
        notes += (f"Not used: {name}" for name in self.left_out())
        return self.map.to_toml(blanks=self.blanks, notes=notes)

    @cached_property
    def columns(self) -> dict[str, list[Part]]:
        mapped = self.map.columns.items()
        return {
            name: [part for text in own for part in self._parts(name, text)] for name, own in mapped if own
        }

    @cached_property
    def cameras(self) -> dict[str, str]:
        return {name: self._stream(name, text, Kind.PICTURES)[0] for name, text in self.map.cameras.items()}

    def ordered_like(self, other: Info | None) -> dict[str, list[Part]]:
        """The columns, with values that are found by name in the order of a dataset that they are to join."""
        columns = dict(self.columns)
        for name, parts in self.columns.items():
            ours, theirs = self._names(parts), other and channel_names(other.features.get(name, {}))
            if ours and theirs and sorted(ours) == sorted(theirs) and all(part.channel for part in parts):
                columns[name] = [parts[ours.index(channel)] for channel in theirs]
        return columns

    def features(self, columns: dict[str, list[Part]]) -> dict[str, Row]:
        features = {name: self._column_feature(parts) for name, parts in columns.items()}
        cameras = {name: _camera_feature(self.survey.streams[own]) for name, own in self.cameras.items()}
        return features | cameras

    def left_out(self) -> Iterator[str]:
        """Each stream that is not used, and the values that are not of those that are."""
        used = self._used()
        for name, stream in self.survey.streams.items():
            channels = {c for each in self.survey.sound for c in each.streams.get(name, stream).by_name}
            if name not in used:
                yield f"{name} ({stream.label})"
            elif rest := sorted(channels - used[name]):
                yield f"{', '.join(rest)} of {name}"
        yield from dict.fromkeys(what for recording in self.survey.sound for what in recording.unread)

    def _used(self) -> dict[str, set[str | None]]:
        used: dict[str, set[str | None]] = {stream: set() for stream in self.cameras.values()}
        for part in (part for parts in self.columns.values() for part in parts):
            used.setdefault(part.stream, set()).add(part.channel)
        return used

    def _rate(self, name: str) -> float | None:
        having = (each for each in self.survey.sound if name in each.streams)
        rates = [(each.streams[name].samples - 1) / each.seconds for each in having if each.seconds]
        return float(f"{np.median(rates):.2g}") if rates else None

    def _parts(self, feature: str, text: str) -> list[Part]:
        name, field = self._stream(feature, text, Kind.NUMBERS)
        stream = self.survey.streams[name]
        if not stream.by_name:
            return [Part(name)]
        # A joint's position has no more to its name than the joint's.
        for prefix in (field, re.sub(r"^position(\.|$)", "", field)):
            pattern = re.compile(re.escape(f"{prefix}." if prefix else "").replace(r"\*", r"[^.]*"))
            if channels := [own for own in stream.names if pattern.match(f"{own}.")]:
                return [Part(name, channel) for channel in channels]
        raise DatasetError(f"{feature}: {name} has no {field}, only {', '.join(stream.names)}.")

    def _stream(self, feature: str, text: str, kind: Kind) -> tuple[str, str]:
        """The stream that the text names, and what follows that name after a dot."""
        streams, wanted = self.survey.streams, f"/{text.strip('/')}"
        fitting = [
            n for n, own in streams.items() if wanted == n or (own.by_name and wanted.startswith(f"{n}."))
        ]
        if not fitting:
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(wanted, streams, n=1))
            there = wording.listing(f"{name} ({stream.label})" for name, stream in streams.items())
            raise DatasetError(f"{feature}: {self.survey.path.name} has no {text}.{hint} It has:\n{there}")
        name = max(fitting, key=len)
        if streams[name].kind is not kind:
            raise DatasetError(f"{feature}: {name} ({streams[name].label}) holds {streams[name].kind.value}.")
        return name, wanted[len(name) + 1 :]

    def _column_feature(self, parts: list[Part]) -> Row:
        streams = [self.survey.streams[part.stream] for part in parts]
        sizes = [
            1 if part.channel else math.prod(own.shape) for part, own in zip(parts, streams, strict=True)
        ]
        is_whole = len(parts) == 1 and not parts[0].channel
        return {
            "dtype": np.result_type(*(stream.dtype for stream in streams)).name,
            "shape": list(streams[0].shape or [1]) if is_whole else [sum(sizes)],
            "names": self._names(parts),
        }

    def _names(self, parts: list[Part]) -> list[str] | None:
        """Where streams are joined and names clash or lack, each starts with what tells its stream apart."""
        streams = self.survey.streams
        if len(parts) == 1 and not parts[0].channel:
            return list(streams[parts[0].stream].names) or None
        words = {part.stream: part.stream.strip("/").split("/") for part in parts}
        shared = set.intersection(*map(set, words.values())) if len(words) > 1 else set()
        plain = [part.channel for part in parts]
        if all(plain) and len(set(plain)) == len(plain):
            return list(map(str, plain))
        return distinct(
            f"{'_'.join(word for word in words[stream] if word not in shared) or words[stream][-1]}.{own}"
            for stream, channel in parts
            for own in ([channel] if channel else range(math.prod(streams[stream].shape)))
        )


def _mp4_holds_depth() -> bool:
    """It does not in PyAV 15, which lerobot 0.6.1 brings."""
    with av.open(BytesIO(), "w", format="mp4") as container:
        return lossless_for("uint16").codec in container.supported_codecs


def _camera_feature(stream: Stream) -> Row:
    """Declared as our own exports declare decoded video. What no video holds stays pictures."""
    feature: Row = {"dtype": "image", "shape": list(stream.shape), "names": CHANNELS_LAST}
    if stream.dtype == "uint8" or (stream.dtype == "uint16" and _mp4_holds_depth()):
        feature["decoded_from"] = "video"
    # As ROS and LeRobot have it: whole numbers are millimetres, and floats metres.
    depth = {OLD_DEPTH_FLAG: True, DEPTH_UNIT: "m" if stream.dtype.startswith("float") else "mm"}
    return feature | {"info": depth} if stream.shape[2] == 1 else feature
