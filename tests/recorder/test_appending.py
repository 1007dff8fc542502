import fcntl
import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from eva_pipeline import EvaError
from eva_pipeline.base import documents, durable
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.model import locks as lock
from eva_pipeline.model.row import Decision
from tests.support.datasets import read_json, read_rows, table_of, write_rows
from tests.support.decisions import review
from tests.support.processes import eventually


def record(bench, *lengths):
    with bench.recording():
        for frames in lengths:
            bench.take(frames)


def rows(bench):
    return read_rows(bench.raw / "meta/episodes.jsonl")


def test_a_save_and_the_count_after_it_parse_no_earlier_episode(bench, monkeypatch):
    record(bench, 12)
    bench.multiply(300)
    record(bench, 12)
    parsed, loads = [], documents.json.loads
    with bench.recording() as recorder:
        recorder.status()
        monkeypatch.setattr(
            documents.json, "loads", lambda text, **how: parsed.append(1) or loads(text, **how)
        )
        bench.take()
        eventually(lambda: not any(ticket.is_waiting for ticket in recorder.queue.tickets))
        assert recorder.status()["targets"][0]["accepted"] == 302
        assert len(parsed) < 30
        review(bench.raw, 7, Decision.FAIL)
        assert recorder.status()["targets"][0]["accepted"] == 301


def fail_the_first(meta):
    review(meta.parent, 0, Decision.FAIL, "a note that moves every later row")


def delete_the_second(meta):
    write_rows(meta / "episodes.jsonl", read_rows(meta / "episodes.jsonl")[::2])


def strip_last_newlines(meta):
    for path in meta.glob("episodes*.jsonl"):
        path.write_bytes(path.read_bytes().rstrip())


def damage_hidden_files(meta):
    for path in meta.glob(".*"):
        path.write_text("{")


@pytest.mark.parametrize("can_exchange", [True, False])
@pytest.mark.parametrize(
    "change", [str, fail_the_first, delete_the_second, strip_last_newlines, damage_hidden_files]
)
@pytest.mark.slow
def test_totals_and_statistics_stay_true_whatever_happens_between_saves(
    bench, monkeypatch, change, can_exchange
):
    if not can_exchange:
        monkeypatch.setattr(durable, "exchange", lambda *_: False)
    record(bench, 10, 11, 12)
    change(bench.raw / "meta")
    before = rows(bench)
    record(bench, 13, 14)
    assert rows(bench)[:-2] == before
    assert [row["episode_index"] for row in read_rows(bench.raw / "meta/episodes_stats.jsonl")] == [
        0,
        1,
        2,
        3,
        4,
    ]
    tables = [pq.read_table(table_of(bench.raw, row["episode_index"])) for row in rows(bench)]
    actions = np.vstack([table["action"].to_pylist() for table in tables])
    info, stats = (read_json(bench.raw / "meta" / name) for name in ("info.json", "stats.json"))
    assert (info["total_episodes"], info["total_videos"]) == (len(tables), 3 * len(tables))
    assert [info["total_frames"]] == stats["action"]["count"] == [len(actions)]
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(stats["action"][name], getattr(actions, name)(axis=0), atol=1e-5)


def test_a_backup_made_of_links_is_not_changed_by_later_saves(bench, tmp_path):
    record(bench, 10, 10)
    backup = shutil.copytree(bench.raw / "meta", tmp_path / "backup", copy_function=os.link)
    before = {path: path.read_bytes() for path in backup.iterdir()}
    record(bench, 10, 10, 10)
    assert {path: path.read_bytes() for path in backup.iterdir()} == before


def test_a_save_keeps_files_that_it_did_not_write(bench):
    record(bench, 10)
    table = "data/chunk-000/episode_000001.parquet"
    intent = {"format_version": 1, "episode_index": 1, "files": [table], "bytes": {table: 5000}}
    write_rows(bench.raw / "meta/.appending.json", [intent])
    (bench.raw / ".incoming").mkdir()
    own = [bench.raw / table, bench.raw / ".incoming/notes.txt"]
    for path in own:
        path.write_text("mine")
    record(bench, 10)
    assert [path.read_text() for path in own] == ["mine", "mine"]
    assert [row["episode_index"] for row in rows(bench)] == [0, 2]


def test_nothing_is_written_while_eva_holds_its_own_lock(bench, monkeypatch):
    monkeypatch.setattr(lock, "PATIENCE_SEC", 0)
    record(bench, 10)
    assert not (bench.raw / ".dataset.lock").exists()
    with (bench.raw / ".dataset.lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(EvaError, match=r"Another program has held .*\.dataset\.lock"):
            review(bench.raw, 0, Decision.FAIL)
        record(bench, 11)
        assert read_raw(bench.raw).rows[0].verdict is None
        assert len(rows(bench)) == 1
    record(bench)
    assert [row["length"] for row in rows(bench)] == [10, 11]
    assert (bench.raw / ".dataset.lock").exists()
