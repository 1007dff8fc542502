"""Keeps what is slow to work out from raw files. It lies outside `raw/`, and can be deleted at any time.

An entry is keyed by the content that it was made from, and by the code that made it.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import av
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_digest, xxh3_128, xxh3_128_hexdigest

from eva_pipeline.base.batch import remembered
from eva_pipeline.model.layout import export_root

FOLDER = ".cache"
CHECK_BYTES = 8
MAX_BYTES = 5 * 10**9
PRUNE_EVERY_SEC = 600
# An entry this new stays, since another command may be about to read it.
IN_USE_SEC = 3600
# The others only call these, and work nothing out from a dataset's files.
COMPUTING_PACKAGES = ("base", "media", "model", "formats", "settings", "catalog", "curation", "export")


@cache
def code_digest() -> str:
    """It changes with our source and with the libraries that read and write the data."""
    digest = xxh3_128(f"{av.__version__} {np.__version__} {pa.__version__}".encode())
    for package in COMPUTING_PACKAGES:
        for module in sorted(Path(__file__).parents[1].glob(f"{package}/**/*.py")):
            digest.update(module.read_bytes())
    return digest.hexdigest()[:16]


def cache_folder(raw: Path, kind: str) -> Path:
    return remembered(("cache", raw, kind), lambda: export_root(raw) / FOLDER / kind)


def cache_path(raw: Path, kind: str, key: object) -> Path:
    return cache_folder(raw, kind) / xxh3_128_hexdigest(json.dumps([code_digest(), key]).encode())


def cached(path: Path, compute: Callable[[], bytes]) -> bytes:
    """What is empty could not be worked out, and is tried again."""
    if not (content := load(path)):
        store(path, content := compute())
    return content


def store(path: Path, content: bytes) -> None:
    """It is not synced. What a crash leaves of it fails its check."""
    draft = path.with_name(f".{uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(xxh3_64_digest(content) + content)
        draft.replace(path)
    except OSError:  # A read-only dataset is only slower.
        with suppress(OSError):
            draft.unlink()


def load(path: Path | None) -> bytes | None:
    if path is None:
        return None
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:CHECK_BYTES] == xxh3_64_digest(stored[CHECK_BYTES:]):
            return stored[CHECK_BYTES:]
    return None


def clear(raw: Path, kind: str) -> None:
    for path in _entries(raw, kind):
        path.unlink(missing_ok=True)


def prune(raw: Path) -> None:
    """Remove the entries that were used longest ago, until the cache is within its bound."""
    root, now = export_root(raw) / FOLDER, time.time()
    with suppress(OSError):
        if (marker := root / "pruned").exists() and now - marker.stat().st_mtime < PRUNE_EVERY_SEC:
            return
        marker.touch()
        entries = [(path, path.lstat()) for path in _entries(raw, "*")]
        excess_bytes = sum(status.st_size for _, status in entries) - MAX_BYTES
        for used_at, size_bytes, path in sorted(
            (max(s.st_atime, s.st_mtime), s.st_size, path) for path, s in entries
        ):
            if excess_bytes <= 0 or now - used_at < IN_USE_SEC:
                return
            path.unlink()
            excess_bytes -= size_bytes


def _entries(raw: Path, kind: str) -> list[Path]:
    found = (export_root(raw) / FOLDER).glob(f"{kind}/{'[0-9a-f]' * 32}*")
    return [path for path in found if not path.parent.is_symlink()]
