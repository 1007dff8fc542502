"""A whole inspection, as the command and the Python function do it."""

from dataclasses import dataclass
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog import scan_cache
from eva_pipeline.catalog.keys import keys_with_previews
from eva_pipeline.catalog.non_finite import unmeasured_finding
from eva_pipeline.catalog.scanning import Scanner
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.inspection.coverage import never_inspected
from eva_pipeline.curation.inspection.dataset_facts import dataset_facts
from eva_pipeline.curation.inspection.findings import Inspected, to_json
from eva_pipeline.curation.inspection.flagging import apply_findings
from eva_pipeline.curation.inspection.non_finite_checks import unmeasured
from eva_pipeline.curation.inspection.rig import Timeline
from eva_pipeline.curation.inspection.run import Inspector, inspect_dataset, inspect_some, rig_timeline
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.source import Source
from eva_pipeline.settings import Settings

JSON_KEYS = {
    "episode_index",
    "findings",
    "not_checked",
    "score",
    "score_parts",
    "suggested_trim",
    "resemblance",
}


@dataclass(frozen=True)
class InspectionOutcome:
    episodes: list[Inspected]
    of_dataset: list[Finding]
    facts: list[str]
    rig: Timeline
    changed: list[int] | None
    """The episodes whose flag was changed. None if the findings were not applied."""

    def to_json(self) -> Row:
        episodes = [
            each.model_dump(mode="json", include=JSON_KEYS) | {"findings": list(map(to_json, each.findings))}
            for each in self.episodes
        ]
        return {
            "episodes": episodes,
            "dataset": [*(each.detail for each in self.of_dataset), *self.facts],
            "rig_changes": [each.to_json() for each in self.rig.changes()],
            "rig_not_checked": self.rig.not_checked,
        } | ({} if self.changed is None else {"changed": self.changed})


def inspect_and_apply(
    dataset: Source, settings: Settings, apply: bool | None, workers: Workers
) -> InspectionOutcome:
    rules, apply = settings.inspection, settings.pipeline.apply_inspection if apply is None else apply
    scan_cache.remember(Scanner().scan_all(dataset.episodes, workers))  # It spares the export that.
    inspected = inspect_dataset(dataset, rules, workers)
    keys_with_previews(dataset, dataset.episodes, workers)  # And this, the verdicts that follow.
    return InspectionOutcome(
        inspected,
        [unmeasured_finding(dataset, *each) for each in unmeasured(inspected).items()],
        list(dataset_facts(inspected, dataset.info.fps)),
        rig_timeline(dataset, inspected),
        apply_findings(dataset, inspected, rules, workers) if apply else None,
    )


def apply_changed_checks(raw: Path, settings: Settings, workers: Workers) -> None:
    """An episode that counts as inspected must have been through the plugins' checks as they are now."""
    rules = settings.inspection
    if not (settings.pipeline.apply_inspection and rules.plugins.checks()):
        return
    dataset = read_raw(raw)
    never = set(never_inspected(dataset, dataset.episodes))
    known = zip(dataset.episodes, Inspector(dataset.info, rules).recall_all(dataset.episodes), strict=True)
    if outdated := [episode for episode, own in known if episode not in never and own is None]:
        apply_findings(dataset, inspect_some(dataset, outdated, rules, workers), rules, workers)
