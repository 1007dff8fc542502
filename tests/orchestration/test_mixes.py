"""A mix is a partition that follows its sources."""

import pytest

from eva_pipeline import edit_episodes, merge_datasets, open_export
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.model.row import Decision
from eva_pipeline.orchestration import names
from tests.orchestration.results import errors, shown
from tests.support.datasets import make_dataset
from tests.support.decisions import review


@pytest.fixture
def elsewhere(tmp_path):
    """The sources of the mix `both`. They are outside `log_dir`, and so have no runs of their own."""
    sources = [make_dataset(tmp_path / name / "raw", [{"length": 6}] * 2) for name in ("cups", "bowls")]
    merge_datasets(tmp_path / "data/both", sources)
    return sources


@pytest.mark.slow
def test_the_sensor_exports_a_mix_again_after_any_change_to_a_source(elsewhere, deployment, tmp_path):
    def exported_after_a_tick():
        [request] = deployment.tick().run_requests
        results.append(deployment.serve(request))
        assert request.partition_key == "both" and results[-1].success
        rows = open_export(tmp_path / "data/both/export/lerobot_v3/accepted").episodes
        return [(row["source_dataset"], row["source_episode_index"], row["length"]) for row in rows]

    (cups, bowls), results = elsewhere, []
    assert len(exported_after_a_tick()) == 4
    review(bowls, 0, Decision.FAIL, "spilt")
    assert exported_after_a_tick() == [("cups", 0, 6), ("cups", 1, 6), ("bowls", 1, 6)]
    [rejected] = shown(results[-1], names.SPLIT)["rejected"].records
    assert rejected.data == {"episode": "2 (0 of bowls)", "reason": "failed in review", "note": "spilt"}
    edit_episodes(cups, [1], trim="0:4")
    assert exported_after_a_tick() == [("cups", 0, 6), ("cups", 1, 4), ("bowls", 1, 6)]
    cups.rename(cups.with_name("away"))
    assert "cannot be found" in errors(deployment.serve(*deployment.tick().run_requests))
    make_dataset(cups, [{"length": 6}] * 3)
    assert exported_after_a_tick() == [("cups", 0, 6), ("cups", 1, 4), ("cups", 2, 6), ("bowls", 1, 6)]
    assert not deployment.tick().run_requests


def test_a_take_in_progress_in_a_source_holds_the_mix_back(elsewhere, deployment, monkeypatch):
    monkeypatch.setattr("eva_pipeline.orchestration.sensors.RECORDER_PULSE_SEC", 3600)
    (elsewhere[1].parent / "takes/now").mkdir(parents=True)
    (elsewhere[1].parent / "takes/now/journal.msgpack").touch()
    assert "both has changed, and is still being recorded" in deployment.tick().skip_message


def test_a_mix_flags_its_sources_wherever_they_lie(deployment, tmp_path):
    episodes = [{"length": 4, "columns": {"action": [[0.0, 1.0, float("nan")]] + [[0.0] * 3] * 3}}]
    sources = [make_dataset(tmp_path / name / "raw", episodes, cameras=()) for name in ("data/cups", "bowls")]
    merge_datasets(tmp_path / "data/both", sources)
    deployment.run("both", [names.VALIDATED])
    assert [read_raw(source).rows[0].quality for source in sources] == ["red", "red"]
