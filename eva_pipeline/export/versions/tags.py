"""A tag keeps a version's files under a name, in `export/versions/<tag>/<format>/`."""

import re
from contextlib import suppress
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.documents import read_json
from eva_pipeline.base.errors import DatasetError, ExportError, SettingsError
from eva_pipeline.catalog.versions.log import VersionLog
from eva_pipeline.export.pair import Pair, tags_root
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model import layout
from eva_pipeline.model.locks import Lock
from eva_pipeline.model.row import Subset

NAME = re.compile(r"\w([\w.-]*\w)?")
MAX_NAME_BYTES = 64


def checked_tag(name: str) -> str:
    if not NAME.fullmatch(name) or len(name.encode()) > MAX_NAME_BYTES:
        raise SettingsError(
            f"{name!r} cannot name a tag: give up to {MAX_NAME_BYTES} bytes of letters, digits and _, "
            "with . or - between them."
        )
    return name


def tags_lock(raw: Path) -> Lock:
    """Held to make or remove any, so that two formats of one tag cannot be of different versions."""
    return Lock(layout.export_root(raw) / ".versions.lock")


def tagged_pairs(raw: Path, tag: str) -> list[Pair]:
    pairs = (Pair(raw, name, checked_tag(tag)) for name in FORMATS)
    return [pair for pair in pairs if pair.path.exists() or pair.previous.exists()]


def tags_of(raw: Path) -> dict[str, str]:
    """Each tag's version."""
    names = sorted(folder.name for folder in tags_root(raw).glob("*") if NAME.fullmatch(folder.name))
    return {name: version for name in names if (version := tagged_version(raw, name))}


def tagged_version(raw: Path, tag: str) -> str | None:
    for pair in tagged_pairs(raw, tag):
        with suppress(DatasetError):  # The marker is far quicker to read than the record.
            return str(read_json(pair.path / Subset.ACCEPTED / layout.MARKER)["version"])
        if record := pair.record():
            return record.version_id
    return None


def resolve(log: VersionLog, text: str) -> str:
    """The version that a user means by a tag, an id, or the start of one."""
    return tags_of(log.raw).get(text) or log.resolve(text)


def require_free(raw: Path, tag: str, version: str) -> None:
    if tagged_pairs(raw, tag) and (tagged := tagged_version(raw, tag)) != version:
        raise ExportError(
            f"The tag {tag} is of the version {tagged or 'that its damaged files named'}, not of {version}, "
            f"and a tag is never moved.\n"
            f"Give another name, or remove it with: eva-pipeline versions RAW --remove-tag {tag}"
        )


def remove_tag(raw: Path, tag: str) -> None:
    """Its version stays, and can be rebuilt."""
    if not tagged_pairs(raw, tag):
        known = f"It has:\n{wording.listing(tags)}" if (tags := tags_of(raw)) else "It has none."
        raise ExportError(f"{layout.dataset_name(raw)} has no tag {tag}. {known}")
    with tags_lock(raw).held():
        for pair in tagged_pairs(raw, tag):
            with pair.disk_errors(), pair.held():
                pair.remove()
                pair.lock.path.unlink()
        for folder in (tags_root(raw) / tag / "reports", tags_root(raw) / tag):
            with suppress(OSError):  # What is left in it is not ours.
                folder.rmdir()
