"""A boto3 client, and the telling of a lost link from a refusal."""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.delivery.destinations.secrets import without_secrets
from eva_pipeline.delivery.errors import LinkLost
from eva_pipeline.settings.s3 import S3

CONNECTIONS = 32
# A request that fails is tried again at once, which costs one part and not the whole file.
REQUEST_ATTEMPTS = 3
LINK_ERRORS = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
TRANSIENT_CODES = ("RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch")


class Client:
    def __init__(self, settings: S3) -> None:
        self._server = settings.endpoint_url or "S3"
        config = Config(
            connect_timeout=settings.timeout_sec,
            read_timeout=settings.timeout_sec,
            retries={"mode": "standard", "total_max_attempts": min(settings.attempts, REQUEST_ATTEMPTS)},
            max_pool_connections=CONNECTIONS,
            request_checksum_calculation="when_required",  # It would add a CRC-32 to our MD5.
        )
        try:
            aws = boto3.Session(region_name=settings.region)
            if (found := aws.get_credentials()) is None:
                raise exceptions.NoCredentialsError
            keys = found.get_frozen_credentials()
            self._secrets = [keys.access_key, keys.secret_key, keys.token]
            self.s3 = aws.client("s3", endpoint_url=settings.endpoint_url, config=config)
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as error:
            # Only its kind is said: its text may quote a credential helper's output.
            raise DeliveryError(
                f"AWS's credentials or configuration cannot be used ({type(error).__name__}).\n"
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, as for the aws command."
            ) from None
        for operation in ("PutObject", "UploadPart"):
            self.s3.meta.events.register(f"provide-client-params.s3.{operation}", _add_md5)

    @contextmanager
    def doing(self, action: str) -> Iterator[None]:
        """No error of the library's is kept as a cause, since it may quote a signed request."""
        try:
            yield
        except exceptions.ClientError as error:
            said = error.response.get("Error", {})
            cause = without_secrets(f"{said.get('Message')} ({said.get('Code')})", self._secrets)
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            if status in (429, 500, 502, 503, 504) or said.get("Code") in TRANSIENT_CODES:
                raise LinkLost(f"{self._server} failed to {action}: {cause}.") from None
            raise DeliveryError(f"{self._server} refused to {action}: {cause}.") from None
        except LINK_ERRORS as error:
            raise LinkLost(f"The connection to {self._server} failed ({type(error).__name__}).") from None
        except exceptions.BotoCoreError as error:
            raise DeliveryError(f"Could not {action} ({type(error).__name__}).") from None


def _add_md5(params: dict[str, Any], **_: object) -> None:
    """The one checksum that every server compares. Cloudflare R2 and Google refuse a second beside it."""
    body = params["Body"]
    digest = hashlib.md5(body.read(), usedforsecurity=False).digest()
    body.seek(0)
    params["ContentMD5"] = base64.b64encode(digest).decode()
