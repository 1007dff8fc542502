"""The statistics of relative actions, which LeRobot's `recompute_stats` puts in place of the action's own."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import read_json
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.model import layout
from eva_pipeline.model.source import Source

ACTION, STATE = "action", "observation.state"
RELATIVE_ACTION = "relative action"
"""Its name among the statistics, until it takes the action's place."""


@dataclass(frozen=True)
class RelativeActions:
    """Every chunk of so many actions, less the state at the chunk's start."""

    chunk_size: int
    channels: tuple[int, ...]
    """The others, such as a gripper, stay absolute."""

    @classmethod
    def of(cls, dataset: Source) -> Self | None:
        """LeRobot does not record what it was asked for, so the count and the mean must tell."""
        try:
            stated = read_json(dataset.root / layout.STATS)
            [count], [frames] = (np.ravel(stated[name]["count"]) for name in (ACTION, STATE))
            mean, std = (np.array(stated[ACTION][kind], np.float64) for kind in ("mean", "std"))
            if count == frames:
                return None
            lengths = np.array([episode.source_length for episode in dataset.episodes])
            sizes = range(2, lengths.max() + 1)
            fitting = (size for size in sizes if np.maximum(lengths - size + 1, 0).sum() * size == count)
            return next(filter(None, (cls._with_mean(dataset, size, mean, std) for size in fitting)), None)
        except (DatasetError, LookupError, TypeError, ValueError):
            return None  # Such statistics are stale or damaged, and are computed anew.

    @classmethod
    def _with_mean(cls, dataset: Source, size: int, mean: Array, std: Array) -> Self | None:
        actions, states, chunks = np.zeros_like(mean), np.zeros_like(mean), 0
        for episode in dataset.episodes:
            columns = episode.unedited.columns()
            action, state = (np.asarray(columns[name], np.float64) for name in (ACTION, STATE))
            if (starts := len(action) - size + 1) > 0:
                actions += sliding_window_view(action, size, axis=0).mean(axis=2).sum(axis=0)
                states[: state.shape[1]] += state[:starts, : len(mean)].sum(axis=0)
                chunks += starts
        as_absolute, as_relative = (abs(total / chunks - mean) for total in (actions, actions - states))
        # LeRobot adds up in float32.
        if (np.minimum(as_absolute, as_relative) > 0.01 * (std + abs(mean)) + 1e-6).any():
            return None
        return cls(size, tuple(np.flatnonzero(as_relative <= as_absolute).tolist()))

    def values(self, action: Array, state: Array) -> Array:
        """Those of an episode that is at least one chunk long, a row for each action of each chunk."""
        chunks = sliding_window_view(action, self.chunk_size, axis=0).swapaxes(1, 2).copy()
        channels = [channel for channel in self.channels if channel < state.shape[1]]
        chunks[:, :, channels] -= state[: len(chunks), np.newaxis, channels]
        return chunks.reshape(-1, action.shape[1])
