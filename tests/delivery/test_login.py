import getpass
import os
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
from tests.support.processes import command, eventually, free_port, require, running
from tests.support.sftp import openssh

pytestmark = pytest.mark.slow


@pytest.fixture
def send(tables):
    export(tables)
    return lambda server, **changes: upload_accepted(tables, "v3", config=server.config(**changes))


@pytest.fixture
def dot_ssh():
    (Path.home() / ".ssh").mkdir()
    return Path.home() / ".ssh"


@pytest.fixture
def sshd(tmp_path):
    with openssh(tmp_path / "server") as started:
        yield started


@pytest.fixture
def agent(monkeypatch):
    with TemporaryDirectory() as short, running([require("ssh-agent"), "-D", "-a", f"{short}/agent"]):
        monkeypatch.setenv("SSH_AUTH_SOCK", f"{short}/agent")
        eventually(lambda: subprocess.run(["ssh-add", "-l"], capture_output=True).returncode == 1)
        yield f"{short}/agent"


def new_key(path, *options):
    subprocess.run([require("ssh-keygen"), "-q", "-N", "", "-f", path, *options], check=True)
    return path


def crowd_the_agent(folder, last):
    """sshd hangs up after six wrong keys."""
    strangers = [new_key(folder / f"stranger{number}", "-t", "ed25519") for number in range(6)]
    subprocess.run(["ssh-add", "-q", *strangers, last], check=True)


def cluster(server):
    return (
        f"Host cluster\n  HostName 127.0.0.1\n  Port {server.port}\n"
        f"  UserKnownHostsFile {server.folder}/known_hosts\n"
    )


def test_an_unknown_host_is_refused_with_a_command_that_trusts_it(send, any_server, dot_ssh):
    (dot_ssh / "config").write_text("StrictHostKeyChecking no\nLogLevel QUIET\n")
    with pytest.raises(EvaError, match="unknown") as refusal:
        send(any_server, known_hosts=None)
    assert any_server.names() == [] and not (dot_ssh / "known_hosts").exists()
    saying_yes = str(refusal.value).splitlines()[-1].replace("=ask", "=accept-new")
    subprocess.run(saying_yes, shell=True, stdin=subprocess.DEVNULL, capture_output=True)
    assert send(any_server, known_hosts=None).delivered_at


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("{name} {other}", "has changed"),
        ("{name} {own}@revoked * {own}", "revoked"),
        ("127.0.0.1 {other}", "unknown"),
        ("127.0.0.1 {own}{name} {other}", "has changed"),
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


@pytest.mark.parametrize(
    "decoy",
    [
        "Host old # was cluster\n  Port {port}\n",
        "Match Host other\n  Port {port}\n",
        "Host other\n  Include {dot_ssh}/other.conf\n",
        "Host cluster\n  HostName 127.0.0.1 # the new one\n  User {user} # not the admin\n",
    ],
)
def test_the_server_is_the_one_that_ssh_would_choose(send, sshd, dot_ssh, decoy):
    port, user = free_port(), getpass.getuser()
    (dot_ssh / "other.conf").write_text(f"Host cluster\n  Port {port}\n")
    (dot_ssh / "config").write_text(decoy.format(port=port, dot_ssh=dot_ssh, user=user) + cluster(sshd))
    delivery = send(sshd, host="cluster", port=None, user=None, known_hosts=None)
    assert (delivery.server, sshd.names()) == (f"{user}@127.0.0.1:{sshd.port}", ["cups_lerobot_v3"])


def test_the_settings_outrank_the_config_and_fill_its_tokens(send, sshd, dot_ssh):
    shutil.copy(sshd.folder / "client", dot_ssh / f"my key {sshd.port}")
    (dot_ssh / "config").write_text(
        f'Host *\n  Port {free_port()}\n  User nobody\n  IdentityFile "${{HOME}}/.ssh/my key %p"\n'
        f'  UserKnownHostsFile "{dot_ssh}/no such file" {sshd.folder}/known_hosts\n'
    )
    assert send(sshd, identity_file=None, known_hosts=None).delivered_at


def test_a_config_that_ssh_refuses_is_refused_in_its_words(send, sshd, dot_ssh):
    (dot_ssh / "config").write_text("HostNmae cluster\n")
    with pytest.raises(EvaError, match="config: line 1: Bad configuration option: hostnmae"):
        send(sshd)
    assert sshd.names() == []


def test_without_ssh_the_message_says_so(send, sshd, dot_ssh, monkeypatch):
    monkeypatch.setenv("PATH", str(dot_ssh))
    with pytest.raises(EvaError, match="needs OpenSSH's ssh"):
        send(sshd)


def test_a_host_in_the_list_of_revoked_keys_is_refused(send, sshd, dot_ssh):
    (dot_ssh / "config").write_text(f"RevokedHostKeys {sshd.folder}/host.pub\n")
    with pytest.raises(EvaError, match=r"does not trust.*revoked"):
        send(sshd)
    assert sshd.names() == []


def test_paths_reach_ssh_as_they_are(send, sshd, tmp_path):
    (folder := tmp_path / '100% "my" \\keys').mkdir()
    sshd.config()
    key, hosts = (shutil.copy(sshd.folder / name, folder) for name in ("client", "known_hosts"))
    assert send(sshd, identity_file=key, known_hosts=hosts).delivered_at


def test_all_sessions_go_through_one_login(send, tmp_path):
    with openssh(tmp_path / "server", log_level="VERBOSE") as server:
        send(server)
    log = (server.folder / "log").read_text()
    assert (log.count("Accepted publickey"), log.count("Starting session")) == (1, 4)


def test_the_users_shared_connection_is_joined_and_left_open(send, sshd, dot_ssh):
    sshd.config()
    with TemporaryDirectory() as short:
        (dot_ssh / "config").write_text(f"{cluster(sshd)}  ControlPath {short}/socket\n")
        with running(["ssh", "-MN", "-i", sshd.folder / "client", "cluster"]) as master:
            eventually(Path(short, "socket").exists)
            assert send(sshd, host="cluster", identity_file=None).delivered_at
            assert master.poll() is None


def test_only_a_person_at_a_terminal_is_asked_for_a_passphrase(tables, send, sshd, dot_ssh, monkeypatch):
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", "a secret", "-f", sshd.folder / "client"], check=True)
    (dot_ssh / "config").write_text("BatchMode no\n")
    (dot_ssh / "askpass").write_text("#!/bin/sh\necho a secret\n")
    (dot_ssh / "askpass").chmod(0o755)
    monkeypatch.setenv("SSH_ASKPASS", str(dot_ssh / "askpass"))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    with pytest.raises(EvaError, match="refused the login"):
        send(sshd)
    keyboard, screen = os.openpty()
    with open(keyboard), open(screen) as tty:  # noqa: PTH123
        subprocess.run(
            command("upload", tables, "--config", sshd.config()), stdin=tty, stderr=tty, check=True
        )
    assert sshd.names() == ["cups_lerobot_v3"]


def test_a_known_host_without_its_port_is_trusted(send, sshd, tmp_path):
    (tmp_path / "hosts").write_text(f"127.0.0.1 {(sshd.folder / 'host.pub').read_text()}")
    assert send(sshd, known_hosts=str(tmp_path / "hosts")).delivered_at


@pytest.mark.parametrize("hops", ["gate", "{user}@127.0.0.1:{port}", "gate,127.0.0.1:{port}"])
def test_a_jump_host_carries_the_connection(send, sshd, dot_ssh, tmp_path, hops):
    with openssh(tmp_path / "gate", log_level="DEBUG") as gate:
        shutil.copy(gate.folder / "client", dot_ssh / "id_ed25519")
        (dot_ssh / "id_ed25519").chmod(0o600)
        (dot_ssh / "known_hosts").write_text(f"* {(gate.folder / 'host.pub').read_text()}")
        (dot_ssh / "config").write_text(
            f"{cluster(sshd)}  ProxyJump {hops.format(user=getpass.getuser(), port=gate.port)} # way in\n"
            f"Host gate\n  HostName 127.0.0.1\n  Port {gate.port}\n"
        )
        send(sshd, host="cluster", port=None, known_hosts=None)
    assert sshd.names() == ["cups_lerobot_v3"]
    assert f"target 127.0.0.1 port {sshd.port}" in (gate.folder / "log").read_text()


@pytest.mark.parametrize("key", ["host", "user"])
def test_a_name_cannot_become_an_option(send, server, key):
    with pytest.raises(EvaError, match=key):
        send(server, **{key: "-V"})


def test_the_agent_is_asked(send, server, agent):
    subprocess.run(["ssh-add", server.folder / "client"], check=True)
    assert send(server, identity_file=None).delivered_at


def test_the_config_can_name_the_agent_and_forbid_its_other_keys(send, sshd, agent, dot_ssh, monkeypatch):
    subprocess.run(["ssh-add", sshd.folder / "client"], check=True)
    monkeypatch.delenv("SSH_AUTH_SOCK")
    (dot_ssh / "config").write_text(f"IdentityAgent {agent}\n")
    assert send(sshd, identity_file=None).delivered_at
    (dot_ssh / "config").write_text(f"IdentityAgent {agent}\nIdentitiesOnly yes\n")
    with pytest.raises(EvaError, match="refused the login"):
        send(sshd, identity_file=None)


@pytest.mark.parametrize("kept", ["client", "client.pub"])
def test_a_key_with_a_passphrase_works_as_the_seventh_in_the_agent(send, sshd, agent, tmp_path, kept):
    crowd_the_agent(tmp_path, sshd.folder / "client")
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", "a secret", "-f", sshd.folder / "client"], check=True)
    shutil.copy(sshd.folder / kept, tmp_path / "key")
    assert send(sshd, identity_file=str(tmp_path / "key")).delivered_at


def test_a_server_that_hangs_up_on_wrong_keys_gives_the_same_advice(send, sshd, agent, tmp_path):
    crowd_the_agent(tmp_path, sshd.folder / "client")
    with pytest.raises(EvaError, match=r"(?s)refused the login.*identity_file"):
        send(sshd, identity_file=None)


def test_a_named_key_goes_before_a_crowded_agent(send, sshd, agent, tmp_path):
    crowd_the_agent(tmp_path, new_key(tmp_path / "another", "-t", "ed25519"))
    assert send(sshd).delivered_at


@pytest.mark.parametrize("is_beside", [True, False])
def test_a_certificate_is_offered(send, sshd, dot_ssh, tmp_path, is_beside):
    authority, key = (new_key(tmp_path / name, "-t", "ed25519") for name in ("authority", "key"))
    sign = ["ssh-keygen", "-q", "-s", authority, "-I", "robot", "-n", getpass.getuser(), f"{key}.pub"]
    subprocess.run(sign, check=True)
    if not is_beside:
        moved = shutil.move(f"{key}-cert.pub", dot_ssh / "signed")
        (dot_ssh / "config").write_text(f"CertificateFile {moved}\n")
    (sshd.folder / "client.pub").write_text(f"cert-authority {(tmp_path / 'authority.pub').read_text()}")
    assert send(sshd, identity_file=str(key)).delivered_at


@pytest.mark.parametrize("passphrase", [None, "secret"])
def test_a_key_that_cannot_log_in_is_never_shown(send, any_server, tmp_path, passphrase):
    asyncssh.generate_private_key("ssh-ed25519").write_private_key(tmp_path / "key", passphrase=passphrase)
    with pytest.raises(EvaError, match=r"(?s)refused the login.*ssh-add") as refusal:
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
