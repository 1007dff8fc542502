"""Times whole commands, and watches their memory."""

import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

# Bytecode is compiled once and kept, as in an installed program.
ENVIRONMENT = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "HF_HUB_OFFLINE": "1"}


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    """Of the largest process."""


def measure(command):
    os.sync()
    with tempfile.TemporaryFile() as log:
        started, peaks, ended = time.perf_counter(), [0], threading.Event()
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT, env=ENVIRONMENT)

        def watch():
            while not ended.wait(0.25):
                with suppress(psutil.Error):
                    peaks.extend(
                        each.memory_info().rss for each in [process, *process.children(recursive=True)]
                    )

        threading.Thread(target=watch).start()
        process.communicate()
        seconds = time.perf_counter() - started
        ended.set()
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    return Cost(seconds, max(peaks))


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
