"""One problem: its code, its place, its cause, and through the code its remedy."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from eva_pipeline.base import wording
from eva_pipeline.base.errors import DatasetError, FileError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.model.codes import Code, Severity
from eva_pipeline.model.row import Subset

MAX_ALIKE = 3


class ByName:
    """How pydantic stores a code."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            lambda code: code if isinstance(code, Code) else Code[code],
            serialization=core_schema.plain_serializer_function_ser_schema(lambda code: code.name),
        )


@dataclass(frozen=True)
class Finding:
    code: Annotated[Code, ByName]
    place: str
    """A file, relative to the dataset."""
    detail: str
    episodes: tuple[int, ...] = ()
    """Empty if it is the dataset's as a whole."""
    frames: tuple[int, int] | None = None
    """The first and the last, where it concerns only some."""
    is_only_warning: bool = False
    """Whether this case is less severe than its code's usual error."""
    advice: str = ""
    """A remedy that fits this case better than the code's."""
    subset: Subset | None = None
    """Where it is of an export. Its episodes still go by the source's numbers."""
    check: str = ""
    """The name of the plugin's check that made it."""

    @classmethod
    def of_error(
        cls, root: Path, error: DatasetError, place: str, otherwise: Code = Code.UNREADABLE_FILE
    ) -> "Finding":
        """Why reading failed: one of the usual accidents if it is one, else the reader's own words."""
        if isinstance(error, FindingError):
            return error.finding
        detail = str(error)
        if isinstance(error, FileError):
            place = (
                error.path.relative_to(root) if error.path.is_relative_to(root) else error.path
            ).as_posix()
            detail = f"{error.where}: {error.cause}" if error.where else error.cause
        code, detail = _accident(root / place) or (otherwise, detail.rstrip("."))
        return cls(code, place, detail)

    @property
    def name(self) -> str:
        return self.check or self.code.name

    @property
    def severity(self) -> Severity:
        return Severity.WARNING if self.is_only_warning else self.code.severity

    @property
    def remedy(self) -> str:
        return self.advice or self.code.remedy

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR

    def of_episode(self, index: int) -> Self:
        return replace(self, episodes=(index,))

    def __str__(self) -> str:
        episodes = wording.name_episodes(self.episodes) if self.episodes else ""
        text = ": ".join(filter(None, [episodes, self.place, self.detail]))
        return f"in rejected/, {text}" if self.subset is Subset.REJECTED else text


class FindingError(DatasetError):
    """A problem that stops the reading."""

    def __init__(self, finding: Finding, root: Path | None = None) -> None:
        super().__init__(finding, root)
        self.finding, self._root = finding, root

    def __str__(self) -> str:
        return f"{self._root}/{self.finding}.\n{self.finding.remedy}" if self._root else str(self.finding)


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Errors first. The same finding in several episodes is given once, with all of them."""
    alike = by_key(((each.code, each.detail, "" if each.episodes else each.place), each) for each in findings)
    once = [
        replace(same[0], episodes=tuple(dict.fromkeys(index for each in same for index in each.episodes)))
        for same in alike.values()
    ]
    return sorted(once, key=lambda finding: not finding.is_error)


def summarized(findings: Iterable[Finding]) -> list[Finding]:
    """In the order of the episodes. What many of them have is the dataset's fault, and is given once."""
    found = []
    for own in by_key((finding.code, finding) for finding in findings).values():
        few = merged(own) if len(own) > MAX_ALIKE else own
        if len(few) > wording.MAX_NAMED and all(each.episodes for each in few):
            episodes = tuple(index for each in few for index in each.episodes)
            few = [replace(few[0], episodes=episodes, detail=f"{few[0].detail}, and the like in the others")]
        found += few
    return sorted(found, key=lambda finding: finding.episodes)


def _accident(path: Path) -> tuple[Code, str] | None:
    try:
        if path.is_dir():
            return None
        if not path.is_file():
            return Code.MISSING_FILE, "the file is missing"
        with path.open("rb") as stream:
            head = stream.read(64)
            stream.seek(max(0, path.stat().st_size - 4))
            tail = stream.read()
    except OSError as error:
        return Code.UNREADABLE_FILE, f"the file cannot be read ({error.strerror})"
    if len(head) < 64 and not head.strip():
        return Code.EMPTY_FILE, "the file is empty"
    if head.startswith(b"version https://git-lfs"):
        return Code.LFS_POINTER, "it is a Git LFS pointer, not the data"
    if head.startswith(b"PAR1") and (tail != b"PAR1" or len(head) < 12):
        return Code.PARQUET_FOOTER, "the Parquet file has no footer"
    return None
