"""A dataset that stays open knows after each change just what a new reading would."""

import pytest

from eva_pipeline import EvaError
from eva_pipeline.base.errors import ConflictError
from eva_pipeline.catalog import snapshot
from eva_pipeline.catalog.decisions.changes import Change, as_typed
from eva_pipeline.catalog.live import LiveDataset
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.listing import history_of
from eva_pipeline.curation.merging import merge
from eva_pipeline.model import transaction
from eva_pipeline.model.row import Decision
from eva_pipeline.model.split import subset_of
from tests.support.datasets import make_dataset, read_rows, write_rows
from tests.support.decisions import decide
from tests.support.v3 import make_v3

EPISODES = [{"qc_note": "as recorded"}, {"qc_verdict": "fail"}, {"quality": "red"}]


def in_rows(folder):
    return make_dataset(folder / "rows", EPISODES, cameras=())


def in_qc_file(folder):
    raw = make_dataset(folder / "qc", EPISODES, cameras=())
    write_rows(raw / "meta/qc.jsonl", [{"qc_verdict": "pass", "episode_index": 2}])
    return raw


def in_v3(folder):
    return make_v3(folder / "v3", range(3))


def in_a_mix(folder):
    return merge(folder / "mix", [make_v3(folder / "first", [7]), in_v3(folder)]).root


def known(source):
    return [(as_typed(row), subset_of(row), row.tasks) for row in source.rows], [
        history_of(source, each) for each in source.episodes
    ]


@pytest.mark.parametrize("make", [in_rows, in_qc_file, in_v3, in_a_mix])
def test_verdicts_need_no_new_reading_and_agree_with_one(tmp_path, monkeypatch, make):
    dataset = LiveDataset(raw := make(tmp_path))
    note = dataset.current().rows[0].note
    for change in (
        Change(0, Decision.FAIL),
        Change(1, Decision.CLEAR),
        Change(2, note="slow"),
        Change(2, Decision.PASS, expected={"qc_note": "slow"}),
        Change(2, Decision.CLEAR, note=""),
    ):
        with monkeypatch.context() as patch:
            patch.delattr(snapshot, "open_dataset")
            dataset.review(lambda _, change=change: [change], "ana")
            kept = dataset.current()
        assert known(kept) == known(read_raw(raw))
    assert read_raw(raw).rows[0].note == note
    assert known(dataset.review(lambda _: [Change(1, task="wipe")], "ana")) == known(read_raw(raw))


@pytest.mark.parametrize("make", [in_rows, in_v3])
def test_anothers_change_is_seen_and_kept(tmp_path, make):
    dataset = LiveDataset(raw := make(tmp_path))
    dataset.review(lambda _: [Change(0, Decision.PASS)], "ana")
    decide(raw, [Change(0, Decision.FAIL)], "ben")
    with pytest.raises(ConflictError):
        dataset.review(lambda _: [Change(0, Decision.CLEAR, expected={"qc_verdict": "pass"})], "ana")
    dataset.review(lambda _: [Change(2, Decision.PASS)], "ana")
    assert [read_raw(raw).rows[index].verdict for index in (0, 2)] == ["fail", "pass"]


def test_a_verdict_that_could_not_be_saved_does_not_come_with_the_next(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    dataset = LiveDataset(raw := in_v3(tmp_path))
    dataset.review(lambda _: [Change(0, Decision.FAIL)], "ana")
    with monkeypatch.context() as patch, pytest.raises(EvaError, match="No space"):
        patch.setattr(transaction, "commit", full_disk)
        dataset.review(lambda _: [Change(1, Decision.PASS)], "ana")
    dataset.review(lambda _: [Change(2, Decision.FAIL)], "ana")
    assert [row.verdict for row in read_raw(raw).rows] == ["fail", None, "fail"]


def test_a_row_is_found_however_its_index_is_typed(tmp_path):
    raw = in_rows(tmp_path)
    typed = [
        '{"from": {"episode_index": 9}, "episode_index": 0}',
        "",
        '{"episode_index": 1.0}',
        '{"episode_index":2}',
    ]
    (raw / "meta/episodes.jsonl").write_text("\n".join(typed))
    decide(raw, [Change(index, Decision.FAIL) for index in range(3)])
    assert [row["qc_verdict"] for row in read_rows(raw / "meta/episodes.jsonl")] == ["fail"] * 3
