"""Host keys are always checked, and never learnt: trusting a server is the user's decision."""

import shlex
from fnmatch import fnmatchcase

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from eva_pipeline.dataset.documents import read_text
from eva_pipeline.delivery.endpoint import Endpoint
from eva_pipeline.errors import DeliveryError


class KnownHosts(paramiko.MissingHostKeyPolicy):
    """Reads `known_hosts` itself, since paramiko fails on `@revoked` lines and ignores wildcards."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._trusted: list[paramiko.PKey] = []
        self._revoked: list[paramiko.PKey] = []
        for path in endpoint.known_hosts:
            for line in read_text(path).split("\n") if path.is_file() else []:
                self._learn(line.split())

    def prefers(self, algorithm: str) -> bool:
        """Whether a key of this kind is known, so that the server is asked for that one first."""
        kind = "ssh-rsa" if algorithm.startswith("rsa-sha2") and "cert" not in algorithm else algorithm
        return any(key.get_name() == kind for key in self._trusted)

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        name, path = self._endpoint.key_name, self._endpoint.known_hosts[0]
        shown = f"{key.get_name()} {key.fingerprint}"
        if key in self._revoked:
            raise DeliveryError(f"The host key of {name}, {shown}, is marked @revoked. Nothing was sent.")
        if key in self._trusted:
            return
        if self._trusted:
            raise DeliveryError(
                f"The host key of {name} has changed: it is now {shown}. Nothing was sent.\n"
                "Someone may be in between. If its administrator confirms the new key, remove the old:\n"
                f"  {shlex.join(['ssh-keygen', '-R', name, '-f', str(path)])}"
            )
        line = f"{name} {key.get_name()} {key.get_base64()}"
        raise DeliveryError(
            f"The host key of {name} is unknown: {shown}. Nothing was sent.\n"
            "If the server's administrator confirms that fingerprint, trust it with:\n"
            f"  echo {shlex.quote(line)} >> {shlex.quote(str(path))}"
        )

    def _learn(self, words: list[str]) -> None:
        marker = words.pop(0) if words and words[0].startswith("@") else None
        try:
            if len(words) < 3 or marker not in (None, "@revoked") or not self._is_ours(words[0]):
                return
            entry = HostKeyEntry.from_line(" ".join(words[:3]))
        except (InvalidHostKey, paramiko.SSHException, ValueError, AssertionError):
            return  # Like OpenSSH, pass over a line that cannot be read. It can only make us trust less.
        if entry is not None and entry.key is not None:
            (self._revoked if marker else self._trusted).append(entry.key)

    def _is_ours(self, names: str) -> bool:
        name = self._endpoint.key_name.lower()
        if names.startswith("|1|"):
            return paramiko.HostKeys.hash_host(name, names) == names
        patterns = names.lower().replace("[", "[[]").split(",")
        matching = [pattern for pattern in patterns if fnmatchcase(name, pattern.removeprefix("!"))]
        return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
