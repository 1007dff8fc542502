"""Verdicts and edits for many episodes, and what exports make of them."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from eva_pipeline import EvaError, edit_episodes, list_episodes, set_verdict
from eva_pipeline.catalog import editing
from eva_pipeline.export.verify.report import VerificationError
from eva_pipeline.media.encoding import Encoding
from tests.support.commands import answer, done, refusal
from tests.support.datasets import (
    CAMERAS,
    export,
    make_dataset,
    read_json,
    read_rows,
    snapshot,
    sources,
    state,
)
from tests.support.decisions import history
from tests.support.processes import dies_at_step
from tests.support.shown import shown_labels, table
from tests.support.v3 import make_v3

LONG_GROUPS = {"length": 30, "video": {"g": "10", "bf": "0", "sc_threshold": "0"}}


@pytest.fixture
def long(tmp_path):
    return make_dataset(tmp_path / "long", [LONG_GROUPS] * 3, cameras=CAMERAS[:1])


@pytest.fixture
def encoded(monkeypatch):
    """The files that get encoded."""
    targets, write = [], Encoding.write

    def noting(self, target, *others):
        targets.append(target.name)
        write(self, target, *others)

    monkeypatch.setattr(Encoding, "write", noting)
    return targets


def column(raw, name):
    return [row[name] for row in list_episodes(raw)]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [("3", [3]), ("0, 2-4", [0, 2, 3, 4]), ("unreviewed", [0, 1, 4]), ("RED", [1, 2]), ("rejected", [1, 3])],
)
def test_episodes_are_chosen_by_number_range_or_word(raw, selection, expected):
    done("qc", raw, selection, "--note", "seen")
    assert [row["episode_index"] for row in list_episodes(raw) if row["qc_note"] == "seen"] == expected


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["qc", "3-5", "pass"], "no episode 5. It has episodes 0-4"),
        (["qc", "4-2", "pass"], "unreviewed"),
        (["edit", "all", "--trim", "0:5"], "within 0:4"),
        (["edit", "0", "--trim", "3:3"], "within 0:6"),
        (["edit", "0", "--trim", "2"], "START:END"),
        (["edit", "0", "--task", "new", "--split", "test"], "not train or val"),
        (["edit", "0", "--undo"], "edit to undo"),
    ],
)
def test_a_bad_change_is_refused_with_the_valid_ones_and_changes_nothing(raw, arguments, said):
    before = snapshot(raw)
    assert said in " ".join(refusal(arguments[0], raw, *arguments[1:]).replace("│", " ").split())
    assert snapshot(raw) == before


@pytest.mark.parametrize(
    ("typed", "stored"), [("3:", "3:30"), (":0.5s", "0:15"), (" .1s : 9", "3:9"), (":", None)]
)
def test_a_trim_is_in_frames_or_seconds(long, typed, stored):
    assert answer("edit", long, 0, "--trim", typed)["episodes"][0]["trim"] == stored


def test_edits_have_history_and_undo_and_make_an_export_stale(long):
    export(long)
    done("edit", long, 1, "--trim", "3:9", "--reviewer", "night shift")
    done("edit", long, 1, "--trim", "4:8", "--task", "pour")
    assert answer("status", long)["datasets"][0]["exports"]["lerobot_v3"]["state"] == "stale"
    done("edit", long, 1, "--undo")
    assert (column(long, "trim")[1], column(long, "task")[1]) == ("3:9", "stack")
    done("edit", long, 1, "--clear")
    assert export(long).was_current
    entries = history(long, 1)
    assert [entry["trim"] for entry in entries] == [[3, 9], [4, 8], [3, 9], None]
    assert entries[0]["reviewer"] == "night shift"


def test_an_edit_follows_its_episode_when_lerobot_renumbers(tmp_path):
    raw = make_v3(tmp_path / "raw", [0, 1, 2])
    edit_episodes(raw, 2, trim=(1, 4))
    make_v3(raw, [1, 2])
    assert column(raw, "trim") == [None, "1:4"]


@pytest.mark.slow
def test_a_kill_leaves_a_change_of_many_episodes_whole_or_not_begun(raw, tmp_path):
    sheet = tmp_path / "changes.csv"
    for step in count(1):
        sheet.write_text(f"episode_index,qc_note,task\n0,{step},{step}\n4,{step},{step}\n")
        was_killed = dies_at_step(step, done, "qc", raw, "--from", sheet)
        rows = list_episodes(raw)
        assert len({rows[index][name] == str(step) for index in (0, 4) for name in ("qc_note", "task")}) == 1
        if not was_killed:
            break
    assert step > 4 and rows[0]["task"] == str(step)


def test_v3_trims_without_encoding(long, encoded):
    edit_episodes(long, "all", trim="13:25")
    exported = export(long, deep=True)
    assert encoded == [] and exported.report.warnings == []
    assert not (exported.accepted / "meta/eva_decisions.jsonl").exists()
    statistics = read_json(exported.accepted / "meta/stats.json")["observation.state"]
    kept = np.concatenate([state(episode, 30)[13:25] for episode in range(3)])
    assert statistics["count"] == [36] and np.allclose(statistics["mean"], kept.mean(axis=0), atol=1e-6)


def test_v21_encodes_only_the_video_that_it_cannot_cut_and_says_so(long, encoded):
    edit_episodes(long, 0, trim="10:25")
    edit_episodes(long, 1, trim="13:25")
    assert "38 dB or better, because its packets cannot be cut there (episode 1)" in str(
        export(long, "v21").record.warnings
    )
    edit_episodes(long, 2, trim="1:")
    export(long, "v21")
    assert encoded == ["episode_000001.mp4", "episode_000002.mp4"]


@pytest.mark.parametrize("name", ["v21", "v3", "hdf5", "mcap"])
@pytest.mark.parametrize("shift", [-1, 1])
def test_pictures_that_are_shifted_by_one_frame_fail(long, monkeypatch, name, shift):
    def shifted(method):
        def run(self, *arguments):
            return method(replace(self, edits=replace(self.edits, trim=(13 + shift, 25 + shift))), *arguments)

        return run

    edit_episodes(long, 1, trim="13:25")
    for method in ("frames", "scan"):
        monkeypatch.setattr(editing.EditedVideo, method, shifted(getattr(editing.EditedVideo, method)))
    with pytest.raises(VerificationError, match=r"pictures|packets"):
        export(long, name)


def test_a_shift_fails_even_where_neighbouring_frames_are_within_the_psnr(tmp_path, monkeypatch):
    def slowly_brighter(episode, camera, frame, size):
        return np.full((*size, 3), 60 + 2 * frame, np.uint8)

    monkeypatch.setattr("tests.support.datasets.picture", slowly_brighter)
    raw = make_dataset(tmp_path / "raw", [LONG_GROUPS], cameras=CAMERAS[:1])
    edit_episodes(raw, 0, trim="13:25")
    frames = editing.EditedVideo.frames
    monkeypatch.setattr(
        editing.EditedVideo,
        "frames",
        lambda self: frames(replace(self, edits=replace(self.edits, trim=(14, 26)))),
    )
    with pytest.raises(VerificationError, match="shifted by one"):
        export(raw, "v21")


def test_a_new_task_is_that_of_every_frame_the_row_and_the_table(raw):
    edit_episodes(raw, [2], task="pour slowly")
    accepted = export(raw, "v21").accepted
    tasks = [row["task"] for row in read_rows(accepted / "meta/tasks.jsonl")]
    row = read_rows(accepted / "meta/episodes.jsonl")[1]
    assert (row["tasks"], row["source_tasks"]) == (["pour slowly"], ["叠杯子"])
    assert [tasks[n] for n in table(accepted)["task_index"].to_pylist()[6:13]] == ["pour slowly"] * 7
    assert sorted(tasks) == ["pour slowly", "stack"]


def test_a_held_out_episode_lies_apart(raw):
    edit_episodes(raw, 0, split="val")
    exported = export(raw)
    assert (sources(exported.accepted), sources(exported.held_out)) == ([2, 4], [0])
    assert shown_labels(exported.held_out, CAMERAS[0])[-1] == (0, 0, 5)


def test_trim_idle_cuts_still_ends_and_leaves_an_episode_that_never_moves(tmp_path):
    moving = np.clip((np.arange(150) - 60) / 30, 0, 1)[:, None] * np.ones(3, np.float32)
    episodes = [
        {"length": 150, "columns": dict.fromkeys(("observation.state", "action"), signal.tolist())}
        for signal in (moving, 0 * moving)
    ]
    raw = make_dataset(tmp_path / "raw", episodes, cameras=())
    done("edit", raw, "all", "--trim-idle")
    first, second = column(raw, "trim")
    start, end = map(int, first.split(":"))
    assert 40 <= start <= 50 and 100 <= end <= 110 and second is None


def test_require_review_rejects_what_nobody_has_passed(raw, tmp_path):
    assert sources(export(raw).accepted) == [0, 2, 4]
    (tmp_path / "eva.toml").write_text("[pipeline]\nrequire_review = true\n")
    [status] = answer("status", raw)["datasets"]
    assert (status["accepted"], status["exports"]["lerobot_v3"]["state"]) == (1, "stale")
    assert "rejected: not reviewed" in done("qc", raw, 0)
    assert [row["episode_index"] for row in set_verdict(raw, "accepted")] == [2]
    done("export", raw, "--format", "v3")
    exported = export(raw, require_review=True)
    assert exported.was_current and sources(exported.accepted) == [2]
    assert "not reviewed" in exported.pair.qa_report.read_text()


def test_a_script_can_judge(raw):
    short = [row["episode_index"] for row in list_episodes(raw) if row["seconds"] < 0.15]
    assert [row["subset"] for row in set_verdict(raw, np.array(short), "fail", note="short")] == [
        "rejected"
    ] * 2
    assert set_verdict(raw, np.int64(4), "clear")[0]["subset"] == "accepted"
    with pytest.raises(EvaError, match="pass, fail, clear"):
        set_verdict(raw, 0, "good")
    totals = answer("episodes", raw)["totals"]
    assert (totals["episodes"], totals["unreviewed"], totals["tasks"]["stack"]) == (5, 2, 3)
    assert totals["hours"] == pytest.approx(25 / 30 / 3600, rel=0.02)


def test_a_verdict_counts_where_reviews_came_along_from_v3(tmp_path):
    old = make_v3(tmp_path / "old", [0, 1])
    set_verdict(old, 1, "pass")
    done("import", old, raw := tmp_path / "raw")
    (raw / "meta/eva_decisions.jsonl").write_bytes((old / "meta/eva_decisions.jsonl").read_bytes())
    set_verdict(raw, 1, "fail")
    assert sources(export(raw).accepted) == [0]


def test_an_episode_is_not_appended_again_for_having_another_trim(long, tmp_path):
    edit_episodes(long, 1, trim="10:")
    done("import", long, tmp_path / "raw")
    edit_episodes(long, "all", trim="20:")
    done("import", long, tmp_path / "raw", "--append")
    assert len(list_episodes(tmp_path / "raw")) == 3
