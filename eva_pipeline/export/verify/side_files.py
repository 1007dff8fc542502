"""Holds a written dataset's side files against its source's."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from eva_pipeline.base.documents import each_line, read_json
from eva_pipeline.base.fingerprint import file_sha256, value_sha256
from eva_pipeline.export.card import CARD, true_card
from eva_pipeline.export.verify.expectation import Original, moves_of
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.model import layout, modality
from eva_pipeline.model.format import Fidelity
from eva_pipeline.model.meanings.sarm import PROPORTION_FILES, temporal_proportions
from eva_pipeline.model.side_tables import SideFile, episode_number, outdated_files, read_rows, side_file
from eva_pipeline.model.source import Source


def side_file_faults(
    written: Source, source: Source, originals: Sequence[Original], fidelity: Fidelity, rules: Expectations
) -> Iterator[str]:
    outdated = outdated_files(source, moves_of(source, originals)) if rules.carries_meaning else []
    kept = (file for file in outdated if file not in rules.left_behind)
    yield from (f"{file} is about other frames or episodes" for file in kept)
    for file in [*source.side_files.whole, *source.side_files.per_episode]:
        copy = source.side_files.whole.get(file, file)
        theirs, ours = source.root / file, written.root / copy
        if file in rules.left_behind:
            if ours.exists() and copy not in PROPORTION_FILES:
                yield f"{copy} was not left behind"
        elif not ours.is_file():
            yield f"{copy} is missing"
        elif file in source.side_files.per_episode:
            yield from _line_faults(ours, file, originals)
        elif copy == CARD:
            if ours.read_bytes() != true_card(theirs.read_bytes(), written.info.fields):
                yield f"{copy} is not the source's, with this {layout.INFO}"
        elif copy == modality.MODALITY and fidelity.has_modality and modality.stated(source):
            continue  # It is held to the source's entry by entry.
        elif rules.carries_meaning and (table := side_file(source, file)).episode_column:
            yield from _table_faults(ours, table, source.dataset_with(file), originals)
        elif file_sha256(ours) != file_sha256(theirs):
            yield f"{copy} is not the source's"
    for file, prefix in PROPORTION_FILES.items() if rules.carries_meaning else ():
        if file not in source.side_files.whole or file in rules.left_behind:
            stated = read_json(written.root / file) if (written.root / file).exists() else {}
            if stated != temporal_proportions((row.fields for row in written.rows), prefix, stated):
                yield f"{file} is not of these episodes' subtasks"


def _line_faults(path: Path, file: str, originals: Sequence[Original]) -> Iterator[str]:
    expected = [
        row | {"episode_index": index}
        for index, original in enumerate(originals)
        for row in original.episode.row.side_rows.get(file, [])
    ]
    if value_sha256([line.row for line in each_line(path)]) != value_sha256(expected):
        yield f"{file} does not have the source's rows of these episodes"


def _table_faults(
    path: Path, table: SideFile, dataset: Source, originals: Sequence[Original]
) -> Iterator[str]:
    written, stored = (_rows_by_episode(each, table.episode_column or "") for each in (path, table.path))
    expected = {
        index: stored[original.episode.index]
        for index, original in enumerate(originals)
        if original.episode.root == dataset.root and original.episode.index in stored
    }
    if written != expected:
        yield f"{path.name} does not have the source's rows of these episodes"


def _rows_by_episode(path: Path, column: str) -> dict[int | None, list[str]]:
    rows, found = read_rows(path), dict[int | None, list[str]]()
    for row in rows if isinstance(rows, list) else ():
        number = episode_number(row.pop(column, None))
        filled = {name: cell for name, cell in row.items() if cell not in (None, "")}
        found.setdefault(number, []).append(repr(filled))
    return found
