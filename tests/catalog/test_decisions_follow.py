"""What was decided stays with its take, whatever other programs do to the dataset."""

import os
import shutil

import pytest

from eva_pipeline import edit_episodes, list_episodes, merge_datasets, set_verdict
from eva_pipeline.catalog import keys
from eva_pipeline.media.clip import Clip
from tests.support.commands import answer, cli, done, refusal
from tests.support.datasets import edit_row, export, read_rows, snapshot, sources, table_of, write_rows
from tests.support.decisions import history
from tests.support.tools import (
    change_columns,
    change_pictures,
    darker,
    in_place,
    make_v21,
    takes_in,
    verdicts_in_rows,
)
from tests.support.v3 import into_hub_cache, make_v3

MAKERS = pytest.mark.parametrize("make", [make_v21, make_v3])


def column(raw, name):
    return [episode[name] for episode in list_episodes(raw)]


def warned(exported, text):
    return [warning.partition(":")[0] for warning in exported.record.warnings if text in warning]


def reviewed(raw):
    set_verdict(raw, 1, "fail", note="slipped")
    set_verdict(raw, 2, "pass")
    edit_episodes(raw, 3, trim="1:5")
    return raw


@pytest.fixture
def cups(tmp_path):
    return reviewed(make_v21(tmp_path / "cups", range(4)))


def test_a_copy_over_the_dataset_loses_nothing(cups, tmp_path):
    shutil.copytree(make_v21(tmp_path / "robot", range(5)), cups, dirs_exist_ok=True)
    assert verdicts_in_rows(cups) == [None] * 5
    assert takes_in(export(cups).accepted) == [0, 2, 3, 4]
    assert column(cups, "qc_note")[1] == "slipped"


def test_a_copy_that_brings_an_older_pass_or_green_flag_back_lifts_no_rejection(tmp_path):
    robot = make_v21(tmp_path / "robot", range(3), {0: {"qc_verdict": "pass"}, 1: {"quality": "green"}})
    change_pictures(robot, 1, lambda picture: picture * 0)
    cups = shutil.copytree(robot, tmp_path / "cups")
    set_verdict(cups, 0, "fail")
    assert 1 in answer("inspect", cups, "--apply")["changed"]
    shutil.copytree(robot, cups, dirs_exist_ok=True)
    exported = export(cups)
    assert {0, 1} <= set(sources(exported.rejected))
    assert warned(exported, "the later fail stands") == ["episode 0"]


@pytest.mark.parametrize("takes", [[0, 1, 2, 3], [1, 2, 3], [3, 2, 5, 1]])
def test_conversion_deletion_and_reordering_in_place_keep_every_decision(cups, takes):
    in_place(cups, make_v3, takes)
    exported = export(cups)
    assert takes_in(exported.accepted) == [take for take in takes if take != 1]
    assert column(cups, "trim")[takes.index(3)] == "1:5" and not any(column(cups, "is_doubtful"))
    assert [entry["qc_verdict"] for entry in history(cups, takes.index(2))] == ["pass"]


def test_a_folder_that_lost_its_log_has_it_again_before_it_is_moved(cups, tmp_path):
    list_episodes(in_place(cups, make_v3, range(4)))
    assert takes_in(export(cups.rename(tmp_path / "mugs")).rejected) == [1]


def test_a_dataset_that_is_rewritten_and_renamed_at_once_finds_its_log_and_no_other_does(cups, tmp_path):
    mugs = in_place(cups, make_v3, [3, 1]).rename(tmp_path / "mugs")
    assert column(make_v21(tmp_path / "bowls", [8, 9]), "qc_verdict") == [None, None]
    assert column(mugs, "qc_verdict") == [None, "fail"] and not (tmp_path / "bowls_history").exists()


def test_a_dataset_that_is_moved_and_rewritten_at_once_finds_its_log_in_lerobots_backup(cups, tmp_path):
    (tmp_path / "disk").mkdir()
    cups.rename(tmp_path / "disk/cups_old")
    assert column(make_v3(tmp_path / "disk/cups", [3, 1]), "qc_verdict") == [None, "fail"]


def test_a_verdict_that_was_only_typed_outlives_its_row(tmp_path):
    raw = make_v21(tmp_path / "cups", range(3), {1: {"qc_verdict": "FAIL"}, 2: {"quality": "red"}})
    before = snapshot(raw)
    export(raw)
    assert snapshot(raw) == before
    shutil.rmtree(tmp_path / "cups_export")
    assert takes_in(export(in_place(raw, make_v3, [2, 1, 0])).accepted) == [0]


def test_one_verdict_takes_in_all_that_was_typed_before_it(cups):
    edit_row(cups, 0, qc_verdict="fail")
    set_verdict(cups, 3, "pass")
    assert takes_in(export(in_place(cups, make_v3, range(4))).accepted) == [2, 3]


def test_a_typed_verdict_enters_the_log_and_a_row_without_one_says_nothing(cups):
    for typed, holds in [("pass", "pass"), ("fail", "fail"), ("pass", "pass"), (None, "pass")]:
        edit_row(cups, 1, qc_verdict=typed)
        assert column(cups, "qc_verdict")[1] == holds
    assert [entry["qc_verdict"] for entry in history(cups, 1)] == ["fail", "pass", "fail", "pass"]


def test_a_qc_file_that_a_tool_did_not_renumber_lands_on_no_other_take(tmp_path):
    raw = make_v21(tmp_path / "cups", range(4))
    write_rows(
        raw / "meta/qc.jsonl", [{"episode_index": 3, "qc_verdict": "fail", "qc_updated_at": "2026-01-01"}]
    )
    set_verdict(raw, 2, "fail")
    set_verdict(raw, 1, "pass")
    make_v21(raw, [1, 2, 3, 4])
    assert column(raw, "qc_verdict") == ["pass", "fail", "fail", None]
    later = {"episode_index": 1, "qc_verdict": "pass", "qc_updated_at": "2999-01-01T00:00:00Z"}
    write_rows(raw / "meta/qc.jsonl", [*read_rows(raw / "meta/qc.jsonl"), later])
    assert takes_in(export(raw).accepted) == [1, 2, 4]


def test_all_revisions_in_the_hub_cache_share_their_decisions_and_none_is_written_to(tmp_path):
    first = into_hub_cache(make_v3(tmp_path / "cups", range(4)), tmp_path / "hub")
    before = set(first.rglob("*"))
    reviewed(first)
    assert set(first.rglob("*")) == before
    second = shutil.copytree(first, first.with_name("1" * 40), symlinks=True)
    (second / "README.md").write_text("Now with a card.")
    shutil.rmtree(first)
    assert takes_in(export(second).rejected) == [1]


@MAKERS
def test_a_read_only_dataset_takes_decisions_outside(tmp_path, make):
    raw = make(tmp_path / "shared/cups", range(4))
    for folder in (raw, raw / "meta", raw.parent):
        folder.chmod(0o555)
    before = set(raw.rglob("*"))
    assert column(reviewed(raw), "qc_verdict") == [None, "fail", "pass", None]
    assert set(raw.rglob("*")) == before and not (raw.parent / "cups_history").exists()
    for folder in (raw, raw / "meta", raw.parent):
        folder.chmod(0o755)
    assert takes_in(export(raw).rejected) == [1]


def test_a_copy_made_of_links_has_its_own_decisions(cups, tmp_path):
    copy = shutil.copytree(cups, tmp_path / "copy", copy_function=os.link)
    set_verdict(copy, 1, "pass")
    assert (column(cups, "qc_verdict")[1], column(copy, "qc_verdict")[1]) == ("fail", "pass")


@MAKERS
def test_an_added_column_changes_nothing(tmp_path, make):
    raw = reviewed(make(tmp_path / "cups", range(4)))
    change_columns(raw, effort=lambda state: state * 2)
    assert (column(raw, "qc_verdict"), column(raw, "trim")[3]) == ([None, "fail", "pass", None], "1:5")


@MAKERS
@pytest.mark.parametrize("names", [["action"], ["observation.state"], ["action", "observation.state"]])
def test_after_a_flipped_sign_a_rejection_holds_and_the_rest_waits_to_be_confirmed(tmp_path, make, names):
    raw = reviewed(make(tmp_path / "cups", range(4)))
    change_columns(raw, **dict.fromkeys(names, lambda values: -values))
    exported = export(raw)
    assert takes_in(exported.accepted) == [0, 2, 3]
    assert warned(exported, "may not be the take") == ["episode 1", "episode 2", "episode 3"]
    assert (column(raw, "qc_verdict"), column(raw, "trim")[3]) == ([None, "fail", None, None], None)
    done("qc", raw, "doubtful", "--confirm")
    assert (column(raw, "qc_verdict"), column(raw, "trim")[3]) == ([None, "fail", "pass", None], "1:5")
    assert warned(export(raw), "may not be the take") == []


def test_without_a_camera_a_rejection_survives_other_units_in_every_column(tmp_path):
    raw = make_v21(tmp_path / "cups", range(4), cameras=())
    set_verdict(raw, 1, "fail")
    make_v21(raw, [1, 2, 3], cameras=())
    change_columns(raw, **dict.fromkeys(["action", "observation.state"], lambda values: values * 57.3 + 90))
    assert column(raw, "subset") == ["rejected", "accepted", "accepted"]
    set_verdict(raw, 0, "pass")
    assert column(raw, "subset") == ["accepted"] * 3


def test_a_replay_under_other_light_is_another_take_and_a_new_encoding_is_not(cups):
    make_v21(cups, [0, 1, 2, 3, 1])
    change_pictures(cups, 1, darker)
    change_pictures(cups, 4, lambda picture: picture, crf="30")
    assert column(cups, "qc_verdict") == [None, None, "pass", None, "fail"]


def test_one_of_two_identical_episodes_can_be_failed_until_nothing_tells_which(tmp_path):
    raw = make_v21(tmp_path / "cups", [0, 1, 1])
    set_verdict(raw, 1, "fail")
    assert column(raw, "subset") == ["accepted", "rejected", "accepted"]
    make_v21(raw, [1, 1])
    assert (column(raw, "subset"), column(raw, "is_doubtful")) == (["rejected"] * 2, [True] * 2)
    set_verdict(raw, 1, "pass")
    assert (column(raw, "subset"), column(raw, "is_doubtful")) == (["rejected", "accepted"], [True, False])


def test_the_survivor_of_a_failed_and_a_passed_duplicate_stays_out(tmp_path):
    raw = make_v21(tmp_path / "cups", [1, 1])
    set_verdict(raw, 0, "fail")
    set_verdict(raw, 1, "pass")
    assert column(make_v21(raw, [1]), "subset") == ["rejected"]


def test_a_later_copy_of_a_failed_take_stays_out(cups):
    assert takes_in(export(make_v21(cups, [0, 1, 2, 3, 1])).rejected) == [1, 1]


def test_a_take_that_was_failed_while_its_table_was_broken_stays_failed(cups):
    table = table_of(cups, 0).read_bytes()
    table_of(cups, 0).write_bytes(b"broken")
    set_verdict(cups, 0, "fail")
    make_v21(cups, range(4))
    assert table_of(cups, 0).read_bytes() == table and column(cups, "subset")[0] == "rejected"


def test_listing_decodes_nothing_even_after_a_move(cups, tmp_path, monkeypatch):
    moved = shutil.copytree(cups, tmp_path / "moved")
    for name in ("frame", "frames", "sample"):
        monkeypatch.delattr(Clip, name)
    assert column(moved, "qc_verdict") == [None, "fail", "pass", None]
    done("episodes", moved, "--csv")


def test_decisions_are_carried_to_a_dataset_that_another_tool_wrote(cups, tmp_path):
    new = make_v3(tmp_path / "new", [3, 1, 4])
    before = snapshot(cups)
    assert answer("qc", new, "--from", cups, "--reviewer", "ben") == {"changed": [1, 0], "unmatched": [2]}
    assert (column(new, "trim")[0], column(new, "qc_note")[1]) == ("1:5", "slipped")
    assert takes_in(export(new).rejected) == [1] and snapshot(cups) == before
    set_verdict(new, 1, "pass")
    assert answer("qc", new, "--from", cups)["changed"] == []
    assert "none of the takes" in refusal("qc", make_v3(tmp_path / "other", [7]), "--from", cups)


def test_carrying_lifts_no_rejection_and_keeps_a_doubt(cups, tmp_path):
    new = make_v3(tmp_path / "new", range(4))
    set_verdict(new, 2, "fail")
    set_verdict(cups, 2, "pass")
    assert answer("qc", new, "--from", cups)["still_rejected"] == [2]
    assert column(new, "subset") == ["accepted", "rejected", "rejected", "accepted"]
    flipped = make_v3(tmp_path / "flipped", range(4))
    change_columns(flipped, action=lambda values: -values)
    assert "episodes 1-3 may not be the same take" in cli("qc", flipped, "--from", cups).stderr
    assert (column(flipped, "qc_verdict"), column(flipped, "trim")[3]) == ([None, "fail", None, None], None)


def test_no_source_or_name_or_rewritten_column_moves_a_take_across_the_validation_split(tmp_path):
    def splits():
        return [episode["split"] for episode in list_episodes(mix)]

    first = make_v21(tmp_path / "a/cups", range(12), cameras=())
    mix = merge_datasets(tmp_path / "mix", [first], validation=0.5)
    before = splits()
    assert set(before) == {"train", "val"}
    make_v21(tmp_path / "b/cups", [20], cameras=())
    (mix / "mix.toml").write_text('sources = ["../b/cups", "../a/cups"]\nvalidation = 0.5')
    assert splits()[1:] == before
    change_columns(make_v21(first, range(1, 12), cameras=()), action=lambda values: -values)
    assert splits()[1:] == before[1:]


@pytest.mark.parametrize("kind", ["v2.1", "v3.0", "mix"])
def test_one_verdict_reads_one_table_and_agrees_with_a_whole_reading(tmp_path, monkeypatch, kind):
    raw = (
        make_v3(tmp_path / "cups", range(4), per_shard=2)
        if kind == "v3.0"
        else make_v21(tmp_path / "cups", range(4))
    )
    if kind == "mix":
        raw = merge_datasets(tmp_path / "mix", [make_v21(tmp_path / "first", [7, 8]), raw])
    set_verdict(raw, "all", note="seen")
    read, read_key = [], keys.read_key
    with monkeypatch.context() as patch:
        patch.setattr(keys, "read_key", lambda episode: read.append(episode) or read_key(episode))
        changed = set_verdict(raw, 3, "fail")
    assert len(read) == 1 and changed == [list_episodes(raw)[3]]
    assert (changed[0]["qc_verdict"], changed[0]["qc_note"]) == ("fail", "seen")
    assert "has no episode 9. It has episodes 0-" in refusal("qc", raw, 9, "fail")
