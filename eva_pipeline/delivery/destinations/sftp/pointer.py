"""`<name>.latest`: a symlink to the current delivery, or a text file with its name."""

import re
import stat
from contextlib import suppress
from pathlib import PurePosixPath

from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.delivery.destinations.sftp import folders
from eva_pipeline.delivery.destinations.sftp.client import POSIX_RENAME, Client
from eva_pipeline.delivery.destinations.sftp.folders import doing
from eva_pipeline.delivery.ledger import Delivery
from eva_pipeline.model import layout

MAX_TEXT_BYTES = 1024
SUPERSEDED = (
    "Do not train on {name}. It is an earlier delivery, and may hold episodes that were rejected since.\n"
    "Train on {name}.latest.\n"
)


def point(sftp: Client, delivery: Delivery) -> Delivery:
    pointer = path_of(delivery)
    folder, draft = PurePosixPath(delivery.remote_path), draft_of(delivery)
    with doing(f"write {pointer}"):
        is_there = folders.exists(sftp, pointer)
        if is_there and not _named_by(sftp, pointer, delivery.name):
            raise DeliveryError(f"{pointer} is not ours, so it was left as it is.")
        folders.remove_tree(sftp, draft)
        is_link = _link(sftp, draft, folder)
        if not is_link:
            with sftp.open(str(draft), "wb") as file:
                file.write(f"{folder.name}\n".encode())
        if POSIX_RENAME in sftp.extensions:
            sftp.posix_rename(str(draft), str(pointer))
        else:
            if is_there:
                sftp.remove(str(pointer))
            sftp.rename(str(draft), str(pointer))
    return delivery.changed(latest_path=str(pointer), latest_is_text=not is_link)


def is_ours(sftp: Client, delivery: Delivery) -> bool:
    pointer = path_of(delivery)
    with doing(f"read {pointer}"):
        return folders.exists(sftp, pointer) and _named_by(sftp, pointer, delivery.name) is not None


def latest(sftp: Client, delivery: Delivery) -> PurePosixPath | None:
    """The folder that readers take for the latest: with no pointer yet, the one with the plain name."""
    pointer = path_of(delivery)
    with doing(f"read {pointer}"):
        name = _named_by(sftp, pointer, delivery.name) if folders.exists(sftp, pointer) else delivery.name
    return pointer.with_name(name) if name else None


def mark_first_as_superseded(sftp: Client, delivery: Delivery) -> None:
    """The plain name looks like the current one. The note lies beside it: a delivery is never changed."""
    first = PurePosixPath(delivery.remote_dir, delivery.name)
    note = first.with_name(f"{first.name}.SUPERSEDED.txt")
    with doing(f"write {note}"):
        is_there = folders.exists(sftp, note)
        if delivery.target == delivery.name:  # Someone has deleted the first, and its name is in use again.
            if is_there and _text(sftp, note) == SUPERSEDED.format(name=first.name):
                sftp.remove(str(note))
        elif not is_there and folders.exists(sftp, first / layout.MARKER):
            with sftp.open(str(note), "wbx") as file:
                file.write(SUPERSEDED.format(name=first.name).encode())


def path_of(delivery: Delivery) -> PurePosixPath:
    return PurePosixPath(delivery.remote_dir, f"{delivery.name}.latest")


def draft_of(delivery: Delivery) -> PurePosixPath:
    return PurePosixPath(delivery.remote_dir, f".{delivery.name}.latest-{delivery.id}")


def _named_by(sftp: Client, pointer: PurePosixPath, name: str) -> str | None:
    """None unless all that it does is name a delivery beside it."""
    mode = sftp.lstat(str(pointer)).st_mode or 0
    if stat.S_ISLNK(mode):
        named = (sftp.readlink(str(pointer)) or "").removeprefix(f"{pointer.parent}/")
    elif stat.S_ISREG(mode):
        named = _text(sftp, pointer).removesuffix("\n")
    else:
        return None
    return named if re.fullmatch(rf"{re.escape(name)}(\.copy_\d{{8}}T\d{{12}}Z(_\d+)?)?", named) else None


def _text(sftp: Client, path: PurePosixPath) -> str:
    with sftp.open(str(path), "rb") as file:
        return file.read(MAX_TEXT_BYTES).decode(errors="replace")


def _link(sftp: Client, link: PurePosixPath, folder: PurePosixPath) -> bool:
    """A relative link, which holds wherever the disk is mounted.

    OpenSSH takes the two paths in one order, and the standard in the other. A trial with whole paths tells
    which this server wants, and does no harm: in the wrong order it fails, since the folder exists.
    """
    for order in (1, -1):
        with suppress(DeliveryError), doing(f"link {link}"):
            sftp.symlink(*(str(folder), str(link))[::order])
            sftp.remove(str(link))
            sftp.symlink(*(folder.name, str(link))[::order])
            if stat.S_ISDIR(sftp.stat(str(link)).st_mode or 0):
                return True
        folders.remove_tree(sftp, link)
    return False
