"""How to export and import. It imports nothing heavy, since the command line's help needs it."""

from dataclasses import dataclass, replace
from enum import StrEnum


class Compression(StrEnum):
    """Of the pictures inside an episode's file. Only JPEG loses anything, and only some formats have it."""

    DEFAULT = "default"
    NONE = "none"
    JPEG = "jpeg"


@dataclass(frozen=True)
class ExportOptions:
    deep: bool = False
    skip_broken: bool = False
    compression: Compression = Compression.DEFAULT
    retime: bool = False
    repair: bool = False
    strict: bool = False
    require_review: bool = False
    state: str | None = None
    action: str | None = None
    """The columns that hold these, for a format that has a place for them. None leaves it to their names."""

    def with_requirements(self, settings: "ExportOptions") -> "ExportOptions":
        """What the settings require cannot be switched off."""
        return replace(
            self,
            strict=self.strict or settings.strict,
            require_review=self.require_review or settings.require_review,
        )


@dataclass(frozen=True)
class Limits:
    """Of the recorder's checks, which a bag gets too."""

    min_frames: int = 10
    skew_tolerance_sec: float | None = None
