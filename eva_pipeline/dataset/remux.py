"""Joins videos by copying their packets. Nothing is encoded again."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import cast

import av

from eva_pipeline.dataset.video import Packet, VideoScan, open_video, places, read_packets, shown_at

MIN_TICKS_PER_SECOND = 10_000


def join(parts: Sequence[tuple[Path, VideoScan]], rate: Fraction, target: Path) -> None:
    """Write the videos, which share one codec, as one MP4 whose frame n is shown at exactly n / rate.

    Times come from counting frames, so the sources' time bases, offsets and jitter leave no trace.
    """
    ticks_per_frame = rate.denominator * -(-MIN_TICKS_PER_SECOND // rate.numerator)
    ticks_per_second = int(rate * ticks_per_frame)
    time_base = Fraction(1, ticks_per_second)
    delay = max(scan.reorder_delay for _, scan in parts)
    options = {
        "movflags": "faststart",
        "video_track_timescale": str(ticks_per_second),
        # The edit list that undoes the B-frame delay is rounded to this scale, by default milliseconds.
        "movie_timescale": str(ticks_per_second),
    }
    with av.open(target, "w", format="mp4", options=options) as shard:
        with open_video(parts[0][0], probe=True) as (_, template):
            stream = shard.add_stream_from_template(template, opaque=True)
        stream.time_base = time_base
        start = 0
        for path, scan in parts:
            times = [shown_at(packet) for packet in read_packets(path)]
            for position, (packet, place) in enumerate(
                zip(read_packets(path), places(times).tolist(), strict=True)
            ):
                packet = _shown(packet) if packet.is_discard else packet
                packet.stream = stream
                packet.time_base = time_base
                packet.pts = (start + place) * ticks_per_frame
                packet.dts = (start + position - delay) * ticks_per_frame
                packet.duration = ticks_per_frame
                shard.mux_one(packet)
            start += scan.packets


def _shown(hidden: Packet) -> Packet:
    """A hidden packet as an ordinary one. In the shard it lies outside its episode's span."""
    packet = cast(Packet, av.Packet(bytes(hidden)))
    packet.is_keyframe = hidden.is_keyframe
    return packet
