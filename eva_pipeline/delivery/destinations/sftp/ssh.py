"""The `ssh` command for a server, and what its failures mean. Logging in is left to it."""

import math
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from eva_pipeline.base.errors import DeliveryError, SettingsError
from eva_pipeline.delivery.errors import LinkLost
from eva_pipeline.settings.sftp import Sftp

# These outrank the user's configuration. From the third on, they are what OpenSSH's own sftp sets.
FIXED_OPTIONS = (
    "StrictHostKeyChecking=yes",
    "NoHostAuthenticationForLocalhost=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
)
UNKNOWN_HOST = re.compile(r"No \S+ host key is known")
REFUSED_HOST = re.compile(r"Host key verification failed|revoked|@@@@@\s+@ +WARNING: RE")
REFUSED_LOGIN = re.compile(r"Permission denied \(|Too many authentication failures")


@dataclass(frozen=True)
class Ssh:
    settings: Sftp
    address: str
    """As `user@host:port`, with an alias resolved."""
    can_share: bool
    """Whether the user's configuration names a socket for a shared connection."""
    ciphers: list[str]
    """Those that it allows, GCM first, which processors have instructions for."""

    @classmethod
    def of(cls, settings: Sftp) -> Self:
        if settings.identity_file and not settings.identity_file.is_file():
            raise SettingsError(f"The identity_file {settings.identity_file} does not exist.")
        ended = _ask(settings, "-G", "-T")
        if ended.returncode:
            raise SettingsError(f"ssh cannot tell how to reach {settings.host}: {_one_line(ended.stderr)}")
        config = dict(line.partition(" ")[::2] for line in ended.stdout.splitlines())
        ciphers = sorted(config["ciphers"].split(","), key=lambda cipher: "gcm" not in cipher)
        return cls(settings, "{user}@{hostname}:{port}".format_map(config), "controlpath" in config, ciphers)

    def has_shared_connection(self) -> bool:
        return self.can_share and _ask(self.settings, "-O", "check").returncode == 0

    def sftp_command(self, *options: str) -> list[str]:
        patience = math.ceil(self.settings.timeout_sec)
        own = ["LogLevel=ERROR", f"Ciphers={','.join(self.ciphers)}"]
        own += [f"ConnectTimeout={patience}", f"ServerAliveInterval={patience}"]
        flags = [f"-o{option}" for option in (*FIXED_OPTIONS, *own, *options)]
        return [*_command(self.settings, *flags, "-s"), "sftp"]

    def failure(self, said: str, otherwise: str) -> DeliveryError:
        """`said` is what ssh printed."""
        cause = _one_line(said)
        if UNKNOWN_HOST.search(said):
            trusting = shlex.join(_command(self.settings, "-oStrictHostKeyChecking=ask"))
            return DeliveryError(
                f"The host key of {self.address} is unknown. Nothing was sent.\n"
                "Log in once, and accept its fingerprint if the server's administrator confirms it:\n"
                f"  {trusting}"
            )
        if REFUSED_HOST.search(said):
            return DeliveryError(f"ssh does not trust {self.address}. Nothing was sent. It says: {cause}")
        if REFUSED_LOGIN.search(said):
            return DeliveryError(
                f"{self.address} refused the login. Nothing was sent. ssh says: {cause}\n"
                "Check user, identity_file and the key's passphrase. For runs without a terminal, the key "
                "must be in the agent: run ssh-add."
            )
        return LinkLost(f"The connection to {self.address} failed: {(cause or otherwise).rstrip('.: ')}.")


def _command(settings: Sftp, *flags: str) -> list[str]:
    options = [f"Port={settings.port}"] if settings.port else []
    if settings.identity_file:
        # Otherwise the agent's keys go first, and a server hangs up after a few wrong ones.
        options += [f"IdentityFile={_quoted(settings.identity_file)}", "IdentitiesOnly=yes"]
    if settings.known_hosts:
        options += [f"UserKnownHostsFile={_quoted(settings.known_hosts)}", "GlobalKnownHostsFile=/dev/null"]
    user = ["-l", settings.user] if settings.user else []
    return ["ssh", *flags, *(f"-o{option}" for option in options), *user, "--", settings.host]


def _quoted(path: Path) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", str(path)).replace("%", "%%")
    return f'"{escaped}"'


def _ask(settings: Sftp, *flags: str) -> subprocess.CompletedProcess[str]:
    """For what ssh can answer without the server."""
    try:
        return subprocess.run(
            _command(settings, *flags),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=settings.timeout_sec,
        )
    except subprocess.TimeoutExpired:
        raise SettingsError(f"ssh gave no answer on {settings.host} in {settings.timeout_sec:g} s.") from None
    except FileNotFoundError:
        raise SettingsError("Delivery over SFTP needs OpenSSH's ssh, which is not installed.") from None


def _one_line(said: str) -> str:
    return " ".join(filter(None, (line.strip("@ ") for line in said.splitlines())))
