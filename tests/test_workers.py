import os
import sys
from contextlib import ExitStack

import pytest

from eva_pipeline import EvaError
from eva_pipeline.workers import Workers
from tests.support.datasets import export, snapshot
from tests.support.processes import eventually, free_port, is_listening, running


@pytest.fixture
def cluster():
    """A real Dask scheduler and two worker processes."""
    port, dask = free_port(), [sys.executable, "-m", "dask"]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as stack:
        stack.enter_context(running([*dask, "scheduler", "--port", str(port), *local]))
        worker = [*dask, "worker", address, "--nthreads", "1", "--no-nanny", *local]
        workers = [stack.enter_context(running(worker)) for _ in range(2)]
        eventually(lambda: is_listening(port))
        eventually(lambda: size_of(address) == 2)
        yield address, workers


def size_of(address):
    with Workers(scheduler=address) as workers:
        return workers.count


def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(raw, cluster, tmp_path):
    address, workers = cluster

    def kill_one(stage, done, total):
        if stage.startswith("Writing") and done == 1:
            workers[0].kill()

    remote = export(raw, "mcap", scheduler=address, progress=kill_one)
    assert workers[0].wait() != 0
    remote.path.rename(tmp_path / "remote")
    assert snapshot(export(raw, "mcap").accepted) == snapshot(tmp_path / "remote/accepted")
    with (
        Workers(scheduler=address) as pool,
        pool.sharing(tmp_path / "unmounted"),
        pytest.raises(EvaError, match="cannot see"),
    ):
        pool.map("Counting", len, ["a"])


def test_a_local_worker_that_dies_is_a_clear_error():
    with Workers(2) as workers, pytest.raises(EvaError, match="worker process died"):
        workers.map("Dying", os._exit, [1, 1])
