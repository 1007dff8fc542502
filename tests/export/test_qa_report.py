import html
import re
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from eva_pipeline import verify_export
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.inspection.run import inspect_dataset
from eva_pipeline.export.pair import Pair
from eva_pipeline.settings.inspection import Inspection
from tests.support.datasets import edit_row, export, flip_byte, label, make_dataset, video_of


def last_frames(page):
    return [
        label(np.asarray(Image.open(BytesIO(b64decode(each))))) for each in re.findall('base64,([^"]+)', page)
    ]


def test_the_report_is_self_contained_and_keeps_users_text_as_text(raw):
    edit_row(raw, 3, qc_note="<script>alert(1)</script>")
    done = export(raw, "hdf5")
    page = done.pair.qa_report.read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "http:" not in page
    assert done.record.subsets["accepted"].manifest_sha256 in page
    assert "image_skew_exceeded" in page and "<b>1</b> ← source 2" in page
    assert last_frames(page) == [(0, 0, 5), (2, 0, 6), (4, 0, 2), (1, 0, 3), (3, 0, 4)]


def test_verify_adds_slow_thumbnails_and_withdraws_the_report_of_a_damaged_pair(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{"length": 40, "video": {"sc_threshold": "0"}}])
    done = export(raw)
    assert "slow to decode" in done.pair.qa_report.read_text("utf-8")
    verify_export(raw, "v3", workers=1)
    assert last_frames(done.pair.qa_report.read_text("utf-8")) == [(0, 0, 39)]
    flip_byte(done.accepted / "meta/stats.json")
    verify_export(raw, "v3", workers=1)
    assert not done.pair.qa_report.exists()


def test_after_a_verdict_each_thumbnail_follows_its_episode_and_none_is_drawn_again(raw, monkeypatch):
    export(raw)
    edit_row(raw, 0, qc_verdict="fail")
    monkeypatch.delattr("eva_pipeline.export.qa_report.to_jpeg")
    page = export(raw).pair.qa_report.read_text("utf-8")
    assert last_frames(page) == [(2, 0, 6), (4, 0, 2), (0, 0, 5), (1, 0, 3), (3, 0, 4)]


def test_a_kill_just_after_the_swap_leaves_no_report_of_the_old_pair(raw, monkeypatch):
    def publish_and_die(pair, staging):
        publish(pair, staging)
        raise KeyboardInterrupt

    report, publish = export(raw).pair.qa_report, Pair.swap_in
    edit_row(raw, 0, qc_verdict="fail")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Pair, "swap_in", publish_and_die)
        export(raw)
    assert not report.exists()
    export(raw)
    assert "<b>0</b> ← source 2" in report.read_text("utf-8")


def test_the_report_shows_what_inspection_found_or_that_there_was_none(tmp_path):
    broken = {"columns": {"capture_time": [0.0, 0.03, 0.02, 0.05]}, "length": 4}
    raw = make_dataset(tmp_path / "raw", [{"qc_verdict": "pass"}, broken, {}], cameras=())
    report = export(raw, strict=False).pair.qa_report
    page = report.read_text("utf-8")
    assert "No inspection of these episodes is on record" in page and "2 unreviewed" in page
    inspect_dataset(read_raw(raw), Inspection(length_ratio=9), Workers(1))
    verify_export(raw, "v3", workers=1)
    page = report.read_text("utf-8")
    assert "3 of 3 episodes inspected" in page and "red non_monotonic_timestamp" in page
    assert "inspection found a fault:</b> source episode 1." in page
    assert "not flagged" not in page and "--deep" not in page


def test_the_report_says_what_will_fail_in_training(tmp_path):
    uneven = {"length": 4, "columns": {"timestamp": [0.0, 0.05, 0.07, 0.1]}}
    done = export(make_dataset(tmp_path / "raw", [uneven]), retime=False, strict=False)
    [warning] = done.report.warnings
    page = html.unescape(done.pair.qa_report.read_text("utf-8"))
    assert "LeRobot will trip on this data" in page and warning in page and "retime" in warning


def test_a_long_subset_lists_every_episode_but_draws_only_the_first(raw, monkeypatch):
    monkeypatch.setattr("eva_pipeline.export.qa_report.MAX_THUMBNAILS", 2)
    page = export(raw).pair.qa_report.read_text("utf-8")
    assert (page.count("<figure>"), page.count("<img"), page.count("Only the first 2 ")) == (5, 4, 1)


def test_an_episode_that_was_left_out_counts_against_the_yield_and_no_flag_is_invented(tmp_path, browser):
    raw = make_dataset(tmp_path / "raw", [{}, {}, {"qc_verdict": "fail"}, {}])
    video_of(raw, 3).unlink()
    browser.get(export(raw, skip_broken=True).pair.qa_report.as_uri())
    assert "1 left out" in browser.text and "50%" in browser.text and "overriding" not in browser.text
    browser.resize(390)
    assert max(browser.each(".checklist td", "element.getBoundingClientRect().right")) <= 390
