"""What LeRobot takes, we take. For the rest a message names a remedy, and here each is followed."""

import json
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pytest

from tests.support import cases
from tests.support.cases import CASES
from tests.support.commands import answer, cli, done, refusal
from tests.support.datasets import (
    CAMERAS,
    edit_row,
    export,
    make_dataset,
    png,
    read_json,
    read_rows,
    snapshot,
)
from tests.support.shown import shown_labels, table


def made(name, tmp_path):
    CASES[name].make(tmp_path / "cups")
    return tmp_path / "cups"


def findings(root):
    return {each["code"]: each for each in json.loads(cli("check", root, "--json").stdout)["findings"]}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_following_the_remedy_gives_every_frame_in_its_place(tmp_path, name):
    case, raw = CASES[name], made(name, tmp_path)
    before, found, flags = snapshot(raw), findings(raw), [case.flag] if case.flag else []
    if case.code:
        assert case.code in found
    if case.flag:
        assert case.flag in found[case.code]["remedy"]
        plain = cli("export", raw, "--format", "v21")
        assert plain.returncode == 1 and case.flag in plain.stderr
    else:
        assert not [each for each in found.values() if each["severity"] == "error"]
    assert not any("remove" in each["remedy"].lower() for each in found.values())
    lenient = ["--no-strict"] if name == "language_column" else []
    exports = answer("export", raw, "--format", "v21", "--format", "v3", "--deep", *flags, *lenient)[
        "exports"
    ]
    done("import", raw, tmp_path / "copy", *flags, *filter(None, [case.import_flag]))
    for root in [*(Path(each["path"], "accepted") for each in exports.values()), tmp_path / "copy"]:
        parts = [root, *root.glob("val")]
        assert [label for part in parts for label in shown_labels(part, CAMERAS[0])] == case.labels(0)
        assert not any(map(findings, parts))
    outcomes = {each["point"]: each["outcome"] for each in exports["lerobot_v3"]["verification"]}
    assert outcomes["trainable"] == outcomes["metadata"] == "passed"
    assert snapshot(raw) == before


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("video_one_frame_short", "kept the first 11 of 12 rows"),
        ("lost_episode_list", "rebuilt the list of 3 episodes"),
        ("video_off_the_grid", "put the videos' frames on the fps grid (episode 1)"),
    ],
)
def test_each_repair_is_listed(tmp_path, name, said):
    raw, flag = made(name, tmp_path), CASES[name].flag or CASES[name].import_flag
    assert said in "\n".join(answer("export", raw, "--format", "v3", flag)["warnings"])
    assert said in done("import", raw, tmp_path / "copy", flag)


def test_three_frames_too_few_are_past_repair(tmp_path):
    raw = cases.v21(tmp_path / "cups", {"video": {"frames": 9}})
    said = refusal("export", raw, "--format", "v3", "--repair")
    assert "9 frames but the table has 12 rows" in said and "--repair" not in said


def test_a_verdict_of_ours_outlives_the_lost_list(tmp_path):
    raw = cases.v21(tmp_path / "cups")
    done("qc", raw, 1, "fail")
    (raw / "meta/episodes.jsonl").unlink()
    exported = answer("export", raw, "--format", "v3", "--repair")["exports"]["lerobot_v3"]
    assert exported["accepted"]["source_episode_indices"] == [0, 2]


@pytest.mark.parametrize(
    ("name", "format", "said"),
    [
        ("video_off_the_grid", "v21", "--retime"),
        ("measured_times", "v3", "--retime"),
        ("language_column", "v21", "lerobot 0.3.3 cannot load language_persistent"),
    ],
)
def test_what_will_not_train_is_refused_or_if_allowed_published_with_a_last_word(
    tmp_path, name, format, said
):
    raw = made(name, tmp_path)
    command = "export", raw, "--format", format, "--no-retime"
    assert said in refusal(*command)
    (tmp_path / "eva.toml").write_text("[pipeline]\nstrict = true\n")
    assert said in refusal(*command, "--no-strict")
    assert not list(tmp_path.glob("*/lerobot_*"))
    (tmp_path / "eva.toml").write_text("[pipeline]\nstrict = false\n")
    last = done(*command).splitlines()[-1]
    assert last.startswith("Before you train") and said in last
    assert said in export(raw, format).pair.qa_report.read_text()
    assert said in refusal(*command, "--strict")


def test_what_will_not_train_among_the_rejected_is_not_said_of_an_accepted_episode(tmp_path):
    off_grid = {"columns": {"timestamp": [0.0, 0.05, 0.07, 0.1]}, "qc_verdict": "fail"}
    [warning] = export(make_dataset(tmp_path / "cups", [{}, off_grid]), retime=False).report.warnings
    assert warning.startswith("in rejected/, episode 1: timestamp is off the fps grid")


def test_a_column_that_lerobot_cannot_load_is_dropped_by_a_mix(tmp_path):
    done("merge", tmp_path / "mix", made("language_column", tmp_path), "--drop", "language_persistent")
    assert export(tmp_path / "mix", "v21", strict=True).report.warnings == []


@pytest.mark.parametrize("format", ["v21", "v3", "hdf5"])
def test_the_validation_split_and_the_card_describe_the_export(tmp_path, format):
    raw = made("validation_split", tmp_path)
    (raw / "README.md").write_text(f"# Cups\n```json\n{(raw / 'meta/info.json').read_text()}\n```\nBy us.\n")
    edit_row(raw, 0, qc_verdict="fail")
    accepted = export(raw, format).accepted
    info, card = read_json(accepted / "meta/info.json"), (accepted / "README.md").read_text()
    assert info["splits"] == {"train": "0:1"}
    assert json.loads(card.split("```")[1].removeprefix("json")) == info
    assert card.startswith("# Cups") and card.endswith("By us.\n")


def test_wrong_metadata_of_the_source_is_not_passed_on(tmp_path):
    def exported(name, file):
        CASES[name].make(tmp_path / name)
        return export(tmp_path / name, "v21").accepted / "meta" / file

    features = read_json(exported("null_camera_names", "info.json"))["features"]
    assert features[CAMERAS[0]]["names"] == ["height", "width", "channels"]
    assert read_rows(exported("reworded_task", "episodes.jsonl"))[0]["tasks"] == ["stack them"]
    assert np.min(read_json(exported("collapsed_picture_std", "stats.json"))[CAMERAS[0]]["std"]) > 0.1
    reshaped = read_json(exported("picture_statistics_of_another_shape", "stats.json"))
    assert np.shape(reshaped[CAMERAS[0]]["mean"]) == (3, 1, 1)


def test_depth_statistics_keep_the_stored_unit(tmp_path):
    depth = pa.array([{"bytes": png(np.full((8, 8), 1774, np.uint16)), "path": None}] * 4)
    feature = {"dtype": "image", "shape": [8, 8, 1], "names": ["height", "width", "channels"]}
    raw = make_dataset(tmp_path / "raw", [{"columns": {"depth": depth}}], features={"depth": feature})
    assert read_json(export(raw).accepted / "meta/stats.json")["depth"]["mean"] == [[[1774]]]


def test_shards_have_the_time_base_of_lerobots_own(raw):
    with av.open(next(export(raw).accepted.glob("videos/*/*/*.mp4"))) as video:
        assert video.streams.video[0].time_base.denominator == 15360


def test_retiming_keeps_the_measured_times(tmp_path):
    raw = made("measured_times", tmp_path)
    assert table(export(raw, retime=True).accepted)["capture_time"] == table(raw)["timestamp"]
