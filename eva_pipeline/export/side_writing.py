"""Writes a dataset's side files: as they are, with the rows of its own episodes, or computed again."""

import shutil
from pathlib import Path

from eva_pipeline.base.documents import Row, read_json, to_document, to_lines
from eva_pipeline.base.grouping import by_key
from eva_pipeline.export.card import CARD, true_card
from eva_pipeline.model import layout
from eva_pipeline.model.meanings.sarm import PROPORTION_FILES, temporal_proportions
from eva_pipeline.model.meanings.subtask_index import SUBTASK_INDEX
from eva_pipeline.model.plan import PlannedDataset
from eva_pipeline.model.side_tables import side_file
from eva_pipeline.model.source import Source
from eva_pipeline.model.text_table import write_texts


def write_side_files(source: Source, plan: PlannedDataset, root: Path, info: Row) -> None:
    for file, copy in source.side_files.whole.items():
        if file not in plan.left_behind:
            (root / copy).parent.mkdir(parents=True, exist_ok=True)
            _write_whole(source, file, plan, root / copy, info)
    for file in source.side_files.per_episode.keys() - plan.left_behind:
        rows = (
            row | {"episode_index": episode.index}
            for episode in plan.episodes
            for row in episode.source.row.side_rows.get(file, [])
        )
        (root / file).write_bytes(to_lines(rows))
    has_subtask_texts = SUBTASK_INDEX in plan.info.features and source.side_files.subtasks
    if has_subtask_texts and not (root / layout.SUBTASKS).exists():
        write_texts(root / layout.SUBTASKS, "subtask", source.side_files.subtasks)
    for file, prefix in PROPORTION_FILES.items():
        stated = (read_json(source.root / own) for own in source.side_files.whole if own.endswith(file))
        order = (text for proportions in stated for text in proportions)
        rows = (episode.row for episode in plan.episodes)
        if not (root / file).exists() and (proportions := temporal_proportions(rows, prefix, order)):
            (root / file).write_bytes(to_document(proportions))


def _write_whole(source: Source, file: str, plan: PlannedDataset, target: Path, info: Row) -> None:
    if source.side_files.whole[file] == CARD:
        target.write_bytes(true_card((source.root / file).read_bytes(), info))
    elif (table := side_file(source, file)).episode_column:
        root = source.dataset_with(file).root
        own = (each for each in plan.episodes if each.source.unedited.root == root)
        table.write_part(target, by_key((each.source.source_index, each.index) for each in own))
    else:
        shutil.copyfile(source.root / file, target)
