"""What a dataset needs to be up to date, as a request for a run."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import dagster as dg

from eva_pipeline.base.errors import EvaError, SettingsError
from eva_pipeline.base.fingerprint import Compare
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.delivery.upload import why_not_automatic
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.status import ExportStatus, State, export_status
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model import layout
from eva_pipeline.orchestration import checks, lanes, names, source_assets
from eva_pipeline.settings import Settings


@dataclass(frozen=True)
class PendingWork:
    """Lists of formats."""

    export: list[str] = field(default_factory=list)
    verify: list[str] = field(default_factory=list)
    upload: list[tuple[str, str]] = field(default_factory=list)
    """Each with its destination."""
    restate: list[str] = field(default_factory=list)
    """Stale until the schedule, or current again. `current` and the QA report must say so."""
    skipped_files: list[Path] = field(default_factory=list)
    """Of the episodes that exports left out as broken. Restoring one makes those stale."""

    @classmethod
    def of(
        cls,
        raw: Path,
        settings: Settings,
        uploads: list[tuple[str, str]],
        log: logging.Logger,
        *,
        thorough: bool,
        shown_as_stale: Collection[str] = (),
    ) -> Self:
        """`thorough` also looks at the files, and takes in every format that is published."""
        wanted = settings.pipeline.formats
        try:
            dataset = read_raw(raw)
            if not dataset.episodes:
                return cls()
            compare = Compare.TIMES if thorough else Compare.NOTHING
            statuses = [
                export_status(dataset, name, settings.export_options, compare=compare) for name in FORMATS
            ]
            kept = [each for each in statuses if each.pair.format in wanted or _is_published(each)]
            behind = [each.pair.format for each in kept if each.state is not State.CURRENT]
            export = [name for name in behind if thorough or name in wanted]
            skipped = [episode for each in kept if each.record for episode in each.record.skipped]
            return cls(
                export=export,
                verify=[each.pair.format for each in kept if thorough],
                upload=[
                    (name, to)
                    for name, to in uploads
                    if name in export or _is_undelivered(Pair(raw, name), settings, to)
                ],
                restate=[name for name in dict.fromkeys([*behind, *shown_as_stale]) if name not in export],
                skipped_files=sorted({raw / file for episode in skipped for file in episode.files}),
            )
        except (EvaError, OSError) as error:
            # The run fails for the same reason, which puts it on show under the dataset's own partition.
            log.warning(f"{layout.dataset_name(raw)}: {error}")
            others = [name for name in FORMATS if name not in wanted and Pair(raw, name).path.exists()]
            return cls(export=wanted, restate=others)

    def __bool__(self) -> bool:
        return bool(self.export or self.verify or self.upload or self.restate)

    def request(
        self, dataset: str, run_key: str | None = None, tags: dict[str, str] | None = None
    ) -> dg.RunRequest:
        return dg.RunRequest(
            run_key,
            job_name=names.JOB,
            partition_key=dataset,
            asset_selection=names.selection(export=self.export, verify=self.verify, upload=self.upload),
            asset_check_keys=self._checks(),
            tags={names.AUTOMATIC_TAG: "true"} | (tags or {}),
        )

    def _checks(self) -> list[dg.AssetCheckKey]:
        """All are named: a launch from a tick's preview takes no names for no checks, and is refused."""
        by_asset = {
            names.VALIDATED: list(source_assets.CHECKS) if self.export else [],
            **{names.export_key(name): [lanes.STAGED_CHECK] for name in self.export},
            **{names.verified_key(name): [names.CURRENT_CHECK] for name in self.restate},
            **{names.verified_key(name): list(checks.CHECKS) for name in self.export + self.verify},
        }
        return [dg.AssetCheckKey(key, check) for key, own in by_asset.items() for check in own]


def _is_published(status: ExportStatus) -> bool:
    return status.state is not State.MISSING or status.pair.previous.exists()


def _is_undelivered(pair: Pair, settings: Settings, to: str) -> bool:
    try:
        return why_not_automatic(pair, settings, to) is None
    except SettingsError:
        return True  # The upload then fails for this reason, where people look.
