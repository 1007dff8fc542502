"""A file is scanned once, and what is kept of that can never stand for other bytes."""

import os
import shutil
from dataclasses import replace
from unittest.mock import Mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eva_pipeline import EvaError, edit_episodes
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog import keys, scan_cache
from eva_pipeline.catalog.editing import EditedVideo
from eva_pipeline.catalog.scanning import Scanner
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.catalog.validation import validate
from eva_pipeline.media import remux
from eva_pipeline.model.track import VideoTrack
from tests.support.commands import done, refusal
from tests.support.datasets import (
    CAMERAS,
    export,
    flip_byte,
    make_dataset,
    overwrite_packet,
    table_of,
    video_of,
)
from tests.support.shown import shown_labels
from tests.support.v3 import LOCATORS, SHARD, make_v3, set_columns


@pytest.fixture
def scanned(monkeypatch):
    """The source's videos that are scanned."""
    files = []
    for kind in (VideoTrack, EditedVideo):
        monkeypatch.setattr(kind, "scan", lambda self, scan=kind.scan: files.append(self.file) or scan(self))
    return files


def test_after_inspection_an_export_scans_only_what_was_edited_since(raw, scanned):
    done("inspect", raw)
    edit_episodes(raw, 0, trim="2:")
    scanned.clear()
    export(raw)
    assert [file[-10:] for file in scanned] == ["000000.mp4"] * 2
    assert shown_labels(export(raw, "v21").accepted, CAMERAS[0])[0] == (0, 0, 2) and len(scanned) == 2


def test_damage_at_equal_size_and_time_is_found_though_the_scan_is_known(raw, scanned):
    export(raw)
    then = video_of(raw, 0).stat()
    overwrite_packet(video_of(raw, 0), 2)
    os.utime(video_of(raw, 0), ns=(then.st_atime_ns, then.st_mtime_ns))
    with pytest.raises(EvaError, match="corrupt near frame 2"):
        export(raw)


def test_a_damaged_cache_is_only_slower(raw, scanned):
    export(raw)
    for path in raw.parent.glob("export/.cache/scans/*"):
        flip_byte(path)
    scanned.clear()
    assert export(raw, "v21").report.passed and len(scanned) == 10


def test_a_re_export_writes_no_known_scan_again(raw):
    set_columns(table_of(raw, 0), episode_index=[9] * 6)  # A table with a finding is read each time.
    export(raw)
    entries = {path: path.stat().st_ino for path in raw.parent.glob("export/.cache/scans/*")}
    export(raw, "v21")
    assert entries and entries == {path: path.stat().st_ino for path in entries}


def test_a_video_that_once_could_not_be_read_is_scanned_only_once_more(raw, scanned, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(VideoTrack, "scan", Mock(side_effect=OSError("Input/output error")))
        scan_cache.remember(Scanner().scan_all(read_raw(raw).episodes, Workers(1)))
    export(raw)
    scanned.clear()
    assert export(raw, "v21").report.passed and scanned == []


def test_an_export_scans_no_video_that_the_recorder_saved(bench, scanned):
    with bench.recording():
        bench.take()
    scanned.clear()
    assert export(bench.raw).report.passed and scanned == []


def test_a_known_table_is_not_scanned_again_until_its_bytes_change(raw, scanned, monkeypatch):
    read = []
    scan_table = Scanner._scan_table
    monkeypatch.setattr(
        Scanner, "_scan_table", lambda self, scan: read.append(scan.episode.index) or scan_table(self, scan)
    )
    first = validate(read_raw(raw), Workers(1), Scanner()).scans
    scan_cache.remember(first)
    known = validate(read_raw(raw), Workers(1), Scanner()).scans
    assert read == [0, 1, 2, 3, 4]
    for then, now in zip(first, known, strict=True):
        assert replace(now, episode=then.episode, videos={}, was_read=True, recalled=()) == replace(
            then, videos={}
        )
    shutil.copyfile(table_of(raw, 0), table_of(raw, 1))
    assert "4 frames but the table has 6 rows" in export(raw).record.skipped[0].causes[0]
    assert read[5:] == [1]


def test_an_empty_episode_in_a_shard_is_named(tmp_path, scanned):
    raw = make_v3(tmp_path / "cups", [0, 1, 2])
    pq.write_table(pq.read_table(raw / SHARD)[:12], raw / SHARD)
    set_columns(raw / LOCATORS, length=[6, 6, 0], dataset_to_index=[6, 12, 12])
    assert "episode 2" in refusal("export", raw, "--format", "v3")
    done("inspect", raw)


def test_a_scan_that_cannot_be_kept_fails_nothing(raw, scanned):
    set_columns(table_of(raw, 0), task_index=pa.array([2**64 - 1] * 6, pa.uint64()))
    done("inspect", raw)


def test_a_shard_that_is_written_wrongly_is_not_taken_for_the_known_one(raw, monkeypatch):
    shutil.rmtree(export(raw).path)
    join = remux.join
    monkeypatch.setattr(remux, "join", lambda clips, rate, target, **_: join(clips[::-1], rate, target))
    with pytest.raises(EvaError, match=r"packets of .* are not the source's"):
        export(raw)


def test_a_first_export_takes_the_keys_with_its_scans_and_keeps_them(tmp_path, monkeypatch):
    raw = make_dataset(tmp_path / "raw", [{}] * (keys.MAX_UNCACHED + 1), cameras=())
    true_keys = list(map(keys.read_key, read_raw(raw).episodes))
    monkeypatch.setattr(keys, "read_key", None)
    export(raw)
    dataset = read_raw(raw)
    assert keys.keys_of(dataset, dataset.episodes) == true_keys
