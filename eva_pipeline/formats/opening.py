"""Opens a dataset with the reader of its format."""

from pathlib import Path

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.formats.registry import FORMATS, load_format
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding, FindingError
from eva_pipeline.model.info import Info
from eva_pipeline.model.source import Source


def open_source(root: Path) -> Source:
    """`codebase_version` alone decides the format."""
    info = Info.read(root)
    version = info.fields.get("codebase_version")
    for name, entry in FORMATS.items():
        if version in entry.versions:
            return load_format(name).open_source(root, info)
    known = ", ".join(version for entry in FORMATS.values() for version in entry.versions)
    detail = f"codebase_version is {version!r}, not one of {known}"
    raise FindingError(Finding(Code.UNKNOWN_VERSION, layout.INFO, detail), root)


def refuse_a_pair(root: Path) -> None:
    if not (root / layout.INFO).exists() and (root / "accepted").is_dir():
        raise DatasetError(f"{root} holds two datasets. Open its accepted or rejected folder.")
