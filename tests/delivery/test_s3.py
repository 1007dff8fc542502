"""Deliveries to SeaweedFS."""

import json
import os
import re
import traceback

import pytest

from eva_pipeline import EvaError, upload_accepted
from eva_pipeline.delivery.destinations.s3 import client, store
from eva_pipeline.delivery.ledger import Ledger
from eva_pipeline.model.row import Decision
from tests.support.datasets import export, flip_byte, make_dataset, snapshot
from tests.support.decisions import review
from tests.support.processes import command, eventually, run, running
from tests.support.s3 import ACCESS_KEY, SECRET_KEY
from tests.support.sftp import Relay

NAME = "cups_lerobot_v21"
LARGE = "meta/calibration.bin"
LARGE_BYTES = 2 * store.PART_BYTES + 1


@pytest.fixture(autouse=True)
def single_requests(monkeypatch):
    monkeypatch.setattr(client, "REQUEST_ATTEMPTS", 1)


@pytest.fixture
def accepted(raw):
    """An export with a file of three parts."""
    (raw / LARGE).write_bytes(os.urandom(LARGE_BYTES))
    return export(raw, "v21").accepted


def deliver(raw, bucket, read_back=False, **changes):
    delivery = upload_accepted(raw, "v21", config=bucket.config(**changes), read_back=read_back)
    latest = bucket.latest(delivery.name)
    assert f"s3://{bucket.name}/{latest}" == f"{delivery.remote_path}/"
    assert bucket.snapshot(latest) == snapshot(raw.parent / "export/lerobot_v21/accepted")
    assert bucket.unfinished() == []
    return delivery


def test_each_delivery_has_its_prefix_and_only_new_content_is_sent(raw, accepted, bucket, monkeypatch):
    monkeypatch.setattr(store, "COPY_PART_BYTES", store.PART_BYTES)
    with Relay(bucket.port, []) as relay:
        first, old = deliver(raw, bucket, port=relay.port), bucket.latest(NAME)
        before, relay.bytes = bucket.snapshot(old), 0
        review(raw, 0, Decision.FAIL)
        export(raw, "v21")
        second = deliver(raw, bucket, port=relay.port)
    assert re.fullmatch(rf"robots/{NAME}/\d{{8}}T\d{{12}}Z/", old)
    assert bucket.client.head_object(Bucket=bucket.name, Key=old + LARGE)["ETag"].endswith('-3"')
    fresh = [file for file, sha256 in snapshot(accepted).items() if sha256 not in before.values()]
    assert (first.bytes_sent, second.bytes_sent) == (
        first.size_bytes,
        sum((accepted / file).stat().st_size for file in fresh),
    )
    assert relay.bytes < LARGE_BYTES / 20
    assert bucket.snapshot(old) == before


def test_an_object_that_was_replaced_or_deleted_is_sent_again(raw, bucket):
    accepted = export(raw, "v21").accepted
    deliver(raw, bucket)
    info, tasks = (bucket.latest(NAME) + file for file in ("meta/info.json", "meta/tasks.jsonl"))
    bucket.write(info, bucket.read(info)[::-1])
    bucket.client.delete_object(Bucket=bucket.name, Key=tasks)
    sizes = [(accepted / file).stat().st_size for file in ("meta/info.json", "meta/tasks.jsonl")]
    assert deliver(raw, bucket).bytes_sent == sum(sizes)
    assert deliver(raw, bucket, read_back=True).bytes_sent == 0


def test_a_connection_cut_within_a_part_is_made_again(raw, accepted, bucket, caplog):
    with Relay(bucket.port, [3_000_000] * 12) as relay:
        deliver(raw, bucket, port=relay.port, attempts=20)
    assert "Attempt 2 of 20" in caplog.text


@pytest.mark.parametrize("size_bytes", [1_000_000, LARGE_BYTES])
def test_a_byte_changed_on_the_way_is_never_published(raw, bucket, size_bytes):
    (raw / LARGE).write_bytes(b"x" * size_bytes)
    export(raw, "v21")
    with (
        Relay(bucket.port, [], alter=lambda block: block.replace(b"x" * 99, b"x" * 98 + b"y", 1)) as relay,
        pytest.raises(EvaError, match=r"(?s)write .*calibration.bin.*what had been sent was removed"),
    ):
        deliver(raw, bucket, port=relay.port, attempts=1)
    assert (bucket.objects(), bucket.unfinished()) == ([], [])


@pytest.mark.parametrize("cause", ["verdict of episode 2 changed", "changed during the upload"])
def test_a_failure_leaves_the_bucket_as_it_was(raw, accepted, bucket, cause):
    deliver(raw, bucket)
    before = bucket.snapshot()
    (raw / LARGE).write_bytes(os.urandom(LARGE_BYTES))
    export(raw, "v21")

    def meddle(stage, done, total):
        if "verdict" in cause and stage == "Sending files":
            review(raw, 2, Decision.FAIL)
        if "during" in cause and stage.startswith("Hashing") and done == total:
            flip_byte(accepted / LARGE)

    with pytest.raises(EvaError, match=cause):
        upload_accepted(raw, "v21", config=bucket.config(), progress=meddle)
    assert (bucket.snapshot(), bucket.unfinished(), Ledger(raw).unfinished()) == (before, [], [])


def test_the_next_upload_removes_a_killed_ones_parts_and_nobody_elses(raw, accepted, bucket):
    foreign = f"robots/{NAME}/20200101T000000000000Z/theirs"
    bucket.write(foreign, b"theirs")
    with Relay(bucket.port, [3_000_000] * 12, stall=True) as relay:
        with running(command("upload", raw, "--format", "v21", "--config", bucket.config(port=relay.port))):
            eventually(lambda: bucket.unfinished() and len(bucket.objects()) == len(snapshot(accepted)))
        assert f"robots/{NAME}/LATEST" not in bucket.objects()
        relay.budgets = iter([])
        bucket.client.create_multipart_upload(Bucket=bucket.name, Key=foreign)
        upload_accepted(raw, "v21", config=bucket.config(port=relay.port))
    assert bucket.unfinished() == [foreign]
    assert set(bucket.objects()) - set(bucket.objects(bucket.latest(NAME))) == {
        foreign,
        f"robots/{NAME}/LATEST",
    }


def test_someone_elses_latest_and_a_missing_bucket_are_refused(raw, bucket):
    export(raw, "v21")
    bucket.write(f"robots/{NAME}/LATEST", b"my notes")
    with pytest.raises(EvaError, match="LATEST is not ours"):
        deliver(raw, bucket)
    with pytest.raises(EvaError, match="NoSuchBucket"):
        upload_accepted(raw, "v21", config=bucket.config(bucket="missing"))
    assert bucket.objects() == [f"robots/{NAME}/LATEST"]


def test_the_command_delivers_any_name_and_no_secret_is_shown_or_recorded(bucket, tmp_path, monkeypatch):
    raw = make_dataset(tmp_path / "抓 杯+%20/raw", [{}], cameras=())
    export(raw, "v21")
    first = deliver(raw, bucket)
    done = run("upload", raw, "--format", "v21", "--json", "--config", bucket.config())
    answer = json.loads(done.stdout)
    assert (answer["destination"], answer["bytes_reused"]) == ("s3", first.size_bytes)
    assert answer["latest_path"] == f"s3://{bucket.name}/robots/抓 杯+%20_lerobot_v21/LATEST"
    said = [done.stdout, done.stderr, *(path.read_text() for path in Ledger(raw).folder.rglob("*.json"))]
    for key in (f"{ACCESS_KEY}WRONG", f"{ACCESS_KEY}\nWRONG", ""):
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
        with pytest.raises(EvaError) as failure:
            deliver(raw, bucket)
        said += traceback.format_exception(failure.value)
    assert "Set AWS_ACCESS_KEY_ID" in str(failure.value)
    assert [text for text in said if ACCESS_KEY in text or SECRET_KEY in text] == []


def test_every_write_has_an_md5_and_no_other_checksum(raw, accepted, bucket):
    heard = []

    def listen(block):
        heard.extend(re.findall(rb"(?s)PUT /.*?\r\n\r\n", block))
        return block

    with Relay(bucket.port, [], alter=listen) as relay:
        deliver(raw, bucket, port=relay.port)
    assert any(b"partNumber" in request for request in heard)
    assert all(b"Content-MD5" in request and b"checksum" not in request.lower() for request in heard)
