"""Runs a script in the environment of a program that reads our exports."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BEFORE = "import json, sys\nfrom pathlib import Path\narguments = json.loads(sys.argv[1])\n"
AFTER = "\nprint()\nprint(json.dumps(result))"


def in_lerobot(version, script, *arguments):
    """`v21` is lerobot 0.3.3 and `v3` is 0.6.1. The script gets `arguments`, and sets `result`."""
    return in_environment(f"LEROBOT_{version.upper()}", script, *arguments)


def in_environment(variable, script, *arguments):
    python = ROOT / os.environ[variable]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path.home()), "OMP_NUM_THREADS": "1"}
    command = [python, "-c", BEFORE + script + AFTER, json.dumps(arguments, default=str)]
    ended = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return json.loads(ended.stdout.splitlines()[-1])
