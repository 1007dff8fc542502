"""What a video's packets tell without being decoded, and which of them a range of its frames needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import FileError
from eva_pipeline.media.bitstream import is_framed, starts_afresh
from eva_pipeline.media.packets import Packets


class Codec(NamedTuple):
    """What two videos must share for their packets to live in one stream."""

    name: str
    width: int
    height: int
    extradata: bytes
    colour: tuple[int, ...]


@dataclass(frozen=True)
class VideoScan:
    codec: Codec
    size: tuple[int, int]
    """Height and width, as it is shown."""
    frames: int
    stored_frames: int
    """Before any cut."""
    hidden_before: int
    hidden_after: int
    """Packets that are not shown: a video cut without encoding needs them to decode the rest."""
    order: Array
    """For each packet, its frame's place in the order of showing."""
    size_bytes: int
    digest: str
    """Of the codec's parameters, the shown packets' bytes, and their order of showing, before any cut."""
    tail: int
    """How many frames must be decoded to reach the last one."""
    first_sec: float
    last_sec: float
    jitter_sec: float
    """The furthest that a frame is from an even spacing between those two."""
    is_open_gop: bool
    """Whether some frames are shown before the keyframe that they are stored after. LeRobot misses those."""
    has_audio: bool = False
    stands_alone: bool = True
    """Whether its packets can be taken: they start on a keyframe, and no others lie among them."""
    fits_mp4: bool = True
    """Whether an MP4 of ours can hold those packets and their codec's parameters as they are."""
    turns: int = 0
    """How many quarter turns anticlockwise its pictures are shown with."""
    cut: range | None = None
    """Which of the clip's packets these are, if not all."""

    @property
    def packets(self) -> int:
        return self.hidden_before + self.frames + self.hidden_after

    def agrees_with(self, other: "VideoScan") -> bool:
        def read(scan: VideoScan) -> object:
            return scan.digest, scan.packets, scan.tail, scan.first_sec, scan.last_sec, scan.jitter_sec

        return read(self) == read(other)

    def grid_error_sec(self, start_sec: float, fps: float) -> float:
        """About the furthest that a frame is from start + frame / fps."""
        end_sec = start_sec + (self.stored_frames - 1) / fps
        return max(abs(self.first_sec - start_sec), abs(self.last_sec - end_sec), self.jitter_sec)


class PacketList:
    """One pass over a clip's packets, in the order of decoding."""

    def __init__(self, path: Path, codec: Codec, bulks: Iterable[Packets], *, framing: bool) -> None:
        self.codec, self.digest = codec, xxh3_128(repr(tuple(codec)).encode())
        self.keyframes: dict[int, bool] = {}
        """By position, whether each starts afresh."""
        times, sizes, shown_times = ([np.zeros(0, np.int64)] for _ in range(3))
        count = 0
        for packets in bulks:
            if framing and not (is_whole := is_framed(codec.name, codec.extradata, packets)).all():
                frame = sum(map(len, shown_times)) + is_whole.argmin()
                raise FileError(path, f"the video is corrupt near frame {frame}")
            positions = (count + np.flatnonzero(packets.is_key)).tolist()
            for position, keyframe in zip(positions, packets.each(packets.is_key), strict=True):
                self.keyframes[position] = starts_afresh(codec.name, keyframe)
            shown = packets.where(~packets.is_hidden)
            times.append(packets.times)
            sizes.append(packets.sizes)
            shown_times.append(shown.times)
            self.digest.update(shown.data)
            count += len(packets)
        self.times, self.sizes, self.shown = map(np.concatenate, (times, sizes, shown_times))
        self.order = places(self.times)
        self.digest.update((self.order if len(self.shown) == count else places(self.shown)).tobytes())

    def scan(self, tick_sec: float, keep: slice) -> VideoScan:
        times, shown = self.times, np.sort(self.shown) if len(self.shown) else np.zeros(1, np.int64)
        seconds = shown * tick_sec
        # For each packet, the earliest time of it and all that follow.
        earliest = np.minimum.accumulate(times[::-1])[::-1]
        before = int((times < shown[0]).sum())
        whole = VideoScan(
            codec=self.codec,
            size=(self.codec.height, self.codec.width),
            frames=len(self.shown),
            stored_frames=len(self.shown),
            hidden_before=before,
            hidden_after=len(times) - len(self.shown) - before,
            order=_small(self.order),
            size_bytes=int(self.sizes.sum()),
            digest=self.digest.hexdigest(),
            tail=len(times) - max(self.keyframes, default=0),
            first_sec=float(seconds[0]),
            last_sec=float(seconds[-1]),
            jitter_sec=float(np.abs(seconds - np.linspace(seconds[0], seconds[-1], len(seconds))).max()),
            is_open_gop=any(earliest[at] < times[at] for at in self.keyframes),
        )
        kept = shown[keep]
        if len(kept) in (0, len(shown)):
            return whole
        needed = np.flatnonzero((kept[0] <= times) & (times <= kept[-1]))
        starts = (at for at, is_fresh in self.keyframes.items() if is_fresh and earliest[at] == times[at])
        cut = range(max((at for at in starts if times[at] <= kept[0]), default=0), int(needed[-1]) + 1)
        taken = times[cut.start : cut.stop]
        return replace(
            whole,
            frames=len(kept),
            hidden_before=int((taken < kept[0]).sum()),
            hidden_after=int((taken > kept[-1]).sum()),
            order=_small(places(taken)),
            size_bytes=int(self.sizes[cut.start : cut.stop].sum()),
            tail=cut.stop - max((at for at in self.keyframes if at < cut.stop), default=0),
            cut=cut,
        )


def places(times: Array) -> Array:
    """For each packet, its frame's place in the order of showing."""
    return times.argsort(kind="stable").argsort(kind="stable")


def _small(order: Array) -> Array:
    return order.astype(np.min_scalar_type(len(order)))
