"""Names each comparison of a dataset with its source, so that a later export can tell which it has made."""

from collections.abc import Sequence
from dataclasses import fields

from xxhash import xxh3_128_hexdigest

from eva_pipeline.catalog.cache import load
from eva_pipeline.export.table_statistics import Block
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.model.manifest import Audit
from eva_pipeline.model.plan import PlannedEpisode
from eva_pipeline.model.source import Source


class Comparisons:
    """A name is a digest of both sides, and of all else that the outcome depends on."""

    def __init__(self, written: Source, source: Source, audit: Audit, rules: object) -> None:
        self.of_pictures: dict[int, str] = {}
        """By episode. These outlast a new numbering."""
        self.of_blocks: dict[str, Block] = {}
        """Of its episodes' pictures, tables and rows, and of the statistics that they are held against."""
        self._written, self._sha256, info = written, audit.listed.get, written.info
        self._cameras = _digest(info.fps, [info.features[name] for name in info.cameras])
        subtasks = [each.side_files.subtasks for each in source.stored_datasets]
        # An annotation column may hold the number of any task, even of one that has no text yet.
        tasks = written.tasks if any(map(info.is_annotation, info.features)) else None
        self._datasets = _digest(written.description, tasks, source.description, subtasks, rules)

    def add(self, block: Block, originals: Sequence[Original | None], starts: Sequence[int]) -> None:
        names = [self._add(each, own, starts) for each in block.episodes if (own := originals[each.index])]
        if len(names) == len(block.episodes) and (statistics := load(block.path)):
            self.of_blocks[_digest(names, xxh3_128_hexdigest(statistics))] = block

    def without(self, episodes: set[int]) -> set[str]:
        """All the names, less those that are about any of these episodes."""
        of_blocks = {name for name, block in self.of_blocks.items() if episodes.isdisjoint(block.indices)}
        return of_blocks | {name for index, name in self.of_pictures.items() if index not in episodes}

    def _add(self, planned: PlannedEpisode, original: Original, starts: Sequence[int]) -> str:
        copy, sha256 = self._written.episodes[planned.index], self._sha256
        videos = [(name, sha256(own.file), own.video.span_sec) for name, own in copy.videos.items()]
        table = [sha256(copy.file), copy.row_range]
        inline = table if copy.info.image_keys else []
        theirs = [original.content, original.episode.info.digest, original.edits]
        pictures = _digest(theirs, videos, inline, copy.row.length, self._cameras)
        if copy.info.cameras:
            self.of_pictures[planned.index] = pictures
        # Its row, and whatever its format adds to say where it lies.
        stated = [getattr(copy, each.name) for each in fields(copy) if each.name not in ("root", "info")]
        decided = [original.episode.row, original.dataset, original.held_out_as]
        used = planned.new_task_index
        tasks = [used, [(original.tasks.get(old), self._written.tasks.get(new)) for old, new in used.items()]]
        return _digest(pictures, table, starts[planned.index], stated, decided, tasks, self._datasets)


def _digest(*parts: object) -> str:
    return xxh3_128_hexdigest(repr(parts).encode())
