"""DELIVER, with runs that end when the test says so."""

import time

import pytest

from eva_pipeline import set_verdict, upload_accepted
from eva_pipeline.model.row import Decision
from tests.support.commands import cli
from tests.support.console import serving_console
from tests.support.datasets import export, flip_byte, video_of
from tests.support.decisions import review
from tests.support.processes import eventually

UPLOAD = "//button[@id='upload']"
POST = "return fetch(arguments[0], { method: 'POST', body: arguments[1] }).then((answer) => answer.json())"


class Runs:
    def __init__(self):
        self.started = []

    def recent(self, dataset):
        return self.started[::-1]

    def export(self, dataset, name, skip_episodes):
        return self._start(what=f"export {name}", exports=[name], uploads=[], skip_episodes=skip_episodes)

    def upload(self, dataset, name, to):
        return self._start(what=f"upload {name}", exports=[], uploads=[{"format": name, "to": to}])

    def _start(self, **fields):
        self.started.append(
            run := {
                "id": str(len(self.started)),
                "at": time.time(),
                "state": "running",
                "error": None,
                "broken_episodes": [],
            }
            | fields
        )
        return run["id"]


@pytest.fixture
def runs():
    return Runs()


@pytest.fixture
def console(tmp_path, server, runs):
    bucket = (
        '[collection.storage.s3]\nbucket = "lab"\nprefix = "robots"\nendpoint_url = "http://127.0.0.1:9"\n'
    )
    (tmp_path / "eva.toml").write_text(f'[collection.storage]\nlog_dir = "data"\n{server.section()}{bucket}')
    with serving_console(runs) as served:
        yield served


def test_an_upload_names_its_destination_starts_once_and_is_not_offered_again(
    raw, browser, console, runs, server
):
    def upload_from_another_page():
        body = '{"action": "upload", "to": "sftp", "once": true}'
        return browser.execute_script(POST, "/api/datasets/cups/exports/lerobot_v3", body)

    export(raw)
    console.open(browser, "deliver")
    browser.sees(f"{server.remote_dir}/cups_lerobot_v3")
    browser.execute_script("getSelection().selectAllChildren(document.getElementById('export-state'))")
    selected = browser.execute_script("return getSelection().toString()")
    with console.holding("/exports/"):
        browser.execute_script(
            "const button = document.getElementById('upload'); button.click(); button.click()"
        )
        browser.sees("Starting the upload")
        assert not browser.element(UPLOAD).is_enabled()
    browser.sees("upload lerobot_v3  running")
    assert not browser.element(UPLOAD).is_enabled()
    assert browser.execute_script("return getSelection().toString()") == selected != ""
    assert upload_from_another_page() == {"run": "0"}
    upload_accepted(raw, "v3")
    runs.started[0]["state"] = "completed"
    browser.sees("Already delivered")
    assert not browser.element(UPLOAD).is_enabled()
    assert "already delivered" in upload_from_another_page()["error"]

    browser.choose("destination", "s3")
    browser.click("//button[.='UPLOAD ACCEPTED to S3']")
    eventually(lambda: [run["uploads"][0]["to"] for run in runs.started] == ["sftp", "s3"])

    review(raw, 0, Decision.FAIL)
    browser.sees("latest, but it holds episode 0, since rejected")
    export(raw)
    upload_accepted(raw, "v3")
    browser.sees("superseded; it holds episode 0, since rejected")
    for width in (390, 768):
        assert browser.out_of_reach(width) == []


def test_nothing_ships_while_a_verdict_is_unsaved_and_the_format_outlasts_a_reload(raw, browser, console):
    export(raw)
    console.open(browser)
    browser.click("//*[@id='queue']//button[b='0']")
    with console.dropping("/verdicts"):
        browser.press("f")
        browser.click("//a[.='DELIVER']")
        browser.sees("The gate lets this export through")
        assert "Waiting for 1 unsaved change" in browser.text
        assert browser.each("#export, #upload", "element.disabled") == [True, True]
    browser.sees("Refusing to upload")
    browser.choose("format", "hdf5")
    browser.refresh()
    browser.sees("no completed hdf5 export")


def test_broken_episodes_that_stopped_an_export_can_be_left_out(raw, browser, console, runs):
    video_of(raw, 0).unlink()
    console.open(browser, "deliver")
    browser.click("//button[.='EXPORT DATASET']")
    eventually(lambda: runs.started)[0].update(state="failed", broken_episodes=[0])
    browser.click("//button[.='Export without them']")
    eventually(lambda: [run["skip_episodes"] for run in runs.started] == [[], [0]])
    export(raw, skip_broken=True)
    browser.sees("Left out as broken: episode 0")
    assert "Export without them" not in browser.text


def test_without_a_dataset_nothing_can_be_started(browser, console):
    console.open(browser, "deliver")
    browser.sees("There is no dataset yet")
    assert browser.each("button") == []


def test_the_page_names_the_path_to_train_from_what_has_changed_since_and_tags(raw, browser, console, server):
    export(raw)
    upload_accepted(raw, "lerobot_v3")
    set_verdict(raw, 0, "fail", reviewer="bo")
    console.open(browser, "deliver")
    browser.sees("Episode 0 removed")
    assert "Since the last delivery: 0 added, 1 removed" in browser.text and "by bo" in browser.text
    export(raw)
    upload_accepted(raw, "lerobot_v3")
    browser.sees("superseded")
    [gate, *_] = browser.each("#gate li")
    assert gate.startswith("Train from") and gate.endswith(f"{server.remote_dir}/cups_lerobot_v3.latest")
    assert "sent" in browser.text and "reused" in browser.text
    browser.sees("0 added, 0 removed")
    browser.element("//input[@id='tag']").send_keys("v1")
    browser.click("//button[.='Tag this export']")
    eventually(lambda: "v1" in browser.each("#versions b"))
    assert browser.out_of_reach(390) == []


def test_nothing_is_green_beside_a_failed_upload_or_a_damaged_export(raw, browser, console, runs):
    done = export(raw)
    runs.upload("cups", "lerobot_v3", "sftp")
    runs.started[0] |= {"state": "failed", "error": "The disk is full."}
    console.open(browser, "deliver")
    browser.sees("The last upload failed. The disk is full.")
    assert browser.each("#gate .good") == []
    flip_byte(done.accepted / "meta/stats.json")
    cli("verify", raw, "--workers", "1")
    browser.sees("damaged")
    assert browser.each("#export-state :is(.good, .current, .accepted)") == []


def test_broken_episodes_are_no_longer_named_once_they_are_restored(raw, browser, console, runs):
    content = video_of(raw, 0).read_bytes()
    video_of(raw, 0).unlink()
    runs.export("cups", "lerobot_v3", [])
    runs.started[0] |= {"state": "failed", "broken_episodes": [0]}
    console.open(browser, "deliver")
    browser.sees("Broken episodes stopped the last export")
    video_of(raw, 0).write_bytes(content)
    browser.loses("Broken episodes stopped the last export")
