"""COLLECT in a real browser, with a recorder whose robot the test plays."""

import socket
from contextlib import contextmanager

from selenium.webdriver import Keys

from eva_pipeline.base import loopback, web
from eva_pipeline.console import collect_routes
from recorder.control import control_app
from tests.support.console import serving_console
from tests.support.datasets import edit_json, read_rows
from tests.support.processes import eventually


@contextmanager
def collecting(bench, browser):
    with (
        bench.recording() as recorder,
        web.serving(control_app(recorder), loopback.listen(bench.port, "")),
        serving_console() as console,
    ):
        recorder.caught_up = lambda: recorder  # The bench takes in each message as it is sent.
        console.open(browser, "collect")
        browser.sees("Idle")
        yield recorder


def press_button(number):
    return lambda payload, _: payload.update(
        operator_event="collection_record_toggle", operator_event_id=number
    )


def test_the_page_arms_the_robot_and_says_that_the_colours_are_assumed(bench, browser):
    bench.configure(transport="arm_teleop = true")
    with collecting(bench, browser):
        browser.sees("Pictures are assumed to be BGR")
        browser.click("//button[.='ARM']")
        browser.sees("so it was not armed")
        bench.play(1)
        browser.loses("silent")
        browser.click("//button[.='ARM']")
        browser.sees("Idle · Armed.")
        browser.click("//button[.='DISARM']")
        browser.loses("Armed.")
        for width in (390, 768):
            assert browser.out_of_reach(width) == []


def test_the_robots_button_records_what_the_page_has_chosen(bench, browser):
    bench.config.write_text(bench.config.read_text().replace("cups = ", 'plates = ["wipe"]\ncups = '))
    with collecting(bench, browser) as recorder:
        browser.choose("take-dataset", "cups")
        browser.choose("take-prompt", "叠杯子")
        eventually(lambda: recorder.selection == ("cups", "叠杯子"))
        browser.refresh()
        eventually(lambda: browser.each("main select", "element.value") == ["cups", "叠杯子"])
        bench.play(1)
        bench.play(12, press_button(1))
        bench.play(1, press_button(2))
        browser.sees("saved as episode 0")
        recorder.select("plates")
        eventually(lambda: browser.each("main select", "element.value") == ["plates", "wipe"])
    assert [row["tasks"] for row in read_rows(bench.raw / "meta/episodes.jsonl")] == [["叠杯子"]]


def test_space_stops_a_take_a_cancel_is_undone_and_a_failed_save_is_not_green(bench, browser):
    def record():
        browser.click("//button[.='START']")
        eventually(lambda: browser.element("//button[.='STOP']").is_enabled())
        bench.play(12)

    with collecting(bench, browser):
        bench.play(1)
        record()
        browser.click("//button[.='CANCEL']")
        browser.sees("Cancelled a take of 12 frames")
        browser.click("//button[starts-with(., 'Undo')]")
        browser.sees("12 frames, saved as episode 0")
        assert "Cancelled" not in browser.text
        record()
        edit_json(bench.raw / "meta/info.json", fps=1)
        browser.element("//button[.='CANCEL']").send_keys(Keys.SPACE)
        browser.sees("Retry failed saves")
        assert browser.each("#takes b") == ["NOT SAVED", "GREEN"]
        edit_json(bench.raw / "meta/info.json", fps=30)
        browser.click("//button[.='Retry failed saves']")
        browser.sees("saved as episode 1")


def test_a_hung_recorder_does_not_look_as_if_it_records(bench, browser, monkeypatch):
    monkeypatch.setattr(collect_routes, "WATCHING_TIMEOUT_SEC", 0.5)
    with bench.recording() as recorder, serving_console() as console:
        with web.serving(control_app(recorder), loopback.listen(bench.port, "")):
            bench.play(1)
            recorder.start()
            console.open(browser, "collect")
            browser.sees("● Recording")
        with socket.create_server((loopback.HOST, bench.port)):  # It takes connections, and answers none.
            browser.sees("It may not be recording")
            assert "● Recording" not in browser.text
            assert browser.element("//button[.='STOP']").is_enabled()


def test_the_operators_name_goes_with_a_take_that_the_robots_button_starts(bench, browser):
    with collecting(bench, browser) as recorder:
        browser.sees("No picture")
        browser.element("//input[@id='operator']").send_keys("ana", Keys.ENTER)
        eventually(lambda: recorder.status()["operator"] == "ana")
        bench.play(1)
        bench.play(12, press_button(1))
        browser.sees("Recording")
        browser.click("//button[.='CANCEL']")
        browser.element("//button[@id='restore']").send_keys(" ")
        browser.sees("saved as episode 0")
        assert recorder.status()["state"] == "idle"
        assert read_rows(recorder.settings.raw("cups") / "meta/episodes.jsonl")[0]["operator"] == "ana"
