import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from unittest.mock import Mock

import pytest

from eva_pipeline import EvaError
from eva_pipeline.base.batch import remembered
from eva_pipeline.base.workers import Workers
from tests.support.datasets import export, snapshot
from tests.support.processes import eventually, run


@pytest.fixture(scope="module")
def pool():
    with Workers(2) as workers:
        yield workers


def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(raw, cluster, tmp_path):
    address, workers = cluster

    def kill_one(stage, done, total):
        if stage.startswith("Writing") and done == 1:
            workers[0].kill()

    remote = export(raw, "mcap", scheduler=address, progress=kill_one)
    assert workers[0].wait() != 0
    remote.path.rename(tmp_path / "remote")
    local = export(raw, "mcap")
    assert snapshot(local.accepted) == snapshot(tmp_path / "remote/accepted")
    assert snapshot(local.rejected) == snapshot(tmp_path / "remote/rejected")


def test_a_cluster_inspects_as_this_machine_does(raw, cluster):
    remote = run("inspect", raw, "--json", "--scheduler", cluster[0])
    shutil.rmtree(raw.parent / "export")  # It holds the cached findings.
    assert '"episode_index": 4' in remote.stdout
    assert remote.stdout == run("inspect", raw, "--json", "--workers", 1).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_worker_that_cannot_see_the_dataset_says_so(raw, cluster, monkeypatch):
    monkeypatch.chdir(raw.parent)
    only_here = Path("/proc/self/cwd/raw")
    with pytest.raises(EvaError, match=f"A worker on .* cannot see {only_here}"):
        export(only_here, scheduler=cluster[0])
    assert not (raw.parent / "export").exists()


def test_a_local_worker_that_dies_is_a_clear_error():
    with Workers(2) as workers, pytest.raises(EvaError, match="worker process died"):
        workers.map("Dying", os._exit, [1, 1])


def test_a_stage_that_is_asked_for_goes_ahead_of_those_that_only_wait(pool):
    def started_at(_):
        time.sleep(0.01)
        return time.monotonic()

    waiting, asked, newest = (pool.queue("Working", started_at, range(40)) for _ in range(3))
    second, third, last = asked.results(), newest.results(), waiting.results()
    assert median(second) < median(third) < median(last)


def test_a_worker_takes_a_waiting_stage_as_soon_as_it_has_nothing_else(pool, tmp_path):
    def wait_for(path):
        deadline = time.monotonic() + 60
        while not path.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return path.exists()

    pool.queue("Waiting", Path.touch, [tmp_path / "done"])
    assert pool.map("Asked", wait_for, [tmp_path / "done"]) == [True]


def test_a_background_stage_goes_on_while_the_caller_computes(pool, tmp_path):
    files = [tmp_path / str(number) for number in range(100)]
    pool.queue("Waiting", Path.touch, files, background=True)
    pool.map("Asked", int, ["1"])
    eventually(files[-1].exists)


def test_the_error_of_a_waiting_stage_is_its_own(pool):
    waiting = pool.queue("Waiting", int, ["no number"])
    assert pool.map("Asked", time.sleep, [0.2]) == [None]
    with pytest.raises(ValueError, match="no number"):
        waiting.results()
    assert pool.map("Later", int, ["1", "2"]) == [1, 2]


def test_an_error_does_not_wait_for_the_items_before_it(pool):
    with pytest.raises(ValueError, match="non-negative"):
        pool.map("Sleeping", time.sleep, [3600, -1])


def test_a_death_is_named_after_the_stage_that_caused_it(pool):
    pool.queue("Dying", os._exit, [1])
    with pytest.raises(EvaError, match="died during 'Dying'"):
        pool.map("Sleeping", time.sleep, [3600])


def test_a_stage_that_is_interrupted_before_it_starts_is_never_worked_on(tmp_path):
    with Workers(2, Mock(side_effect=[KeyboardInterrupt, None, None])) as workers:
        with pytest.raises(KeyboardInterrupt):
            workers.map("Writing", Path.touch, [tmp_path / "written"])
        workers.map("Sleeping", time.sleep, [2])
    assert not (tmp_path / "written").exists()


def test_a_stage_remembers_nothing_of_the_one_before(pool):
    def recall(value):
        return remembered("key", lambda: value)

    stages = [pool.queue("Recalling", recall, [value] * 20) for value in "abc"]
    assert [set(stage.results()) for stage in stages] == [{"a"}, {"b"}, {"c"}]
    assert pool.map("Recalling", recall, "dd") == ["d", "d"]


HALF_SENT = """
import os
from multiprocessing.connection import Connection
from eva_pipeline.base.workers import Workers

def interrupt(stage, done, total):
    if done >= 6:
        raise KeyboardInterrupt

def send_half(connection, message):
    os.write(connection.fileno(), message[: len(message) // 2])
    os.kill(os.getpid(), 9)

def die_sending(_):
    Connection._send = send_half

with Workers(2, interrupt) as workers:
    {start}
    workers.map("Sending", {work}, [3 * 10**6] * 48)
"""


@pytest.mark.parametrize("start", ["workers.fork()", "pass"], ids=["forked", "new"])
@pytest.mark.parametrize(
    ("work", "status", "last_words"),
    [("bytes", -signal.SIGINT, "KeyboardInterrupt"), ("die_sending", 1, "use fewer with --workers.")],
    ids=["ctrl-c", "killed"],
)
def test_a_result_that_is_half_sent_does_not_hang_the_pool(start, work, status, last_words):
    script = HALF_SENT.format(start=start, work=work)
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert ended.returncode == status and ended.stderr.strip().endswith(last_words)


ENDLESS = """
import os, signal, sys, time
from eva_pipeline import export_dataset
from eva_pipeline.base.workers import Workers

def interrupt_and_work_on(_):
    time.sleep(1)
    os.kill(os.getppid(), signal.SIGINT)
    time.sleep(3600)

signal.signal(signal.SIGINT, signal.default_int_handler)
with Workers(2) as workers:
    workers.fork()
    export_dataset(sys.argv[1], "v21", workers=1)  # It brings in every library that an export uses.
    workers.map("Working", interrupt_and_work_on, [0])
"""


def test_ctrl_c_does_not_wait_for_the_episodes_under_way(raw):
    ended = subprocess.run([sys.executable, "-c", ENDLESS, raw], capture_output=True, text=True, timeout=120)
    assert ended.returncode == -signal.SIGINT and ended.stderr.strip().endswith("KeyboardInterrupt")


def test_a_scheduler_without_dask_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(EvaError, match=r"--scheduler needs the dask extra: pip install '\.\[dask\]'"):
        Workers(scheduler="unused://")
