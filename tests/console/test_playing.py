"""Cameras in the browser, told by the numbers that their pictures show."""

import pytest
from selenium.webdriver import Keys

from eva_pipeline import edit_episodes
from eva_pipeline.base import loopback
from eva_pipeline.catalog.snapshot import read_raw
from tests.support.browser import SHOWN
from tests.support.console import comes_to
from tests.support.datasets import CAMERAS, decode, label, make_dataset, picture, png, video_of
from tests.support.processes import eventually
from tests.support.v3 import into_hub_cache, make_v3

# Sets one camera back. Tells whether all then play with their clocks in step for five refreshes on end,
# and are seen to show the same. A busy machine shows some pictures late, so not every refresh need do that.
CATCHES_UP = f"""
const [mostApart, done] = arguments;
const shown = () => {{ {SHOWN} }};
const areClose = (frames) => Math.max(...frames) - Math.min(...frames) <= mostApart;
const videos = [...document.querySelectorAll("video")];
let [isSetBack, inStep] = [false, 0];
(function look() {{
  const clocks = videos.map((video) => video.currentTime * 30);
  if (videos.every((video) => !video.paused && !video.seeking) && clocks[1] > 6) {{
    inStep = isSetBack && areClose(clocks) ? inStep + 1 : 0;
    if (!isSetBack) videos[1].currentTime -= 0.2;
    isSetBack = true;
  }}
  if (inStep >= 5 && areClose(shown())) done(true);
  else if (document.getElementById("play").innerText === "Play") done(false);
  else requestAnimationFrame(look);
}})();
"""

# Goes a frame on, another, and one back, each before the picture has come.
WAVERS = """
const [from, done] = arguments;
import("/static/review/player.js").then((player) => {
  for (const frame of [from + 1, from + 2, from + 1]) {
    player.jump(frame);
    for (const until = performance.now() + 0.5; performance.now() < until; );
  }
  done();
});
"""


def test_any_codec_and_inline_pictures_step_frame_by_frame_together(tmp_path, browser, console):
    columns = {"still": [png(picture(0, 2, frame)) for frame in range(40)]}
    issue = {"code": "stream_gap", "detail": "paused", "frames": [17, 20]}
    episode = {
        "length": 40,
        "video": {"codec": "mpeg4"},
        "columns": columns,
        "quality": "red",
        "quality_issues": [issue],
    }
    make_dataset(
        tmp_path / "data/cups/raw",
        [{}, episode],
        features={"still": {"dtype": "image", "shape": [64, 64, 3]}},
    )
    console.open(browser)
    browser.sees("Will be rejected: stream_gap")
    eventually(lambda: browser.execute_script(SHOWN) == [39] * 3)
    browser.click("//*[@id='findings']/li[contains(., 'paused')]/button")
    eventually(lambda: browser.execute_script(SHOWN) == [17] * 3)
    browser.press(Keys.RIGHT, Keys.RIGHT, Keys.LEFT)
    eventually(lambda: browser.execute_script(SHOWN) == [18] * 3)
    for frame in range(18, 28):
        browser.execute_async_script(WAVERS, frame)
        eventually(lambda frame=frame: browser.execute_script(SHOWN) == [frame + 1] * 3)


def test_an_episode_of_a_v3_shard_plays_and_is_reviewed_without_the_shard(tmp_path, browser, console):
    root = into_hub_cache(make_v3(tmp_path / "v3", range(8), lengths={0: 20}), tmp_path / "hub")
    (tmp_path / "data/cups").mkdir(parents=True)
    (tmp_path / "data/cups/raw").symlink_to(root)
    with loopback.OPENER.open(f"{console.url}/api/datasets/cups/episodes/3/video/{CAMERAS[0]}") as response:
        (tmp_path / "sent.mp4").write_bytes(response.read())
    sent = decode(tmp_path / "sent.mp4")
    assert [(round(time * 30), label(frame)) for time, frame in sent] == [(n, (3, 0, n)) for n in range(6)]
    console.open(browser)
    browser.sees("Episode 0 · stack")
    eventually(lambda: browser.execute_script(SHOWN) == [19] * 2)
    browser.press("f")
    eventually(lambda: read_raw(root).rows[0].verdict == "fail")


def test_cameras_stay_in_step_at_each_speed_and_one_that_falls_behind_catches_up(tmp_path, browser, console):
    cameras = (*CAMERAS, "observation.images.side")
    make_dataset(tmp_path / "data/cups/raw", [{"length": 400, "video": {"g": "10"}}], cameras=cameras)
    console.open(browser)
    browser.sees("Not checked")  # Inspection is over.

    def catches_up(speed):
        browser.execute_script("return import('/static/review/player.js').then((player) => player.jump(0))")
        browser.press(Keys.SPACE)
        return browser.execute_async_script(CATCHES_UP, max(1, speed))  # A thirtieth of a second.

    for speed in (0.5, 1, 2, 3, 4):
        browser.choose("speed", speed)
        eventually(lambda speed=speed: catches_up(speed))
        assert max(browser.each("video", "element.playbackRate")) == speed
    browser.press(Keys.RIGHT)
    eventually(lambda: browser.execute_script(SHOWN) == [int(browser.each("#position")[0].split()[0])] * 3)


def comes_to_rest(browser, frames):
    """A video shows its last frame a moment before the player stops, and keys count from the player's."""
    eventually(lambda: browser.execute_script(SHOWN) == frames and browser.each("#play") == ["Play"])


def test_a_trim_is_set_by_keys_and_handles_and_only_what_is_kept_plays(tmp_path, browser, console):
    raw = make_dataset(tmp_path / "data/cups/raw", [{"length": 20}])
    console.open(browser)
    comes_to_rest(browser, [19] * 2)
    browser.press(*[Keys.LEFT] * 4, "o", *[Keys.LEFT] * 7, "i")
    comes_to(raw, ["8:16"], "trim")
    browser.refresh()
    comes_to_rest(browser, [15] * 2)
    browser.execute_script(
        "window.seen = new Set();"
        "const note = () => seen.add(document.getElementById('position')?.innerText);"
        "new MutationObserver(note).observe(document.body, { subtree: true, characterData: true })"
    )
    browser.press(Keys.SPACE)
    eventually(lambda: browser.each("#play") == ["Play"])
    played = {int(text.split()[0]) for text in browser.execute_script("return [...seen]") if text}
    assert (min(played), max(played)) == (8, 15)
    browser.press("k", Keys.SPACE)
    comes_to_rest(browser, [19] * 2)

    track, handle = browser.element("//*[@class='track']"), browser.element("//*[@class='handle start']")
    drag = browser.actions().click_and_hold(handle)
    drag.move_to_element_with_offset(
        track, round(track.size["width"] * (3 / 20 - 0.5)), 0
    ).release().perform()
    comes_to(raw, ["3:16"], "trim")
    eventually(lambda: browser.execute_script(SHOWN) == [3] * 2)
    browser.press("r")
    comes_to(raw, [""], "trim")
    browser.press("u", "u")
    comes_to(raw, ["8:16"], "trim")


@pytest.mark.usefixtures("raw")
def test_a_camera_is_enlarged_and_stays_so_in_the_next_episode(browser, console):
    def widths():
        return browser.each("video", "element.clientWidth")

    console.open(browser)
    browser.click("//button[@aria-label='Enlarge observation.images.wrist']")
    eventually(lambda: widths()[1] > 3 * widths()[0])
    browser.press(Keys.DOWN)
    browser.sees("Episode 0 · stack")
    eventually(lambda: widths() and widths()[1] > 3 * widths()[0])
    browser.press("2")
    eventually(lambda: widths()[0] == widths()[1])


def test_the_page_says_that_a_copy_is_being_made_and_why_a_camera_does_not_play(tmp_path, browser, console):
    raw = make_dataset(tmp_path / "data/cups/raw", [{"video": {"codec": "mpeg4"}}])
    video_of(raw, 0, CAMERAS[1]).unlink()
    with console.holding("/video/"):
        console.open(browser)
        browser.sees("Making a playable copy")
    browser.sees("It does not play.")
    browser.loses("Making a playable copy")
    eventually(lambda: browser.execute_script(SHOWN)[0] == 3)


def test_moving_an_end_keeps_the_cuts_between_ranges_and_subtasks_are_shown(tmp_path, browser, console):
    raw = make_dataset(tmp_path / "data/cups/raw", [{"length": 20}])
    edit_episodes(raw, 0, trim="2:6,9:20", subtasks={0: "<b>reach</b>", 10: "放下"})
    console.open(browser)
    comes_to_rest(browser, [19] * 2)
    eventually(lambda: browser.each("#subtasks span") == ["<b>reach</b>", "放下"])
    browser.press(*[Keys.LEFT] * 4, "o")
    comes_to(raw, ["2:6,9:16"], "trim")
    browser.press("r")
    comes_to(raw, [""], "trim")
    browser.press("u")
    comes_to(raw, ["2:6,9:16"], "trim")
