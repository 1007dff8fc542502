"""MCAP that Foxglove and Rerun show: a file for each episode, with protobuf messages for each frame."""

import json
import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from string import digits
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from foxglove_schemas_protobuf.CompressedVideo_pb2 import CompressedVideo
from foxglove_schemas_protobuf.JointStates_pb2 import JointStates
from foxglove_schemas_protobuf.RawImage_pb2 import RawImage
from google.protobuf.message import DecodeError, Message
from google.protobuf.timestamp_pb2 import Timestamp
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.records import Channel
from mcap.writer import CompressionType, Writer
from mcap_protobuf.decoder import DecoderFactory
from mcap_protobuf.schema import register_schema
from zstandard import ZstdError

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.batch import remembered
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError, FileError
from eva_pipeline.base.tables import Column, to_columns
from eva_pipeline.formats import embedded
from eva_pipeline.formats.lerobot import copied_clip
from eva_pipeline.formats.protobuf_columns import ColumnMessages, ColumnReader
from eva_pipeline.media import elementary
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.encoding import LOSSLESS, Encoding
from eva_pipeline.media.pictures import psnr_db, squared_error
from eva_pipeline.model import layout, roles
from eva_pipeline.model.format import Fidelity, Job
from eva_pipeline.model.info import NUMBERING, Info
from eva_pipeline.model.options import Compression, ExportOptions
from eva_pipeline.model.plan import Copying, PlannedDataset, PlannedEpisode
from eva_pipeline.model.track import StreamTrack, Track

DATA_PATH = layout.EPISODE_STEM + ".mcap"
CAMERAS, FRAME, JOINTS = "/cameras/", "/frame", "/joint_states"
ROW = "episode"
FORMAT_NAMES = {"h264": "h264", "hevc": "h265", "av1": "av1", "vp9": "vp9"}
# Millimetres, and metres.
DEPTH_ENCODINGS = {"uint16": "16UC1", "float32": "32FC1"}
# Earlier releases wrote 32SC1, which Foxglove does not know.
DEPTH_DTYPES = {"16UC1": "uint16", "32FC1": "float32", "32SC1": "int32"}
ENCODED_PSNR_DB = 32
# A viewer seeks from the keyframe before, and cannot play B-frames.
PLAYABLE = Encoding("libx264", "yuv420p", {"crf": "20", "preset": "veryfast", "g": "30", "bf": "0"})
ENCODED_SHRINKING = 10


@dataclass(frozen=True)
class Topic:
    name: str
    message_class: type[Message]
    metadata: dict[str, str]
    payloads: Iterable[bytes]


def fidelity(info: Info, options: ExportOptions) -> Fidelity:
    return Fidelity(
        Copying(codecs=elementary.CODECS, reordering=False, rotation=False), least_psnr_db=ENCODED_PSNR_DB
    )


def jobs(plan: PlannedDataset, options: ExportOptions) -> list[Job]:
    state = options.state or roles.state_column(plan.info)
    return embedded.episode_jobs(
        DATA_PATH,
        partial(_write_episode, state),
        plan,
        options.compression,
        decisive=[state, options.repair],
        frame_bytes=_frame_bytes,
    )


def _frame_bytes(episode: PlannedEpisode, camera: str, compression: Compression) -> int:
    if video := episode.packets(camera):
        return video.size_bytes // episode.length
    return embedded.stored_frame_bytes(episode, camera, compression) // ENCODED_SHRINKING


def _time_ns(frame: int, fps: float) -> int:
    return round(frame * 1e9 / fps)


def _stamp(frame: int, fps: float) -> Timestamp:
    seconds, nanos = divmod(_time_ns(frame, fps), 10**9)
    return Timestamp(seconds=seconds, nanos=nanos)


def _write_episode(
    state: str | None, episode: PlannedEpisode, compression: Compression, earlier: Path | None, target: Path
) -> None:
    columns = to_columns(episode.table(), without=episode.image_keys)
    with TemporaryDirectory(dir=target.parent) as folder, target.open("wb") as file:
        with ThreadPoolExecutor(len(episode.cameras) or 1) as threads:
            camera = partial(_carried, earlier) if earlier else partial(_camera, episode, Path(folder))
            topics = list(threads.map(camera, episode.cameras))
        topics += [*_signals(columns, episode.info), *_joints(columns, state, episode.info)]
        is_plain = compression is Compression.NONE
        writer = Writer(file, compression=CompressionType.NONE if is_plain else CompressionType.ZSTD)
        writer.start(library="eva-pipeline")
        writer.add_metadata(
            ROW, {name: json.dumps(value) for name, value in embedded.metadata(episode).items()}
        )
        kinds = dict.fromkeys(topic.message_class for topic in topics)
        schemas = {kind: register_schema(writer, kind) for kind in kinds}
        channels = [
            writer.register_channel(topic.name, "protobuf", schemas[topic.message_class], topic.metadata)
            for topic in topics
        ]
        for frame, payloads in enumerate(zip(*(topic.payloads for topic in topics), strict=True)):
            time = _time_ns(frame, episode.info.fps)
            for channel, payload in zip(channels, payloads, strict=True):
                writer.add_message(channel, time, payload, time, frame)
        writer.finish()  # type: ignore[no-untyped-call]


def _camera(episode: PlannedEpisode, folder: Path, camera: str) -> Topic:
    name, fps = roles.short_names(episode.info.cameras)[camera], episode.info.fps
    if (clip := copied_clip(episode, camera)) is None:
        if (first := next(episode.frames(camera))).shape[2] == 1:
            maps = (_depth_map(name, _stamp(n, fps), each) for n, each in enumerate(episode.frames(camera)))
            return Topic(CAMERAS + name, RawImage, {"camera": camera, "dtype": first.dtype.name}, maps)
        clip = _encoded(episode, camera, first, folder / f"{episode.cameras.index(camera)}.mp4")
    codec = clip.codec()
    messages = (
        CompressedVideo(timestamp=_stamp(n, fps), frame_id=name, data=data, format=FORMAT_NAMES[codec.name])
        for n, data in enumerate(elementary.self_contained(clip))
    )
    metadata = {"camera": camera, "codec": codec.name, "colour": json.dumps(list(map(int, codec.colour)))}
    return Topic(CAMERAS + name, CompressedVideo, metadata, (each.SerializeToString() for each in messages))


def _encoded(episode: PlannedEpisode, camera: str, first: Array, target: Path) -> Clip:
    """Without loss, if that is what it takes to stay close to every frame."""
    is_odd = first.shape[0] % 2 or first.shape[1] % 2
    encoding = replace(PLAYABLE, pix_fmt="yuv444p") if is_odd else PLAYABLE
    encoding.write(target, episode.frames(camera), episode.info.frame_rate)
    if psnr_db(max(map(squared_error, episode.frames(camera), Clip(target).frames()))) < ENCODED_PSNR_DB:
        LOSSLESS.write(target, episode.frames(camera), episode.info.frame_rate)
    return Clip(target)


def _depth_map(name: str, stamp: Timestamp, picture: Array) -> bytes:
    if picture.dtype.kind in "iu" and 0 <= picture.min() <= picture.max() < 2**16:
        picture = picture.astype(np.uint16, copy=False)
    if picture.dtype.name not in DEPTH_ENCODINGS:
        raise DatasetError(f"{name}: Foxglove has no depth maps of {picture.dtype.name} past 65,535 mm")
    return RawImage(
        timestamp=stamp,
        frame_id=name,
        height=picture.shape[0],
        width=picture.shape[1],
        encoding=DEPTH_ENCODINGS[picture.dtype.name],
        step=picture[0].nbytes,
        data=picture.astype(picture.dtype.name, copy=False).tobytes(),
    ).SerializeToString()


def _carried(earlier: Path, camera: str) -> Topic:
    channel = _camera_channels(earlier)[camera]
    kind = CompressedVideo if "codec" in channel.metadata else RawImage
    return Topic(channel.topic, kind, channel.metadata, _payloads(earlier, channel.topic))


def _signals(columns: dict[str, Column], info: Info) -> Iterator[Topic]:
    """A dot would have to be quoted in every plot, so `observation.state` is `/observation/state`."""
    groups = [{name: columns[name] for name in NUMBERING if name in columns}]
    groups += [{name: column} for name, column in columns.items() if name not in NUMBERING]
    paths = ("/".join(re.findall(r"[A-Za-z0-9_]+", name)) or "column" for own in groups[1:] for name in own)
    taken = [*(CAMERAS + name for name in roles.short_names(info.cameras).values()), JOINTS]
    topics = roles.distinct([*taken, FRAME, *(f"/{path}" for path in paths)])[len(taken) :]
    kinds = roles.distinct(re.sub(r"[/_]", "", topic.title()).lstrip(digits) or "Column" for topic in topics)
    for topic, kind, own in zip(topics, kinds, groups, strict=True):
        messages = ColumnMessages(kind, own, info.features)
        yield Topic(topic, messages.message_class, {"columns": messages.description}, messages)


def _joints(columns: dict[str, Column], state: str | None, info: Info) -> Iterator[Topic]:
    """The state once more, in the form that moves a robot's model."""
    positions = columns.get(state or "")
    if state is None or not isinstance(positions, np.ndarray) or positions.dtype.kind != "f":
        return
    others = {"velocity": roles.VELOCITY, "effort": roles.EFFORT}
    sources = {"position": state}
    for field, pattern in others.items():
        name = roles.companion(info, state, pattern) or ""
        if isinstance(column := columns.get(name), np.ndarray) and column.shape == positions.shape:
            sources[field] = name
    yield Topic(JOINTS, JointStates, sources, _joint_states(columns, sources, info))


def _joint_states(columns: dict[str, Column], sources: dict[str, str], info: Info) -> Iterator[bytes]:
    arrays = [np.reshape(columns[name], (len(columns[name]), -1)) for name in sources.values()]
    names = roles.channel_names(info.features.get(sources["position"], {})) or []
    if len(names) != arrays[0].shape[1]:
        names = [f"joint_{number}" for number in range(arrays[0].shape[1])]
    for frame, joints in enumerate(np.stack(arrays, axis=2)):
        message = JointStates(timestamp=_stamp(frame, info.fps))
        for name, values in zip(names, joints.tolist(), strict=True):
            message.joints.add(name=name, **dict(zip(sources, values, strict=True)))
        yield message.SerializeToString()


@contextmanager
def _open(path: Path) -> Iterator[SeekingReader]:
    try:
        with path.open("rb") as file:
            yield SeekingReader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
    except (McapError, DecodeError, ZstdError, OSError, LookupError, ValueError, struct.error) as error:
        raise FileError(path, f"not a readable MCAP episode ({error})") from error


def _channels(path: Path) -> list[Channel]:
    with _open(path) as reader:
        summary = reader.get_summary()
        return list(summary.channels.values()) if summary else []


def _camera_channels(path: Path) -> dict[str, Channel]:
    return {each.metadata["camera"]: each for each in _channels(path) if "camera" in each.metadata}


def _payloads(path: Path, topic: str, **when: Any) -> Iterator[bytes]:
    with _open(path) as reader:
        yield from (message.data for _, _, message in reader.iter_messages([topic], **when))


@dataclass
class CameraTopic(Track):
    file: str
    path: Path
    channel: Channel
    fps: float


class VideoTopic(CameraTopic, StreamTrack):
    @property
    def codec(self) -> str:
        return self.channel.metadata["codec"]

    def packets(self, **when: Any) -> Iterator[bytes]:
        for payload in _payloads(self.path, self.channel.topic, **when):
            yield CompressedVideo.FromString(payload).data

    def frames(self) -> Iterator[Array]:
        return self._decoded(self.packets())

    def frame(self, index: int) -> Array:
        run = []
        for packet in self.packets(ending_at=_time_ns(index, self.fps), reverse=True):
            run.append(packet)
            if elementary.is_keyframe(self.codec, packet):
                break
        for picture in islice(self._decoded(reversed(run)), max(0, len(run) - 1), None):
            return picture
        raise FileError(self.path, f"frame {index} of {self.channel.topic} does not decode")

    def _decoded(self, packets: Iterable[bytes]) -> Iterator[Array]:
        return elementary.decode(self.codec, json.loads(self.channel.metadata["colour"]), packets)


class DepthTopic(CameraTopic):
    def frames(self, start: int = 0) -> Iterator[Array]:
        for payload in _payloads(self.path, self.channel.topic, starting_at=_time_ns(start, self.fps)):
            image = RawImage.FromString(payload)
            shape = (image.height, image.width, 1)
            values = np.frombuffer(image.data, DEPTH_DTYPES[image.encoding]).reshape(shape)
            yield values.astype(self.channel.metadata.get("dtype", values.dtype), copy=False)

    def frame(self, index: int) -> Array:
        for picture in self.frames(index):
            return picture
        raise FileError(self.path, f"{self.channel.topic} has no frame {index}")


class FoxgloveEpisode(embedded.EmbeddedEpisode):
    def columns(self) -> dict[str, Column]:
        return dict(remembered(("foxglove", self.root), self._read_columns, version=self))

    def metadata(self) -> Row:
        with _open(self.root / self.file) as reader:
            stated = (record.metadata for record in reader.iter_metadata() if record.name == ROW)
            return {name: json.loads(text) for name, text in next(stated, {}).items()}

    def cameras(self) -> dict[str, Track]:
        path = self.root / self.file
        return {
            camera: (VideoTopic if "codec" in channel.metadata else DepthTopic)(
                self.file, path, channel, self.info.fps
            )
            for camera, channel in _camera_channels(path).items()
        }

    def structure_faults(self, length: int) -> Iterator[str]:
        path, counts = self.root / self.file, Counter[str]()
        channels = _channels(path)
        sources = next((each.metadata for each in channels if each.topic == JOINTS), None)
        joints = _joint_states(self.columns(), sources, self.info) if sources else iter(())
        with _open(path) as reader:
            for _, channel, message in reader.iter_messages():
                frame, topic = counts[channel.topic], channel.topic
                counts[topic] += 1
                if (message.sequence, message.log_time) != (frame, _time_ns(frame, self.info.fps)):
                    fault = "is not at its frame's time"
                elif topic == JOINTS and message.data != next(joints, None):
                    fault = "is not the state's"
                elif codec := channel.metadata.get("codec"):
                    fault = _video_fault(CompressedVideo.FromString(message.data), codec, frame)
                else:
                    continue
                if fault:
                    yield f"message {frame} of {topic} {fault}"
                    return
        for channel in channels:
            if counts[channel.topic] != length:
                yield f"{channel.topic} has {counts[channel.topic]} messages, not {length}"

    def _read_columns(self) -> dict[str, Column]:
        channels = (each for each in _channels(self.root / self.file) if "columns" in each.metadata)
        with _open(self.root / self.file) as reader:
            readers = {channel.topic: ColumnReader(channel.metadata["columns"]) for channel in channels}
            for _, channel, _, message in reader.iter_decoded_messages(list(readers)):
                readers[channel.topic].add(message)
            columns = {name: column for own in readers.values() for name, column in own.columns().items()}
        return {name: columns[name] for name in self.info.features if name in columns} | columns


def _video_fault(video: CompressedVideo, codec: str, frame: int) -> str:
    if video.format != FORMAT_NAMES[codec]:
        return f"says that it is {video.format}"
    if not elementary.is_keyframe(codec, video.data):
        return "is no keyframe" if frame == 0 else ""
    return "" if elementary.has_parameters(codec, video.data) else "is a keyframe without its parameters"


finalize = partial(embedded.finalize, "foxglove", data_path=DATA_PATH)
open_source = partial(embedded.open_source, FoxgloveEpisode)
