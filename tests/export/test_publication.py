import errno
import os
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from eva_pipeline import EvaError, verify_export
from eva_pipeline.base import durable
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.export.exporting import Exporter
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.status import export_status
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import Decision
from tests.support.datasets import edit_row, export, flip_byte, make_dataset, snapshot, sources, video_of
from tests.support.decisions import review
from tests.support.processes import command, dies_at_step, eventually, has_ended, run, running

FULL = partial(OSError, errno.ENOSPC, "No space left on device")
OLD, NEW = ([0, 1], []), ([1], [0])


def cannot_exchange(first, second):
    return False


@pytest.fixture(params=["exchange", "two renames"])
def outdated(request, tmp_path, monkeypatch):
    """A dataset whose published pair is OLD, and whose next would be NEW."""
    if request.param == "two renames":
        monkeypatch.setattr(durable, "exchange", cannot_exchange)
    raw = make_dataset(tmp_path / "raw", [{}, {}], cameras=())
    export(raw, "mcap")
    review(raw, 0, Decision.FAIL)
    return raw


def published(raw, name="mcap"):
    """The pair's split, once it has been shown to be whole and to have no leftovers beside it."""
    assert verify_export(raw, name, workers=1).passed
    assert not leftovers(raw)
    return sources(raw.parent / "export" / name / "accepted"), sources(
        raw.parent / "export" / name / "rejected"
    )


def leftovers(raw):
    return [
        path
        for role in ("staging-*", "previous", "swapping")
        for path in (raw.parent / "export").glob(f".*.{role}")
    ]


def back_to_old(raw):
    review(raw, 0, Decision.CLEAR)
    export(raw, "mcap")
    review(raw, 0, Decision.FAIL)


@pytest.mark.parametrize(
    ("call", "error"), [("fsync", FULL), ("rename", FULL), ("rename", KeyboardInterrupt)]
)
@pytest.mark.slow
def test_a_failure_at_each_step_leaves_the_old_pair_or_the_new(outdated, monkeypatch, call, error):
    real, seen = getattr(os, call), []
    for step in count():
        calls = count()

        def failing(*arguments, step=step, calls=calls):
            if next(calls) == step:
                raise error()
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, failing)
            try:
                export(outdated, "mcap")
                break
            except (EvaError, KeyboardInterrupt):
                pass
        seen.append(published(outdated))
        if seen[-1] == NEW:
            back_to_old(outdated)
    assert all(split in (OLD, NEW) for split in seen)
    assert published(outdated) == NEW


def export_with(exchange, raw):
    durable.exchange = exchange
    export(raw, "mcap")


@pytest.mark.slow
def test_a_kill_at_each_step_leaves_the_old_pair_or_the_new(outdated):
    seen, step = [], 0
    while dies_at_step(step, export_with, durable.exchange, outdated):
        seen.append(published(outdated))
        if seen[-1] == NEW:
            back_to_old(outdated)
        # Every step around the swap, and some of the many that only fill or empty a folder.
        step += 4 if step < 12 or seen.count(NEW) > 3 else 1
    assert OLD in seen and NEW in seen
    assert all(split in (OLD, NEW) for split in seen)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.slow
def test_a_disk_that_takes_no_more_keeps_the_previous_pair(raw, name):
    before = snapshot(export(raw, name).path)
    review(raw, 0, Decision.FAIL)
    result = run(
        "export",
        raw,
        "--format",
        name,
        "--workers",
        1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500)),
        # Python would keep the bytecode that the limit cuts short, and fail on it from then on.
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    assert "File too large" in result.stderr
    assert snapshot(raw.parent / "export" / name) == before
    assert not leftovers(raw)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_an_interrupted_command_leaves_no_worker_and_no_part(tmp_path, how):
    raw = make_dataset(tmp_path / "raw", [{"length": 300, "video": {"size": (256, 256)}}] * 2)
    with running(
        command("export", raw, "--format", "hdf5", "--deep", "--workers", 2), stderr=subprocess.PIPE
    ) as process:
        eventually(lambda: leftovers(raw))
        workers = process.children()
        process.send_signal(how)
        assert b"Traceback" not in process.communicate()[1]
        eventually(lambda: all(map(has_ended, workers)))
    assert export_status(read_raw(raw), "hdf5", ExportOptions()).state == "missing"
    assert "no completed hdf5 export" in run("verify", raw, "--format", "hdf5").stderr
    assert not leftovers(raw)


def test_two_exports_at_once_take_turns(raw):
    with ThreadPoolExecutor() as threads:
        list(
            threads.map(
                lambda _: run("export", raw, "--format", "mcap", "--workers", 1, check=True), range(2)
            )
        )
    assert published(raw) == ([0, 2, 4], [1, 3])


def test_a_source_not_named_raw_exports_beside_itself(tmp_path):
    done = export(make_dataset(tmp_path / "抓取 杯子", [{}]), workers=2)
    assert done.accepted == tmp_path / "抓取 杯子_export" / "lerobot_v3" / "accepted"


def test_an_export_folder_that_leads_into_raw_is_refused(raw):
    (raw.parent / "export").symlink_to(raw / "data")
    with pytest.raises(EvaError, match="never writes"):
        export(raw)


@pytest.mark.parametrize(
    ("change", "reasons"),
    [
        (lambda raw: video_of(raw, 2).touch(), []),
        (lambda raw: review(raw, 2, Decision.FAIL), ["the verdict of episode 2 changed"]),
        (lambda raw: edit_row(raw, 1, quality="green"), ["the metadata of episode 1 changed"]),
        (lambda raw: flip_byte(video_of(raw, 2)), ["the files of episode 2 changed"]),
        (
            lambda raw: Path(raw, "meta/modality.json").write_text("{}"),
            ["info.json or another metadata file changed"],
        ),
        (lambda raw: Path(raw, "meta/episodes_stats.jsonl").touch(), ["meta/episodes_stats.jsonl changed"]),
    ],
)
def test_status_says_why_an_export_is_stale(raw, change, reasons):
    export(raw)
    change(raw)
    status = export_status(read_raw(raw), "lerobot_v3", ExportOptions())
    assert (status.state, status.reasons) == ("stale" if reasons else "current", reasons)


def test_a_plan_from_before_a_side_file_came_is_made_anew(raw):
    (old := Exporter(raw, Workers(1))).plan()
    (raw / "meta/calibration.json").write_text("{}")
    assert (old.export("lerobot_v3").accepted / "meta/calibration.json").exists()


def test_an_old_plan_never_replaces_a_newer_pair(raw):
    (old := Exporter(raw, Workers(1))).plan()
    review(raw, 0, Decision.FAIL)
    export(raw, "mcap", compression="none")
    assert sources(old.export("mcap").accepted) == [2, 4]


@pytest.mark.parametrize("way", ["accepted", "link to pair", "link to subset"])
def test_what_is_made_from_a_published_subset_outlives_the_next_swap(raw, tmp_path, way):
    published = export(raw, "v21")
    (tmp_path / "pair").symlink_to(published.path)
    (tmp_path / "subset").symlink_to(published.accepted)
    source = {"link to pair": tmp_path / "pair/accepted", "link to subset": tmp_path / "subset"}
    made = export(source.get(way, published.accepted))
    before = snapshot(made.path)
    review(raw, 0, Decision.FAIL)
    assert sources(export(raw, "v21").accepted) == [2, 4]
    assert before and snapshot(made.path) == before


def test_a_stray_file_among_the_videos_is_named(raw):
    (raw / "videos/chunk-000/sync.csv").touch()
    [warning] = export(raw).record.warnings
    assert warning.endswith("1 file, from videos/chunk-000/sync.csv on")


def test_every_file_and_folder_is_synced_before_the_pair_is_published(raw, monkeypatch):
    synced, swap_in, unsynced = set(), Pair.swap_in, []

    def noting_what_is_unsynced(pair, folder):
        unsynced.append([path for path in [folder, *folder.rglob("*")] if path.stat().st_ino not in synced])
        swap_in(pair, folder)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Pair, "swap_in", noting_what_is_unsynced)
    version = export(raw).version
    assert unsynced == [[]]
    for tag, as_of in (("linked", None), ("rebuilt", version)):
        synced.clear()
        export(raw, tag=tag, as_of=as_of)
    assert unsynced == [[], [], []]
