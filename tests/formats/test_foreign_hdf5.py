"""ALOHA, robomimic and LIBERO files, and the map that says what is what in them."""

import tomllib

import h5py
import numpy as np
import pytest

from eva_pipeline import EvaError, set_verdict
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.checking import check_dataset
from eva_pipeline.model.source_map import SourceMap
from eva_pipeline.settings.source_map import read_source_map
from tests.support.commands import answer, done, refusal
from tests.support.datasets import CAMERAS, decode, export, read_json, snapshot, sources, state, video_of
from tests.support.recordings import column, imported, pictures, rows, shown, write_aloha, write_robomimic
from tests.support.scenes import scene


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out/raw"


@pytest.fixture
def aloha(tmp_path):
    for episode in (2, 10):
        write_aloha(tmp_path / f"aloha/episode_{episode}.hdf5", episode)
    return tmp_path / "aloha"


@pytest.mark.parametrize(("jpeg", "order"), [(None, None), ("aloha", None), ("true", "rgb")])
def test_aloha_comes_in_with_exact_values_and_true_colours(tmp_path, target, jpeg, order):
    for episode in (2, 10):
        write_aloha(tmp_path / f"aloha/episode_{episode}.hdf5", episode, jpeg=jpeg)
    imported(tmp_path / "aloha", target, fps=50, color_order=order)
    for index, episode in enumerate((2, 10)):
        np.testing.assert_array_equal(column(target, index, "observation.state"), state(episode, 4))
        np.testing.assert_array_equal(column(target, index, "observation.velocity"), state(episode, 4) * 2)
        assert shown(target, index, "cam_wrist") == [(episode, 1, frame) for frame in range(4)]
    info = read_json(target / "meta/info.json")
    camera = info["features"]["observation.images.cam_high"]["info"]
    assert (info["fps"], camera["video.codec"], camera["video.pix_fmt"]) == (50, "h264", "yuv420p")
    assert [(row["original_file"], row["tasks"]) for row in rows(target)][1] == ("episode_10.hdf5", ["fold"])
    assert check_dataset(target, Workers(1)) == []


def test_raw_files_and_jpegs_in_one_folder_each_keep_their_colours(aloha, target):
    write_aloha(aloha / "episode_11.hdf5", 11, jpeg="aloha")
    assert "color_order" not in imported(aloha, target).guessed_map
    assert [shown(target, index, "cam_high")[0][0] for index in range(3)] == [2, 10, 11]


def test_lossless_keeps_every_pixel_and_is_named_where_the_settings_lose_too_much(aloha, target):
    noise = np.random.default_rng(0).integers(0, 256, (4, 80, 64, 3), np.uint8)
    with h5py.File(aloha / "episode_2.hdf5", "r+") as file:
        file["observations/images/cam_high"][...] = noise
    with pytest.raises(EvaError, match=r"(?s)PSNR.*--lossless"):
        imported(aloha, target)
    imported(aloha, target, lossless=True)
    np.testing.assert_array_equal(pictures(target, 0, "cam_high"), noise)


def test_the_bare_files_of_our_own_export_return_every_value_pixel_name_and_verdict(raw, tmp_path, target):
    set_verdict(raw, 0, "fail")
    (bare := tmp_path / "bare").mkdir()
    (export(raw, "aloha").rejected / "episode_0.hdf5").rename(bare / "episode_0.hdf5")
    imported(bare, target, fps=None, task=None, lossless=True)
    for name in ("observation.state", "action", "timestamp"):
        np.testing.assert_array_equal(column(target, 0, name), column(raw, 0, name))
    for camera in CAMERAS:
        np.testing.assert_array_equal(
            *([f for _, f in decode(video_of(root, 0, camera))] for root in (raw, target))
        )
    assert (rows(target)[0]["qc_verdict"], rows(target)[0]["tasks"]) == ("fail", ["stack"])
    features = [read_json(root / "meta/info.json")["features"] for root in (raw, target)]
    assert (features[0].keys(), features[0]["action"]) == (features[1].keys(), features[1]["action"])


def test_no_rate_or_task_is_invented_and_the_printed_map_can_be_filled_in(aloha, tmp_path, target):
    said = refusal("import", aloha, target)
    assert "fps, task" in said and not target.parent.exists()
    blank = said.split("\n\n", 1)[1]
    (tmp_path / "map.toml").write_text(
        blank.replace('fps = ""', "fps = 50").replace('task = ""', 'task = "叠"'), "utf-8"
    )
    assert "guessed" not in done("import", aloha, target, "--map", "map.toml")
    assert rows(target)[0]["tasks"] == ["叠"]
    guessed = answer("import", aloha, tmp_path / "again", "--fps", 50, "--task", "叠")["guessed_map"]
    assert tomllib.loads(guessed) == tomllib.loads((tmp_path / "map.toml").read_text("utf-8"))


def test_robomimics_demos_come_in_numeric_order_with_masks_as_splits(tmp_path, target):
    masks = {"train": [1, 10], "valid": [2], "20_percent": [10]}
    said = imported(
        write_robomimic(tmp_path / "lift.hdf5", [1, 2, 10], masks=masks), target, fps=None
    ).warnings
    info = read_json(target / "meta/info.json")
    assert (info["fps"], info["splits"]) == (20, {"train": "0:2", "val": "2:3"})
    for index, demo in enumerate((1, 10, 2)):
        np.testing.assert_array_equal(
            column(target, index, "observation.state"), state(demo, 3).astype(float) / 3
        )
        assert shown(target, index, "agentview") == [(demo, 0, frame) for frame in range(3)]
    assert column(target, 0, "next.done").tolist() == [0, 0, 1]
    assert (rows(target)[1]["original_group"], rows(target)[1]["masks"]) == (
        "/data/demo_10",
        ["20_percent", "train"],
    )
    left_out = [warning.partition("left out ")[2].split(" (")[0] for warning in said]
    assert left_out == ["/next_obs", "/states", "the attributes env_args"]


def test_each_libero_file_gives_its_own_task_and_another_rate_is_broken(tmp_path, target):
    for number, (instruction, rate) in enumerate([("open the drawer", 20), ("pour", 20), ("pour", 10)]):
        write_robomimic(
            tmp_path / f"libero/{number}_demo.hdf5", [number], instruction=instruction, control_freq=rate
        )
    result = imported(tmp_path / "libero", target, fps=None, task=None, skip_broken=True)
    assert [row["tasks"] for row in rows(target)] == [["open the drawer"], ["pour"]]
    assert "states 10 fps, and most others 20" in result.warnings[0]


def test_every_bad_file_is_named_and_skip_broken_goes_on(aloha, target):
    def changed(number, name, values):
        with h5py.File(write_aloha(aloha / f"episode_{number}.hdf5", number), "r+") as file:
            del file[name]
            if values is not None:
                file[name] = values

    (aloha / "episode_3.hdf5").write_bytes((aloha / "episode_2.hdf5").read_bytes()[:5000])
    changed(4, "action", state(4, 3))
    changed(5, "observations/images/cam_high", None)
    changed(6, "observations/images/cam_high", np.zeros((4, 8, 8, 3), np.uint8))
    with h5py.File(write_aloha(aloha / "episode_7.hdf5", 7, jpeg="aloha"), "r+") as file:
        file["observations/images/cam_wrist"][2] = 0
    causes = {3: "not a readable HDF5", 4: "has 3 frames", 5: "has no /observations", 6: "is 8 x 8 pictures"}
    with pytest.raises(EvaError) as refused:
        imported(aloha, target)
    for number, cause in causes.items():
        assert any(
            f"episode_{number}.hdf5" in line and cause in line for line in str(refused.value).split("\n")
        )
    assert not target.exists()
    assert imported(aloha, target, skip_broken=True).skipped == [1, 2, 3, 4, 5]
    assert [row["original_file"] for row in rows(target)] == ["episode_2.hdf5", "episode_10.hdf5"]


def test_check_reads_the_files_as_they_lie(aloha):
    before = snapshot(aloha.parent)
    assert [each["code"] for each in answer("check", aloha)["findings"]] == ["UNSTATED"]
    assert answer("check", aloha / "episode_2.hdf5", "--fps", 50, "--task", "fold")["findings"] == []
    assert snapshot(aloha.parent) == before
    (aloha / "episode_2.hdf5").write_bytes(b"")
    [error] = [each for each in check_dataset(aloha, Workers(1)) if each.is_error]
    assert (error.code.name, error.place) == ("EMPTY_FILE", "episode_2.hdf5")


def test_an_odd_size_is_refused_with_a_remedy_that_works(tmp_path, target):
    with h5py.File(path := write_aloha(tmp_path / "episode_0.hdf5", 0), "r+") as file:
        file["observations/images/odd"] = np.full((4, 33, 33, 3), 90, np.uint8)
    assert 'pix_fmt = "yuv444p"' in refusal("import", path, target, "--fps", 50, "--task", "fold")
    (tmp_path / "eva.toml").write_text('[collection.storage.video]\npix_fmt = "yuv444p"')
    done("import", path, target, "--fps", 50, "--task", "fold")
    assert pictures(target, 0, "odd")[3].shape == (33, 33, 3)


def test_depth_is_kept_exactly(aloha, target):
    depth = scene(0, 0, 0)[..., 0].astype(np.uint16) * 200
    for path in aloha.iterdir():
        with h5py.File(path, "r+") as file:
            file["observations/images_depth/cam_high"] = [depth] * 4
    imported(aloha, target)
    from_export = export(target, "hdf5", deep=True).accepted
    with h5py.File(from_export / "data/chunk-000/episode_000000.hdf5") as file:
        [stored] = [each["value"][3] for each in file["images"].values() if "depth" in each.attrs["key"]]
    np.testing.assert_array_equal(stored[..., 0], depth, strict=True)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"action": ["/actoin"]}, "has no /actoin. Did you mean /action?"),
        ({"action": ["observations/images/cam_high"]}, "holds pictures"),
        ({"action": []}, "does not say what these are: action"),
    ],
)
def test_a_map_that_does_not_fit_is_refused(aloha, target, columns, cause):
    with pytest.raises(EvaError, match=cause):
        imported(aloha, target, columns=columns)


def test_a_map_as_people_type_it(tmp_path):
    (path := tmp_path / "map.toml").write_bytes(
        '\ufefffps = "30"\r\ncolor_order = "BGR"\r\n'
        '[columns]\r\nobservation.state = [" /a", "/b"]\r\n'.encode()
    )
    assert read_source_map(path, task=" fold ") == SourceMap(
        30, "fold", "bgr", {"observation.state": ["/a", "/b"]}
    )
    for text, cause in [
        ("[cameras]\nfps = 30", "fps must stand above"),
        ('[columns]\n"/joint_states" = "action"', "goes right of the ="),
        ("[colums]", "Did you mean columns"),
        ("fps = 0", "fps"),
    ]:
        path.write_text(text)
        with pytest.raises(EvaError, match=cause):
            read_source_map(path)


def test_a_dataset_that_states_its_own_rate_takes_none(raw, target):
    assert "are for HDF5 files and bags" in refusal("import", raw, target, "--fps", 10)


@pytest.mark.parametrize("marks", [(True, False), (1, 0), ("True", "false")])
def test_a_demo_that_is_marked_as_a_failure_keeps_the_mark_and_is_rejected(tmp_path, marks):
    path = write_robomimic(tmp_path / "lift.hdf5", [0, 1, 2], instruction="lift")
    with h5py.File(path, "a") as file:
        file["data/demo_0"].attrs["success"], file["data/demo_1"].attrs["success"] = marks
    assert "episode 1: it is marked as a failure" in str(answer("import", path, tmp_path / "raw")["warnings"])
    assert [row.get("outcome") for row in rows(tmp_path / "raw")] == ["success", "failure", None]
    assert sources(export(tmp_path / "raw").rejected) == [1]
    answer("qc", tmp_path / "raw", 1, "pass")
    assert sources(export(tmp_path / "raw").rejected) == []
