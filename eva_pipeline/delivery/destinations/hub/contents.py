"""What a repository is to hold, and whether what it holds now is ours to replace."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import RepoFile

from eva_pipeline.base import wording
from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.base.fingerprint import file_sha256
from eva_pipeline.delivery.destinations.hub.card import card
from eva_pipeline.delivery.destinations.hub.client import Client
from eva_pipeline.delivery.destinations.hub.privacy import Redactor
from eva_pipeline.delivery.gate import Permit
from eva_pipeline.delivery.ledger import Ledger
from eva_pipeline.export.card import CARD, true_card
from eva_pipeline.model import layout
from eva_pipeline.model.manifest import LINE
from eva_pipeline.model.row import VAL

HELD_OUT = f"{VAL}/"


@dataclass(frozen=True)
class File:
    sha256: str
    size_bytes: int
    content: Path | bytes

    def is_listed_as(self, entry: RepoFile | None) -> bool:
        """By the SHA-256 of a large file, and by git's own checksum of any other."""
        if entry is None or entry.size != self.size_bytes:
            return False
        if entry.lfs is not None:
            return entry.lfs.sha256 == self.sha256
        content = self.content if isinstance(self.content, bytes) else self.content.read_bytes()
        blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False)
        return (blob.hexdigest(), hashlib.sha256(content).hexdigest()) == (entry.blob_id, self.sha256)


def wanted_files(permit: Permit) -> dict[str, File]:
    """The subset without what is private, with the card for its README, and with manifests of that."""
    files, small = {}, {}
    for file, sha256 in permit.files.items():
        path = permit.root / file
        if file.removeprefix(HELD_OUT).startswith(("data/", "videos/")):
            files[file] = File(sha256, path.stat().st_size, path)
        else:  # Small files travel within the commit, where it would be too late to find one changed.
            small[file] = path.read_bytes()
            permit.require_same(file, _in_memory(small[file]).sha256)
    reviews = [
        json.loads(line)
        for file in small
        if file.endswith(layout.REVIEWS)
        for line in small[file].splitlines()
    ]
    redactor = Redactor(permit.record.source_dir, reviews)
    small = {file: redactor.redacted(file, content) for file, content in small.items()}
    has_held_out = HELD_OUT + layout.INFO in small
    if HELD_OUT + CARD in small:
        small[HELD_OUT + CARD] = true_card(small[HELD_OUT + CARD], json.loads(small[HELD_OUT + layout.INFO]))
    small[CARD] = card(json.loads(small[layout.INFO]), small.get(CARD), has_held_out=has_held_out)
    files |= {file: _in_memory(content) for file, content in small.items()}
    for folder in [HELD_OUT, ""] if has_held_out else [""]:
        own = (file for file in sorted(files) if file.startswith(folder) and file != folder + layout.MANIFEST)
        lines = (f"{files[file].sha256}  {file.removeprefix(folder)}\n" for file in own)
        files[folder + layout.MANIFEST] = _in_memory("".join(lines).encode())
    return files


def require_ours(
    client: Client, repo_id: str, commit: str, present: dict[str, RepoFile], ledger: Ledger
) -> str:
    """Each file must be as the repository's manifest has it, and the marker must name this dataset.

    Returns that manifest.
    """

    def text_of(file: str) -> str:
        with client.downloaded(repo_id, commit, file) as path:
            return path.read_text("utf-8", "replace")

    def sha256_of(entry: RepoFile) -> str:
        if entry.lfs is not None:
            return entry.lfs.sha256
        with client.downloaded(repo_id, commit, entry.path) as path:
            return file_sha256(path)

    foreign, manifest = set(present), ""
    if {layout.MANIFEST, layout.MARKER} <= foreign:
        listed = set(LINE.findall(manifest := text_of(layout.MANIFEST)))
        named = foreign & {file for _, file in listed}
        foreign -= {file for file in named if (sha256_of(present[file]), file) in listed}
        foreign.discard(layout.MANIFEST)
    remedy = "Nothing was changed there. Set another repo_id under [collection.storage.hub]"
    if foreign:
        raise DeliveryError(
            f"{repo_id} holds files that we did not put there, or that were changed since:\n"
            f"{wording.listing(sorted(foreign))}\n{remedy}, or move them out of the repository."
        )
    if present and not _is_of_dataset(text_of(layout.MARKER), ledger):
        raise DeliveryError(f"{repo_id} holds another dataset.\n{remedy}.")
    return manifest


def _is_of_dataset(text: str, ledger: Ledger) -> bool:
    """An earlier release's marker has no version, but the source's path."""
    try:
        marker = dict(json.loads(text))
    except (ValueError, TypeError):
        return False
    if "version" in marker:
        return ledger.has_version(marker["version"])
    return any(each.source_dir and each.source_dir == marker.get("source_dir") for each in ledger.uploads())


def _in_memory(content: bytes) -> File:
    return File(hashlib.sha256(content).hexdigest(), len(content), content)
