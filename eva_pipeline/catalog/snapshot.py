"""Reads a dataset as it stands: its metadata, with its side files and all its reviews."""

import shlex
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from eva_pipeline.base.errors import DatasetError, EvaError, SettingsError
from eva_pipeline.base.fingerprint import stamps
from eva_pipeline.base.journal import Journal
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.adopting import are_rows_adopted
from eva_pipeline.catalog.decisions.applying import NeedsAllEpisodes, with_decisions
from eva_pipeline.catalog.mix import Mix, mix_of
from eva_pipeline.catalog.non_finite import with_known_non_finite
from eva_pipeline.catalog.query import filtered
from eva_pipeline.catalog.table_facts import with_table_facts
from eva_pipeline.catalog.validation_share import with_duplicates_held_out, with_validation_share
from eva_pipeline.formats.opening import open_dataset
from eva_pipeline.formats.registry import FORMATS, RAW_VERSIONS, is_lerobot
from eva_pipeline.model import history, layout
from eva_pipeline.model.locks import metadata_lock, metadata_lock_file
from eva_pipeline.model.source import Source
from eva_pipeline.settings.mix import MixDefinition


class Opened(NamedTuple):
    """What must be read of a dataset under its lock."""

    dataset: Source
    log: Journal
    at: datetime


ByRoot = dict[Path, Opened]


def read_raw(
    path: Path, only: Collection[int] | None = None, *, keep: bool = True, workers: Workers | None = None
) -> Source:
    """A dataset that can be reviewed and exported where it lies.

    With `only`, it may leave all other episodes unread. That serves to change those, and for nothing else.
    Without `keep`, nothing is written: what is new in its rows counts, but does not enter the log yet.
    """
    root = layout.raw_root(path)
    return _raw(_read(root, partial(_reading_locks, root), only=only, keep=keep, workers=workers))


def read_any(root: Path) -> Source:
    """It writes nothing, inside the dataset or beside it."""
    return _read(root, partial(_reading_locks, root), keep=False)


@contextmanager
def locked_snapshot(
    root: Path, *, changing: bool = False, known: Source | None = None, only: Collection[int] | None = None
) -> Iterator[Source]:
    """A snapshot that stays true for the length of the block: decisions and new episodes wait."""
    known = known or read_raw(root, only)  # A first reading is slow, so nobody is kept waiting for it.
    with _locked(_stored_datasets(root), changing=changing):
        yield known if is_current(known) else read_locked(root, only)


def read_locked(root: Path, only: Collection[int] | None = None) -> Source:
    """For a caller who holds the dataset's lock."""
    return _raw(_read(root, nullcontext, only=only))


def read_mix(root: Path, mix: MixDefinition) -> Mix:
    """What a mix in that folder would be."""
    with _reading_locks(root, mix):
        opened = {each.resolve(): _open(each) for each in _stored_datasets(root, mix)}
    return cast(Mix, _assemble(root, mix, opened, Workers(1), keep=False))


def describing_paths(root: Path) -> list[Path]:
    """One of these files changes whenever an episode, a verdict or an edit does."""
    try:
        parts = list(_parts(root))
    except EvaError:  # Reading it says why.
        parts = [root]
    paths = []
    for part in parts:
        if layout.is_mix(part):
            paths.append(part / layout.MIX)
        else:
            paths += (part / file for file in layout.describing_files(part))
            paths += (folder / history.LAST_CHANGE for folder in history.history_dirs(part))
    return paths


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


def _reading_locks(root: Path, mix: MixDefinition | None = None) -> AbstractContextManager[None]:
    """It makes no lock file: where there is none, no writer of ours has ever been at work."""
    roots = [each for each in _stored_datasets(root, mix) if metadata_lock_file(each).exists()]
    return _locked(roots, changing=False)


@contextmanager
def _locked(roots: list[Path], *, changing: bool) -> Iterator[None]:
    with ExitStack() as stack:
        for root in roots:
            # Such a source must not stop changes to the others of a mix.
            is_fixed = len(roots) > 1 and layout.is_published(root)
            stack.enter_context(metadata_lock(root, reading=not changing or is_fixed))
        yield


def _read(
    root: Path,
    locks: Callable[[], AbstractContextManager[None]],
    *,
    only: Collection[int] | None = None,
    keep: bool = True,
    workers: Workers | None = None,
) -> Source:
    """Matching decisions to episodes may have to read every table, so it waits until the locks are free."""
    with locks():
        stamp, mix = metadata_stamp(root), MixDefinition.read(root) if layout.is_mix(root) else None
        opened = {each.resolve(): _open(each, own) for each, own in _wanted(root, mix, only).items()}
    try:
        return replace(_assemble(root, mix, opened, workers or Workers(1), keep=keep), stamp=stamp)
    except NeedsAllEpisodes:
        return _read(root, locks, keep=keep, workers=workers)


def _wanted(
    root: Path, mix: MixDefinition | None, only: Collection[int] | None
) -> dict[Path, Collection[int] | None]:
    """Which episodes to read of each dataset that stores some."""
    roots = _stored_datasets(root, mix)
    if only is None or not all(map(are_rows_adopted, roots)):
        return dict.fromkeys(roots)
    if mix is None:
        return {root: only}
    members = list(_member_roots(root, mix))
    if mix.validation or mix.tasks or mix.where or any(map(layout.is_mix, members)):
        return dict.fromkeys(roots)
    wanted: dict[Path, Collection[int] | None] = {}
    start = 0
    for member in members:
        indices = sorted(open_dataset(member, ()).unread)
        wanted[member] = {indices[number - start] for number in only if 0 <= number - start < len(indices)}
        start += len(indices)
    return wanted


def _open(root: Path, only: Collection[int] | None = None) -> Opened:
    # The log first: a change that comes between the two is then only found twice.
    log, at = Journal.read(history.log_copies(root)), datetime.now(UTC)
    return Opened(open_dataset(root, only), log, at)


def _assemble(
    root: Path, mix: MixDefinition | None, opened: ByRoot, workers: Workers, where: str = "", *, keep: bool
) -> Source:
    """`where` has the queries of the mixes that it is part of."""
    if mix is None:
        dataset, log, at = opened.pop(root.resolve())
        dataset = with_decisions(with_table_facts(dataset, where, keep=keep), log, at, workers, keep=keep)
        return with_duplicates_held_out(with_known_non_finite(dataset), keep=keep)
    sources = []
    for member in _member_roots(root, mix):
        inner = MixDefinition.read(member) if layout.is_mix(member) else None
        sources.append(_raw(_assemble(member, inner, opened, workers, f"{where} {mix.where}", keep=keep)))
    try:
        mixed = mix_of(root, mix, sources)
        mixed = filtered(mixed, mix.where) if mix.where else mixed
        return with_validation_share(with_known_non_finite(mixed), mix, keep=keep)
    except SettingsError as error:
        raise DatasetError(f"{root / layout.MIX}: {error}") from None


def _raw(source: Source) -> Source:
    version = source.info.fields["codebase_version"]
    if version not in RAW_VERSIONS:
        raise DatasetError(
            f"{source.root / layout.INFO}: codebase_version is {version!r}, "
            f"not {' or '.join(RAW_VERSIONS)}.\n"
            f"Make a v2.1 dataset of it with: eva-pipeline import {shlex.quote(str(source.root))} RAW"
        )
    name = source.info.fields.get("dataset_format")
    if isinstance(name, str) and name in FORMATS and not is_lerobot(name):
        raise DatasetError(
            f"{source.root / layout.INFO}: dataset_format is {name!r}, so it is no LeRobot dataset."
        )
    return source
