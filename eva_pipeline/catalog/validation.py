"""Reads a whole dataset, and has the rules judge it."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.non_finite import episode_findings
from eva_pipeline.catalog.rules import judge
from eva_pipeline.catalog.scanning import Scanner
from eva_pipeline.catalog.stated_statistics import StatedStatistics
from eva_pipeline.model import layout
from eva_pipeline.model.codes import SKIP, Code
from eva_pipeline.model.finding import Finding, summarized
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source

MISTAKES = (Code.INVALID_METADATA, Code.DUPLICATE_EPISODE)


@dataclass(frozen=True)
class Validation:
    source: Source
    scans: list[Scan]
    statistics: StatedStatistics
    repairs: Sequence[str] = ()
    """What has been done to the source to make it as it is here."""
    unrepaired: "Validation | None" = None
    skippable: Collection[int] = ()
    """The episodes that are left out if they are broken. Any other that is stops the work."""
    ranges: dict[int, list[Scan]] = field(default_factory=dict)
    """Of the sound takes that become several episodes, a scan of each of those."""

    @cached_property
    def findings(self) -> list[Finding]:
        found = [*judge(self.source, self.scans), *self.statistics.findings(self.source, self.scans)]
        if not self.ranges:
            return found
        # NaN between two ranges does no harm.
        parts = [part for scan in self.scans for part in self.ranges.get(scan.episode.index, [scan])]
        errors = (
            each for own in self.ranges.values() for part in own for each in part.findings if each.is_error
        )
        return [
            *(each for each in found if each.code is not Code.NON_FINITE),
            *errors,
            *episode_findings(parts),
        ]

    @property
    def metadata_errors(self) -> list[Finding]:
        """These stop every export. A changed file of a delivered copy does not: a new manifest is written."""
        return [
            each
            for each in self.findings
            if each.is_error and not _is_of_files(each) and each.code is not Code.CHECKSUM_MISMATCH
        ]

    @property
    def episode_errors(self) -> list[Finding]:
        """These stop an export unless their episodes are left out."""
        return [each for each in self.findings if each.is_error and _is_of_files(each)]

    @property
    def stopping_errors(self) -> list[Finding]:
        """Those of the episode errors that do. All do if no episode would be left."""
        broken = {index for finding in self.episode_errors for index in finding.episodes}
        skipped = broken.intersection(self.skippable) if len(broken) < len(self.scans) else set()
        return [each for each in self.episode_errors if not skipped.issuperset(each.episodes)]

    def require_valid(self, verb: str) -> None:
        """Refuse the dataset, with every reason. `verb` is what cannot be done: exported, or imported."""
        if errors := self.metadata_errors + self.stopping_errors:
            raise refusal(f"{self.source.name} cannot be {verb}", errors)


def validate(source: Source, workers: Workers, scanner: Scanner, earlier: Sequence[Scan] = ()) -> Validation:
    shared = layout.key_file(source.root) if source.has_metadata else source.root
    with ThreadPoolExecutor(1) as meanwhile, workers.sharing(shared):
        statistics = meanwhile.submit(StatedStatistics.read, source)
        scans = scanner.scan_all(source.episodes, workers, earlier)
    return Validation(source, scans, statistics.result())


def refusal(headline: str, errors: Sequence[Finding]) -> DatasetError:
    """Every error once, on a line of its own, then the remedy for each kind."""
    lines = [f"  {error}" for error in summarized(errors)]
    remedies = dict.fromkeys(error.remedy for error in errors)
    ending = ["Nothing was published.", *remedies]
    if all(map(_is_of_files, errors)) and not all(error.remedy.endswith(SKIP) for error in errors):
        ending.append("--skip-broken leaves broken episodes out, and goes on with any others.")
    return DatasetError("\n".join([f"{headline}:", *lines, " ".join(ending)]))


def _is_of_files(finding: Finding) -> bool:
    """A mistake in the metadata is never skipped, even where it names an episode."""
    return bool(finding.episodes) and finding.is_error and finding.code not in MISTAKES
