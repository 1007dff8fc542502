"""What `check` calls an error, `export` refuses."""

import subprocess
import sys

import numpy as np
import pytest

from eva_pipeline import EvaError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.checking import check_dataset
from tests.support.datasets import export, make_dataset, sources


def errors(root):
    return [(each.code.name, each.episodes) for each in check_dataset(root, Workers(1)) if each.is_error]


@pytest.mark.parametrize(
    ("episode", "code"),
    [
        ({"columns": {"action": ["up"] * 4}}, "WRONG_TYPE"),
        ({"columns": {"action": None}}, "MISSING_COLUMN"),
        ({"columns": {"observation.state": [[0.5] * 5] * 4}}, "WIDTH_MISMATCH"),
        ({"columns": {"observation.state": [[0.5] * 3] * 3 + [[0.5]]}}, "WIDTH_MISMATCH"),
        ({"video": {"size": (32, 48)}}, "WIDTH_MISMATCH"),
    ],
)
def test_an_error_is_refused_or_left_out_and_what_is_published_has_none(tmp_path, episode, code):
    raw = make_dataset(tmp_path / "raw", [{}, episode, {}])
    assert set(errors(raw)) == {(code, (1,))}
    with pytest.raises(EvaError, match="episode 1: "):
        export(raw)
    done = export(raw, skip_broken=True)
    assert sources(done.accepted) == [0, 2]
    assert errors(done.accepted) == errors(done.rejected) == []


def test_times_that_are_off_by_different_amounts_are_one_finding(tmp_path):
    episodes = [{"columns": {"timestamp": np.arange(4) / 30 + n / 100}} for n in range(5)]
    findings = check_dataset(make_dataset(tmp_path / "raw", episodes, cameras=()), Workers(1))
    [finding] = [each for each in findings if each.code.name == "OFF_GRID"]
    assert finding.episodes == (1, 2, 3, 4) and "0.04 s" in finding.detail


HANDLER = """
import ctypes, signal, sys
def handler():
    action = ctypes.create_string_buffer(512)
    ctypes.CDLL(None).sigaction(signal.SIGINT, None, action)
    return action.raw[:8], signal.getsignal(signal.SIGINT)
{setup}
before = handler()
{use}
assert "polars" in sys.modules
assert handler() == before
"""


@pytest.mark.parametrize(
    ("setup", "use"),
    [
        ("", "import eva_pipeline.model.schemas"),
        ("signal.signal(signal.SIGINT, signal.SIG_IGN)", "import eva_pipeline.model.schemas"),
        ("", "import eva_pipeline.curation.notebook"),
        ("", "from eva_pipeline.catalog.query import matching; matching([], 'true', None, list)"),
    ],
)
def test_polars_leaves_the_hosts_ctrl_c_alone(setup, use):
    assert subprocess.run([sys.executable, "-c", HANDLER.format(setup=setup, use=use)]).returncode == 0


def test_a_plain_dataset_is_exported_without_loading_pandera(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{}, {"qc_verdict": " Fail", "quality": "green"}])
    code = (
        "import sys, eva_pipeline as e; e.export_dataset(sys.argv[1], 'v3', workers=1); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, raw], capture_output=True, text=True, check=True)
    assert "pandera" not in done.stdout.split()
