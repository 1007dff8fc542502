import json

import pytest

from eva_pipeline import verify_export
from eva_pipeline.export.verify.report import REPORT, Outcome, Point, Report
from tests.support.datasets import edit_row, export, flip_byte, video_of
from tests.support.processes import run


def verify(raw, **options):
    return verify_export(raw, "hdf5", workers=1, **options)


def test_a_stale_pair_passes_and_says_first_that_it_is_stale(raw):
    done = export(raw, "hdf5")
    assert verify(raw).stale == []
    edit_row(raw, 0, qc_verdict="fail")
    flip_byte(video_of(raw, 4))
    text = run("verify", raw, "--format", "hdf5", "--workers", 1, check=True).stdout
    assert text.startswith("The hdf5 export is stale:\n  the verdict of episode 0 changed")
    result = run("verify", raw, "--format", "hdf5", "--workers", 1, "--json", check=True)
    answer = json.loads(result.stdout)
    assert list(answer)[:2] == ["stale", "passed"] and answer["passed"]
    assert "the files of episode 4 changed" in answer["stale"]
    assert "the files of episode 4 changed" in result.stderr
    page = done.pair.qa_report.read_text("utf-8")
    assert page.index("This export is stale") < page.index("verdict of episode 0") < page.index("<h1>")


def test_shallow_verifications_keep_the_deep_one_with_its_time(raw):
    done = export(raw, "hdf5", deep=True)
    verify(raw)
    report = verify(raw)
    assert (report.deep, report.last_deep.verified_at) == (False, done.report.verified_at)
    assert report.last_deep.results == done.report.results
    assert f"also passed on {done.report.verified_at:%Y-%m-%d %H:%M}" in done.pair.qa_report.read_text(
        "utf-8"
    )
    assert verify(raw, deep=True).last_deep is None


@pytest.fixture
def failed_deeply(raw):
    """A pair with a saved deep verification that found what no sample shows."""
    done = export(raw, "hdf5", deep=True)
    failure = {"outcome": Outcome.FAILED, "faults": ["frame 3 differs"]}
    results = [
        each.model_copy(update=failure) if each.point is Point.PICTURES else each
        for each in done.report.results
    ]
    done.report.model_copy(update={"results": results}).write(done.path / REPORT)
    return done


def test_only_a_deep_verification_clears_a_deep_failure(raw, failed_deeply):
    verify(raw)
    [fault] = verify(raw).faults
    assert fault.startswith("pictures: frame 3 differs (found by the deep verification of 20")
    assert not Report.read(failed_deeply.path / REPORT).passed
    assert not failed_deeply.pair.qa_report.exists()
    assert verify(raw, deep=True).passed


def test_a_deep_verification_that_leaves_episodes_out_clears_nothing(raw, failed_deeply):
    edit_row(raw, 0, qc_verdict="fail")
    assert not verify(raw, deep=True).passed
    assert export(raw, "hdf5").report.passed and verify(raw).passed


def test_an_export_marks_the_reports_of_the_formats_that_it_leaves_behind(raw):
    page = export(raw, "hdf5").pair.qa_report
    edit_row(raw, 0, qc_verdict="fail")
    export(raw, "v3")
    assert "This export is stale" in page.read_text("utf-8")
