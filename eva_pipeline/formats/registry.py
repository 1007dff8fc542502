"""The list of formats, and the only place that names one. Their modules load on first use."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, cast

from eva_pipeline.base.errors import SettingsError, needing_extra

if TYPE_CHECKING:
    from eva_pipeline.formats.foreign.recording import Layout
    from eva_pipeline.model.format import Appender, Format


@dataclass(frozen=True)
class FormatSpec:
    module: str
    short_name: str
    """Its name in Dagster's asset keys."""
    versions: tuple[str, ...]
    """The values of `codebase_version` that it reads."""
    extra: str = ""
    """The extra that installs what it needs."""


FORMATS = {
    "lerobot_v21": FormatSpec(".lerobot_v21", "v21", ("v2.0", "v2.1")),
    "lerobot_v3": FormatSpec(".lerobot_v3", "v3", ("v3.0",)),
    "hdf5": FormatSpec(".hdf5", "hdf5", ("hdf5",)),
    "mcap": FormatSpec(".mcap", "mcap", ("mcap",)),
    "aloha": FormatSpec(".aloha", "aloha", ("aloha",)),
    "foxglove": FormatSpec(".foxglove", "foxglove", ("foxglove",), extra="foxglove"),
    "rlds": FormatSpec(".rlds", "rlds", ("rlds",), extra="rlds"),
}
ALL = ("lerobot_v21", "lerobot_v3", "hdf5", "mcap")
"""What `all` stands for."""
RAW_VERSIONS = ("v2.1", "v3.0")
"""These are reviewed and exported where they lie. Any other is imported first."""
IMPORT_FORMAT = "lerobot_v21"


@dataclass(frozen=True)
class LayoutSpec:
    """Of other programs' recordings, which are only read."""

    module: str
    title: str
    suffixes: tuple[str, ...]
    extra: str = ""


BAG_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag", ".bag.active")
LAYOUTS = {
    "hdf5": LayoutSpec(".foreign.hdf5", "HDF5 files", (".hdf5", ".h5")),
    "ros": LayoutSpec(".foreign.ros", "ROS bags", BAG_SUFFIXES, extra="ros"),
}


def is_lerobot(name: str) -> bool:
    return bool(set(FORMATS[name].versions) & set(RAW_VERSIONS))


def format_name(text: str) -> str:
    """The format that a user means by its name or its short name."""
    for name, entry in FORMATS.items():
        if text.strip().lower() in (name, entry.short_name):
            return name
    raise SettingsError(f"{text!r} is not a format. The formats are {', '.join(FORMATS)}.")


def format_names(texts: Iterable[str]) -> list[str]:
    """The same for several, each once, where one may be `all`."""
    groups = (ALL if text.strip().lower() == "all" else [format_name(text)] for text in texts)
    return list(dict.fromkeys(name for group in groups for name in group))


def load_format(name: str) -> "Format":
    entry = FORMATS[format_name(name)]
    with needing_extra(entry.extra, f"The format {name}"):
        return cast("Format", import_module(entry.module, __package__))


def load_appender() -> "Appender":
    return cast("Appender", import_module(f"{FORMATS[IMPORT_FORMAT].module}.appending", __package__))


def layout_of(file: str) -> str | None:
    return next((name for name, entry in LAYOUTS.items() if file.lower().endswith(entry.suffixes)), None)


def load_layout(name: str) -> "Layout":
    entry = LAYOUTS[name]
    with needing_extra(entry.extra, f"Reading {entry.title}"):
        return cast("Layout", import_module(entry.module, __package__))


def require_format_for_jpeg(names: Collection[str]) -> None:
    if not {"aloha", "rlds"}.intersection(names):
        raise SettingsError(
            f"Only aloha and rlds have JPEGs, and {', '.join(names)} has none. Choose another compression."
        )
