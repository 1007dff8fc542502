"""Tells by its name what may be a frame number, an episode number or a statistic of no kind that is known."""

import re
from collections.abc import Collection, Iterator
from enum import Flag, auto
from functools import lru_cache

from eva_pipeline.base.documents import Row
from eva_pipeline.model import forms, roles
from eva_pipeline.model.edits import Edits
from eva_pipeline.model.info import TOTALS, FieldKind, Info
from eva_pipeline.model.meanings.registry import known_columns, known_fields

WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
OF_FRAMES = re.compile(
    r"(key|time)?(frame|step)s?|time(stamp)?s?|secs?|seconds|duration|progress|start|end|begin|stop"
)
OF_EPISODES = re.compile(r"episodes?|eps?|demos?")
OF_STATISTICS = re.compile(r"stats?|statistics|mean|std|variance|quantiles?|norm|proportions")
# Where a value came from, or how it was recorded or judged, holds whatever is done to it.
CONSTANT = re.compile(
    r"(source|original|alignment|collection|qc|quality)_.*|.*(_id|_uuid|_path|_name)|(capture|measured)_time.*"
    r"|end[_.]?eff.*|(observations?|actions?)\..*"
)
RENEWED = {
    *("episode_index", "index", "task_index", "frame_index", "timestamp", "length"),
    *("file_stem", "global_index_start", "features", *TOTALS),
}
# Seconds since 1970 name a moment, and no frame.
WALL_CLOCK = 1e9


class Moves(Flag):
    """What an export has changed, or what a value would not survive."""

    NOTHING = 0
    FRAMES = auto()
    FPS = auto()
    EPISODES = auto()

    @classmethod
    def of(cls, edits: Edits) -> "Moves":
        frames = cls.FRAMES if edits.moves_frames else cls.NOTHING
        return frames | cls.FPS if edits.step > 1 else frames


def outdated_columns(info: Info, moves: Moves) -> list[str]:
    names = [name for name, feature in info.features.items() if forms.is_numeric(feature["dtype"])]
    known = {*known_columns(names, info), *info.field_kinds, *RENEWED}
    return [name for name in names if name not in known and not roles.is_signal(name) and _of(name) & moves]


def outdated_fields(row: Row, info: Info, moves: Moves, *, of_dataset: bool = False) -> list[str]:
    """Of an episode's row, or of `info.json`. An episode's own statistics outlast a new number."""
    if not moves:
        return []
    names = (name for name in row if name not in RENEWED and not (of_dataset and name == "fps"))
    found = [name for name in names if _of_value(name, row[name], of_dataset) & moves]
    known = {*known_fields(row, info), *info.field_kinds} if found else set()
    return [name for name in found if name not in known]


def depends_on(names: Collection[str], info: Info, *, of_dataset: bool = True) -> Moves:
    """What a file would not survive that has those names: its own, and its columns' or keys'."""
    found = Moves.NOTHING
    for name in names:
        if info.field_kinds.get(name) == FieldKind.CONSTANT:
            continue
        is_position = name == "index" or name in info.field_kinds
        found |= Moves.FRAMES | Moves.EPISODES if is_position else _of(name, of_dataset)
    return found


def number_keys(value: object) -> Iterator[str]:
    """The keys, at any depth, under which there are numbers."""
    if isinstance(value, list):
        for item in value:
            yield from number_keys(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if _has_number(item):
                yield key
                yield from number_keys(item)


def _of_value(name: str, value: object, of_dataset: bool) -> Moves:
    found = Moves.NOTHING
    if not isinstance(value, str) and not CONSTANT.fullmatch(name):
        for key in number_keys({name: value}):
            found |= _of(key, of_dataset)
    return found


@lru_cache(4096)
def _of(name: str, of_dataset: bool = False) -> Moves:
    words = [] if CONSTANT.fullmatch(name) else [word.lower() for word in WORD.findall(name)]
    found = Moves.FPS if "fps" in words else Moves.NOTHING
    is_of_episodes = any(map(OF_EPISODES.fullmatch, words))
    if any(map(OF_FRAMES.fullmatch, words)):
        found |= Moves.FRAMES
    elif is_of_episodes and not of_dataset:
        found |= Moves.FRAMES if "length" in words else Moves.EPISODES
    if is_of_episodes and of_dataset:
        found |= Moves.EPISODES
    if any(map(OF_STATISTICS.fullmatch, words)):
        found |= Moves.FRAMES | (Moves.EPISODES if of_dataset else Moves.NOTHING)
    return found


def _has_number(value: object) -> bool:
    if isinstance(value, list | dict):
        return any(map(_has_number, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < WALL_CLOCK
