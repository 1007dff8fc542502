"""Sources that use one number for different things do not merge in silence."""

import re

import numpy as np
import pyarrow.parquet as pq
import pytest

from eva_pipeline import EvaError, merge_datasets
from tests.curation.takes import ROBOTS, Robot
from tests.support.commands import done, refusal
from tests.support.datasets import edit_json, export, make_dataset, read_json
from tests.support.meanings import with_subtasks
from tests.support.shown import table


def day(root, seeds, change=lambda values: values, robot=ROBOTS["radians"]):
    return robot.dataset(root, [list(map(change, robot.take(seed, seconds=3))) for seed in seeds])


def joints_in_degrees(values):
    return np.c_[np.degrees(values[:, :-1]), values[:, -1]]


def elbow_turned(values):
    return values + np.eye(7)[2] * np.pi / 2


def gripper_in_percent(values):
    return values * [1, 1, 1, 1, 1, 1, 100]


@pytest.mark.parametrize("robot", ROBOTS.values(), ids=ROBOTS)
def test_two_like_days_merge(tmp_path, robot):
    days = [day(tmp_path / "monday", [0, 1], robot=robot), day(tmp_path / "tuesday", [2], robot=robot)]
    assert export(merge_datasets(tmp_path / "mix", days)).report.passed


@pytest.mark.parametrize(
    ("change", "named"),
    [(joints_in_degrees, "joint_0"), (elbow_turned, "joint_2"), (gripper_in_percent, "gripper")],
)
def test_other_units_are_refused_with_the_lines_that_convert_them(tmp_path, change, named):
    days = [day(tmp_path / "monday", [0, 1]), day(tmp_path / "tuesday", [0, 1], change)]
    message = refusal("merge", tmp_path / "mix", *days)
    assert re.search(rf"observation.state +monday +tuesday\n +{named} +\S+ to \S+ +\S+ to \S+", message)
    assert not (tmp_path / "mix").exists()
    tables = re.findall(r"\[\[convert\]\]\n((?: +\w+ = .*\n)+)", message)
    options = [part for keys in tables for part in ("--convert", ",".join(keys.splitlines()))]
    done("merge", tmp_path / "mix", *days, *options)
    written = table(export(tmp_path / "mix").accepted)
    for column in ("observation.state", "action"):
        monday, tuesday = np.split(np.array(written[column].to_pylist()), 2)
        assert tuesday == pytest.approx(monday, abs=1e-5)


def test_sources_can_be_declared_alike_but_only_those_of_that_mix(tmp_path):
    days = [day(tmp_path / "monday", [0]), day(tmp_path / "tuesday", [1], elbow_turned)]
    inner = merge_datasets(tmp_path / "inner", days, alike=["joint_2"])
    assert export(merge_datasets(tmp_path / "outer", [inner], fps=15)).report.passed
    with pytest.raises(EvaError, match="other units or zeros"):
        merge_datasets(tmp_path / "wider", [inner, day(tmp_path / "friday", [2], elbow_turned)])


def test_a_mix_written_by_hand_is_refused_at_the_export(tmp_path):
    day(tmp_path / "monday", [0]), day(tmp_path / "tuesday", [1], joints_in_degrees)
    (tmp_path / "mix").mkdir()
    definition = 'sources = ["../monday/raw", "../tuesday/raw"]\n'
    (tmp_path / "mix/mix.toml").write_text(definition)
    assert "scale = 0.017453" in refusal("export", tmp_path / "mix")
    for keys, cause in [
        ('source = "sunday"\ncolumns = ["action"]', "convert names 'sunday'"),
        ('source = "monday"\ncolumns = ["index"]', "convert names 'index'"),
        ('source = "monday"\ncolumns = ["action"]\nchannels = ["knee"]', "the channel 'knee'"),
        ('source = "monday"\ncolumns = ["action"]\nscale = 0', "would erase"),
    ]:
        (tmp_path / "mix/mix.toml").write_text(f"{definition}[[convert]]\n{keys}\n")
        assert cause in refusal("export", tmp_path / "mix")


def test_different_robots_need_a_name_for_the_mix(tmp_path):
    days = [day(tmp_path / name, [seed], robot=Robot()) for seed, name in enumerate(("monday", "tuesday"))]
    for raw, robot in zip(days, ("so100", "so101"), strict=True):
        edit_json(raw / "meta/info.json", robot_type=robot)
    assert "monday is of 'so100', tuesday is of 'so101'" in refusal("merge", tmp_path / "mix", *days)
    done("merge", tmp_path / "mix", *days, "--robot-type", "so")
    assert read_json(export(tmp_path / "mix").accepted / "meta/info.json")["robot_type"] == "so"


def test_subtask_numbers_are_made_one_table(tmp_path):
    days = [
        with_subtasks(make_dataset(tmp_path / name, [{"columns": {"subtask_index": [0, 0, 1, 1]}}]), texts)
        for name, texts in (("monday", ["reach", "lift"]), ("tuesday", ["pour", "reach"]))
    ]
    accepted = export(merge_datasets(tmp_path / "mix", days)).accepted
    texts = pq.read_table(accepted / "meta/subtasks.parquet")["subtask"].to_pylist()
    assert [texts[n] for n in table(accepted)["subtask_index"].to_pylist()[::2]] == [
        "reach",
        "lift",
        "pour",
        "reach",
    ]
    (days[1] / "meta/subtasks.parquet").unlink()
    assert "tuesday has subtask_index but no" in refusal("export", tmp_path / "mix")
