"""`verification.json`: the checklist, and how a pair did on each point of it."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from pydantic import model_validator

from eva_pipeline.base import wording
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.sealed import Model, Sealed
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.row import Subset

REPORT = "verification.json"


class Point(StrEnum):
    CHECKSUMS = "checksums"
    MARKERS = "markers"
    COVERAGE = "coverage"
    TOTALS = "totals"
    LAYOUT = "layout"
    READ_BACK = "read_back"
    VALUES = "values"
    METADATA = "metadata"
    STATISTICS = "statistics"
    PACKETS = "packets"
    PICTURES = "pictures"
    TRAINABLE = "trainable"

    @property
    def only_warns(self) -> bool:
        return self is Point.TRAINABLE


CLAIMS = {
    Point.CHECKSUMS: "Every file has the SHA-256 it was written with, and there is no other file.",
    Point.MARKERS: "Each quality_split.json names the right source, subset, format, version and episodes.",
    Point.COVERAGE: "Each source episode is in exactly one subset, the one that the rule gives it.",
    Point.TOTALS: "The totals in info.json are those of the real files.",
    Point.LAYOUT: "Rows, frames, offsets, groups and topics are as the format lays down.",
    Point.READ_BACK: "A state, an action and a picture can be read.",
    Point.VALUES: "Every table value and every field of an episode's row equals the source's.",
    Point.METADATA: "Features, fps, tasks, the card and other metadata files are the source's.",
    Point.STATISTICS: "Every stated statistic is that of the exported tables and pictures.",
    Point.PACKETS: "Copied video is the source's, packet for packet.",
    Point.PICTURES: "Decoded pictures equal the source's.",
    Point.TRAINABLE: "LeRobot can open it, and gets the right picture for every row.",
}


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_CHECKED = "not checked"
    WARNED = "warned"
    """Only of `trainable`: the pair is true to its source, but `faults` say what LeRobot will trip on."""


class Result(Model):
    point: Point
    outcome: Outcome
    checked: str
    not_checked: list[str]
    faults: list[str]


class DeepVerification(Model):
    verified_at: datetime
    results: list[Result]

    def faults_of(self, point: Point) -> list[str]:
        failed = (each for each in self.results if each.point is point and each.outcome is Outcome.FAILED)
        return [fault for result in failed for fault in result.faults]


class Report(Sealed):
    FORMAT_VERSION = 2

    format_version: int = 2
    export_id: str
    verified_at: datetime
    deep: bool
    results: list[Result]
    obstacles: list[Finding] = []
    """What LeRobot will trip on. The faults of `trainable` are these, in words."""
    stale: list[str] = []
    """How the source has changed since the export. That is no damage, and fails no point."""
    uncompared: str | None = None
    """Why it proves too little: the source has lost files, or nothing could be compared with it."""
    last_deep: DeepVerification | None = None
    """An earlier verification of every frame, which this one cannot replace."""
    trusted: list[str] = []
    """The files that were not read, since an earlier export verified them and nobody has touched them."""

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, stored: Any) -> Any:
        """It had the obstacles only in words, which began with their subset."""
        if stored.get("format_version") != 1:
            return stored
        trainable = (each for each in stored["results"] if each["point"] == Point.TRAINABLE)
        # That was true of any dataset with two video files, and is no longer reported.
        texts = [text for each in trainable for text in each["faults"] if "the streaming reader" not in text]
        obstacles = []
        for text in texts:
            detail = text.removeprefix("in rejected/, ")
            subset = Subset.ACCEPTED if detail == text else Subset.REJECTED
            obstacles.append(Finding(Code.NOT_LOADABLE, "", detail, subset=subset))
        return stored | {"format_version": 2, "obstacles": obstacles}

    def following(self, earlier: "Report") -> Self:
        """This report, with the deep verification that came before it and any damage that one found."""
        deep = earlier.last_deep
        if earlier.deep and deep is None:
            deep = DeepVerification(verified_at=earlier.verified_at, results=earlier.results)
        # A report has no id while export.json is damaged.
        if deep is None or len({self.export_id, earlier.export_id} - {""}) > 1:
            return self
        # Of a stale pair, even a deep verification leaves out the episodes that have changed.
        if self.deep and not (self.stale and any(map(deep.faults_of, Point))):
            return self
        results = [_with_faults_of(deep, result) for result in self.results]
        return self.model_copy(update={"results": results, "last_deep": deep})

    @property
    def passed(self) -> bool:
        return self.is_intact and not self.uncompared

    @property
    def is_intact(self) -> bool:
        """Whether no damage was found."""
        return all(result.outcome is not Outcome.FAILED for result in self.results)

    @property
    def faults(self) -> list[str]:
        failed = (result for result in self.results if result.outcome is Outcome.FAILED)
        return [f"{result.point}: {fault}" for result in failed for fault in result.faults]

    @property
    def warnings(self) -> list[str]:
        """What will fail in training, each with its remedy."""
        warned = (result for result in self.results if result.outcome is Outcome.WARNED)
        return [fault for result in warned for fault in result.faults]

    @property
    def training_obstacles(self) -> list[str]:
        """What `strict` refuses. Rejected episodes never ship, so their obstacles do not count."""
        if not any(result.point is Point.TRAINABLE for result in self.results):
            return ["it was verified before that was checked"]
        return [f"{each}. {each.remedy}" for each in self.obstacles if each.subset is not Subset.REJECTED]


def _with_faults_of(deep: DeepVerification, result: Result) -> Result:
    when = f"found by the deep verification of {deep.verified_at:%Y-%m-%d %H:%M} UTC"
    unseen = [f"{fault} ({when})" for fault in deep.faults_of(result.point) if fault not in result.faults]
    if not unseen:
        return result
    return result.model_copy(update={"outcome": Outcome.FAILED, "faults": result.faults + unseen})


class VerificationError(ExportError):
    """A staged pair failed its verification, and was thrown away."""

    def __init__(self, label: str, report: Report) -> None:
        super().__init__(
            f"Verification of {label} failed:\n{wording.listing(report.faults)}\nNothing was published."
        )
        self.report = report
