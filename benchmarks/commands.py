"""Every command on ten times the tiny episodes, with no camera: python -m benchmarks.commands

With --against COMMIT, that commit's code gets a copy of the larger dataset, and takes turns with today's.
"""

import argparse
import shutil
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.measure import measure
from benchmarks.tiling import tile
from tests.support.datasets import make_dataset
from tests.support.processes import command
from tests.support.sftp import openssh

GROWTH = 10
FEW = 200
KINDS = ("v2.1", "v3.0", "mix")
COMMANDS = (
    "inspect",
    "qc all --note seen",
    "edit all --task sort",
    "qc 7 fail",
    "episodes --csv",
    "export --format v3",
    "status",
    "upload --format v3 --config {config}",
    "verify --format v3",
    "check",
    "import {folder}/imported",
)


def make(kind, tiny, folder, episodes, code=None):
    """Nothing large runs in this process, whose memory would count as each command's."""
    if kind == "mix":
        halves = [tile(tiny, folder / name / "raw", episodes // 2) for name in ("first", "second")]
        measure(command("merge", folder / "mix", *halves), code)
        return folder / "mix"
    v21 = tile(tiny, folder / "v21/raw", episodes, rejected=())
    if kind == "v2.1":
        return v21
    measure(command("export", v21, "--format", "v3"), code)
    v3 = shutil.copytree(folder / "v21/export/lerobot_v3/accepted", folder / "v3/raw")
    (v3 / "meta/SHA256SUMS").unlink()
    return v3


def costs(raw, code=None):
    with TemporaryDirectory() as scratch, openssh(Path(scratch, "server")) as server:
        for line in COMMANDS:
            name, *arguments = line.format(folder=scratch, config=server.config()).split()
            yield measure(command(name, raw, *arguments), code)


def one_verdict(tiny, folder, kind, episodes):
    """On a dataset with a decision on each episode."""
    raw = make(kind, tiny, folder, episodes)
    measure(command("qc", raw, "all", "pass"))
    return median(measure(command("qc", raw, index, "fail")).seconds for index in range(0, 100, 15))


def checkout(commit, folder):
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def main(episodes, kinds, against):
    for kind in kinds:
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            tiny = make_dataset(folder / "tiny", [{"length": 4}], cameras=())
            runs = [costs(make(kind, tiny, folder / str(n), n)) for n in (episodes // GROWTH, episodes)]
            if against:
                code = checkout(against, folder / "code")
                runs.append(costs(make(kind, tiny, folder / "against", episodes, code), code))
            for line, small, large, *other in zip(COMMANDS, *runs, strict=True):
                cells = [f"{large.user_seconds:.0f} s", f"{large.user_seconds / small.user_seconds:.1f}"]
                cells += [
                    f"{large.peak_bytes / 1e6:.0f} MB",
                    *(f"{large.seconds / each.seconds:.2f}" for each in other),
                ]
                print(f"| {kind} | {line.partition(' --')[0]} | {', '.join(cells)} |", flush=True)
            few, many = (one_verdict(tiny, folder / f"verdict-{n}", kind, n) for n in (FEW, episodes))
            print(
                f"| {kind} | one verdict at {FEW} and at {episodes:,} | {few:.2f} s, {many:.2f} s |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=20_000)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--against", metavar="COMMIT")
    main(**vars(parser.parse_args()))
