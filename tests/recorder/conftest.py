import pytest
import zmq

from tests.support.robot import Bench


@pytest.fixture
def bench(tmp_path):
    context = zmq.Context()
    yield Bench(tmp_path, context)
    context.destroy(linger=0)
