"""Starts and stops Dagster's web server and daemon."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import dagster as dg

from eva_pipeline.base import loopback, wording
from eva_pipeline.base.errors import EvaError
from eva_pipeline.model.locks import Lock
from eva_pipeline.orchestration.definition_settings import DefinitionSettings
from eva_pipeline.orchestration.graph import build_definitions
from eva_pipeline.orchestration.instance import (
    HOME_VARIABLE,
    PATIENCE_SEC,
    dagster_home,
    fail_orphans,
    workspace_file,
)
from eva_pipeline.settings import CONFIG_VARIABLE, Settings

STOP_PATIENCE_SEC = 15
LAST_LINES = 12
# Their defaults, of a minute or less, fail healthy runs on a busy machine.
TIMEOUT_VARIABLES = ("DAGSTER_GRPC_TIMEOUT_SECONDS", "DAGSTER_GRPC_PROXY_HEARTBEAT_TTL_SECONDS")


@dataclass(frozen=True)
class Server:
    url: str
    log: Path
    orphaned: list[str]
    """What to say of the runs that were found dead at the start."""
    process: subprocess.Popen[bytes]
    instance: dg.DagsterInstance

    def await_answer(self) -> None:
        """Wait for as long as Dagster lives."""
        while self.process.poll() is None:
            with suppress(OSError), loopback.OPENER.open(f"{self.url}/server_info", timeout=5):
                return
            time.sleep(0.3)
        raise self._ended("Dagster did not start")

    def wait(self) -> None:
        self.process.wait()
        raise self._ended("Dagster has stopped by itself")

    def _ended(self, headline: str) -> EvaError:
        status = self.process.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        # The indented lines are those of tracebacks.
        lines = [line for line in self.log.read_text("utf-8", "replace").splitlines() if line[:1].strip()]
        return EvaError(
            f"{headline}: it {how}. Its log, {self.log}, ends:\n{wording.listing(lines[-LAST_LINES:])}"
        )


@contextmanager
def serve(settings: Settings) -> Iterator[Server]:
    """Inside the block, Dagster is starting or running. After it, none of its processes is left."""
    port, workspace, home = settings.pipeline.dagster_port, workspace_file(settings), dagster_home(settings)
    loopback.listen(port, "pipeline.dagster_port").close()
    build_definitions(settings)
    only_one = Lock(workspace.with_name("up.lock"))
    if only_one.is_held():
        raise EvaError(f"eva-pipeline up is already running for {settings.log_dir}.")
    with only_one.held(), dg.DagsterInstance.from_config(str(home)) as instance, _process_group() as group:
        orphaned = fail_orphans(instance, settings)
        address = ["-h", loopback.HOST, "-p", str(port)]
        with (log := workspace.with_name("up.log")).open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "dagster", "dev", "-w", str(workspace), *address],
                env=_environment(settings, home),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=group,
            )
        try:
            yield Server(loopback.url(port), log, orphaned, process, instance)
        finally:
            _ask_to_stop(process)


def _environment(settings: Settings, home: Path) -> dict[str, str]:
    defined = DefinitionSettings.of(settings)
    ours = defined.as_environment() | {
        HOME_VARIABLE: str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        CONFIG_VARIABLE: defined.settings_file,
    }
    return dict.fromkeys(TIMEOUT_VARIABLES, str(PATIENCE_SEC)) | dict(os.environ) | ours


@contextmanager
def _process_group() -> Iterator[int]:
    """A group that is killed when the block ends, and when this process dies, even by kill -9.

    Its leader waits for the end of a pipe that only we hold. A killed run publishes nothing, and the next
    start asks for it again.
    """
    watch = ["/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0"]
    with subprocess.Popen(watch, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid


def _ask_to_stop(process: subprocess.Popen[bytes]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    process.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(STOP_PATIENCE_SEC)
