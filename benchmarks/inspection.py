"""What it costs to inspect episodes, and to compare them: python -m benchmarks.inspection DATASET"""

import resource
import shutil
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import av
import numpy as np

from benchmarks.tiling import tile
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.curation.inspection.rig import RigSample, Timeline
from eva_pipeline.curation.inspection.run import Inspector, among_others, inspect_dataset
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.settings.inspection import Inspection

COMPARED = (1_000, 5_000, 20_000)


def ratio(raw):
    shutil.rmtree(raw.parent / "export", ignore_errors=True)
    started = time.process_time()
    for path in raw.rglob("*.mp4"):
        with av.open(path) as video:
            video.streams.video[0].thread_count = 1
            sum(1 for _ in video.decode(video=0))
    decoded = time.process_time()
    inspect_dataset(read_raw(raw), Inspection(), Workers(1))
    return (time.process_time() - decoded) / (decoded - started)


def comparing_sec(raw, count):
    """So many takes of one task: the first episode, with its poses moved a little at random."""
    dataset, random = read_raw(raw), np.random.default_rng(0)
    first = Inspector(dataset.info, Inspection()).inspect(dataset.episodes[0])
    inspected = []
    for index in range(count):
        moved = {}
        for name in ("by_distance", "by_time"):
            poses = np.frombuffer(getattr(first.course, name), "<f4")
            moved[name] = (poses + random.normal(0, 0.1, len(poses))).astype("<f4").tobytes()
        course = first.course.model_copy(update=moved)
        own = first.model_copy(update={"episode_index": index, "digest": None, "course": course})
        inspected.append(Inspected.model_validate_json(own.model_dump_json()))
    rows = [EpisodeRow(index, {"tasks": ["one"]}) for index in range(count)]
    started = time.process_time()
    compared = among_others(inspected, rows, Inspection())
    Timeline(
        [RigSample(e.episode_index, (), e.tracking, e.looks, e.measured_fps) for e in compared]
    ).changes()
    return time.process_time() - started


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        tiled = tile(Path(sys.argv[1]), Path(scratch, "raw"), 2)
        print(f"{median(ratio(tiled) for _ in range(3)):.2f} times the cost of decoding")
        for count in COMPARED:
            seconds, peak_mb = (
                comparing_sec(tiled, count),
                resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
            )
            print(f"{seconds:.1f} s and {peak_mb} MB to compare {count} episodes")
