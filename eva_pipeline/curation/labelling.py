"""Gives a planned dataset's episodes their subtasks and outcomes, in their new frames."""

from dataclasses import dataclass, replace

from eva_pipeline.base import wording
from eva_pipeline.base.batch import batch
from eva_pipeline.model import layout
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.frame_map import FrameMap
from eva_pipeline.model.labels import (
    OUTCOME_COLUMNS,
    SUB_TASKS,
    LabelColumns,
    fields_of,
    scalar_feature,
    with_subtasks,
)
from eva_pipeline.model.meanings import sarm
from eva_pipeline.model.meanings.known_outcome import HAS_OUTCOME
from eva_pipeline.model.meanings.subtask_index import SUBTASK_INDEX
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode
from eva_pipeline.model.row import SUBTASKS, EpisodeRow
from eva_pipeline.model.source import Source
from eva_pipeline.model.subtasks import Subtask, keeps_its_language, subtasks_of


@dataclass(frozen=True)
class Labelling:
    subtasks: bool
    outcomes: bool = False
    adds_column: bool = True
    """An import adds none for subtasks, so that episodes without any can be appended."""


def has_subtasks(source: Source) -> bool:
    """Whether someone has labelled any, here or before an import or export.

    Until then, a source's own stay in the form that they have.
    """
    as_we_write_them = fields_of([SUB_TASKS, sarm.DENSE])
    return any(SUBTASKS in row.edit or as_we_write_them <= row.fields.keys() for row in source.rows)


def subtasks_in(source: Source, episode: Episode, length: int | None = None) -> list[Subtask]:
    """With the texts of the dataset that stores the episode."""
    return subtasks_of(episode, source.dataset_of(episode).side_files.subtasks, length)


def with_labels(plan: PlannedDataset, source: Source, labelling: Labelling) -> PlannedDataset:
    if not (labelling.subtasks or labelling.outcomes):
        return plan
    features, replaced = dict(plan.info.features), set[str]()
    if labelling.subtasks and SUBTASK_INDEX in features:
        del features[SUBTASK_INDEX]
        files = (file for file in source.side_files.whole if file.endswith(layout.SUBTASKS))
        replaced = {SUBTASK_INDEX, *files}
    for name, dtype in OUTCOME_COLUMNS.items() if labelling.outcomes else ():
        features.setdefault(name, scalar_feature(dtype))
    info = plan.info.with_features(features)
    with batch():
        episodes = [
            replace(
                _labelled(each, source, labelling),
                info=info,
                dropped_columns=[*each.dropped_columns, *sorted(replaced)],
            )
            for each in plan.episodes
        ]
    has_column = labelling.subtasks and labelling.adds_column
    return replace(
        plan, info=info, episodes=episodes, has_subtasks=has_column, left_behind=plan.left_behind | replaced
    )


def missing_labels(episodes: list[PlannedEpisode]) -> list[str]:
    """What to tell the user of the accepted episodes."""
    labelled = [(each.source.index, each.labels, EpisodeRow(0, each.row)) for each in episodes if each.labels]
    kinds = {
        "no subtasks, unlike others": [n for n, own, _ in labelled if own.subtasks == []],
        "subtasks that are only proposed. Confirm them with qc --confirm": [
            n for n, _, row in labelled if row.is_proposed
        ],
        f"no outcome, so {HAS_OUTCOME} is false there. Give them one with edit --outcome": [
            n for n, own, _ in labelled if own.marks_outcome and own.outcome is None
        ],
    }
    return [f"{wording.name_episodes(set(own))}: {text}" for text, own in kinds.items() if own]


def _labelled(episode: PlannedEpisode, source: Source, labelling: Labelling) -> PlannedEpisode:
    row, subtasks, losses = episode.row, None, list(episode.losses)
    if labelling.subtasks:
        frames, subtasks = FrameMap(episode.source.edits, episode.scan.stored_length), []
        for start, end, text in subtasks_in(source, episode.source, frames.source_length):
            if own := frames.span(start, end):
                subtasks.append(Subtask(own.start, own.stop, text))
            elif start in frames.trimmed:
                losses.append(f"no frame is left of the subtask {text!r}")
        row = with_subtasks(row, episode.source.unedited.row, subtasks, episode.info.fps)
    outcome = EpisodeRow(0, row).outcome if labelling.outcomes else None
    keeps_language = labelling.subtasks and keeps_its_language(episode.source, episode.source.edits)
    labels = LabelColumns(subtasks, labelling.outcomes, outcome, keeps_language)
    return replace(episode, row=row, labels=labels, losses=losses)
