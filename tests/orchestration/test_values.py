"""What the assets hand to one another, and to a user's own."""

import re
import threading
from pathlib import Path

import dagster as dg
import pytest

from eva_pipeline.curation import planning
from eva_pipeline.export import exporting
from eva_pipeline.model.locks import run_lock
from eva_pipeline.model.row import Decision
from eva_pipeline.orchestration import io_managers, names, source_assets
from tests.orchestration.results import errors, materialized, shown
from tests.support.datasets import export, make_dataset, sources
from tests.support.decisions import review
from tests.support.processes import eventually

V3 = names.selection(export=["lerobot_v3"])
EXPORT = names.export_key("lerobot_v3")


def versions(result):
    made = (event.materialization for event in result.get_asset_materialization_events())
    return {each.asset_key: each.tags["dagster/data_version"] for each in made}


def test_one_plan_is_made_and_every_export_takes_it(raw, deployment, monkeypatch):
    def make_plan(*arguments):
        plans.append(planning.make_plan(*arguments))
        return plans[-1]

    plans = []
    for module in (source_assets, exporting):
        monkeypatch.setattr(module, "make_plan", make_plan)
    for key in (names.VALIDATED, names.SPLIT):
        assert "snapshot" not in shown(deployment.run(assets=[key]), key)
    result = deployment.run(assets=[EXPORT, names.export_key("mcap")], compression="none")
    assert shown(result, EXPORT)["plan"] == "As quality_split shows."
    assert len(plans) == 1 and sources(raw.parent / "export/mcap/accepted") == [0, 2, 4]


def test_a_step_that_runs_alone_says_when_the_disk_has_overtaken_its_input(raw, deployment):
    assert "quality_split has no plan stored" in shown(deployment.run(assets=[EXPORT]), EXPORT)["plan"]
    deployment.run(assets=[names.VALIDATED, names.SPLIT])
    review(raw, 0, Decision.FAIL)
    assert shown(deployment.run(assets=[EXPORT]), EXPORT)["plan"] == (
        "Made anew, because the dataset has changed since quality_split ran. "
        "Episode 0: rejected here, but accepted in quality_split."
    )
    assert sources(raw.parent / "export/lerobot_v3/accepted") == [2, 4]
    split = shown(deployment.run(assets=[names.SPLIT]), names.SPLIT)
    assert split["snapshot"].startswith("Taken anew") and split["accepted_episodes"] == 2


def test_a_plan_that_another_installation_stored_is_not_loaded(raw, deployment, monkeypatch):
    deployment.run(assets=[names.VALIDATED, names.SPLIT])
    monkeypatch.setattr(io_managers, "_code_stamp", lambda: b"upgraded")
    assert "no plan stored" in shown(deployment.run(assets=[EXPORT]), EXPORT)["plan"]


def test_data_versions_follow_the_content_and_not_the_run(raw, deployment):
    first = versions(deployment.run(assets=V3))
    for file in raw.rglob("*.*"):
        file.touch()
    assert len(first) == 4 and versions(deployment.run(assets=V3)) == first
    review(raw, 0, Decision.FAIL)
    second = versions(deployment.run(assets=V3))
    assert all(second[key] != first[key] for key in first)


@pytest.fixture
def manuals_example(deployment, monkeypatch):
    monkeypatch.setattr("eva_pipeline.definitions.defs", deployment.definitions)
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text("utf-8")
    [example], module = re.findall(r"(?s)```python\n(.*?)```", manual), {}
    exec(example, module)
    return module


def test_a_users_asset_gets_the_export_unless_it_has_become_wrong(raw, deployment, manuals_example):
    def train():
        job = manuals_example["defs"].resolve_implicit_global_asset_job_def()
        return job.execute_in_process(
            instance=deployment.instance,
            partition_key="cups",
            asset_selection=[dg.AssetKey("train")],
            raise_on_error=False,
        )

    deployment.instance.add_dynamic_partitions(names.PARTITIONS, ["cups"])
    assert "Materialize v3_export" in errors(train())
    export(raw)
    assert train().output_for_node("train") == 3
    review(raw, 0, Decision.FAIL)
    assert "the verdict of episode 0 changed" in errors(train())
    assert not manuals_example["defs"].resolve_job_def(names.JOB).graph.has_node_named("train")


def test_an_asset_without_partitions_gets_every_datasets_export(raw, deployment, tmp_path):
    @dg.asset
    def everything(v3_export):
        received.update(v3_export)

    received, bowls = {}, make_dataset(tmp_path / "data/bowls/raw", [{}], cameras=())
    exports = {"cups": export(raw), "bowls": export(bowls)}
    deployment.instance.add_dynamic_partitions(names.PARTITIONS, list(exports))
    merged = dg.Definitions.merge(deployment.definitions, dg.Definitions([everything]))
    job = merged.resolve_implicit_global_asset_job_def()
    job.execute_in_process(instance=deployment.instance, asset_selection=[everything.key])
    assert received == exports


def test_a_run_waits_for_another_that_no_queue_knows_of(raw, deployment, monkeypatch):
    said = []
    monkeypatch.setattr(dg.DagsterLogManager, "info", lambda _, message: said.append(message))
    results, pair = [], raw.parent / "export/lerobot_v3"
    second = threading.Thread(target=lambda: results.append(deployment.run(assets=V3)))
    with run_lock(raw).held():
        second.start()
        eventually(lambda: "Waiting for another run on cups." in said)
        review(raw, 0, Decision.FAIL)
        assert not pair.exists()
    second.join()
    assert len(materialized(*results)) == 4 and sources(pair / "accepted") == [2, 4]
