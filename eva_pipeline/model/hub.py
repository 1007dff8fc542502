"""A dataset on the Hugging Face Hub, as a snapshot in that library's cache which fills as it is read."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from eva_pipeline.base.documents import read_json, to_document
from eva_pipeline.base.durable import replace_file
from eva_pipeline.base.errors import EvaError, SettingsError, needing_extra
from eva_pipeline.base.progress import Progress, silent
from eva_pipeline.model import layout
from eva_pipeline.model.side_files import CREDITS

# A `Path` has made one slash of the two.
ADDRESS = re.compile(r"hf://?(?:datasets/)?(?P<repo>[\w.-]+/[\w.-]+)/?(?:@(?P<revision>[\w./-]+))?")
DATASET = "dataset"
FORMAT_VERSION = 1
THREADS = 8
COMMIT_DIGITS = 40


class HubError(EvaError):
    """It is no `DatasetError`, so that a file which could not be fetched never counts as a broken one."""


class Listing(NamedTuple):
    repo_id: str
    files: frozenset[str]
    metadata: list[str]


def is_address(raw: Path | str) -> bool:
    return str(raw).startswith("hf:/")


def locate(raw: Path | str, progress: Progress = silent, *, refresh: bool = True) -> Path:
    """A path as it is. For an address, the snapshot with its metadata.

    Without `refresh`, the Hub is not asked where a branch leads if the cache knows.
    """
    if not is_address(raw):
        return Path(raw)
    if not (named := ADDRESS.fullmatch(str(raw).strip())) or ".." in str(raw):
        raise SettingsError(
            f"{raw} is no address of a dataset. Write hf://owner/name, or hf://owner/name@revision."
        )
    repo_id, revision = named["repo"], named["revision"]
    with _explained(repo_id, layout.INFO):
        import huggingface_hub as hf
        from huggingface_hub.utils.tqdm import disable_progress_bars

        known = None
        if not refresh:
            known = hf.try_to_load_from_cache(repo_id, layout.INFO, repo_type=DATASET, revision=revision)
        if not isinstance(known, str):
            with disable_progress_bars():
                known = hf.hf_hub_download(repo_id, layout.INFO, repo_type=DATASET, revision=revision)
        root = Path(known).parents[1]
        if not (listing := _listing(root)):
            files = hf.HfApi().list_repo_files(repo_id, repo_type=DATASET, revision=root.name)
            stated = {"format_version": FORMAT_VERSION, "repo_id": repo_id, "files": files}
            replace_file(_listing_file(root), to_document(stated))
            listing = _read_listing(_listing_file(root))
    fetch(root, listing.metadata, progress)
    return root


def address_of(root: Path) -> str | None:
    """With the commit. None for a dataset that was never opened by an address."""
    listing = _listing(root)
    return listing and f"hf://{listing.repo_id}@{root.name}"


def unfetched(root: Path, files: Iterable[str]) -> list[str]:
    if not (listing := _listing(root)):
        return []
    return [file for file in dict.fromkeys(files) if file in listing.files and not (root / file).exists()]


def fetch(root: Path, files: Iterable[str], progress: Progress = silent) -> None:
    if not ((wanted := unfetched(root, files)) and (listing := _listing(root))):
        return
    import huggingface_hub as hf
    from huggingface_hub.utils.tqdm import disable_progress_bars

    def download(file: str) -> None:
        with _explained(listing.repo_id, file):
            hf.hf_hub_download(
                listing.repo_id, file, repo_type=DATASET, revision=root.name, cache_dir=root.parents[2]
            )

    progress("Downloading files", 0, len(wanted))
    with disable_progress_bars(), ThreadPoolExecutor(THREADS) as threads:
        for done, _ in enumerate(threads.map(download, wanted), start=1):
            progress("Downloading files", done, len(wanted))


def _needed_to_open(files: list[str]) -> list[str]:
    """A v3.0 dataset's tables tell where its episodes really lie."""
    is_v3 = any(file.startswith(f"{layout.V3_EPISODES}/") for file in files)
    folders = ("meta/", "data/") if is_v3 else ("meta/",)
    credit_files = {file for file in files if "/" not in file and file.upper().startswith(CREDITS)}
    return [file for file in files if file.startswith(folders) or file in credit_files]


def _listing_file(root: Path) -> Path:
    return layout.user_dir() / root.parents[1].name / "revisions" / f"{root.name}.json"


def _listing(root: Path) -> Listing | None:
    if len(root.name) == COMMIT_DIGITS and layout.hub_repository(root) and _listing_file(root).exists():
        return _read_listing(_listing_file(root))
    return None


@lru_cache(maxsize=16)
def _read_listing(path: Path) -> Listing:
    stated = read_json(path)
    return Listing(stated["repo_id"], frozenset(stated["files"]), _needed_to_open(stated["files"]))


@contextmanager
def _explained(repo_id: str, file: str) -> Iterator[None]:
    """No error of the library's is kept as a cause, since it may quote a signed request."""
    with needing_extra("hub", "hf://"):
        import httpx
        from huggingface_hub import errors
    causes: dict[type | tuple[type, ...], str] = {
        errors.GatedRepoError: "It is gated. Accept its terms on its page, and run hf auth login",
        errors.RepositoryNotFoundError: "It is missing or private. If it is private, run hf auth login",
        errors.RevisionNotFoundError: "It has no such revision",
        errors.RemoteEntryNotFoundError: f"It has no {file}, so it is no LeRobot dataset",
        errors.HFValidationError: "That is no valid name",
        (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, httpx.TransportError): (
            f"The Hub cannot be reached or refuses your login, and {file} has not been fetched before"
        ),
        httpx.HTTPError: f"The Hub would not give {file}. Try again later",
    }
    try:
        yield
    except Exception as error:
        for cause in (cause for kinds, cause in causes.items() if isinstance(error, kinds)):
            raise HubError(f"hf://{repo_id} cannot be read. {cause}.") from None
        raise
