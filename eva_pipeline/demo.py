"""Records a small dataset from the simulated robot, through the real recorder."""

import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from eva_pipeline.base import loopback
from eva_pipeline.base.errors import EvaError
from eva_pipeline.base.recorder_client import NoRecorder, RecorderClient
from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.decisions.saving import save_changes
from eva_pipeline.catalog.snapshot import locked_snapshot
from eva_pipeline.curation.merging import merge
from eva_pipeline.model.row import Decision
from eva_pipeline.settings import Settings, load_settings

DATASET, MIX = "blocks", "blocks_small"
SETTINGS = f"""\
# Made by eva-pipeline demo.
[collection.tasks]
{DATASET} = [{{ prompt = "put the block on the plate", target = 10 }}]

[collection.storage]
log_dir = "."

[collection.schema]
color_order = "bgr"

[pipeline]
formats = ["all"]
quiet_sec = 10
"""
# Each take's fault, and what a reviewer then says of it.
TAKES: list[tuple[str, tuple[Decision, str] | None]] = [
    ("none", None),
    ("frozen_camera", None),
    ("none", (Decision.PASS, "clean")),
    ("image_skew_exceeded", (Decision.PASS, "two late pictures do no harm")),
    ("dropped_block", (Decision.FAIL, "the block fell short of the plate")),
    ("none", None),
]
SUBTASKS = ["0=reach for the block", "0.8s=carry it", "1.7s=let go and return"]
PATIENCE_SEC = 120


def prepare(folder: Path) -> Settings:
    """The demo's settings, in a folder that is new, empty, or an earlier demo's."""
    config = folder / "eva.toml"
    if not (config.is_file() and config.read_bytes().startswith(SETTINGS.partition("\n")[0].encode())):
        if folder.exists() and any(folder.iterdir()):
            raise EvaError(f"{folder} holds other files. Give the demo a new or empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
        config.write_text(SETTINGS, "utf-8")
    return load_settings(config)


def record(settings: Settings) -> None:
    """Record, review and edit the takes. The dataset appears whole, so an interrupted demo starts afresh."""
    with TemporaryDirectory(prefix=".recording-", dir=settings.log_dir) as draft:
        takes = zip(_record_takes(Path(draft)), TAKES, strict=True)
        verdicts = [Change(index, *verdict) for index, (_, verdict) in takes if verdict]
        with locked_snapshot(Path(draft, DATASET, "raw"), changing=True) as source:
            save_changes(
                source, [*verdicts, Change(0, trim="0.5s:", subtasks=SUBTASKS), Change(5, split="val")]
            )
        Path(draft, DATASET).rename(settings.log_dir / DATASET)


def mix(settings: Settings) -> Path:
    """The same episodes at half the size and half the rate."""
    if not (folder := settings.log_dir / MIX).exists():
        merge(folder, [settings.raw(DATASET)], size="128x96", fps=15)
    return folder


def _record_takes(log_dir: Path) -> list[int]:
    """The recorder gets ports of its own, so it meets no real robot."""
    with ExitStack() as stack:
        port, robot_port = (stack.enter_context(loopback.reserved_port()) for _ in range(2))
        config = log_dir / "recorder.toml"
        config.write_text(
            SETTINGS
            + f'[transport]\nsub_endpoint = "tcp://{loopback.HOST}:{robot_port}"\n'
            + f"[recorder]\nport = {port}\nmin_free_gb = 0.2\n",
            "utf-8",
        )
        log = stack.enter_context(TemporaryFile())
        takes = [word for fault, _ in TAKES for word in ("--take", fault)]
        for arguments in (["run"], ["simulate", "--size", "256x192", "--speed", "3", *takes]):
            command = [sys.executable, "-m", "recorder", *arguments, "--config", str(config)]
            process = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            )
            stack.callback(process.terminate)
        saved = _await_saves(RecorderClient(port), simulator=process)
        if len(saved) < len(TAKES):
            log.seek(0)
            said = log.read().decode(errors="replace")
            raise EvaError(f"The recorder saved {len(saved)} of {len(TAKES)} takes:\n{said}")
    return saved


def _await_saves(recorder: RecorderClient, simulator: "subprocess.Popen[bytes]") -> list[int]:
    deadline = time.monotonic() + PATIENCE_SEC
    saved: list[int] = []
    while len(saved) < len(TAKES) and time.monotonic() < deadline and simulator.poll() in (None, 0):
        time.sleep(0.2)
        with suppress(NoRecorder):
            saved = sorted(
                take["episode_index"] for take in recorder.status()["takes"] if take["state"] == "saved"
            )
    return saved
