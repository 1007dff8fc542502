"""Decides which episodes share a file in LeRobot v3.0.

Files are cut at round source indices, not filled to the brim. So an episode that comes, goes or is trimmed
leaves the other video files as they were, and neither an export nor a delivery need make them again.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from eva_pipeline.formats.lerobot import video_bytes
from eva_pipeline.model.plan import BLOCK_EPISODES, PlannedDataset, PlannedEpisode

MAX_TABLE_BYTES = 100 * 2**20
MAX_VIDEO_BYTES = 200 * 10**6
# LeRobot compares frame times as float32; past 1,024 s their spacing exceeds its tolerance.
MAX_VIDEO_SECONDS = 1_000
# One worker encodes a shard, and one edit has all of it encoded again.
MAX_RESAMPLED_FRAMES = 2_000


@dataclass(frozen=True)
class Shard:
    chunk_index: int
    file_index: int
    episodes: list[PlannedEpisode]

    @property
    def place(self) -> dict[str, int]:
        return {"chunk_index": self.chunk_index, "file_index": self.file_index}


def table_shards(plan: PlannedDataset) -> list[Shard]:
    runs = _runs(
        plan.episodes,
        kind=lambda episode: episode.scan.schema_digest,
        sizes=lambda episode: [*_as_if_untrimmed(episode, [episode.scan.table_bytes], episode.length), 1],
        limits=[MAX_TABLE_BYTES, BLOCK_EPISODES],
    )
    return _numbered(runs, plan)


def video_shards(plan: PlannedDataset, tables: list[Shard], camera: str) -> list[Shard]:
    """A camera's shards roll with the table's, and besides at their own limits or a new codec."""
    runs = (
        run
        for table in tables
        for run in _runs(
            [episode for episode in table.episodes if camera in episode.video_keys],
            kind=partial(_codec, camera),
            sizes=partial(_video_sizes, camera),
            limits=[MAX_VIDEO_BYTES, MAX_VIDEO_SECONDS * plan.info.fps, MAX_RESAMPLED_FRAMES],
        )
    )
    return _numbered(runs, plan)


def packet_count(episode: PlannedEpisode, camera: str) -> int:
    """Its frames, and any hidden packets that they need."""
    video = episode.packets(camera)
    return video.packets if video else episode.length


def _video_sizes(camera: str, episode: PlannedEpisode) -> list[int]:
    edits = episode.source.edits
    resampled = episode.length if edits.resamples(edits.stored_name(camera)) else 0
    packets = packet_count(episode, camera)
    return _as_if_untrimmed(episode, [video_bytes(episode, camera), packets, resampled], packets)


def _codec(camera: str, episode: PlannedEpisode) -> object:
    video = episode.packets(camera)
    return (video.codec, video.turns) if video else "encoded"


def _runs(
    episodes: list[PlannedEpisode],
    kind: Callable[[PlannedEpisode], object],
    sizes: Callable[[PlannedEpisode], list[int]],
    limits: list[float],
) -> Iterator[list[PlannedEpisode]]:
    """Consecutive episodes of one kind whose sizes stay within the limits. An episode is never cut."""
    untrimmed = {each.index: sizes(each) for each in episodes}

    def fits(block: list[PlannedEpisode], width: int) -> bool:
        """As if no index of the block were missing, so that it hardly matters which are."""
        totals = map(sum, zip(*(untrimmed[episode.index] for episode in block), strict=True))
        slots = max(width, len(block))
        return all(total * slots <= limit * len(block) for total, limit in zip(totals, limits, strict=True))

    width = 1 << max((each.source.source_index for each in episodes), default=0).bit_length()
    for block in _blocks(episodes, width, fits):
        for _, run in groupby(block, kind):
            yield list(run)


def _blocks(
    episodes: list[PlannedEpisode], width: int, fits: Callable[[list[PlannedEpisode], int], bool]
) -> Iterator[list[PlannedEpisode]]:
    """Cut at each multiple of `width` among the source indices, and halve each block until it fits.

    In a mix, these are the indices in each episode's own dataset, which stay as an earlier one grows.
    """
    for _, members in groupby(episodes, lambda e: (e.source.origin, e.source.source_index // width)):
        block = list(members)
        if fits(block, width):
            yield block
        elif width == 1:
            yield from ([episode] for episode in block)
        else:
            yield from _blocks(block, width // 2, fits)


def _as_if_untrimmed(episode: PlannedEpisode, sizes: list[int], frames: int) -> list[int]:
    """The sizes are those of so many frames. A trimmed video holds more than it shows."""
    length = max(1, frames)
    whole_length = max(length, (episode.source.unedited.row.length or 0) // episode.source.edits.step)
    return [size * whole_length // length for size in sizes]


def _numbered(runs: Iterable[list[PlannedEpisode]], plan: PlannedDataset) -> list[Shard]:
    return [Shard(*divmod(number, plan.info.chunks_size), run) for number, run in enumerate(runs)]
