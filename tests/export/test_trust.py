"""A re-export reads only what changed, and still finds what anyone else has touched."""

import os
import time

import pytest

from eva_pipeline import EvaError, get_status, set_verdict, upload_accepted, verify_export
from eva_pipeline.base import fingerprint
from eva_pipeline.catalog import cache
from eva_pipeline.export import record, trust
from eva_pipeline.formats.lerobot_v3 import writing
from tests.support.datasets import export, flip_byte, snapshot, video_of


@pytest.fixture
def hashed(monkeypatch):
    """The videos that are read for their digest."""
    paths, digest = [], fingerprint.file_digest
    for module in (fingerprint, record):
        monkeypatch.setattr(module, "file_digest", lambda path: paths.append(path) or digest(path))

    def since_last_asked():
        videos, paths[:] = [path for path in paths if path.suffix == ".mp4"], []
        return videos

    return since_last_asked


def rewrite_unseen(path):
    """With its size and its mtime as they were."""
    before = path.stat()
    flip_byte(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_verdict_after_verdict_and_a_tag_read_no_video_again(raw, hashed):
    export(raw, "v21")
    assert hashed()
    for verdict, options in (("fail", {}), ("pass", {"tag": "kept"}), ("fail", {})):
        set_verdict(raw, 0, verdict)
        export(raw, "v21", **options)
        assert hashed() == []
    done = export(raw, "v21")
    assert done.was_current and hashed() == []
    assert sum(file.endswith(".mp4") for file in done.report.trusted) == 10
    assert done.report.trusted[0] in done.pair.qa_report.read_text()
    assert export(raw, "v21", deep=True).report.trusted == verify_export(raw, "v21", workers=1).trusted == []


@pytest.mark.parametrize("verdict", [None, "fail"])
def test_a_file_that_was_rewritten_under_its_old_mtime_is_made_anew(raw, verdict):
    done = export(raw, "v21")
    before = video_of(done.accepted, 0).read_bytes()
    rewrite_unseen(video_of(done.accepted, 0))
    set_verdict(raw, 4, verdict)
    assert video_of(export(raw, "v21").accepted, 0).read_bytes() == before


@pytest.mark.parametrize("finder", ["verify", "upload"])
def test_rot_that_moves_no_time_is_mended_once_a_full_reading_has_found_it(raw, server, finder):
    done = export(raw, "v21")
    before, kept = snapshot(done.accepted / "videos"), trust.Trust.of(done.pair)
    rewrite_unseen(video_of(done.accepted, 0))
    kept.save(done.pair, done.record.export_id)
    assert export(raw, "v21").was_current
    if finder == "verify":
        assert not verify_export(raw, "v21", workers=1).passed
    else:
        with pytest.raises(EvaError, match="not the ones that were verified"):
            upload_accepted(raw, "v21", config=server.config())
    assert snapshot(export(raw, "v21").accepted / "videos") == before


def test_an_episode_that_is_pointed_to_anothers_pictures_in_a_trusted_file_is_caught(raw, monkeypatch):
    export(raw)
    set_verdict(raw, 1, note="only the metadata changes")
    locators = writing._locators

    def shifted(plan):
        rows = locators(plan)
        return [row | {key: row[key] + 1 / 30 for key in row if key.endswith("_timestamp")} for row in rows]

    monkeypatch.setattr(writing, "_locators", shifted)
    with pytest.raises(EvaError, match="packets"):
        export(raw)


def test_the_cache_loses_its_oldest_entries_past_its_bound_and_nothing_else(raw, monkeypatch):
    paths = [cache.cache_path(raw, "videos", number) for number in range(4)]
    foreign = paths[0].with_name("mine.mp4")
    for days, path in zip((9, 3, 2, 1, 0), (foreign, *paths), strict=True):
        cache.store(path, bytes(10**6))
        os.utime(path, (time.time() - days * 86_400,) * 2)
    monkeypatch.setattr(cache, "MAX_BYTES", 2.5e6)
    export(raw)
    assert [path.exists() for path in (foreign, *paths)] == [True, False, False, True, True]


def test_status_counts_a_file_that_a_tag_shares_once(raw):
    done = export(raw, tag="kept")
    sizes = get_status(raw)["disk_bytes"]
    files = [path.stat() for path in done.path.parent.rglob("*") if path.is_file()]
    assert sizes["tags"] == sum(each.st_size for each in files if each.st_nlink == 1)
    assert sizes["exports"] > sum(each.st_size for each in files if each.st_nlink > 1) > 0 < sizes["cache"]
