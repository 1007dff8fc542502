"""Writes `reviewed.tar.xz` with beb0837's own code: python -m tests.released.make_reviewed

It stands for what users have on their disks. Never make it again to let a test pass.
"""

import json
import shutil
import subprocess
import tarfile
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.released.lab import REVIEWED, WRITTEN_AT, program
from tests.released.make import use_release, without_owner
from tests.support.sftp import async_ssh
from tests.support.tools import change_columns, make_v21
from tests.support.v3 import make_v3

DATASETS = ["monday", "tuesday", "week"]


def ask(*arguments):
    return subprocess.check_output([program("eva-pipeline"), *map(str, arguments)], cwd=WRITTEN_AT, text=True)


def main():
    with ExitStack() as stack:
        use_release(Path(stack.enter_context(TemporaryDirectory())), "beb0837")
        WRITTEN_AT.mkdir()
        stack.callback(shutil.rmtree, WRITTEN_AT)
        server = stack.enter_context(async_ssh(WRITTEN_AT / "server"))
        (WRITTEN_AT / "eva.toml").write_text(server.section(user="robot"))
        decide()
        ask("merge", "./week", "./monday", "./tuesday", "--validation", 0.5)
        for verdict in (["./monday", 4, "fail"], ["./tuesday", 4, "fail"]):
            ask("export", "./week", "--format", "v3")
            ask("upload", "./week", "--format", "v3")
            ask("qc", *verdict, "--reviewer", "ana")
        ask("export", "./tuesday", "--format", "v3")
        answers = {name: json.loads(ask("episodes", f"./{name}", "--json"))["episodes"] for name in DATASETS}
        answers["status"] = json.loads(ask("status", "./week", "--json"))["datasets"][0]
        (WRITTEN_AT / "answers.json").write_text(json.dumps(answers))
        (WRITTEN_AT / "monday.csv").write_text(ask("episodes", "./monday", "--csv"))
        with tarfile.open(REVIEWED, "w:xz") as archive:
            for name in (*DATASETS, "tuesday_export", "answers.json", "monday.csv"):
                archive.add(WRITTEN_AT / name, name, filter=without_cache)


def decide():
    """Monday is v2.1. Tuesday is v3.0, and loses its first take after the review."""
    make_v21(WRITTEN_AT / "monday/raw", range(6), {1: {"qc_verdict": "pass"}, 5: {"quality": "red"}})
    tuesday = make_v3(WRITTEN_AT / "tuesday", range(10, 17))
    for name in ("./monday", "./tuesday"):
        ask("qc", name, 0, "fail", "--reviewer", "ana")
        ask("qc", name, 1, "fail", "--note", "杯子掉了", "--reviewer", "ben")
        ask("edit", name, 2, "--trim", "1:5", "--reviewer", "ana")
        ask("edit", name, 2, "--trim", "2:5", "--task", "pour", "--reviewer", "ben")
        ask("edit", name, 3, "--split", "val", "--reviewer", "ana")
    ask("qc", "./monday", 0, "clear", "--reviewer", "ana")
    spoil_the_last_take(tuesday)
    ask("inspect", "./tuesday", "--apply")
    ask("qc", "./tuesday", "2-5", "pass", "--reviewer", "ana")
    spoil_the_last_take(make_v3(tuesday, range(11, 17)))


def spoil_the_last_take(root):
    def spoil(actions):
        actions[-1] = float("nan")
        return actions

    change_columns(root, action=spoil)


def without_cache(member):
    return None if ".cache" in member.name else without_owner(member)


if __name__ == "__main__":
    main()
