"""The uploads to S3 and the Hub."""

from eva_pipeline.orchestration import names
from eva_pipeline.orchestration.graph import load_definitions
from tests.orchestration.results import materialized, shown
from tests.support.datasets import export
from tests.support.hub import TOKEN
from tests.support.s3 import ACCESS_KEY, SECRET_KEY

AUTOMATIC = "quiet_sec = 0\nauto_upload = true"
HUB = '[collection.storage.hub]\nrepo_id = "lab/{dataset}"\n'


def uploads(definitions):
    keys = (spec.key.to_user_string() for spec in definitions.resolve_all_asset_specs())
    return {key for key in keys if key.startswith(("s3_upload", "hub_upload"))}


def test_a_destination_has_assets_where_it_has_settings_or_had_when_up_started(deployment, monkeypatch):
    assert uploads(deployment.definitions) == set()
    deployment.configure(more=HUB)
    for name, value in deployment.defined.as_environment().items():
        monkeypatch.setenv(name, value)
    deployment.configure()
    assert uploads(load_definitions()) == {"hub_upload/v21", "hub_upload/v3"}


def test_a_destination_that_was_added_since_loading_is_asked_for_after_a_reload(raw, deployment, hub):
    export(raw)
    deployment.configure(AUTOMATIC)
    deployment.config.write_text(deployment.config.read_text() + hub.section())
    assert (
        "[collection.storage.hub] until Dagster's definitions are reloaded" in deployment.tick().skip_message
    )
    deployment.configure(AUTOMATIC, hub.section())
    [request] = deployment.tick().run_requests
    assert request.asset_selection == [names.upload_key("lerobot_v3", "hub")]


def test_auto_upload_reaches_all_three_once_and_dagster_learns_no_secret(
    raw, deployment, server, bucket, hub
):
    deployment.configure(AUTOMATIC, server.section() + bucket.section() + hub.section())
    result = deployment.serve(*deployment.tick().run_requests)
    assert materialized(result) >= {"sftp_upload/v3", "s3_upload/v3", "hub_upload/v3"}
    assert "cups_lerobot_v3" in server.names()
    assert "meta/info.json" in hub.repositories["lab/cups_lerobot_v3"].files("v3.0")
    about = shown(result, names.upload_key("lerobot_v3", "s3"))
    assert about["latest"] == f"s3://{bucket.name}/robots/cups_lerobot_v3/LATEST"
    assert about["bytes_sent"] + about["bytes_reused"] == about["bytes"]
    [night] = deployment.night()
    assert night.asset_selection == [names.verified_key("lerobot_v3")]
    instance = deployment.instance
    kept = repr([instance.get_runs(), instance.all_logs(result.run_id), deployment.cursor])
    assert bucket.name in kept and not any(secret in kept for secret in (ACCESS_KEY, SECRET_KEY, TOKEN))
