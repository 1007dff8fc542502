"""Collects what verification saw, point by point, from any number of workers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from eva_pipeline.base import wording
from eva_pipeline.base.errors import EvaError
from eva_pipeline.export.verify.report import Outcome, Point, Report, Result
from eva_pipeline.model.finding import Finding

MAX_FAULTS_KEPT = 1000
ON_TRUST = "taken on trust: verified before, and untouched since"
UNITS = {
    Point.CHECKSUMS: "file",
    Point.MARKERS: "marker",
    Point.COVERAGE: "episode",
    Point.TOTALS: "subset",
    Point.LAYOUT: "episode",
    Point.READ_BACK: "value",
    Point.VALUES: "row",
    Point.METADATA: "subset",
    Point.STATISTICS: "feature",
    Point.PACKETS: "packet",
    Point.PICTURES: "picture",
    Point.TRAINABLE: "episode",
}


@dataclass
class Checklist:
    checked: Counter[Point] = field(default_factory=Counter)
    faults: dict[Point, list[str]] = field(default_factory=lambda: defaultdict(list))
    gaps: dict[Point, list[str]] = field(default_factory=lambda: defaultdict(list))
    obstacles: list[Finding] = field(default_factory=list)
    """To training. They become the faults of `trainable`, each once."""
    pictures: int = 0
    """How many there are, compared or not."""
    uncompared: str | None = None
    comparisons: set[str] = field(default_factory=set)
    """See `Trust`."""
    on_trust: Counter[Point] = field(default_factory=Counter)
    """In episodes."""

    def fail(self, point: Point, place: str, causes: Iterable[str]) -> None:
        """Record each cause. An error in working them out, such as an unreadable file, is a cause too."""
        with self.guard(point, place):
            for cause in causes:
                self.faults[point].append(f"{place}: {cause}")

    def skip(self, points: Iterable[Point], reason: str) -> None:
        for point in points:
            self.gaps[point].append(reason)

    @contextmanager
    def guard(self, point: Point, place: str) -> Iterator[None]:
        try:
            yield
        except EvaError as error:
            self.faults[point].append(f"{place}: {error}")

    def merge(self, other: Self) -> None:
        self.checked.update(other.checked)
        self.on_trust.update(other.on_trust)
        self.comparisons |= other.comparisons
        self.obstacles += other.obstacles
        self.pictures += other.pictures
        for point, faults in other.faults.items():
            self.faults[point] += faults
        for point, gaps in other.gaps.items():
            self.gaps[point] += gaps

    def report(self, export_id: str = "", *, deep: bool = False) -> Report:
        return Report(
            export_id=export_id,
            verified_at=datetime.now(UTC),
            deep=deep,
            results=[self._result(point) for point in Point],
            obstacles=self.obstacles,
            uncompared=self.uncompared,
        )

    def _result(self, point: Point) -> Result:
        faults, checked = list(dict.fromkeys(self.faults[point])), self.checked[point]
        if len(faults) > MAX_FAULTS_KEPT:
            faults[MAX_FAULTS_KEPT:] = [f"and {len(faults) - MAX_FAULTS_KEPT:,} more"]
        gaps = list(dict.fromkeys(self.gaps[point]))
        if trusted := self.on_trust[point]:
            gaps.append(f"{wording.count(trusted, 'episode')} {ON_TRUST}")
        if faults:
            outcome = Outcome.WARNED if point.only_warns else Outcome.FAILED
        else:
            outcome = Outcome.PASSED if checked or trusted else Outcome.NOT_CHECKED
        return Result(
            point=point,
            outcome=outcome,
            checked=wording.count(checked, UNITS[point]),
            not_checked=gaps if gaps or checked or faults else ["the export has nothing of this kind"],
            faults=faults,
        )
