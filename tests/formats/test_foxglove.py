import json
import sys
from collections import defaultdict

import av
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_protobuf.decoder import DecoderFactory

from eva_pipeline import EvaError, edit_episodes, open_export
from eva_pipeline.media import elementary
from tests.support.datasets import CAMERAS, decode, export, label, make_dataset, state, video_of, write_video

DECODERS = {"h264": "h264", "h265": "hevc", "av1": "libdav1d", "vp9": "vp9"}
EPISODE = "data/chunk-000/episode_000000.mcap"


def messages(subset):
    found = defaultdict(list)
    with (subset / EPISODE).open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        for schema, channel, message, decoded in reader.iter_decoded_messages():
            assert message.log_time == round(len(found[channel.topic]) * 1e9 / 30)
            assert (schema.encoding, channel.message_encoding) == ("protobuf", "protobuf")
            found[channel.topic].append(decoded)
    return found


def played(videos):
    """By a fresh decoder, of which each message must give one frame that is no B-frame."""
    decoder = av.CodecContext.create(DECODERS[videos[0].format], "r")
    frames = [frame for each in videos for frame in decoder.decode(av.Packet(each.data))] + decoder.decode()
    assert av.video.frame.PictureType.B not in [frame.pict_type for frame in frames]
    return [frame.to_ndarray(format="rgb24") for frame in frames]


def one_episode(folder, **video):
    return make_dataset(folder / "raw", [{"length": 12, "video": video}], cameras=CAMERAS[:1])


@pytest.mark.parametrize(
    ("name", "video"),
    [
        ("h264", {"bf": "0", "sc_threshold": "0"}),
        ("h265", {"codec": "libx265", "x265-params": "log-level=none:bframes=0:scenecut=0:open-gop=0"}),
        ("av1", {"codec": "libsvtav1"}),
        ("vp9", {"codec": "libvpx-vp9", "keyint_min": "4"}),
    ],
)
def test_packets_are_copied_and_play_from_any_keyframe(tmp_path, name, video):
    raw = one_episode(tmp_path, g="4", **video)
    made, source = export(raw, "foxglove"), [frame for _, frame in decode(video_of(raw, 0))]
    videos = messages(made.accepted)["/cameras/top"]
    assert (made.record.warnings, videos[0].format) == ([], name)
    assert videos[0].DESCRIPTOR.full_name == "foxglove.CompressedVideo"
    for start in (0, 8):
        np.testing.assert_array_equal(played(videos[start:]), source[start:])
    np.testing.assert_array_equal(open_export(made.accepted).frame(0, CAMERAS[0], 10), source[10])


@pytest.mark.parametrize(
    ("video", "cause"),
    [
        ({"x264-params": "b-adapt=0:scenecut=0"}, "B-frames"),
        ({"codec": "mpeg4"}, "mpeg4"),
        ({"codec": "mjpeg", "pix_fmt": "yuvj444p", "size": (33, 65)}, "mjpeg"),
    ],
)
def test_what_viewers_cannot_play_is_encoded_and_said(tmp_path, video, cause):
    made = export(one_episode(tmp_path, **video), "foxglove")
    assert [label(each)[2] for each in played(messages(made.accepted)["/cameras/top"])] == [*range(12)]
    assert [f"viewers cannot play {cause}" in warning for warning in made.record.warnings] == [True]


@pytest.mark.parametrize(("start", "is_copied"), [(4, True), (5, False)])
def test_a_trim_copies_packets_only_from_a_keyframe(tmp_path, start, is_copied):
    edit_episodes(raw := one_episode(tmp_path, bf="0", g="4", sc_threshold="0"), 0, trim=(start, 10))
    made = export(raw, "foxglove")
    assert [label(each)[2] for each in played(messages(made.accepted)["/cameras/top"])] == [*range(start, 10)]
    assert bool(made.record.episodes[0].packet_digests) == is_copied


def test_signals_have_named_channels_and_the_row_is_a_metadata_record(tmp_path):
    accepted = export(one_episode(tmp_path), "foxglove").accepted
    found, expected = messages(accepted), state(0, 12)
    assert [[each.a, each.b, each.gripper] for each in found["/observation/state"]] == expected.tolist()
    assert [each.frame_index for each in found["/frame"]] == [*range(12)]
    assert [(joint.name, joint.position) for joint in found["/joint_states"][5].joints] == list(
        zip(["a", "b", "gripper"], expected[5].tolist(), strict=True)
    )
    with (accepted / EPISODE).open("rb") as file:
        [record] = make_reader(file).iter_metadata()
    assert json.loads(record.metadata["task"]) == "stack"


def test_names_that_protobuf_cannot_spell_and_values_that_json_cannot_are_kept(tmp_path):
    values = np.array([[np.nan, -0.0, np.inf]] * 4, np.float32)
    features = {"action": {"dtype": "float32", "shape": [3], "names": ["肩", "1st joint", "1st.joint"]}}
    columns = {"action": values.tolist(), "frame": [1, 2, 3, 4], "力": [0.5] * 4}
    raw = make_dataset(
        tmp_path / "raw", [{"columns": columns, "qc_verdict": "fail"}], cameras=(), features=features
    )
    read = open_export(export(raw, "foxglove").rejected).columns(0)
    assert read["action"].astype(np.float32).tobytes() == values.tobytes()
    assert (read["frame"].tolist(), read["力"].tolist()) == ([1, 2, 3, 4], [0.5] * 4)


def test_a_copy_is_little_larger_than_its_source(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{"length": 60}], cameras=CAMERAS[:1])
    noise = np.random.default_rng(0).integers(0, 256, (60, 64, 64, 3), np.uint8)
    write_video(video_of(raw, 0), list(noise), bf="0", g="2", preset="ultrafast")
    sizes = [
        sum(path.stat().st_size for path in root.rglob("*.*"))
        for root in (raw, export(raw, "foxglove").accepted)
    ]
    assert sizes[1] <= 1.2 * sizes[0]


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda packets: [*packets[:-1], packets[-1] + b"\x80"], "packets of .* are not the source's"),
        (
            lambda packets: [*packets[:4], packets[4][packets[4].rindex(b"\0\0\1") :], *packets[5:]],
            "keyframe without its parameters",
        ),
    ],
)
def test_a_spoilt_stream_is_not_published(tmp_path, monkeypatch, spoil, fault):
    real = elementary.self_contained
    monkeypatch.setattr(elementary, "self_contained", lambda clip: spoil(list(real(clip))))
    with pytest.raises(EvaError, match=fault):
        export(one_episode(tmp_path, bf="0", g="4", sc_threshold="0"), "foxglove")


def test_without_its_extra_it_gives_the_install_command(raw, monkeypatch):
    monkeypatch.delitem(sys.modules, "eva_pipeline.formats.foxglove", raising=False)
    monkeypatch.setitem(sys.modules, "mcap_protobuf.decoder", None)
    with pytest.raises(EvaError, match=r"pip install '\.\[foxglove\]'"):
        export(raw, "foxglove")
