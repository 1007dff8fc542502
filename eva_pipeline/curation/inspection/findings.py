"""What inspection says of an episode."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.curation.inspection.course import Course
from eva_pipeline.model.codes import Code, Severity
from eva_pipeline.model.finding import Finding


def found(
    code: Code, frames: tuple[int, int] | None, detail: str, *, is_only_warning: bool = False
) -> Finding:
    return Finding(code, "", detail, frames=frames, is_only_warning=is_only_warning)


def to_json(finding: Finding) -> Row:
    frames = finding.frames and list(finding.frames)
    return {
        "code": finding.code.name,
        "severity": finding.severity.flag,
        "frames": frames,
        "detail": finding.detail,
    }


def _from_json(stored: Row | Finding) -> Finding:
    if isinstance(stored, Finding):
        return stored
    code, frames = Code[stored["code"]], stored["frames"] and tuple(stored["frames"])
    return found(code, frames, stored["detail"], is_only_warning=stored["severity"] != code.severity.flag)


class NotChecked(BaseModel, frozen=True):
    code: str
    reason: str


Outcome = Finding | NotChecked


class Inspected(BaseModel):
    episode_index: int
    findings: list[Annotated[Finding, PlainValidator(_from_json), PlainSerializer(to_json)]]
    not_checked: list[NotChecked]
    length: int
    digest: str | None
    """Of what the robot did, for finding duplicates. None if it did nothing."""
    course: Course | None = None
    idle_share: float = 0
    route_deviation: float = 0
    """From the task's usual route, in times the median episode's. 0 until it is compared."""
    suggested_trim: tuple[int, int] | None = None
    """The first frame to keep and the one after the last. None if there is nothing to cut."""
    score: int = 100
    score_parts: dict[str, int] = {}
    """Each from 0 to 100. The score is their product, as shares of 100."""

    def lines(self, *, notes: bool = True) -> list[str]:
        return [
            f"episode {self.episode_index}: {each.severity.flag} {each.code.name}: {each.detail}"
            + (" (frames {}-{})".format(*each.frames) if each.frames else "")
            for each in self.findings
            if notes or each.severity is not Severity.NOTE
        ]


def span(marked: Array) -> tuple[int, int]:
    """The first and last frame that is marked."""
    frames = np.flatnonzero(marked)
    return int(frames[0]), int(frames[-1])


def runs(marked: Array, least: float = 1) -> list[tuple[int, int]]:
    """The first and last frame of each stretch of at least so many marked frames."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], marked.astype(int), [0]]))).reshape(-1, 2)
    return [(start, end - 1) for start, end in edges.tolist() if end - start >= least]
