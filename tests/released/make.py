"""Writes `cups.tar.xz` and `answers.json` with the released commit's own code: python -m tests.released.make

They stand for what users have on their disks. Never make them again to let a test pass.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.released.lab import ANSWERS, DATASET, LENGTHS, WRITTEN_AT, Lab, pipeline_answers, recorder_answers
from tests.support.processes import eventually
from tests.support.sftp import async_ssh

RELEASE = "1f6256d"
VERDICTS = [
    [0, "fail", "--note", "too slow"],
    [0, "clear", "--note", ""],
    [1, "pass", "--note", "short, but whole"],
    [2, "fail", "--note", "杯子掉了"],
]


def main():
    with ExitStack() as stack:
        code = Path(stack.enter_context(TemporaryDirectory()))
        use_release(code, RELEASE)
        WRITTEN_AT.mkdir()
        stack.callback(shutil.rmtree, WRITTEN_AT)
        lab = Lab(WRITTEN_AT)
        lab.deliver_to(stack.enter_context(async_ssh(WRITTEN_AT / "server")))
        record(lab)
        for verdict in VERDICTS:
            lab.ask("eva-pipeline", "qc", "cups", *verdict)
        answers = {
            "export": lab.ask("eva-pipeline", "export", "cups", "--format", "all"),
            "upload": lab.ask("eva-pipeline", "upload", "cups", "--format", "v3"),
        }
        with tarfile.open(DATASET, "w:xz") as archive:
            archive.add(lab.dataset, "cups", filter=without_owner)
        answers |= pipeline_answers(lab)
        with lab.recorder(), lab.robot() as send:
            answers |= recorder_answers(lab, send)
        ANSWERS.write_text(json.dumps(answers, indent=1) + "\n")


def use_release(code, commit):
    """Make every command that is started from here on run the release."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", code], input=archive, check=True)
    os.environ |= {"PYTHONPATH": str(code), "HOME": str(code), "SSH_AUTH_SOCK": ""}
    where = "import eva_pipeline; print(eva_pipeline.__file__)"
    assert subprocess.check_output([sys.executable, "-P", "-c", where], text=True).startswith(str(code))


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def record(lab):
    """Four takes are saved, and the recorder is killed during the fifth."""
    with lab.recorder(), lab.robot() as send:
        for take in range(4):
            lab.record(send, take)
            lab.fetch("/stop", {})
            eventually(lambda: lab.status()["queued"] == 0)
        lab.record(send, 4)
        eventually(lambda: lab.status()["recording"]["frames"] == LENGTHS[4])


if __name__ == "__main__":
    main()
