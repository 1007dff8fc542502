import pytest

from eva_pipeline.base import memory
from eva_pipeline.formats.registry import FORMATS, is_lerobot
from tests.support.datasets import CAMERAS, make_dataset
from tests.support.processes import RESERVED_PORTS

pytest_plugins = [
    "tests.support.browser",
    "tests.support.cluster",
    "tests.support.console",
    "tests.support.hub",
    "tests.support.robot",
    "tests.support.s3",
    "tests.support.sftp",
]

SLOW_FOLDERS = ("orchestration", "released")
OTHER_FORMATS = {name for name in FORMATS if not is_lerobot(name)}
ISSUE = [{"severity": "red", "code": "image_skew_exceeded", "detail": "late"}]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        needs_a_program = {"browser", "bucket", "cluster"}.intersection(item.fixturenames)
        if needs_a_program or item.path.parent.name in SLOW_FOLDERS or repeats_in_another_format(item):
            item.add_marker("slow")


def repeats_in_another_format(item):
    """Outside `tests/formats`, LeRobot's two formats stand for the others in `make test`."""
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    is_other = any(isinstance(value, str) and value in OTHER_FORMATS for value in values)
    return is_other and item.path.parent.name != "formats"


def pytest_collection_finish():
    """Every library is imported by now, and need not be searched for cycles all through the run."""
    memory.tune()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's settings, keys, agent or Dagster."""
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("EVA_CONFIG", "DAGSTER_HOME", "XDG_DATA_HOME", "SSH_AUTH_SOCK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """Only a power cut would show the difference. The commands that tests start still sync."""
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


@pytest.fixture(autouse=True)
def one_worker_by_default(monkeypatch):
    """Starting a pool takes longer than most tests. Those about it, and the commands, still get one."""
    monkeypatch.setattr("loky.cpu_count", lambda: 1)


@pytest.fixture(autouse=True)
def released_ports():
    with RESERVED_PORTS:
        yield


@pytest.fixture
def cameras():
    """Tests that are not about pictures ask for fewer."""
    return CAMERAS


@pytest.fixture
def raw(tmp_path, cameras):
    """Five episodes, of which 0, 2 and 4 are accepted."""
    episodes = [
        {"length": 6, "task": "stack", "quality": "green"},
        {"length": 4, "task": "pour", "quality": "red", "quality_issues": ISSUE},
        {"length": 7, "task": "叠杯子", "quality": "red", "qc_verdict": "pass", "qc_note": "fine"},
        {"length": 5, "task": "stack", "qc_verdict": "fail", "qc_note": "杯子掉了"},
        {"length": 3, "task": "stack"},
    ]
    return make_dataset(tmp_path / "data" / "cups" / "raw", episodes, cameras=cameras)
