"""`episodes --csv`, a spreadsheet, and `qc --from`."""

import csv
import io

import pytest

from eva_pipeline import edit_episodes, list_episodes, set_verdict
from tests.support.commands import answer, done, refusal
from tests.support.datasets import snapshot
from tests.support.tools import change_columns, make_v21


def listed(raw):
    return list(csv.DictReader(io.StringIO(done("episodes", raw, "--csv").lstrip("\ufeff"), newline="")))


def saved(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.mark.parametrize(
    "note", ["=1+1", "-5", "@home", "007", "1/2", "TRUE", "May 5", "'quoted", "'=x", 'a,"b"\r\nc', " spaced "]
)
def test_cells_stay_text_and_come_back_unchanged(raw, tmp_path, note):
    set_verdict(raw, 0, note=note)
    edit_episodes(raw, 0, trim="1:5")
    rows, before = listed(raw), snapshot(raw)
    assert rows[0]["trim"] == "'1:5" and rows[0]["qc_note"][0] in "'a"
    assert answer("qc", raw, "--from", saved(tmp_path / "same.csv", rows)) == {"changed": []}
    assert snapshot(raw) == before


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8", ","), ("utf-8-sig", ";"), ("utf-8", "\t")])
def test_changed_cells_are_applied_however_the_file_was_saved(raw, tmp_path, encoding, delimiter):
    rows = [row | {"#": "x"} for row in listed(raw)]
    rows[0] |= {
        "qc_verdict": " Fail",
        "qc_note": "掉了; twice",
        "trim": "1:4",
        "split": "VAL",
        "task": "lift",
    }
    rows[3] |= {"qc_verdict": ""}
    sheet = saved(tmp_path / "edited.csv", rows[::-1], encoding, delimiter=delimiter)
    assert answer("qc", raw, "--from", sheet) == {"changed": [3, 0], "ignored_columns": ["#"]}
    now = list_episodes(raw)
    names = ("qc_verdict", "qc_note", "trim", "split", "task")
    assert [now[0][name] for name in names] == ["fail", "掉了; twice", "1:4", "val", "lift"]
    assert (now[3]["qc_verdict"], now[3]["qc_note"]) == (None, "杯子掉了")
    assert answer("qc", raw, "--from", sheet)["changed"] == []


def test_an_old_sheet_neither_undoes_nor_overrules_a_later_verdict(raw, tmp_path):
    rows = listed(raw)
    set_verdict(raw, 0, "fail")
    assert answer("qc", raw, "--from", saved(tmp_path / "old.csv", rows)) == {"changed": []}
    rows[0]["qc_verdict"] = "pass"
    assert "changed to 'fail' since" in refusal("qc", raw, "--from", saved(tmp_path / "old.csv", rows))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("episode_index,qc_verdict\n0,fail\n9,fail", "line 3"),
        ("episode_index,qc_verdict\n0,fail\n1,bad", "not pass, fail or empty"),
        ("episode_index,qc_verdict\n0,fail\n0,pass", "a second time"),
        ("episode_index,verdict\n0,fail", "not 'qc_verdict'"),
        ("episode,qc_verdict\n0,fail", "no column episode_index"),
        ("episode_index,qc_note\n0,slow, then fast", "3 cells for 2 columns"),
        ("episode_index,qc_verdict,trim\n0,fail,\n1,,01:03:00", "not START:END"),
    ],
)
def test_one_bad_row_refuses_the_whole_file(raw, tmp_path, text, said):
    (tmp_path / "bad.csv").write_text(text)
    before = snapshot(raw)
    assert said in refusal("qc", raw, "--from", tmp_path / "bad.csv")
    assert snapshot(raw) == before


def test_a_row_follows_its_take_and_one_whose_take_is_gone_is_named(tmp_path):
    raw = make_v21(tmp_path / "cups", range(4))
    rows = listed(raw)
    rows[0]["qc_verdict"] = rows[2]["qc_verdict"] = "fail"
    make_v21(raw, [1, 2, 3])
    assert answer("qc", raw, "--from", saved(tmp_path / "old.csv", rows)) == {
        "changed": [1],
        "unmatched": [0],
    }
    assert [episode["qc_verdict"] for episode in list_episodes(raw)] == [None, "fail", None]


def test_another_datasets_sheet_is_refused(tmp_path):
    rows = [row | {"qc_verdict": "pass"} for row in listed(make_v21(tmp_path / "cups", range(2)))]
    other = make_v21(tmp_path / "bowls", [5, 6])
    assert "It is another dataset's" in refusal("qc", other, "--from", saved(tmp_path / "cups.csv", rows))


def test_of_a_sheet_from_before_a_column_changed_only_the_rejections_hold(tmp_path):
    raw = make_v21(tmp_path / "cups", range(2))
    rows = listed(raw)
    rows[0]["qc_verdict"], rows[1]["qc_verdict"] = "fail", "pass"
    change_columns(raw, action=lambda values: -values)
    assert answer("qc", raw, "--from", saved(tmp_path / "old.csv", rows))["doubtful"] == [0, 1]
    assert [episode["qc_verdict"] for episode in list_episodes(raw)] == ["fail", None]


def saved_as_western(raw, tmp_path, change=lambda text: text):
    sheet = tmp_path / "sheet.csv"
    sheet.write_bytes(change(done("episodes", raw, "--csv").lstrip("\ufeff")).encode("cp1252", "replace"))
    return sheet


def test_a_cell_that_has_only_lost_characters_is_no_edit(raw, tmp_path):
    sheet = saved_as_western(raw, tmp_path, lambda text: text.replace(",fine,", ",good,"))
    assert b"???" in sheet.read_bytes()
    assert answer("qc", raw, "--from", sheet) == {"changed": [2]}
    rows = list_episodes(raw)
    assert (rows[2]["task"], rows[2]["qc_note"], rows[3]["qc_note"]) == ("叠杯子", "good", "杯子掉了")


@pytest.mark.parametrize(("old", "new"), [("杯子掉了", "杯子掉了 twice"), (",fine,", ",很好,")])
def test_an_edit_whose_characters_were_lost_is_refused(raw, tmp_path, old, new):
    sheet = saved_as_western(raw, tmp_path, lambda text: text.replace(old, new))
    assert "characters were lost" in refusal("qc", raw, "--from", sheet)


def test_a_changed_subset_is_refused_unless_the_verdict_says_the_same(raw, tmp_path):
    listed, sheet = done("episodes", raw, "--csv"), tmp_path / "sheet.csv"
    sheet.write_text(listed.replace(",,,,train,accepted", ",,,,train,rejected", 1))
    assert "line 2: its subset was changed to 'rejected'" in refusal("qc", raw, "--from", sheet)
    sheet.write_text(listed.replace(",,,,train,accepted", ",fail,,,train,rejected", 1))
    assert answer("qc", raw, "--from", sheet) == {"changed": [0]}
    sheet.write_text(listed)
    assert answer("qc", raw, "--from", sheet)["changed"] == []
