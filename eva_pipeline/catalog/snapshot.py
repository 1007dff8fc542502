"""Reads a dataset as it stands: its metadata, with its side files and all its reviews."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from eva_pipeline.base.documents import Line
from eva_pipeline.base.errors import DatasetError, EvaError, FileError, SettingsError
from eva_pipeline.base.fingerprint import stamps
from eva_pipeline.catalog.decisions import with_decisions
from eva_pipeline.catalog.mix import mix_of
from eva_pipeline.formats.opening import open_source
from eva_pipeline.formats.registry import FORMATS, RAW_VERSIONS
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding, FindingError
from eva_pipeline.model.locks import METADATA_LOCK, can_change, metadata_lock
from eva_pipeline.model.row import EpisodeRow, latest_review, reviewed
from eva_pipeline.model.side_files import SideFiles
from eva_pipeline.model.source import Source
from eva_pipeline.settings.mix import MixDefinition

ACCIDENTS = (Code.LFS_POINTER, Code.EMPTY_FILE, Code.PARQUET_FOOTER)


def read_raw(path: Path) -> Source:
    """A dataset that can be reviewed and exported where it lies."""
    return _raw(read_any(layout.raw_root(path)))


def read_any(root: Path) -> Source:
    """It makes no lock file: where there is none, no writer of ours has ever been at work."""
    with _locked(
        [stored for stored in _stored_datasets(root) if (stored / METADATA_LOCK).exists()], changing=False
    ):
        return _read(root)


@contextmanager
def locked_snapshot(root: Path, *, changing: bool = False, known: Source | None = None) -> Iterator[Source]:
    """A snapshot that stays true for the length of the block: verdicts and new episodes wait."""
    with _locked(_stored_datasets(root), changing=changing):
        yield known if known and is_current(known) else read_locked(root)


def read_locked(root: Path) -> Source:
    """For a caller who holds the dataset's lock."""
    return _raw(_read(root))


def read_mix(root: Path, mix: MixDefinition) -> Source:
    """What a mix in that folder would be."""
    with _locked(
        [stored for stored in _stored_datasets(root, mix) if (stored / METADATA_LOCK).exists()],
        changing=False,
    ):
        return _mixed(root, mix)


def describing_paths(root: Path) -> list[Path]:
    """One of these files changes whenever an episode, a verdict or an edit does."""
    try:
        parts = list(_parts(root))
    except EvaError:  # Reading it says why.
        parts = [root]
    return [
        part / file
        for part in parts
        for file in ([layout.MIX] if layout.is_mix(part) else layout.describing_files(part))
    ]


def metadata_stamp(root: Path) -> object:
    return stamps(root, list(map(str, describing_paths(root))))


def is_current(source: Source) -> bool:
    """Whether the dataset's metadata is still what this snapshot has."""
    return source.stamp == metadata_stamp(source.root)


def _parts(root: Path, mix: MixDefinition | None = None, inside: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The dataset, and if it is a mix, all that it is made of."""
    if root.resolve() in inside:
        raise DatasetError(
            f"The mix {layout.dataset_name(root)} contains itself, through {inside[-1] / layout.MIX}."
        )
    yield root
    if mix or layout.is_mix(root):
        mix = mix or MixDefinition.read(root)
        for member in _member_roots(root, mix):
            yield from _parts(member, None, (*inside, root.resolve()))


def _member_roots(root: Path, mix: MixDefinition) -> Iterator[Path]:
    for name, path in zip(mix.sources, mix.source_roots(root), strict=True):
        try:
            yield root if path == root.resolve() else layout.raw_root(path)
        except DatasetError as error:
            raise DatasetError(f"{root / layout.MIX}: the source {name!r} cannot be found. {error}") from None


def _stored_datasets(root: Path, mix: MixDefinition | None = None) -> list[Path]:
    """The datasets that store the episodes, in the order in which everyone locks them."""
    datasets: dict[Path, Path] = {}
    for part in _parts(root, mix):
        if not layout.is_mix(part) and (mix is None or part != root):
            if part.resolve() in datasets:
                raise DatasetError(
                    f"{root / layout.MIX}: the source {layout.dataset_name(part)} is there twice."
                )
            datasets[part.resolve()] = part
    return [stored for _, stored in sorted(datasets.items())]


@contextmanager
def _locked(datasets: list[Path], *, changing: bool) -> Iterator[None]:
    with ExitStack() as stack:
        for stored in datasets:
            # Such a source must not stop changes to the others of a mix.
            is_fixed = len(datasets) > 1 and not can_change(stored)
            stack.enter_context(metadata_lock(stored, reading=not changing or is_fixed))
        yield


def _read(root: Path) -> Source:
    stamp = metadata_stamp(root)
    return replace(
        _mixed(root, MixDefinition.read(root)) if layout.is_mix(root) else _stored(root), stamp=stamp
    )


def _mixed(root: Path, mix: MixDefinition) -> Source:
    sources = [read_locked(member) for member in _member_roots(root, mix)]
    try:
        return mix_of(root, mix, sources)
    except SettingsError as error:
        raise DatasetError(f"{root / layout.MIX}: {error}") from None


def _stored(root: Path) -> Source:
    try:
        source = open_source(root)
        side_files = SideFiles.read(root, source.loose_files)
    except FileError as error:
        finding = Finding.of_error(root, error, "meta")
        if finding.code in ACCIDENTS:
            raise FindingError(finding, root) from error
        raise
    episodes = sorted(_with_side_rows(source.episodes, side_files), key=lambda episode: episode.index)
    return with_decisions(replace(source, episodes=episodes, side_files=side_files))


def _raw(source: Source) -> Source:
    version = source.info.fields["codebase_version"]
    if version not in RAW_VERSIONS:
        raise DatasetError(
            f"{source.root / layout.INFO}: codebase_version is {version!r}, "
            f"not {' or '.join(RAW_VERSIONS)}.\n"
            f"Make a v2.1 dataset of it with: eva-pipeline import {shlex.quote(str(source.root))} RAW"
        )
    name = source.info.fields.get("dataset_format")
    if isinstance(name, str) and name in FORMATS and not set(FORMATS[name].versions) & set(RAW_VERSIONS):
        raise DatasetError(
            f"{source.root / layout.INFO}: dataset_format is {name!r}, so it is no LeRobot dataset."
        )
    return source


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
