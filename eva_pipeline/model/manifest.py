"""`meta/SHA256SUMS`: the checksum of every other file of a subset, as `sha256sum -c` reads it."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.fingerprint import file_sha256
from eva_pipeline.base.progress import Progress, silent
from eva_pipeline.model import layout

HASHING_THREADS = min(8, os.cpu_count() or 1)
LINE = re.compile(r"([0-9a-f]{64})  (.+)")


@dataclass
class Audit:
    """How a subset's folder departs from its manifest."""

    listed: dict[str, str] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)

    def within(self, folder: str) -> "Audit":
        """That of a dataset inside the subset. Its own manifest is no file that it lists."""

        def own(files: Iterable[str]) -> list[str]:
            return [file.removeprefix(f"{folder}/") for file in files if file.startswith(f"{folder}/")]

        listed = {
            file: self.listed[f"{folder}/{file}"] for file in own(self.listed) if file != layout.MANIFEST
        }
        return Audit(listed, *map(own, (self.changed, self.missing, self.added, self.links)))

    def faults(self) -> dict[str, str]:
        """The cause for each file at fault."""
        kinds = {
            "changed since it was written": self.changed,
            "removed since the export": self.missing,
            "added since the export": self.added,
            "a symlink or other special file": self.links,
        }
        return {wording.printable(file): cause for cause, files in kinds.items() for file in files}


def write_manifest(root: Path, known: dict[str, str]) -> str:
    """List the subset's files, hashing those not known yet. Returns the manifest's own SHA-256."""
    files, _ = walk(root)
    content = "".join(f"{known.get(file) or file_sha256(root / file)}  {file}\n" for file in files).encode()
    (root / layout.MANIFEST).write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def read_manifest(root: Path, sha256: str) -> dict[str, str]:
    """The manifest, provided that it is the one whose SHA-256 the export recorded."""
    path = root / layout.MANIFEST
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ExportError(f"{path} cannot be read: {error.strerror}.") from error
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ExportError(f"{path} has changed since it was written.")
    return {file: digest for digest, file in LINE.findall(content.decode())}


def listed_files(root: Path) -> dict[str, str]:
    """The files that the manifest names, with their checksums, as far as it can be read."""
    try:
        text = (root / layout.MANIFEST).read_text("utf-8", "replace")
    except OSError:
        return {}
    return {file: digest for digest, file in LINE.findall(text)}


def audit(
    root: Path, manifest_sha256: str, progress: Progress = silent, sha256: Callable[[Path], str] = file_sha256
) -> Audit:
    if root.is_symlink():
        return Audit(links=["."])
    files, links = walk(root)
    try:
        listed = read_manifest(root, manifest_sha256)
    except ExportError:
        if layout.MANIFEST in files:
            return Audit(changed=[layout.MANIFEST], links=links)
        return Audit(missing=[layout.MANIFEST], links=links)
    present = [file for file in files if file in listed]
    digests = []
    with ThreadPoolExecutor(HASHING_THREADS) as threads:
        for digest in threads.map(partial(_if_readable, sha256), [root / file for file in present]):
            digests.append(digest)
            progress(f"Hashing {root.name}", len(digests), len(present))
    return Audit(
        listed,
        changed=[file for file, digest in zip(present, digests, strict=True) if digest != listed[file]],
        missing=sorted(listed.keys() - {*files, *links}),
        added=[file for file in files if file not in listed and file != layout.MANIFEST],
        links=links,
    )


def walk(root: Path) -> tuple[list[str], list[str]]:
    """The regular files under a folder, and whatever is neither such a file nor a folder."""
    files: list[str] = []
    others: list[str] = []
    for folder, folders, names in os.walk(root):
        for name in folders + names:
            path = Path(folder, name)
            mode = path.lstat().st_mode
            if not stat.S_ISDIR(mode):
                (files if stat.S_ISREG(mode) else others).append(path.relative_to(root).as_posix())
    return sorted(files), sorted(others)


def _if_readable(sha256: Callable[[Path], str], path: Path) -> str | None:
    try:
        return sha256(path)
    except OSError:
        return None
