"""What listings, queries and differences say of an episode is what its export has."""

import csv
import io

import pytest

from eva_pipeline import (
    diff_versions,
    edit_episodes,
    get_status,
    list_episodes,
    merge_datasets,
    open_dataset,
    set_verdict,
)
from tests.support.commands import answer, done, refusal
from tests.support.datasets import edit_row, export, make_dataset, read_rows, sources, write_rows


@pytest.fixture
def takes(tmp_path):
    rows = [{"length": 30, "task": task, "operator": "ana"} for task in ("pour", "stack", "stack", "wipe")]
    return make_dataset(tmp_path / "raw", rows, cameras=())


def column(raw, name, where=None):
    return [row[name] for row in list_episodes(raw, where=where)]


def exported(raw, name):
    return [row.get(name) for row in read_rows(export(raw).accepted / "meta/episodes.jsonl")]


@pytest.mark.parametrize("stated", [None, [], ["an older wording"]])
def test_the_frames_task_counts_where_the_row_has_none_or_another(takes, stated):
    for episode in range(4):
        edit_row(takes, episode, tasks=stated)
    assert column(takes, "task") == ["pour", "stack", "stack", "wipe"]
    assert column(takes, "episode_index", "task != 'stack'") == [0, 3]
    edit_episodes(takes, "all", validation=0.5)
    assert column(takes, "task", "split = 'val'") == ["stack"]
    assert diff_versions(takes, export(takes).version)["changed"] == []


def test_a_task_that_is_corrected_in_the_list_of_tasks_shows_at_once(takes):
    path = takes / "meta/tasks.jsonl"
    for wording in ("pile", "pile up"):
        write_rows(
            path, [row | {"task": wording} if row["task_index"] == 2 else row for row in read_rows(path)]
        )
        assert column(takes, "task") == ["pour", wording, wording, "wipe"]
    assert exported(takes, "tasks")[1] == ["pile up"]


@pytest.mark.parametrize("stated", [None, "30", 6, 90])
def test_the_tables_length_counts_where_the_row_has_none_or_another(takes, stated):
    edit_row(takes, 0, length=stated)
    assert column(takes, "seconds", "seconds = 1") == [1, 1, 1, 1]
    edit_episodes(takes, 0, trim="15:", subtasks={0: "reach", 20: "lift"})
    assert column(takes, "seconds")[0] == 0.5 and column(takes, "subtasks")[0][-1]["end"] == 30


def test_a_mix_rewords_an_edited_task_for_its_query_too(takes, tmp_path):
    edit_episodes(takes, 0, task="pick teh cup")
    tasks = {"pick teh cup": "pick the cup", "stack": "wipe", "wipe": "clean"}
    whole = merge_datasets(tmp_path / "whole", [takes], tasks=tasks)
    expected = ["pick the cup", "wipe", "wipe", "clean"]
    assert column(whole, "task") == [each.task for each in open_dataset(whole).episodes] == expected
    assert exported(whole, "tasks") == [[task] for task in expected]
    rest = merge_datasets(tmp_path / "rest", [takes], tasks=tasks, where="task != 'pick the cup'")
    assert sources(export(rest).accepted) == [1, 2, 3]


def test_the_options_that_an_export_keeps_decide_the_subset_that_is_shown(takes):
    edit_episodes(takes, 1, outcome="failure")
    export(takes, keep_failures=True)
    assert edit_episodes(takes, 2, outcome="failure")[0]["subset"] == "accepted"
    assert (
        column(takes, "episode_index", "subset = 'accepted'")
        == sources(export(takes).accepted)
        == [0, 1, 2, 3]
    )
    assert get_status(takes)["rejected"] == 0
    set_verdict(takes, [0, 3], "pass")
    export(takes, keep_failures=False, require_review=True)
    assert answer("qc", takes, 0, "clear")["subset"] == "rejected"
    assert column(takes, "episode_index", "subset = 'accepted'") == sources(export(takes).accepted) == [3]


@pytest.mark.parametrize("flags", [["--clear"], ["--clear", "--no-cut-pauses"], ["--undo"]])
def test_only_split_moves_an_exported_episode_into_training(takes, flags):
    done("edit", takes, 1, "--split", "val", "--trim", "5:")
    done("edit", takes, 2, "--split", "val")
    done("edit", takes, 2, *flags)
    assert sources(export(takes).held_out) == [1]
    done("edit", takes, 1, *flags)
    assert (column(takes, "split")[1], column(takes, "trim")[1]) == ("val", None)
    done("edit", takes, 1, "--split", "train")
    assert export(takes).held_out is None


def test_a_sources_property_can_be_removed_and_restored(takes):
    done("edit", takes, 1, "--set", "operator=")
    edit_episodes(takes, 2, properties={"operator": None})
    assert column(takes, "episode_index", "operator IS NULL") == [1, 2]
    assert exported(takes, "operator") == ["ana", None, None, "ana"]
    version = export(takes).version
    done("edit", takes, 1, "--undo")
    done("edit", takes, 2, "--clear")
    assert exported(takes, "operator") == ["ana"] * 4
    rebuilt = export(takes, as_of=version, tag="anonymous").accepted
    assert ["operator" in row for row in read_rows(rebuilt / "meta/episodes.jsonl")] == [
        True,
        False,
        False,
        True,
    ]


def emptied(raw, path, name):
    rows = list(csv.DictReader(io.StringIO(done("episodes", raw, "--csv"))))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows([rows[0] | {name: ""}, *rows[1:]])
    return path


def test_an_emptied_cell_is_removed_or_refused(takes, tmp_path):
    edit_row(takes, 0, outcome="success")
    sheet = emptied(takes, tmp_path / "sheet.csv", "operator")
    assert [answer("qc", takes, "--from", sheet)["changed"] for _ in range(2)] == [[0], []]
    assert column(takes, "properties")[0] == {}
    assert "not emptied" in refusal("qc", takes, "--from", emptied(takes, sheet, "outcome"))


def test_a_success_that_a_trim_cuts_off_is_gone_everywhere_until_it_is_given_again(takes):
    edit_episodes(takes, 0, outcome="success")
    edit_episodes(takes, 0, trim=":10,15:")
    assert [each.outcome for each in open_dataset(takes).episodes[:2]] == [None, "success"]
    assert exported(takes, "outcome")[:2] == [None, "success"]
    before = export(takes).version
    edit_episodes(takes, 0, outcome="success")
    [change] = diff_versions(takes, before, export(takes).version)["changed"]
    assert change["why"] == "outcome success → success by frame 10, 30"


def test_a_missing_note_is_null(takes):
    assert column(takes, "episode_index", "qc_note IS NULL") == [0, 1, 2, 3]
    set_verdict(takes, 1, note="slow")
    assert column(takes, "episode_index", "qc_note is not null") == [1]
    assert column(takes, "episode_index", "qc_note NOT LIKE '%slow%'") == [0, 2, 3]


def test_a_row_that_an_export_has_found_wrong_no_longer_counts(takes):
    edit_row(takes, 0, tasks=["stack"], length=20)
    edit_row(takes, 3, length=40)
    version = export(takes).version
    assert column(takes, "episode_index", "task = 'stack' OR seconds != 1") == [1, 2]
    assert diff_versions(takes, version)["changed"] == []


def test_an_episode_that_one_format_ships_is_not_shown_as_rejected(takes):
    export(takes)
    export(takes, "v21", require_review=True)
    assert set(column(takes, "subset")) == {"accepted"}


def test_undo_brings_back_a_take_that_a_mix_or_the_source_holds_out(takes, tmp_path):
    mix = merge_datasets(tmp_path / "mix", [takes], validation=0.25)
    [held_out] = sources(export(mix).held_out)
    done("edit", mix, held_out, "--split", "train")
    done("edit", mix, held_out, "--undo")
    assert sources(export(mix).held_out) == [held_out]
