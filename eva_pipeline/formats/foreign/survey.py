"""Finds the recordings at a path, and what each of them holds."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from eva_pipeline.base import wording
from eva_pipeline.base.errors import DatasetError, FileError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.workers import Workers
from eva_pipeline.formats.foreign.recording import Recording, Stream
from eva_pipeline.formats.registry import LAYOUTS, layout_of, load_layout
from eva_pipeline.model import layout


@dataclass(frozen=True)
class Survey:
    path: Path
    """A folder, or one file."""
    root: Path
    """The folder that the recordings' files are named from."""
    layout: str
    recordings: list[Recording]

    @classmethod
    def of(cls, path: Path, workers: Workers) -> Self:
        root = path if path.is_dir() else path.parent
        files = by_key((layout_of(file) or "", file) for file in recording_files(path))
        if len(files) > 1:
            kinds = " and ".join(f"{LAYOUTS[name].title} ({own[0]})" for name, own in files.items())
            raise DatasetError(f"{path} holds both {kinds}. Give a folder with one kind.")
        [(name, own)] = files.items()
        with workers.sharing(path):
            found = workers.map(
                "Surveying", partial(_survey, name, root), load_layout(name).group_files(root, own)
            )
        return cls(path, root, name, [recording for each in found for recording in each])

    @property
    def sound(self) -> list[Recording]:
        return [recording for recording in self.recordings if not recording.fault]

    @cached_property
    def streams(self) -> dict[str, Stream]:
        """Each that any recording has, in the form that most give it."""
        forms = by_key(named for recording in self.sound for named in recording.streams.items())
        return {name: Counter(own).most_common(1)[0][0] for name, own in forms.items()}

    @property
    def usual_streams(self) -> dict[str, Stream]:
        """Those that at least half of the recordings have."""
        counts = Counter(name for recording in self.sound for name in recording.streams)
        return {name: stream for name, stream in self.streams.items() if 2 * counts[name] >= len(self.sound)}


def is_foreign(path: Path) -> bool:
    is_lerobot = layout.is_dataset(path) or layout.is_dataset(path / layout.RAW)
    return not is_lerobot and bool(recording_files(path))


def recording_files(path: Path) -> list[str]:
    """In the order that a person would give them: `episode_2` before `episode_10`."""
    found = [path.name] if path.is_file() else []
    for folder, folders, names in os.walk(path):
        folders[:] = [
            name for name in folders if name[0] != "." and not layout.is_dataset(Path(folder, name))
        ]
        found += (os.path.relpath(f"{folder}/{name}", path) for name in names if name[0] != ".")
    return sorted(filter(layout_of, found), key=natural_order)


def natural_order(name: str) -> list[int | str]:
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"([0-9]{1,30})", name))]


def cause_of(error: DatasetError) -> str:
    """Without the file, which a finding names anyway."""
    return error.cause if isinstance(error, FileError) else str(error)


def _survey(name: str, root: Path, files: tuple[str, ...]) -> list[Recording]:
    if odd := [file for file in files if wording.printable(file) != file]:
        raise DatasetError(f"The path {root / wording.printable(odd[0])} is not UTF-8. Rename it.")
    try:
        return load_layout(name).survey(root, files)
    except DatasetError as error:
        return [Recording(files, fault=cause_of(error))]
    except OSError as error:
        return [Recording(files, fault=f"it cannot be read ({error.strerror})")]
