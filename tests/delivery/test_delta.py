"""Only what changed is sent, and no earlier delivery suffers for it."""

import os
import shutil
import subprocess

import asyncssh
import pytest

from eva_pipeline import upload_accepted
from eva_pipeline.model.row import Decision
from tests.support.datasets import CAMERAS, export, flip_byte, snapshot, video_of
from tests.support.decisions import review
from tests.support.sftp import Relay, async_ssh, openssh

LARGE = "meta/calibration.bin"
LARGE_BYTES = 1_000_000


@pytest.fixture
def accepted(raw):
    (raw / LARGE).write_bytes(os.urandom(LARGE_BYTES))
    return export(raw, "v21").accepted


def deliver(raw, server, read_back=False, **changes):
    """A delivery that is whole, and its folder."""
    delivery = upload_accepted(raw, "v21", config=server.config(**changes), read_back=read_back)
    folder = server.remote_dir / delivery.target
    assert snapshot(folder) == snapshot(raw.parent / "export/lerobot_v21/accepted")
    assert delivery.bytes_sent + delivery.bytes_reused == delivery.size_bytes
    return delivery, folder


@pytest.mark.parametrize("cameras", [CAMERAS])
def test_a_changed_verdict_sends_only_new_content_whatever_the_files_are_called(raw, accepted, any_server):
    with Relay(any_server.port, []) as relay:
        first, old = deliver(raw, any_server, port=relay.port)
        before, relay.bytes = snapshot(old), 0
        review(raw, 0, Decision.FAIL)
        export(raw, "v21")
        second, new = deliver(raw, any_server, port=relay.port)
    fresh = [file for file, sha256 in snapshot(new).items() if sha256 not in before.values()]
    assert (first.bytes_reused, second.bytes_sent) == (0, sum((new / file).stat().st_size for file in fresh))
    assert relay.bytes < LARGE_BYTES / 5
    assert all(video_of(new, 0, camera).samefile(video_of(old, 1, camera)) for camera in CAMERAS)
    assert snapshot(old) == before
    shutil.rmtree(old)
    subprocess.run(["sha256sum", "--quiet", "-c", "meta/SHA256SUMS"], cwd=new, check=True)


@pytest.mark.parametrize(("denied", "is_reused"), [("hardlink", True), ("hardlink,copy-data", False)])
def test_a_server_that_cannot_link_copies_or_gets_the_bytes(raw, accepted, tmp_path, denied, is_reused):
    with openssh(tmp_path / "server", f"-P {denied}") as server:
        (_, old), (second, new) = deliver(raw, server), deliver(raw, server)
    assert second.bytes_reused == (second.size_bytes if is_reused else 0)
    assert not (new / LARGE).samefile(old / LARGE)


def test_a_file_that_was_touched_or_deleted_is_taken_from_an_older_delivery_or_sent(
    raw, accepted, any_server
):
    _, first = deliver(raw, any_server)
    flip_byte(first / LARGE)
    damaged = snapshot(first)
    delivery, second = deliver(raw, any_server)
    assert (delivery.bytes_sent, snapshot(first)) == (LARGE_BYTES, damaged)
    shutil.rmtree(second)
    assert deliver(raw, any_server)[0].bytes_sent == LARGE_BYTES
    shutil.rmtree(any_server.remote_dir)
    assert deliver(raw, any_server)[0].bytes_reused == 0


def test_read_back_finds_silent_damage_in_a_reused_file_and_sends_it(raw, accepted, any_server, caplog):
    _, old = deliver(raw, any_server)
    then = (old / LARGE).stat()
    flip_byte(old / LARGE)
    os.utime(old / LARGE, ns=(then.st_atime_ns, then.st_mtime_ns))
    damaged = snapshot(old)
    assert deliver(raw, any_server, read_back=True)[0].bytes_sent == LARGE_BYTES
    assert f"{old / LARGE} has changed on the server" in caplog.text
    assert snapshot(old) == damaged
    assert deliver(raw, any_server)[0].bytes_sent == 0


def test_a_file_that_changes_once_it_is_linked_is_sent(raw, accepted, tmp_path):
    class Meddling(asyncssh.SFTPServer):
        def link(self, old, new):
            super().link(old, new)
            if old.endswith(LARGE.encode()):
                flip_byte(first / LARGE)

    with async_ssh(tmp_path / "server", Meddling) as server:
        _, first = deliver(raw, server)
        assert deliver(raw, server)[0].bytes_sent == LARGE_BYTES


def test_a_link_whose_answer_is_lost_is_never_written_through(raw, accepted, tmp_path):
    state = {"has_dropped": False, "writes_to_links": 0}

    class Failing(asyncssh.SFTPServer):
        def link(self, old, new):
            if state["has_dropped"]:
                raise asyncssh.SFTPFailure("Failure")
            super().link(old, new)
            if old.endswith(LARGE.encode()):
                state["has_dropped"] = True
                self.channel.get_connection().abort()

        def open(self, path, flags, attributes):
            if state["has_dropped"] and path.startswith(bytes(first) + b"/"):
                raise asyncssh.SFTPPermissionDenied("Permission denied")
            file = super().open(path, flags, attributes)
            state["writes_to_links"] += file.writable() and os.fstat(file.fileno()).st_nlink > 1
            return file

    with async_ssh(tmp_path / "server", Failing) as server:
        _, first = deliver(raw, server)
        second, new = deliver(raw, server)
    assert (state["writes_to_links"], (new / LARGE).stat().st_nlink) == (0, 1)
    assert second.bytes_sent >= LARGE_BYTES
