"""The log's two copies, damage to them, and kills."""

import shutil
from itertools import count

import pytest

from eva_pipeline import EvaError, list_episodes, merge_datasets, set_verdict
from eva_pipeline.base import journal
from tests.support.processes import dies_at_step
from tests.support.tools import make_v21, verdicts_in_rows
from tests.support.v3 import make_v3

ALL = ["fail", "pass", "fail"]


@pytest.fixture
def cups(tmp_path):
    raw = make_v3(tmp_path / "cups/raw", range(3))
    for index, verdict in enumerate(ALL):
        set_verdict(raw, index, verdict)
    return raw


def copies(raw):
    return raw / "meta/eva_decisions.jsonl", raw.parent / "history/eva_decisions.jsonl"


def verdicts(raw):
    return [episode["qc_verdict"] for episode in list_episodes(raw)]


def damage(path, line, change):
    lines = path.read_bytes().split(b"\n")
    lines[line] = change(lines[line])
    path.write_bytes(b"\n".join(lines))


DAMAGES = {
    "a letter": lambda line: line.replace(b'"pass"', b'"fail"'),
    "its id": lambda line: line[:30] + b"_" + line[31:],
    "zeros": lambda line: bytes(len(line)),
    "a cut": lambda line: line[:60],
}


def test_a_torn_last_line_loses_only_itself_and_the_next_change_is_whole(cups):
    for path in copies(cups):
        path.write_bytes(path.read_bytes()[:-20])
    assert verdicts(cups) == ["fail", "pass", None]
    set_verdict(cups, 2, "pass")
    assert verdicts(cups) == ["fail", "pass", "pass"]
    assert [len(path.read_bytes().splitlines()) for path in copies(cups)] == [3, 3]


@pytest.mark.parametrize("kind", DAMAGES)
@pytest.mark.parametrize("which", [0, 1])
def test_the_second_copy_heals_damage(cups, kind, which):
    whole = set(copies(cups)[0].read_bytes().splitlines())
    damage(copies(cups)[which], 1, DAMAGES[kind])
    assert verdicts(cups) == ALL
    assert [set(path.read_bytes().splitlines()) for path in copies(cups)] == [whole, whole]


def test_two_copies_that_are_damaged_in_different_lines_heal_each_other(cups):
    for line, path in enumerate(copies(cups)):
        damage(path, line, DAMAGES["a cut"])
    assert verdicts(cups) == verdicts(cups) == ALL


@pytest.mark.parametrize("kind", DAMAGES)
@pytest.mark.parametrize("other", ["damaged", "missing"])
def test_damage_that_no_copy_heals_is_refused_by_line(cups, kind, other):
    inside, outside = copies(cups)
    damage(inside, 1, DAMAGES[kind])
    shutil.copy(inside, outside) if other == "damaged" else outside.unlink()
    for command in (verdicts, lambda raw: set_verdict(raw, 0, "pass")):
        with pytest.raises(EvaError, match=r"eva_decisions.jsonl, line 2: it is damaged"):
            command(cups)


@pytest.mark.parametrize("which", [0, 1])
def test_either_copy_is_enough_and_restores_the_other(cups, which):
    copies(cups)[which].unlink()
    assert verdicts(cups) == ALL
    assert copies(cups)[0].read_bytes() == copies(cups)[1].read_bytes()


def test_a_log_that_an_editor_has_saved_is_the_same(cups):
    for path in copies(cups):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    set_verdict(cups, 1, "fail")
    assert verdicts(cups) == ["fail"] * 3


def test_a_line_of_a_newer_release_is_refused(cups):
    journal.append(copies(cups)[0], [journal.to_line(journal.new_id(), {"format_version": 2})])
    with pytest.raises(EvaError, match="line 4: it has format version 2"):
        verdicts(cups)


@pytest.mark.parametrize("first_read", ["monday", "tuesday"])
@pytest.mark.slow
def test_a_change_to_several_sources_is_whole_or_not_begun_after_a_kill_at_any_step(tmp_path, first_read):
    start = tmp_path / "start"
    monday = make_v21(start / "monday", [0], {0: {"qc_verdict": "fail"}})
    merge_datasets(start / "week", [monday, make_v3(start / "tuesday", [1])])
    outcomes = set()
    for step in count():
        folder = shutil.copytree(start, tmp_path / str(step))
        was_killed = dies_at_step(step, set_verdict, folder / "week", "all", "pass")
        found = {name: verdicts(folder / name) for name in dict.fromkeys([first_read, "monday", "tuesday"])}
        outcome = *found["monday"], *found["tuesday"]
        assert outcome in {("fail", None), ("pass", "pass")}
        assert verdicts_in_rows(folder / "monday") == found["monday"]
        outcomes.add(outcome)
        if not was_killed:
            break
    assert len(outcomes) == 2 and step > 8
