"""The sensor that follows recording, review and copying."""

import json
import random
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import dagster as dg

from eva_pipeline.base.errors import EvaError
from eva_pipeline.base.fingerprint import stamps, value_sha256
from eva_pipeline.catalog.snapshot import describing_paths, metadata_stamp, read_raw
from eva_pipeline.model import layout
from eva_pipeline.orchestration import checks, names
from eva_pipeline.orchestration.definition_settings import DefinitionSettings
from eva_pipeline.orchestration.partitions import partition_requests, usable_datasets
from eva_pipeline.orchestration.pending_work import PendingWork
from eva_pipeline.settings import load_settings

# What is left when this is up waits for the next tick. Only a first tick on many datasets gets there.
TICK_BUDGET_SEC = 3
# A take in progress writes every half second, even when the robot is silent.
RECORDER_PULSE_SEC = 3
MAX_NOTES = 10
# No dataset can have these names.
SEEN, SKIPPED = ".seen", ".skipped"
DIGEST_DIGITS = 16


def dataset_sensor(defined: DefinitionSettings) -> dg.SensorDefinition:
    @dg.sensor(
        name="changed_datasets",
        job_name=names.JOB,
        minimum_interval_seconds=defined.poll_sec,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Finds datasets, and exports those that have changed once they go quiet.",
    )
    def changed_datasets(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _Tick(context, defined).result()

    return changed_datasets


class _Tick:
    """The cursor has a signature of each dataset's metadata.

    While an export is owed, one of its files follows, so that a failed run is tried again when they change.
    It also has the files of skipped episodes, which count as metadata.
    """

    def __init__(self, context: dg.SensorEvaluationContext, defined: DefinitionSettings) -> None:
        self._context, self._settings = context, load_settings(defined.settings_file)
        self._uploads = defined.automatic_uploads(self._settings)
        self._deadline = time.monotonic() + TICK_BUDGET_SEC
        self._datasets, self._notes = usable_datasets(self._settings)
        self._notes += defined.notes_on(self._settings)
        cursor = json.loads(context.cursor or "{}")
        self._seen: dict[str, str] = cursor.get(SEEN, {})
        self._skipped: dict[str, list[str]] = cursor.get(SKIPPED, {})

    def result(self) -> dg.SensorResult:
        signatures = self._signatures()
        seen = {each: self._seen.get(each, "") for each in self._datasets}
        owed = [each for each in self._datasets if seen[each].startswith(f"{signatures[each]}:")]
        changed = [each for each in self._datasets if not seen[each].startswith(signatures[each])]
        random.shuffle(owed)  # So that those which stay broken cannot use up every tick.
        requests = [
            request
            for dataset in changed + owed
            if time.monotonic() < self._deadline and (request := self._request(dataset, signatures[dataset]))
        ]
        return dg.SensorResult(
            run_requests=requests,
            skip_reason=None if requests else " ".join(self._notes[:MAX_NOTES]) or "Nothing has changed.",
            cursor=json.dumps(
                {SEEN: self._still_there(self._seen), SKIPPED: self._still_there(self._skipped)}
            ),
            dynamic_partitions_requests=partition_requests(self._context.instance, self._datasets),
        )

    def _still_there(self, by_dataset: Mapping[str, object]) -> dict[str, object]:
        return {each: by_dataset[each] for each in self._datasets if by_dataset.get(each)}

    def _signatures(self) -> dict[str, str]:
        settings, pipeline = self._settings, self._settings.pipeline
        orphans = self._context.instance.get_runs(
            dg.RunsFilter(tags={names.ORPHANED_TAG: "true"}), limit=1000
        )
        last_orphan = {run.tags.get(names.PARTITION_TAG): run.run_id for run in reversed(orphans)}
        configuration = [
            pipeline.formats,
            str(settings.run_options),
            *((name, str(getattr(settings.collection.storage, to))) for name, to in self._uploads),
        ]
        return {
            dataset: _digest([metadata_stamp(settings.raw(dataset)), configuration, last_orphan.get(dataset)])
            + self._skipped_signature(dataset)
            for dataset in self._datasets
        }

    def _skipped_signature(self, dataset: str) -> str:
        return _digest(stamps(Path(), self._skipped.get(dataset, [])))

    def _request(self, dataset: str, signature: str) -> dg.RunRequest | None:
        """It has no run key, since Dagster would then drop it whenever an earlier state came back."""
        raw, seen = self._settings.raw(dataset), self._seen.get(dataset, "")
        was_asked_for = seen.startswith(signature)
        if not self._is_quiet(dataset, describing_paths(raw)):
            return None
        stale = checks.shown_as_stale(self._context.instance, dataset) if seen else []
        work = PendingWork.of(
            raw, self._settings, self._uploads, self._context.log, thorough=False, shown_as_stale=stale
        )
        if not work.export:
            self._skipped[dataset] = list(map(str, work.skipped_files))
            self._seen[dataset] = signature[:DIGEST_DIGITS] + self._skipped_signature(dataset)
            return work.request(dataset) if work and not was_asked_for else None
        files = _files(raw)
        signature += f":{_digest(stamps(raw, list(map(str, files))))}"
        if seen == signature or not self._is_quiet(dataset, files):
            return None
        self._seen[dataset] = signature
        return work.request(dataset)

    def _is_quiet(self, dataset: str, files: Iterable[Path]) -> bool:
        quiet_sec = self._settings.pipeline.quiet_sec
        takes = _takes(self._settings.raw(dataset))
        if _any_is_recent(takes, max(quiet_sec, RECORDER_PULSE_SEC)) or _any_is_recent(files, quiet_sec):
            self._notes.append(f"{dataset} has changed, and is still being recorded or reviewed, or copied.")
            return False
        return True


def _digest(value: object) -> str:
    return value_sha256(value)[:DIGEST_DIGITS]


def _files(raw: Path) -> list[Path]:
    """Those that an export reads, whether they are there or not."""
    files = set(raw.glob("meta/[!.]*"))
    with suppress(EvaError, OSError):
        files.update(episode.root / file for episode in read_raw(raw).episodes for file in episode.files)
    return sorted(files)


def _takes(raw: Path) -> list[Path]:
    """The files of the takes that are not saved yet. A mix has those of its sources."""
    datasets = [path.parents[1] for path in describing_paths(raw) if path.match(layout.INFO)]
    return [file for root in datasets for file in layout.takes_root(root).glob("*/*")]


def _any_is_recent(paths: Iterable[Path], within_sec: float) -> bool:
    for path in paths:
        with suppress(OSError):
            if abs(time.time() - path.stat().st_ctime) < within_sec:
                return True
    return False
