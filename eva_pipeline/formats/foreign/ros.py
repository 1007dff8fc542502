"""ROS 2 bags in MCAP or SQLite, and ROS 1 bags. A bag is an episode."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from eva_pipeline.base.arrays import Array, pack, unpack
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.formats.foreign import ros_messages
from eva_pipeline.formats.foreign.bag_files import Message, TruncatedFile, read_messages
from eva_pipeline.formats.foreign.recording import ForeignEpisode, Kind, Reading, Recording, Stream
from eva_pipeline.formats.foreign.ros_alignment import aligned
from eva_pipeline.formats.foreign.ros_messages import COMPRESSED_IMAGE, IMAGE, JOINT_STATE, TRAJECTORY
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.roles import distinct
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.source_map import ACTION, CAMERA, STATE, SourceMap
from eva_pipeline.model.track import Track

METADATA = "metadata.yaml"
COMMANDING = re.compile(
    r"leader|master|command|cmd|action|target|teleop|desired|joint_trajectory", re.IGNORECASE
)
COMMAND_TYPES = (JOINT_STATE, TRAJECTORY, "std_msgs/msg/Float64MultiArray", "std_msgs/msg/Float32MultiArray")
PLAIN_WORDS = re.compile(r"image\w*|compressed\w*|color|rgb|raw|camera")


def group_files(root: Path, files: Sequence[str]) -> list[tuple[str, ...]]:
    """ROS 2 splits a bag into files that bear its folder's name and a number."""
    bags = defaultdict(list)
    for file in files:
        folder, name = (root / file).parent, PurePosixPath(file).name
        is_part = (folder / METADATA).is_file() or re.match(rf"{re.escape(folder.name)}_\d+\.", name)
        bags[(folder, re.sub(r"_\d+\..*", "", name)) if is_part and ".bag" not in name else file].append(file)
    # A file that was being compressed when the recorder stopped is there twice.
    return [
        tuple(file for file in own if file.removesuffix(".zstd") not in {*own} - {file})
        for own in bags.values()
    ]


def survey(root: Path, files: tuple[str, ...]) -> list[Recording]:
    digest, cuts, counts = hashlib.sha256(), list[str](), Counter[str]()
    streams: dict[str, Stream] = {}
    joints: dict[str, dict[str, None]] = defaultdict(dict)
    first, last = None, 0
    for message in _messages(root, files, cuts):
        name, kind = message.topic.name, message.topic.kind
        digest.update(f"{name} {message.time_ns} {len(message.data)}".encode())
        digest.update(message.data)
        counts[name] += 1
        first, last = message.time_ns if first is None else first, message.time_ns
        if kind in (JOINT_STATE, TRAJECTORY) and (value := ros_messages.parsed(message)):
            # Several nodes may share the topic, each with some of the joints.
            for field, (names, _) in ros_messages.vectors(kind, value).items():
                joints[name + field] |= dict.fromkeys(names)
        if name not in streams or (streams[name].kind is Kind.OTHER and counts[name] < 10):
            streams[name] = _stream(message)
    if first is None:
        raise DatasetError(cuts[0] if cuts else "it holds no message")
    streams = {name: replace(stream, samples=counts[name]) for name, stream in streams.items()}
    for name, own in joints.items():
        topic = streams[name if name in streams else name.rpartition(".")[0]]
        streams[name] = _of_numbers(tuple(own), topic.label, topic.samples)
    if not cuts and (stated := _stated_count(root, files)) > counts.total():
        cuts.append(f"it has {counts.total():,} of the {stated:,} messages that {METADATA} states")
    fields = {"cut_off": cuts[0]} if cuts else {}
    seconds = max(last - first, 1) / 1e9
    ordered = dict(sorted(streams.items()))
    return [Recording(files, streams=ordered, sha256=digest.hexdigest(), seconds=seconds, fields=fields)]


def guess(streams: dict[str, Stream]) -> SourceMap:
    topics = {
        name: own.label for name, own in streams.items() if own.kind is Kind.NUMBERS and "." not in name
    }
    commands = [name for name, kind in topics.items() if kind in COMMAND_TYPES and COMMANDING.search(name)]
    states = [name for name, kind in topics.items() if kind == JOINT_STATE and name not in commands]
    cameras = [name for name, own in streams.items() if own.kind is Kind.PICTURES and own.dtype != "float32"]
    cameras = [name for name in cameras if name.rpartition("/")[0] not in cameras]
    words = ([word for word in name[1:].split("/") if not PLAIN_WORDS.fullmatch(word)] for name in cameras)
    names = distinct(CAMERA + ("_".join(own) or "camera") for own in words)
    return SourceMap(
        columns={STATE: states if len(states) == 1 else [], ACTION: commands if len(commands) == 1 else []},
        cameras=dict(zip(names, cameras, strict=True)),
    )


def episode(reading: Reading, recording: Recording, row: EpisodeRow, task_index: int) -> Episode:
    fields = dict(row.fields)
    messages = _messages(reading.root, recording.files, [])
    columns, picks, found = aligned(reading, recording, messages, cut_off=fields.pop("cut_off", ""))
    scratch = reading.scratch / f"{row.index}.msgpack"
    scratch.write_bytes(pack(columns | picks))
    return BagEpisode(
        reading.root,
        reading.info,
        replace(row, fields=fields | found),
        recording.files,
        task_index,
        scratch,
        {camera: reading.cameras[camera] for camera in picks},
        reading.color_order == "bgr",
    )


@dataclass(frozen=True, eq=False)
class BagEpisode(ForeignEpisode):
    scratch: Path
    """It has each column, and for each camera the message that each frame shows."""
    topics: dict[str, str]
    is_bgr: bool

    def mapped_columns(self) -> dict[str, Array]:
        stored = unpack(self.scratch.read_bytes())
        return {name: column for name, column in stored.items() if name not in self.topics}

    def cameras(self) -> dict[str, Track]:
        picks = unpack(self.scratch.read_bytes())
        return {
            camera: TopicTrack(self.file, self, topic, picks[camera]) for camera, topic in self.topics.items()
        }


@dataclass
class TopicTrack(Track):
    file: str
    episode: BagEpisode
    topic: str
    picks: Array

    def frames(self) -> Iterator[Array]:
        return self._pictures(range(len(self.picks)))

    def frame(self, index: int) -> Array:
        return next(self._pictures([index]))

    def sample(self, among: Sequence[int], count: int, also: Iterable[int] = ()) -> dict[int, Array]:
        """In one pass over the bag."""
        wanted = sorted({*(among[int(at)] for at in np.linspace(0, len(among) - 1, count)), *also})
        return dict(zip(wanted, self._pictures(wanted), strict=True))

    def _pictures(self, frames: Iterable[int]) -> Iterator[Array]:
        messages = enumerate(_messages(self.episode.root, self.episode.own_files, [], self.topic))
        shown = None
        for frame in frames:
            if shown is None or shown[0] != self.picks[frame]:
                message = next((each for number, each in messages if number == self.picks[frame]), None)
                shown = self.picks[frame], self._picture(message, f"{self.topic}: frame {frame}")
            yield shown[1]

    def _picture(self, message: Message | None, subject: str) -> Array:
        if message is None or (value := ros_messages.parsed(message)) is None:
            raise DatasetError(f"{subject} is gone from the bag, which has changed")
        picture = ros_messages.picture(message.topic.kind, value, subject)
        return np.ascontiguousarray(picture[..., ::-1]) if self.episode.is_bgr else picture


def _messages(
    root: Path, files: Iterable[str], cuts: list[str], only: str | None = None
) -> Iterator[Message]:
    """What can be read of each file. `cuts` gets the reason why a file ended early."""
    for file in files:
        try:
            yield from read_messages(root / file, only)
        except TruncatedFile as error:
            cuts.append(error.cause)


def _stream(message: Message) -> Stream:
    kind, value = message.topic.kind, ros_messages.parsed(message)
    if value is None:
        return Stream(Kind.OTHER, label=f"{kind or message.topic.encoding}, which cannot be decoded")
    if kind in (IMAGE, COMPRESSED_IMAGE):
        if form := ros_messages.picture_form(kind, value):
            return Stream(Kind.PICTURES, *form, label=f"{form[1][1]} x {form[1][0]} {kind}")
        return Stream(Kind.OTHER, label=f"{kind} in {value.encoding if kind == IMAGE else value.format}")
    names, _ = ros_messages.vectors(kind, value).get("", ((), []))
    return _of_numbers(names, kind) if names else Stream(Kind.OTHER, label=kind)


def _of_numbers(names: tuple[str, ...], kind: str, samples: int = 0) -> Stream:
    return Stream(Kind.NUMBERS, "float64", (len(names),), names, frozenset(names), kind, samples=samples)


def _stated_count(root: Path, files: tuple[str, ...]) -> int:
    """Of messages, if a `metadata.yaml` describes these files. It tells when a file of the bag is lost."""
    with suppress(OSError, YAMLError, LookupError, TypeError, ValueError):
        text = (root / files[0]).with_name(METADATA).read_bytes()
        stated: Any = YAML(typ="safe").load(text)["rosbag2_bagfile_information"]
        described = [PurePosixPath(each).name for each in stated["relative_file_paths"]]
        if PurePosixPath(files[0]).name in described:
            return int(stated["message_count"])
    return 0
