"""What inspection says of an episode."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np
from pydantic import BaseModel

from eva_pipeline.base import wording
from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.curation.inspection.course import Course
from eva_pipeline.curation.inspection.execution import Execution
from eva_pipeline.curation.inspection.look import Look
from eva_pipeline.curation.inspection.scene_checks import Scene
from eva_pipeline.curation.inspection.tracking import Tracking
from eva_pipeline.model.codes import Code, Severity
from eva_pipeline.model.edits import Edits
from eva_pipeline.model.finding import MAX_ALIKE, Finding
from eva_pipeline.model.non_finite import NonFinite

PLUGIN = "plugin"


def found(
    code: Code, frames: tuple[int, int] | None, detail: str, *, is_only_warning: bool = False
) -> Finding:
    return Finding(code, "", detail, frames=frames, is_only_warning=is_only_warning)


def to_json(finding: Finding) -> Row:
    frames = finding.frames and list(finding.frames)
    return {
        "code": finding.name,
        "severity": finding.severity.flag,
        "frames": frames,
        "detail": finding.detail,
    } | ({PLUGIN: True} if finding.check else {})


class NotChecked(BaseModel, frozen=True):
    code: str
    reason: str


CheckResult = Finding | NotChecked


class Resemblance(BaseModel, frozen=True):
    """Of an unreviewed take, to those that reviewers have failed."""

    suspicion: float
    """From 0 to 1. Over a half, it is more like the failed takes than the passed ones."""
    like: list[int]
    why: str


class Inspected(BaseModel):
    episode_index: int
    findings: list[Finding]
    not_checked: list[NotChecked]
    length: int = 0
    """0 if its table cannot be read."""
    digest: str | None = None
    """Of what the robot did, for finding duplicates. None if it did nothing."""
    non_finite: dict[str, NonFinite] = {}
    course: Course | None = None
    execution: Execution | None = None
    scene: Scene | None = None
    tracking: Tracking | None = None
    looks: dict[str, Look] = {}
    """By camera."""
    measured_fps: float | None = None
    """As its timestamps have it."""
    idle_share: float = 0
    ratios: dict[str, float] = {}
    """Its `time`, `path`, `roughness` and so on, in times the task's usual. Empty until it is compared."""
    suggested_trim: tuple[int, int] | None = None
    """The first frame to keep and the one after the last. None if there is nothing to cut."""
    resemblance: Resemblance | None = None
    has_failed_check: bool = False
    """Whether a plugin's check raised, which it may not do the next time."""
    score: int = 100
    score_parts: dict[str, int] = {}
    """Each from 0 to 100. The score is their product, as shares of 100."""

    @property
    def problems(self) -> list[str]:
        """The names of its red findings and its warnings."""
        return [each.name for each in self.findings if each.severity is not Severity.NOTE]


def joined(ranges: list[tuple[Edits, Inspected]]) -> Inspected:
    """Of a take with several ranges. Its frames count from the first range's start."""
    first, findings = ranges[0][0].ranges[0][0], list[Finding]()
    for (start, _), (edits, own) in zip(ranges[0][0].ranges, ranges, strict=True):
        shift = (start - first) // edits.step
        findings += (
            replace(each, frames=each.frames and (each.frames[0] + shift, each.frames[1] + shift))
            for each in own.findings
        )
    parts = [own for _, own in ranges]
    return Inspected(
        episode_index=parts[0].episode_index,
        findings=findings,
        not_checked=list(dict.fromkeys(gap for own in parts for gap in own.not_checked)),
        length=round(np.mean([own.length for own in parts])),
        tracking=parts[0].tracking,
        non_finite=max((own.non_finite for own in parts), key=len),
        idle_share=float(np.mean([own.idle_share for own in parts])),
    )


def finding_lines(inspected: Iterable[Inspected], *, notes: bool = True) -> list[str]:
    """A line for each finding, but one for all of a kind that most episodes have."""
    episodes = list(inspected)
    kinds: dict[tuple[str, Severity], dict[int, Finding]] = defaultdict(dict)
    for each in episodes:
        for finding in each.findings:
            kinds[finding.name, finding.severity].setdefault(each.episode_index, finding)
    common = {kind: own for kind, own in kinds.items() if len(own) > max(MAX_ALIKE, len(episodes) / 2)}
    named = [
        (f"{wording.name_episodes(own)}: ", finding, f"as in episode {index}: ")
        for own in common.values()
        for index, finding in islice(own.items(), 1)
    ]
    named += [
        (f"episode {each.episode_index}: ", finding, "")
        for each in episodes
        for finding in each.findings
        if (finding.name, finding.severity) not in common
    ]
    return [
        f"{subject}{each.severity.flag} {each.name}: {example}{each.detail}"
        + (" (frames {}-{})".format(*each.frames) if each.frames else "")
        for subject, each, example in named
        if notes or each.severity is not Severity.NOTE
    ]


def span(marked: Array) -> tuple[int, int]:
    """The first and last frame that is marked."""
    frames = np.flatnonzero(marked)
    return int(frames[0]), int(frames[-1])
