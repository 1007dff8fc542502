"""A flag or a verdict is about the frames that were kept when it was given."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

from eva_pipeline import EvaError, edit_episodes, get_status, list_episodes, set_verdict, upload_accepted
from eva_pipeline.catalog.decisions import applying
from tests.support.commands import answer, done
from tests.support.datasets import export, make_dataset, sources


def takes(root, paused=False):
    """The second has a spike at frame 10."""
    rows = []
    for take in range(3):
        steps = np.r_[np.arange(40), np.full(30 * paused, 40), np.arange(41, 90)]
        action = np.sin(steps[:, None] / 30 + [take, 1, 2])
        state = action.copy()
        state[10, 0] += 2 * (take == 1)
        both = {"observation.state": state, "action": action}
        columns = {name: pa.array(own.tolist(), pa.list_(pa.float32())) for name, own in both.items()}
        rows.append({"length": len(steps), "columns": columns})
    return make_dataset(root, rows, cameras=())


def subsets(raw):
    return "".join(row["subset"][0] for row in list_episodes(raw))


@pytest.fixture
def raw(tmp_path):
    return takes(tmp_path / "cups")


@pytest.mark.parametrize("flag", ["--clear", "--undo"])
def test_a_fault_that_a_trim_hid_from_inspection_rejects_once_it_is_back(raw, flag):
    edit_episodes(raw, 1, trim="20:")
    done("inspect", raw)
    assert subsets(raw) == "aaa"
    done("edit", raw, 1, flag)
    assert sources(export(raw).rejected) == [1]


@pytest.mark.parametrize(("ours", "theirs", "expected"), [("20:", "5:", "ara"), ("5:", "20:", "aaa")])
def test_a_trim_from_another_dataset_is_judged_again(raw, tmp_path, ours, theirs, expected):
    other = shutil.copytree(raw, tmp_path / "other")
    edit_episodes(raw, 1, trim=ours)
    done("inspect", raw)
    edit_episodes(other, 1, trim=theirs)
    done("qc", raw, "--from", other)
    assert subsets(raw) == expected


def test_appending_takes_over_no_pass_that_was_for_other_frames(raw, tmp_path):
    done("inspect", raw)
    done("import", raw, target := tmp_path / "target")
    edit_episodes(raw, 1, trim="20:")
    set_verdict(raw, [0, 1], "pass")
    assert answer("import", raw, target, "--append")["episodes"] == 0
    assert subsets(target) == "ara" and list_episodes(target)[0]["qc_verdict"] == "pass"


@pytest.mark.parametrize("is_cut_first", [False, True])
def test_appending_knows_a_take_with_or_without_its_pauses(tmp_path, is_cut_first):
    raw, target = takes(tmp_path / "cups", paused=True), tmp_path / "target"
    edit_episodes(raw, "all", cut_pauses=is_cut_first)
    done("import", raw, target)
    assert all(
        bool(row["pauses"]) != is_cut_first for row in edit_episodes(raw, "all", cut_pauses=not is_cut_first)
    )
    set_verdict(raw, 2, "fail")
    done("import", raw, target, "--append")
    assert subsets(target) == "aar"


def test_a_trim_does_not_clear_what_left_without_it(raw, server):
    export(raw, tag="first")
    upload_accepted(raw, "v3", config=server.config())
    set_verdict(raw, 0, "fail")
    set_verdict(raw, 0, "pass")
    done("inspect", raw)
    edit_episodes(raw, 1, trim="20:")
    assert subsets(raw) == "aaa"
    assert get_status(raw)["deliveries"][0]["rejected_since"] == [1]
    with pytest.raises(EvaError, match="episode 1, since rejected"):
        upload_accepted(raw, "v3", tag="first", config=server.config())
    export(raw, tag="second")
    upload_accepted(raw, "v3", tag="second", config=server.config())


def test_a_deleted_copys_decisions_do_not_reach_the_original(raw, tmp_path, monkeypatch):
    monkeypatch.setattr(applying, "CLOCK_SLACK_SEC", 0)
    scratch = shutil.copytree(raw, tmp_path / "scratch")
    set_verdict(scratch, "all", "pass")
    edit_episodes(scratch, 0, trim=":12")
    shutil.rmtree(scratch)
    assert {(row["qc_verdict"], row["trim"]) for row in list_episodes(raw)} == {(None, None)}
