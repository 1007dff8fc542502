"""The pointer on the server, and what `upload` and `status` say is current."""

import json
import os
import shutil
from pathlib import Path

import asyncssh
import pytest

from eva_pipeline import EvaError, upload_accepted
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.delivery.status import delivery_statuses
from eva_pipeline.delivery.upload import current_delivery, upload
from eva_pipeline.export.pair import Pair
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.row import Decision
from eva_pipeline.model.split import SplitRule
from eva_pipeline.settings import load_settings
from tests.support.datasets import export, make_dataset, snapshot, sources
from tests.support.decisions import review
from tests.support.processes import run
from tests.support.sftp import async_ssh, openssh

NAME = "cups_lerobot_v3"
POINTER = f"{NAME}.latest"


def deliver(raw, server, without=None):
    if without is not None:
        review(raw, without, Decision.FAIL)
    export(raw)
    return upload_accepted(raw, "v3", config=server.config())


def test_the_pointer_follows_each_delivery(tables, any_server):
    first = deliver(tables, any_server)
    assert first.latest_path == str(any_server.remote_dir / POINTER)
    assert str((any_server.remote_dir / POINTER).readlink()) == NAME
    second = deliver(tables, any_server, without=0)
    assert sources(any_server.remote_dir / POINTER) == [2, 4]
    assert any_server.names() == [NAME, second.target]
    shutil.rmtree(first.remote_path)
    assert deliver(tables, any_server, without=2).target == NAME
    assert sources(any_server.remote_dir / POINTER) == [4]


@pytest.mark.parametrize("denied", ["symlink", "symlink,posix-rename"])
def test_without_symlinks_it_is_a_file_with_the_name(tables, tmp_path, denied):
    with openssh(tmp_path / "server", f"-P {denied}") as server:
        deliver(tables, server)
        second = deliver(tables, server, without=0)
    assert (server.remote_dir / POINTER).read_text() == f"{second.target}\n"
    assert second.latest_is_text
    assert server.names() == [NAME, second.target]


def test_a_server_that_takes_a_links_paths_in_the_standards_order(tables, tmp_path):
    class Standard(asyncssh.SFTPServer):
        def symlink(self, old, new):
            return super().symlink(new, old)

    with async_ssh(tmp_path / "server", Standard) as server:
        deliver(tables, server)
    assert str((server.remote_dir / POINTER).readlink()) == NAME
    assert not (tmp_path / NAME).is_symlink()


@pytest.mark.parametrize(
    "make", [lambda path: path.write_text("notes"), lambda path: path.symlink_to("theirs"), os.mkdir]
)
def test_someone_elses_file_of_that_name_stays(tables, server, make):
    server.remote_dir.mkdir(parents=True)
    make(server.remote_dir / POINTER)
    before = (server.remote_dir / POINTER).lstat()
    delivery = deliver(tables, server)
    assert (server.remote_dir / POINTER).lstat()[1:7] == before[1:7]
    assert delivery.latest_path is None
    assert "is not ours" in delivery.warnings[0]
    assert (
        "nothing on the server is known to point to it"
        in delivery_statuses(read_raw(tables), SplitRule(ExportOptions()))[0].summary
    )


@pytest.mark.parametrize("has_failed_since", [False, True])
def test_an_upload_that_died_before_the_pointer_moved_is_made_good(tables, tmp_path, has_failed_since):
    broken, pointed = tmp_path / "broken", []

    class Dying(asyncssh.SFTPServer):
        def posix_rename(self, old, new):
            if broken.exists():
                return self.channel.get_connection().abort()
            super().posix_rename(old, new)
            return pointed.append(sources(server.remote_dir / POINTER))

    with async_ssh(tmp_path / "server", Dying) as server:
        settings, pair = load_settings(server.config(attempts=1)), Pair(tables, "lerobot_v3")
        export(tables)
        broken.touch()
        with pytest.raises(EvaError, match="whole or absent"):
            upload(tables, pair.format, settings)
        broken.unlink()
        assert current_delivery(pair, settings) is None
        if has_failed_since:
            review(tables, 0, Decision.FAIL)
        accepted = export(tables).accepted
        delivery = upload(tables, pair.format, settings, once=True)
    assert pointed == [sources(accepted)]
    assert snapshot(server.remote_dir / POINTER) == snapshot(accepted)
    assert server.names() == sorted({NAME, delivery.target})
    assert (delivery.target == NAME) is not has_failed_since
    assert current_delivery(pair, settings) == delivery


def test_the_commands_say_which_delivery_to_train_from(tables, server):
    deliver(tables, server)
    said = run("upload", tables, "--format", "v3", "--config", server.config()).stdout
    assert "Sent 0 B" in said
    assert said.endswith(f"Train from {server.remote_dir / POINTER}\n")
    review(tables, 4, Decision.FAIL)
    older, latest = run("status", tables).stdout.splitlines()[-2:]
    assert older.endswith("(superseded)")
    assert latest.endswith("(latest, but it holds episode 4, since rejected)")
    deliver(tables, server)
    [dataset] = json.loads(run("status", tables, "--json").stdout)["datasets"]
    assert [(each["is_latest"], each["rejected_since"]) for each in dataset["deliveries"]] == [
        (False, [4]),
        (False, [4]),
        (True, []),
    ]


def test_another_dataset_of_the_same_name_is_refused_before_it_sends_anything(tables, tmp_path, any_server):
    deliver(tables, any_server)
    other = make_dataset(tmp_path / "other/cups/raw", [{"length": 7}], cameras=())
    with pytest.raises(EvaError, match="is another dataset's"):
        deliver(other, any_server)
    assert (any_server.names(), sources(any_server.remote_dir / POINTER)) == ([NAME], [0, 2, 4])


def test_a_dataset_that_has_lost_its_exports_and_moved_keeps_its_pointer(tables, tmp_path, server):
    deliver(tables, server)
    shutil.rmtree(tables.parent / "export")
    moved = tables.parent.parent.rename(tmp_path / "moved") / "cups/raw"
    deliver(moved, server, without=0)
    assert sources(server.remote_dir / POINTER) == [2, 4]


def test_a_note_lies_beside_the_plain_name_for_as_long_as_that_is_superseded(tables, any_server):
    note = any_server.remote_dir / f"{NAME}.SUPERSEDED.txt"
    first = deliver(tables, any_server)
    assert not note.exists()
    deliver(tables, any_server, without=0)
    assert f"Train on {POINTER}." in note.read_text()
    shutil.rmtree(first.remote_path)
    deliver(tables, any_server, without=2)
    assert not note.exists()


def test_files_are_read_only_and_even_root_changes_no_other_deliverys_statistics(raw, server):
    first = Path(deliver(raw, server).remote_path)
    for path in filter(Path.is_file, first.rglob("*.mp4")):
        path.chmod(0o644)  # As an earlier release left them.
    second = Path(deliver(raw, server).remote_path)
    files = list(filter(Path.is_file, server.remote_dir.glob("*/*/**/*")))
    assert files and not any(path.stat().st_mode & 0o222 for path in files)
    assert all(path.stat().st_nlink == 2 for path in second.rglob("*.mp4"))
    assert (second / "meta/stats.json").stat().st_nlink == 1


def test_an_upload_fails_if_readers_go_on_getting_the_earlier_delivery(tables, tmp_path):
    class Stuck(asyncssh.SFTPServer):
        def posix_rename(self, old, new):
            if os.path.lexists(new):
                raise asyncssh.SFTPPermissionDenied("No")
            return super().posix_rename(old, new)

    with async_ssh(tmp_path / "server", Stuck) as server:
        deliver(tables, server)
        with pytest.raises(EvaError, match="Readers of the latest may not get it"):
            deliver(tables, server, without=0)
