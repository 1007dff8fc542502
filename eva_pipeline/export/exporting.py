"""The export from end to end: validate, plan, stage, verify, publish."""

import logging
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from eva_pipeline.base.durable import replace_file
from eva_pipeline.base.errors import DatasetError, ExportError
from eva_pipeline.base.fingerprint import Compare
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog import cache, scan_cache
from eva_pipeline.catalog.keys import keys_of
from eva_pipeline.catalog.scanning import Scanner
from eva_pipeline.catalog.snapshot import is_current, locked_snapshot, read_raw
from eva_pipeline.catalog.validation import Validation
from eva_pipeline.catalog.versions.log import VersionLog
from eva_pipeline.catalog.versions.version import Version
from eva_pipeline.curation.inspection.coverage import never_inspected
from eva_pipeline.curation.planning import is_up_to_date, make_plan
from eva_pipeline.curation.repairs import validated_for_export
from eva_pipeline.curation.skipping import is_unwanted
from eva_pipeline.export.changes import Changes
from eva_pipeline.export.freshness import current_pair, require_no_lost_rows, require_no_rot
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.qa_report import qa_report, restate_qa_report, template
from eva_pipeline.export.record import Record
from eva_pipeline.export.reuse import EarlierWork
from eva_pipeline.export.reverifying import verify_published
from eva_pipeline.export.skipped import skipped_before
from eva_pipeline.export.staging import stage
from eva_pipeline.export.trust import Trust
from eva_pipeline.export.verify.report import Report, VerificationError
from eva_pipeline.export.versions.recording import add_version, complete_log, queue_keys, version_of
from eva_pipeline.formats.registry import is_lerobot
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import Plan
from eva_pipeline.model.row import Part, Subset
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source

log = logging.getLogger(__name__)

MAX_PLANS = 5


@dataclass(frozen=True)
class Export:
    """A verified pair."""

    pair: Pair
    record: Record = field(repr=False)
    report: Report = field(repr=False)
    was_current: bool = False
    """Whether it was there already, and nothing had to be written."""
    uninspected: list[int] = field(default_factory=list, repr=False, compare=False)
    """The accepted episodes that inspection has never judged, by their numbers in the source."""

    @property
    def path(self) -> Path:
        return self.pair.path

    @property
    def accepted(self) -> Path:
        return self.path / Subset.ACCEPTED

    @property
    def held_out(self) -> Path | None:
        return self.path / Part.HELD_OUT if Part.HELD_OUT in self.record.parts else None

    @property
    def rejected(self) -> Path:
        return self.path / Subset.REJECTED

    @property
    def version(self) -> str:
        return self.record.version_id

    def contradictions(self) -> list[str]:
        """The changes to the dataset's metadata that have made the pair wrong since."""
        return Changes.since(self.record, read_raw(self.pair.raw), compare=Compare.NOTHING).contradictions()


@dataclass
class Exporter:
    """Exports one dataset in any number of formats. Files that have not changed are validated once."""

    raw: Path
    workers: Workers
    options: ExportOptions = field(default_factory=ExportOptions)
    _scans: list[Scan] = field(default_factory=list)
    _plan: Plan | None = None
    _scanner: Scanner = field(default_factory=Scanner)
    """It looks more closely once something has failed."""
    _trust: Trust = field(default_factory=Trust)

    def validation(self, dataset: Source | None = None, *, for_lerobot: bool = True) -> Validation:
        """Of the dataset as it stands now, which the caller may just have read."""
        dataset = dataset if dataset and is_current(dataset) else read_raw(self.raw, workers=self.workers)
        options = replace(self.options, skip_episodes=(*self.options.skip_episodes, *skipped_before(dataset)))
        validation = validated_for_export(
            dataset, options, self.workers, self._scans, self._scanner, for_lerobot=for_lerobot
        )
        # The cache keeps them all. Of an episode's several scans, another validation starts from the last.
        ranges = chain.from_iterable(validation.ranges.values())
        unrepaired = validation.unrepaired.scans if validation.unrepaired else []
        self._scans = [*ranges, *validation.scans, *unrepaired]
        return validation

    def plan(self, dataset: Source | None = None) -> Plan:
        """That for LeRobot's formats, which mostly serves the others too."""
        if self._plan is None or self._plan.options != self.options or not is_up_to_date(self._plan):
            self._plan = make_plan(self.validation(dataset), self.options)
        return self._plan

    def export(self, name: str, plan: Plan | None = None) -> Export:
        """Write, verify and publish a pair."""
        pair, self._plan = Pair(self.raw, name), plan or self._plan
        if (last := pair.report()) and not last.is_intact:
            # The fault may lie in the source, so this export looks as closely as what found it.
            self.options = replace(self.options, deep=self.options.deep or last.deep or bool(last.last_deep))
            self._distrust_source()
        try:
            return self._export(pair)
        except (DatasetError, VerificationError) as error:
            if isinstance(error, VerificationError) and self.options.deep and last and last.is_intact:
                # The published pair may have the same damage, and must not stay deliverable if so.
                verify_published(pair, self.options, self.workers, deep=True)
            if not self._finds_more_to_skip():
                raise
        return self._export(pair)

    def _distrust_source(self, suspects: Iterable[int] = ()) -> None:
        self._scanner = Scanner(suspects=self._scanner.suspects.union(suspects), trusts_times=False)
        self._scans, self._plan = [], None

    def _finds_more_to_skip(self) -> bool:
        """Some damage shows only in hashing or decoding, worth its time once an export has failed."""
        if (before := self._plan) is None:
            return False
        self._distrust_source(each.source.index for each in before.episodes if is_unwanted(each.source.row))
        return len(self.plan().skipped) > len(before.skipped)

    def _export(self, pair: Pair) -> Export:
        """Whenever the disk overtakes the plan, it is made anew."""
        with pair.disk_errors():
            if not pair.path.exists():
                self.plan()  # A dataset that is refused should not leave even a folder behind.
            for _ in range(MAX_PLANS):
                with pair.staging() as folder:
                    outcome = self._attempt(pair, folder)
                    if isinstance(outcome, Export):
                        shutil.rmtree(pair.unpublished, ignore_errors=True)
                if isinstance(outcome, Export):
                    if outcome.was_current:
                        restate_qa_report(pair, [])
                    else:
                        self._trust.save(pair, outcome.record.export_id)
                    cache.prune(self.raw)
                    return outcome
                log.warning("While %s was written, %s. It is planned again.", pair.label, "; ".join(outcome))
                self._plan = None
        raise ExportError(
            f"{self.raw} changed during each of {MAX_PLANS} tries to export it as {pair.format}. "
            "Nothing was published. Export again when the review pauses, or for a mix, the recording."
        )

    def _attempt(self, pair: Pair, folder: Path) -> Export | list[str]:
        """The published pair, or the changes to the dataset that have made it wrong."""
        if not pair.path.exists():
            return self._stage_and_publish(self.plan(), pair, folder)
        planned = self._plan.source if self._plan and is_up_to_date(self._plan) else None
        dataset = planned or read_raw(self.raw, workers=self.workers)
        return self._current(pair, dataset) or self._stage_and_publish(self.plan(dataset), pair, folder)

    def _current(self, pair: Pair, dataset: Source) -> Export | None:
        complete_log(dataset, self.workers)
        found = current_pair(pair, dataset, self.options, self.workers.progress)
        export = Export(pair, *found, True, _uninspected(found[0], dataset)) if found else None
        # Hashing takes long enough for a verdict to come.
        return export if export and (is_current(dataset) or not export.contradictions()) else None

    def _stage_and_publish(self, plan: Plan, pair: Pair, folder: Path) -> Export | list[str]:
        require_no_lost_rows(pair, replaced := pair.record(), plan.source, self.options)
        require_no_rot(replaced, plan)
        if plan.is_adapted_to_lerobot and not is_lerobot(pair.format):
            plan = make_plan(self.validation(plan.source, for_lerobot=False), self.options)
        self._trust = Trust() if self.options.deep else Trust.of(pair)
        with (
            EarlierWork.of(pair) as earlier,
            self.workers.sharing(folder),
            ThreadPoolExecutor(1) as meanwhile,
        ):
            remembering = meanwhile.submit(scan_cache.remember, self._scans)
            meanwhile.submit(template)
            keyed = [each.scan for each in plan.episodes if each.scan.key]
            keys_of(plan.source, [scan.episode for scan in keyed], scans=keyed)  # For the version.
            exported = {each.source.index for each in plan.episodes}
            wait_for_keys = queue_keys(plan.source, exported, self.workers)
            record, report = stage(plan, pair, folder, earlier, self._trust, self.workers)
            page = qa_report(pair, folder, record, report, plan.source, self.workers, plan)
            version = version_of(record, folder, plan.source, wait_for_keys())
        remembering.result()
        export = Export(pair, record, report, uninspected=_uninspected(record, plan.source))
        return _publish(plan, pair, folder, record, version, page) or export


def _uninspected(record: Record, source: Source) -> list[int]:
    accepted = set(record.subsets[Subset.ACCEPTED].source_indices)
    episodes = [episode for episode in source.episodes if episode.index in accepted]
    return [episode.index for episode in never_inspected(source, episodes)]


def _publish(
    plan: Plan, pair: Pair, folder: Path, record: Record, version: Version, qa_page: bytes
) -> list[str]:
    """Swap the staged pair in, or return the changes to the dataset that forbid it."""
    with locked_snapshot(pair.raw, known=plan.source) as now:
        if contradictions := Changes.since(record, now).contradictions():
            return contradictions
        # Both come first, so that no kill leaves a pair without its version, or beside the old report.
        add_version(VersionLog(pair.raw), version, record)
        pair.withdraw_qa_report()
        pair.swap_in(folder)
    try:
        replace_file(pair.qa_report, qa_page)
    except OSError as error:
        log.warning(
            "The export is published, but %s could not be written: %s.", pair.qa_report, error.strerror
        )
    return []
