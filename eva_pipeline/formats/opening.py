"""Opens a dataset with the reader of its format."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from eva_pipeline.base.documents import Line
from eva_pipeline.base.errors import DatasetError, FileError
from eva_pipeline.formats.registry import FORMATS, load_format
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding, FindingError
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.subtask_index import read_subtasks
from eva_pipeline.model.row import EpisodeRow, latest_review, reviewed
from eva_pipeline.model.side_files import SideFiles
from eva_pipeline.model.source import Source

ACCIDENTS = (Code.LFS_POINTER, Code.EMPTY_FILE, Code.PARQUET_FOOTER)


def open_source(root: Path, only: Collection[int] | None = None) -> Source:
    """`codebase_version` alone decides the format. With `only`, other episodes may be left unread."""
    info = Info.read(root)
    version = info.fields.get("codebase_version")
    if str(info.fields.get("storage_format")).lower() == "lance":
        detail = "storage_format is lance, and only Parquet tables with MP4 videos can be read"
        advice = "Convert the dataset back to LeRobot's default format."
        raise FindingError(Finding(Code.UNKNOWN_VERSION, layout.INFO, detail, advice=advice), root)
    for name, entry in FORMATS.items():
        if version in entry.versions:
            return load_format(name).open_source(root, info, only)
    known = ", ".join(version for entry in FORMATS.values() for version in entry.versions)
    detail = f"codebase_version is {version!r}, not one of {known}"
    raise FindingError(Finding(Code.UNKNOWN_VERSION, layout.INFO, detail), root)


def open_dataset(root: Path, only: Collection[int] | None = None) -> Source:
    """With its side files, and with each episode's rows of those. The episodes are in order."""
    try:
        source = open_source(root, only)
        side_files = SideFiles.read(root, source.loose_files, only)
        side_files = replace(side_files, subtasks=read_subtasks(root, source.info))
    except FileError as error:
        finding = Finding.of_error(root, error, "meta")
        if finding.code in ACCIDENTS:
            raise FindingError(finding, root) from error
        raise
    episodes, unread = source.episodes, source.unread
    if only is not None:
        unread = [*unread, *(episode.index for episode in episodes if episode.index not in only)]
        episodes = [episode for episode in episodes if episode.index in only]
    episodes = sorted(_with_side_rows(episodes, side_files), key=lambda episode: episode.index)
    return replace(source, episodes=episodes, unread=unread, side_files=side_files)


def refuse_a_pair(root: Path) -> None:
    if not (root / layout.INFO).exists() and (root / "accepted").is_dir():
        raise DatasetError(f"{root} holds two datasets. Open its accepted or rejected folder.")


def _with_side_rows(episodes: list[Episode], side_files: SideFiles) -> Iterator[Episode]:
    side_lines: dict[int, dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
    for name, lines in side_files.per_episode.items():
        for line in lines:
            side_lines[line.whole_number("episode_index")][name].append(line)
    for episode in episodes:
        if own := side_lines.get(episode.index):
            review = latest_review(own.get(layout.REVIEWS, []))
            side_rows = {name: [line.row for line in lines] for name, lines in own.items()}
            row = EpisodeRow(episode.index, reviewed(episode.row.fields, review), review, side_rows)
            episode = replace(episode, row=row)
        yield episode
