"""One SSH connection with several SFTP channels, and the telling of a lost link from a refusal."""

import errno
import logging
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import paramiko

from eva_pipeline.delivery.endpoint import Endpoint
from eva_pipeline.delivery.host_keys import KnownHosts
from eva_pipeline.errors import DeliveryError

# Small files are mostly waiting, which channels overlap. OpenSSH allows ten by default.
CHANNELS = 4
LINK_ERRORS = (paramiko.SSHException, paramiko.SFTPError, EOFError, TimeoutError, ConnectionError)

# Its log repeats, with tracebacks, what reaches the user here as a message.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class LinkLost(DeliveryError):
    """The connection could not be made, broke or stalled. Another attempt may get further."""


@dataclass(frozen=True)
class Connection:
    transport: paramiko.Transport
    channels: list[paramiko.SFTPClient]

    @property
    def sftp(self) -> paramiko.SFTPClient:
        return self.channels[0]

    @property
    def is_up(self) -> bool:
        return self.transport.is_active() and not any(sftp.sock.closed for sftp in self.channels)


@contextmanager
def connect(endpoint: Endpoint, timeout_sec: float) -> Iterator[Connection]:
    connection = None
    with ExitStack() as stack:
        try:
            link = stack.enter_context(_Watched(_link(endpoint, timeout_sec, stack), timeout_sec))
            transport = _log_in(stack.enter_context(paramiko.SSHClient()), endpoint, link, timeout_sec)
            connection = Connection(transport, [_channel(transport, timeout_sec)])
            with suppress(paramiko.ChannelException):  # The server allows fewer.
                while len(connection.channels) < CHANNELS:
                    connection.channels.append(_channel(transport, timeout_sec))
            yield connection
        except (*LINK_ERRORS, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "no answer"
            if connection is not None and connection.is_up and not isinstance(error, LINK_ERRORS):
                raise DeliveryError(f"{endpoint} refused a request: {cause}.") from error
            if isinstance(error, TimeoutError) or (connection is not None and link.has_stalled):
                cause = f"timed out after {timeout_sec:g} s without an answer"
            raise LinkLost(f"The connection to {endpoint} failed: {cause.rstrip(': ')}.") from error


class _Watched(socket.socket):
    """A socket that gives up on a silent peer. Left to itself, paramiko waits on one for ever."""

    def __init__(self, plain: socket.socket, patience_sec: float) -> None:
        super().__init__(fileno=plain.detach())
        self._patience_sec, self._moved_at = patience_sec, time.monotonic()

    @property
    def has_stalled(self) -> bool:
        return time.monotonic() - self._moved_at > self._patience_sec

    def send(self, *arguments: Any) -> int:
        sent = super().send(*arguments)
        self._moved_at = time.monotonic()
        return sent

    def recv(self, *arguments: Any) -> bytes:
        try:
            received = super().recv(*arguments)
        except TimeoutError:
            if self.has_stalled:
                raise ConnectionAbortedError(errno.ECONNABORTED, "timed out without an answer") from None
            raise
        self._moved_at = time.monotonic()
        return received


def _link(endpoint: Endpoint, timeout_sec: float, stack: ExitStack) -> socket.socket:
    if endpoint.proxy_command is None:
        link = socket.create_connection((endpoint.host, endpoint.port), timeout_sec)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return link
    link, far_end = socket.socketpair()
    with far_end:
        pipe = far_end.fileno()
        proxy = subprocess.Popen(f"exec {endpoint.proxy_command}", shell=True, stdin=pipe, stdout=pipe)
    stack.enter_context(proxy)
    stack.callback(proxy.kill)
    return link


def _log_in(
    client: paramiko.SSHClient, endpoint: Endpoint, link: socket.socket, timeout_sec: float
) -> paramiko.Transport:
    known = KnownHosts(endpoint)
    client.set_missing_host_key_policy(known)
    try:
        client.connect(
            endpoint.host,
            endpoint.port,
            endpoint.user,
            key_filename=[str(path) for path in endpoint.identity_files],  # type: ignore[arg-type]
            sock=link,
            banner_timeout=timeout_sec,
            auth_timeout=timeout_sec,
            channel_timeout=timeout_sec,
            transport_factory=partial(_transport, known),
        )
    except (paramiko.SSHException, ValueError) as error:
        transport = client.get_transport()
        is_refusal = isinstance(error, paramiko.AuthenticationException) and "timeout" not in str(error)
        if not is_refusal and not (transport and transport.is_active() and transport.initial_kex_done):
            raise
        tried = ", ".join(map(str, endpoint.identity_files)) or "the default keys"
        raise DeliveryError(
            f"{endpoint} accepted no key (tried {tried} and the SSH agent). Nothing was sent.\n"
            "Check user and identity_file. A key with a passphrase must be in the agent: run ssh-add."
        ) from None
    transport = client.get_transport()
    assert transport is not None
    return transport


def _transport(known: KnownHosts, link: socket.socket, **options: Any) -> paramiko.Transport:
    transport = paramiko.Transport(link, **options)
    security = transport.get_security_options()
    security.key_types = sorted(security.key_types, key=lambda kind: not known.prefers(kind))
    # GCM encrypts and signs in one pass, which takes a third off the transfer's processor time.
    security.ciphers = sorted(security.ciphers, key=lambda cipher: "gcm" not in cipher)
    return transport


def _channel(transport: paramiko.Transport, timeout_sec: float) -> paramiko.SFTPClient:
    channel = transport.open_session(timeout=timeout_sec)
    channel.settimeout(timeout_sec)
    channel.invoke_subsystem("sftp")
    return paramiko.SFTPClient(channel)
