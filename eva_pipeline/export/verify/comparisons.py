"""Names each comparison of a dataset with its source, so that a later export can tell which it has made."""

from collections.abc import Sequence
from dataclasses import fields

from xxhash import xxh3_128_hexdigest

from eva_pipeline.catalog.cache import load
from eva_pipeline.export.table_statistics import Block
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.model.manifest import Audit
from eva_pipeline.model.source import Source


class Comparisons:
    """A name is a digest of both sides, and of all else that the outcome depends on."""

    def __init__(
        self,
        written: Source,
        source: Source,
        originals: Sequence[Original | None],
        audit: Audit,
        rules: object,
    ) -> None:
        self.of_pictures: dict[int, str] = {}
        """By episode. These outlast a new numbering."""
        self._of_episodes: dict[int, str] = {}
        info, sha256, first_frame = written.info, audit.listed.get, 0
        cameras = _digest(info.fps, [info.features[name] for name in info.cameras])
        texts = [(each.tasks, each.side_files.subtasks) for each in source.stored_datasets]
        datasets = _digest(written.description, written.tasks, source.description, texts, rules)
        for copy, original in zip(written.episodes, originals, strict=True):
            frames = range(first_frame, first_frame := first_frame + (copy.row.length or 0))
            if original is None:
                continue
            videos = [(name, sha256(own.file), own.video.span_sec) for name, own in copy.videos.items()]
            table = [sha256(copy.file), copy.row_range]
            inline = table if info.image_keys else []
            pictures = _digest(original.content, original.edits, videos, inline, len(frames), cameras)
            if info.cameras:
                self.of_pictures[copy.index] = pictures
            # Its row, and whatever its format adds to say where it lies.
            stated = [getattr(copy, each.name) for each in fields(copy) if each.name not in ("root", "info")]
            decided = [original.episode.row, original.dataset, original.held_out_as]
            self._of_episodes[copy.index] = _digest(pictures, table, frames, stated, decided, datasets)

    def of_block(self, block: Block) -> str | None:
        """Of its episodes' pictures, tables and rows, and of the statistics that they were held against."""
        episodes, statistics = list(map(self._of_episodes.get, block.indices)), load(block.path)
        return _digest(episodes, xxh3_128_hexdigest(statistics)) if statistics and all(episodes) else None

    def without(self, episodes: set[int], blocks: Sequence[Block]) -> set[str]:
        """All the names, less those that are about any of these episodes."""
        of_blocks = (self.of_block(block) for block in blocks if episodes.isdisjoint(block.indices))
        of_pictures = (name for index, name in self.of_pictures.items() if index not in episodes)
        return {*filter(None, of_blocks), *of_pictures}


def _digest(*parts: object) -> str:
    return xxh3_128_hexdigest(repr(parts).encode())
