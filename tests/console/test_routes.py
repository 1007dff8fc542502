"""The console's server, asked without a browser."""

import json
import os
import re
import signal
import subprocess
import urllib.error
import urllib.request

import pytest

from eva_pipeline.base import loopback
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.console import reviewing
from eva_pipeline.curation.inspection.run import Inspector, inspect_dataset
from eva_pipeline.curation.merging import merge
from eva_pipeline.settings.inspection import Inspection
from tests.curation.takes import Robot
from tests.support.console import serving_console, stored
from tests.support.datasets import CAMERAS, export, make_dataset, table_of, video_of
from tests.support.decisions import decide, history
from tests.support.processes import command, eventually, run, running

ARM = Robot(fps=10)


def ask(url, path, body=None):
    data = body and json.dumps(body).encode()
    try:
        with loopback.OPENER.open(f"{url}/api/datasets{path}", data) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        with error:
            return json.load(error)


def test_review_serves_a_mix_without_settings_or_dagster_and_opens_the_browser(tmp_path):
    sources = [make_dataset(tmp_path / name, [{}, {}]) for name in ("monday", "tuesday")]
    merge(tmp_path / "week", sources)
    (opener := tmp_path / "opener").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o755)
    environment = os.environ | {"BROWSER": str(opener), "PYTHONPROFILEIMPORTTIME": "1"}
    with (
        (tmp_path / "imports").open("w") as imports,
        running(
            command("review", "week", "--reviewer", "ana"),
            env=environment,
            stdout=subprocess.PIPE,
            stderr=imports,
            text=True,
        ) as process,
    ):
        [url] = re.findall(r"Reviewing week, 4 episodes, at (\S+)", process.stdout.readline())
        eventually(lambda: (tmp_path / "opened").exists() and url in (tmp_path / "opened").read_text())
        assert (ask(url, "")["datasets"], ask(url, "")["pages"]) == (["week"], ["review"])
        assert "serves week, not monday" in ask(url, "/monday/episodes/since/0")["error"]
        ask(url, "/week/verdicts", {"changes": [{"index": 3, "decision": "fail"}]})
        assert [each["reviewer"] for each in ask(url, "/week/episodes/3/remarks")["history"]] == ["ana"]
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert stored(sources[1]) == ["", "fail"]
    assert "dagster" not in (tmp_path / "imports").read_text()


def test_review_refuses_what_is_no_dataset_before_it_serves(tmp_path):
    refused = run("review", tmp_path)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "is not a LeRobot dataset" in refused.stderr


def test_two_changes_to_one_episode_in_one_request_are_both_saved(raw, console):
    changes = [{"index": 0, "decision": "fail"}, {"index": 0, "note": "slow"}]
    answer = ask(console.url, "/cups/verdicts", {"changes": changes, "reviewer": "ben"})
    assert {(row["verdict"], row["note"], row["subset"]) for row in answer} == {("fail", "slow", "rejected")}
    [entry] = history(raw, 0)
    assert (entry["qc_verdict"], entry["qc_note"], entry["reviewer"]) == ("fail", "slow", "ben")


def test_a_verdict_follows_its_episode_when_a_mix_is_renumbered(tmp_path, console):
    monday, tuesday = (make_dataset(tmp_path / name, [{}, {}]) for name in ("monday", "tuesday"))
    merge(tmp_path / "data/week", [monday, tuesday])
    seen = ask(console.url, "/week/episodes/since/0")
    make_dataset(monday, [{}, {}, {}])
    change = {"index": 2, "key": seen["episodes"][2]["key"], "decision": "fail"}
    assert [row["index"] for row in ask(console.url, "/week/verdicts", {"changes": [change]})] == [3]
    assert (stored(monday), stored(tuesday)) == (["", "", ""], ["fail", ""])
    make_dataset(monday, [{}])
    change = {"index": 1, "key": seen["episodes"][1]["key"], "decision": "pass"}
    assert "no longer in week" in ask(console.url, "/week/verdicts", {"changes": [change]})["error"]
    news = ask(console.url, f"/week/episodes/since/{seen['revision']}")
    assert (news["whole"], [row["verdict"] for row in news["episodes"]]) == (True, [None, "fail", None])


def test_a_page_is_sent_only_the_episodes_that_have_changed(raw, console):
    revision = ask(console.url, "/cups/episodes/since/0")["revision"]
    assert ask(console.url, f"/cups/episodes/since/{revision}")["episodes"] == []
    decide(raw, [Change(4, task="wipe")])
    news = ask(console.url, f"/cups/episodes/since/{revision}")
    assert (news["whole"], [(row["index"], row["task"]) for row in news["episodes"]]) == (
        False,
        [(4, "wipe")],
    )


@pytest.mark.usefixtures("raw")
def test_where_review_is_required_the_queue_says_so(tmp_path):
    (tmp_path / "eva.toml").write_text(
        '[collection.storage]\nlog_dir = "data"\n[pipeline]\nrequire_review = true'
    )
    with serving_console() as console:
        rows = ask(console.url, "/cups/episodes/since/0")["episodes"]
    assert [row["index"] for row in rows if row["subset"] == "accepted"] == [2]
    assert rows[0]["why"] == "not reviewed"


def test_a_large_queue_opens_with_the_last_scores_and_then_checks_them(tmp_path, console, monkeypatch):
    monkeypatch.setattr(reviewing, "RECALLED_AT_ONCE", 1)
    raw = ARM.dataset(tmp_path / "data/cups", [ARM.take(seed) for seed in range(3)])
    scores = [each.score for each in inspect_dataset(read_raw(raw), Inspection(), Workers(1))]
    table_of(raw, 1).touch()
    first = ask(console.url, "/cups/episodes/since/0")
    assert [row["score"] for row in first["episodes"]] == scores
    news = eventually(lambda: ask(console.url, f"/cups/episodes/since/{first['revision']}")["episodes"])
    assert [(row["index"], row["inspected"]) for row in news] == [(1, False)]


def test_findings_of_a_trimmed_episode_count_stored_frames_and_a_new_task_keeps_them(tmp_path, console):
    state, action = ARM.take(0)
    state[50, 0] = float("nan")
    raw = ARM.dataset(tmp_path / "data/cups", [(state, action)])
    ask(console.url, "/cups/verdicts", {"changes": [{"index": 0, "trim": "20:"}]})
    [found] = eventually(lambda: ask(console.url, "/cups/episodes/since/0")["episodes"][0]["findings"])
    assert (found["code"], found["frames"]) == ("non_finite_value", [50, 50])
    decide(raw, [Change(0, task="wipe")])
    source = read_raw(raw)
    assert Inspector(source.info, Inspection()).recall(source.episodes[0]).length == len(state) - 20


def test_dagsters_link_and_the_pages_both_open_the_qa_report(raw, console):
    from_dagster = urllib.request.Request(
        f"{console.url}/?report=lerobot_v3&of=cups",
        headers={"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    )
    with pytest.raises(urllib.error.HTTPError, match="404"):
        loopback.OPENER.open(from_dagster)
    report = export(raw).pair.qa_report.read_bytes()
    for link in (from_dagster, f"{console.url}/api/datasets/cups/exports/lerobot_v3/report"):
        with loopback.OPENER.open(link) as response:
            assert response.read() == report


def test_no_route_reads_outside_the_datasets_or_serves_another_site(raw, tmp_path, console):
    video_of(raw, 0).rename(tmp_path / "private.mp4")
    video_of(raw, 0).symlink_to(tmp_path / "private.mp4")
    body = json.dumps({"changes": [{"index": 1, "decision": "pass"}]}).encode()
    for path, data, headers in [
        ("/api/datasets/%2E%2E/episodes/since/0", None, {}),
        ("/static/%2E%2E/app.py", None, {}),
        ("/api/datasets/cups/episodes/1/video/..%2F..%2Fmeta%2Finfo.json", None, {}),
        (f"/api/datasets/cups/episodes/0/video/{CAMERAS[0]}", None, {}),
        ("/api/datasets/cups/episodes/0/last.jpg", None, {}),
        ("/api/datasets/cups/episodes/0/recording", None, {}),
        ("/api/datasets/cups/verdicts", body, {"Origin": "http://site.example"}),
        ("/api/datasets", None, {"Host": "site.example"}),
    ]:
        with pytest.raises(urllib.error.HTTPError, match=r"40\d"):
            loopback.OPENER.open(urllib.request.Request(console.url + path, data, headers))
    assert stored(raw)[1] == ""
