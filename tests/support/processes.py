"""Real processes for tests."""

import multiprocessing
import os
import runpy
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from tempfile import NamedTemporaryFile

import psutil
import pytest

from eva_pipeline.base import loopback, memory

RESERVED_PORTS = ExitStack()
# Tests start hundreds of processes, so those are forked from one that has done the slow imports.
# A fork of the test's own process would inherit the locks of polars' threads, and hang.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "eva_pipeline.api",
        "eva_pipeline.cli.app",
        "eva_pipeline.delivery.destinations.sftp.server",
        "eva_pipeline.formats.mcap",
        "eva_pipeline.model.schemas",
        "pandera.backends.polars.container",
        "pandera.strategies.base_strategies",
        "recorder.session",
        "pytest",
    ]
)


def require(program):
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    if found is None:
        (pytest.fail if os.environ.get("REQUIRE_ALL_TESTS") else pytest.skip)(f"{program} is not installed")
    return found


def free_port():
    """A port that stays this test's own, however late or often its server starts."""
    return RESERVED_PORTS.enter_context(loopback.reserved_port())


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def eventually(condition, patience_sec=150):
    """The condition's first true value. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + patience_sec
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def command(*arguments, module="eva_pipeline"):
    return [sys.executable, "-m", module, *map(str, arguments)]


def run(*arguments, module="eva_pipeline", check=False, **options):
    """A command in a process of its own. With options for `subprocess`, that is a new interpreter."""
    words = command(*arguments, module=module)
    if options:
        return subprocess.run(
            words, capture_output=True, encoding="utf-8", timeout=300, check=check, **options
        )
    with NamedTemporaryFile() as stdout, NamedTemporaryFile() as stderr:
        status = _in_a_fork(_run_module, words[2:], stdout.name, stderr.name)
        ended = subprocess.CompletedProcess(words, status, stdout.read().decode(), stderr.read().decode())
    assert not (check and status), ended.stderr
    return ended


def _in_a_fork(function, *arguments):
    child = FORKS.Process(target=_in_environment, args=(dict(os.environ), function, arguments))
    child.start()
    try:
        child.join()
    finally:
        child.kill()
    return child.exitcode


def _in_environment(environment, function, arguments):
    memory.tune()
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)


def _run_module(words, *outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.argv = words
    runpy.run_module(words[0], run_name="__main__")


def has_ended(process):
    """A process shows as a zombie once its first thread ends, while the others still hold its ports."""
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or (process.status() == "zombie" and process.num_threads() == 1)
    return True


def kill_family(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def running(arguments, **options):
    process = psutil.Popen(arguments, stdin=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        kill_family(process)


def dies_at_step(step, action, *arguments):
    """Run an action in a process that dies, as by kill -9, at a change to the disk. True if it did."""
    status = _in_a_fork(_count_down, step, action, arguments)
    assert status in (0, 9)
    return status == 9


def _count_down(step, action, arguments):
    steps = count()

    def hook(event, _):
        if event in ("os.rename", "os.remove", "os.rmdir", "os.link") and next(steps) == step:
            os._exit(9)

    sys.addaudithook(hook)
    action(*arguments)
    os._exit(0)


@contextmanager
def up(folder, pipeline="", more=""):
    """`eva-pipeline up`, with the ports of Dagster and of the console."""
    dagster, console = free_port(), free_port()
    (folder / "eva.toml").write_text(
        '[collection.storage]\nlog_dir = "data"\n'
        f"[pipeline]\ndagster_port = {dagster}\nconsole_port = {console}\n{pipeline}\n{more}"
    )
    with running(command("up"), cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        assert any(line.split() == ["Console", loopback.url(console)] for line in process.stdout)
        assert any(line.split() == ["Dagster", loopback.url(dagster)] for line in process.stdout)
        yield process, dagster, console


def robot_settings(prompt="stack"):
    return (
        f'[collection.tasks]\ncups = ["{prompt}"]\n[recorder]\nport = {free_port()}\nmin_free_gb = 0\n'
        f'[transport]\nsub_endpoint = "tcp://127.0.0.1:{free_port()}"\n'
    )
