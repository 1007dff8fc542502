"""The queue, the grid, the overview and the edits, in a real browser."""

import numpy as np
import pytest
from selenium.webdriver import Keys

from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.console import inspecting
from eva_pipeline.console.reviewing import ReviewSession
from eva_pipeline.curation.inspection.run import inspect_dataset
from eva_pipeline.settings import load_settings
from eva_pipeline.settings.inspection import Inspection
from tests.curation.takes import Robot
from tests.support.console import comes_to, stored
from tests.support.datasets import edit_row, export, make_dataset, sources
from tests.support.decisions import history
from tests.support.processes import eventually

ARM = Robot(joints=2, fps=5)
WITH_NAN, REGRASPING = 5, 3
PASS_ALL = "//button[@id='pass-all']"


@pytest.fixture
def takes(tmp_path, monkeypatch):
    """Seven picks, two of them bad, and a longer pour. None is inspected."""
    monkeypatch.setattr(inspecting, "Workers", lambda _, *progress: Workers(1, *progress))
    own = [*(ARM.take(seed) for seed in range(7)), ARM.take(7, seconds=25)]
    own[REGRASPING] = ARM.take(REGRASPING, grasp=(0.3, 0.4, 0.5, 0.68))
    own[WITH_NAN][0][20, 0] = np.nan
    return ARM.dataset(tmp_path / "data/cups", own, ["pick"] * 7 + ["pour"])


def inspect(raw):
    return inspect_dataset(read_raw(raw), Inspection(), Workers(1))


def listed(browser):
    return list(map(int, browser.each("#queue b")))


def ticked(browser):
    return sorted(int(label.split()[1]) for label in browser.each("[aria-checked=true]", "element.ariaLabel"))


def test_inspection_orders_the_queue_by_score_and_keeps_a_half_typed_note(takes, browser, console):
    console.open(browser)
    browser.sees("Inspect 6 episodes")
    with console.holding("/inspection"):
        browser.click("//button[@id='inspect']")
        browser.press("n", "half")
    eventually(lambda: listed(browser)[:2] == [WITH_NAN, REGRASPING])
    inspected = inspect(takes)
    assert [inspected[index].score for index in listed(browser)] == sorted(each.score for each in inspected)
    browser.press(" typed", Keys.ENTER, "p")
    comes_to(takes, ["half typed", *[""] * 7], "qc_note")

    browser.sees(f"Episode {WITH_NAN} · pick")
    parts = [f"{name} {value}" for name, value in inspected[WITH_NAN].score_parts.items()]
    assert [text.strip() for text in browser.each("#score .part")] == parts
    browser.sees("Will be rejected: non_finite_value")
    assert sources(export(takes).rejected) == [WITH_NAN]


def test_where_inspection_only_looks_the_console_flags_nothing(takes, tmp_path):
    (tmp_path / "eva.toml").write_text("[pipeline]\napply_inspection = false\n")
    inspect(takes)
    reviewing = ReviewSession(takes, load_settings())
    reviewing.queue(0)
    reviewing.inspecting.settle()
    assert reviewing.dataset.current().rows[WITH_NAN].quality is None


def test_the_suggested_trim_the_task_and_the_split_are_edited_and_undone(takes, browser, console):
    start, end = inspect(takes)[7].suggested_trim
    console.open(browser)
    browser.click("//*[@id='queue']//button[b='7']")
    browser.sees(f"Take suggested {start}:{end}")
    browser.press("t", "e", "<b>tip</b>", Keys.ENTER, "v")
    browser.sees("Episode 7 · <b>tip</b>")
    eventually(
        lambda: read_raw(takes).rows[7].edit == {"trim": [start, end], "task": "<b>tip</b>", "split": "val"}
    )
    assert {each["reviewer"] for each in history(takes, 7)} == {"ana"}
    browser.press("u", "u", "u")
    browser.sees("Episode 7 · pour")
    eventually(lambda: read_raw(takes).rows[7].edit == {})

    first, _, third, *_ = order = listed(browser)
    browser.click(f"//input[@aria-label='Select episode {first}']")
    box = browser.element(f"//input[@aria-label='Select episode {third}']")
    browser.actions().key_down(Keys.SHIFT).click(box).key_up(Keys.SHIFT).perform()
    browser.click("//button[.='Val']")
    comes_to(takes, ["val" if index in order[:3] else "" for index in range(8)], "split")


def test_each_figure_of_the_overview_filters_the_queue(takes, browser, console):
    edit_row(takes, 1, qc_verdict="fail")
    edit_row(takes, WITH_NAN, qc_verdict="pass")  # That blocks the export, so it is not accepted.
    edit_row(takes, 0, qc_verdict="pass", quality="red")
    seconds = sum(each.length for each in inspect(takes)) / ARM.fps
    console.open(browser)
    browser.click("//button[starts-with(., 'Overview')]")
    browser.sees(f"All\n{seconds:.1f} s\n8 episodes")
    browser.sees("71% · 5 of 7")
    for figure, episodes in (
        ("button[span='pour']", [7]),
        ("button[span='regrasp']", [REGRASPING]),
        ("*[h3='Lengths']//button[last()]", [7]),
    ):
        browser.click(f"//*[@id='overview']//{figure}")
        eventually(lambda episodes=episodes: listed(browser) == episodes)
        browser.click("//button[@title='Remove this filter']")
    browser.click("//*[@id='overview']//button[span='Red, yet accepted']")
    eventually(lambda: listed(browser) == [0])


def test_a_double_click_passes_one_page_of_the_grid_and_undo_takes_it_back(tmp_path, browser, console):
    raw = ARM.dataset(
        tmp_path / "data/cups", [ARM.take(seed) for seed in range(52)], [str(n) for n in range(52)]
    )
    edit_row(raw, 9, quality="red")
    inspect(raw)
    console.open(browser)
    browser.click("//button[starts-with(., 'Grid')]")
    browser.sees("Pass 47 episodes")
    shown = ticked(browser)
    browser.double_click(PASS_ALL)
    browser.sees("All saved")
    assert [index for index, verdict in enumerate(stored(raw)) if verdict] == shown
    assert 9 not in shown
    browser.click("//button[.='Next page']")
    browser.sees("Pass 4 episodes")
    browser.press("u")
    comes_to(raw, [""] * 52)


def test_no_tile_is_ticked_uninspected_or_by_an_inspection_and_the_keyboard_ticks_one(
    takes, browser, console
):
    with console.dropping("/inspection"):
        console.open(browser)
        browser.click("//button[starts-with(., 'Grid')]")
        browser.sees("Pass 0 episodes")
    assert sum("not inspected" in text for text in browser.each("#tiles figcaption")) == 8
    browser.element("//button[@aria-label='Episode 2']").send_keys(Keys.SPACE)
    browser.sees("Pass 1 episode")
    inspect(takes)
    browser.loses("not inspected")
    assert ticked(browser) == [2]
    assert browser.execute_script("return document.activeElement.ariaLabel") == "Episode 2"
    browser.click("//button[.='Tick the clean']")
    browser.click("//button[@aria-label='Episode 0']")
    browser.click(PASS_ALL)
    comes_to(takes, ["", "pass", "pass", "", "pass", "", "pass", "pass"])


def test_a_tile_is_not_ticked_before_its_picture_is_shown(tmp_path, browser, console):
    still = {"length": 1, "columns": {"observation.state": [[0.0] * 3], "action": [[0.0] * 3]}}
    assert inspect(make_dataset(tmp_path / "data/cups/raw", [still]))[0].findings == []
    with console.holding("last.jpg"):
        console.open(browser)
        browser.click("//button[starts-with(., 'Grid')]")
        console.hindered.wait()
        browser.sees("Pass 0 episodes")
    browser.sees("Pass 1 episode")


def test_a_dataset_that_cannot_be_opened_shows_nothing_of_the_last_until_it_is_mended(raw, browser, console):
    broken = make_dataset(raw.parents[1] / "plates/raw", [{"task": "wipe"}], cameras=())
    info = (broken / "meta/info.json").read_text()
    (broken / "meta/info.json").write_text("{")
    console.open(browser)
    browser.sees("Episode 1 · pour")
    browser.choose("dataset", "plates")
    browser.sees("plates cannot be opened")
    browser.press("p")
    assert "pour" not in browser.text
    (broken / "meta/info.json").write_text(info)
    browser.sees("Episode 0 · wipe")
    assert "cannot be opened" not in browser.text
    assert (stored(raw)[1], stored(broken)) == ("", [""])


@pytest.mark.usefixtures("raw")
def test_every_view_fits_a_phone_and_a_tablet(browser, console):
    console.open(browser)
    browser.sees("Start here")
    browser.press("x")
    for key, text in (("g", "Next page"), ("s", "Yield by task"), ("s", "Start here")):
        browser.press(key)
        browser.sees(text)
        for width in (390, 768):
            assert browser.out_of_reach(width) == []
