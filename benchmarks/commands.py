"""Every command on ten times the tiny episodes, with no camera: python -m benchmarks.commands"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import export, measure
from benchmarks.tiling import tile
from tests.support.datasets import make_dataset
from tests.support.processes import command
from tests.support.sftp import openssh

GROWTH = 10
KINDS = ("v2.1", "v3.0", "mix")
COMMANDS = (
    "check",
    "inspect",
    "qc all --note seen",
    "edit all --task sort",
    "episodes --csv",
    "export --format v3",
    "status",
    "upload --format v3 --config {config}",
    "verify --format v3",
    "import {folder}/imported",
)


def make(kind, tiny, folder, episodes):
    """Nothing large runs in this process, whose memory would count as each command's."""
    if kind == "mix":
        halves = [tile(tiny, folder / name / "raw", episodes // 2) for name in ("first", "second")]
        measure(command("merge", folder / "mix", *halves))
        return folder / "mix"
    v21 = tile(tiny, folder / "v21/raw", episodes, rejected=())
    if kind == "v2.1":
        return v21
    export(v21, "v3")
    v3 = shutil.copytree(folder / "v21/export/lerobot_v3/accepted", folder / "v3/raw")
    (v3 / "meta/SHA256SUMS").unlink()
    return v3


def costs(raw):
    with TemporaryDirectory() as scratch, openssh(Path(scratch, "server")) as server:
        for line in COMMANDS:
            name, *arguments = line.format(folder=scratch, config=server.config()).split()
            yield name, measure(command(name, raw, *arguments))


def main(episodes, kinds):
    for kind in kinds:
        with TemporaryDirectory() as folder:
            tiny = make_dataset(Path(folder, "tiny"), [{"length": 4}], cameras=())
            raws = [make(kind, tiny, Path(folder, str(n)), n) for n in (episodes // GROWTH, episodes)]
            for (name, small), (_, large) in zip(*map(costs, raws), strict=True):
                growth, megabytes = large.user_seconds / small.user_seconds, large.peak_bytes / 1e6
                print(
                    f"| {kind} | {name} | {large.user_seconds:.0f} s, {growth:.1f}, {megabytes:.0f} MB |",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=20_000)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    main(**vars(parser.parse_args()))
