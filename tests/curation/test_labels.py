"""Subtasks, outcomes and properties reach every export, and choose episodes."""

import csv
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from eva_pipeline import EvaError, edit_episodes, list_episodes, merge_datasets, open_export, set_verdict
from eva_pipeline.curation import labelling
from eva_pipeline.model.labels import LabelColumns
from eva_pipeline.model.subtasks import Subtask
from tests.curation.takes import ROBOTS
from tests.support.commands import answer, cli, done, refusal
from tests.support.datasets import CAMERAS, export, make_dataset, read_json, read_rows, sources
from tests.support.meanings import (
    FLAG_FEATURES,
    FLAGS,
    LANGUAGE,
    language,
    last_frame_flags,
    subtask_at,
    turn,
    with_subtasks,
)
from tests.support.shown import table


def rows_of(root):
    return read_rows(root / "meta/episodes.jsonl")


def chosen(raw, where):
    return [row["episode_index"] for row in list_episodes(raw, where=where)]


def starts(row):
    return [(each["start"], each["text"]) for each in row["subtasks"]]


@pytest.fixture
def takes(tmp_path):
    return make_dataset(tmp_path / "raw", [{"length": 12, "rig": "left"}] * 3, cameras=CAMERAS[:1])


def test_subtasks_reach_every_format_in_their_new_frames(takes):
    done(
        "edit",
        takes,
        0,
        "--subtask",
        "0.2s=拿起杯子",
        "--subtask",
        "1=reach = go",
        "--subtask",
        "11=drop",
        "--trim",
        "4:10",
    )
    assert starts(list_episodes(takes)[0]) == [(1, "reach = go"), (6, "拿起杯子"), (11, "drop")]
    expected = ["reach = go"] * 2 + ["拿起杯子"] * 4
    exported = export(takes)
    frames = table(exported.accepted).to_pylist()
    assert [subtask_at(each["language_persistent"], each["timestamp"]) for each in frames[:7]] == [
        *expected,
        None,
    ]
    episode = pq.read_table(exported.accepted / "meta/episodes/chunk-000/file-000.parquet").to_pylist()[0]
    assert (episode["dense_subtask_start_frames"], episode["sparse_subtask_end_frames"]) == ([0, 2], [1, 5])
    proportions = read_json(exported.accepted / "meta/temporal_proportions_dense.json")
    assert proportions == pytest.approx({"reach = go": 1 / 3, "拿起杯子": 2 / 3})
    assert "episodes 1, 2: no subtasks" in " ".join(exported.record.warnings).replace("1-2", "1, 2")
    assert "拿起杯子" in exported.pair.qa_report.read_text()
    for name in ("v21", "hdf5", "mcap", "aloha", "foxglove"):
        accepted = export(takes, name).accepted
        assert list(open_export(accepted).column(0, "subtask")) == expected
        assert rows_of(accepted)[0]["sub_tasks"][1] == {"start": 2, "end": 6, "text": "拿起杯子"}


def test_a_changed_label_makes_the_export_stale_and_encodes_no_video(takes, monkeypatch):
    edit_episodes(takes, "all", trim="1:", subtasks={0: "reach"})
    for name in ("v21", "v3", "foxglove"):
        export(takes, name)
    monkeypatch.setattr("eva_pipeline.media.encoding.Encoding.write", None)
    for change in ({"subtasks": {0: "reach", 5: "lift"}}, {"properties": {"day": 2}}, {"outcome": "success"}):
        edit_episodes(takes, 1, **change)
        assert answer("status", takes)["datasets"][0]["exports"]["lerobot_v3"]["state"] == "stale"
        assert not any(export(takes, name).was_current for name in ("v21", "v3", "foxglove"))


STATED = {
    "sarm": {
        "dense_subtask_names": ["a", "b"],
        "dense_subtask_start_frames": [0, 3],
        "dense_subtask_end_frames": [2, 5],
    },
    "groot": {"sub_tasks": [{"start": 0, "end": 3, "text": "a"}, {"start": 3, "end": 6, "text": "b"}]},
    "agibot": {
        "action_config": [
            {"start_frame": 0, "end_frame": 3, "action_text": "a"},
            {"start_frame": 3, "end_frame": 6, "action_text": "b"},
        ]
    },
    "index": {"columns": {"subtask_index": [0, 0, 0, 1, 1, 1]}},
    "language": {
        "columns": {
            "language_persistent": language(
                [[turn("a", timestamp=0), turn("b", timestamp=0.1), turn("go", "plan", timestamp=0)]] * 6,
                timed=True,
            )
        }
    },
}


@pytest.mark.parametrize("form", STATED)
def test_a_sources_subtasks_are_read_and_can_be_edited(tmp_path, form):
    features = {"language_persistent": LANGUAGE} if form == "language" else {}
    raw = make_dataset(tmp_path / "raw", [{"length": 6} | STATED[form]] * 2, cameras=(), features=features)
    if form == "index":
        with_subtasks(raw, ["a", "b"])
    assert [starts(row) for row in list_episodes(raw)] == [[(0, "a"), (3, "b")]] * 2
    edit_episodes(raw, 1, subtasks={0: "a", 5: "c"}, trim="1:")
    accepted = export(raw).accepted
    frames = table(accepted).to_pylist()
    assert (
        "".join(subtask_at(each["language_persistent"], each["timestamp"]) for each in frames)
        == "aaabbbaaaac"
    )
    assert "subtask_index" not in frames[0]
    assert "action_config" not in rows_of(accepted)[1]
    assert ("go" in [each["content"] for each in frames[-1]["language_persistent"]]) == (form == "language")
    assert starts(list_episodes(accepted)[1]) == [(0, "a"), (4, "c")]


@pytest.mark.parametrize("name", ["v21", "v3"])
def test_verification_finds_a_subtask_on_another_frame(takes, monkeypatch, name):
    edit_episodes(takes, 0, subtasks={0: "a", 5: "b"})
    shifted = LabelColumns([Subtask(0, 6, "a"), Subtask(6, 12, "b")])
    monkeypatch.setattr(labelling, "LabelColumns", lambda *_: shifted)
    with pytest.raises(EvaError, match="gives some frame another subtask"):
        export(takes, name)


def test_failures_are_rejected_unless_they_are_kept_with_their_outcomes(takes):
    edit_episodes(takes, 0, outcome="success")
    edit_episodes(takes, 1, outcome="failure")
    exported = export(takes)
    assert sources(exported.accepted) == [0, 2]
    assert "next.done" not in table(exported.accepted).column_names
    exported = export(takes, keep_failures=True)
    written = table(exported.accepted)
    set_on = {name: np.flatnonzero(written[name]).tolist() for name in (*FLAGS, "has_outcome")}
    assert set_on == {
        "next.done": [11, 23, 35],
        "next.success": [11],
        "next.reward": [11],
        "has_outcome": [*range(24)],
    }
    assert [row.get("outcome") for row in rows_of(exported.accepted)] == ["success", "failure", None]
    assert "episode 2: no outcome" in " ".join(exported.record.warnings)
    assert export(takes).was_current
    assert sources(export(exported.accepted, "v21").accepted) == [0, 2]
    set_verdict(takes, 1, "fail")
    assert sources(export(takes).accepted) == [0, 2]
    assert "has_outcome" not in table(export(takes, keep_failures=False).accepted).column_names


def test_an_outcome_in_a_column_is_read(tmp_path):
    never = dict.fromkeys(FLAGS, np.zeros(4, bool)) | {"next.reward": np.zeros(4, np.float32)}
    raw = make_dataset(
        tmp_path / "a", [{"columns": never}, {"columns": last_frame_flags(4)}], features=FLAG_FEATURES
    )
    assert [(row["outcome"], row["subset"]) for row in list_episodes(raw)] == [
        ("failure", "rejected"),
        ("success", "accepted"),
    ]
    written = table(export(raw, keep_failures=True).accepted)
    assert [np.flatnonzero(written[name]).tolist() for name in FLAGS] == [[3, 7], [7], [7]]
    unused = make_dataset(tmp_path / "b", [{"columns": never}], features=FLAG_FEATURES)
    assert list_episodes(unused)[0]["outcome"] is None


def test_properties_keep_their_types_and_reach_every_export(takes):
    typed = ["operator=安娜", "light=0.5", "step=3", "gloves=FALSE", "serial=007", 'lot="12"', "rig=right"]
    done("edit", takes, 0, "--trim", "1:", *(part for each in typed for part in ("--set", each)))
    expected = {
        "operator": "安娜",
        "light": 0.5,
        "step": 3,
        "gloves": False,
        "serial": "007",
        "lot": "12",
        "rig": "right",
    }
    assert json.dumps(list_episodes(takes)[0]["properties"], sort_keys=True) == json.dumps(
        expected, sort_keys=True
    )
    for name in ("v21", "v3", "hdf5"):
        assert expected.items() <= rows_of(export(takes, name).accepted)[0].items()
    done("edit", takes, 0, "--set", "rig=", "--set", "light=1")
    left = {name: value for name, value in expected.items() if name != "rig"}
    assert list_episodes(takes)[0]["properties"] == left | {"light": 1}
    done("edit", takes, 0, "--undo")
    assert list_episodes(takes)[0]["properties"] == expected
    copy = make_dataset(takes.parent / "copy", [{"length": 12}] * 3, cameras=CAMERAS[:1])
    done("qc", copy, "--from", takes)
    assert list_episodes(copy)[0]["properties"] == expected


def test_a_query_chooses_episodes(takes):
    edit_episodes(takes, [0, 1], properties={"operator": "a", "light": 1})
    edit_episodes(takes, 1, trim=":6", task="pour", properties={"light": 0.5})
    assert chosen(takes, "operator = 'a' AND light < 1") == [1]
    assert chosen(takes, "operator IS NULL OR seconds < 0.3 AND task LIKE 'po%'") == [1, 2]
    done("qc", takes, "fail", "--where", "operator = 'a' AND rig = 'left' AND task <> 'select; --'")
    assert chosen(takes, "verdict = 'fail'") == chosen(takes, "subset = 'rejected'") == [0, 1]
    done("edit", takes, "1,2", "--where", "operator = 'a'", "--split", "val")
    assert chosen(takes, "split = 'val'") == [1]
    assert chosen(takes, "score < 101") == []
    done("inspect", takes, "--no-apply")
    assert chosen(takes, "score < 101 AND findings NOT LIKE '%nothing%'") == [0, 1, 2]
    assert "None of those episodes" in refusal("qc", takes, "all", "pass", "--where", "operator = 'b'")


@pytest.mark.parametrize(
    "where",
    [
        "operater = 'a'",
        "rig = left",
        "rig > 3",
        "seconds",
        "rig = 'left' x",
        "",
        "rig IN (SELECT * FROM read_csv('a'))",
    ],
)
def test_a_wrong_query_is_refused_with_the_names_that_exist(takes, where):
    assert "score, findings, subset, rig." in refusal("qc", takes, "all", "fail", "--where", where)
    assert chosen(takes, "verdict IS NULL") == [0, 1, 2]


def test_a_mix_follows_its_query(takes, tmp_path):
    edit_episodes(takes, 2, properties={"operator": "a"})
    mix = merge_datasets(tmp_path / "mix", [takes], where="operator = 'a'")
    assert sources(export(mix).accepted) == [2]
    edit_episodes(takes, 0, properties={"operator": "a"})
    assert sources(export(mix).accepted) == [0, 2]
    done("edit", mix, 0, "--set", "operator=b")
    assert sources(export(mix).accepted) == [2]
    best = merge_datasets(tmp_path / "best", [takes], where="score >= 0")
    assert "where needs the scores of episodes 0-2" in refusal("export", best)
    done("inspect", takes, "--no-apply")
    done("edit", takes, 1, "--trim", "1:")
    assert sources(export(best).accepted) == [0, 1, 2]


def test_labels_go_through_a_spreadsheet(takes, tmp_path):
    edit_episodes(
        takes, 0, properties={"light": 1 / 3, "gloves": True, "serial": "007"}, subtasks={0: "a; b"}
    )
    rows = list(csv.DictReader(io.StringIO(done("episodes", takes, "--csv"))))
    rows[0] |= {"light": "0,333333333333333", "gloves": "TRUE", "Operator": "ana"}
    rows[1] |= {"subtasks": "0=reach; 0.2s=lift", "outcome": "Failure", "light": "2"}
    rows[2] |= {"trim": "0:4,6:", "task": "pick / place"}
    with (tmp_path / "cups.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    edit_episodes(takes, 0, properties={"serial": "008"})
    assert answer("qc", takes, "--from", tmp_path / "cups.csv") == {"changed": [0, 1, 2]}
    first, second, _ = list_episodes(takes)
    assert first["properties"] == {
        "rig": "left",
        "light": 1 / 3,
        "gloves": True,
        "serial": "008",
        "Operator": "ana",
    }
    assert starts(first) == [(0, "a; b")]
    assert (starts(second), second["outcome"], second["properties"]["light"]) == (
        [(0, "reach"), (6, "lift")],
        "failure",
        2,
    )
    assert [row["tasks"] for row in rows_of(export(takes).accepted)[1:]] == [["pick"], ["place"]]
    assert answer("qc", takes, "--from", tmp_path / "cups.csv") == {"changed": []}


def true_starts(action):
    """The grasp, a moment of the carry that is no gripper event, and the release."""
    closes, opens = np.flatnonzero(np.diff(action[:, -1])) + 1
    return [0, int(closes), round(0.575 * len(action)), int(opens)]


def with_three_labelled(tmp_path, robot, others):
    own = [*(robot.take(seed) for seed in range(3)), *others]
    raw = robot.dataset(tmp_path, own)
    for index in range(3):
        edit_episodes(raw, index, subtasks=dict(zip(true_starts(own[index][1]), "abcd", strict=True)))
    return raw


@pytest.mark.parametrize("robot", ROBOTS.values(), ids=ROBOTS)
def test_three_labelled_takes_label_the_rest(tmp_path, robot):
    others = [robot.take(seed) for seed in range(3, 7)]
    raw = with_three_labelled(tmp_path, robot, others)
    for row, (_, action) in zip(edit_episodes(raw, "3-6", subtasks_like="0-2"), others, strict=True):
        assert [start for start, _ in starts(row)] == pytest.approx(
            true_starts(action), abs=0.3 * robot.fps + 1
        )
        assert row["is_proposed"]
        assert 0 < row["subtask_confidence"] <= 1


def test_a_proposal_waits_for_a_person_and_overwrites_none(tmp_path):
    robot = ROBOTS["radians"]
    state, action = robot.take(5)
    misfits = [
        (state[:100], action[:100]),
        robot.take(6, grasp=()),
        (state[:, [3, 4, 5, 0, 1, 2, 6]] * [-1, 1, -1, 1, -1, 1, 1], action),
    ]
    raw = with_three_labelled(tmp_path, robot, [robot.take(3), robot.take(4), robot.take(7), *misfits])
    edit_episodes(raw, 5, subtasks={0: "mine"})
    set_verdict(raw, "all", "pass")
    assert cli("edit", raw, "all", "--subtasks-like", "0-2").returncode == 0
    rows = list_episodes(raw)
    assert [row["episode_index"] for row in rows if row["is_proposed"]] == [3, 4]
    assert [starts(row) for row in rows[5:]] == [[(0, "mine")], [], [], []]
    assert "subtasks that a person has given" in refusal("edit", raw, "all", "--subtasks-like", "3")
    assert "subtask_confidence" in rows_of(export(raw).accepted)[3]
    assert sources(export(raw, require_review=True).rejected) == [3, 4]
    done("qc", raw, 3, "--confirm")
    assert sources(export(raw).rejected) == [4]
    done("qc", raw, "proposed", "pass")
    assert sources(export(raw).rejected) == []
