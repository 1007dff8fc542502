"""The side files in `meta/` that name episodes or frames: tables that can be split, and what cannot."""

import codecs
import csv
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from eva_pipeline.base.documents import Row, each_line, read_text, to_lines, whole_number
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import read_table, with_values, write_table
from eva_pipeline.model import layout
from eva_pipeline.model.info import FIELD_KINDS, FieldKind, Info
from eva_pipeline.model.meanings.unknown import Moves, depends_on, number_keys
from eva_pipeline.model.source import Source

DELIMITERS = {".csv": ",", ".tsv": "\t"}
TABLES = (*DELIMITERS, ".parquet", ".json", ".jsonl")
TEXTS = (".txt", ".md", ".log", ".yaml", ".yml", ".toml")
UNREADABLE_TABLES = (
    *(".xlsx", ".xls", ".ods", ".db", ".sqlite", ".feather", ".arrow"),
    *(".pkl", ".pickle", ".npy", ".npz", ".pt", ".h5", ".hdf5", ".gz", ".zip"),
)
NAMED_EPISODE = re.compile(r"episodes?[_ :#=]*(index|id\b|\d)", re.IGNORECASE)
KNOWN = re.compile(r"modality\.json|subtasks\.parquet|(README|LICEN[CS]E|NOTICE|CITATION).*", re.IGNORECASE)
EVERYTHING = Moves.FRAMES | Moves.EPISODES


@dataclass(frozen=True)
class SideFile:
    path: Path
    episode_column: str | None
    """If it is a table, and each of its rows names an episode there."""
    depends_on: Moves
    """What makes it wrong, though it is split by that column."""

    @classmethod
    def read(cls, path: Path, info: Info) -> Self:
        suffix, kinds = path.suffix.lower(), info.field_kinds
        if KNOWN.fullmatch(path.name) or kinds.get(f"meta/{path.name}") == FieldKind.CONSTANT:
            return cls(path, None, Moves.NOTHING)
        by_name = depends_on([path.stem], info)
        try:
            if suffix in TEXTS and NAMED_EPISODE.search(read_text(path)):
                return cls(path, None, Moves.EPISODES | by_name)
            if suffix not in TABLES:
                return cls(path, None, EVERYTHING if suffix in UNREADABLE_TABLES else by_name)
            rows = read_rows(path)
        except (DatasetError, ValueError, csv.Error, RecursionError):
            return cls(path, None, EVERYTHING)
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            is_keyed_by_number = isinstance(rows, dict) and any(key.isdigit() for key in rows)
            moves = by_name | depends_on(list(number_keys(rows)), info) | _naming_episodes(rows)
            return cls(path, None, EVERYTHING if is_keyed_by_number else moves)
        is_text = suffix in DELIMITERS
        names = {name for row in rows for name in (row if is_text else number_keys(row))}
        for column in ("episode_index", *info.declared_as(FieldKind.EPISODE)):
            if rows and all(episode_number(row.get(column)) is not None for row in rows):
                # What it says of one episode holds whichever others are there.
                return cls(path, column, depends_on(names - {column}, info, of_dataset=False))
        names |= {name for row in rows for name in row if "episode" in name}
        undeclared = [{name: row[name] for name in row.keys() - kinds.keys()} for row in rows]
        return cls(path, None, by_name | depends_on(names, info) | _naming_episodes(undeclared))

    def write_part(self, target: Path, numbers: dict[int, list[int]]) -> None:
        """The rows of those episodes, each with its new number. A take may have become several."""
        column, rows, suffix = self.episode_column, read_rows(self.path), self.path.suffix.lower()
        assert column is not None and isinstance(rows, list)
        new = [
            (position, number)
            for position, row in enumerate(rows)
            for number in numbers.get(episode_number(row[column]) or 0, [])
        ]
        own = [rows[position] | {column: number} for position, number in new]
        if suffix == ".parquet":
            positions, episodes = np.array(new, np.int64).reshape(-1, 2).T
            write_table(target, with_values(read_table(self.path).take(positions), column, episodes))
        elif suffix in DELIMITERS:
            has_bom = self.path.read_bytes().startswith(codecs.BOM_UTF8)  # Excel needs it to read UTF-8.
            with target.open("w", encoding="utf-8-sig" if has_bom else "utf-8", newline="") as stream:
                writer = csv.DictWriter(
                    stream, list(rows[0]), delimiter=DELIMITERS[suffix], lineterminator="\n"
                )
                writer.writeheader()
                writer.writerows(own)
        elif suffix == ".jsonl":
            target.write_bytes(to_lines(own))
        else:
            target.write_text(json.dumps(own, ensure_ascii=False) + "\n", "utf-8")


def side_file(source: Source, file: str) -> SideFile:
    kinds = source.dataset_with(file).info.field_kinds | source.info.field_kinds
    return SideFile.read(source.root / file, Info({FIELD_KINDS: kinds}))


def outdated_files(source: Source, moves: Moves) -> list[str]:
    """The side files that those moves make wrong."""
    if not moves:
        return []
    found = [file for file in source.side_files.whole if side_file(source, file).depends_on & moves]
    for file in source.side_files.per_episode.keys() - {layout.REVIEWS}:
        rows = (row for episode in source.episodes for row in episode.row.side_rows.get(file, []))
        names = {name for row in rows for name in number_keys(row)} - {"episode_index"}
        is_declared = source.info.field_kinds.get(file) == FieldKind.CONSTANT
        if not is_declared and depends_on(names, source.info, of_dataset=False) & moves:
            found.append(file)
    return found


def read_rows(path: Path) -> object:
    """A table's rows, or whatever else a JSON file holds."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return read_table(path).to_pylist()
    if suffix in DELIMITERS:
        rows: list[Row] = list(csv.DictReader(io.StringIO(read_text(path)), delimiter=DELIMITERS[suffix]))
        if any(None in row for row in rows):
            raise csv.Error("a row has more cells than the header")
        return rows
    return [line.row for line in each_line(path)] if suffix == ".jsonl" else json.loads(read_text(path))


def episode_number(cell: object) -> int | None:
    is_typed = isinstance(cell, str) and re.fullmatch(r"\s*\d{1,9}(\.0*)?\s*", cell)
    return whole_number(float(str(cell)) if is_typed else cell)


def _naming_episodes(document: object) -> Moves:
    """By any key or value, as in `episode_id` or `episode_000003.parquet`."""
    return Moves.EPISODES if NAMED_EPISODE.search(str(document)) else Moves.NOTHING
