"""Where a table holds NaN or infinity. One such value in a batch makes a training run's loss NaN."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from eva_pipeline.base.arrays import Array, runs
from eva_pipeline.model.info import Info
from eva_pipeline.model.roles import channel_names
from eva_pipeline.model.statistics import MAX_CHANNELS

Channels = dict[str, list[int]]
"""Some channels of some columns."""


class NonFinite(NamedTuple):
    """Of one column of one episode."""

    channels: list[int]
    """Those that have no finite value at all."""
    frames: list[tuple[int, int]]
    """The first and the last of each stretch in which another channel has none."""


def find_non_finite(numbers: Mapping[str, Array]) -> dict[str, NonFinite]:
    found = {}
    for name, values in numbers.items():
        if values.dtype.kind == "f" and not (finite := np.isfinite(values).reshape(len(values), -1)).all():
            # So wide a column is a map, which has holes and no channels.
            is_missing = ~finite.any(axis=0) & (finite.shape[1] <= MAX_CHANNELS)
            found[name] = NonFinite(
                np.flatnonzero(is_missing).tolist(), runs(np.asarray(~(finite | is_missing).all(axis=1)))
            )
    return found


def unmeasured_channels(episodes: Iterable[Mapping[str, NonFinite]]) -> Channels:
    """Those that have no finite value in any of the episodes."""
    common: Channels | None = None
    for own in episodes:
        missing = {name: each.channels for name, each in own.items()}
        among = missing if common is None else common
        common = {name: sorted({*among[name]} & {*missing[name]}) for name in among if name in missing}
    return {name: channels for name, channels in (common or {}).items() if channels}


def faulty_frames(found: NonFinite, unmeasured: Collection[int], length: int) -> list[tuple[int, int]]:
    """The stretches that are the episode's own fault, and not the dataset's."""
    return found.frames if set(found.channels) <= set(unmeasured) else [(0, length - 1)]


def name_channels(info: Info, column: str, channels: Iterable[int]) -> str:
    """`action`'s channels 0 and 2 as `action (x, z)`."""
    names = channel_names(info.features.get(column, {})) or []
    return f"{column} ({', '.join(names[n] if n < len(names) else f'channel {n}' for n in channels)})"
