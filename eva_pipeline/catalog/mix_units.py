"""The units of a mix's sources: converting them, and noticing where they seem to differ."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import DatasetError, SettingsError
from eva_pipeline.base.tables import to_column, to_numbers
from eva_pipeline.base.wording import as_toml
from eva_pipeline.model import forms, roles
from eva_pipeline.model.edits import Conversion
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.info import Info
from eva_pipeline.model.row import Subset
from eva_pipeline.model.split import subset_of
from eva_pipeline.settings.mix import Convert, MixDefinition

SAMPLED_EPISODES = 8
MIN_FRAMES = 20
# Degrees are 57 times radians, and millimetres 1000 times metres. Two days of one robot differ far less.
MOST_CHANNELS_RATIO, ONE_CHANNEL_RATIO = 10, 30
# A zero is off by a quarter turn or more.
MIN_OFFSET_RADIANS = np.pi / 3
USUAL_SCALES = (180 / np.pi, 100, 1000)


class Range(NamedTuple):
    """For each channel, the quantiles 0.1, 0.5 and 0.9."""

    low: Array
    middle: Array
    high: Array

    @property
    def size(self) -> Array:
        return np.asarray(np.maximum(abs(self.low), abs(self.high)))

    @property
    def travel(self) -> Array:
        return np.asarray(self.high - self.low)


def conversions(mix: MixDefinition, names: Collection[str], info: Info) -> Iterator[Conversion]:
    """Those of the source that has those names, and that `info`."""
    stored = {mix.rename.get(name, name): name for name in info.features}
    stored |= {name: name for name in info.features}
    floats = [name for name, own in stored.items() if _is_float(info, own)]
    for convert in (each for each in mix.convert if each.source in names):
        for column in convert.columns:
            if column not in floats:
                raise SettingsError(f"convert names {column!r}, which is none of:\n{wording.listing(floats)}")
            channels = _positions(convert, _channels(info, stored[column]))
            yield Conversion(stored[column], channels, convert.scale, convert.offset)


def unit_differences(
    sources: dict[str, list[Episode]], info: Info, alike: dict[tuple[str, str], set[str]]
) -> Iterator[str]:
    """For each state or action that two sources seem to measure differently: a table, and what settles it."""
    columns = [name for name in info.features if roles.is_signal(name) and _is_float(info, name)]
    ranges = {name: _ranges(episodes, columns) for name, episodes in sources.items() if len(sources) > 1}
    for column in columns:
        names = _channels(info, column)
        own = {source: found[column] for source, found in ranges.items() if column in found}
        for pair in combinations((source for source in own if len(own[source].low) == len(names)), 2):
            declared = alike.get(pair, set())
            found = [] if column in declared else _differing(own[pair[0]], own[pair[1]], names)
            if channels := [channel for channel in found if names[channel] not in declared]:
                yield _described(column, names, channels, {source: own[source] for source in pair})
                break


def channel_and_column_names(info: Info) -> list[str]:
    floats = [name for name in info.features if _is_float(info, name)]
    return [*floats, *(channel for name in floats for channel in _channels(info, name))]


def _is_float(info: Info, column: str) -> bool:
    return (forms.declared_dtype(info.features[column]) or "").startswith("float")


def _channels(info: Info, column: str) -> list[str]:
    count = int(np.prod([size or 0 for size in forms.declared_shape(info.features[column]) or (0,)]))
    names = roles.channel_names(info.features[column]) or []
    return names if len(names) == count else [f"{column}[{channel}]" for channel in range(count)]


def _positions(convert: Convert, names: list[str]) -> tuple[int, ...]:
    if unknown := [each for each in convert.channels if each not in (*names, *range(len(names)))]:
        raise SettingsError(
            f"convert names the channel {unknown[0]!r}, which is none of:\n{wording.listing(names)}"
        )
    return tuple(
        n for n, name in enumerate(names) if not convert.channels or {n, name} & set(convert.channels)
    )


def _ranges(episodes: Sequence[Episode], columns: list[str]) -> dict[str, Range]:
    with suppress(DatasetError):  # The rules name a mistyped verdict.
        episodes = [each for each in episodes if subset_of(each.row) is Subset.ACCEPTED] or episodes
    values: dict[str, list[Array]] = {column: [] for column in columns}
    for episode in episodes[:: max(1, len(episodes) // SAMPLED_EPISODES)]:
        with suppress(DatasetError):  # Its scan says what is wrong.
            table = episode.table()
            for column in values.keys() & table.column_names:
                if (numbers := to_numbers(to_column(table[column]))) is not None:
                    values[column].append(numbers.reshape(len(numbers), -1))
    found = {}
    for column, parts in values.items():
        frames = [part[np.isfinite(part).all(axis=1)] for part in parts if part.shape[1] == parts[0].shape[1]]
        if sum(map(len, frames)) >= MIN_FRAMES:
            found[column] = Range(*np.quantile(np.concatenate(frames), (0.1, 0.5, 0.9), axis=0))
    return found


def _differing(first: Range, second: Range, names: list[str]) -> list[int]:
    is_gripper = np.array([bool(roles.GRIPPER.search(name)) for name in names])
    smaller, larger = np.minimum(first.size, second.size), np.maximum(first.size, second.size)
    is_used = smaller > 0
    is_scaled = is_used & (larger > MOST_CHANNELS_RATIO * smaller)
    if is_scaled.sum() > is_used.sum() / 2 and larger[is_scaled].max() > 2 * np.pi:
        return np.flatnonzero(is_scaled).tolist()
    # An arm that one source never uses is small there too, so a single channel must move in both.
    moves = [each.travel > 0.25 * each.size for each in (first, second)]
    is_noise = smaller < 0.005 * min(first.size.max(), second.size.max())
    # A joint's speed can differ that much between two takes, but stays within a turn.
    is_informative = is_gripper | (~is_noise & (larger > 2 * np.pi))
    is_scaled = moves[0] & moves[1] & is_informative & (larger > ONE_CHANNEL_RATIO * smaller)
    radian = 180 / np.pi if larger[~is_gripper].max(initial=0) > 4 * np.pi else 1
    shifts = np.array(second) - np.array(first)
    is_shifted = np.maximum(shifts.min(axis=0), -shifts.max(axis=0)) > MIN_OFFSET_RADIANS * radian
    return np.flatnonzero(is_scaled | (is_shifted & ~is_gripper)).tolist()


def _described(column: str, names: list[str], channels: list[int], ranges: dict[str, Range]) -> str:
    (_, first), (source, second) = ranges.items()
    rows = [[column, *ranges]]
    rows += (
        [names[n], *(f"{own.low[n]:.4g} to {own.high[n]:.4g}" for own in (first, second))] for n in channels
    )
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    table = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    listed = [names[n] for n in channels] if len(channels) < len(names) else []
    keys = {"source": source, "columns": [column]} | ({"channels": listed} if listed else {})
    [alike] = as_toml({"alike": listed or [column]})
    return "\n    ".join(
        [
            f"the sources seem to have other units or zeros in {column}:",
            *table,
            f"If they are alike, say so: {alike}",
            "Otherwise convert one, after checking these numbers:",
            "[[convert]]",
            *as_toml(keys),
            _likely_conversion(Range(*np.array(first)[:, channels]), Range(*np.array(second)[:, channels])),
        ]
    )


def _likely_conversion(target: Range, source: Range) -> str:
    ratio = float(np.median(target.size / np.maximum(source.size, 1e-12)))
    travels = float(np.median(target.travel / np.maximum(source.travel, 1e-12)))
    if all(max(each, 1 / max(each, 1e-12)) > MOST_CHANNELS_RATIO for each in (ratio, travels)):
        scales = [*USUAL_SCALES, *(1 / scale for scale in USUAL_SCALES)]
        return f"scale = {min(scales, key=lambda scale: abs(np.log(scale / max(ratio, 1e-12))))!r}"
    quarter = 90 if max(target.size.max(), source.size.max()) > 4 * np.pi else np.pi / 2
    return f"offset = {round(float(np.median(target.middle - source.middle)) / quarter) * quarter!r}"
