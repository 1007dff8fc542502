import multiprocessing
import os
import random
import shutil
import signal

import pytest

from eva_pipeline import EvaError, edit_episodes, set_verdict, verify_export
from eva_pipeline.catalog.cache import code_digest
from eva_pipeline.export import building as writing
from eva_pipeline.export import freshness, provenance, record, reuse
from eva_pipeline.formats.registry import ALL, FORMATS
from eva_pipeline.model.plan import PlannedEpisode
from eva_pipeline.model.row import Decision
from tests.support.datasets import (
    CAMERAS,
    edit_json,
    export,
    flip_byte,
    make_dataset,
    picture,
    read_json,
    read_rows,
    snapshot,
    sources,
    video_of,
    write_rows,
    write_video,
)
from tests.support.decisions import review

EMBEDDED = ["hdf5", "mcap"]


@pytest.fixture
def converted(monkeypatch):
    """The source episodes whose frames are read to the end."""
    seen, original = set(), PlannedEpisode.frames

    def frames(self, *arguments):
        yield from original(self, *arguments)
        seen.add(self.source.index)

    monkeypatch.setattr(PlannedEpisode, "frames", frames)
    return seen


@pytest.mark.parametrize(
    ("name", "seed"), [(name, seed) for name in FORMATS for seed in range(4 if name in ALL else 1)]
)
@pytest.mark.slow
def test_after_any_sequence_of_changes_the_result_is_a_fresh_exports(tmp_path, name, seed):
    draw = random.Random(seed)
    episodes = [{"length": draw.randint(2, 5), "task": draw.choice("abc")} for _ in range(8)]
    raw = make_dataset(tmp_path / "raw", episodes, cameras=CAMERAS[:1])
    rows_file, pair = raw / "meta/episodes.jsonl", tmp_path / "export" / name
    coming = read_rows(rows_file)
    write_rows(rows_file, [coming.pop(0), coming.pop(0)])
    export(raw, name)
    for step in draw.sample(["append", "verdict", "damage", "source"] * 3, 12):
        rows = read_rows(rows_file)
        row = draw.choice(rows)
        if step == "append":
            write_rows(rows_file, [*rows, coming.pop(0)])
        elif step == "verdict":
            review(raw, row["episode_index"], draw.choice(list(Decision)))
        elif step == "damage":
            flip_byte(draw.choice(sorted(p for p in pair.rglob("*") if p.is_file() and p.stat().st_size)))
        else:
            write_video(
                video_of(raw, row["episode_index"]), [picture(draw.randrange(99), 0, 0)] * row["length"]
            )
        if draw.random() < 0.6:
            export(raw, name)
    again = export(raw, name)
    assert verify_export(raw, name, deep=True, workers=1).passed
    results = [snapshot(again.accepted), snapshot(again.rejected)]
    shutil.rmtree(tmp_path / "export")
    fresh = export(raw, name)
    for result, subset in zip(results, (fresh.accepted, fresh.rejected), strict=True):
        # HDF5 lays carried-over chunks out in another order. The deep verification has compared them.
        varying = [file for file in result if name == "hdf5" and file.endswith(("hdf5", "SHA256SUMS"))]
        assert result | dict.fromkeys(varying) == snapshot(subset) | dict.fromkeys(varying)


@pytest.mark.parametrize("name", FORMATS)
def test_with_nothing_changed_nothing_is_written(raw, name):
    def stamps():
        return {path: path.stat().st_ctime_ns for path in (raw.parent / "export" / name).rglob("*")}

    export(raw, name)
    before = stamps()
    assert export(raw, name).was_current
    assert stamps() == before


@pytest.mark.parametrize("name", EMBEDDED)
def test_a_verdict_converts_no_frame_and_a_changed_source_only_its_own(raw, name, converted):
    export(raw, name)
    converted.clear()
    review(raw, 0, Decision.FAIL)
    write_video(video_of(raw, 4), [picture(9, 0, 0)] * 3)
    export(raw, name, deep=True)
    assert converted == {4}


@pytest.mark.parametrize("name", EMBEDDED)
def test_other_options_or_writers_reuse_nothing(raw, name, converted, monkeypatch):
    export(raw, name)
    for digest in (code_digest(), "of other code"):
        converted.clear()
        for module in (freshness, provenance, reuse):
            monkeypatch.setattr(module, "code_digest", lambda digest=digest: digest)
        export(raw, name, compression="none")
        assert len(converted) == 5


def test_a_record_without_the_statistics_files_still_opens(raw):
    done = export(raw)
    older = record.Record.model_construct(**dict(done.record))
    del older.__dict__["statistics_files"]
    older.write(done.path / record.RECORD)
    assert "statistics_files" not in (done.path / record.RECORD).read_text()
    assert export(raw).was_current
    assert verify_export(raw, "lerobot_v3", workers=1).passed


@pytest.mark.parametrize("name", EMBEDDED)
def test_an_interrupted_export_does_not_convert_its_finished_episodes_again(
    raw, name, converted, monkeypatch
):
    def interrupt(stage, done, total):
        if stage.startswith("Writing") and done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export(raw, name, progress=interrupt)
    finished = set(converted)
    converted.clear()
    assert not export(raw, name).pair.unpublished.exists()
    assert len(finished) == 3 and converted == set(range(5)) - finished


def export_until_killed(raw, name):
    def die(stage, done, total):
        if stage.startswith("Writing") and done == 3:
            os.kill(os.getpid(), signal.SIGKILL)

    export(raw, name, progress=die)


@pytest.mark.parametrize("name", EMBEDDED)
def test_a_killed_export_does_not_convert_its_finished_episodes_again(raw, name, converted):
    killed = multiprocessing.get_context("spawn").Process(target=export_until_killed, args=(raw, name))
    killed.start()
    killed.join()
    assert killed.exitcode == -signal.SIGKILL
    assert export(raw, name).report.passed
    assert len(converted) == 2


def test_an_export_that_the_disk_cannot_hold_is_refused_before_it_starts(raw, monkeypatch, converted):
    usage = shutil.disk_usage(raw)._replace(free=100_000)
    monkeypatch.setattr(writing.shutil, "disk_usage", lambda _: usage)
    with pytest.raises(EvaError, match=r"needs about 6\d\d\.\d kB, but .* has 100.0 kB free"):
        export(raw, "hdf5", compression="none")
    assert not converted


@pytest.mark.parametrize("name", EMBEDDED)
def test_pictures_of_a_source_that_was_swapped_for_a_while_are_never_kept(raw, name):
    video = video_of(raw, 2)
    original = video.read_bytes()

    def swap(stage, done, total):
        if stage.startswith("Writing") and done == 0:
            write_video(video, [picture(9, 0, 0)] * 7)
        if stage.startswith("Describing"):
            raise KeyboardInterrupt

    with pytest.raises(EvaError, match="files of episode 2 changed during the export"):
        export(raw, name, progress=swap)
    video.write_bytes(original)
    assert export(raw, name, deep=True).report.passed


def test_converted_episodes_are_dropped_once_the_pair_is_current_again(raw):
    def interrupt(stage, done, total):
        if stage.startswith("Describing"):
            raise KeyboardInterrupt

    spare = export(raw, "hdf5").pair.unpublished
    with pytest.raises(KeyboardInterrupt):
        export(raw, "hdf5", compression="none", progress=interrupt)
    assert spare.exists()
    assert export(raw, "hdf5").was_current and not spare.exists()


def test_progress_tells_the_files_that_are_kept_from_those_that_are_written(raw):
    export(raw)
    edit_episodes(raw, 1, trim="1:")
    totals = {}
    export(raw, progress=lambda stage, _, total: totals.update({stage: total}))
    assert totals["Keeping unchanged files"] == totals["Writing lerobot_v3"] == 1 + len(CAMERAS)


@pytest.mark.parametrize(("verdict", "subset"), [(None, "accepted"), ("fail", "rejected")])
def test_an_episode_that_was_left_out_for_its_task_comes_back_with_that_task(raw, verdict, subset):
    tasks = read_rows(path := raw / "meta/tasks.jsonl")
    set_verdict(raw, 2, verdict or "pass")
    write_rows(path, tasks[:-1])
    assert [each.index for each in export(raw, skip_broken=not verdict).record.skipped] == [2]
    assert export(raw).was_current
    write_rows(path, tasks)
    assert 2 in sources(export(raw).path / subset)


def test_names_that_are_put_in_another_order_reach_the_export(raw):
    def name_channels(*groups):
        features = read_json(raw / "meta/info.json")["features"]
        features["action"]["names"] = dict(groups)
        edit_json(raw / "meta/info.json", features=features)
        return export(raw, "foxglove").accepted

    left, right = ("left", ["a", "b"]), ("right", ["c"])
    name_channels(left, right)
    accepted = name_channels(right, left)
    assert list(read_json(accepted / "meta/info.json")["features"]["action"]["names"]) == ["right", "left"]
    again = snapshot(accepted)
    shutil.rmtree(raw.parent / "export")
    assert snapshot(export(raw, "foxglove").accepted) == again
