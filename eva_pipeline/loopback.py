"""HTTP between our own processes on this machine."""

import socket
import urllib.request

from eva_pipeline.errors import SettingsError

HOST = "127.0.0.1"
# A proxy from the environment must not get between two local processes.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def url(port: int) -> str:
    return f"http://{HOST}:{port}"


def listen(port: int, setting: str) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise SettingsError(
            f"Port {port} is taken or not allowed ({error.strerror}). Stop what uses it, or set {setting}."
        ) from error
