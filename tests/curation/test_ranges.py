"""Cuts inside a take: several ranges, each an episode, and pauses."""

import numpy as np
import pyarrow as pa
import pytest

from eva_pipeline import (
    diff_versions,
    edit_episodes,
    list_episodes,
    merge_datasets,
    open_export,
    set_verdict,
    verify_export,
)
from eva_pipeline.base.workers import Workers
from eva_pipeline.export.importing import import_dataset
from tests.support.commands import answer, done, refusal
from tests.support.datasets import (
    CAMERAS,
    export,
    label,
    make_dataset,
    picture,
    read_rows,
    snapshot,
    sources,
    state,
    video_of,
    write_video,
)
from tests.support.shown import shown_labels, table


def rows_of(root):
    return read_rows(root / "meta/episodes.jsonl")


@pytest.fixture
def long(tmp_path):
    return make_dataset(tmp_path / "raw", [{"length": 30, "video": {"g": "5"}}] * 2)


def test_each_range_is_an_episode_with_its_own_task(long):
    (long / "meta/scores.csv").write_text("episode_index,take\n0,a\n1,b\n")
    done("edit", long, 0, "--trim", "2:9,9:14,20:", "--task", "pick", "--task", "放下", "--task", "pick")
    kept = [(0, 0, frame) for frame in (*range(2, 14), *range(20, 30))] + [
        (1, 0, frame) for frame in range(30)
    ]
    for name in ("v21", "v3"):
        exported = export(long, name, deep=True)
        assert shown_labels(exported.accepted, CAMERAS[0]) == kept
        assert [(row["tasks"], row.get("source_frames")) for row in rows_of(exported.accepted)] == [
            (["pick"], [2, 9]),
            (["放下"], [9, 14]),
            (["pick"], [20, 30]),
            (["stack"], None),
        ]
    assert all(len(episode.packet_digests) == 2 for episode in exported.record.episodes)
    assert (exported.accepted / "meta/scores.csv").read_text().split()[1:] == ["0,a", "1,a", "2,a", "3,b"]
    assert sources(exported.accepted) == [0, 0, 0, 1]
    assert "the row says" not in " ".join(exported.record.warnings)
    assert export(long).was_current
    assert verify_export(long, "v3").passed
    hdf5 = open_export(export(long, "hdf5").accepted)
    assert [label(frame) for n in range(4) for frame in hdf5.frames(n, CAMERAS[0])] == kept
    assert list_episodes(long)[0]["seconds"] == round(22 / 30, 2)


def test_the_ranges_of_a_take_stay_on_one_side(long):
    edit_episodes(long, "all", trim=[(0, 10), (15, None)])
    edit_episodes(long, "all", validation=0.5)
    exported = export(merge_datasets(long.parent / "mix", [long], fps=15))
    assert sorted([sources(exported.accepted), sources(exported.held_out)]) == [[0, 0], [1, 1]]
    set_verdict(long, 0, "fail")
    assert sources(export(long).rejected) == [0, 0]


def test_nan_between_two_ranges_does_no_harm(tmp_path):
    values = state(0, 30)
    values[12] = np.nan
    raw = make_dataset(
        tmp_path / "raw", [{"length": 30, "columns": {"action": values.tolist()}}, {}], cameras=()
    )
    edit_episodes(raw, 0, trim="0:12,13:30")
    assert "non_finite_value" not in str(answer("inspect", raw)["episodes"][0]["findings"])
    exported = export(raw)
    assert sources(exported.accepted) == [0, 0, 1]
    assert "NaN" not in " ".join(exported.record.warnings)


def test_a_version_with_ranges_is_told_apart_and_rebuilt(long):
    edit_episodes(
        long, 0, trim="0:10,15:30", task=["pick", "place"], properties={"day": 1}, subtasks={0: "a", 20: "b"}
    )
    first = export(long)
    before = snapshot(first.accepted / "data"), rows_of(first.accepted)
    assert diff_versions(long, first.version)["changed"] == []
    done("edit", long, 0, "--clear")
    [changed] = diff_versions(long, first.version)["changed"]
    assert changed["changes"] == {
        "trim": ["0:10,15:30", None],
        "task": ["pick / place", "stack"],
        "subtasks": ["0=a; 20=b", None],
        "property.day": [1, None],
    }
    rebuilt = export(long, as_of=first.version, tag="then").accepted
    assert (snapshot(rebuilt / "data"), rows_of(rebuilt)) == before
    done("edit", long, 0, "--undo")
    assert export(long).version == first.version


def test_an_import_makes_the_episodes_too(long):
    edit_episodes(long, 0, trim="0:10,15:30")
    assert import_dataset(long, long.parent / "new", Workers(1)).episodes == 3
    assert import_dataset(long, long.parent / "new", Workers(1), append=True).episodes == 0


@pytest.mark.parametrize(
    ("arguments", "valid"),
    [
        (["--trim", "0:15,10:20"], "each must end before the next starts"),
        (["--trim", "20:25,0:10"], "must be in order"),
        (["--trim", "0:10,25:20"], "within 0:30"),
        (["--trim", "0:10,"], "as in 0:100,150:300"),
        (["--trim", "0:10,15:20", "--task", "a", "--task", "b", "--task", "c"], "one for each range"),
        (["--subtask", "30=late"], "from 0 to 29"),
        (["--subtask", "3=a", "--subtask", "0.1s=b"], "a frame of its own"),
        (["--subtask", "lift"], "START=TEXT"),
        (["--set", "Length=3"], "It is none of episode_index"),
        (["--set", "=cmd=1"], "starts with a letter"),
        (["--set", "operator"], "NAME=VALUE"),
    ],
)
def test_what_is_not_valid_is_refused_and_changes_nothing(long, arguments, valid):
    before = snapshot(long.parent)
    assert valid in refusal("edit", long, "all", "--set", "day=1", *arguments)
    assert {name: own for name, own in snapshot(long.parent).items() if ".cache" not in name} == before


def paused(root, *, gripper=0, scene_moves=False, times=None):
    """The arm moves for 20 frames, waits for 30, and moves for 20 more."""
    arm = np.r_[np.arange(20), np.full(30, 20), np.arange(21, 41)] / 30
    values = pa.array(np.c_[arm, arm, gripper * (np.arange(70) >= 35)].tolist(), pa.list_(pa.float32()))
    columns = dict.fromkeys(("observation.state", "action"), values) | ({"timestamp": times} if times else {})
    raw = make_dataset(root, [{"length": 70, "columns": columns}], cameras=CAMERAS[:1])
    shown = [frame if scene_moves or not 20 <= frame < 50 else 20 for frame in range(70)]
    write_video(video_of(raw, 0), [picture(0, 0, frame) for frame in shown])
    return raw, shown


@pytest.mark.parametrize(
    "times", [None, pa.array(np.arange(70) / 20, pa.float32())], ids=["grid", "measured"]
)
def test_a_pause_is_cut_and_the_take_stays_one_episode(tmp_path, times):
    raw, shown = paused(tmp_path / "raw", times=times)
    [row] = edit_episodes(raw, 0, cut_pauses=True, subtasks={0: "reach", 40: "lift"})
    start, end = map(int, row["pauses"].split(":"))
    assert 20 < start < 28
    assert 42 < end < 50
    kept = [frame for frame in range(70) if not start <= frame < end]
    for name in ("v21", "v3"):
        accepted = export(raw, name, deep=True).accepted
        assert shown_labels(accepted, CAMERAS[0]) == [(0, 0, shown[frame]) for frame in kept]
        assert table(accepted)["action"].to_pylist() == table(raw)["action"].take(kept).to_pylist()
        assert rows_of(accepted)[0]["dense_subtask_start_frames"] == [0, start]
        assert rows_of(accepted)[0]["source_pauses"] == [[start, end]]
    halved = open_export(
        export(merge_datasets(tmp_path / "mix", [raw], fps=15), "foxglove", deep=True).accepted
    )
    assert [label(frame)[2] for frame in halved.frames(0, CAMERAS[0])] == [
        shown[frame] for frame in kept[::2]
    ]
    assert np.diff(halved.column(0, "timestamp")) == pytest.approx(2 / (20 if times else 30), abs=1e-5)
    assert edit_episodes(raw, 0, trim="30:")[0]["pauses"] is None


def test_nothing_is_cut_across_a_change_of_the_gripper_or_the_scene(tmp_path):
    assert edit_episodes(paused(tmp_path / "a", scene_moves=True)[0], 0, cut_pauses=True)[0]["pauses"] is None
    cuts = edit_episodes(paused(tmp_path / "b", gripper=1)[0], 0, cut_pauses=True)[0]["pauses"] or ""
    assert not any(int(own.split(":")[0]) <= 35 <= int(own.split(":")[1]) for own in cuts.split(",") if own)


def test_a_trimmed_take_keeps_a_score(long):
    done("inspect", long, "--no-apply")
    done("edit", long, 0, "--trim", "5:")
    done("edit", long, 1, "--trim", "0:12,15:")
    assert None not in [row["score"] for row in list_episodes(long)]
    done("edit", long, "all", "--undo")
    assert None not in [row["score"] for row in list_episodes(long)]
