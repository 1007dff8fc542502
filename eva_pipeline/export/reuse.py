"""Makes a re-export cost only what changed, by taking files or pictures from earlier work."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

from eva_pipeline.base.durable import link_or_copy
from eva_pipeline.base.errors import DatasetError, ExportError
from eva_pipeline.base.fingerprint import Checksums, file_digest
from eva_pipeline.catalog.cache import code_digest
from eva_pipeline.export.pair import Pair
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.format import Job
from eva_pipeline.model.manifest import read_manifest


class EarlierFile(NamedTuple):
    path: Path
    checksums: Checksums

    def is_whole(self) -> bool:
        with suppress(OSError):
            return file_digest(self.path) == self.checksums.digest
        return False

    def keep_as(self, target: Path) -> Checksums:
        link_or_copy(self.path, _cleared(target))
        return self.checksums


@dataclass(frozen=True)
class NewFile:
    """A job, and what it can be made from. It runs in a worker, perhaps twice."""

    job: Job
    root: Path
    unpublished: Path | None
    """Where to keep a link to it, so that it survives a kill."""
    earlier: EarlierFile | None
    """One with the same pictures."""

    def make(self) -> Checksums | Finding:
        """What is wrong with a source is returned, so that all such get named."""
        target = _cleared(self.root / self.job.path)
        try:
            if self.earlier and self.job.rewrite and self.earlier.is_whole():
                self.job.rewrite(self.earlier.path, target)
            else:
                self.job.write(target)
        except DatasetError as error:
            return Finding.of_error(self.root, error, self.job.path)
        checksums = Checksums.of(target)
        if self.unpublished:
            name = f"{code_digest()}.{self.job.recipe}.{self.job.pictures}.{'.'.join(checksums)}"
            with suppress(OSError):
                self.unpublished.mkdir(exist_ok=True)
                os.link(target, self.unpublished / name)
        return checksums


@dataclass(frozen=True)
class EarlierWork:
    """The files of the published pair and of a killed export, by recipe."""

    unpublished: Path | None = None
    files: dict[str, EarlierFile] = field(default_factory=dict)

    @classmethod
    @contextmanager
    def of(cls, pair: Pair, *others: Pair) -> Iterator[Self]:
        """If the block fails, what it converted is dropped. After a kill or Ctrl-C it is kept."""
        files: dict[str, EarlierFile] = {}
        for recipes, file in chain(*map(_published, (*others, pair)), _unpublished(pair)):
            if file.path.is_file() and not file.path.is_symlink():
                files |= {recipe: file for recipe in recipes if recipe}
        try:
            yield cls(pair.unpublished, files)
        except Exception:
            shutil.rmtree(pair.unpublished, ignore_errors=True)
            raise

    def new_file(self, job: Job, root: Path) -> NewFile:
        return NewFile(job, root, self.unpublished, self.files.get(job.pictures))

    def without_damaged_files(self) -> Self:
        """If none is damaged, the fault lies deeper, and none is trusted."""
        damaged = {file for file in set(self.files.values()) if not file.is_whole()}
        whole = {recipe: file for recipe, file in self.files.items() if file not in damaged}
        return replace(self, files=whole if damaged else {})


def _cleared(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)  # A first try may have left a link, which must not be written through.
    return target


def _published(pair: Pair) -> Iterator[tuple[tuple[str, str], EarlierFile]]:
    record = pair.record()
    if record is None or record.code_digest != code_digest():
        return
    with suppress(ExportError):
        for subset, own in record.subsets.items():
            listed = read_manifest(pair.path / subset, own.manifest_sha256)
            for file, recipes in own.recipes.items():
                checksums = Checksums(listed[file], own.digests[listed[file]])
                yield recipes, EarlierFile(pair.path / subset / file, checksums)


def _unpublished(pair: Pair) -> Iterator[tuple[tuple[str, str], EarlierFile]]:
    for path in pair.unpublished.glob(f"{code_digest()}.*.*.*.*"):
        _, recipe, pictures, sha256, digest = path.name.split(".", 4)
        yield (recipe, pictures), EarlierFile(path, Checksums(sha256, digest))
