"""What names a frame or a time says the same of each frame after a trim, a lower fps or a rename."""

import numpy as np
import pyarrow as pa
import pytest

from eva_pipeline import EvaError, edit_episodes, merge_datasets, open_export, set_verdict
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.editing import edited, outcome_of
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.export.importing import import_dataset
from eva_pipeline.model.edits import Conversion
from eva_pipeline.model.frame_map import FrameMap
from eva_pipeline.model.meanings import registry
from tests.curation.takes import Robot
from tests.support.commands import cli, done, refusal
from tests.support.datasets import CAMERAS, edit_json, export, make_dataset, read_json, read_rows
from tests.support.meanings import (
    FLAG_FEATURES,
    FLAGS,
    LANGUAGE,
    SCALAR,
    language,
    last_frame_flags,
    moving_until,
    turn,
    with_subtasks,
)
from tests.support.shown import table

SUBTASKS = [turn("reach", timestamp=0), turn("lift", timestamp=1), turn("place", timestamp=3)]
SARM = {
    "dense_subtask_names": ["reach", "lift", "place"],
    "dense_subtask_start_frames": [0, 40, 90],
    "dense_subtask_end_frames": [39, 89, 119],
    "dense_subtask_start_times": [0, 40 / 30, 3],
    "dense_subtask_end_times": [39 / 30, 89 / 30, 119 / 30],
}


def one_take(tmp_path, columns=None, features=None, length=120, cameras=(), **row):
    episodes = [{"length": length, "columns": columns or {}} | row]
    return make_dataset(tmp_path / "raw", episodes, cameras=cameras, features=features)


def spoken(tmp_path, turns=SUBTASKS, events=None, columns=None, **more):
    columns = (columns or {}) | {
        "language_persistent": language([turns] * 120, timed=True),
        "language_events": language([(events or {}).get(frame, []) for frame in range(120)], timed=False),
    }
    return one_take(tmp_path, columns, {name: LANGUAGE for name in columns if "language" in name}, **more)


def flagged(tmp_path, rest_from, **columns):
    own = last_frame_flags(120) | moving_until(rest_from, 120) | columns
    return one_take(tmp_path, own, FLAG_FEATURES, outcome="success")


def first_row(exported):
    return read_rows(exported.accepted / "meta/episodes.jsonl")[0]


def timed_texts(exported):
    turns = table(exported.accepted)["language_persistent"][0].as_py()
    return [(each["content"], round(each["timestamp"], 4)) for each in turns]


def events_of(exported):
    frames = table(exported.accepted)["language_events"].to_pylist()
    return {frame: [each["content"] for each in own] for frame, own in enumerate(frames) if own}


def set_frames(exported):
    return {name: np.flatnonzero(table(exported.accepted)[name]).tolist() for name in FLAGS}


def said(exported):
    return " ".join(exported.record.warnings)


def test_subtasks_keep_their_frames_after_a_trim(tmp_path):
    raw = spoken(tmp_path)
    edit_episodes(raw, 0, trim="2s:")
    exported = export(raw)
    assert timed_texts(exported) == [("lift", 0), ("place", 1)]
    assert table(exported.accepted).schema.field("language_persistent") == table(raw).schema.field(
        "language_persistent"
    )
    for name in ("hdf5", "mcap"):
        turns = open_export(export(raw, name).accepted).column(0, "language_persistent")[0]
        assert [(each["content"], each["timestamp"]) for each in turns] == [("lift", 0), ("place", 1)]


def test_subtasks_follow_measured_times_onto_the_grid(tmp_path):
    raw = spoken(tmp_path, columns={"timestamp": pa.array(np.arange(120) / 20, pa.float32())})
    assert timed_texts(export(raw)) == [("reach", 0), ("lift", round(20 / 30, 4)), ("place", 2)]


def test_a_new_task_takes_the_old_ones_rephrasings_away(tmp_path):
    raw = spoken(tmp_path, [turn("pile them up", "task_aug", timestamp=0), *SUBTASKS])
    edit_episodes(raw, 0, trim="2s:")
    assert timed_texts(export(raw))[0] == ("pile them up", 0)
    edit_episodes(raw, 0, task="pour")
    exported = export(raw)
    assert timed_texts(exported) == [("lift", 0), ("place", 1)]
    assert "about the old task" in said(exported)


def test_an_event_on_a_dropped_frame_moves_to_the_next(tmp_path):
    at = {1: "cut off", 11: "stop", 21: "crowded out", 22: "go on", 119: "done"}
    raw = spoken(tmp_path, events={frame: [turn(text, "interjection")] for frame, text in at.items()})
    edit_episodes(raw, 0, trim="2:")
    exported = export(merge_datasets(tmp_path / "mix", [raw], fps=15))
    assert events_of(exported) == {5: ["stop"], 10: ["go on"], 58: ["done"]}
    assert "the trim cuts off some" in said(exported)
    assert "would put on one frame" in said(exported)


def test_events_follow_their_camera(tmp_path):
    top, wrist = CAMERAS
    events = {
        0: [turn("how many?", "vqa", camera=top)],
        1: [turn("where?", "vqa", camera=top, role="user"), turn('{"point": [3, 4]}', "vqa", camera=top)],
        2: [turn("what is held?", "vqa", camera=wrist)],
    }
    raw = spoken(tmp_path, events=events, cameras=CAMERAS)
    mix = merge_datasets(
        tmp_path / "mix", [raw], rename={top: "observation.images.up"}, drop=[wrist], size="32x32"
    )
    exported = export(mix)
    assert events_of(exported) == {0: ["how many?"]}
    assert table(exported.accepted)["language_events"][0].as_py()[0]["camera"] == "observation.images.up"


def test_spans_in_a_row_cover_the_same_frames(tmp_path):
    spans = {
        "intervention_ranges": [
            {"segment_index": 0, "start_frame": 5, "end_frame": 9},
            {"segment_index": 1, "start_frame": 50, "end_frame": 70},
        ],
        "intervention_segments": 2,
        "intervention_frames": 26,
        "action_config": [{"start_frame": 20, "end_frame": 120, "action_text": "lift"}],
        "sub_tasks": [{"start": 0, "end": 30, "text": "reach"}, {"start": 30, "end": 31, "text": "lift"}],
    }
    raw = one_take(tmp_path, **SARM, **spans)
    (raw / "meta/temporal_proportions_dense.json").write_text('{"reach": 0.3, "lift": 0.4, "place": 0.3}')
    edit_episodes(raw, 0, trim="30:100")
    exported = export(raw)
    expected = {
        "dense_subtask_start_frames": [0, 10, 60],
        "dense_subtask_end_frames": [9, 59, 69],
        "dense_subtask_start_times": [0, 10 / 30, 2],
        "intervention_ranges": [{"segment_index": 1, "start_frame": 20, "end_frame": 40}],
        "intervention_segments": 1,
        "intervention_frames": 21,
        "action_config": [{"start_frame": 0, "end_frame": 70, "action_text": "lift"}],
        "sub_tasks": [{"start": 0, "end": 1, "text": "lift"}],
    }
    assert {name: first_row(exported)[name] for name in expected} == expected
    proportions = read_json(exported.accepted / "meta/temporal_proportions_dense.json")
    assert proportions == pytest.approx({"reach": 1 / 7, "lift": 5 / 7, "place": 1 / 7})
    assert "left behind" not in said(exported)


def test_an_import_carries_them_too(tmp_path):
    raw = one_take(tmp_path, **SARM, grasp_frame=50)
    edit_episodes(raw, 0, trim="30:100")
    imported = import_dataset(raw, tmp_path / "new", Workers(1))
    [row] = read_rows(tmp_path / "new/meta/episodes.jsonl")
    assert row["dense_subtask_start_frames"] == [0, 10, 60]
    assert "grasp_frame" not in row
    assert "grasp_frame" in " ".join(imported.warnings)


def test_a_lower_fps_carries_the_ending_to_the_new_last_frame(tmp_path):
    exported = export(merge_datasets(tmp_path / "mix", [flagged(tmp_path, 120)], fps=15))
    assert set_frames(exported) == {name: [59] for name in FLAGS}


def test_a_cut_of_idle_frames_carries_the_ending(tmp_path):
    raw = flagged(tmp_path, 60)
    assert cli("edit", raw, 0, "--trim", ":80").stderr == ""
    exported = export(raw)
    assert set_frames(exported) == {name: [79] for name in FLAGS}
    assert first_row(exported)["outcome"] == "success"


def test_trim_idle_keeps_the_success_of_a_robot_that_creeps(tmp_path):
    state, action = Robot(ends_at_home=False).take(0)
    creep = np.linspace(0, 0.09, 150)[:, None] * [1, 0, 0, 0, 0, 0, 0]
    take = [np.concatenate([values * 0.3, values[-1] * 0.3 + creep]) for values in (state, action)]
    raw = Robot().dataset(tmp_path, [take])
    path = raw / "meta/episodes.jsonl"
    path.write_text(path.read_text().replace("{", '{"outcome": "success", ', 1))
    done("edit", raw, 0, "--trim-idle")
    row = first_row(export(raw))
    assert row["length"] < len(take[0]) - 100
    assert row["outcome"] == "success"


def test_a_listing_judges_a_trim_in_the_units_that_the_export_has(tmp_path):
    """After the trim only `b` moves, which is little beside `a` until that is converted from degrees."""
    state = [[3.0 * min(frame, 19), frame / 120, 0] for frame in range(120)]
    raw = one_take(tmp_path, dict.fromkeys(("observation.state", "action"), state), outcome="success")
    trimmed = edited(read_raw(raw).episodes[0], trim=(0, 20))
    radians = edited(trimmed, conversions=(Conversion("action", (0,), np.pi / 180, 0),))
    assert [each.edit_effects().is_cut_short for each in (trimmed, radians)] == [False, True]
    assert list(map(outcome_of, (trimmed, radians))) == ["success", None]


def test_a_trim_that_cuts_the_task_short_claims_no_success_until_someone_does(tmp_path):
    raw = flagged(tmp_path, 120)
    assert "--outcome success" in cli("edit", raw, 0, "--trim", ":20").stderr
    exported = export(raw)
    assert set_frames(exported) == {"next.done": [19], "next.success": [], "next.reward": []}
    assert "outcome" not in first_row(exported)
    assert "no longer claims the success" in said(exported)
    done("edit", raw, 0, "--outcome", "success")
    exported = export(raw)
    assert set_frames(exported) == {name: [19] for name in FLAGS}
    assert first_row(exported)["outcome"] == "success"
    done("edit", raw, 0, "--trim", ":10")
    assert set_frames(export(raw))["next.success"] == []
    done("edit", raw, 0, "--clear", "--outcome", "failure")
    rejected = export(raw).rejected
    assert [any(table(rejected)[name].to_pylist()) for name in FLAGS] == [True, False, False]
    assert "success or failure" in refusal("edit", raw, 0, "--outcome", "good")


def test_a_dense_reward_stays_with_its_frame_and_a_bonus_with_the_end(tmp_path):
    reward = np.linspace(0.1, 0.9, 120, dtype=np.float32)
    for name, last in (("plain", reward[-1]), ("bonus", 10)):
        raw = flagged(tmp_path / name, 120, **{"next.reward": np.append(reward[:-1], np.float32(last))})
        written = table(export(merge_datasets(tmp_path / name / "mix", [raw], fps=15)).accepted)[
            "next.reward"
        ]
        assert written.to_pylist() == [*reward[:-2:2], 10 if name == "bonus" else reward[-2]]


def with_unknown_names(tmp_path):
    row = {
        "grasp_frame": 50,
        "contact_sec": [1.5, 2.0],
        "operator": "a",
        "start_time": 1.7e9,
        "episode_no": 1,
    }
    episodes = [{"length": 120, "columns": {"keyframe": np.full(120, 90)}} | row] * 2
    features = {"keyframe": {"dtype": "int64"} | SCALAR}
    return make_dataset(tmp_path / "raw", episodes, cameras=(), features=features, action_mean=[0.5])


def test_what_only_looks_like_a_frame_number_is_left_behind_by_name(tmp_path):
    raw = with_unknown_names(tmp_path)
    exported = export(raw)
    assert "left behind" not in said(exported)
    assert {"grasp_frame", "episode_no"} <= first_row(exported).keys()
    edit_episodes(raw, 0, trim="30:")
    for name in ("v21", "v3", "hdf5", "mcap"):
        exported = export(raw, name)
        trimmed, whole = read_rows(exported.accepted / "meta/episodes.jsonl")
        assert whole.keys() - trimmed.keys() == {"grasp_frame", "contact_sec"}
        info = read_json(exported.accepted / "meta/info.json")
        assert not {"keyframe", "action_mean"} & {*info, *info["features"]}
        assert "moved: action_mean, contact_sec, grasp_frame, keyframe." in said(exported)
    set_verdict(raw, 0, "fail")
    assert "episode_no" not in first_row(export(raw))


def test_a_declared_kind_is_carried(tmp_path):
    raw = with_unknown_names(tmp_path)
    kinds = {"grasp_frame": "frame", "keyframe": "frame", "contact_sec": "time", "episode_no": "episode"}
    edit_json(raw / "meta/info.json", field_kinds=kinds | {"action_mean": "constant"})
    edit_episodes(raw, 1, trim="30:")
    set_verdict(raw, 0, "fail")
    exported = export(merge_datasets(tmp_path / "mix", [raw], fps=15))
    row = first_row(exported)
    assert (row["grasp_frame"], row["contact_sec"], row["episode_no"]) == (10, [8 / 15, 1], 0)
    assert set(table(exported.accepted)["keyframe"].to_pylist()) == {30}
    assert "left behind" not in said(exported)
    edit_json(raw / "meta/info.json", field_kinds={"grasp_frame": "frames"})
    assert "one of frame, time, episode" in refusal("export", raw)


@pytest.mark.parametrize("meaning", registry.MEANINGS, ids=lambda meaning: type(meaning).__name__)
def test_verification_finds_each_kind_left_as_it_was(tmp_path, monkeypatch, meaning):
    columns = last_frame_flags(120) | {"subtask_index": np.zeros(120, np.int64)}
    fields = SARM | {"sub_tasks": [{"start": 40, "end": 60}], "grasp_frame": 50}
    flags, kind = dict(FLAG_FEATURES), type(meaning).__name__
    if kind == "SubtaskIndex":  # With subtasks in both other forms, an export replaces this column.
        del fields["sub_tasks"]
    if kind == "KnownOutcome":
        columns["has_outcome"], fields["outcome"] = np.zeros(120, bool), "success"
        flags["has_outcome"] = {"dtype": "bool", "shape": [1], "names": None}
    sources = []
    for name in ("monday", "tuesday"):
        raw = spoken(tmp_path / name, events={11: [turn("stop", "interjection")]}, columns=columns, **fields)
        features = read_json(raw / "meta/info.json")["features"] | flags
        edit_json(raw / "meta/info.json", features=features, field_kinds={"grasp_frame": "frame"})
        edit_episodes(with_subtasks(raw, [name]), 0, trim="2:")
        sources.append(raw)
    mix = merge_datasets(tmp_path / "mix", sources, fps=15)
    monkeypatch.setattr(type(meaning), "carry_column", lambda self, name, source, table, edit: table)
    monkeypatch.setattr(type(meaning), "carry_fields", lambda self, row, edit: row)
    with pytest.raises(EvaError, match=r"Verification .* failed"):
        export(mix)


def test_verification_does_not_share_the_frame_map(tmp_path, monkeypatch):
    raw = one_take(tmp_path, **SARM)
    edit_episodes(raw, 0, trim="30:100")
    position = FrameMap.position
    monkeypatch.setattr(FrameMap, "position", lambda self, frame: position(self, frame + 1))
    with pytest.raises(EvaError, match="dense_subtask_names are on other frames"):
        export(raw)
