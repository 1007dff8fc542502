"""Turns red findings into flags, which reject their episodes unless a person passes them."""

from collections.abc import Sequence

from eva_pipeline.base.documents import Row
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.saving import Update, save
from eva_pipeline.catalog.matching import find_ids, with_ids
from eva_pipeline.catalog.mix import Mix
from eva_pipeline.catalog.snapshot import locked_snapshot, read_raw
from eva_pipeline.curation.inspection.coverage import note_as_inspected
from eva_pipeline.curation.inspection.findings import PLUGIN, Inspected, to_json
from eva_pipeline.curation.inspection.run import inspect_some
from eva_pipeline.curation.skipping import SEEN_BY_EXPORTS
from eva_pipeline.model import layout
from eva_pipeline.model.decisions import VIA_INSPECTION
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.row import INSPECTION, EpisodeRow, Quality, normal_word
from eva_pipeline.model.source import Source
from eva_pipeline.settings.inspection import Inspection


def apply_findings(
    source: Source, inspected: Sequence[Inspected], rules: Inspection, workers: Workers
) -> list[int]:
    """Flag episodes by their red findings, in place of earlier ones. Returns the episodes that changed."""
    reds = {
        each.episode_index: [found for found in each.findings if found.is_error]
        for each in inspected
        if not is_broken(each)
    }
    episodes = [episode for episode in source.episodes if episode.index in reds]
    outdated = [
        episode
        for episode in episodes
        if _flag(episode.row, reds[episode.index], rules)
        and not layout.is_published(source.dataset_of(episode).root)
    ]
    if isinstance(source, Mix):
        changed = _flag_sources(source, outdated, rules, workers)
    else:
        changed = (
            _save(source, {each.index: reds[each.index] for each in outdated}, rules) if outdated else []
        )
    note_as_inspected(source, episodes)
    return changed


def is_broken(inspected: Inspected) -> bool:
    """Then it stops an export, so it needs no flag, which would outlast the restoring of its files."""
    return any(finding.code in SEEN_BY_EXPORTS for finding in inspected.findings)


def _flag_sources(mix: Mix, episodes: list[Episode], rules: Inspection, workers: Workers) -> list[int]:
    """Flags belong to the sources, so they go by what those hold, and not by what the mix keeps of it."""
    changed: list[int] = []
    for stored in mix.stored_datasets:
        if numbers := {each.source_index: each.index for each in episodes if mix.dataset_of(each) is stored}:
            dataset = read_raw(stored.root)
            own = [episode for episode in dataset.episodes if episode.index in numbers]
            flagged = apply_findings(dataset, inspect_some(dataset, own, rules, workers), rules, workers)
            changed += (numbers[index] for index in flagged if index in numbers)
    return changed


def _save(dataset: Source, reds: dict[int, list[Finding]], rules: Inspection) -> list[int]:
    by_id = {each.row.id: reds[each.index] for each in with_ids(dataset).episodes if each.index in reds}
    with locked_snapshot(dataset.root, changing=True, known=dataset) as source:
        # Inspection takes long enough for episodes to be renumbered.
        flags = (
            (each, _flag(each.row, by_id[id], rules))
            for id, each in find_ids(with_ids(source), by_id).items()
        )
        updates = [Update(episode, fields) for episode, fields in flags if fields]
        save(source, updates, VIA_INSPECTION)
    return [update.episode.index for update in updates]


def _flag(row: EpisodeRow, reds: list[Finding], rules: Inspection) -> Row:
    """Empty if the row has just these already. Without plugins, the flags that plugins have set stay."""
    stated = row.fields.get("quality_issues") or []
    before = stated if isinstance(stated, list) else [stated]
    ours = [each for each in before if isinstance(each, dict) and each.get("source") == INSPECTION]
    others = [each for each in before if each not in ours or (each.get(PLUGIN) and not rules.plugins)]
    if not reds and others == before:
        return {}
    # A flag that someone set without a reason must outlive our findings.
    if not before and normal_word(row.fields.get("quality")) == Quality.RED:
        others = [{"severity": "red", "code": "flagged", "detail": "it was red before inspection"}]
    after = others + [to_json(each) | {"source": INSPECTION} for each in reds]
    quality = Quality.RED if after else Quality.GREEN
    return {"quality": quality, "quality_issues": after} if after != before else {}
