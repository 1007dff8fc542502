"""Whom to connect to and how: the settings, with `~/.ssh/config` filling in what they leave out."""

import getpass
import glob
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import paramiko

from eva_pipeline.dataset.documents import read_text
from eva_pipeline.errors import SettingsError
from eva_pipeline.settings.sftp import Sftp

SSH_PORT = 22
INCLUDE = re.compile(r"^[ \t]*include[ \t=]+(.+)$", re.IGNORECASE | re.MULTILINE)
MAX_INCLUDE_DEPTH = 16
DEFAULT_KNOWN_HOSTS = "~/.ssh/known_hosts"
SYSTEM_KNOWN_HOSTS = Path("/etc/ssh/ssh_known_hosts")


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    user: str
    identity_files: list[Path]
    known_hosts: list[Path]
    key_name: str
    """What `known_hosts` calls this server."""
    proxy_command: str | None

    @classmethod
    def of(cls, sftp: Sftp) -> Self:
        for path in filter(None, [sftp.identity_file]):
            if not path.is_file():
                raise SettingsError(f"The identity_file {path} does not exist.")
        config = _ssh_config(sftp)
        host, port = config["hostname"], config.as_int("port") if "port" in config else SSH_PORT
        identities = [Path(name).expanduser() for name in config.get("identityfile", [])]
        known = [
            Path(n).expanduser() for n in shlex.split(config.get("userknownhostsfile", DEFAULT_KNOWN_HOSTS))
        ]
        return cls(
            host=host,
            port=port,
            user=config.get("user") or getpass.getuser(),
            identity_files=[path for path in (sftp.identity_file, *identities) if path and path.is_file()],
            known_hosts=[sftp.known_hosts] if sftp.known_hosts else [*known, SYSTEM_KNOWN_HOSTS],
            key_name=config.get("hostkeyalias") or (host if port == SSH_PORT else f"[{host}]:{port}"),
            proxy_command=config.get("proxycommand") or _jump(config.get("proxyjump", "none"), host, port),
        )

    def __str__(self) -> str:
        return f"{self.user}@{self.host}:{self.port}"


def _ssh_config(sftp: Sftp) -> paramiko.SSHConfigDict:
    path = Path("~/.ssh/config").expanduser()
    # The first value of a key wins, so these outrank the file, and %p and %r in it expand to them.
    given = "".join(f"{key} {value}\n" for key, value in (("Port", sftp.port), ("User", sftp.user)) if value)
    try:
        config = paramiko.SSHConfig.from_text(given + _with_includes(path, 0)).lookup(sftp.host)
        int(config.get("port", SSH_PORT))
    except (paramiko.SSHException, ValueError) as error:
        raise SettingsError(f"{path} cannot be used: {error}") from error
    return config


def _with_includes(path: Path, depth: int) -> str:
    """The file's text with its Include lines, which paramiko passes over, replaced by what they name."""

    def included(match: re.Match[str]) -> str:
        patterns = (Path("~/.ssh").expanduser() / Path(word).expanduser() for word in shlex.split(match[1]))
        files = [Path(name) for pattern in patterns for name in sorted(glob.glob(str(pattern)))]  # noqa: PTH207
        blocks = re.findall(r"(?im)^[ \t]*(?:host|match)[ \t=].*$", match.string[: match.start()])
        resumed = blocks[-1] if blocks else "Host *"
        return "".join(f"{_with_includes(file, depth + 1)}\n{resumed}\n" for file in files)

    if depth > MAX_INCLUDE_DEPTH:
        raise ValueError("its Include lines go round in a circle")
    return INCLUDE.sub(included, read_text(path)) if path.is_file() else ""


def _jump(hops: str, host: str, port: int) -> str | None:
    """The command that OpenSSH itself runs for a ProxyJump."""
    if hops.lower() == "none":
        return None
    *earlier, last = hops.split(",")
    through = ["-J", ",".join(earlier)] if earlier else []
    config = ["-F", str(Path("~/.ssh/config").expanduser())]
    return shlex.join(
        ["ssh", *config, *through, "-W", f"[{host}]:{port}", f"ssh://{last.removeprefix('ssh://')}"]
    )
