"""The page saves nothing that nobody decided, and shows nothing that the export would belie."""

import numpy as np
import pytest
from selenium.webdriver import Keys

from eva_pipeline import edit_episodes, merge_datasets, set_verdict
from eva_pipeline.console.remedies import for_operator
from tests.support.commands import done
from tests.support.console import comes_to, stored
from tests.support.datasets import CAMERAS, edit_row, make_dataset, video_of
from tests.support.processes import eventually


@pytest.fixture
def cups(tmp_path):
    takes = [{"length": 30 + n, "columns": moving(30 + n)} for n in (0, 4, 8, 12)]
    return make_dataset(tmp_path / "data/cups/raw", takes, cameras=CAMERAS[:1])


def moving(length):
    way = np.sin(np.linspace(0, 1, length)[:, None] * [1, 2, 3]).astype(np.float32)
    return {"observation.state": list(way), "action": list(way)}


def opened(browser, console, episode=0):
    console.open(browser)
    browser.sees(f"Episode {episode} · ")
    browser.sees("Start here")


def test_a_fail_that_came_in_while_the_episode_was_open_is_not_replaced_unasked(cups, browser, console):
    opened(browser, console)
    set_verdict(cups, 0, "fail", reviewer="bo")
    browser.sees("Since you opened it, bo gave it: fail.")
    browser.press("p")
    browser.sees("bo has meanwhile given episode 0: fail.")
    assert stored(cups) == ["fail", "", "", ""]


def test_what_was_acknowledged_is_replaced_and_an_undo_is_not_told_as_ones_own_verdict(
    cups, browser, console
):
    opened(browser, console)
    set_verdict(cups, 0, "fail", reviewer="bo")
    browser.click("//button[.='Seen']")
    browser.press("p")
    comes_to(cups, ["pass", "", "", ""])
    browser.press("u")
    browser.sees("restored by ana")
    assert stored(cups)[0] == "fail" and "Since you opened it" not in browser.text


def test_a_verdict_moves_on_past_what_is_judged(cups, browser, console):
    opened(browser, console)
    set_verdict(cups, 1, "fail", reviewer="bo")
    browser.sees("3 to review")
    browser.press("p", "p")
    comes_to(cups, ["pass", "fail", "pass", ""])


def test_a_tile_that_loads_after_a_pass_is_not_ticked_for_a_second_click(cups, browser, console):
    done("inspect", cups, "--workers", "1", "--no-apply")
    opened(browser, console)
    with console.holding("/3/last.jpg"):
        browser.press("g")
        browser.sees("Pass 3 episodes")
        browser.click("//button[@id='pass-all']")
    eventually(lambda: all(browser.each("#tiles img", "element.complete")))
    comes_to(cups, ["pass", "pass", "pass", ""])
    assert "Pass 0 episodes" in browser.text


def test_the_grid_shows_the_last_frame_of_a_new_trim(cups, browser, console):
    opened(browser, console)
    browser.press("g")
    before = eventually(lambda: browser.each("#tiles img", "element.src"))
    edit_episodes(cups, 0, trim=":10")
    eventually(lambda: set(browser.each("#tiles img", "element.src")) - set(before))


def test_a_click_on_a_trim_handle_leaves_it_where_it_is(cups, browser, console):
    edit_episodes(cups, 0, trim="5:25")
    opened(browser, console)
    browser.resize(390)
    handle = browser.element("//span[@class='handle end']")
    browser.actions().move_to_element_with_offset(handle, 4, 0).click_and_hold().move_by_offset(
        1, 0
    ).release().perform()
    browser.press("p")
    comes_to(cups, ["pass", "", "", ""])
    assert stored(cups, "trim")[0] == "5:25"


def test_each_tab_has_its_own_name(cups, browser, console):
    opened(browser, console)
    first = browser.current_window_handle
    browser.switch_to.new_window("tab")
    browser.get(console.url)
    browser.sees("Who is reviewing?")
    browser.press("bo", Keys.ENTER)
    eventually(lambda: browser.each("#reviewer") == ["bo"])
    browser.close()
    browser.switch_to.window(first)
    browser.refresh()
    eventually(lambda: browser.each("#reviewer") == ["ana"])


def test_a_selection_outlasts_space_and_a_search_and_takes_the_split(cups, browser, console):
    opened(browser, console)
    for index in (1, 2):
        browser.click(f"//input[@aria-label='Select episode {index}']")
    browser.press(" ")
    browser.element("//input[@id='search']").send_keys("2", Keys.ENTER)
    browser.sees("2 episodes selected, 1 of them not listed")
    browser.press("v")
    comes_to(cups, ["", "val", "val", ""], "split")


def test_an_episode_that_would_stop_the_export_says_so_until_it_is_failed(cups, browser, console):
    video_of(cups, 0).unlink()
    opened(browser, console)
    browser.sees("Blocks the export")
    browser.press("f", Keys.UP)
    browser.sees("Will be rejected")


def test_one_nan_marks_one_frame_and_a_pass_of_it_blocks_the_export(tmp_path, browser, console):
    values = np.array(moving(100)["action"])
    values[40, 0] = np.nan
    make_dataset(
        tmp_path / "data/cups/raw",
        [{"length": 100, "columns": moving(100) | {"action": list(values)}}],
        cameras=(),
    )
    opened(browser, console)
    assert eventually(lambda: set(browser.each(".mark.red", "element.style.width"))) == {"1%"}
    browser.press("p")
    browser.sees("Blocks the export: it was passed, but has")


def test_a_camera_plays_once_the_server_is_back(cups, browser, console):
    with console.dropping("/video/"):
        opened(browser, console)
        browser.sees("Waiting for the server")
    eventually(lambda: browser.each("video", "element.readyState >= 2") == [True])


def test_a_mix_shows_a_camera_under_its_new_name(tmp_path, browser, console):
    raw = make_dataset(tmp_path / "elsewhere/raw", [{}], cameras=CAMERAS[:1])
    merge_datasets(tmp_path / "data/mix", [raw], rename={CAMERAS[0]: "observation.images.overhead"})
    opened(browser, console)
    assert browser.each("#cameras figcaption") == ["overhead"]


def test_a_task_that_only_the_frames_name_is_shown(tmp_path, browser, console):
    raw = make_dataset(tmp_path / "data/cups/raw", [{}], cameras=())
    edit_row(raw, 0, tasks=[])
    console.open(browser)
    browser.sees("Episode 0 · stack")


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (
            "cups is stale. Run: eva-pipeline export cups --format hdf5",
            "cups is stale. Press EXPORT DATASET.",
        ),
        ("It failed. The run option options.retime mends that.", "It failed. No button here mends this"),
        (
            "Nothing was published. The run option options.skip_broken leaves them out.",
            "“Export without them”",
        ),
        (
            "Cannot reach h: Error reading SSH protocol banner[Errno 103] Aborted.",
            "h: it hung up, or is no SSH server.",
        ),
    ],
)
def test_an_error_speaks_of_the_pages_buttons(error, said):
    assert said in for_operator(error) and "options." not in for_operator(error)
