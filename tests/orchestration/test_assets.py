import runpy
from dataclasses import fields

import dagster as dg
import pytest

from eva_pipeline.formats import hdf5
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model.options import ExportRequest
from eva_pipeline.model.row import Decision
from eva_pipeline.orchestration import lanes, names
from eva_pipeline.orchestration.options import SWITCHES, Options
from tests.orchestration.results import errors, failed_checks, materialized
from tests.support.datasets import export, flip_byte, make_dataset, snapshot, sources, video_of
from tests.support.decisions import review

LANES = ("v21", "v3", "hdf5", "mcap")


def test_the_definitions_load_with_every_asset_described(tmp_path, server):
    (tmp_path / "eva.toml").write_text(server.section())
    defs = runpy.run_module("eva_pipeline.definitions")["defs"]
    dg.Definitions.validate_loadable(defs)
    described = {spec.key.to_user_string() for spec in defs.resolve_all_asset_specs() if spec.description}
    released = {
        key.format(lane) for lane in LANES for key in ("{}_export", "verified_export/{}", "sftp_upload/{}")
    }
    assert described >= {"validated_raw", "quality_split", *released}
    specs = defs.resolve_all_asset_specs()
    assert len(described) == len(specs)
    # The graph labels an asset by the last part of its key.
    assert len({(spec.group_name, spec.key.path[-1]) for spec in specs}) == len(specs)
    assert len({(*spec.kinds, spec.key.path[-1]) for spec in specs}) == len(specs)


def test_materialize_all_without_sftp_ends_green_and_says_which_formats_it_skipped(raw, deployment):
    result = deployment.run()
    assert result.success and not failed_checks(result)
    assert len(materialized(result)) == 10
    assert {check.partition for check in result.get_asset_check_evaluations()} == {"cups"}
    observations = [
        event.event_specific_data.asset_observation for event in result.get_asset_observation_events()
    ]
    reasons = [each.metadata["skipped"].value for each in observations]
    assert {each.split()[0] for each in reasons} == FORMATS.keys() - set(lanes.ALL)
    shown = result.asset_materializations_for_node("quality_split")[0].metadata
    assert (shown["accepted_episodes"].value, shown["rejected_frames"].value) == (3, 9)
    assert shown["manual_overrides"].records[0].data == {"episode": 2, "now": "accepted", "note": "fine"}
    assert [tuple(each.data.values()) for each in shown["rejected"].records] == [
        (1, "image_skew_exceeded", ""),
        (3, "failed in review", "杯子掉了"),
    ]
    assert sources(raw.parent / "export/mcap/accepted") == [0, 2, 4]
    evaluated = {
        (check.asset_key.path[-1], check.check_name) for check in result.get_asset_check_evaluations()
    }
    assert ("v3", "packets") in evaluated and ("hdf5", "packets") not in evaluated


def test_a_format_outside_all_is_exported_only_once_it_is_asked_for(raw, deployment, monkeypatch):
    monkeypatch.setattr(lanes, "ALL", ())
    every = [names.VALIDATED, names.SPLIT, *map(names.export_key, FORMATS)]
    assert "mcap_export" in materialized(deployment.run(assets=[names.export_key("mcap")]))
    result = deployment.run(assets=every)
    assert result.success
    assert materialized(result) == {"validated_raw", "quality_split", "v3_export", "mcap_export"}


def test_every_option_of_an_export_is_a_run_option():
    assert (
        {each.name for each in fields(ExportRequest)}
        == {*SWITCHES, "compression", "state", "action", "skip_episodes", "columns"}
        <= Options.model_fields.keys()
    )


def test_a_failed_check_publishes_nothing_and_blocks_no_other_format(raw, deployment, monkeypatch):
    before = snapshot(export(raw, "hdf5").path)
    review(raw, 0, Decision.FAIL)
    monkeypatch.setattr(hdf5, "to_columns", lambda table, without: {})
    result = deployment.run()
    assert list(failed_checks(result)) == [("hdf5_export", "verified_before_publication")]
    assert snapshot(raw.parent / "export/hdf5") == before
    assert {key for key in materialized(result) if key.startswith("verified")} == {
        f"verified_export/{lane}" for lane in LANES if lane != "hdf5"
    }


def test_a_failed_schema_check_names_the_episode_the_file_and_the_cause(raw, deployment):
    video_of(raw, 2).unlink()
    result = deployment.run()
    [fault] = failed_checks(result)["validated_raw", "videos"].metadata["faults"].records
    assert fault.data["fault"] == f"episode 2: {video_of(raw, 2).relative_to(raw)}: the file is missing"
    assert not materialized(result)
    assert "run option options.skip_broken" in errors(result) and "--skip-broken" not in errors(result)
    assert deployment.run(assets=names.selection(export=["mcap"]), skip_broken=True).success


def test_verified_export_alone_finds_a_rotten_file(raw, deployment):
    flip_byte(video_of(export(raw, "v21").accepted, 0))
    result = deployment.run(assets=names.selection(verify=["lerobot_v21"]))
    assert not result.success and not materialized(result)
    assert failed_checks(result)["verified_export/v21", "checksums"].partition == "cups"


def test_the_upload_alone_is_behind_the_gate(raw, deployment, server):
    deployment.configure(more=server.section())
    alone = names.selection(upload=[("lerobot_v3", "sftp")])
    refusal = errors(deployment.run(assets=alone))
    assert "no completed lerobot_v3 export" in refusal and "Materialize v3_export." in refusal
    export(raw)
    assert materialized(deployment.run(assets=alone)) == {"sftp_upload/v3"}
    review(raw, 0, Decision.FAIL)
    assert "verdict of episode 0 changed" in errors(deployment.run(assets=alone))
    assert server.names() == ["cups_lerobot_v3"]


@pytest.mark.parametrize("key", ["../data/cups", ".", "cups/raw"])
def test_a_partition_key_is_never_a_path(raw, deployment, key):
    assert "cannot name a dataset" in errors(deployment.run(key))


def test_the_cluster_resource_moves_the_work_to_dask(raw, deployment, cluster, monkeypatch):
    monkeypatch.setattr(hdf5, "_write_images", None)  # So this process cannot convert an episode.
    result = deployment.run(scheduler=cluster[0])
    assert result.success and not failed_checks(result)
    assert sources(raw.parent / "export/hdf5/accepted") == [0, 2, 4]


def test_text_where_numbers_are_declared_fails_frame_tables(deployment, tmp_path):
    make_dataset(tmp_path / "data/cups/raw", [{}, {"columns": {"action": ["up"] * 4}}])
    result = deployment.run()
    passed = {check.check_name: check.passed for check in result.get_asset_check_evaluations()}
    assert not result.success and (passed["frame_tables"], passed["videos"]) == (False, True)
