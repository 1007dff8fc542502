import struct
import zlib

import h5py
import msgpack
import numpy as np
import pytest
from mcap.reader import NonSeekingReader, make_reader

from tests.support.datasets import CAMERAS, decode, edit_row, export, label, read_json, video_of


def array(item):
    return np.frombuffer(item[b"data"], item[b"dtype"]).reshape(item[b"shape"]) if b"data" in item else item


@pytest.mark.parametrize("name", ["hdf5", "mcap"])
def test_info_json_declares_embedded_images(raw, name):
    info = read_json(export(raw, name).accepted / "meta/info.json")
    assert (info["codebase_version"], info["embedded_images"], info["total_videos"]) == (name, True, 0)
    assert "video_path" not in info
    assert {info["features"][camera]["dtype"] for camera in CAMERAS} == {"image"}


@pytest.mark.parametrize(("compression", "codec"), [("default", "gzip"), ("none", None)])
def test_h5py_alone_reads_an_episode(raw, compression, codec):
    edit_row(raw, 2, operator=None, odd="a\0b", huge=2**63)
    with h5py.File(
        export(raw, "hdf5", compression=compression).accepted / "data/chunk-000/episode_000001.hdf5"
    ) as file:
        groups = {name: {item.attrs["key"]: item for item in group.values()} for name, group in file.items()}
        kinds = {
            key: groups["metadata"][key].attrs["kind"]
            for key in ("fps", "qc_note", "operator", "tasks", "odd")
        }
        assert list(kinds.values()) == ["array", "string", "none", "msgpack", "msgpack"]
        assert list(file["columns"])[:2] == ["item_000000", "item_000001"]
        frames = groups["images"][CAMERAS[0]]["value"]
        assert (frames.maxshape[0], frames.chunks, frames.compression) == (None, (1, 64, 64, 3), codec)
        np.testing.assert_array_equal(frames, [frame for _, frame in decode(video_of(raw, 2))])


@pytest.mark.parametrize(("compression", "codec"), [("default", "lz4"), ("none", "")])
@pytest.mark.parametrize("open_reader", [make_reader, NonSeekingReader])
def test_the_mcap_library_alone_reads_an_episode(raw, compression, codec, open_reader):
    path = export(raw, "mcap", compression=compression).accepted / "data/chunk-000/episode_000001.mcap"
    with path.open("rb") as file:
        (schema, channel, first), *rest = open_reader(file, validate_crcs=True).iter_messages(
            log_time_order=False
        )
    assert (schema.name, channel.topic, channel.message_encoding, first.log_time) == (
        "eva_client.episode",
        "episode",
        "messagepack",
        0,
    )
    assert msgpack.unpackb(first.data)["metadata"]["qc_note"] == "fine"
    assert [
        (s, c.topic, m.sequence, m.log_time, m.publish_time, label(array(msgpack.unpackb(m.data))))
        for s, c, m in rest
    ] == [
        (None, f"episode/image/{key}", n, (n + 1) * 33_333_333, (n + 1) * 33_333_333, (2, camera, n))
        for n in range(7)
        for camera, key in enumerate(CAMERAS)
    ]
    with path.open("rb") as file:
        reader = make_reader(file)
        assert (reader.get_header().profile, reader.get_summary().statistics.message_count) == (
            "eva-client",
            15,
        )
        assert {index.compression for index in reader.get_summary().chunk_indexes} == {codec}


def test_the_mcap_summary_has_a_true_crc(raw):
    content = (export(raw, "mcap").accepted / "data/chunk-000/episode_000000.mcap").read_bytes()
    start, _, crc = struct.unpack("<QQI", content[-28:-8])
    assert zlib.crc32(content[start:-12]) == crc
