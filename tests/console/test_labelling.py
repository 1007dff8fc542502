"""Subtasks, cuts, outcomes, properties, queries and the rig, in a real browser."""

import pytest
from selenium.webdriver import Keys

from eva_pipeline import edit_episodes, list_episodes
from tests.console.test_deciding import moving, opened
from tests.curation.test_judging_takes import hesitant
from tests.curation.test_rig import ARM, AT, rig
from tests.support.commands import done
from tests.support.console import comes_to
from tests.support.datasets import CAMERAS, make_dataset
from tests.support.processes import eventually


@pytest.fixture
def cups(tmp_path):
    return make_dataset(tmp_path / "data/cups/raw", [{"length": 30}] * 3, cameras=CAMERAS[:1])


def subtasks(raw, episode):
    return [(each["start"], each["text"]) for each in list_episodes(raw)[episode]["subtasks"]]


def go_to(browser, frame):
    browser.press(*[Keys.LEFT] * 30, *[Keys.RIGHT] * frame)
    browser.sees(f"{frame} / 29")


def test_a_text_is_typed_once_and_is_then_one_key(cups, browser, console):
    opened(browser, console)
    assert "New subtask" not in browser.text
    browser.press("l", "b", "<b>reach", Keys.ENTER)
    go_to(browser, 12)
    browser.press("b", "lift", Keys.ENTER)
    eventually(lambda: subtasks(cups, 0) == [(0, "<b>reach"), (12, "lift")])
    eventually(lambda: browser.each("#boundaries img", "element.naturalWidth") == [64] * 3)
    assert len(set(browser.each("#subtasks span", "element.style.backgroundColor"))) == 2
    browser.press(Keys.DOWN)
    browser.sees("Episode 1 · ")
    browser.sees("Start here")
    browser.press("1")
    go_to(browser, 20)
    browser.press("2")
    go_to(browser, 17)
    browser.press("m")
    eventually(lambda: subtasks(cups, 1) == [(0, "<b>reach"), (17, "lift")])
    frame_px = browser.element("//div[@id='subtasks']").size["width"] / 30
    browser.actions().drag_and_drop_by_offset(
        browser.element("//i[@class='boundary']"), round(-5 * frame_px), 0
    ).perform()
    eventually(lambda: subtasks(cups, 1)[1] == (12, "lift"))
    browser.press(Keys.DELETE)
    eventually(lambda: subtasks(cups, 1) == [(0, "<b>reach")])
    assert browser.out_of_reach(390) == []


def test_the_rest_get_proposals_which_come_least_sure_first_and_take_a_key_each(tmp_path, browser, console):
    raw = ARM.dataset(tmp_path / "data/cups", [ARM.take(seed, seconds=5) for seed in range(4)])
    edit_episodes(raw, 0, subtasks={0: "reach", 40: "carry"})
    opened(browser, console)
    browser.press("l", "a")
    browser.sees("Proposed subtasks for 3 of 3 takes.")
    browser.sees("All saved")

    def proposed():
        return {
            row["episode_index"]: row["subtask_confidence"]
            for row in list_episodes(raw)
            if row["is_proposed"]
        }

    before = proposed()
    order = sorted(before, key=before.get)
    assert list(map(int, browser.each("#queue b"))) == order
    browser.sees("Confirm, ")
    browser.press("y")
    eventually(lambda: proposed().keys() == set(order[1:]))
    browser.sees(f"Episode {order[1]} · ")
    browser.press("u")
    eventually(lambda: proposed() == before)


def test_a_fumble_is_cut_out_and_the_outcome_is_given(cups, browser, console):
    opened(browser, console)
    go_to(browser, 10)
    browser.press("l", "d", *[Keys.RIGHT] * 5, "d", "w", "w")
    comes_to(cups, ["0:10,15:30", "", ""], "trim")
    comes_to(cups, ["failure", "", ""], "outcome")
    browser.sees("Will be rejected")


def test_pauses_are_cut_and_that_is_undone(tmp_path, browser, console):
    raw = ARM.dataset(tmp_path / "data/cups", [hesitant(ARM.take(0))])
    opened(browser, console)
    browser.press("l", "q")
    eventually(lambda: list_episodes(raw)[0]["pauses"])
    browser.press("u")
    eventually(lambda: not list_episodes(raw)[0]["pauses"])


def test_a_selection_gets_a_property_which_a_query_and_the_overview_find(cups, browser, console):
    opened(browser, console)
    browser.press("l", "x")
    browser.element("//input[@id='property']").send_keys("operator = bo", Keys.ENTER)
    eventually(lambda: list_episodes(cups)[0]["properties"] == {"operator": "bo"})
    search = browser.element("//input[@id='search']")
    search.send_keys("operator IS NULL", Keys.ENTER)
    eventually(lambda: browser.each("#queue b") == ["1", "2"])
    search.send_keys("operater = 'bo'", Keys.ENTER)
    browser.sees("names 'operater', which no episode has")
    browser.press("s")
    browser.sees("Yield by operator")


def test_a_second_take_plays_beside_the_first_at_the_same_stage(tmp_path, browser, console):
    slow = {"length": 60, "columns": moving(60)}
    make_dataset(
        tmp_path / "data/cups/raw", [{"length": 30, "columns": moving(30)}, slow], cameras=CAMERAS[:1]
    )
    opened(browser, console)
    browser.press("j")
    browser.sees("Episode 1, at the same stage")
    go_to(browser, 15)
    eventually(lambda: abs(browser.each("#comparison video", "element.currentTime")[0] - 1) < 0.15)


def test_a_click_on_a_change_of_the_rig_lists_both_sides(tmp_path, browser, console):
    done("inspect", rig(tmp_path / "data/cups", zero=0.05), "--workers", "1")
    console.open(browser)
    browser.sees("Start here")
    browser.press("s")
    browser.click(f"//button[contains(., 'From episode {AT} on: joint_1')]")
    eventually(lambda: list(map(int, browser.each("#queue b"))) == list(range(AT - 3, AT + 3)))
