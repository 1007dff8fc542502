"""Decides which episodes share a file in LeRobot v3.0."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from eva_pipeline.formats.lerobot import video_bytes
from eva_pipeline.model.blocks import as_if_untrimmed, runs, table_blocks
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode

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
    return _numbered(table_blocks(plan), plan)


def video_shards(plan: PlannedDataset, tables: list[Shard], camera: str) -> list[Shard]:
    """A camera's shards roll with the table's, and besides at their own limits or a new codec."""
    blocks = (
        run
        for table in tables
        for run in runs(
            [episode for episode in table.episodes if camera in episode.video_keys],
            kind=partial(_codec, camera),
            sizes=partial(_video_sizes, camera),
            limits=[MAX_VIDEO_BYTES, MAX_VIDEO_SECONDS * plan.info.fps, MAX_RESAMPLED_FRAMES],
        )
    )
    return _numbered(blocks, plan)


def packet_count(episode: PlannedEpisode, camera: str) -> int:
    """Its frames, and any hidden packets that they need."""
    video = episode.packets(camera)
    return video.packets if video else episode.length


def _video_sizes(camera: str, episode: PlannedEpisode) -> list[int]:
    edits = episode.source.edits
    resampled = episode.length if edits.resamples(edits.stored_name(camera)) else 0
    packets = packet_count(episode, camera)
    return as_if_untrimmed(episode, [video_bytes(episode, camera), packets, resampled], packets)


def _codec(camera: str, episode: PlannedEpisode) -> object:
    video = episode.packets(camera)
    return (video.codec, video.turns) if video else "encoded"


def _numbered(blocks: Iterable[list[PlannedEpisode]], plan: PlannedDataset) -> list[Shard]:
    return [Shard(*divmod(number, plan.info.chunks_size), block) for number, block in enumerate(blocks)]
