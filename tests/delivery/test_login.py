import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import asyncssh
import paramiko
import pytest

from eva_pipeline import EvaError, upload_accepted
from tests.support.datasets import export
from tests.support.processes import eventually, free_port, require, running


@pytest.fixture
def send(raw):
    export(raw)
    return lambda server, **changes: upload_accepted(raw, "v3", config=server.config(**changes))


@pytest.fixture
def dot_ssh():
    (Path.home() / ".ssh").mkdir()
    return Path.home() / ".ssh"


def test_an_unknown_host_is_refused_with_a_command_that_trusts_it(send, any_server, dot_ssh):
    with pytest.raises(EvaError, match="unknown") as refusal:
        send(any_server, known_hosts=None)
    assert asyncssh.read_public_key(any_server.folder / "host.pub").get_fingerprint() in str(refusal.value)
    assert any_server.names() == []
    subprocess.run(str(refusal.value).splitlines()[-1], shell=True, check=True)
    assert send(any_server, known_hosts=None).delivered_at


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("{name} {other}", "has changed"),
        ("{name} {own}@revoked * {own}", "revoked"),
        ("*,!{name} {own}", "unknown"),
    ],
)
def test_a_wrong_host_key_is_refused(send, any_server, tmp_path, lines, cause):
    keys = {
        "own": (any_server.folder / "host.pub").read_text(),
        "other": (any_server.folder / "client.pub").read_text(),
    }
    (tmp_path / "hosts").write_text(lines.format(name=f"[127.0.0.1]:{any_server.port}", **keys))
    with pytest.raises(EvaError, match=cause):
        send(any_server, known_hosts=str(tmp_path / "hosts"))
    assert any_server.names() == []


def test_an_included_alias_a_default_key_and_a_hashed_host_work(send, any_server, dot_ssh):
    shutil.copy(any_server.folder / "client", dot_ssh / "id_ed25519")
    (dot_ssh / "config").write_text("Include *.conf\nHost other\n  Port 1\n")
    (dot_ssh / "lab.conf").write_text(f"Host cluster\n  HostName 127.0.0.1\n  Port {any_server.port}\n")
    hashed = paramiko.HostKeys.hash_host(f"[127.0.0.1]:{any_server.port}")
    (dot_ssh / "known_hosts").write_text(
        f"@cert-authority * x y\njunk\n{hashed} {(any_server.folder / 'host.pub').read_text()}"
    )
    assert send(
        any_server, host="cluster", port=None, user=None, identity_file=None, known_hosts=None
    ).delivered_at


def test_a_proxy_command_carries_the_connection(send, server, dot_ssh, tmp_path):
    (tmp_path / "proxy.py").write_text(PROXY)
    (dot_ssh / "config").write_text(
        f"Host *\n  ProxyCommand {sys.executable} {tmp_path}/proxy.py {server.port}\n"
    )
    assert send(server, port=free_port()).delivered_at


def test_the_agent_is_asked(send, server, tmp_path, monkeypatch):
    with TemporaryDirectory() as short, running([require("ssh-agent"), "-D", "-a", f"{short}/agent"]):
        monkeypatch.setenv("SSH_AUTH_SOCK", f"{short}/agent")
        eventually(lambda: subprocess.run(["ssh-add", server.folder / "client"]).returncode == 0)
        assert send(server, identity_file=None).delivered_at


@pytest.mark.parametrize("passphrase", [None, "secret"])
def test_a_key_that_cannot_log_in_is_named_and_never_shown(send, any_server, tmp_path, passphrase):
    asyncssh.generate_private_key("ssh-ed25519").write_private_key(tmp_path / "key", passphrase=passphrase)
    with pytest.raises(EvaError, match=r"(?s)accepted no key \(tried .*/key.*ssh-add") as refusal:
        send(any_server, identity_file=str(tmp_path / "key"))
    assert "PRIVATE" not in str(refusal.value)


PROXY = """
import os, select, socket, sys
link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
while True:
    for end in select.select([0, link.fileno()], [], [])[0]:
        block = os.read(end, 65536) or sys.exit()
        os.write(1 if end else link.fileno(), block)
"""
