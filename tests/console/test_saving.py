"""No decision is lost or overwritten: with a slow server, a failing one, and a second reviewer."""

import pytest
from selenium.webdriver import Keys

from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.model.row import Decision
from tests.support.console import comes_to, stored
from tests.support.datasets import make_dataset
from tests.support.decisions import decide, history
from tests.support.processes import eventually

WOULD_ASK_BEFORE_LEAVING = "return !dispatchEvent(new Event('beforeunload', { cancelable: true }))"


@pytest.fixture
def raw(tmp_path):
    """Alike in score, so that the queue has them in the order of their numbers."""
    return make_dataset(tmp_path / "data/cups/raw", [{"length": 2}] * 10, cameras=())


@pytest.fixture
def page(raw, browser, console):
    console.open(browser)
    browser.sees("Episode 0 · stack")
    return browser


def ben_fails(raw, index):
    decide(raw, [Change(index, Decision.FAIL)], "ben")


@pytest.mark.parametrize("fault", ["holding", "dropping"])
def test_ten_quick_verdicts_survive_a_reload(raw, page, console, fault):
    with getattr(console, fault)("/verdicts"):
        page.press(*"pf" * 5)
        page.sees("Saving 10 changes")
        assert page.execute_script(WOULD_ASK_BEFORE_LEAVING)
        page.refresh()
        page.sees("0 to review")
        assert stored(raw) == [""] * 10
    comes_to(raw, ["pass", "fail"] * 5)
    page.loses("Saving")
    assert "ot saved" not in page.text
    assert not page.execute_script(WOULD_ASK_BEFORE_LEAVING)
    assert [len(history(raw, row.index)) for row in read_raw(raw).rows] == [1] * 10


def test_a_verdict_whose_answer_is_lost_is_saved_once_and_can_be_undone(raw, page, console):
    with console.losing_answers("/verdicts"):
        page.press("f")
        page.sees("1 change not saved yet")
    page.sees("All saved")
    assert "not saved" not in page.text
    page.press("u")
    page.sees("Took back fail for episode 0")
    eventually(lambda: [each["qc_verdict"] for each in history(raw, 0)] == ["fail", None])


def test_after_a_refused_save_undo_leaves_the_earlier_verdict_and_trying_again_works(raw, page):
    page.press("p")
    page.sees("All saved")
    (obstacle := raw / "meta/.episodes.jsonl.next").mkdir()
    page.press("f")
    page.sees("Not saved: fail for episode 1")
    page.press("u")
    page.sees("That had saved nothing to take back")
    page.loses("Not saved")
    page.press("f")
    page.sees("Not saved: fail for episode 2")
    page.refresh()
    page.sees("Not saved: fail for episode 2")
    obstacle.rmdir()
    page.click("//button[.='Try again']")
    page.sees("All saved")
    assert stored(raw)[:3] == ["pass", "", "fail"]


def test_a_stale_page_does_not_overwrite_another_reviewer_unless_it_is_told_to(raw, page, console):
    with console.holding("/since/"):
        console.hindered.wait()
        for index in range(3):
            ben_fails(raw, index)
        page.press("p")
        page.sees("ben has meanwhile given episode 0: fail")
        page.press("u")
        page.loses("Not saved")
        page.press("f")  # It agrees with him, but the verdict is his.
        page.sees("All saved")
        page.press("u", "p")
        page.click("//button[.='Replace with mine']")
        comes_to(raw, ["fail", "fail", "pass", *[""] * 7])
    page.press("u")
    comes_to(raw, ["fail", "fail", "fail", *[""] * 7])
    assert [each["reviewer"] for each in history(raw, 2)] == ["ben", "ana", "ana"]


def test_an_undo_that_waits_behind_a_verdict_does_not_erase_anothers_equal_one(raw, page, console):
    with console.holding("/verdicts"):
        page.press("f", "u")
        page.sees("Saving 2 changes")
        ben_fails(raw, 0)
    page.sees("All saved")
    assert stored(raw)[0] == "fail"


def test_others_changes_appear_and_an_undo_does_not_erase_them(raw, page):
    page.press("p", Keys.UP)
    page.sees("passed in review by ana")
    ben_fails(raw, 0)
    page.sees("Will be rejected: failed in review by ben")
    page.press("u")
    page.sees("Not saved: the undo of episode 0")
    page.click("//button[.='Keep theirs']")
    page.loses("Not saved")
    assert stored(raw)[0] == "fail"


def test_one_conflict_does_not_keep_the_rest_of_a_selection_from_being_saved(raw, page, console):
    with console.holding("/since/"):
        console.hindered.wait()
        decide(raw, [Change(4, task="pour")], "ben")
        page.click("//input[@aria-label='Select all that are listed']")
        page.press("e", "wipe", Keys.ENTER)
        page.sees("ben has meanwhile given episode 4: task “pour”")
        comes_to(raw, [*["wipe"] * 4, "pour", *["wipe"] * 5], "task")
    page.press("u")
    comes_to(raw, [*[""] * 4, "pour", *[""] * 5], "task")


def test_enter_and_leaving_save_a_note_escape_does_not_and_typing_outlasts_anothers(raw, page):
    page.press("n", "wrong", Keys.ESCAPE, Keys.DOWN, "n", "slow", Keys.ENTER, Keys.DOWN, "n", "fast")
    page.click("//*[@id='queue']//button[b='3']")
    comes_to(raw, ["", "slow", "fast", *[""] * 7], "qc_note")
    page.press("n", "half")
    assert page.execute_script(WOULD_ASK_BEFORE_LEAVING)
    decide(raw, [Change(3, note="mine")], "ben")
    page.sees("ben: note “mine”")
    page.press(" typed", Keys.ENTER)
    page.sees("Not saved: note “half typed” for episode 3")
    assert stored(raw, "qc_note")[3] == "mine"


def test_a_double_click_on_pass_judges_one_episode(raw, page):
    page.double_click("//button[@id='pass']")
    page.sees("All saved")
    assert stored(raw)[:2] == ["pass", ""]
