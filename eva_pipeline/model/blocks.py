"""Cuts a plan's episodes into blocks at round source indices, and fills none to the brim.

So an episode that comes, goes or is trimmed leaves the other blocks as they were, and neither an export
nor a delivery need make their files again.
"""

from collections.abc import Callable, Iterator
from itertools import groupby

from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode

# A changed episode has the tables of its whole block read again. A v3.0 export states the bytes,
# and `verify` holds it to them.
BLOCK_EPISODES, BLOCK_BYTES = 128, 100 * 2**20


def table_blocks(plan: PlannedDataset) -> Iterator[list[PlannedEpisode]]:
    return runs(
        plan.episodes,
        kind=lambda episode: episode.scan.schema_digest,
        sizes=lambda episode: [*as_if_untrimmed(episode, [episode.scan.table_bytes], episode.length), 1],
        limits=[BLOCK_BYTES, BLOCK_EPISODES],
    )


def runs(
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
    for block in _halved(episodes, width, fits):
        for _, run in groupby(block, kind):
            yield list(run)


def _halved(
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
            yield from _halved(block, width // 2, fits)


def as_if_untrimmed(episode: PlannedEpisode, sizes: list[int], frames: int) -> list[int]:
    """The sizes are those of so many frames. A trimmed video holds more than it shows."""
    length = max(1, frames)
    whole_length = max(length, (episode.source.unedited.row.length or 0) // episode.source.edits.step)
    return [size * whole_length // length for size in sizes]
