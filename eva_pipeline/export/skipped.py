"""Permission to leave broken episodes out covers those that were named, for as long as they are broken."""

from collections.abc import Iterator
from contextlib import suppress

from eva_pipeline.base.documents import read_json
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.fingerprint import Fingerprint
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import SkippedEpisode, metadata_sha256
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model import layout
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import Subset
from eva_pipeline.model.source import Source


def skipped_before(source: Source) -> set[int]:
    """Today's numbers of those that the dataset's exports were allowed to leave out."""
    episodes, found = {episode.index: episode for episode in source.episodes}, set()
    for then in _skipped(source):
        now = episodes.get(then.index)
        said = now and metadata_sha256(source, now, then.task_indices)
        if now and (said == then.metadata_sha256 or _has_files_of(then, now)):
            found.add(then.index)
        else:  # Episodes that share their files cannot be told by those.
            unshared = (each for each in source.episodes if not each.spans)
            found.update(each.index for each in unshared if _has_files_of(then, each))
    return found


def _skipped(source: Source) -> Iterator[SkippedEpisode]:
    for pair in (Pair(source.root, name) for name in FORMATS):
        with suppress(DatasetError):  # The marker is far quicker to read than the record.
            has_any = read_json(pair.path / Subset.REJECTED / layout.MARKER).get("skipped_episodes")
            if has_any and (record := pair.record()):
                yield from (each for each in record.skipped if not each.is_unwanted)


def _has_files_of(then: SkippedEpisode, now: Episode) -> bool:
    """Under whatever names. Empty and missing files are those of any episode."""
    known: list[Fingerprint] = [each for each in then.files.values() if each and each.size_bytes]
    return bool(known) and all(any(each.matches(now.root / file) for file in now.files) for each in known)
