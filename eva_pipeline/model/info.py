"""`meta/info.json`, parsed."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Self

from eva_pipeline.base.documents import Row, read_json, whole_number
from eva_pipeline.base.errors import FileError
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.media.depth import Quantizer
from eva_pipeline.model import layout
from eva_pipeline.model.depth import quantizer_of

MIN_FPS, MAX_FPS = 0.01, 10_000
INDEX_COLUMNS = ("episode_index", "index", "task_index")
NUMBERING = ("timestamp", "frame_index", "episode_index", "index", "task_index")
TOTALS = ("total_episodes", "total_frames", "total_tasks", "total_videos", "total_chunks", "splits")


FIELD_KINDS = "field_kinds"


class FieldKind(StrEnum):
    """What a user can declare a column, a field or a file to be."""

    FRAME = "frame"
    TIME = "time"
    EPISODE = "episode"
    SPANS = "spans"
    INCLUSIVE_SPANS = "inclusive_spans"
    CONSTANT = "constant"


@dataclass(frozen=True)
class Info:
    fields: Row
    """The whole document, so that fields unknown to us are carried along."""

    @classmethod
    def read(cls, root: Path) -> Self:
        path = root / layout.INFO
        fields = read_json(path)
        fps, features = fields.get("fps"), fields.get("features")
        if isinstance(fps, bool) or not isinstance(fps, int | float) or not MIN_FPS <= fps <= MAX_FPS:
            raise FileError(path, f"fps must be a number from {MIN_FPS} to {MAX_FPS}, not {fps!r}.")
        if not isinstance(features, dict):
            raise FileError(path, "features must map each column and camera to its description.")
        for name, feature in features.items():
            if not isinstance(feature, dict) or not isinstance(feature.get("dtype"), str):
                raise FileError(path, f"the feature {name!r} has no dtype.")
            if not all(isinstance(feature.get(key) or {}, dict) for key in ("info", "video_info")):
                raise FileError(path, f"the info of {name!r} must be a JSON object.")
            if (quantizer := quantizer_of(name, feature)) and not quantizer.is_valid:
                raise FileError(path, f"the depth_min, depth_max and shift of {name!r} give no distances.")
        if not whole_number(fields.get("chunks_size", layout.DEFAULT_CHUNKS_SIZE)):
            raise FileError(path, "chunks_size must be a whole number from 1 up.")
        kinds = fields.get(FIELD_KINDS, {})
        if not isinstance(kinds, dict) or not all(kind in list(FieldKind) for kind in kinds.values()):
            raise FileError(path, f"{FIELD_KINDS} must give each name one of {', '.join(FieldKind)}.")
        return cls(fields)

    @property
    def fps(self) -> int | float:
        fps: float = self.fields["fps"]
        return int(fps) if fps == int(fps) else fps

    @cached_property
    def frame_rate(self) -> Fraction:
        """`fps` as video needs it: 29.97 is 2997/100, and 29.97002997 is 30000/1001."""
        return Fraction(self.fps).limit_denominator(10_000)

    @property
    def chunks_size(self) -> int:
        return int(self.fields.get("chunks_size", layout.DEFAULT_CHUNKS_SIZE))

    @property
    def features(self) -> dict[str, Row]:
        features: dict[str, Row] = self.fields["features"]
        return features

    @property
    def field_kinds(self) -> dict[str, str]:
        kinds: dict[str, str] = self.fields.get(FIELD_KINDS, {})
        return kinds

    @cached_property
    def digest(self) -> str:
        """Of all that it says about the episodes' content, in its order. Exports' records keep it."""
        return value_sha256([self.fps, json.dumps(self.features), self.field_kinds])

    def declared_as(self, *kinds: FieldKind) -> list[str]:
        return [name for name, kind in self.field_kinds.items() if kind in kinds]

    @cached_property
    def video_keys(self) -> list[str]:
        return [name for name, feature in self.features.items() if feature["dtype"] == "video"]

    @cached_property
    def image_keys(self) -> list[str]:
        """The cameras whose pictures are inside the episode's own file."""
        return [name for name, feature in self.features.items() if feature["dtype"] == "image"]

    @cached_property
    def quantizers(self) -> dict[str, Quantizer]:
        """Of the depth videos that hold codes."""
        found = {name: quantizer_of(name, feature) for name, feature in self.features.items()}
        return {name: quantizer for name, quantizer in found.items() if quantizer}

    @property
    def cameras(self) -> list[str]:
        return self.video_keys + self.image_keys

    def with_features(self, features: dict[str, Row]) -> Self:
        return type(self)(self.fields | {"features": features})

    def task_columns(self, columns: Iterable[str]) -> list[str]:
        """Those of the columns that hold task indices: `task_index`, and GR00T's `annotation.*`."""
        return [name for name in columns if name == "task_index" or self.is_annotation(name)]

    def is_annotation(self, name: str) -> bool:
        feature = self.features.get(name, {}) if name.startswith("annotation.") else {}
        return feature.get("shape") == [1] and feature.get("dtype", "").startswith(("int", "uint"))

    @property
    def own_splits(self) -> Row:
        """`splits`, if someone has made more of it than the one that covers everything."""
        splits = self.fields.get("splits")
        return {"splits": splits} if isinstance(splits, dict) and splits.keys() > {"train"} else {}

    def split_ranges(self) -> dict[str, range]:
        """The episodes of each split, if there are several."""
        splits, ranges = self.fields.get("splits"), {}
        for name, text in splits.items() if isinstance(splits, dict) and len(splits) > 1 else ():
            match = re.fullmatch(r"\s*(\d{0,9})\s*:\s*(\d{0,9})\s*", str(text))
            if match is None:
                raise FileError(
                    Path(layout.INFO), f'the split {name!r} is {text!r}, not a range like "0:90".'
                )
            ranges[name] = range(int(match[1] or 0), int(match[2] or 10**9))
        return ranges

    def template(self, name: str) -> str:
        template = self.fields.get(name)
        if not isinstance(template, str) or not template:
            raise FileError(Path(layout.INFO), f"{name} must be a path template, not {template!r}.")
        return template

    def episode_path(self, template: str, episode: int, camera: str = "") -> str:
        return layout.episode_path(template, episode // self.chunks_size, episode, camera)

    def find(self, root: Path, template_name: str, episode: int, camera: str = "") -> str:
        """Where an episode's table or video is, or should be."""
        template = self.template(template_name)
        path = self.episode_path(template, episode, camera)
        if episode < self.chunks_size or os.path.exists(f"{root}/{path}"):  # noqa: PTH110
            return path
        # EVA's recorder never starts a second chunk.
        in_first_chunk = layout.episode_path(template, 0, episode, camera)
        return in_first_chunk if (root / in_first_chunk).exists() else path

    def totals(self, *, episodes: int, frames: int, tasks: int, videos: int) -> Row:
        chunks = -(-episodes // self.chunks_size)
        values = (episodes, frames, tasks, videos, chunks, {"train": f"0:{episodes}"})
        return dict(zip(TOTALS, values, strict=True))
