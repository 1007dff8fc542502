"""Holds an export to the plan that `quality_split` shows, and words any way in which it departs from it."""

from dataclasses import replace
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.grouping import by_key
from eva_pipeline.curation.planning import is_up_to_date
from eva_pipeline.export.record import Record
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import Plan
from eva_pipeline.orchestration.options import plan_differences


def usable_plan(shown: Plan | None, raw: Path, options: ExportOptions) -> tuple[Plan | None, list[str]]:
    """The plan to export, or else why the export must make its own."""
    if shown is None or shown.source.root != raw:
        reason = "quality_split has no plan stored"
    elif differing := plan_differences(shown.options, options):
        reason = f"this export differs from quality_split in {', '.join(differing)}"
    elif not is_up_to_date(shown):
        reason = "the dataset has changed since quality_split ran"
    else:
        return replace(shown, options=options), []
    return None, [f"Made anew, because {reason}."]


def departures(shown: Plan | None, record: Record) -> list[str]:
    """The episodes that the pair has in another place than the plan."""
    if shown is None:
        return []
    planned = {each.source.index: str(subset) for subset, own in shown.subsets.items() for each in own}
    planned |= {scan.episode.index: "skipped" for scan, _ in shown.skipped}
    published = {index: str(subset) for subset, own in record.subsets.items() for index in own.source_indices}
    published |= {each.index: "skipped" for each in record.skipped}
    every = sorted(planned | published)
    moves = by_key(((planned.get(index, "absent"), published.get(index, "absent")), index) for index in every)
    return [
        f"{wording.name_episodes(indices).capitalize()}: {now} here, but {then} in quality_split."
        for (then, now), indices in moves.items()
        if then != now
    ]
