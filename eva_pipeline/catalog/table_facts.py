"""What only an episode's table can tell: an outcome in a column, and its true length and tasks."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eva_pipeline.base.batch import batch
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.tables import one_number_a_row, to_column
from eva_pipeline.catalog.digests import StatTable, read_table, stat_of, update_table
from eva_pipeline.catalog.fetching import fetch_episodes
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.meanings.ending import SUCCESS_FLAGS
from eva_pipeline.model.meanings.known_outcome import HAS_OUTCOME
from eva_pipeline.model.row import FAILURE, SUCCESS
from eva_pipeline.model.source import Source

MISMATCHES = (Code.LENGTH_MISMATCH, Code.TASK_MISMATCH)
QUERIED = re.compile(r"\b(task|seconds)\b")


class Facts(NamedTuple):
    length: int | None = None
    task_indices: list[float] = []
    outcome: str | None = None


def with_table_facts(dataset: Source, where: str, *, keep: bool) -> Source:
    """Tables are read only if they have outcomes, a mix chooses by them, or the metadata disagree."""
    column = next((name for name in SUCCESS_FLAGS if name in dataset.info.features), None)
    if HAS_OUTCOME in dataset.info.features or "dataset_format" in dataset.info.fields:
        column = None  # An export of ours has said in its rows all that is known.
    known, found = read_table(dataset.root, "tables"), {}
    if not (wanted := dataset.episodes if column or QUERIED.search(where) else _in_doubt(dataset, known)):
        return dataset
    fetch_episodes(wanted, videos=False)
    with batch():
        for episode in wanted:
            key, state = str(episode.index), f"{stat_of(episode.root, episode.file)} {episode.spans} {column}"
            is_known = known.get(key, ("",))[0] == state
            found[key] = known[key] if is_known else (state, json.dumps(_read(episode, column)))
    if keep:
        update_table(dataset.root, "tables", found)
    texts = known | found if dataset.unread else found
    facts = {int(key): Facts(*json.loads(text)) for key, (_, text) in texts.items()}
    # An episode without the flag is a failure only where another has it. Many recorders never set it.
    has_outcomes = any(each.outcome == SUCCESS for each in facts.values())
    episodes = [
        _with_facts(each, facts[each.index], dataset.tasks, has_outcomes)
        if str(each.index) in found
        else each
        for each in dataset.episodes
    ]
    return replace(dataset, episodes=episodes)


def doubt_rows(source: Source, findings: Sequence[Finding]) -> None:
    """Have later readings ask the tables that a scan has found to say otherwise than their rows."""
    wrong = {index for each in findings if each.code in MISMATCHES for index in each.episodes}
    stored = (each.unedited for each in source.episodes if each.index in wrong and not each.row.table_length)
    for root, keys in by_key((each.root, str(each.index)) for each in stored).items():
        update_table(root, "tables", dict.fromkeys(keys, ("", json.dumps(Facts()))))


def _in_doubt(dataset: Source, known: StatTable) -> list[Episode]:
    frames = sum(row.length or 0 for row in dataset.rows)
    if not dataset.unread and frames != dataset.info.fields.get("total_frames"):
        return dataset.episodes
    texts = set(dataset.tasks.values())
    return [
        each
        for each in dataset.episodes
        if str(each.index) in known or not each.row.tasks or not texts.issuperset(each.row.tasks)
    ]


def _read(episode: Episode, column: str | None) -> Facts:
    with suppress(DatasetError):  # Its scan says what is wrong.
        table = episode.usable_table()
        stored = {
            name: to_column(table[name]) for name in table.column_names if name in ("task_index", column)
        }
        indices, outcome = one_number_a_row(stored.get("task_index", [])), None
        if column in stored:
            # An import of a trim may have cut the flag off.
            unflagged = None if "original_frames" in episode.row.fields else FAILURE
            outcome = SUCCESS if np.any(stored[column]) else unflagged
        return Facts(len(table), [] if indices is None else list(dict.fromkeys(indices.tolist())), outcome)
    return Facts()


def _with_facts(episode: Episode, facts: Facts, texts: dict[int, str], has_outcomes: bool) -> Episode:
    row, tasks = episode.row, tuple(texts[int(index)] for index in facts.task_indices if index in texts)
    tasks = () if set(tasks) <= set(row.tasks) else tasks
    outcome = facts.outcome if has_outcomes and row.outcome is None else None
    row = replace(row, table_length=facts.length, table_tasks=tasks, column_outcome=outcome)
    return episode.with_row(row)
