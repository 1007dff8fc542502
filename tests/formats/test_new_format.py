import numpy as np
import pytest

from eva_pipeline import EvaError, open_export, verify_export
from eva_pipeline.base.tables import to_columns
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.checking import check_dataset
from eva_pipeline.formats.registry import FORMATS, FormatSpec
from tests.formats import toy
from tests.support.datasets import CAMERAS, export, label, read_json, state


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FORMATS, "toy", FormatSpec("tests.formats.toy", "toy", ("toy",)))


def test_one_file_and_one_line_export_and_verify(raw):
    accepted = export(raw, "toy", deep=True).accepted
    reader = open_export(accepted)
    np.testing.assert_array_equal(reader.column(1, "observation.state"), state(2, 7))
    assert label(reader.frame(1, CAMERAS[1], 3)) == (2, 1, 3)
    assert {"observation.state", "action"} <= read_json(accepted / "meta/stats.json").keys()
    assert verify_export(raw, "toy", workers=1).passed
    assert check_dataset(accepted, Workers(1)) == []


def test_a_writer_that_exchanges_two_columns_is_caught(raw, monkeypatch):
    def exchanged(table, without):
        columns = to_columns(table, without=without)
        return columns | {"observation.state": columns["action"], "action": columns["observation.state"]}

    monkeypatch.setattr(toy, "to_columns", exchanged)
    with pytest.raises(EvaError, match="action differs from the source's"):
        export(raw, "toy")
