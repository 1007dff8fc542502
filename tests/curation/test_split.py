import pytest

from eva_pipeline import EvaError
from eva_pipeline.model.row import Decision
from tests.support.datasets import edit_row, export, make_dataset, read_rows, snapshot, sources, write_rows
from tests.support.decisions import review


@pytest.mark.parametrize(
    ("fields", "subset"),
    [
        ({"qc_verdict": "pass", "quality": "red"}, "accepted"),
        ({"qc_verdict": "pass", "quality": "green"}, "accepted"),
        ({"qc_verdict": "fail", "quality": "green"}, "rejected"),
        ({"qc_verdict": "fail"}, "rejected"),
        ({"quality": "red"}, "rejected"),
        ({"quality": "red", "qc_note": "pass"}, "rejected"),
        ({"quality": "green"}, "accepted"),
        ({}, "accepted"),
        ({"qc_verdict": "PASS", "quality": "red"}, "accepted"),
        ({"qc_verdict": None, "quality": " Red "}, "rejected"),
        ({"qc_verdict": "", "quality": "red"}, "rejected"),
    ],
)
def test_the_split_rule(tmp_path, fields, subset):
    done = export(make_dataset(tmp_path / "raw", [fields], cameras=()))
    assert sources(done.path / subset) == [0]
    assert sources(done.accepted) + sources(done.rejected) == [0]


@pytest.mark.parametrize(
    "typo", [{"qc_verdict": "passed"}, {"qc_verdict": False}, {"qc_verdict": "pass", "quality": "amber"}]
)
def test_a_typo_ships_nothing_even_with_skip_broken(raw, typo):
    edit_row(raw, 4, **typo)
    with pytest.raises(EvaError, match=r"episode 4: meta/episodes.jsonl: (qc_verdict|quality) is"):
        export(raw, skip_broken=True)


def test_a_note_alone_keeps_the_verdict_and_the_other_lines(raw):
    path = raw / "meta/episodes.jsonl"
    path.write_text(path.read_text("utf-8").replace('"length": 6', '"length":   6'), "utf-8")
    review(raw, 3, note="looked again\u2028twice")
    assert '"length":   6' in path.read_text("utf-8")
    assert [read_rows(path)[3][key] for key in ("qc_verdict", "qc_note")] == [
        "fail",
        "looked again\u2028twice",
    ]


def test_clearing_a_verdict_lets_the_flag_decide(raw):
    review(raw, 2, Decision.CLEAR)
    assert sources(export(raw).rejected) == [1, 2, 3]


def test_a_verdict_for_an_unknown_episode_changes_nothing(raw):
    before = snapshot(raw)
    with pytest.raises(EvaError, match="no episode 9"):
        review(raw, 9, Decision.FAIL)
    assert snapshot(raw) == before


def test_the_latest_row_of_qc_jsonl_wins(raw):
    rows = [
        {
            "episode_index": 0,
            "qc_verdict": "fail",
            "qc_note": "late",
            "qc_updated_at": "2026-02-01T00:00:00Z",
        },
        {"episode_index": 0, "qc_verdict": "pass", "qc_updated_at": "2026-01-01T00:00:00Z"},
        {"episode_index": 1, "qc_verdict": "pass"},
        {"episode_index": 3, "qc_verdict": "unreviewed"},
    ]
    write_rows(raw / "meta/qc.jsonl", rows)
    done = export(raw)
    assert sources(done.rejected) == [0, 3]
    assert read_rows(done.rejected / "meta/episodes.jsonl")[0]["qc_note"] == "late"
    assert read_rows(done.accepted / "meta/qc.jsonl") == [{"episode_index": 0, "qc_verdict": "pass"}]


def test_verdicts_go_to_qc_jsonl_where_it_exists(raw):
    write_rows(
        raw / "meta/qc.jsonl",
        [{"episode_index": 0, "qc_verdict": "pass", "qc_updated_at": "2999-01-01T00:00:00Z"}],
    )
    review(raw, 0, Decision.FAIL)
    review(raw, 0, note="blurred")
    review(raw, 3, Decision.CLEAR)
    assert "qc_verdict" not in read_rows(raw / "meta/episodes.jsonl")[0]
    assert sources(export(raw).rejected) == [0, 1]
