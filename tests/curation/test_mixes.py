"""A mix is a definition that every command takes for a dataset."""

import shutil
import tomllib
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from eva_pipeline import edit_episodes, export_dataset, list_episodes, merge_datasets, open_export
from eva_pipeline.media.encoding import Encoding
from tests.support.commands import answer, done, refusal
from tests.support.datasets import (
    CAMERAS,
    export,
    label,
    make_dataset,
    picture,
    png,
    read_json,
    read_rows,
    snapshot,
    sources,
    video_of,
    write_rows,
    write_video,
)
from tests.support.shown import shown_labels
from tests.support.v3 import make_v3


@pytest.fixture
def days(tmp_path):
    monday = make_dataset(tmp_path / "monday", [{"task": "pick teh cup"}, {"quality": "red"}])
    return monday, make_v3(tmp_path / "tuesday", [10, 11])


@pytest.fixture
def mix(tmp_path, days):
    done("merge", tmp_path / "week", *days, "--task", "pick teh cup=stack")
    return tmp_path / "week"


def origins(subset):
    rows = read_rows(subset / "meta/episodes.jsonl")
    return [(row["source_dataset"], row["source_episode_index"]) for row in rows]


def test_a_mix_takes_no_space_and_works_for_every_command(mix, days):
    assert [path.name for path in mix.iterdir()] == ["mix.toml"]
    assert tomllib.loads((mix / "mix.toml").read_text())["sources"] == ["../monday", "../tuesday"]
    assert answer("check", mix)["errors"] == 0
    assert len(answer("inspect", mix)["episodes"]) == 4
    exported = export(mix)
    assert exported.path == mix / "export/lerobot_v3"
    assert origins(exported.accepted) == [("monday", 0), ("tuesday", 0), ("tuesday", 1)]
    assert read_rows(exported.accepted / "meta/tasks.jsonl") == [{"task_index": 0, "task": "stack"}]
    assert answer("verify", mix, "--format", "v3", "--deep")["passed"]
    assert answer("status", mix)["datasets"][0]["exports"]["lerobot_v3"]["state"] == "current"
    assert "tuesday" in exported.pair.qa_report.read_text()


def test_a_decision_stays_with_the_source_and_makes_the_mix_stale(mix, days):
    export(mix)
    assert "Episode 3 (1 of tuesday) will be rejected" in done("qc", mix, 3, "fail")
    edit_episodes(days[0], 0, trim="1:3")
    assert list_episodes(days[1])[1]["qc_verdict"] == "fail"
    assert answer("status", mix)["datasets"][0]["exports"]["lerobot_v3"]["state"] == "stale"
    labels = shown_labels(export(mix).accepted, CAMERAS[0])
    assert labels == [(0, 0, 1), (0, 0, 2), *((10, 0, frame) for frame in range(6))]


def test_a_mix_follows_a_source_that_grows_and_a_changed_definition(mix, days):
    export(mix)
    make_dataset(days[0], [{"task": "pick teh cup"}, {"quality": "red"}, {}])
    assert origins(export(mix).accepted)[:3] == [("monday", 0), ("monday", 2), ("tuesday", 0)]
    (mix / "mix.toml").write_text('sources = ["../tuesday"]\n')
    assert origins(export(mix).accepted) == [("tuesday", 0), ("tuesday", 1)]


def test_a_mix_of_mixes_names_the_datasets_that_store_its_episodes(tmp_path, mix):
    third = make_dataset(tmp_path / "wednesday", [{}])
    month = merge_datasets(tmp_path / "month", [mix, third], size="32x32")
    assert [name for name, _ in origins(export(month).accepted)] == [
        "monday",
        "tuesday",
        "tuesday",
        "wednesday",
    ]


@pytest.mark.parametrize(
    ("definition", "said"),
    [
        ('sources = ["../monday", "../friday"]', "'../friday' cannot be found"),
        ('sources = ["../monday", "../week/../monday"]', "monday is there twice"),
        ('sources = ["../monday", "."]', "week contains itself"),
        ('sources = ["../monday"]\ndrop = ["effort"]', "'action'"),
        ('sources = ["../monday"]\nfps = 20', "30, 15, 10"),
        ('sources = ["../monday"]\nsize = "big"', "320x240"),
        ('sources = ["../monday"]\nvalidaton = 0.1', "validaton"),
        ('sources = ["../monday"]\n[tasks]\nstak = "x"', "'stack'"),
        ('format_version = 3\nsources = ["../monday"]', "format_version"),
    ],
)
def test_a_wrong_definition_is_refused_by_name(mix, definition, said):
    (mix / "mix.toml").write_text(definition)
    assert said in refusal("export", mix, "--format", "v3")
    assert [path.name for path in mix.iterdir()] == ["mix.toml"]


def test_sources_that_differ_are_refused_with_the_lines_that_settle_it(tmp_path, days):
    names = {"action": {"dtype": "float32", "shape": [3], "names": ["b", "a", "gripper"]}}
    cameras = ("observation.images.head", CAMERAS[1])
    other = make_dataset(
        tmp_path / "other", [{"video": {"size": (32, 48)}}], fps=15, cameras=cameras, features=names
    )
    said = refusal("merge", tmp_path / "mix", days[0], other)
    assert not (tmp_path / "mix").exists()
    lines = ["fps = 15", 'size = "48x32"', 'drop = ["action"]', f'"{cameras[0]}" = "{CAMERAS[0]}"']
    assert all(line in said for line in [*lines, "b, a, gripper"])
    (tmp_path / "mix").mkdir()
    settled = ['sources = ["../monday", "../other"]', *lines[:3], "[rename]", lines[3]]
    (tmp_path / "mix/mix.toml").write_text("\n".join(settled))
    accepted = export(tmp_path / "mix").accepted
    assert [frame for _, _, frame in shown_labels(accepted, CAMERAS[0])] == [0, 2, 0, 1, 2, 3]
    assert read_json(accepted / "meta/info.json")["features"][CAMERAS[0]]["shape"] == [32, 48, 3]


def test_a_rename_is_suggested_only_for_the_likest_name(tmp_path):
    def with_columns(*names):
        features = {name: {"dtype": "float64", "shape": [1]} for name in names}
        episode = {"columns": dict.fromkeys(names, np.zeros(4))}
        return make_dataset(tmp_path / names[0], [episode], cameras=(), features=features)

    said = refusal("merge", tmp_path / "mix", with_columns("qpos", "qvel"), with_columns("state.qpos"))
    assert '"state.qpos" = "qpos"' in said and '= "qvel"' not in said


def test_merge_leaves_a_folder_that_is_in_use_alone(days, mix):
    before = snapshot(mix.parent)
    for target in (mix, days[0], days[0] / "inside"):
        assert str(target) in refusal("merge", target, *days)
    assert snapshot(mix.parent) == before


def test_no_episode_crosses_the_validation_split_when_others_come_or_go(tmp_path):
    def held_out():
        rows = list_episodes(mix)
        return {(row["source_dataset"], row["source_episode_index"]) for row in rows if row["split"] == "val"}

    first = make_dataset(tmp_path / "first", [{}] * 20, cameras=())
    second = make_dataset(tmp_path / "second", [{"length": 5}] * 20, cameras=())
    mix = merge_datasets(tmp_path / "mix", [first, second], validation=0.25)
    before = held_out()
    shutil.rmtree(first)
    make_dataset(first, [{"qc_verdict": "fail"}] + [{}] * 24, cameras=())
    assert len(before) == 10 and {each for each in held_out() if each[1] < 20} == before - {("first", 0)}
    made = export(mix)
    assert (len(sources(made.accepted)), len(sources(made.held_out))) == (33, 11)


@pytest.mark.parametrize(("name", "in_its_file"), [("v21", 1), ("v3", 2)])
def test_after_one_edit_only_its_file_is_resized_again(tmp_path, monkeypatch, name, in_its_file):
    monkeypatch.setattr("eva_pipeline.formats.lerobot_v3.shards.MAX_RESAMPLED_FRAMES", 16)
    raw = make_dataset(tmp_path / "raw", [{"length": 8}] * 4, cameras=CAMERAS[:1])
    mix, encoded, write = merge_datasets(tmp_path / "mix", [raw], size="32x32"), [], Encoding.write
    export(mix, name)
    edit_episodes(raw, 1, trim="2:")
    monkeypatch.setattr(Encoding, "write", lambda *arguments: encoded.append(write(*arguments)))
    labels = shown_labels(export(mix, name).accepted, CAMERAS[0])
    assert len(encoded) == in_its_file and labels[7:9] == [(0, 0, 7), (1, 0, 2)] and len(labels) == 30


def test_pictures_in_the_table_are_resized_too(tmp_path):
    column = pa.array([{"bytes": png(picture(0, 0, frame)), "path": None} for frame in range(4)])
    feature = {"dtype": "image", "shape": [64, 64, 3], "names": ["height", "width", "channels"]}
    raw = make_dataset(
        tmp_path / "raw", [{"columns": {"top": column}}], cameras=(), features={"top": feature}
    )
    mix = merge_datasets(tmp_path / "mix", [raw], size="32x16", fps=15)
    pictures = list(open_export(export(mix, deep=True).accepted).frames(0, "top"))
    assert np.shape(pictures) == (2, 16, 32, 3) and list(map(label, pictures)) == [(0, 0, 0), (0, 0, 2)]


def test_a_mix_is_resized_on_dask(tmp_path, days, cluster):
    mix = merge_datasets(tmp_path / "mix", days, size="32x32")
    accepted = export_dataset(mix, "v3", scheduler=cluster[0]).accepted
    assert shown_labels(accepted, CAMERAS[1])[-1] == (11, 1, 5)


def test_inspecting_a_mix_leaves_the_flag_of_a_camera_that_it_drops(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{}])
    write_video(video_of(raw, 0), [np.zeros((64, 64, 3), np.uint8)] * 4)
    mix = merge_datasets(tmp_path / "mix", [raw], drop=[CAMERAS[0]])
    assert [answer("inspect", each)["changed"] for each in (mix, raw, mix)] == [[], [0], []]
    assert "black_camera" in list_episodes(raw)[0]["findings"]


def test_idle_trims_reach_their_episodes_though_the_mix_is_renumbered_meanwhile(mix, days, monkeypatch):
    def inspect_while_recording(source, episodes, *_):
        make_dataset(days[0], [{"task": "pick teh cup"}, {"quality": "red"}, {}])
        return [SimpleNamespace(suggested_trim=(1, 3)) for _ in episodes]

    monkeypatch.setattr("eva_pipeline.curation.inspection.run.inspect_some", inspect_while_recording)
    edit_episodes(mix, 2, trim_idle=True)
    assert [row["trim"] for row in list_episodes(mix)] == [None, None, None, "1:3", None]


def test_a_sources_row_that_is_there_twice_or_lost_stops_the_mix(mix, days):
    export(mix)
    rows = read_rows(days[0] / "meta/episodes.jsonl")
    write_rows(days[0] / "meta/episodes.jsonl", [*rows, rows[0] | {"qc_verdict": "fail"}])
    assert "occurs more than once" in refusal("export", mix, "--format", "v3")
    write_rows(days[0] / "meta/episodes.jsonl", rows[1:])
    assert "no longer lists episode 0" in refusal("export", mix, "--format", "v3")


def test_a_source_that_is_an_export_refuses_only_its_own_verdicts(tmp_path, days):
    mix = merge_datasets(tmp_path / "mix", [days[0], published := export(days[1]).accepted])
    before = snapshot(published)
    done("qc", mix, 0, "fail")
    assert "is an export" in refusal("qc", mix, "0,2", "pass")
    assert list_episodes(mix)[0]["qc_verdict"] == "fail" and snapshot(published) == before
