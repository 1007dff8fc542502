import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import asyncssh
import pytest

from eva_pipeline import EvaError, upload_accepted
from eva_pipeline.delivery import upload
from eva_pipeline.delivery.ledger import Ledger
from eva_pipeline.model.row import Decision
from eva_pipeline.settings import load_settings
from tests.support.datasets import export, make_dataset, read_rows, snapshot, sources, write_rows
from tests.support.decisions import review
from tests.support.processes import eventually
from tests.support.sftp import Relay, async_ssh, openssh

NAME = "cups_lerobot_v3"
LARGE = 3_000_000


@pytest.fixture
def raw(tables):
    return tables


@pytest.fixture
def accepted(raw):
    """An export with one large file."""
    (raw / "meta/calibration.bin").write_bytes(os.urandom(LARGE))
    return export(raw).accepted


def fails_and_harms_nothing(raw, server, cause, read_back=False, **changes):
    (server.remote_dir / NAME).mkdir(parents=True)
    (server.remote_dir / NAME / "earlier").write_text("an earlier delivery")
    before = snapshot(server.remote_dir / NAME)
    with pytest.raises(EvaError, match=cause):
        upload_accepted(raw, "v3", config=server.config(**changes), read_back=read_back)
    assert snapshot(server.remote_dir / NAME) == before
    assert [name for name in server.names() if not name.startswith(".")] == [NAME]
    assert Ledger(raw).delivered() == []


def test_the_accepted_subset_arrives_whole_and_is_recorded(tmp_path, any_server):
    raw, seen = make_dataset(tmp_path / "抓取 杯子/raw", [{}, {"quality": "red"}, {}]), {}
    done = export(raw, "v21")
    delivery = upload_accepted(
        raw,
        "v21",
        config=any_server.config(),
        read_back=True,
        progress=lambda stage, *at: seen.update({stage: at}),
    )
    assert any_server.names() == [delivery.target] == ["抓取 杯子_lerobot_v21"]
    assert snapshot(any_server.remote_dir / delivery.target) == snapshot(done.accepted)
    assert (seen["Sending files"], seen["Sending bytes"]) == (
        (delivery.files,) * 2,
        (delivery.size_bytes,) * 2,
    )
    export(raw, "v21")
    [recorded] = Ledger(raw).delivered()
    assert (recorded.source_episode_indices, recorded.manifest_sha256) == (
        [0, 2],
        snapshot(done.accepted)["meta/SHA256SUMS"],
    )


def test_an_existing_target_even_an_empty_one_is_never_touched(raw, accepted, any_server):
    (any_server.remote_dir / "cups").mkdir(parents=True)
    delivery = upload_accepted(raw, "v3", config=any_server.config(remote_name="{dataset}"))
    assert re.fullmatch(r"cups\.copy_\d{8}T\d{12}Z", delivery.target)
    assert list((any_server.remote_dir / "cups").iterdir()) == []


def test_the_longest_name_of_a_dataset_is_delivered_twice(tmp_path):
    raw = make_dataset(tmp_path / ("杯" * 60) / "raw", [{}], cameras=())
    export(raw, "v21")
    with openssh(tmp_path / "server") as server:
        first, second = (upload_accepted(raw, "v21", config=server.config()) for _ in range(2))
    assert server.names() == [first.target, second.target]
    assert first.target == "杯" * 60 + "_lerobot_v21"


def test_a_name_too_long_for_the_server_is_refused_with_its_remedy(raw, accepted, server):
    with pytest.raises(EvaError, match=r"at most 213 bytes. Set another remote_name"):
        upload_accepted(raw, "v3", config=server.config(remote_name="x" * 210 + "{dataset}"))
    assert upload_accepted(raw, "v3", config=server.config(remote_name="x" * 209 + "{dataset}")).delivered_at


def test_of_two_datasets_racing_for_one_name_only_the_first_gets_the_pointer(tmp_path, any_server):
    raws = [make_dataset(tmp_path / lab / "cups/raw", [{"length": n}]) for n, lab in enumerate("ab", 3)]
    subsets, config, together = (
        [export(raw).accepted for raw in raws],
        any_server.config(),
        threading.Barrier(2),
    )

    def send(raw):
        return upload_accepted(
            raw,
            "v3",
            config=config,
            progress=lambda stage, done, total: (
                stage == "Sending files" and done == total and together.wait(60)
            ),
        )

    with ThreadPoolExecutor() as threads:
        uploads = [threads.submit(send, raw) for raw in raws]
    [winner] = [number for number, own in enumerate(uploads) if not own.exception()]
    assert "is another dataset's" in str(uploads[1 - winner].exception())
    assert snapshot(any_server.remote_dir / "cups_lerobot_v3.latest") == snapshot(subsets[winner])
    assert snapshot(any_server.remote_dir / any_server.names()[1]) == snapshot(subsets[1 - winner])


def test_a_connection_cut_within_a_file_continues_from_there(raw, accepted, any_server):
    size = 12_000_000  # What was on its way at the cut, up to SSH's window of 2 MB, is sent again.
    (raw / "meta/calibration.bin").write_bytes(os.urandom(size))
    export(raw)
    with Relay(any_server.port, [size * 5 // 6]) as relay:
        upload_accepted(raw, "v3", config=any_server.config(port=relay.port))
    assert snapshot(any_server.remote_dir / NAME) == snapshot(accepted)
    assert relay.connections == 2
    assert relay.bytes < size * 1.3


def test_after_the_last_attempt_staging_is_removed(raw, accepted, any_server):
    with Relay(any_server.port, [300_000] * 3) as relay:
        fails_and_harms_nothing(raw, any_server, "staging folder was removed", port=relay.port, attempts=3)
    assert any_server.names() == [NAME]


@pytest.mark.slow
def test_a_stalled_server_times_out_and_the_next_upload_removes_only_its_leftovers(raw, accepted, any_server):
    with Relay(any_server.port, [300_000, 0], stall=True) as relay:
        fails_and_harms_nothing(
            raw,
            any_server,
            "(?s)timed out.*next upload will remove",
            port=relay.port,
            attempts=1,
            timeout_sec=2,
        )
        assert len(any_server.names()) == 2
        (any_server.remote_dir / (foreign := f".{NAME}.staging-{'0' * 32}")).mkdir()
        delivery = upload_accepted(raw, "v3", config=any_server.config(port=relay.port))
    assert any_server.names() == [foreign, NAME, delivery.target]


def test_a_rename_whose_answer_is_lost_is_not_delivered_twice(raw, accepted, tmp_path):
    class Vanishing(asyncssh.SFTPServer):
        def rename(self, old, new):
            super().rename(old, new)
            self.channel.get_connection().abort()

    with async_ssh(tmp_path / "server", Vanishing) as server:
        upload_accepted(raw, "v3", config=server.config())
    assert server.names() == [NAME]
    assert len(Ledger(raw).delivered()) == 1


def test_a_read_only_remote_is_refused(raw, accepted, tmp_path):
    with openssh(tmp_path / "server", "-R") as server:
        fails_and_harms_nothing(raw, server, "refused to make the folder .*Permission denied")
    assert server.names() == [NAME]


def refuse(file, offset, data):
    raise asyncssh.SFTPFailure("Failure")


@pytest.mark.parametrize(
    ("is_hit", "write", "cause"),
    [
        (
            lambda offset: offset >= LARGE // 2,
            lambda *_: None,
            "right size on the server:\n  meta/calibration.bin",
        ),
        (
            lambda offset: LARGE // 2 <= offset < LARGE // 2 + 2**18,
            refuse,
            "refused to write .*calibration.bin",
        ),
        (
            lambda offset: offset >= LARGE // 2,
            lambda f, o, d: os.pwrite(f.fileno(), d[::-1], o),
            "another SHA-256",
        ),
    ],
)
def test_a_server_that_loses_data_publishes_nothing(raw, accepted, tmp_path, is_hit, write, cause):
    class Faulty(asyncssh.SFTPServer):
        def write(self, file, offset, data):
            return write(file, offset, data) if is_hit(offset) else super().write(file, offset, data)

    with async_ssh(tmp_path / "server", Faulty) as server:
        fails_and_harms_nothing(raw, server, cause, read_back="SHA" in cause)
    assert server.names() == [NAME]


def test_a_refusal_that_comes_only_with_the_close_is_heeded(raw, accepted, tmp_path):
    class Deferring(asyncssh.SFTPServer):  # As NFS does when a quota is reached.
        def close(self, file):
            super().close(file)
            if file.name.endswith(b"calibration.bin"):
                raise asyncssh.SFTPFailure("Failure")

    with async_ssh(tmp_path / "server", Deferring) as server:
        fails_and_harms_nothing(raw, server, "refused to write .*calibration.bin")


def test_a_write_that_was_never_confirmed_is_sent_again(raw, accepted, tmp_path):
    has_dropped = threading.Event()

    class Holed(asyncssh.SFTPServer):
        def write(self, file, offset, data):
            if has_dropped.is_set() or offset < LARGE // 2:
                return super().write(file, offset, data)
            super().write(file, offset + len(data), b"a later write")
            has_dropped.set()
            self.channel.get_connection().abort()
            raise asyncssh.SFTPFailure("Failure")

    with async_ssh(tmp_path / "server", Holed) as server:
        upload_accepted(raw, "v3", config=server.config())
    assert has_dropped.is_set()
    assert snapshot(server.remote_dir / NAME) == snapshot(accepted)


@pytest.mark.parametrize("file", ["meta/tasks.jsonl", "data/chunk-000/file-000.parquet"])
def test_a_file_changed_behind_the_gate_is_not_published(raw, accepted, tmp_path, file):
    class Meddling(asyncssh.SFTPServer):
        def mkdir(self, path, attributes):
            (accepted / file).write_text("changed")
            return super().mkdir(path, attributes)

    with async_ssh(tmp_path / "server", Meddling) as server:
        fails_and_harms_nothing(raw, server, f"{file} changed during the upload")


def test_a_re_export_waits_for_the_upload(raw, accepted, server, caplog):
    rows = read_rows(raw / "meta/episodes.jsonl")
    write_rows(raw / "meta/episodes.jsonl", rows[:1])
    shutil.rmtree(accepted.parent)
    before, exports = snapshot(export(raw).accepted), []
    with ThreadPoolExecutor() as threads:

        def meddle(stage, done, total):
            if stage == "Sending files" and not exports:
                write_rows(raw / "meta/episodes.jsonl", rows)
                exports.append(threads.submit(export, raw))
                eventually(lambda: "Waiting for another command" in caplog.text)

        upload_accepted(raw, "v3", config=server.config(), progress=meddle)
    assert snapshot(server.remote_dir / NAME) == before
    assert sources(exports[0].result().accepted) == [0, 2, 4]


def test_an_episode_failed_during_the_transfer_stops_the_publication(raw, accepted, server):
    def meddle(stage, done, total):
        if stage == "Sending files":
            review(raw, 0, Decision.FAIL)

    with pytest.raises(EvaError, match="verdict of episode 0 changed"):
        upload_accepted(raw, "v3", config=server.config(), progress=meddle)
    assert server.names() == []


def test_only_the_latest_delivery_counts_as_already_sent(raw, accepted, server):
    for decision in (Decision.FAIL, Decision.CLEAR, Decision.FAIL, Decision.FAIL):
        review(raw, 4, decision)
        export(raw)
        upload.upload(raw, "lerobot_v3", load_settings(server.config()), once=True)
    assert [sources(server.remote_dir / name) for name in server.names()] == [[0, 2], [0, 2, 4], [0, 2]]
