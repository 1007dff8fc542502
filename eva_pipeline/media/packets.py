"""Video packets in bulk, so that Python need not touch each one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import FileError
from eva_pipeline.media.decoding import Packet, shown_at
from eva_pipeline.media.mp4 import Index

BULK_BYTES = 2**22


@dataclass(frozen=True)
class Packets:
    """Some megabytes of them, in the order of decoding. Each array has a value for each."""

    data: bytes
    sizes: Array
    times: Array
    """When each is shown, in its stream's ticks."""
    is_key: Array
    is_hidden: Array

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def bounds(self) -> Array:
        """Where each begins in `data`, and where the last ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    def each(self, chosen: Array | slice = slice(None)) -> Iterator[memoryview]:
        data, starts, ends = memoryview(self.data), self.bounds[:-1][chosen], self.bounds[1:][chosen]
        return (data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True))

    def where(self, chosen: Array) -> Self:
        if chosen.all():
            return self
        data, edges = memoryview(self.data), np.flatnonzero(np.diff(chosen, prepend=False, append=False))
        runs = (data[start:end] for start, end in self.bounds[edges].reshape(-1, 2).tolist())
        arrays = (self.sizes, self.times, self.is_key, self.is_hidden)
        return type(self)(b"".join(runs), *(array[chosen] for array in arrays))


def from_index(path: Path, index: Index, wanted: range) -> Iterator[Packets]:
    offsets, sizes = (array[wanted.start : wanted.stop] for array in (index.offsets, index.sizes))
    follows_on = offsets[1:] == (offsets + sizes)[:-1]
    bulks = sizes.cumsum() // BULK_BYTES
    breaks = np.flatnonzero(~follows_on | (bulks[1:] > bulks[:-1])) + 1
    with path.open("rb") as file:
        for start, stop in pairwise([0, *breaks.tolist(), len(sizes)] if wanted else []):
            own, size_bytes = slice(wanted.start + start, wanted.start + stop), int(sizes[start:stop].sum())
            file.seek(int(offsets[start]))
            if len(data := file.read(size_bytes)) < size_bytes:
                raise FileError(path, "the video was cut short while it was read")
            yield Packets(
                data, index.sizes[own], index.times[own], index.is_key[own], np.zeros(stop - start, bool)
            )


def from_ffmpeg(path: Path, packets: Iterable[Packet]) -> Iterator[Packets]:
    held, size_bytes = list[Packet](), 0
    for number, packet in enumerate(packets):
        if packet.is_corrupt:
            raise FileError(path, f"the video is corrupt near frame {number}")
        held.append(packet)
        size_bytes += packet.size
        if size_bytes >= BULK_BYTES:
            yield _gathered(held)
            held, size_bytes = [], 0
    if held:
        yield _gathered(held)


def _gathered(packets: list[Packet]) -> Packets:
    return Packets(
        b"".join(packets),
        np.array([packet.size for packet in packets]),
        np.array([packet.pts or shown_at(packet) for packet in packets]),  # Mostly without the call.
        np.array([packet.is_keyframe for packet in packets]),
        np.array([packet.is_discard for packet in packets]),
    )
