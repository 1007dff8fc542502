"""One login with several SFTP sessions, each carried by an `ssh` process."""

import logging
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import paramiko

from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.delivery.destinations.sftp.client import Client
from eva_pipeline.delivery.destinations.sftp.ssh import Ssh

# Small files are mostly waiting, which sessions overlap. OpenSSH allows ten by default.
SESSIONS = 4
LINK_ERRORS = (paramiko.SSHException, paramiko.SFTPError, EOFError, TimeoutError, ConnectionError)
EXIT_WAIT_SEC = 1

# Its log repeats, with tracebacks, what reaches the user here as a message.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@contextmanager
def connect(ssh: Ssh) -> Iterator[list[Client]]:
    """A connection that the user shares is joined. Otherwise the first session shares its own."""
    # A socket's path may have only about 100 bytes, which TMPDIR can exceed.
    with TemporaryDirectory(prefix="eva-ssh-", dir="/tmp") as folder, ExitStack() as stack:
        link = _Link(ssh, Path(folder, "stderr"), stack)
        own = [] if ssh.has_shared_connection() else [f"ControlPath={folder}/socket", "ControlPersist=no"]
        try:
            sessions = [link.log_in(f"ControlMaster={'yes' if own else 'no'}", *own)]
            # With that proxy, a session that cannot join the connection fails, and does not log in again.
            others = [link.pipe("ControlMaster=no", "ProxyCommand=false", *own) for _ in range(SESSIONS - 1)]
            with suppress(paramiko.SSHException, ConnectionError):  # The server allows fewer.
                sessions.extend(map(Client.over, others))
            yield sessions
        except LINK_ERRORS as error:
            raise link.failure(error) from error
        except OSError as error:
            raise DeliveryError(f"{ssh.address} refused a request: {error.strerror or error}.") from error


class _Link:
    def __init__(self, ssh: Ssh, stderr: Path, stack: ExitStack) -> None:
        self._ssh, self._stderr, self._stack = ssh, stderr, stack
        self._first: subprocess.Popen[bytes] | None = None
        self.patience_sec, self.moved_at = ssh.settings.timeout_sec, time.monotonic()
        self.has_stalled = False

    def log_in(self, *options: str) -> Client:
        """A person at a terminal may be asked for a passphrase or a code, and may take their time."""
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return Client.over(self.pipe(*options))
        pipe = self.pipe(*options, may_ask=True)
        self.moved_at = float("inf")
        return Client.over(pipe)

    def pipe(self, *options: str, may_ask: bool = False) -> "Pipe":
        near, far = socket.socketpair()
        self._stack.enter_context(near)
        # A jump host's ssh does not inherit BatchMode. With no terminal and no askpass, it cannot ask either.
        with far, self._stderr.open("ab") as stderr:
            process = subprocess.Popen(
                self._ssh.sftp_command(*options, *([] if may_ask else ["BatchMode=yes"])),
                stdin=far.fileno(),
                stdout=far.fileno(),
                stderr=subprocess.DEVNULL if self._first else stderr,
                env=None if may_ask else os.environ | {"SSH_ASKPASS_REQUIRE": "never", "DISPLAY": ""},
                start_new_session=not may_ask,
            )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)  # If this process ignores SIGTERM, so does ssh.
        self._first = self._first or process
        return Pipe(near, self)

    def failure(self, error: BaseException) -> DeliveryError:
        if self.has_stalled:
            return self._ssh.failure("", f"timed out after {self.patience_sec:g} s without an answer")
        if self._first:
            with suppress(subprocess.TimeoutExpired):
                self._first.wait(EXIT_WAIT_SEC)
        return self._ssh.failure(self._stderr.read_text(errors="replace"), str(error) or "the server hung up")


class Pipe:
    """What paramiko needs of a channel. It gives up once no session of the link has moved for too long."""

    def __init__(self, end: socket.socket, link: _Link) -> None:
        self._end, self._link = end, link
        end.setblocking(False)

    def send(self, data: bytes) -> int:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._end.send(rest) :]
            except BlockingIOError:
                self._wait(select.POLLOUT)
        return len(data)

    def recv(self, size: int) -> bytes:
        while True:
            try:
                received = self._end.recv(size)
            except BlockingIOError:
                self._wait(select.POLLIN)
            else:
                self._link.moved_at = time.monotonic()
                return received

    def recv_ready(self) -> bool:
        return self._poll(select.POLLIN, 0)

    def get_name(self) -> str:
        return "ssh"

    def _wait(self, event: int) -> None:
        started = time.monotonic()
        while not self._link.has_stalled:
            if self._poll(event, 0.1):
                return
            if time.monotonic() - max(started, self._link.moved_at) > self._link.patience_sec:
                self._link.has_stalled = True
        raise TimeoutError

    def _poll(self, event: int, wait_sec: float) -> bool:
        poll = select.poll()
        poll.register(self._end, event)
        return bool(poll.poll(1000 * wait_sec))
