"""A dataset repository as a destination: one commit, and then the version tag that LeRobot reads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import cast

from huggingface_hub import CommitOperationAdd, CommitOperationDelete
from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

from eva_pipeline.base import wording
from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.base.fingerprint import file_sha256
from eva_pipeline.base.progress import Progress, silent
from eva_pipeline.delivery.destination import Destination, Remote
from eva_pipeline.delivery.destinations.hub.client import DATASET, Client, connect, server
from eva_pipeline.delivery.destinations.hub.contents import File, require_ours, wanted_files
from eva_pipeline.delivery.ledger import Delivery, Ledger, Place
from eva_pipeline.delivery.transfer import Transfer
from eva_pipeline.export.pair import Pair
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model import layout
from eva_pipeline.settings.hub import Hub

# Progress is known only between batches.
BATCH_FILES = 250
BATCH_BYTES = 500 * 10**6
# The Hub takes at most 25,000 in one.
COMMIT_FILES = 20_000
READING_THREADS = 4
TAG_STAYS = "The version tag was not moved."

Change = CommitOperationAdd | CommitOperationDelete


class Repository(Destination):
    def __init__(self, settings: Hub, pair: Pair) -> None:
        self._settings, name = settings, layout.dataset_name(pair.raw)
        self.place = Place("hub", server(), "hf://datasets", settings.repository(name, pair.format, pair.tag))
        self.attempts = settings.attempts

    @contextmanager
    def connect(self) -> Iterator[Remote]:
        with connect(self._settings.timeout_sec) as client:
            yield _Connected(client, self._settings.private)

    def state_after_failure(self, delivery: Delivery) -> str:
        if delivery.target is None:
            return TAG_STAYS
        return f"{delivery.remote_path} is whole, but its version tag may be old or missing. Upload again."


class _Connected:
    def __init__(self, client: Client, is_private: bool) -> None:
        self._client, self._api, self._is_private = client, client.api, is_private
        self._head = ""
        self._wanted: dict[str, File] = {}
        self._commits: list[list[Change]] = []
        self._progress: Progress = silent

    def require_own_latest(self, delivery: Delivery, ledger: Ledger) -> None:
        """`stage` looks at the whole repository, and the commit fails if that has changed since."""

    def stage(self, delivery: Delivery, transfer: Transfer) -> Delivery:
        repo_id, self._progress = delivery.name, transfer.progress
        wanted = self._wanted = wanted_files(transfer.permit)
        self._head = self._head_of(repo_id)
        present = self._client.files(repo_id, self._head)
        manifest = require_ours(self._client, repo_id, self._head, present, transfer.ledger)
        additions = [
            CommitOperationAdd(path, file.content)
            for path, file in wanted.items()
            if not file.is_listed_as(present.get(path))
        ]
        self._send(repo_id, additions, transfer)
        stale = [CommitOperationDelete(path, is_folder=False) for path in sorted(present.keys() - wanted)]
        self._commits = _commits([*additions, *stale], manifest)
        # The Hub asks for no large file that it has, under whatever name.
        stored = {entry.lfs.sha256 for entry in present.values() if entry.lfs}
        added = [wanted[addition.path_in_repo] for addition in additions]
        sent = sum(file.size_bytes for file in added if file.sha256 not in stored)
        size = sum(file.size_bytes for file in wanted.values())
        return delivery.changed(files=len(wanted), size_bytes=size, bytes_sent=sent, bytes_reused=size - sent)

    def commit(self, delivery: Delivery, save: Callable[[Delivery], None]) -> Delivery:
        """If the answer is lost, the next attempt finds nothing left to change."""
        repo_id, commit = delivery.name, self._head
        for changes in self._commits:
            episodes = wording.count(len(delivery.source_episode_indices), "episode")
            with self._client.doing(f"commit to {repo_id}"):
                commit = self._api.create_commit(
                    repo_id,
                    changes,
                    commit_message=f"Deliver {episodes}",
                    repo_type=DATASET,
                    parent_commit=commit,  # It fails if someone has committed since we looked.
                ).oid
        self._require_equal(repo_id, commit)
        if delivery.read_back:
            self._read_back(repo_id, commit)
        save(delivery := delivery.changed(target=f"{repo_id}@{commit}"))
        return delivery

    def point(self, delivery: Delivery) -> Delivery:
        """The Hub cannot move a tag, only remove it and make it again."""
        repo_id, commit, tag = delivery.name, _commit_of(delivery), FORMATS[delivery.format].versions[-1]
        with self._client.doing(f"move the tag {tag} of {repo_id}"):
            tagged = self._resolved(repo_id, tag)
            if tagged != commit:
                if tagged is not None:
                    self._api.delete_tag(repo_id, tag=tag, repo_type=DATASET)
                self._api.create_tag(repo_id, tag=tag, revision=commit, repo_type=DATASET)
        return delivery.changed(latest_path=f"{delivery.remote_dir}/{repo_id}@{tag}")

    def was_published(self, delivery: Delivery) -> bool:
        if delivery.target is None:
            return False
        with self._client.doing(f"look at {delivery.name}"):
            return self._resolved(delivery.name, _commit_of(delivery)) is not None

    def leftovers(self, delivery: Delivery) -> str | None:
        """A file that no commit names is no part of a repository."""
        return None

    def clean_up(self, delivery: Delivery) -> str:
        return TAG_STAYS

    def _head_of(self, repo_id: str) -> str:
        """Its last commit. It is made if it is not there, and never made public or private if it is."""
        with self._client.doing(f"open {repo_id}"):
            try:
                found = self._api.dataset_info(repo_id)
            except RepositoryNotFoundError:
                self._api.create_repo(repo_id, private=self._is_private, repo_type=DATASET, exist_ok=True)
                found = self._api.dataset_info(repo_id)
        if self._is_private and not found.private:
            raise DeliveryError(
                f"{repo_id} is public, but the settings ask for a private repository.\n"
                "Make it private on the Hub, or set private = false under [collection.storage.hub]."
            )
        if found.sha is None:
            raise DeliveryError(f"{repo_id} has no commit on its main branch.")
        return found.sha

    def _resolved(self, repo_id: str, revision: str) -> str | None:
        try:
            return self._api.dataset_info(repo_id, revision=revision, expand=["sha"]).sha
        except (RepositoryNotFoundError, RevisionNotFoundError):
            return None

    def _send(self, repo_id: str, additions: list[CommitOperationAdd], transfer: Transfer) -> None:
        files, size = len(self._wanted), sum(file.size_bytes for file in self._wanted.values())
        files_left, bytes_left = len(additions), sum(each.upload_info.size for each in additions)
        for batch in _batches(additions):
            with self._client.doing(f"take the files for {repo_id}"):
                self._api.preupload_lfs_files(repo_id, batch, repo_type=DATASET, free_memory=False)
            for addition in batch:
                if not isinstance(addition.path_or_fileobj, bytes):
                    transfer.permit.require_same(addition.path_in_repo, addition.upload_info.sha256.hex())
                files_left, bytes_left = files_left - 1, bytes_left - addition.upload_info.size
            self._progress("Sending files", files - files_left, files)
            self._progress("Sending bytes", size - bytes_left, size)

    def _require_equal(self, repo_id: str, commit: str) -> None:
        present = self._client.files(repo_id, commit)
        wrong = {path for path, file in self._wanted.items() if not file.is_listed_as(present.get(path))}
        if wrong := wrong | (present.keys() - self._wanted):
            raise DeliveryError(
                f"Commit {commit} of {repo_id} differs from the subset in:\n{wording.listing(sorted(wrong))}"
            )

    def _read_back(self, repo_id: str, commit: str) -> None:
        def read(path: str) -> None:
            with self._client.downloaded(repo_id, commit, path) as copy:
                if file_sha256(copy) != self._wanted[path].sha256:
                    raise DeliveryError(f"{path} arrived with the right size but another SHA-256.")

        with ThreadPoolExecutor(READING_THREADS) as threads:
            for done, _ in enumerate(threads.map(read, self._wanted), 1):
                self._progress("Reading back files", done, len(self._wanted))


def _commit_of(delivery: Delivery) -> str:
    return delivery.remote_path.rpartition("@")[2]


def _commits(changes: list[Change], old_manifest: str) -> list[list[Change]]:
    """Until the last of several, the manifest lists the old files and the new.

    An upload that is cut off between them then knows both as ours, and nobody's check takes them for whole.
    """
    if len(changes) <= COMMIT_FILES:
        return [changes] if changes else []
    by_path = {change.path_in_repo: change for change in changes}
    manifest = cast(CommitOperationAdd, by_path.pop(layout.MANIFEST))
    both = CommitOperationAdd(layout.MANIFEST, old_manifest.encode() + cast(bytes, manifest.path_or_fileobj))
    ordered = [both, *sorted(by_path.values(), key=lambda change: change.path_in_repo != layout.MARKER)]
    return [ordered[at : at + COMMIT_FILES] for at in range(0, len(ordered), COMMIT_FILES)] + [[manifest]]


def _batches(additions: list[CommitOperationAdd]) -> Iterator[list[CommitOperationAdd]]:
    """At least one, so that the end is reported."""
    batch: list[CommitOperationAdd] = []
    for addition in additions:
        if len(batch) == BATCH_FILES or sum(each.upload_info.size for each in batch) >= BATCH_BYTES:
            yield batch
            batch = []
        batch.append(addition)
    yield batch
