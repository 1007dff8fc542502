"""Keeps what is slow to work out from raw files. It lies outside `raw/`, and can be deleted at any time."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64_digest

from eva_pipeline.base.batch import remembered
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.model.layout import export_root

CHECK_BYTES = 8


def cache_folder(raw: Path, kind: str) -> Path:
    return remembered(("cache", raw, kind), lambda: export_root(raw) / ".cache" / kind)


def cache_path(raw: Path, kind: str, key: object) -> Path:
    return cache_folder(raw, kind) / value_sha256(key)[:32]


def cached(path: Path, compute: Callable[[], bytes]) -> bytes:
    if (content := kept(path)) is None:
        keep(path, content := compute())
    return content


def keep(path: Path, content: bytes) -> None:
    """It is not synced. What a crash or a second writer leaves of it fails its check."""
    with suppress(OSError):  # A read-only dataset is only slower.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(xxh3_64_digest(content) + content)


def kept(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:CHECK_BYTES] == xxh3_64_digest(stored[CHECK_BYTES:]):
            return stored[CHECK_BYTES:]
    return None
