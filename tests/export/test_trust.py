"""A re-export reads only what changed, and still finds what anyone else has touched."""

import os
import shutil
import time
from unittest.mock import Mock

import pyarrow.parquet as pq
import pytest

from eva_pipeline import EvaError, edit_episodes, get_status, set_verdict, upload_accepted, verify_export
from eva_pipeline.base import fingerprint
from eva_pipeline.catalog import cache, digests
from eva_pipeline.catalog.keys import keys_of, keys_with_previews
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.export import record, reuse, staging, trust
from eva_pipeline.formats.lerobot_v3 import writing
from tests.support.datasets import (
    export,
    flip_byte,
    make_dataset,
    overwrite_packet,
    snapshot,
    sources,
    table_of,
    video_of,
)
from tests.support.v3 import set_columns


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


def without_ctime(status):
    times = {"st_atime_ns": status.st_atime_ns, "st_mtime_ns": status.st_mtime_ns, "st_ctime_ns": 0}
    return os.stat_result(status, times)


def test_another_source_file_with_the_same_size_and_times_is_exported(raw, monkeypatch):
    """Renaming a folder leaves its files' ctimes alone, and files that are made together can share one."""
    stat, table, other = os.stat, table_of(raw, 4), raw.parent / "other.parquet"
    monkeypatch.setattr(os, "stat", lambda *given, **options: without_ctime(stat(*given, **options)))
    set_columns(table, action=[[1.0] * 3] * 3)
    set_columns(shutil.copy(table, other), action=[[2.0] * 3] * 3)
    shutil.copystat(table, other)
    assert fingerprint.stamp(other)[:3] == fingerprint.stamp(table)[:3]
    export(raw, "v21")
    other.replace(table)
    accepted = export(raw, "v21").accepted
    assert pq.read_table(table_of(accepted, sources(accepted).index(4)))["action"][0].as_py() == [2.0] * 3


def as_if_by_a_failing_disk(raw, path, damage):
    """No program can keep a ctime, so the digest that was known gets the file's new times."""
    digest = fingerprint.file_digest(path)
    damage(path)
    known = fingerprint.Fingerprint.of(path)._replace(digest=digest)
    digests.remember_digests([(raw, path.relative_to(raw).as_posix(), known)])


@pytest.mark.parametrize("name", ["v21", "v3", "hdf5"])
def test_a_table_that_rots_in_the_source_does_not_replace_its_export(raw, name):
    done = export(raw, name)
    before, table = snapshot(done.accepted), table_of(raw, 4)
    as_if_by_a_failing_disk(raw, table, lambda path: set_columns(path, action=[[0.0] * 3] * 3))
    set_verdict(raw, 0, "fail")
    with pytest.raises(EvaError, match=r"episode 4: data/\S+: its content has changed though its times"):
        export(raw, name)
    assert snapshot(done.accepted) == before
    table.touch()
    assert 4 in sources(export(raw, name).accepted)


@pytest.mark.parametrize(
    ("name", "deep", "is_scan_kept"),
    [("v21", True, True), ("v3", False, False), ("v3", False, True), ("hdf5", False, True)],
)
def test_a_video_that_rots_in_the_source_is_named_before_it_is_used(raw, name, deep, is_scan_kept):
    export(raw, "v21")
    if not is_scan_kept:
        shutil.rmtree(cache.cache_folder(raw, "scans"))
    as_if_by_a_failing_disk(raw, video_of(raw, 0), lambda path: overwrite_packet(path, 2, keep=6))
    with pytest.raises(EvaError, match=r"episode 0: videos/\S+: its content has changed though its times"):
        export(raw, name, deep=deep)


def test_rot_in_the_source_is_found_without_the_cache(raw):
    done = export(raw)
    rejected, then = done.record.subsets["rejected"], done.record.subsets["accepted"]
    first, file = then.episodes[0], "data/chunk-000/episode_000000.parquet"
    first = first.model_copy(
        update={"files": first.files | {file: first.files[file]._replace(digest="0" * 32)}}
    )
    accepted = then.model_copy(update={"episodes": [first, *then.episodes[1:]]})
    subsets = dict(zip(done.record.subsets, (accepted, rejected), strict=True))
    done.record.model_copy(update={"subsets": subsets}).write(done.path / record.RECORD)
    shutil.rmtree(done.path.parent / cache.FOLDER)
    set_verdict(raw, 4, "fail")
    with pytest.raises(EvaError, match=f"episode 0: {file}: its content has changed"):
        export(raw)


@pytest.mark.parametrize("finder", ["verify", "export"])
def test_damage_that_a_deep_verification_has_found_is_not_published_again(tmp_path, finder):
    raw = make_dataset(tmp_path / "raw", [{"length": 40, "video": {"g": "100"}}] * 2)
    overwrite_packet(video_of(raw, 1), 30, keep=5)
    export(raw)
    if finder == "verify":
        assert not verify_export(raw, "v3", deep=True, workers=1).passed
    else:
        with pytest.raises(EvaError, match="episode 1"):
            export(raw, deep=True)
    assert get_status(raw)["exports"]["lerobot_v3"]["state"] == "stale"
    with pytest.raises(EvaError, match="episode 1"):
        export(raw)
    assert get_status(raw)["exports"]["lerobot_v3"]["state"] == "stale"
    set_verdict(raw, 1, "fail")
    assert sources(export(raw).accepted) == [0]


def test_a_tag_verifies_and_is_sent_after_its_dataset_has_moved(raw, server):
    export(raw, tag="paper")
    moved = shutil.copytree(raw.parent, raw.parent.with_name(f"{raw.parent.name}-moved")) / "raw"
    assert verify_export(moved, "v3", tag="paper", workers=1).passed
    upload_accepted(moved, "v3", tag="paper", config=server.config())
    assert verify_export(moved, "v3", workers=1).stale
    with pytest.raises(EvaError, match="source_dir"):
        upload_accepted(moved, "v3", config=server.config())


def test_the_files_of_an_interrupted_export_are_counted_and_not_made_again(raw, monkeypatch):
    edit_episodes(raw, 0, trim="1:")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(staging.Writer, "write_metadata", Mock(side_effect=KeyboardInterrupt))
        export(raw, "v21")
    assert get_status(raw)["disk_bytes"]["exports"] > video_of(raw, 4).stat().st_size
    monkeypatch.setattr(reuse.NewFile, "make", Mock(side_effect=AssertionError))
    assert export(raw, "v21").report.passed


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


def test_a_first_picture_that_could_not_be_read_is_tried_again(raw):
    dataset, video = read_raw(raw), video_of(raw, 0)
    keys_of(dataset, dataset.episodes)
    away = video.rename(video.with_suffix(".away"))
    assert not keys_with_previews(dataset, dataset.episodes)[0].cameras[0].preview
    away.rename(video)
    assert keys_with_previews(dataset, dataset.episodes)[0].cameras[0].preview


def test_the_cache_loses_its_oldest_entries_past_its_bound_and_nothing_else(raw, monkeypatch):
    paths = [cache.cache_path(raw, "videos", number) for number in range(4)]
    foreign = paths[0].with_name("mine.mp4")
    for days, path in zip((9, 3, 2, 1, 0), (foreign, *paths), strict=True):
        cache.store(path, bytes(10**6))
        os.utime(path, (time.time() - days * 86_400,) * 2)
    monkeypatch.setattr(cache, "MAX_BYTES", 2.5e6)
    export(raw)
    assert [path.exists() for path in (foreign, *paths)] == [True, False, False, True, True]


def test_a_deep_export_removes_nothing_behind_a_link_in_the_cache(raw, tmp_path):
    (theirs := tmp_path / "elsewhere" / ("0" * 32)).parent.mkdir()
    theirs.touch()
    (link := cache.cache_folder(raw, "statistics")).parent.mkdir(parents=True)
    link.symlink_to(theirs.parent)
    export(raw, deep=True)
    assert theirs.exists()


def test_status_counts_a_file_that_a_tag_shares_once(raw):
    done = export(raw, tag="kept")
    sizes = get_status(raw)["disk_bytes"]
    files = [path.stat() for path in done.path.parent.rglob("*") if path.is_file()]
    assert sizes["tags"] == sum(each.st_size for each in files if each.st_nlink == 1)
    assert sizes["exports"] > sum(each.st_size for each in files if each.st_nlink > 1) > 0 < sizes["cache"]
