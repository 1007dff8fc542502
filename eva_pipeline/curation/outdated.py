"""What an export or an import leaves behind, because it names frames or episodes that have moved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from eva_pipeline.curation.labelling import has_subtasks
from eva_pipeline.model import layout
from eva_pipeline.model.info import FIELD_KINDS, Info
from eva_pipeline.model.meanings.sarm import PROPORTION_FILES
from eva_pipeline.model.meanings.subtask_index import SUBTASK_INDEX
from eva_pipeline.model.meanings.unknown import Moves, outdated_columns, outdated_fields
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.side_tables import outdated_files
from eva_pipeline.model.source import Source


@dataclass(frozen=True)
class Outdated:
    moves: Moves
    columns: list[str]
    info_fields: list[str]
    files: list[str]

    @classmethod
    def of(cls, source: Source, scans: Sequence[Scan]) -> Self:
        """`scans` are those of the first dataset that is written. Any others are in another."""
        moves, numbers = Moves.NOTHING, [scan.episode.source_index for scan in scans]
        for episode in source.episodes:
            moves |= Moves.of(episode.edits)
        # Another program's recordings have no numbers of ours.
        if source.has_metadata and numbers != list(range(source.episode_count)):
            moves |= Moves.EPISODES
        info, files = source.info, outdated_files(source, moves)
        if has_subtasks(source):
            files += (file for file in PROPORTION_FILES if file in source.side_files.whole)
        fields = outdated_fields(info.fields, info, moves, of_dataset=True)
        return cls(moves, outdated_columns(info, moves), fields, files)

    def removed_from(self, info: Info) -> Info:
        features = {name: own for name, own in info.features.items() if name not in self.columns}
        fields = {name: value for name, value in info.fields.items() if name not in self.info_fields}
        return Info(fields).with_features(features)


def left_behind_warnings(names: frozenset[str]) -> list[str]:
    # These are written anew, or in another form.
    lost = sorted(
        name for name in names if not name.endswith((*PROPORTION_FILES, SUBTASK_INDEX, layout.SUBTASKS))
    )
    warning = (
        f"left behind, as they seem to be about frames or episodes that have moved: {', '.join(lost)}. "
        f"To keep one, declare its kind under {FIELD_KINDS} in {layout.INFO} or {layout.MIX}"
    )
    return [warning] if lost else []
