"""Runs the command line in this process, which is many times quicker than starting one."""

import json
from subprocess import CompletedProcess
from unittest.mock import patch

from typer.main import get_command
from typer.testing import CliRunner

from eva_pipeline import EvaError
from eva_pipeline.cli.app import app

COMMAND = get_command(app)


def cli(*arguments):
    try:
        # The runner would build all commands again for each call.
        with patch("typer.testing._get_command", return_value=COMMAND):
            ended = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    except EvaError as error:
        return CompletedProcess(arguments, 1, "", str(error))
    return CompletedProcess(arguments, ended.exit_code, ended.stdout_bytes.decode(), ended.stderr)


def done(*arguments):
    """What a command that must succeed prints."""
    ended = cli(*arguments)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def answer(*arguments):
    return json.loads(done(*arguments, "--json"))


def refusal(*arguments):
    """What a command that must fail says."""
    ended = cli(*arguments)
    assert ended.returncode != 0, ended.stdout
    return ended.stderr
