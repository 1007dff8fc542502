"""Recognises an episode by its content, since LeRobot's tools delete episodes and renumber the rest."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property

import numpy as np

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.sealed import Model
from eva_pipeline.model import roles
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.info import INDEX_COLUMNS
from eva_pipeline.model.source import Source
from eva_pipeline.model.statistics import numeric

# A Parquet file ends in its footer, which has the size and the range of each column in each row group.
TAIL_BYTES = 2**16

Groups = dict[Hashable, list[Episode]]


class Identity(Model):
    place: str
    """Its rows, and the end of their file. While this is unchanged, nothing more need be read."""
    stamp: str = ""
    """Its file's name, size and time. While that is unchanged, not even the end of the file need be."""
    length: int | None
    signals: str | None
    """Of its state and its actions, which survive rewriting. None if they could not be read."""
    cameras: dict[str, str]
    """Of each camera's stated mean. The pictures themselves do not survive: LeRobot encodes them again."""
    is_unique: bool


class Identities:
    """Those of one snapshot's episodes, each part worked out when it is first needed."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.episodes = [episode.unedited for episode in source.episodes]
        self._tails: dict[str, str] = {}
        self._signals: dict[int, str | None] = {}
        self._by_camera: dict[str, Groups] = {}
        self._by_signals: dict[Hashable, Groups] = {}

    def of(self, episode: Episode) -> Identity:
        identity = Identity(
            place=self.place(episode),
            stamp=self.stamp(episode),
            length=episode.row.length,
            signals=self._signals_of(episode),
            cameras=self._cameras.get(episode.index, {}),
            is_unique=True,
        )
        return identity.model_copy(update={"is_unique": len(self.equals(identity)) < 2})

    def stamp(self, episode: Episode) -> str:
        try:
            status = (self._source.root / episode.file).stat()
        except OSError:
            return ""
        return f"{episode.file}:{status.st_size}:{status.st_mtime_ns}:{episode.row_range}"

    def place(self, episode: Episode) -> str:
        if episode.file not in self._tails:
            self._tails[episode.file] = self._tail(episode.file)
        rows = episode.row_range or range(0)
        return f"{self._tails[episode.file]}:{rows.start}:{rows.stop}"

    def equals(self, identity: Identity) -> list[Episode]:
        """The episodes with the same content, wherever they now lie."""
        if identity.signals is None:
            return []
        shown = identity.length, *identity.cameras.items()
        if shown not in self._by_signals:
            self._by_signals[shown] = _grouped(self._unrefuted(identity), self._signals_of)
        return self._by_signals[shown].get(identity.signals, [])

    def lookalikes(self, identity: Identity) -> list[Episode]:
        """Also those that show the same, but whose signals have been edited or cannot be compared."""
        return [
            each
            for each in self._unrefuted(identity)
            if identity.signals in (None, self._signals_of(each))
            or identity.cameras.keys() & self._cameras.get(each.index, {}).keys()
        ]

    def _unrefuted(self, identity: Identity) -> Iterator[Episode]:
        """The episodes of its length, less those with a camera that shows something else."""
        first = min(identity.cameras, default="")
        if first not in self._by_camera:
            self._by_camera[first] = _grouped(
                self.episodes, lambda each: (each.row.length, self._cameras.get(each.index, {}).get(first))
            )
        for shown in {identity.cameras.get(first), None}:
            for episode in self._by_camera[first].get((identity.length, shown), []):
                cameras = self._cameras.get(episode.index, {})
                if all(identity.cameras.get(key, own) == own for key, own in cameras.items()):
                    yield episode

    @cached_property
    def _cameras(self) -> dict[int, dict[str, str]]:
        if self._source.has_editable_rows:  # Its statistics are slow to read, and no rejection rests on them.
            return {}
        return {
            index: {key: _digest([own["mean"]]) for key, own in stated.items() if own.get("mean") is not None}
            for index, stated in self._source.stated_statistics(self._source.info.cameras)
        }

    def _signals_of(self, episode: Episode) -> str | None:
        if episode.index not in self._signals:
            self._signals[episode.index] = signals_digest(episode)
        return self._signals[episode.index]

    def _tail(self, file: str) -> str:
        try:
            with (self._source.root / file).open("rb") as stream:
                size = stream.seek(0, os.SEEK_END)
                stream.seek(max(0, size - TAIL_BYTES))
                return hashlib.sha256(b"%d %s" % (size, stream.read())).hexdigest()[:32]
        except OSError:
            return file


def signals_digest(episode: Episode) -> str | None:
    """Of its state and its actions. None if they cannot be read."""
    try:
        numbers = numeric(episode.columns())
    except DatasetError:
        return None
    names = [
        name
        for name in (roles.state_column(episode.info), roles.action_column(episode.info))
        if name in numbers
    ]
    return _digest([numbers[name] for name in names or sorted(numbers.keys() - set(INDEX_COLUMNS))])


def _grouped(episodes: Iterable[Episode], key: Callable[[Episode], Hashable]) -> Groups:
    groups: Groups = defaultdict(list)
    for episode in episodes:
        groups[key(episode)].append(episode)
    return groups


def _digest(parts: list[object]) -> str:
    """As float32, so that storing the same numbers in another type is no change."""
    return hashlib.sha256(b"".join(np.asarray(part, np.float32).tobytes() for part in parts)).hexdigest()[:32]
