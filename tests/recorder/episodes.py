"""What a bench has saved."""

from tests.support.datasets import (
    decode,
    label,
    read_rows,
    video_of,
)

HIGH = "observation.images.cam_high"


def rows(bench):
    return read_rows(bench.raw / "meta/episodes.jsonl")


def shown_frames(bench, episode):
    return [label(frame)[2] for _, frame in decode(video_of(bench.raw, episode, HIGH))]
