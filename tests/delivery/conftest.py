import pytest

from eva_pipeline.delivery import upload
from tests.support.datasets import CAMERAS, make_dataset


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(upload, "FIRST_PAUSE_SEC", 0.01)


@pytest.fixture
def tables(tmp_path):
    """Like `raw`, with episodes 0, 2 and 4 accepted, but with no videos, which take most of a test's time."""
    episodes = [{}, {"quality": "red"}, {}, {"quality": "red"}, {}]
    return make_dataset(tmp_path / "data/cups/raw", episodes, cameras=())


@pytest.fixture
def cameras():
    return CAMERAS[:1]
