"""The outcomes that a dataset states in a column, such as `next.success`, and not in its rows."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from eva_pipeline.base.batch import batch
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import to_column
from eva_pipeline.catalog.digests import read_table, stat_of, update_table
from eva_pipeline.catalog.fetching import fetch_episodes
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.meanings.ending import SUCCESS_FLAGS
from eva_pipeline.model.meanings.known_outcome import HAS_OUTCOME
from eva_pipeline.model.row import FAILURE, SUCCESS
from eva_pipeline.model.source import Source


def with_stated_outcomes(dataset: Source, *, keep: bool) -> Source:
    """An episode without the flag is a failure only where another has it. Many recorders never set it."""
    column = next((name for name in SUCCESS_FLAGS if name in dataset.info.features), None)
    # An export of ours has said in its rows all that is known.
    if column is None or HAS_OUTCOME in dataset.info.features or "dataset_format" in dataset.info.fields:
        return dataset
    fetch_episodes(dataset.episodes, videos=False)
    known, found = read_table(dataset.root, "outcomes"), {}
    with batch():
        for episode in dataset.episodes:
            key, state = str(episode.index), f"{stat_of(episode.root, episode.file)} {episode.spans}"
            found[key] = known[key] if known.get(key, ("",))[0] == state else (state, _flag(episode, column))
    if keep:
        update_table(dataset.root, "outcomes", found)
    if SUCCESS not in (outcome for _, outcome in (known | found if dataset.unread else found).values()):
        return dataset
    episodes = [
        each.with_row(replace(each.row, column_outcome=outcome))
        if (outcome := found[str(each.index)][1]) and each.row.outcome is None
        else each
        for each in dataset.episodes
    ]
    return replace(dataset, episodes=episodes)


def _flag(episode: Episode, column: str) -> str:
    with suppress(DatasetError, KeyError):  # Its scan says what is wrong.
        if np.any(to_column(episode.table()[column])):
            return SUCCESS
        # An import of a trim may have cut the flag off.
        return "" if "original_frames" in episode.row.fields else FAILURE
    return ""
