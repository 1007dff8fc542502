"""Which takes inspection has judged. Its findings are made anew after an upgrade, but this is kept."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from eva_pipeline.catalog.cache import cache_folder, load, store
from eva_pipeline.catalog.keys import keys_of
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.key import EpisodeKey
from eva_pipeline.model.source import Source


def note_as_inspected(source: Source, episodes: Sequence[Episode]) -> None:
    known = _inspected([source])
    if new := set(map(_name, keys_of(source, episodes))) - known:
        store(_path(source), "\n".join(known | new).encode())


def was_inspected(raw: Path) -> bool:
    return cache_folder(raw, "inspection").exists()


def never_inspected(source: Source, episodes: Sequence[Episode]) -> list[Episode]:
    """For a mix, an inspection of the source counts too."""
    if not (known := _inspected([source, *source.stored_datasets])):
        return list(episodes)
    keys = keys_of(source, episodes)
    return [episode for episode, key in zip(episodes, keys, strict=True) if _name(key) not in known]


def _inspected(sources: Iterable[Source]) -> set[str]:
    return {name for path in set(map(_path, sources)) for name in (load(path) or b"").decode().split()}


def _name(key: EpisodeKey) -> str:
    return key.short().to_text()


def _path(source: Source) -> Path:
    return cache_folder(source.root, "inspected")
