"""`mix.toml`: a dataset that is defined by other datasets, and holds no data of its own."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator

from eva_pipeline.base.documents import Row
from eva_pipeline.model import hub, layout
from eva_pipeline.model.info import FIELD_KINDS, FieldKind
from eva_pipeline.settings.loading import read_toml
from eva_pipeline.settings.section import Section
from eva_pipeline.settings.storage import Video

MAX_SIDE = 8192


Number = Annotated[float, Field(strict=True)]


class Convert(Section):
    """One `[[convert]]`: some of a source's channels become `value * scale + offset`."""

    source: str
    columns: list[str] = Field(min_length=1)
    channels: list[str | Annotated[int, Field(ge=0, strict=True)]] = []
    """By name or position. Empty for all."""
    scale: Number = 1
    offset: Number = 0

    @field_validator("scale")
    @classmethod
    def _not_zero(cls, scale: float) -> float:
        if not scale:
            raise ValueError("0 would erase the values")
        return scale


class MixDefinition(Section):
    format_version: Literal[1, 2] = 1
    """They differ only in how the first episodes are drawn for `validation`."""
    sources: list[str] = Field(min_length=1)
    drop: list[str] = []
    size: str | None = None
    fps: float | None = Field(None, gt=0, allow_inf_nan=False, strict=True)
    validation: float = Field(0, ge=0, lt=1, strict=True)
    retime: bool = Field(False, strict=True)
    rename: dict[str, str] = {}
    tasks: dict[str, str] = {}
    video: Video = Field(default_factory=Video)
    where: str | None = None
    robot_type: str | None = None
    alike: list[str] = []
    """Columns or channels that have one unit and one zero in all sources, whatever their ranges suggest."""
    convert: list[Convert] = []
    field_kinds: dict[str, FieldKind] = {}
    columns: list[str] = []
    """Those to add. The user's own settings say whose code makes them."""

    @classmethod
    def read(cls, root: Path) -> Self:
        return read_toml(cls, root / layout.MIX)

    @field_validator("size")
    @classmethod
    def _width_by_height(cls, text: str | None) -> str | None:
        match = re.fullmatch(r"\s*(\d{1,4})\s*[xX\u00d7]\s*(\d{1,4})\s*", text or "")
        if text is not None and not (match and all(0 < int(side) <= MAX_SIDE for side in match.groups())):
            raise ValueError(f'give the width and the height, as in "320x240", each up to {MAX_SIDE}')
        return f"{int(match[1])}x{int(match[2])}" if match else None

    @field_validator("sources", "rename", "tasks")
    @classmethod
    def _no_blank(cls, given: list[str] | dict[str, str]) -> list[str] | dict[str, str]:
        texts = given.values() if isinstance(given, dict) else given
        if any(not text.strip() or "\0" in text for text in texts):
            raise ValueError("one of them is empty")
        return given

    def to_json(self) -> Row:
        """Without unused keys that are newer than an export may be, which would make that stale."""
        newer = ("where", "robot_type", "alike", "convert", "columns", FIELD_KINDS)
        return self.model_dump(exclude={name for name in newer if not getattr(self, name)})

    @property
    def height_and_width(self) -> tuple[int, int] | None:
        width, _, height = (self.size or "").partition("x")
        return (int(height), int(width)) if self.size else None

    def source_roots(self, root: Path) -> list[Path]:
        """Paths are from the file's real place, so that a link to a mix finds the same sources."""
        return [
            hub.locate(source, refresh=False)
            if hub.is_address(source)
            else Path(os.path.normpath(root.resolve() / Path(source).expanduser()))
            for source in self.sources
        ]
