"""ROS 2 and ROS 1 bags."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType

from eva_pipeline import EvaError, open_export
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.checking import check_dataset
from eva_pipeline.export.importing import import_dataset
from eva_pipeline.formats.foreign.mapping import Mapping
from eva_pipeline.formats.foreign.survey import Survey
from eva_pipeline.model.source_map import SourceMap
from tests.support.commands import refusal
from tests.support.datasets import export, read_json
from tests.support.recordings import (
    FOLLOWER,
    FPS,
    IMAGE,
    JOINT_STATE,
    LEADER,
    TOP,
    WRIST,
    column,
    header,
    image,
    imported,
    joint_state,
    pictures,
    rows,
    shown,
    take,
    write_mcap,
    write_ros1,
    write_sqlite,
)
from tests.support.scenes import scene

WRITERS = {"take.mcap": write_mcap, "take.db3": write_sqlite, "take.bag": write_ros1}
TIMES = np.arange(12) / FPS


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out/raw"


def issues(raw, episode=0):
    row = rows(raw)[episode]
    assert (row["quality"] == "red") == bool(row["quality_issues"])
    return {issue["code"] for issue in row["quality_issues"]}


def only_joints(messages):
    return [message for message in messages if message[1] == JOINT_STATE]


@pytest.mark.parametrize("name", WRITERS)
def test_a_bag_is_put_on_the_grid_by_its_stamps_and_its_joints_names(tmp_path, target, name):
    result = imported(WRITERS[name](tmp_path / name, take(3)), target)
    expected = np.column_stack([3 + TIMES, -2 * TIMES, TIMES > 0.55])
    np.testing.assert_allclose(column(target, 0, "observation.state"), expected, atol=1e-8)
    np.testing.assert_allclose(column(target, 0, "action")[:, 0], 103 + TIMES, atol=1e-8)
    for camera, key in enumerate(("top", "wrist")):
        assert shown(target, 0, key) == [(3, camera, frame) for frame in range(12)]
    assert read_json(target / "meta/info.json")["features"]["action"]["names"] == [
        "shoulder",
        "elbow",
        "gripper",
    ]
    assert (issues(target), result.warnings) == (
        set(),
        [f"{name}: left out /status (std_msgs/msg/String)"],
    )
    assert check_dataset(target, Workers(1)) == []


@pytest.mark.parametrize("name", ["left_finger", "jaw", "claw"])
def test_a_gripper_by_another_name_is_not_interpolated(tmp_path, target, name):
    messages = only_joints(take())
    for number, (*_, message) in enumerate(messages):
        message["position"][message["name"].index("gripper")] = float(number)
        message["name"] = [name if each == "gripper" else each for each in message["name"]]
    imported(write_mcap(tmp_path / "take.mcap", messages), target)
    assert not (column(target, 0, "observation.state")[:, 2] % 1).any()


def test_a_folder_of_bags_whole_split_or_compressed_is_a_dataset(tmp_path, target):
    messages = take(1)
    write_mcap(tmp_path / "bags/b/b_0.mcap", messages[:40])
    write_mcap(tmp_path / "bags/b/b_1.mcap", messages[40:])
    packed = write_sqlite(tmp_path / "bags/c/c_0.db3", take(2))
    packed.with_suffix(".db3.zstd").write_bytes(zstandard.compress(packed.read_bytes()))
    packed.unlink()
    with closing(sqlite3.connect(write_sqlite(tmp_path / "bags/a.db3", take(0)))) as database, database:
        database.create_function("packed", 1, zstandard.compress)
        database.execute("UPDATE messages SET data = packed(data)")
    imported(tmp_path / "bags", target)
    assert [shown(target, n, "wrist") for n in range(3)] == [[(n, 1, f) for f in range(12)] for n in range(3)]
    assert not any(issues(target, n) for n in range(3))


@pytest.mark.parametrize("name", [*WRITERS, "plain.mcap"])
def test_a_bag_cut_off_by_a_crash_gives_its_readable_part_flagged_red(tmp_path, target, name):
    write = WRITERS.get(name, lambda *given: write_mcap(*given, CompressionType.NONE))
    path = write(tmp_path / name, take(0, frames=30))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.7)])
    result = imported(path, target)
    frames = shown(target, 0, "top")
    assert 12 < len(frames) < 30 and frames == [(0, 0, frame) for frame in range(len(frames))]
    assert issues(target) == {"interrupted"} and any("flagged red" in each for each in result.warnings)
    assert open_export(export(target, "v21").accepted).episodes == []


def test_a_ros_1_bag_that_was_never_closed_gives_its_open_chunk_too(tmp_path, target):
    content = write_ros1(tmp_path / "take.bag", only_joints(take())).read_bytes()
    index_at, size_at = content.index(b"index_pos=") + 10, content.index(b"\x04\x22\x4d\x18") - 4
    chunk = content[size_at + 4 :][: int.from_bytes(content[size_at : size_at + 4], "little")]
    unclosed = content[:index_at] + bytes(8) + content[index_at + 8 : size_at] + bytes(4) + chunk
    (path := tmp_path / "take.bag.active").write_bytes(unclosed)
    imported(path, target)
    assert (rows(target)[0]["length"], issues(target)) == (12, {"interrupted"})


def test_what_a_crash_left_in_sqlites_log_is_read_without_touching_the_bag(tmp_path, target):
    live = write_sqlite(tmp_path / "live.db3", only_joints(take()))
    (folder := tmp_path / "bag").mkdir()
    with closing(sqlite3.connect(live, isolation_level=None)) as database:
        later = database.execute("SELECT * FROM messages WHERE id > 30").fetchall()
        database.executescript("DELETE FROM messages WHERE id > 30; PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", later)
        for suffix in ("", "-wal"):
            (folder / f"bag_0.db3{suffix}").write_bytes((tmp_path / f"live.db3{suffix}").read_bytes())
    imported(folder, target)
    assert (rows(target)[0]["length"], issues(target)) == (12, {"interrupted"})


def test_a_lost_file_of_a_split_bag_is_noticed(tmp_path, target):
    write_mcap(tmp_path / "bag/first_0.mcap", only_joints(take()))
    (tmp_path / "bag/metadata.yaml").write_text(
        "rosbag2_bagfile_information:\n  message_count: 999\n"
        "  relative_file_paths: [first_0.mcap, first_1.mcap]"
    )
    imported(tmp_path / "bag", target)
    assert "of the 999 messages" in rows(target)[0]["quality_issues"][0]["detail"]


def test_the_recorders_checks_flag_each_fault_and_junk_is_skipped(tmp_path, target):
    def spoilt(episode, topic, spoil):
        own = (
            [t, kind, sec, spoil(sec, fields) if t == topic else fields]
            for t, kind, sec, fields in take(episode)
        )
        write_mcap(tmp_path / f"bags/{episode}.mcap", [message for message in own if message[3]])

    still = image(0, scene(0, 0, 0))["data"]
    spoilt(0, TOP, lambda sec, fields: None if 0.38 < sec < 0.58 else fields)
    spoilt(1, LEADER, lambda sec, fields: None if 0.3 < sec < 0.8 else fields)
    spoilt(2, WRIST, lambda sec, fields: None)
    spoilt(3, WRIST, lambda sec, fields: fields | {"data": still})
    spoilt(4, LEADER, lambda sec, fields: fields | {"position": [np.nan] * 3} if 0.5 < sec < 0.55 else fields)
    spoilt(5, LEADER, lambda sec, fields: fields | {"position": [1.0]} if 0.5 < sec < 0.55 else fields)
    spoilt(6, LEADER, lambda sec, fields: fields | {"header": header(0.4)} if 0.5 < sec < 0.55 else fields)
    (tmp_path / "bags/7.mcap").write_text("junk, and no bag at all")
    with pytest.raises(EvaError, match=r"7\.mcap: it is neither MCAP"):
        imported(tmp_path / "bags", target)
    assert imported(tmp_path / "bags", target, skip_broken=True).skipped == [7]
    assert [issues(target, episode) for episode in range(7)] == [
        {"image_skew_exceeded"},
        {"stream_gap"},
        {"missing_camera_stream"},
        {"frozen_camera"},
        {"non_finite_value"},
        {"invalid_vector_dim"},
        {"non_monotonic_timestamp"},
    ]
    assert rows(target)[2]["video_keys"] == ["observation.images.top"]


@pytest.mark.parametrize(
    ("stamp", "topics", "timed_by_bag"),
    [
        (lambda sec: -1.75e9, [LEADER], [LEADER]),
        (lambda sec: sec - 1.75e9 + 50, [LEADER], [LEADER]),
        (lambda sec: sec - 1.75e9 + 50, [LEADER, FOLLOWER], None),
    ],
    ids=["zero", "another clock", "one simulation"],
)
def test_stamps_that_are_of_no_shared_clock_give_way_to_the_bags_time(
    tmp_path, target, stamp, topics, timed_by_bag
):
    messages = only_joints(take())
    for topic, _, sec, fields in messages:
        fields["header"] = header(stamp(sec) if topic in topics else sec)
    imported(write_mcap(tmp_path / "take.mcap", messages), target)
    assert (rows(target)[0].get("timed_by_bag"), issues(target)) == (timed_by_bag, set())
    lead = column(target, 0, "action")[:, 0] - column(target, 0, "observation.state")[:, 0]
    np.testing.assert_allclose(lead, 100, atol=0.0011)


def test_no_action_is_invented_and_the_map_lists_what_there_is(tmp_path, target):
    messages = [message for message in take() if message[0] != LEADER]
    said = refusal("import", write_mcap(tmp_path / "take.mcap", messages), target, "--task", "fold")
    for line in ('fps = ""', f'"observation.state" = "{FOLLOWER}"', 'action = ""', "# Not used: /status"):
        assert f"\n{line}" in said
    assert f"# {TOP} came at about" in said
    found = check_dataset(tmp_path / "take.mcap", Workers(1))
    assert {each.code.name for each in found} == {"UNSTATED", "LEFT_OUT"}


def test_a_check_finds_the_rate_of_a_topic_that_is_named_without_its_slash(tmp_path):
    survey = Survey.of(write_mcap(tmp_path / "take.mcap", take()), Workers(1))
    rates = [
        Mapping.of(survey, SourceMap(cameras={"top": name})).provisional().map.fps for name in (TOP, TOP[1:])
    ]
    assert rates[0] == rates[1] > 1


def test_a_map_joins_topics_and_picks_fields_joints_and_poses(tmp_path, target):
    messages = []
    for sec in np.arange(-1, 25) / 20 + 0.013:
        turn = {"x": 0.0, "y": 0.0, "z": np.sin(sec), "w": np.cos(sec)}
        pose = {"position": {"x": sec, "y": 0.0, "z": 0.0}, "orientation": turn}
        messages += [
            ["/left/joints", JOINT_STATE, sec, joint_state(sec, 1, ["shoulder"]) | {"velocity": [1.0]}],
            ["/left/joints", JOINT_STATE, sec, joint_state(sec, 1, ["elbow"]) | {"velocity": [-2.0]}],
            ["/right/joints", JOINT_STATE, sec, joint_state(sec, 2)],
            ["/hand", "geometry_msgs/msg/PoseStamped", sec, {"header": header(sec), "pose": pose}],
        ]
    columns = {
        "observation.state": ["/left/joints", "right/joints.shoulder"],
        "speed": ["/left/joints.velocity"],
        "action": ["/hand.pose.orientation"],
    }
    result = imported(write_mcap(tmp_path / "take.mcap", messages), target, fps=7, columns=columns)
    times = np.arange(9) / 7 - 0.037
    state = np.column_stack([1 + times, -2 * times, 2 + times])
    np.testing.assert_allclose(column(target, 0, "observation.state"), state, atol=1e-8)
    np.testing.assert_allclose(column(target, 0, "action")[:, 2], np.sin(times), atol=1e-8)
    assert column(target, 0, "speed")[4].tolist() == [1, -2]
    names = read_json(target / "meta/info.json")["features"]["observation.state"]["names"]
    assert names == ["left.shoulder", "left.elbow", "right.shoulder"]
    assert "take.mcap: left out elbow, gripper of /right/joints" in result.warnings


def test_every_encoding_of_an_image_gives_the_same_colours(tmp_path, target):
    colour = np.full((16, 16, 3), (200, 60, 20), np.uint8)
    stored = {
        "rgb8": colour,
        "bgra8": np.full((16, 16, 4), (20, 60, 200, 255), np.uint8),
        "yuv422": np.tile(np.array([[90, 100], [192, 100]], np.uint8), (16, 8, 1)),
        "bayer_rggb8": np.tile(np.array([[200, 60], [60, 20]], np.uint8), (8, 8)),
        "mono8": colour[..., 0].copy(),
        "16UC1": np.full((16, 16), 40_000, np.uint16),
    }
    messages = [
        [f"/{name}/image", IMAGE, sec, image(sec, each, name)]
        for sec in (0, 0.1)
        for name, each in stored.items()
    ]
    cameras = {f"observation.images.{name}": f"/{name}/image" for name in stored}
    imported(write_mcap(tmp_path / "take.mcap", messages), target, cameras=cameras, lossless=True)
    for name in list(stored)[:4]:
        np.testing.assert_allclose(pictures(target, 0, name)[1], colour, atol=4, err_msg=name)
    assert (pictures(target, 0, "mono8")[1] == 200).all()
    depth = open_export(export(target, "v21").rejected).frame(0, "observation.images.16UC1", 1)
    np.testing.assert_array_equal(depth[..., 0], stored["16UC1"], strict=True)


def test_bags_are_imported_on_dask(tmp_path, target, cluster):
    for episode in range(2):
        write_mcap(tmp_path / f"bags/{episode}.mcap", take(episode))
    with Workers(scheduler=cluster[0]) as workers:
        import_dataset(tmp_path / "bags", target, workers, map=SourceMap(FPS, "fold"))
    assert shown(target, 1, "top")[5] == (1, 0, 5)
