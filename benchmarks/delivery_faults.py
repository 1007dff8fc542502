"""The part of the faults benchmark that breaks uploads: python -m benchmarks.delivery_faults [KILLS]

It needs sshd and SeaweedFS's weed, and root to fill their disks.
"""

import logging
import os
import shutil
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.killing import draw, kill_call, report, small_disk
from eva_pipeline import EvaError, upload_accepted
from eva_pipeline.delivery.ledger import Ledger
from eva_pipeline.model.row import Decision
from tests.support import s3
from tests.support.datasets import CAMERAS, export, make_dataset, snapshot
from tests.support.decisions import review
from tests.support.sftp import Relay, openssh

NAME = "cups_lerobot_v21"
EPISODES = 6
LARGE_BYTES = 9_000_000  # Two parts on S3.


class SftpSite:
    label = "SFTP"

    def __init__(self, server):
        self._server, self.port, self.config = server, server.port, server.config

    def published(self):
        return [name for name in self._server.names() if not name.startswith(".")]

    def latest(self):
        pointer = self._server.remote_dir / f"{NAME}.latest"
        return str(pointer.readlink()) if pointer.is_symlink() else None

    def content(self, name):
        return snapshot(self._server.remote_dir / name)

    def leftovers(self, recorded):
        return set(self._server.names()) - recorded


class S3Site:
    label = "S3"

    def __init__(self, bucket):
        self._bucket, self.port, self.config = bucket, bucket.port, bucket.config

    def published(self):
        """A prefix is public only once LATEST names it."""
        return [self.latest()] if self.latest() else []

    def latest(self):
        with suppress(self._bucket.client.exceptions.NoSuchKey):
            return self._bucket.latest(NAME).removeprefix("robots/").rstrip("/")
        return None

    def content(self, name):
        return self._bucket.snapshot(f"robots/{name}/")

    def leftovers(self, recorded):
        names = {"/".join(key.split("/")[1:3]) for key in self._bucket.objects()}
        return (names - recorded - {f"{NAME}/LATEST"}) | set(self._bucket.unfinished())


@contextmanager
def sftp_site(folder, disk=None):
    with openssh(folder / "server") as server:
        if disk:
            server.remote_dir.parent.symlink_to(disk)
        yield SftpSite(server)


@contextmanager
def s3_site(folder, disk=None):
    with s3.seaweedfs(folder / "server", disk) as port:
        yield S3Site(s3.new_bucket(folder, port))


class Lab:
    """A dataset that changes between uploads, and the watch over what its server holds."""

    def __init__(self, folder, site, counts):
        self.raw = make_dataset(folder / "cups/raw", [{}] * EPISODES, cameras=CAMERAS[:1])
        self.site, self.counts, self.ledger = site, counts, Ledger(self.raw)
        self._exports, self._seen = [], {}
        self.change(is_large=True)
        self.upload()

    def change(self, is_large):
        """Another verdict, and for a large change another large file, which is nearly all of the bytes."""
        review(self.raw, draw.randrange(1, EPISODES), draw.choice([Decision.PASS, Decision.FAIL]))
        if is_large:
            (self.raw / "meta/calibration.bin").write_bytes(os.urandom(LARGE_BYTES))
        self._exports.append(snapshot(export(self.raw, "v21").accepted))

    def upload(self, **changes):
        """Whether it succeeded. If it says so, the pointer must lead to these very files."""
        try:
            delivery = upload_accepted(self.raw, "v21", config=self.site.config(**changes))
        except EvaError:
            return False
        finally:
            self.look()
        is_latest = self._seen.get(self.site.latest()) == self._exports[-1]
        self.counts["misleading successes"] += bool(delivery.latest_path) and not is_latest
        return True

    def look(self):
        for name in {*self.site.published(), *self._recorded()} - self._seen.keys():
            self._seen[name] = self.site.content(name)
            self.counts["partial deliveries"] += self._seen[name] not in self._exports
        self.counts["lost pointers"] += self.site.latest() not in self._seen

    def finish(self):
        """One upload in peace must clear up, and leave every earlier delivery as it was first seen."""
        self.counts["lost uploads"] += not self.upload()
        self.counts["altered deliveries"] += sum(
            self.site.content(n) != then for n, then in self._seen.items()
        )
        self.counts["abandoned leftovers"] += len(self.site.leftovers(self._recorded()))
        self.counts["deliveries checked"] += len(self._seen)

    def _recorded(self):
        return {delivery.target for delivery in self.ledger.delivered()}


def kill(lab, kills, is_large):
    kind, work_sec = f"{lab.site.label} {'full' if is_large else 'delta'} uploads", 0
    for _ in range(kills + 1):
        lab.change(is_large)
        earlier, latest = set(lab.ledger.folder.glob("[!.]*.json")), lab.site.latest()
        seconds = kill_call(
            partial(upload_accepted, lab.raw, "v21", config=lab.site.config()),
            lambda earlier=earlier: set(lab.ledger.folder.glob("[!.]*.json")) - earlier,
            work_sec,
        )
        if lab.site.latest() == latest:
            lab.counts[f"{kind} killed before the pointer moved"] += 1
        else:
            work_sec = seconds  # The machine's speed changes, and a kill after the end proves nothing.
        lab.look()
        if not is_large and draw.random() < 0.2:
            lab.upload()  # So that what is reused comes from ever later deliveries.


def drop(lab, drops):
    """Most connections are cut after a random number of bytes."""
    with Relay(lab.site.port, []) as relay:
        lab.upload(port=relay.port)
        for number in range(drops):
            lab.change(is_large=number % 2)
            most = LARGE_BYTES if number % 2 else 40_000
            relay.budgets = iter([draw.randrange(5_000, most) for _ in range(draw.randrange(1, 30))])
            has_failed = not lab.upload(port=relay.port, attempts=draw.randint(1, 3), timeout_sec=5)
            lab.counts[f"{lab.site.label} uploads over a dropping link"] += 1
            lab.counts[f"{lab.site.label} uploads over a dropping link that failed"] += has_failed
        relay.budgets = iter([])
        lab.upload(port=relay.port)  # To the ledger, the relay's port is a server of its own.


def fill(lab, disk):
    """Uploads onto a disk with too little room."""
    for room in range(0, LARGE_BYTES, LARGE_BYTES // 8):
        lab.change(is_large=True)
        (disk / "filler").write_bytes(bytes(max(0, shutil.disk_usage(disk).free - room)))
        lab.counts[f"{lab.site.label} uploads stopped by a full disk"] += not lab.upload(attempts=1)
        (disk / "filler").unlink()


def break_deliveries(folder, kills, counts):
    for name in s3.aws_variables():
        del os.environ[name]
    os.environ.update(s3.ENVIRONMENT)
    logging.getLogger("eva_pipeline").addHandler(logging.NullHandler())
    for site_in in (sftp_site, s3_site):
        (place := folder / site_in.__name__).mkdir()
        room_mib = 200 + kills * 25
        with (
            small_disk(place / "disk", room_mib) if os.geteuid() == 0 else nullcontext() as disk,
            site_in(place, disk) as site,
        ):
            lab = Lab(place, site, counts)
            kill(lab, kills // 2, is_large=True)
            kill(lab, kills // 2, is_large=False)
            drop(lab, kills // 5)
            if disk:
                fill(lab, disk)
            lab.finish()


if __name__ == "__main__":
    totals = Counter()
    with TemporaryDirectory() as scratch:
        break_deliveries(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100, totals)
    report(totals)
