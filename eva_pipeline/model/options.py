"""How to export and import. It imports nothing heavy, since the command line's help needs it."""

from dataclasses import dataclass, replace
from enum import StrEnum

from eva_pipeline.model.plugins import NO_PLUGINS, Plugins


class Compression(StrEnum):
    """Of the pictures inside an episode's file. Only JPEG loses anything, and only some formats have it."""

    DEFAULT = "default"
    NONE = "none"
    JPEG = "jpeg"
    """With red and blue exchanged, as Mobile ALOHA writes and reads them."""
    JPEG_RGB = "jpeg_rgb"
    """True JPEGs, as openpi's converter reads them."""

    @property
    def is_jpeg(self) -> bool:
        return self in (Compression.JPEG, Compression.JPEG_RGB)


@dataclass(frozen=True)
class ExportOptions:
    deep: bool = False
    skip_broken: bool = False
    compression: Compression = Compression.DEFAULT
    retime: bool | None = None
    """None does it for LeRobot's formats alone."""
    repair: bool = False
    strict: bool | None = None
    """Only False publishes what LeRobot could not load. True also refuses to upload that."""
    require_review: bool = False
    keep_failures: bool = False
    state: str | None = None
    action: str | None = None
    """The columns that hold these. None leaves it to their names."""
    skip_episodes: tuple[int, ...] = ()
    """These may be left out if they are broken."""
    rebuild_list: bool = False
    """Whether a lost list of episodes may be made anew from the tables."""
    columns: tuple[str, ...] = ()
    """Those that the plugins are to add."""
    plugins: Plugins = NO_PLUGINS

    @property
    def shaping(self) -> "ExportOptions":
        """Those that the next export keeps. Permission to lose data or to skip a check is not among them."""
        return replace(self, deep=False, skip_broken=False, strict=None, skip_episodes=(), rebuild_list=False)


@dataclass(frozen=True)
class ExportRequest:
    """What a command, a call or a run asks for. None leaves it open."""

    deep: bool | None = None
    skip_broken: bool | None = None
    compression: Compression | None = None
    retime: bool | None = None
    repair: bool | None = None
    strict: bool | None = None
    require_review: bool | None = None
    state: str | None = None
    action: str | None = None
    keep_failures: bool | None = None
    skip_episodes: tuple[int, ...] = ()
    columns: tuple[str, ...] | None = None

    def options(self, settings: ExportOptions, replaced: ExportOptions | None = None) -> ExportOptions:
        """What is left open is as in the export that is replaced, or else as in the settings."""
        kept = (replaced or settings).shaping
        usual = replace(
            settings,
            compression=kept.compression,
            retime=kept.retime,
            repair=kept.repair,
            require_review=kept.require_review,
            keep_failures=kept.keep_failures,
            state=settings.state or kept.state,
            action=settings.action or kept.action,
            columns=kept.columns,
        )
        chosen = replace(usual, **{name: value for name, value in vars(self).items() if value is not None})
        # What the settings require cannot be switched off.
        return replace(
            chosen,
            strict=settings.strict or chosen.strict,
            require_review=settings.require_review or chosen.require_review,
            columns=tuple(dict.fromkeys(filter(None, [*settings.columns, *chosen.columns]))),
            rebuild_list=bool(self.repair),
        )


@dataclass(frozen=True)
class Limits:
    """Of the recorder's checks, which a bag gets too."""

    min_frames: int = 10
    skew_tolerance_sec: float | None = None
