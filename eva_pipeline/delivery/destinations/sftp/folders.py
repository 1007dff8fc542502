"""Operations on folders."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import PurePosixPath

from paramiko import SFTPAttributes, SFTPClient

from eva_pipeline.base.errors import DeliveryError


@contextmanager
def doing(action: str) -> Iterator[None]:
    """Name the action in the server's refusal, which is often no more than "Failure"."""
    try:
        yield
    except OSError as error:
        if isinstance(error, TimeoutError | ConnectionError):
            raise
        hint = "" if error.errno else " Its disk or your quota may be full."
        raise DeliveryError(f"The server refused to {action}: {error.strerror or error}.{hint}") from error


def exists(sftp: SFTPClient, path: PurePosixPath) -> bool:
    try:
        sftp.lstat(str(path))
    except FileNotFoundError:
        return False
    return True


def make_folders(sftp: SFTPClient, path: PurePosixPath) -> None:
    with doing(f"make the folder {path}"):
        if exists(sftp, path):
            if not stat.S_ISDIR(sftp.stat(str(path)).st_mode or 0):
                raise DeliveryError(f"{path} on the server is not a folder.")
            return
        make_folders(sftp, path.parent)
        try:
            sftp.mkdir(str(path))
        except OSError:
            if not exists(sftp, path):  # Otherwise another upload has just made it.
                raise


def files(sftp: SFTPClient, root: PurePosixPath) -> dict[str, SFTPAttributes]:
    """All that is under a folder and is no folder itself."""
    found: dict[str, SFTPAttributes] = {}
    for entry in sftp.listdir_attr(str(root)):
        if stat.S_ISDIR(entry.st_mode or 0):
            inside = files(sftp, root / entry.filename)
            found |= {f"{entry.filename}/{file}": attributes for file, attributes in inside.items()}
        else:
            found[entry.filename] = entry
    return found


def remove_tree(sftp: SFTPClient, root: PurePosixPath) -> None:
    """Remove a folder if it is there. A link is removed, never followed."""
    with doing(f"remove {root}"):
        if not exists(sftp, root):
            return
        if not stat.S_ISDIR(sftp.lstat(str(root)).st_mode or 0):
            sftp.remove(str(root))
            return
        for entry in sftp.listdir_attr(str(root)):
            if stat.S_ISDIR(entry.st_mode or 0):
                remove_tree(sftp, root / entry.filename)
            else:
                sftp.remove(str(root / entry.filename))
        sftp.rmdir(str(root))


def target_names(name: str) -> Iterator[str]:
    """The names to try, in order, until one is free."""
    yield name
    copy = f"{name}.copy_{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}"
    yield copy
    yield from (f"{copy}_{number:02d}" for number in count(2))


def move_unless_taken(sftp: SFTPClient, source: PurePosixPath, target: PurePosixPath) -> bool:
    """SFTP's own rename, which unlike `posix_rename` never replaces what is there."""
    with doing(f"rename {source.name} to {target}"):
        if exists(sftp, target):
            return False
        try:
            sftp.rename(str(source), str(target))
        except OSError:
            if exists(sftp, target) and exists(sftp, source):
                return False
            raise
    return True
