"""Kills export, upload and the recorder, drops links, fills disks: python -m benchmarks.faults [KILLS]

The small disks are tmpfs, so those parts need root.
"""

import os
import shutil
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import zmq

from benchmarks.delivery_faults import break_deliveries
from benchmarks.killing import QUIET, draw, kill_during, report, small_disk
from eva_pipeline import EvaError, verify_export
from eva_pipeline.base.arrays import pack
from eva_pipeline.base.recorder_client import RecorderClient
from eva_pipeline.model.row import Decision
from tests.support.datasets import decode, export, label, make_dataset, read_rows, snapshot, sources, video_of
from tests.support.decisions import review
from tests.support.processes import command, eventually, is_listening, running
from tests.support.robot import Bench, message


def is_whole(raw, splits):
    pair = raw.parent / "export/mcap"
    return verify_export(raw, "mcap", workers=1).passed and sources(pair / "rejected") in splits


def kill_exports(folder, kills, counts):
    raw, work_sec = make_dataset(folder / "export/raw", [{"length": 30}] * 4), 0
    before, _ = snapshot(raw / "data") | snapshot(raw / "videos"), export(raw, "mcap")
    for number in range(kills + 1):
        old = sources(raw.parent / "export/mcap/rejected")
        review(raw, 0, Decision.PASS if old else Decision.FAIL)
        arguments = ("export", raw, "--format", "mcap", "--workers", 1)
        seconds = kill_during(arguments, lambda: any(raw.parent.glob("export/.*staging*/*")), work_sec)
        work_sec = work_sec or seconds
        counts["mixed pairs"] += not is_whole(raw, ([], [0]))
        counts["exports killed before their swap"] += (
            bool(number) and sources(raw.parent / "export/mcap/rejected") == old
        )
    counts["lost episodes"] += before != snapshot(raw / "data") | snapshot(raw / "videos")


def record_until_killed(bench, heard):
    """One take and the start of a second, killed anywhere from its first message to the first one's save."""
    client, moment = RecorderClient(bench.port), draw.randrange(60)
    with running(command("run", "--config", bench.config, module="recorder"), **QUIET):
        bench.await_listener()
        eventually(lambda: is_listening(bench.port))
        for step in range(moment + 1):
            bench.node.send(pack(message(bench.frame % 4096)))
            eventually(lambda step=step: client.status()["robot"]["messages"] > step)
            if step == 0:
                client.command("start")
            elif (client.status()["recording"] or {}).get("frames", 0) == (step if step <= 20 else step - 20):
                heard.append(bench.frame % 4096)
            if step == 20:
                client.command("stop")
                client.command("start")
            bench.frame += 1


def kill_recorders(folder, kills, counts):
    with zmq.Context() as context:
        bench, heard = Bench(folder, context), []
        for _ in range(kills):
            record_until_killed(bench, heard)
        with bench.recording():
            pass
        context.destroy(linger=0)
    rows = read_rows(bench.raw / "meta/episodes.jsonl")
    videos = (video_of(bench.raw, row["episode_index"], "observation.images.cam_high") for row in rows)
    saved = Counter(label(frame)[2] for video in videos for _, frame in decode(video))
    counts["episodes recorded"] += len(rows)
    counts["lost frames"] += (Counter(heard) - saved).total()
    counts["lost episodes"] += len(rows) - sum(
        len(own.episodes) for own in export(bench.raw).record.subsets.values()
    )


def fill_a_disk(folder, counts):
    """An export onto a disk with ever more room, until it fits."""
    with small_disk(folder / "disk", 4) as disk:
        raw = make_dataset(disk / "raw", [{"length": 30}] * 4)
        export(raw, "mcap")
        review(raw, 0, Decision.FAIL)
        for room in range(0, 10**6, 16384):
            (disk / "filler").write_bytes(bytes(max(0, shutil.disk_usage(disk).free - room)))
            try:
                export(raw, "mcap")
                return
            except EvaError:
                counts["exports onto a full disk"] += 1
            finally:
                (disk / "filler").unlink()
                counts["mixed pairs"] += not is_whole(raw, ([], [0]))


if __name__ == "__main__":
    totals = Counter()
    with TemporaryDirectory() as scratch:
        if os.geteuid() == 0:
            fill_a_disk(Path(scratch), totals)
        for trial in (kill_exports, break_deliveries, kill_recorders):
            trial(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100, totals)
    report(totals)
