"""`export.json`: what a pair was made from, so that later commands can tell what has changed since."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from eva_pipeline.base.fingerprint import Fingerprint, file_digest, file_sha256, value_sha256
from eva_pipeline.base.sealed import Model, Sealed
from eva_pipeline.model import layout
from eva_pipeline.model.edits import NO_EDITS, Edits
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.options import Compression, ExportOptions
from eva_pipeline.model.relative_actions import RelativeActions
from eva_pipeline.model.row import FAILURE, TRAIN, Part, Subset
from eva_pipeline.model.source import Source

RECORD = layout.PAIR_RECORD
VERSION_DIGITS = 12


class SourceEpisode(Model):
    index: int
    length: int
    verdict: str | None
    task_indices: list[int]
    metadata_sha256: str
    files: dict[str, Fingerprint]
    spans: list[float] = []
    """Its parts of those files, if it shares them."""
    packet_digests: dict[str, str]
    """Of the cameras whose packets were copied."""
    edits: Edits | None = None
    split: str = TRAIN
    is_proposed: bool = False
    origin: tuple[str, int] | None = None
    """In a mix, its own dataset's name and its index there."""


class SkippedEpisode(Model):
    index: int
    causes: list[str]
    task_indices: list[int] = []
    metadata_sha256: str
    files: dict[str, Fingerprint | None]
    """None for a file that was missing."""
    is_unwanted: bool = False
    """Whether it was left out for being rejected anyway, and not with someone's permission."""
    is_unfetched: bool = False
    """Whether it is not broken, but has stayed on the Hub."""


class SubsetRecord(Model):
    manifest_sha256: str
    size_bytes: int
    episodes: list[SourceEpisode]
    recipes: dict[str, tuple[str, str]]
    """For each data file, the recipe of the whole and of its pictures."""
    digests: dict[str, str] = {}
    """The data files' digests, by their SHA-256."""
    content_sha256: str | None = None
    """Of the manifest without the markers, whose version changes with the other subset too."""

    def quick_sha256(self) -> Callable[[Path], str]:
        """Gives a file's SHA-256, without working it out again if its digest is one of these."""
        known = {digest: sha256 for sha256, digest in self.digests.items()}
        return lambda path: known.get(file_digest(path)) or file_sha256(path)

    @property
    def frames(self) -> int:
        return sum(episode.length for episode in self.episodes)

    @property
    def source_indices(self) -> list[int]:
        return [episode.index for episode in self.episodes]


class Record(Sealed):
    FORMAT_VERSION = 2

    format_version: int = 2
    """In version 1, held-out episodes lay among the others, nothing was retimed or refused unasked,
    and whatever named a frame was copied as it was.
    """
    export_id: str
    format: str
    source_dir: str
    pair_dir: str | None = None
    """Where it was published. A copy of the pair lies elsewhere."""
    exported_at: datetime
    compression: Compression
    options: ExportOptions | None = None
    version: str | None = None
    """None if an earlier release wrote it."""
    code_digest: str | None = None
    """Of the code that wrote it. No other reuses its files."""
    writers_version: int | None = None
    """What earlier releases had in place of that."""
    description_sha256: str
    info_digest: str | None = None
    """Unlike that, it changes with the order of cameras and of channels' names."""
    side_files: dict[str, Fingerprint]
    statistics_files: dict[str, Fingerprint | None] = {}
    """Where the cameras' statistics were taken from. None for a file that was missing."""
    left_behind: list[str] = []
    """The columns, fields and side files that named frames or episodes which have moved."""
    relative_actions: RelativeActions | None = None
    has_subtasks: bool = False
    """Whether someone had labelled any."""
    subsets: dict[Subset, SubsetRecord]
    skipped: list[SkippedEpisode]
    warnings: list[str]

    @property
    def made_with(self) -> ExportOptions:
        """Its options. A record that does not state them shows those that changed its content."""
        return self.options or ExportOptions(
            skip_broken=bool(self.skipped), compression=self.compression, retime=False, strict=False
        )

    @property
    def kept_options(self) -> ExportOptions:
        """Those that someone chose, for the next export."""
        options = self.made_with.shaping
        return replace(options, retime=options.retime or None) if self.format_version == 1 else options

    @property
    def parts(self) -> dict[Part, list[SourceEpisode]]:
        found: dict[Part, list[SourceEpisode]] = {part: [] for part in Part}
        for subset, own in self.subsets.items():
            for each in own.episodes:
                found[Part.of(subset, each.split if self.format_version > 1 else TRAIN)].append(each)
        return {part: own for part, own in found.items() if own or part is not Part.HELD_OUT}

    @property
    def episodes(self) -> list[SourceEpisode]:
        return [episode for subset in self.subsets.values() for episode in subset.episodes]

    @property
    def version_id(self) -> str:
        """A digest of all that decides a pair in any format. It is current while none of that changes."""
        if self.version:
            return self.version
        options, side_files = self.made_with, {name: own.digest for name, own in self.side_files.items()}
        whole = hashlib.sha256(value_sha256([self.description_sha256, side_files, options.retime]).encode())
        whole.update(b"with failures" if options.keep_failures else b"")
        whole.update(options.plugins.digest.encode())
        for subset, own in self.subsets.items():
            for each in own.episodes:
                files = [fingerprint.digest for fingerprint in each.files.values()]
                edits = each.edits.in_any_format if each.edits else NO_EDITS
                edited = "" if edits == NO_EDITS else edits
                whole.update(f"{subset} {each.metadata_sha256} {files} {edited}".encode())
        return whole.hexdigest()[:VERSION_DIGITS]


def metadata_sha256(source: Source, episode: Episode, task_indices: list[int]) -> str:
    """Of all that the dataset's metadata says about one episode."""
    row, tasks = episode.unedited.row, source.dataset_of(episode).tasks
    if task_indices and any(map(episode.info.is_annotation, episode.info.features)):
        task_indices = list(dict.fromkeys([*task_indices, *tasks]))  # It may name one that has come since.
    said: list[object] = [row.fields, row.side_rows, [tasks.get(index) for index in task_indices]]
    if episode.spans or episode.origin:
        said += [episode.files, episode.spans]
    if row.edit or episode.row.split != TRAIN:
        said += [row.edit, episode.row.split]
    return value_sha256([*said, FAILURE] if row.column_outcome == FAILURE else said)


def description_sha256(source: Source) -> str:
    return value_sha256(source.description)
