"""Our own reading and writing of MP4, held against FFmpeg's."""

from fractions import Fraction

import av
import numpy as np
import pytest

from eva_pipeline import EvaError
from eva_pipeline.base.batch import batch
from eva_pipeline.media import packets, remux
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.mp4 import plain_index
from tests.support.datasets import decode, label, overwrite_packet, picture, rotate, write_video

B_FRAMES = {"g": "5", "bf": "2", "b_strategy": "0", "sc_threshold": "0"}


def video(path, episode=0, frames=12, **options):
    write_video(path, [picture(episode, 0, frame) for frame in range(frames)], **options)
    return path


def ours(path):
    found = [
        (bytes(data), time, is_key, is_hidden)
        for own in Clip(path).packets()
        for data, time, is_key, is_hidden in zip(
            own.each(), own.times, own.is_key, own.is_hidden, strict=True
        )
    ]
    return found, Fraction(1, plain_index(path).ticks_per_second)


def ffmpegs(path):
    with av.open(
        path, options={"fflags": "noparse+nofillin", "codec_whitelist": "none"}, metadata_errors="ignore"
    ) as file:
        found = [(bytes(p), p.pts, p.is_keyframe, p.is_discard) for p in file.demux(video=0) if p.size]
        return found, file.streams.video[0].time_base


@pytest.mark.parametrize(
    "options",
    [
        B_FRAMES,
        {"g": "1"},
        {"fps": 29.97},
        {"timescale": 90000},
        {"codec": "libsvtav1"},
        {"codec": "libx265"},
    ],
)
def test_the_index_gives_the_packets_that_ffmpeg_gives(tmp_path, monkeypatch, options):
    monkeypatch.setattr(packets, "BULK_BYTES", 200)
    path = video(tmp_path / "a.mp4", **options)
    assert ours(path) == ffmpegs(path)


@pytest.mark.parametrize("options", [B_FRAMES, {"audio": True}, {"first": 3}, B_FRAMES | {"first": -7}])
def test_the_first_packet_is_the_one_that_ffmpeg_gives(tmp_path, options):
    path = video(tmp_path / "a.mp4", **options)
    assert Clip(path).first_packet() == ffmpegs(path)[0][0][0]


@pytest.mark.parametrize("options", [{"audio": True}, {"first": 3}, {"first": -2}])
def test_sound_and_edit_lists_are_left_to_ffmpeg(tmp_path, options):
    assert plain_index(video(tmp_path / "a.mp4", **options)) is None


@pytest.mark.slow
def test_whatever_byte_of_the_index_is_damaged_we_never_read_other_packets_than_ffmpeg(tmp_path):
    path = video(tmp_path / "a.mp4", frames=7, **B_FRAMES)
    sound, compared = path.read_bytes(), 0
    for at in range(sound.index(b"moov") - 4, sound.index(b"udta")):
        for flipped in (0x01, 0x80):
            path.write_bytes(sound[:at] + bytes([sound[at] ^ flipped]) + sound[at + 1 :])
            try:
                found = plain_index(path) and ours(path)
            except EvaError:
                continue
            if found:
                assert found == ffmpegs(path), at
                assert Clip(path).first_packet() == found[0][0][0], at
                compared += 1
    assert compared > 100


@pytest.mark.parametrize("index_at_front", [True, False])
@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
def test_ffmpeg_shows_each_frame_of_a_joined_video_at_its_time(tmp_path, suffix, index_at_front):
    clips = [Clip(video(tmp_path / f"{episode}.{suffix}", episode, **B_FRAMES)) for episode in range(2)]
    remux.join(clips, Fraction(30), joined := tmp_path / "joined.mp4", index_at_front=index_at_front)
    times, pictures = zip(*decode(joined), strict=True)
    assert list(map(label, pictures)) == [(episode, 0, frame) for episode in range(2) for frame in range(12)]
    assert np.allclose(times, np.arange(24) / 30) and ours(joined) == ffmpegs(joined)
    assert Clip(joined).codec() == clips[0].codec()
    with av.open(joined) as file:
        stream = file.streams.video[0]
        assert (stream.frames, stream.average_rate, stream.duration * stream.time_base) == (
            24,
            30,
            Fraction(4, 5),
        )


def test_a_sampled_picture_does_not_depend_on_the_video_before_it(tmp_path):
    """It did with PyAV 15, which `make interop` has."""
    full_range, usual = Clip(video(tmp_path / "a.mp4", pix_fmt="yuvj420p")), Clip(video(tmp_path / "b.mp4"))
    alone = usual.frame(0)
    with batch():
        full_range.frame(0)
        assert np.array_equal(usual.frame(0), alone)


@pytest.mark.parametrize(
    "options",
    [
        B_FRAMES,
        {"pix_fmt": "yuvj420p"},
        {"codec": "libsvtav1"},
        {"codec": "libx265"},
        {"codec": "libvpx-vp9"},
        {"audio": True},
        B_FRAMES | {"first": -7},
    ],
)
def test_a_first_frame_is_the_one_that_ffmpeg_shows_whichever_videos_came_before(tmp_path, options):
    clips = [Clip(video(tmp_path / f"{episode}.mp4", episode, **options)) for episode in range(4)]
    rotate(clips[1].path, 1)
    rotate(clips[3].path, 1)
    with batch():
        for clip in clips * 2:
            assert np.array_equal(clip.frame(0), next(clip.frames()))


def test_a_damaged_first_frame_is_blamed_on_its_own_file_and_harms_no_other(tmp_path):
    sound, damaged = (Clip(video(tmp_path / f"{episode}.mp4", episode)) for episode in range(2))
    overwrite_packet(damaged.path, 0)
    with batch():
        sound.frame(0)
        with pytest.raises(EvaError, match=r"1\.mp4"):
            damaged.frame(0)
        assert label(sound.frame(0)) == (0, 0, 0)
