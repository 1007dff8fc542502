"""Whole commands against their rivals, alternately: `make bench DATASET=path`."""

import argparse
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.measure import ENVIRONMENT, export, folder_bytes, full_export, measure
from benchmarks.stages import processor
from benchmarks.tiling import REJECTED, tile
from eva_pipeline import edit_episodes, merge_datasets, set_verdict
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog import scan_cache
from eva_pipeline.catalog.keys import keys_with_previews
from eva_pipeline.catalog.scanning import Scanner
from eva_pipeline.catalog.snapshot import read_raw
from tests.support.processes import command

DELETE = f"""
import sys
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset
delete_episodes(LeRobotDataset("local/bench", root=sys.argv[1]), {list(REJECTED)}, output_dir=sys.argv[2])
"""


def converted(raw, target, python):
    """Make v3.0 with LeRobot's converter. Returns how long that took."""
    converter = [python, "-m", "lerobot.scripts.convert_dataset_v21_to_v30", "--repo-id", "local/bench"]
    return measure([*converter, "--root", shutil.copytree(raw, target), "--push-to-hub", "false"]).seconds


def floor(work, folder):
    return measure([sys.executable, "-m", "benchmarks.floors", work, folder]).seconds


def converting(folder, given):
    raw = tile(given.dataset, folder / "many/raw", 200)
    theirs, full = converted(raw, folder / "v3/raw", given.lerobot), full_export(raw, "v3").seconds
    yield "v3, 200 episodes, against lerobot's converter", theirs, full
    yield "v3, 200 episodes, only copying and checking the files", theirs, floor("files", raw)
    yield "v3, 200 episodes, nothing changed", full, export(raw, "v3").seconds
    shutil.rmtree(raw.parent / "export")
    with Workers(1) as workers:  # As `inspect` does, whose decoding would take minutes here.
        dataset = read_raw(raw)
        scan_cache.remember(Scanner().scan_all(dataset.episodes, workers))
        keys_with_previews(dataset, dataset.episodes, workers)
    yield "v3, 200 episodes, after inspect", theirs, export(raw, "v3").seconds
    imported = measure(command("import", folder / "v3/raw", folder / "imported"))
    yield "import of v3.0, 200 episodes, against our v3 export", full, imported.seconds


def deleting(folder, given):
    converted(tile(given.dataset, folder / "v21/raw", 10), raw := folder / "v3/raw", given.lerobot)
    theirs = measure([given.lerobot, "-c", DELETE, raw, folder / "fewer"]).seconds
    set_verdict(raw, REJECTED, "fail")
    yield "v3.0 in place, rejecting 3 of 10, against delete_episodes", theirs, export(raw, "v3").seconds
    yield "v3.0 in place, only copying and checking the files", theirs, floor("files", raw)


def inspecting(folder, given):
    raw = tile(given.dataset, folder / "raw", 20)
    decodings = (["ffmpeg", "-nostdin", "-i", video, "-f", "null", "-"] for video in raw.rglob("*.mp4"))
    theirs = sum(measure(each).seconds for each in decodings)
    ours = measure(command("inspect", raw, "--no-apply")).seconds
    yield "inspect, 20 episodes, against ffmpeg decoding each video in turn", theirs, ours


def plain(folder, given):
    raw = tile(given.dataset, folder / "few/raw", 4)
    for name in ("lerobot_v3", "hdf5", "mcap"):
        theirs = measure([*shlex.split(given.plain), raw, name, folder / "plain"]).seconds
        their_bytes = folder_bytes(folder / "plain")
        # Neither starts with the other's gigabytes in the page cache.
        shutil.rmtree(folder / "plain")
        yield f"{name}, 4 episodes, against a plain export", theirs, full_export(raw, name).seconds
        if work := {"hdf5": "deflate", "mcap": "lz4"}.get(name):
            yield (
                f"{name}, only decoding, compressing and storing",
                theirs,
                floor(work, raw),
            )
        our_bytes = folder_bytes(raw.parent / "export" / name)
        yield f"{name}, 4 episodes, size in MB", their_bytes / 1e6, our_bytes / 1e6
        shutil.rmtree(raw.parent / "export")


def changing(folder, given):
    for name, episodes in (("v3", 200), ("v3", 1000), ("hdf5", 20), ("mcap", 20)):
        raw = tile(given.dataset, folder / "raw", episodes)
        full = full_export(raw, name).seconds
        set_verdict(raw, 0, "fail")
        yield f"{name}, the first of {episodes} changes verdict", full, export(raw, name).seconds
        least = floor("tables", raw) if name == "v3" else floor("copy", raw.parent / "export" / name)
        yield f"{name}, only the files that a verdict changes, of {episodes}", full, least
        set_verdict(tile(given.dataset, raw, episodes + 1), 0, "fail")  # Tiling writes the rows anew.
        yield f"{name}, 1 episode added to {episodes}", full, export(raw, name).seconds
        shutil.rmtree(folder)


def curating(folder, given):
    first, second = (tile(given.dataset, folder / name / "raw", 200) for name in ("first", "second"))
    full, other = (full_export(raw, "v3").seconds for raw in (first, second))
    mix = merge_datasets(folder / "mix", [first, second])
    yield "a mix of twice 200 episodes, against exporting both", full + other, export(mix, "v3").seconds
    edit_episodes(first, "all", trim="31:")
    yield "v3, all 200 episodes trimmed, against untrimmed", full, full_export(first, "v3").seconds


def show_stages(folder, given):
    for name, episodes in (("v3", 200), ("hdf5", 4), ("mcap", 4)):
        raw = tile(given.dataset, folder / name / "raw", episodes)
        for when in ("", ", after a verdict"):
            print(f"Processor seconds of {name}, {episodes} episodes{when}: ", end="", flush=True)
            subprocess.run(
                [sys.executable, "-m", "benchmarks.stages", raw, name], env=ENVIRONMENT, check=True
            )
            set_verdict(raw, 0, "fail")


COMPARISONS = {each.__name__: each for each in (converting, deleting, inspecting, plain, changing, curating)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=lambda text: Path(text).absolute())
    parser.add_argument("--lerobot", required=True, help="the Python of an environment with lerobot 0.6.1")
    parser.add_argument(
        "--plain", default=f"{shlex.quote(sys.executable)} -m benchmarks.plain", help="another baseline"
    )
    parser.add_argument(
        "--only", nargs="+", choices=[*COMPARISONS, "stages"], default=[*COMPARISONS, "stages"]
    )
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print(processor(), flush=True)
    measure(command("export", "--help"))
    for compare in (COMPARISONS[name] for name in given.only if name != "stages"):
        results = defaultdict(list)
        for _ in range(given.rounds):
            with TemporaryDirectory() as folder:
                for work, *both in compare(Path(folder, "work"), given):
                    results[work].append(both)
        for work, rounds in results.items():
            theirs, ours = map(median, zip(*rounds, strict=True))
            print(f"| {work} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.2f} |", flush=True)
    if "stages" in given.only:
        with TemporaryDirectory() as folder:
            show_stages(Path(folder), given)


if __name__ == "__main__":
    main()
