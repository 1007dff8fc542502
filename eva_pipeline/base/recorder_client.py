"""Talks to a running recorder's HTTP interface."""

import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

from eva_pipeline.base import loopback
from eva_pipeline.base.errors import EvaError

TIMEOUT_SEC = 30


class NoRecorder(EvaError):
    """Nothing that speaks like a recorder listens on the port."""


class RecorderClient:
    def __init__(self, port: int, timeout_sec: float = TIMEOUT_SEC) -> None:
        self._url, self._timeout_sec = loopback.url(port), timeout_sec

    def status(self) -> dict[str, Any]:
        return self._json("/status", None)

    def command(self, name: str, **arguments: object) -> dict[str, Any]:
        """`select`, `start`, `stop`, `cancel`, `restore`, `retry`, `arm` or `disarm`."""
        return self._json(f"/{name}", json.dumps(arguments).encode())

    def preview(self, camera: str) -> bytes:
        return self._request(f"/preview/{urllib.parse.quote(camera, safe='')}.jpg", None)

    def _json(self, path: str, body: bytes | None) -> dict[str, Any]:
        try:
            return dict(json.loads(self._request(path, body)))
        except (ValueError, TypeError):
            raise self._absent() from None

    def _request(self, path: str, body: bytes | None) -> bytes:
        request = urllib.request.Request(self._url + path, body, {"Content-Type": "application/json"})
        try:
            with loopback.OPENER.open(request, timeout=self._timeout_sec) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            with error:
                if error.code in (400, 409) and error.headers.get_content_type() == "application/json":
                    raise EvaError(json.load(error).get("error")) from None
            raise self._absent() from None
        except TimeoutError:
            raise NoRecorder(
                f"The recorder at {self._url} has not answered for {self._timeout_sec:g} s. "
                "It may not be recording."
            ) from None
        except (OSError, http.client.HTTPException):
            raise self._absent() from None

    def _absent(self) -> NoRecorder:
        return NoRecorder(f"No recorder is running at {self._url}. Start one with: eva-recorder run")
