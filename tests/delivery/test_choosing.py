"""Which destination an upload goes to, and their settings."""

import sys

import pytest

from eva_pipeline import EvaError, upload_accepted
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.delivery.registry import choose, configured
from eva_pipeline.delivery.status import delivery_statuses
from eva_pipeline.delivery.upload import why_not_automatic
from eva_pipeline.export.pair import Pair
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.split import SplitRule
from eva_pipeline.settings import load_settings
from tests.support.datasets import export
from tests.support.processes import run

SFTP = '[collection.storage.sftp]\nhost = "127.0.0.1"\nremote_dir = "/data"\n'
S3 = '[collection.storage.s3]\nbucket = "robots"\n'
HUB = '[collection.storage.hub]\nrepo_id = "lab/{dataset}"\n'


def settings_of(tmp_path, text):
    (tmp_path / "eva.toml").write_text(text)
    return load_settings()


def test_the_default_is_sftp_or_the_only_one(tmp_path):
    assert [choose(settings_of(tmp_path, text)) for text in (HUB + S3 + SFTP, S3, HUB)] == [
        "sftp",
        "s3",
        "hub",
    ]
    settings = settings_of(tmp_path, S3 + HUB)
    assert (choose(settings, " Hub"), configured(settings, "hdf5")) == ("hub", ["s3"])
    for to, cause in (
        (None, "Choose one with --to"),
        ("sftp", "no SFTP settings"),
        ("ftp", "not a destination"),
    ):
        with pytest.raises(EvaError, match=cause):
            choose(settings, to)
    assert run("upload", "cups", "--format", "v3", "--to", "ftp").returncode == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (S3 + 'secret_access_key = "hunter2"', "no key 'secret_access_key'"),
        (S3 + 'endpoint_url = "https://me:hunter2@127.0.0.1"', "no user, password or query"),
        (S3 + 'prefix = "a/../b"', "path within the bucket"),
        (S3.replace("robots", "s3://robots"), "only the bucket's name"),
        (HUB + 'token = "hunter2"', "no key 'token'"),
        (HUB + 'private = "no"', "boolean"),
        (HUB.replace("lab/", ""), "owner/name"),
        (HUB.replace("dataset", "dataset.__class__"), "may only use"),
    ],
)
def test_a_bad_setting_is_refused_without_its_value(tmp_path, text, cause):
    with pytest.raises(EvaError, match=cause) as failure:
        settings_of(tmp_path, text)
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(("to", "library"), [("s3", "boto3"), ("hub", "huggingface_hub")])
def test_an_absent_extra_is_one_message(tables, tmp_path, monkeypatch, to, library):
    settings_of(tmp_path, S3 + HUB)
    for name in list(sys.modules):
        if name.startswith(f"eva_pipeline.delivery.destinations.{to}"):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(EvaError, match=rf"pip install '\.\[{to}\]' in the checkout"):
        upload_accepted(tables, "v3", to=to)


def test_each_destination_has_its_own_latest(tables, tmp_path, server, bucket, hub):
    settings = settings_of(tmp_path, server.section() + bucket.section() + hub.section())
    pair = Pair(tables, "lerobot_v3")
    export(tables)
    for to in configured(settings):
        assert why_not_automatic(pair, settings, to) is None
        upload_accepted(tables, "v3", to=to)
        assert "delivered before" in why_not_automatic(pair, settings, to)
    assert [
        (each.delivery.destination, each.summary)
        for each in delivery_statuses(read_raw(tables), SplitRule(ExportOptions()))
    ] == [
        ("sftp", "latest"),
        ("s3", "latest"),
        ("hub", "latest"),
    ]
