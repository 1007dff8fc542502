"""The sensor's tick on 500 datasets of 50 episodes: python -m benchmarks.sensor"""

import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import dagster as dg

from tests.orchestration.conftest import Deployment
from tests.support.datasets import export, make_dataset


def main(folder):
    first = make_dataset(folder / "first/raw", [{}] * 50, cameras=())
    export(first)
    for number in range(500):
        shutil.copytree(
            first.parent,
            folder / f"data/{number}",
            ignore=shutil.ignore_patterns("data", "accepted", "rejected"),
        )
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        deployment = Deployment(folder, instance)
        for _ in range(4):
            started = time.perf_counter()
            requests = deployment.tick().run_requests
            print(f"{time.perf_counter() - started:.2f} s, {len(requests)} runs asked for")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
