"""Real SFTP servers on loopback, and a relay that breaks connections to them."""

import asyncio
import getpass
import json
import os
import shlex
import shutil
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import asyncssh
import pytest

from tests.support.processes import eventually, free_port, is_listening, require, running


@dataclass
class Server:
    folder: Path
    port: int = field(default_factory=free_port)

    def __post_init__(self):
        self.folder.mkdir()
        for name in ("host", "client"):
            key = asyncssh.generate_private_key("ssh-ed25519")
            key.write_private_key(self.folder / name)
            key.write_public_key(self.folder / f"{name}.pub")
            (self.folder / name).chmod(0o600)

    @property
    def remote_dir(self):
        return self.folder / "remote" / "robots"

    def section(self, **changes):
        """The settings for this server, which is trusted at whatever port they name."""
        values = {
            "host": "127.0.0.1",
            "port": self.port,
            "user": getpass.getuser(),
            "identity_file": str(self.folder / "client"),
            "known_hosts": str(self.folder / "known_hosts"),
            "remote_dir": str(self.remote_dir),
        } | changes
        (self.folder / "known_hosts").write_text(f"[127.0.0.1]:* {(self.folder / 'host.pub').read_text()}")
        lines = [f"{key} = {json.dumps(value)}" for key, value in values.items() if value is not None]
        return "\n".join(["[collection.storage.sftp]", *lines, ""])

    def config(self, **changes):
        (self.folder / "eva.toml").write_text(self.section(**changes))
        return self.folder / "eva.toml"

    def names(self):
        """All that is in `remote_dir` but the pointers to the latest, and the notes that point to those."""
        return sorted(
            path.name
            for path in self.remote_dir.glob("*")
            if not path.name.endswith((".latest", ".SUPERSEDED.txt"))
        )


@contextmanager
def openssh(folder, flags="", log_level="ERROR"):
    sshd, server = require("sshd"), Server(folder)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{server.port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/client.pub\nPasswordAuthentication no\nLogLevel {log_level}\n"
        f"UsePAM no\nSubsystem sftp internal-sftp\nForceCommand internal-sftp {flags}\n"
    )
    with running([sshd, "-D", "-f", folder / "sshd_config", "-E", folder / "log"]):
        eventually(lambda: is_listening(server.port))
        yield server


@contextmanager
def async_ssh(folder, behaviour=asyncssh.SFTPServer):
    server, loop = Server(folder), asyncio.new_event_loop()

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            server.port,
            server_host_keys=[folder / "host"],
            authorized_client_keys=str(folder / "client.pub"),
            sftp_factory=behaviour,
        )

    async def close():
        acceptor.close()
        for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    acceptor = loop.run_until_complete(listen())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield server
    finally:
        asyncio.run_coroutine_threadsafe(close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


@pytest.fixture(autouse=True)
def own_ssh_folder(tmp_path, tmp_path_factory, monkeypatch):
    """ssh finds ~/.ssh by the passwd entry, not by $HOME. This one is the real ssh, kept to the test's."""
    if (ssh := shutil.which("ssh")) is None:
        return
    folder, dot_ssh = tmp_path_factory.mktemp("ssh"), tmp_path / "home" / ".ssh"
    (folder / "config").write_text(
        f'Include "{dot_ssh}/config"\nUserKnownHostsFile "{dot_ssh}/known_hosts"\n'
        f'IdentityFile "{dot_ssh}/id_ed25519"\nGlobalKnownHostsFile none\nBatchMode yes\n'
    )
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {shlex.join([ssh, "-F", str(folder / "config")])} "$@"\n')
    (folder / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.fixture(params=[pytest.param(openssh, marks=pytest.mark.slow), async_ssh])
def any_server(request, tmp_path):
    with request.param(tmp_path / "server") as started:
        yield started


@pytest.fixture
def server(tmp_path):
    with async_ssh(tmp_path / "server") as started:
        yield started


class Relay:
    """Passes each connection on for as many bytes as its budget, then cuts it or falls silent."""

    def __init__(self, port, budgets, *, stall=False, alter=bytes):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.connections, self.bytes = self._listener.getsockname()[1], 0, 0
        self._target, self.budgets, self._stall, self._open = port, iter(budgets), stall, []
        self._alter = alter
        self.cut = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in (self._listener, *self._open):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def drop(self):
        for each in self._open:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._target))
                self.connections += 1
                self._open += [near, far]
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                for ends in ((near, far, next(self.budgets, 2**62)), (far, near, 2**62)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, budget):
        with suppress(OSError):
            while budget > 0 and (block := source.recv(min(budget, 65536))):
                sink.sendall(self._alter(block))
                budget -= len(block)
                self.bytes += len(block)
            if budget > 0 or not self._stall:
                sink.shutdown(socket.SHUT_WR)
            self.cut.set()
            while not self._stall and source.recv(65536):  # Otherwise its sender would wait, as in a stall.
                pass
