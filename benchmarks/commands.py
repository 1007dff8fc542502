"""Every command on ten times the tiny episodes, with no camera: python -m benchmarks.commands [EPISODES]"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import measure
from benchmarks.tiling import tile
from tests.support.datasets import make_dataset
from tests.support.processes import command

GROWTH = 10
COMMANDS = (
    "check",
    "inspect",
    "qc all --note seen",
    "edit all --task sort",
    "episodes --csv",
    "export --format v3",
    "status",
    "verify --format v3",
    "import {folder}/imported",
)


def costs(tiny, folder, episodes):
    """Nothing large runs in this process, whose memory would count as each command's."""
    v21 = tile(tiny, folder / "v21/raw", episodes, rejected=())
    yield from _costs_on("v2.1", v21)
    v3 = shutil.copytree(folder / "v21/export/lerobot_v3/accepted", folder / "v3/raw")
    (v3 / "meta/SHA256SUMS").unlink()
    halves = [tile(tiny, folder / name / "raw", episodes // 2) for name in ("first", "second")]
    yield "mix", "merge", measure(command("merge", folder / "mix", *halves))
    yield from _costs_on("mix", folder / "mix")
    yield from _costs_on("v3.0", v3)


def _costs_on(kind, raw):
    with TemporaryDirectory() as scratch:
        for line in COMMANDS:
            name, *arguments = line.format(folder=scratch).split()
            yield kind, line.partition(" {")[0], measure(command(name, raw, *arguments))


def main(episodes):
    with TemporaryDirectory() as folder:
        tiny = make_dataset(Path(folder, "tiny"), [{"length": 4}], cameras=())
        small, large = (costs(tiny, Path(folder, str(n)), n) for n in (episodes // GROWTH, episodes))
        for (kind, line, first), (_, _, second) in zip(small, large, strict=True):
            growth, megabytes = second.user_seconds / first.user_seconds, second.peak_bytes / 1e6
            print(
                f"| {kind} | {line} | {second.user_seconds:.0f} s | {growth:.1f} | {megabytes:.0f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20_000)
