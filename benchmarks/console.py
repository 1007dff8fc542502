"""How soon the console shows 20,000 episodes, and saves a verdict: python -m benchmarks.console [FOLDER]

The datasets are made in FOLDER, and used again if they are there.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from eva_pipeline import export_dataset
from eva_pipeline.base import loopback
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.inspection.run import inspect_dataset
from eva_pipeline.model.row import Decision
from eva_pipeline.settings.inspection import Inspection
from tests.curation.takes import Robot
from tests.support.browser import open_browser
from tests.support.decisions import decide
from tests.support.processes import command, eventually, free_port, running

EPISODES, REVIEWED = 20_000, 16_000
OPENINGS, VERDICTS, EDITS = 3, 20, 5
# Notes the time from the start of the navigation to the first picture drawn with the queue in it.
STOPWATCH = """
new MutationObserver((_, observer) => {
  if (!document.querySelector("#queue li")) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => (window.shownMs = performance.now())));
}).observe(document, { childList: true, subtree: true });
"""
# The time from a key to the next picture drawn.
PRESS = """
const [key, done] = arguments, started = performance.now();
document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
"""


def inspected_v21(folder):
    robot = Robot(fps=5)
    tasks = [f"pick up block {index % 10}" for index in range(EPISODES)]
    raw = robot.dataset(folder, list(map(robot.take, range(EPISODES))), tasks)
    with Workers() as workers:
        inspect_dataset(read_raw(raw), Inspection(), workers)


def uninspected_v3(folder):
    export = export_dataset(folder.with_name("inspected_v21"), "v3")
    shutil.copytree(export.accepted, folder / "raw")


def ask(url, body=None):
    with loopback.OPENER.open(url, body and json.dumps(body).encode()) as response:
        return json.load(response)


def saving_cost(server, url, changes):
    """The median wait, and the server's mean processor time, which a busy machine sways less."""
    seconds, before = [], sum(server.cpu_times()[:2])
    for change in changes:
        started = time.perf_counter()
        ask(f"{url}/verdicts", {"changes": [change]})
        seconds.append(time.perf_counter() - started)
    return f"{median(seconds):.3f} s | {(sum(server.cpu_times()[:2]) - before) / len(changes):.3f} s"


def key_ms(browser):
    time.sleep(0.5)
    opened = browser.each("h2")
    spent = browser.execute_async_script(PRESS, "p")
    assert browser.each("h2") != opened
    return spent


def measure(raw, browser):
    """Each opening is the first that a new console sees."""
    starts, openings = [], []
    for turn in range(OPENINGS):
        port, started = free_port(), time.perf_counter()
        arguments = command("review", raw, "--port", port, "--reviewer", "benchmark")
        with running(arguments, stdout=subprocess.PIPE, env={"PYTHONPATH": str(Path.cwd())}) as server:
            server.stdout.readline()
            starts.append(time.perf_counter() - started)
            browser.get(loopback.url(port))
            openings.append(eventually(lambda: browser.execute_script("return window.shownMs")) / 1000)
            if turn == OPENINGS - 1:
                keys = [key_ms(browser) for _ in range(VERDICTS)]
            browser.get("about:blank")
            if turn == OPENINGS - 1:
                url = f"{loopback.url(port)}/api/datasets/{raw.parent.name}"
                eventually(lambda url=url: not ask(f"{url}/episodes/since/1")["inspection"]["busy"])
                rows = ask(f"{url}/episodes/since/1")["episodes"][-VERDICTS:]
                changes = [
                    {
                        "index": row["index"],
                        "key": row["key"],
                        "decision": "fail" if row["verdict"] == "pass" else "pass",
                    }
                    for row in rows
                ]
                verdicts = saving_cost(server, url, changes)
                edits = saving_cost(
                    server, url, [{"index": n, "task": str(time.time())} for n in range(EDITS)]
                )
    print(
        f"| {raw.parent.name} | {median(starts):.1f} s | {median(openings):.2f} s",
        f"| {median(keys):.0f} ms, at most {max(keys):.0f} | {verdicts} | {edits} |",
        flush=True,
    )


def main(folder):
    for make in (inspected_v21, uninspected_v3):
        if not (own := folder / make.__name__).exists():
            make(own)
            decide(own / "raw", [Change(n, Decision.PASS) for n in range(REVIEWED)], "benchmark")
    print("| Dataset | Command starts | Queue shown | A key | Verdict | Its CPU | Edit | Its CPU |")
    with open_browser() as browser:
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": STOPWATCH})
        for make in (inspected_v21, uninspected_v3):
            measure(folder / make.__name__ / "raw", browser)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch).absolute())
