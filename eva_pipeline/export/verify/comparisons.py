"""Names each comparison of a dataset with its source, so that a later export can tell which it has made."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Self

from xxhash import xxh3_128_hexdigest

from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.model.manifest import Audit
from eva_pipeline.model.source import Source


@dataclass
class Comparisons:
    """By episode, a digest of both sides, and of all else that the outcome depends on."""

    pictures: dict[int, str] = field(default_factory=dict)
    whole: dict[int, str] = field(default_factory=dict)
    """Of its pictures, its table and its row. Unlike the pictures', it changes with the numbering."""

    @classmethod
    def of(
        cls,
        written: Source,
        source: Source,
        originals: Sequence[Original | None],
        audit: Audit,
        expected: Expectations,
        subtasks: dict[int, str],
    ) -> Self:
        found, info, sha256 = cls(), written.info, audit.listed.get
        texts = [(each.tasks, each.side_files.subtasks) for each in source.stored_datasets]
        of_cameras = _digest(info.fps, [info.features[name] for name in info.cameras])
        of_all = _digest(written.description, written.tasks, subtasks, source.description, texts, expected)
        for copy, original in zip(written.episodes, originals, strict=True):
            if original is None:
                continue
            videos = [(name, sha256(own.file), own.video.span_sec) for name, own in copy.videos.items()]
            table = [sha256(copy.file), copy.row_range]
            inline = table if info.image_keys else []
            pictures = _digest(original.content, original.edits, videos, inline, copy.row.length, of_cameras)
            if info.cameras:
                found.pictures[copy.index] = pictures
            stated = [getattr(copy, each.name) for each in fields(copy) if each.name not in ("root", "info")]
            decided = [original.episode.row, original.dataset, original.held_out_as]
            found.whole[copy.index] = _digest(pictures, table, stated, decided, of_all)
        return found


def _digest(*parts: object) -> str:
    return xxh3_128_hexdigest(repr(parts).encode())
