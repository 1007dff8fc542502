"""The operator's choice of dataset and prompt."""

import pytest

from eva_pipeline import EvaError


@pytest.mark.parametrize("chosen", [("cups", "叠杯子"), ("bowls", "typed by hand")])
def test_the_operators_choice_outlasts_the_recorder(bench, chosen):
    with bench.recording() as recorder:
        recorder.select(*chosen)
    with bench.recording() as recorder:
        bench.play(1)
        started = recorder.start()
    assert (started["dataset"], started["task"]) == chosen


def test_a_choice_that_the_settings_have_lost_is_named(bench):
    with bench.recording() as recorder:
        recorder.select("cups", "叠杯子")
        settings = recorder.settings.file
    settings.write_text(settings.read_text().replace("叠杯子", "pour"))
    with bench.recording() as recorder:
        assert "no longer have '叠杯子'" in recorder.status()["notice"]


def test_the_selection_is_refused_during_a_take_and_for_a_name_that_is_no_folder(bench):
    with bench.recording() as recorder:
        for dataset, cause in (("../up", "cannot name a dataset"), ("other", "no dataset 'other'")):
            with pytest.raises(EvaError, match=cause):
                recorder.select(dataset)
        bench.play(1)
        recorder.start()
        with pytest.raises(EvaError, match="during a take"):
            recorder.select("cups", "叠杯子")
        assert recorder.status()["selection"] == {"dataset": "cups", "task": "stack"}
