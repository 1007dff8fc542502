"""The errors that a user can act on. Any other exception is a bug."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class EvaError(Exception):
    """Something was refused or failed. The message says where, what, and what to do."""


class SettingsError(EvaError):
    """The settings file, or a name or option given with a command, cannot be used."""


class DatasetError(EvaError):
    """A dataset, or one of its files, is missing, unreadable or inconsistent."""


class FileError(DatasetError):
    """One file cannot be used. Its parts are kept apart, so that no caller has to read the message."""

    def __init__(self, path: Path, cause: str, where: str = "") -> None:
        super().__init__(path, cause, where)
        self.path, self.cause, self.where = path, cause, where

    def __str__(self) -> str:
        return f"{self.path}, {self.where}: {self.cause}" if self.where else f"{self.path}: {self.cause}"


class MissingFile(FileError):
    def __init__(self, path: Path, cause: str = "the file is missing", where: str = "") -> None:
        super().__init__(path, cause, where)

    def __str__(self) -> str:
        return f"{self.path} is missing."


class ConflictError(EvaError):
    """A change was refused because what it was meant to replace has been changed by someone else."""


class ExportError(EvaError):
    """An export was not published, or there is none to work on."""


class DeliveryError(EvaError):
    """The gate refused an upload, or the transfer failed. Nothing was published on the server."""


@contextmanager
def needing_extra(extra: str, subject: str) -> Iterator[None]:
    """For a block that imports. With no extra to install, a missing module is a bug."""
    try:
        yield
    except ModuleNotFoundError:
        if not extra:
            raise
        remedy = f"pip install '.[{extra}]' in the checkout"
        raise SettingsError(f"{subject} needs the {extra} extra: {remedy}.") from None
