"""Edits that are worked out from an episode's data: idle ends, pauses, and subtasks like those of others."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from eva_pipeline.base import wording
from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.applying import edits_of
from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.editing import cuts_task_short, each_range, edited
from eva_pipeline.catalog.fetching import fetch_episodes
from eva_pipeline.curation.labelling import subtasks_in
from eva_pipeline.curation.selection import Selection
from eva_pipeline.model.decisions import OUTCOME_ENDS, PAUSES, TRIM
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import CONFIDENCE, SUBTASKS
from eva_pipeline.model.source import Source
from eva_pipeline.settings.inspection import Inspection

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DerivedEdits:
    """What is asked for."""

    trim_idle: bool = False
    cut_pauses: bool | None = None
    """False takes the cuts away."""
    subtasks_like: Selection | None = None

    def __bool__(self) -> bool:
        return self != DerivedEdits()


def derived_fields(
    source: Source,
    episodes: list[Episode],
    change: Change,
    asked: DerivedEdits,
    examples: list[Episode],
    rules: Inspection,
    workers: Workers,
) -> list[Row]:
    """For each episode, the fields of the log: the change's, and what is worked out on top of those."""
    trims = [change.trim] * len(episodes)
    if asked.trim_idle:
        trims = _idle_trims(source, episodes, rules, workers)
    with batch():
        found = [
            replace(change, index=each.index, trim=trim).fields(each)
            for each, trim in zip(episodes, trims, strict=True)
        ]
    takes = [_as_stored(each, fields) for each, fields in zip(episodes, found, strict=True)]
    pauses: list[list[int]] = [[]] * len(takes)
    if asked.cut_pauses:
        fetch_episodes(episodes, workers.progress)
        pauses = workers.map("Finding pauses", partial(_pauses, rules), takes)

    for episode, take, fields, own in zip(episodes, takes, found, pauses, strict=True):
        # An export cannot always tell by itself that the frames which were cut are idle.
        is_cut_short = asked.trim_idle and fields.get(TRIM) and cuts_task_short(take)
        if is_cut_short and not cuts_task_short(_as_stored(episode, {})):
            fields[OUTCOME_ENDS] = fields[TRIM][1:]
        if asked.cut_pauses is not None and own != episode.row.edit.get(PAUSES, []):
            fields[PAUSES] = own or None
    if not examples:
        return found
    trimmed = [
        edited(each, trim=own.edits.trim, pauses=()) for each, own in zip(episodes, takes, strict=True)
    ]
    proposals = _proposals(source, trimmed, examples, rules, workers)
    return [fields | proposals.get(each.index, {}) for each, fields in zip(episodes, found, strict=True)]


def stored_trim(episode: Episode, kept: tuple[int, int]) -> str:
    """A range of an edited episode's frames, as a trim of its stored ones."""
    (first, end), step = episode.edits.trim or (0, None), episode.edits.step
    start, stop = (first + frame * step for frame in kept)
    return f"{start}:{min(stop, end or len(episode.unedited.table()))}"


def _idle_trims(
    source: Source, episodes: list[Episode], rules: Inspection, workers: Workers
) -> list[str | None]:
    """Those that inspection suggests. It sees what is kept, so a trim only narrows."""
    from eva_pipeline.curation.inspection.run import inspect_some

    inspected = zip(episodes, inspect_some(source, episodes, rules, workers), strict=True)
    return [
        stored_trim(each, found.suggested_trim) if found.suggested_trim else None for each, found in inspected
    ]


def _as_stored(episode: Episode, fields: Row) -> Episode:
    """In its own dataset, as it will be once it has those fields, but with its pauses."""
    decided = {name: value for name, value in (episode.row.edit | fields).items() if value and name != PAUSES}
    return edited(episode.unedited, None, **edits_of(decided))


def _pauses(rules: Inspection, take: Episode) -> list[int]:
    from eva_pipeline.curation.pauses import pauses_of

    return [frame for own in each_range(take) for pause in pauses_of(rules, own) for frame in pause]


def _proposals(
    source: Source, episodes: Sequence[Episode], examples: list[Episode], rules: Inspection, workers: Workers
) -> dict[int, Row]:
    """By index. There is none for an episode that has a person's subtasks, or its source's."""
    from eva_pipeline.curation.propagation import Propagator, Trajectory

    subtasks = partial(subtasks_in, source)
    if unfit := [
        each.index for each in examples if not subtasks(each) or each.row.is_proposed or each.edits.ranges
    ]:
        raise DatasetError(
            f"--subtasks-like names {wording.name_episodes(unfit)}. It needs takes with one range, and with "
            "subtasks that a person has given or confirmed. Give them with --subtask START=TEXT."
        )
    labelled = [(Trajectory.of(edited(each, pauses=()), rules), subtasks(each)) for each in examples]
    with batch():
        open_ones = [each for each in episodes if each.row.is_proposed or not subtasks(each)]
    whole = [each for each in open_ones if not each.edits.ranges]
    proposals = workers.map("Aligning", Propagator(labelled, rules).propose, whole)
    found: dict[int, Row] = {
        each.index: {SUBTASKS: list(map(list, own.subtasks)), CONFIDENCE: own.confidence}
        for each, own in zip(whole, proposals, strict=True)
        if own
    }
    if misfits := [each for each in open_ones if each.index not in found]:
        named = wording.name_episodes(each.index for each in misfits)
        log.warning("No subtasks are proposed for %s, unlike the labelled takes.", named)
    # An earlier proposal does not outlive one that fails.
    outdated = (each.index for each in misfits if CONFIDENCE in each.row.edit)
    return found | {index: {SUBTASKS: None, CONFIDENCE: None} for index in outdated}
