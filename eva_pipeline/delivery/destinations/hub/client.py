"""huggingface_hub with its own login, and the telling of a lost link from a refusal."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from huggingface_hub import HfApi, RepoFile, constants, get_session, get_token
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import disable_progress_bars

from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.delivery.destinations.secrets import without_secrets
from eva_pipeline.delivery.errors import LinkLost, RateLimited

DATASET = "dataset"
# The Hub makes this file with the repository, and adds to it.
GIT_ATTRIBUTES = ".gitattributes"
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


def server() -> str:
    return without_secrets(constants.ENDPOINT)


def _hide_signatures(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage(), [get_token()]), ()
    return True


# It logs the whole address of a request that it tries again, and those of large files are presigned.
logging.getLogger("huggingface_hub.utils._http").addFilter(_hide_signatures)


class Client:
    def __init__(self, token: str) -> None:
        self._token, self.api = token, HfApi(token=token, library_name="eva-pipeline")

    def files(self, repo_id: str, commit: str) -> dict[str, RepoFile]:
        with self.doing(f"list {repo_id}"):
            tree = self.api.list_repo_tree(repo_id, recursive=True, revision=commit, repo_type=DATASET)
            return {
                each.path: each for each in tree if isinstance(each, RepoFile) and each.path != GIT_ATTRIBUTES
            }

    @contextmanager
    def downloaded(self, repo_id: str, commit: str, file: str) -> Iterator[Path]:
        """Read from the Hub itself, never from the user's cache."""
        with TemporaryDirectory() as cache:
            with self.doing(f"read {file} of {repo_id}"):
                path = self.api.hf_hub_download(
                    repo_id, file, repo_type=DATASET, revision=commit, cache_dir=cache
                )
            yield Path(path)

    @contextmanager
    def doing(self, action: str) -> Iterator[None]:
        """No error of the library's is kept as a cause, since it may quote a signed request."""
        try:
            yield
        except (OSError, httpx.HTTPError, RuntimeError, ValueError) as error:
            raise self._translated(error, action) from None

    def _translated(self, error: BaseException, action: str) -> DeliveryError:
        if isinstance(error, HfHubHTTPError):
            status = error.response.status_code
            said = without_secrets(error.server_message or error.response.reason_phrase, [self._token])
            cause = f"{said.rstrip('.')} ({status})"
            if status == 429 and (wait_sec := _asked_wait_sec(error.response, said)) is not None:
                return RateLimited(f"{server()} would not {action} yet: {cause}.", wait_sec + 1)
            if status in TRANSIENT_STATUSES:
                return LinkLost(f"{server()} failed to {action}: {cause}.")
            hint = "\nLog in with a token that may write there: hf auth login" if status in (401, 403) else ""
            return DeliveryError(f"{server()} refused to {action}: {cause}.{hint}")
        is_link = isinstance(error, httpx.TransportError | ConnectionError | TimeoutError)
        if is_link and not isinstance(error, OfflineModeIsEnabled):
            return LinkLost(f"The connection to {server()} failed ({type(error).__name__}).")
        if error.__cause__ is not None and not isinstance(error, ValueError):
            return self._translated(error.__cause__, action)
        said = without_secrets(str(error), [self._token]).rstrip(".")
        return DeliveryError(f"Could not {action}: {said}.")


def _asked_wait_sec(response: httpx.Response, said: str) -> int | None:
    """The limit on requests is told in a header, and that on commits only in the message."""
    if (limit := parse_ratelimit_headers(response.headers)) and not limit.remaining:
        return limit.reset_in_seconds
    if (seconds := response.headers.get("Retry-After", "")).isdecimal():
        return int(seconds)
    if told := re.search(r"retry this action in (?:about )?(\d+) (second|minute|hour)", said):
        return int(told[1]) * {"second": 1, "minute": 60, "hour": 3600}[told[2]]
    return None


@contextmanager
def connect(timeout_sec: float) -> Iterator[Client]:
    if (token := get_token()) is None:
        raise DeliveryError(
            "You are not logged in to the Hugging Face Hub. Run hf auth login, or set HF_TOKEN."
        )
    http = get_session()
    # Left to itself, the library waits on a silent server for ever.
    usual, http.timeout = http.timeout, httpx.Timeout(timeout_sec)
    try:
        with disable_progress_bars():
            yield Client(token)
    finally:
        http.timeout = usual
