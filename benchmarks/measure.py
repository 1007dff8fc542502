"""Times whole commands, and takes their peak memory."""

import os
import shutil
import subprocess
import tempfile
import time
from typing import NamedTuple

from tests.support.processes import command

# Bytecode is compiled once and kept, as in an installed program.
ENVIRONMENT = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "HF_HUB_OFFLINE": "1"}


class Cost(NamedTuple):
    seconds: float
    user_seconds: float
    """Processor time outside the kernel, which the disk and the page cache do not sway."""
    peak_bytes: int
    """Of the largest process: the command or one of its workers."""


def measure(arguments, cwd=None):
    os.sync()
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, arguments)), stdout=log, stderr=log, env=ENVIRONMENT, cwd=cwd
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{arguments} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    return Cost(seconds, usage.ru_utime, usage.ru_maxrss * 1024)


def export(raw, name):
    return measure(command("export", raw, "--format", name))


def full_export(raw, name):
    shutil.rmtree(raw.parent / "export", ignore_errors=True)
    return export(raw, name)


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
