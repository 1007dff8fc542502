"""paramiko's SFTP client, with three OpenSSH extensions that it lacks, and a quicker way to write a file."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Self, cast

import paramiko
from paramiko.sftp import (
    CMD_CLOSE,
    CMD_EXTENDED,
    CMD_HANDLE,
    CMD_OPEN,
    CMD_SETSTAT,
    CMD_STATUS,
    CMD_VERSION,
    CMD_WRITE,
    SFTP_FLAG_CREATE,
    SFTP_FLAG_TRUNC,
    SFTP_FLAG_WRITE,
    SFTP_OK,
    int64,
)

HARDLINK = "hardlink@openssh.com"
COPY_DATA = "copy-data"
LIMITS = "limits@openssh.com"
MAX_WRITE_BYTES = 2**18
POSIX_RENAME = "posix-rename@openssh.com"


class Client(paramiko.SFTPClient):
    extensions: frozenset[str] = frozenset()
    """Those that the server announced."""

    @classmethod
    def over(cls, pipe: object) -> Self:
        return cls(cast(paramiko.Channel, pipe))

    def largest_write(self) -> int | None:
        """Each request has an answer, and handling those is half the work."""
        if LIMITS not in self.extensions:
            return None
        _, answer = self._request(CMD_EXTENDED, LIMITS)
        _packet, _read, write = (answer.get_int64() for _ in range(3))
        return min(write, MAX_WRITE_BYTES)

    def hardlink(self, source: str, target: str) -> None:
        self._request(CMD_EXTENDED, HARDLINK, source, target)

    def copy_data(self, source: paramiko.SFTPFile, target: paramiko.SFTPFile, start: int, size: int) -> None:
        span = (source.handle, int64(start), int64(size), target.handle, int64(start))
        self._request(CMD_EXTENDED, COPY_DATA, *span)

    def write_file(
        self, path: str, blocks: Iterable[bytes], start: int, confirm: Callable[[int], None]
    ) -> None:
        """Write what lies beyond `start`. `confirm` hears how far the server has taken every byte.

        paramiko's own files copy each block several times, and overlook a refusal of the close.
        """
        flags = SFTP_FLAG_WRITE if start else SFTP_FLAG_WRITE | SFTP_FLAG_CREATE | SFTP_FLAG_TRUNC
        kind, answer = self._request(CMD_OPEN, path, flags, paramiko.SFTPAttributes())
        if kind != CMD_HANDLE:
            raise paramiko.SFTPError("Expected a handle")
        handle, position, answers = answer.get_binary(), 0, _Answers(confirm)
        for block in blocks:
            if unsent := block[max(0, start - position) :]:
                at = max(start, position)
                answers.awaited[self._async_request(answers, CMD_WRITE, handle, int64(at), unsent)] = at
            position += len(block)
            while self.sock.recv_ready():
                self._read_response()
            if answers.refusal:
                break
        answers.awaited[self._async_request(answers, CMD_CLOSE, handle)] = position
        self._await(answers)

    def set_modes(self, modes: dict[str, int]) -> None:
        """Without waiting for each answer in turn."""
        answers = _Answers(lambda _: None)
        for path, mode in modes.items():
            attributes = paramiko.SFTPAttributes()
            attributes.st_mode = mode
            answers.awaited[self._async_request(answers, CMD_SETSTAT, path, attributes)] = 0
            while self.sock.recv_ready():
                self._read_response()
        self._await(answers)

    def _await(self, answers: "_Answers") -> None:
        while answers.awaited:
            self._read_response()
        if answers.refusal:
            self._convert_status(answers.refusal)

    def _read_packet(self) -> tuple[int, bytes]:
        """paramiko reads the server's greeting, and drops the list of extensions in it."""
        kind, body = super()._read_packet()  # type: ignore[misc]
        if kind == CMD_VERSION:
            greeting = paramiko.Message(body[4:])
            while greeting.get_remainder():
                name, _version = greeting.get_string(), greeting.get_string()
                self.extensions |= {name.decode(errors="replace")}
        return kind, body

    if TYPE_CHECKING:

        def _request(self, kind: int, *arguments: object) -> tuple[int, paramiko.Message]: ...
        def _async_request(self, listener: object, kind: int, *arguments: object) -> int: ...
        def _read_response(self) -> object: ...
        def _convert_status(self, answer: paramiko.Message) -> None: ...


class _Answers:
    """To requests that do not wait for one another."""

    def __init__(self, confirm: Callable[[int], None]) -> None:
        self._confirm = confirm
        self.awaited: dict[int, int] = {}
        """The place in the file of each request, by its number."""
        self.refusal: paramiko.Message | None = None

    def _async_response(self, kind: int, answer: paramiko.Message, number: int) -> None:
        """paramiko calls this with each."""
        if kind != CMD_STATUS:
            raise paramiko.SFTPError("Expected a status")
        status, first_awaited = answer.get_remainder(), next(iter(self.awaited.values()))
        del self.awaited[number]
        if answer.get_int() != SFTP_OK:
            self.refusal = self.refusal or paramiko.Message(status)
        if self.refusal is None:
            self._confirm(next(iter(self.awaited.values()), first_awaited))
