"""An operator's work from end to end, in a real browser with a real recorder and Dagster."""

import re

from selenium.webdriver import Keys

from eva_pipeline.base import loopback
from tests.support.console import comes_to
from tests.support.datasets import read_rows, sources, video_of
from tests.support.decisions import history
from tests.support.processes import command, eventually, robot_settings, running, up

PROMPT = "<img src=x> 叠杯子"


def test_record_review_export_and_upload(tmp_path, browser, server):
    raw = tmp_path / "data/cups/raw"
    with up(tmp_path, "quiet_sec = 3600", robot_settings(PROMPT) + server.section()) as (_, _, port):
        browser.get(f"{loopback.url(port)}/#collect")
        browser.sees("No recorder is running")
        with (
            running(command("run", module="recorder")),
            running(command("simulate", "--size", "96x72", module="recorder")),
        ):
            eventually(
                lambda: browser.execute_script("return document.querySelector('#previews img')?.naturalWidth")
            )
            for episode in range(2):
                browser.click("//button[.='START']")
                eventually(lambda: re.search(r"Recording [1-9]", browser.text))
                browser.click("//button[.='STOP']")
                browser.sees(f"saved as episode {episode}")
        browser.click("//a[.='QUALITY CHECK']")
        browser.sees("Who is reviewing?")
        browser.press("<i>ana", Keys.ENTER)
        browser.sees(f"Episode 0 · {PROMPT}")
        eventually(
            lambda: browser.execute_script("return document.querySelectorAll('video')[2]?.currentTime > 0.3")
        )
        browser.press("n", "<b>slow</b>", Keys.ENTER, "f", "p")
        comes_to(raw, ["fail", "pass"])
        assert read_rows(raw / "meta/episodes.jsonl")[0]["qc_note"] == "<b>slow</b>"
        assert history(raw, 0)[-1]["reviewer"] == "<i>ana"
        browser.click("//a[.='DELIVER']")
        browser.sees("no completed lerobot_v3 export")
        assert not browser.find_element("id", "upload").is_enabled()
        browser.click("//button[.='EXPORT DATASET']")
        browser.click("//button[.='UPLOAD ACCEPTED to SFTP']")
        browser.sees("Already delivered")
        assert sources(server.remote_dir / "cups_lerobot_v3") == [1]
        video_of(raw, 1, "observation.images.cam_high").unlink()
        browser.sees("the files of episode 1 changed")
        browser.click("//button[.='EXPORT DATASET']")
        browser.sees("episode_000001.mp4: the file is missing")
        browser.sees("Export without them")
