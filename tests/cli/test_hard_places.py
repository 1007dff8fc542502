"""Odd names, little memory and read-only folders end in a result or in one clear line."""

import os
import resource
import shlex
import subprocess

import pytest

from tests.support.datasets import export, sources
from tests.support.processes import command, require, run

LATIN_1 = os.fsdecode(b"caf\xe9.txt")


@pytest.mark.parametrize("folder", [".", "meta", "data/chunk-000"])
def test_a_stray_file_with_a_latin_1_name_is_named_and_left_out(raw, tmp_path, folder):
    (raw / folder / LATIN_1).touch()
    assert "caf\\xe9.txt" in export(raw).record.warnings[0]
    assert "caf\\xe9.txt" in run("import", raw, tmp_path / "new", check=True).stderr


def test_verify_names_a_file_with_a_latin_1_name(raw):
    (export(raw).accepted / LATIN_1).touch()
    assert "caf\\xe9.txt: added since the export" in run("verify", raw, "--format", "v3").stderr


def test_a_dataset_whose_path_is_latin_1_is_refused(raw):
    result = run("export", raw.rename(raw.with_name(LATIN_1)), "--format", "v3")
    assert result.returncode == 1 and result.stderr.endswith("caf\\xe9.txt is not UTF-8. Rename it.\n")


@pytest.mark.parametrize(("name", "megabytes"), [("export", 300), ("inspect", 350), ("export", 1500)])
@pytest.mark.slow
def test_little_memory_is_one_line_or_enough(raw, name, megabytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * 10**6,) * 2)

    options = ["--format", "all"] if name == "export" else []
    result = run(name, raw, *options, "--workers", 2, preexec_fn=limit)
    if megabytes > 1000:
        assert result.returncode == 0, result.stderr
    else:
        [line] = result.stderr.splitlines()
        assert result.returncode == 1 and "memory" in line and "ulimit -v" in line


def test_a_read_only_parent_names_a_remedy_that_works(raw, tmp_path):
    def as_a_user(*arguments):
        """Permissions bind root only once it has given up the right to override them."""
        humble = [require("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        return subprocess.run([*humble, *command(*arguments)], capture_output=True, text=True)

    for folder in (raw, raw.parent):
        folder.chmod(0o555)
    refused = as_a_user("export", raw, "--format", "v3")
    assert refused.returncode == 1 and "export cannot be written: Permission denied" in refused.stderr
    subprocess.run(shlex.split(refused.stderr.rpartition("RAW: ")[2]), check=True)
    assert as_a_user("export", "cups", "--format", "v3").returncode == 0
    assert sources(tmp_path / "cups_export/lerobot_v3/accepted") == [0, 2, 4]
    refused = as_a_user("import", raw, raw.parent / "new")
    assert refused.returncode == 1 and "Give a RAW in a folder that you can write" in refused.stderr
