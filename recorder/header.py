"""`take.json`: all that is needed to finish a take, even after the settings have changed."""

from datetime import datetime
from functools import cached_property
from typing import ClassVar

from eva_pipeline.base.documents import Row
from eva_pipeline.base.sealed import Sealed
from eva_pipeline.model import layout, modality
from eva_pipeline.model.alignment import usual_skew_tolerance_sec
from eva_pipeline.model.info import Info
from eva_pipeline.model.properties import Value
from eva_pipeline.model.roles import channel_names
from eva_pipeline.settings.robot import FIXED_COLUMNS, Robot
from eva_pipeline.settings.storage import Video
from recorder.streams import Stream, next_frame_columns, vector_streams

HEADER = "take.json"
COLOR_ORDER = "source_color_order"
ACTION_SOURCE = "action_source"
FIXED_TYPES = {"timestamp": "float32", "capture_time": "float64"}


def video_key(camera: str) -> str:
    return f"observation.images.{camera}"


class Header(Sealed):
    FORMAT_VERSION: ClassVar[int] = 2
    format_version: int = 2
    """Version 1 has no `action_source`."""
    id: str
    dataset: str
    task: str
    started_at: datetime
    fps: float
    robot: Robot
    video: Video
    shapes: dict[str, tuple[int, int, int]]
    """Each camera's pictures, as they were at START."""
    properties: dict[str, Value] = {}

    @cached_property
    def streams(self) -> list[Stream]:
        return vector_streams(self.robot)

    @property
    def columns(self) -> list[str]:
        sent = dict.fromkeys(stream.column for stream in self.streams)
        return [*sent, *next_frame_columns(self.robot)]

    @property
    def provenance(self) -> Row:
        """What `info.json` says of how its episodes were made."""
        return {COLOR_ORDER: self.robot.color_order, ACTION_SOURCE: self.robot.action_source}

    @property
    def skew_tolerance_sec(self) -> float:
        return self.robot.skew_tolerance_sec or usual_skew_tolerance_sec(self.fps)

    @cached_property
    def info(self) -> Info:
        """Of a dataset that holds takes like this one."""
        fps = int(self.fps) if self.fps.is_integer() else self.fps
        features: dict[str, Row] = {}
        for column in self.columns:
            source = next_frame_columns(self.robot).get(column, column)
            names = [name for stream in self.streams if stream.column == source for name in stream.channels]
            features[column] = {"dtype": "float32", "shape": [len(names)], "names": names}
        for camera, shape in self.shapes.items():
            features[video_key(camera)] = self.video.encoding.feature(shape, fps)
        for column in FIXED_COLUMNS:
            features[column] = {"dtype": FIXED_TYPES.get(column, "int64"), "shape": [1], "names": None}
        return Info(
            {
                "codebase_version": "v2.1",
                "robot_type": self.robot.robot_type,
                "fps": fps,
                "chunks_size": layout.DEFAULT_CHUNKS_SIZE,
                "data_path": layout.V2_DATA_PATH,
                "video_path": layout.V2_VIDEO_PATH if self.shapes else None,
                "features": features,
            }
            | self.provenance
        )

    @property
    def modality(self) -> Row:
        """For GR00T, each group and its grippers."""
        parts = [
            modality.gripper_of(name) if position in group.gripper_positions else name
            for name, group in self.robot.groups.items()
            for position in range(group.size)
        ]
        columns = self.robot.columns
        return modality.describe(
            self.info, {"state": (columns.state, parts), "action": (columns.action, parts)}
        )

    def differences(self, existing: Info) -> list[str]:
        """Why this take cannot join a dataset."""
        found = [f"it has {existing.fps} fps, not {self.info.fps}"] if existing.fps != self.info.fps else []
        if (source := existing.fields.get(ACTION_SOURCE, "robot")) != self.robot.action_source:
            found.append(f'its action_source is "{source}", not "{self.robot.action_source}"')
        ours, theirs = self.info.features, existing.features
        found += [f"it has no {name}" for name in ours if name not in theirs]
        found += [f"it also has {name}" for name in theirs if name not in ours]
        for name in (name for name in ours if name in theirs):
            shape = theirs[name].get("shape")
            names = channel_names(theirs[name]) if name in self.columns else None
            if shape != ours[name]["shape"]:
                found.append(f"its {name} has the shape {shape}, not {ours[name]['shape']}")
            elif names is not None and names != ours[name]["names"]:
                found.append(f"its {name} holds {', '.join(names)}, in that order")
            elif (name in existing.video_keys) != (name in self.info.video_keys):
                found.append(f"its {name} is {theirs[name]['dtype']}, not {ours[name]['dtype']}")
        return found
