"""What the two earlier releases decided, mixed, exported and delivered is all still there."""

import json
import shutil
from itertools import count

import pytest

from eva_pipeline import (
    EvaError,
    edit_episodes,
    list_episodes,
    list_versions,
    set_verdict,
    upload_accepted,
    verify_export,
)
from tests.support.commands import answer, done
from tests.support.datasets import export, read_json, read_rows, snapshot, sources, write_rows
from tests.support.decisions import history
from tests.support.processes import dies_at_step
from tests.support.tools import change_columns, in_place, make_v21, takes_in
from tests.support.v3 import into_hub_cache, make_v3

DECIDED = ("task", "seconds", "qc_verdict", "qc_note", "trim", "split", "subset")


def decided(episodes):
    return [{name: episode[name] for name in DECIDED} for episode in episodes]


def assert_as_released(folder):
    released = read_json(folder / "answers.json")
    for name in ("week", "monday", "tuesday"):
        assert decided(list_episodes(folder / name)) == decided(released[name])


def test_every_decision_and_split_is_as_it_was_and_the_datasets_are_untouched(reviewed):
    before = [snapshot(reviewed / name) for name in ("monday/raw", "tuesday")]
    assert_as_released(reviewed)
    log = (reviewed / "tuesday_history/eva_decisions.jsonl").read_bytes()
    assert_as_released(reviewed)
    assert (reviewed / "tuesday_history/eva_decisions.jsonl").read_bytes() == log
    assert [snapshot(reviewed / name) for name in ("monday/raw", "tuesday")] == before
    assert list_episodes(reviewed / "tuesday")[5]["subset"] == "rejected"
    assert "non_finite_value" in list_episodes(reviewed / "tuesday")[5]["findings"]


@pytest.mark.parametrize(("name", "index"), [("monday", 2), ("tuesday", 1)])
def test_the_history_has_its_names_and_an_old_edit_can_be_undone(reviewed, name, index):
    edits = [(each["reviewer"], each["trim"]) for each in history(reviewed / name, index) if "trim" in each]
    assert edits == [("ana", [1, 5]), ("ben", [2, 5])]
    [undone] = answer("edit", reviewed / name, index, "--undo")["episodes"]
    assert (undone["trim"], undone["task"]) == ("1:5", "stack")


def test_migrated_decisions_follow_their_takes_and_so_does_the_split(reviewed):
    before = decided(list_episodes(reviewed / "week"))
    in_place(reviewed / "monday/raw", make_v3, [5, 4, 3, 2, 1, 0])
    (reviewed / "monday").rename(reviewed / "mugs")
    mix = reviewed / "week/mix.toml"
    mix.write_text(mix.read_text().replace("monday", "mugs"))
    assert decided(list_episodes(reviewed / "week")) == before[5::-1] + before[6:]


def test_a_review_whose_take_was_gone_at_the_upgrade_holds_when_it_comes_back(reviewed):
    list_episodes(reviewed / "tuesday")
    assert list_episodes(in_place(reviewed / "tuesday", make_v3, [12, 10]))[1]["qc_verdict"] == "fail"


def test_what_was_overwritten_before_the_upgrade_ships_no_failed_take(reviewed):
    make_v21(reviewed / "monday/raw", range(6))
    assert takes_in(export(reviewed / "monday").rejected) == [1, 4]
    change_columns(reviewed / "tuesday", action=lambda values: -values)
    assert {11, 15} <= set(takes_in(export(reviewed / "tuesday").rejected))


def test_a_dataset_that_lerobot_converted_before_the_upgrade_gets_the_decisions_in_its_backup(reviewed):
    raw = (reviewed / "monday/raw").rename(reviewed / "monday/raw_old").with_name("raw")
    assert takes_in(export(make_v3(raw, range(5))).rejected) == [1, 4]


def test_rows_that_were_renumbered_before_the_upgrade_outrank_the_history(reviewed):
    rows = {1: {"qc_verdict": "fail"}, 4: {"qc_verdict": "fail"}}
    assert takes_in(export(make_v21(reviewed / "monday/raw", [1, 0, 4, 5, 2], rows)).rejected) == [1, 4]


def test_an_older_revision_in_the_hub_cache_gives_its_reviews_to_a_new_one(reviewed):
    old = into_hub_cache(reviewed / "tuesday", reviewed / "hub")
    ours = shutil.ignore_patterns("eva_reviews.jsonl", "edits.jsonl", ".*")
    new = shutil.copytree(old, old.with_name("1" * 40), symlinks=True, ignore=ours)
    assert decided(list_episodes(new)) == decided(read_json(reviewed / "answers.json")["tuesday"])


def test_an_export_verifies_becomes_a_version_and_can_be_rebuilt(reviewed, server):
    raw = reviewed / "tuesday"
    assert verify_export(raw, "v3", deep=True, workers=1).passed
    [reason] = answer("status", raw)["datasets"][0]["exports"]["lerobot_v3"]["reasons"]
    assert reason.startswith("training would read the held-out episode")
    with pytest.raises(EvaError, match=reason):
        upload_accepted(raw, "v3", config=server.config())
    before = takes_in(reviewed / "tuesday_export/lerobot_v3/accepted")
    set_verdict(raw, "accepted", "fail")
    edit_episodes(raw, "all", trim="")
    export(raw)
    rebuilt = export(raw, as_of=list_versions(raw)[0]["id"], tag="old")
    assert takes_in(rebuilt.accepted) + takes_in(rebuilt.held_out) == before
    assert [2, 5] in [row.get("source_frames") for row in read_rows(rebuilt.accepted / "meta/episodes.jsonl")]


@pytest.mark.parametrize("is_seen_first", [True, False])
def test_deliveries_know_their_rejected_takes_even_after_a_source_is_renamed(reviewed, is_seen_first):
    def rejected_since(status):
        return [each["rejected_since"] for each in status["deliveries"]]

    released = rejected_since(read_json(reviewed / "answers.json")["status"])
    assert released == [[4, 10], [10]]
    if is_seen_first:
        assert [len(each["deliveries"]) for each in list_versions(reviewed / "week")] == [1]
    (reviewed / "tuesday").rename(reviewed / "bowls")
    mix = reviewed / "week/mix.toml"
    mix.write_text(mix.read_text().replace("tuesday", "bowls"))
    assert rejected_since(answer("status", reviewed / "week")["datasets"][0]) == released


def test_a_spreadsheet_that_was_listed_before_the_upgrade_is_taken(reviewed):
    sheet = reviewed / "monday.csv"
    sheet.write_text(sheet.read_text("utf-8").replace("\n0,stack,0.2,,,,", "\n0,stack,0.2,,,fail,"), "utf-8")
    assert answer("qc", reviewed / "monday", "--from", sheet) == {"changed": [0]}


def test_a_change_that_was_cut_off_before_the_upgrade_is_completed(reviewed):
    meta = reviewed / "monday/raw/meta"
    rows = read_rows(meta / "episodes.jsonl")
    write_rows(meta / ".episodes.jsonl.next", [rows[0] | {"qc_verdict": "fail"}, *rows[1:]])
    sizes = {"meta/episodes.jsonl": (meta / "episodes.jsonl").stat().st_size}
    (meta / ".committing.json").write_text(json.dumps({"format_version": 1, "files": sizes}))
    assert 0 in sources(export(reviewed / "monday").rejected)


@pytest.mark.slow
def test_the_migration_can_be_cut_off_at_any_byte_or_step(reviewed, tmp_path):
    start = shutil.copytree(reviewed, tmp_path / "start")
    assert_as_released(reviewed)
    for name in ("monday/history", "tuesday_history", "week/history"):
        whole = (log := reviewed / name / "eva_decisions.jsonl").read_bytes()
        for size in range(0, len(whole), len(whole) // 5):
            log.write_bytes(whole[:size])
            assert_as_released(reviewed)
        log.write_bytes(whole)
    for step in count():
        folder = shutil.copytree(start, tmp_path / str(step))
        was_killed = dies_at_step(step, done, "versions", folder / "week")
        assert_as_released(folder)
        assert len(answer("status", folder / "week")["datasets"][0]["deliveries"]) == 2
        if not was_killed:
            break


def test_the_first_releases_history_and_exports_are_there_too(lab):
    assert [each["qc_verdict"] for each in history(lab.dataset, 0)] == ["fail", None]
    [version] = list_versions(lab.dataset)
    assert (len(version["formats"]), len(version["deliveries"])) == (4, 1)
    rows = [
        {name: row[name] for name in row if not name.startswith("qc_")}
        for row in read_rows(lab.dataset / "raw/meta/episodes.jsonl")
    ]
    write_rows(lab.dataset / "raw/meta/episodes.jsonl", rows)
    assert sources(export(lab.dataset).accepted) == [0, 1]
    assert sources(export(lab.dataset, as_of=version["id"], tag="first").accepted) == [0, 1]
