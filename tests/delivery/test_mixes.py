"""A mix is delivered like any dataset, though its episodes' numbers shift as its sources grow."""

import json

from eva_pipeline import merge_datasets, set_verdict, upload_accepted
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.delivery.status import delivery_statuses
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.split import SplitRule
from tests.support.datasets import export, make_dataset, snapshot
from tests.support.processes import run


def test_a_delivered_episode_is_known_after_an_earlier_source_has_grown(tmp_path, server):
    monday, tuesday = (make_dataset(tmp_path / day / "raw", [{}] * 2, cameras=()) for day in ("mon", "tue"))
    mix = merge_datasets(tmp_path / "week", [monday, tuesday])
    accepted = export(mix).accepted
    delivery = upload_accepted(mix, "v3", config=server.config())
    assert snapshot(server.remote_dir / "week_lerobot_v3.latest") == snapshot(accepted)
    assert delivery.source_episode_origins == [("mon", 0), ("mon", 1), ("tue", 0), ("tue", 1)]
    make_dataset(monday, [{}, {}, {"qc_verdict": "fail"}], cameras=())
    assert [each.summary for each in delivery_statuses(read_raw(mix), SplitRule(ExportOptions()))] == [
        "latest"
    ]
    set_verdict(tuesday, "1", "fail")
    [dataset] = json.loads(run("status", mix, "--json").stdout)["datasets"]
    assert [(each["rejected_since"], each["standing"]) for each in dataset["deliveries"]] == [
        ([4], "latest, but it holds episode 1 of tue, since rejected")
    ]
