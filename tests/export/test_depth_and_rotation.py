"""A reader gets the distances and the upright pictures of the source, in every format."""

import math

import av
import h5py
import numpy as np
import pytest

from eva_pipeline import EvaError, edit_episodes, merge_datasets, open_export
from eva_pipeline.media.depth import Quantizer
from eva_pipeline.model.scan import Scan
from tests.support.commands import answer, done, refusal
from tests.support.datasets import (
    CAMERAS,
    edit_json,
    export,
    label,
    make_dataset,
    picture,
    read_json,
    rotate,
    table_of,
    video_of,
    write_video,
)
from tests.support.v3 import VIDEO, set_columns

DEPTH = "observation.images.depth"
WALL_MM = 1000


def code_of(millimetres, depth_max):
    return round(4095 * math.log((millimetres / 1000 + 3.5) / 3.51) / math.log((depth_max + 3.5) / 3.51))


def distances(root):
    """Of each frame of a v3.0 dataset, by the formula of LeRobot's documentation."""
    info, found = read_json(root / "meta/info.json")["features"][DEPTH]["info"], []
    low, high = (math.log(info[f"video.depth_{end}"] + info["video.shift"]) for end in ("min", "max"))
    for path in sorted((root / "videos" / DEPTH).glob("*/*.mp4")):
        with av.open(path) as file:
            codes = [frame.to_ndarray(format="gray12le")[0, 0] for frame in file.decode(video=0)]
        found += (1000 * (math.exp(low + code / 4095 * (high - low)) - info["video.shift"]) for code in codes)
    return found


def write_depth(path, values, codec, pix_fmt, **options):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 30, options=options, width=64, height=64, pix_fmt=pix_fmt)
        for value in values:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 64), value, np.uint16), pix_fmt)))
        file.mux(stream.encode())


def with_depth(root, depth_max=None, unit="mm"):
    """A wall that comes 10 mm closer with each frame. Without `depth_max`, the video holds millimetres."""
    stated = {
        "is_depth_map": True,
        "depth_unit": unit,
        "video.pix_fmt": "gray12le" if depth_max else "gray16le",
    }
    stated |= Quantizer(depth_max=depth_max).to_info() if depth_max else {}
    feature = {
        "dtype": "video",
        "shape": [64, 64, 1],
        "names": ["height", "width", "channels"],
        "info": stated,
    }
    raw = make_dataset(root, [{"length": 8}], cameras=[DEPTH], features={DEPTH: feature})
    walls, path = [WALL_MM - 10 * frame for frame in range(8)], video_of(raw, 0, DEPTH)
    if depth_max:
        options = {"g": "2", "x265-params": "lossless=1:log-level=none"}
        write_depth(path, [code_of(wall, depth_max) for wall in walls], "libx265", "gray12le", **options)
    else:
        write_depth(path, walls, "ffv1", "gray16le")
    return raw, walls


def test_lerobots_own_depth_raises_no_alarm_and_is_copied(tmp_path):
    raw, walls = with_depth(tmp_path / "raw", 10)
    assert "NOT_SEEKABLE" not in str(answer("check", raw))
    assert "black_camera" not in [each["code"] for each in answer("inspect", raw)["episodes"][0]["findings"]]
    exported = export(raw, repair=True, deep=True)
    assert exported.record.episodes[0].packet_digests
    assert distances(exported.accepted) == pytest.approx(walls, abs=1)


@pytest.mark.parametrize(("unit", "largest"), [("mm", 990), ("m", 0.99)])
def test_other_formats_and_the_statistics_get_distances(tmp_path, unit, largest):
    raw, walls = with_depth(tmp_path / "raw", 10, unit)
    edit_episodes(raw, 0, trim="1:7")
    for name in ("v21", "v3"):
        stated = read_json(export(raw, name, deep=True).accepted / "meta/stats.json")[DEPTH]
        assert stated["max"] == [[[pytest.approx(largest, rel=0.02)]]]
    with h5py.File(export(raw, "aloha", deep=True).accepted / "episode_0.hdf5") as file:
        assert file["observations/images_depth/depth"][:, 0, 0, 0].tolist() == pytest.approx(
            walls[1:7], abs=1
        )
    for name in ("hdf5", "mcap", "foxglove", "rlds"):
        frames = open_export(export(raw, name, deep=True).accepted).frames(0, DEPTH)
        assert [int(frame[0, 0, 0]) for frame in frames] == pytest.approx(walls[1:7], abs=1)


def test_sources_with_other_ranges_merge_into_one_that_covers_both(tmp_path):
    (near, walls), (far, _) = with_depth(tmp_path / "near", 3), with_depth(tmp_path / "far", 10)
    exported = export(merge_datasets(tmp_path / "mix", [near, far]), deep=True)
    assert distances(exported.accepted) == pytest.approx(walls * 2, abs=1.5)
    assert [bool(episode.packet_digests) for episode in exported.record.episodes] == [False, True]


def mix_with_a_corrected_range(tmp_path, name):
    """The mix's own range stays, since its first source's covers both."""
    (far, _), (near, _) = with_depth(tmp_path / "far", 10), with_depth(tmp_path / "near", 5)
    true, wrong = (read_json(near / "meta/info.json")["features"] for _ in range(2))
    wrong[DEPTH]["info"]["video.depth_max"] = 8
    edit_json(near / "meta/info.json", features=wrong)
    export(mix := merge_datasets(tmp_path / "mix", [far, near]), name)
    edit_json(near / "meta/info.json", features=true)
    return mix


@pytest.mark.parametrize("name", ["v3", "hdf5", "mcap", "aloha", "foxglove", "rlds"])
def test_a_corrected_range_of_a_source_reaches_the_next_export(tmp_path, name, caplog):
    exported = export(mix_with_a_corrected_range(tmp_path, name), name)
    assert open_export(exported.accepted).frame(1, DEPTH, 0)[0, 0, 0] == pytest.approx(WALL_MM, abs=2)
    assert "made again" not in caplog.text


def test_pictures_that_are_kept_though_their_range_was_corrected_are_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(Scan, "identity", lambda scan, camera=None: f"{scan.episode.file} {camera}")
    exported = export(mix_with_a_corrected_range(tmp_path, "hdf5"), "hdf5")
    assert open_export(exported.accepted).frame(1, DEPTH, 0)[0, 0, 0] == pytest.approx(WALL_MM, abs=2)


@pytest.mark.skipif("ffv1" not in av.open("/dev/null", "w", format="mp4").supported_codecs, reason="PyAV 15")
def test_millimetres_become_codes_only_where_lerobot_needs_them(tmp_path):
    raw, walls = with_depth(tmp_path / "raw")
    exported = export(raw)
    assert distances(exported.accepted) == pytest.approx(walls, abs=1.5)
    assert "within 2 mm at 1 m" in " ".join(exported.record.warnings)
    assert (
        video_of(export(raw, "v21").accepted, 0, DEPTH).read_bytes() == video_of(raw, 0, DEPTH).read_bytes()
    )


def test_verification_finds_codes_that_stand_for_other_distances(tmp_path, monkeypatch):
    mix = merge_datasets(tmp_path / "mix", [with_depth(tmp_path / str(far), far)[0] for far in (3, 10)])
    codes = Quantizer.codes
    monkeypatch.setattr(Quantizer, "codes", lambda self, millimetres: codes(self, millimetres) + 3)
    with pytest.raises(EvaError, match="mm from the source's"):
        export(mix)


def test_a_range_that_gives_no_distances_is_refused(tmp_path):
    raw, _ = with_depth(tmp_path / "raw", 10)
    features = read_json(raw / "meta/info.json")["features"]
    features[DEPTH]["info"]["video.depth_max"] = "far"
    edit_json(raw / "meta/info.json", features=features)
    assert "give no distances" in refusal("export", raw)


def shown(path):
    with av.open(path) as file:
        frames = list(file.decode(video=0))
    return [label(np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)) for frame in frames]


@pytest.mark.parametrize(
    ("turns", "audio", "box"),
    [(2, False, b"tkhd"), (1, False, b"tkhd"), (3, True, b"tkhd"), (2, False, b"mvhd")],
)
def test_a_rotated_video_is_shown_upright_by_every_export(tmp_path, turns, audio, box):
    camera, size = CAMERAS[0], (32, 64)
    raw = make_dataset(tmp_path / "raw", [{"video": {"size": size}}] * 3, cameras=[camera])
    for episode in (1, 2):
        pictures = [np.rot90(picture(episode, 0, frame, size), -turns).copy() for frame in range(4)]
        write_video(video_of(raw, episode), pictures, audio=audio, bf="0")
        rotate(video_of(raw, episode), turns, box)
    edit_episodes(raw, 2, trim=":3")
    expected = [(episode, 0, frame) for episode in range(3) for frame in range(4)][:-1]
    for name, pattern in (("v3", VIDEO.format(camera).replace("000.", "*.")), ("v21", "videos/*/*/*.mp4")):
        videos = sorted(export(raw, name, deep=True).accepted.glob(pattern))
        assert [each for path in videos for each in shown(path)][:11] == expected
    for name in ("hdf5", "foxglove"):
        written = open_export(export(raw, name, deep=True).accepted)
        assert [label(frame) for episode in range(3) for frame in written.frames(episode, camera)] == expected


def test_a_shard_is_decoded_as_early_as_its_source(tmp_path):
    """LeRobot's merge joins videos end to end, and fails where the time of decoding goes back."""
    raw = make_dataset(tmp_path / "raw", [{"length": 3, "video": {"preset": "medium"}}] * 2)

    def first_dts_sec(path):
        with av.open(path) as file:
            packet = next(file.demux(video=0))
            return packet.dts * packet.time_base

    shard = export(raw).accepted / VIDEO.format(CAMERAS[0])
    assert first_dts_sec(shard) == first_dts_sec(video_of(raw, 0)) < -1.5 / 30


def test_lance_is_refused_by_name(raw):
    edit_json(raw / "meta/info.json", storage_format="lance")
    assert "storage_format is lance" in refusal("export", raw)


def test_append_refuses_depth_whose_codes_stand_for_other_distances(tmp_path):
    done("import", with_depth(tmp_path / "near", 3)[0], raw := tmp_path / "raw")
    far, _ = with_depth(tmp_path / "far", 10)
    set_columns(table_of(far, 0), action=list(np.ones((8, 3), np.float32)))
    assert "'video.depth_max': 10" in refusal("import", far, raw, "--append")


def test_more_depth_episodes_than_are_sampled_verify_as_v21(tmp_path):
    sources = [with_depth(tmp_path / f"day{day}", 3)[0] for day in range(6)]
    accepted = export(merge_datasets(tmp_path / "mix", sources, fps=15), "lerobot_v21").accepted
    assert read_json(accepted / "meta/stats.json")[DEPTH]["count"] == [24]
