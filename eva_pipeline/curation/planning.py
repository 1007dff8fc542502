"""Makes the plan: which episodes go to which dataset, under which numbers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.catalog import non_finite
from eva_pipeline.catalog.editing import kept_frames
from eva_pipeline.catalog.snapshot import is_current
from eva_pipeline.catalog.table_facts import doubt_rows
from eva_pipeline.catalog.validation import Validation, refusal
from eva_pipeline.curation.labelling import Labelling, has_subtasks, missing_labels, with_labels
from eva_pipeline.curation.outdated import Outdated
from eva_pipeline.curation.warnings import untrained_tasks, warnings
from eva_pipeline.model import roles
from eva_pipeline.model.edits import NO_EDITS
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.forms import axis_names
from eva_pipeline.model.frame_map import FrameMap
from eva_pipeline.model.info import FieldKind, Info
from eva_pipeline.model.meanings.meaning import EpisodeEdit
from eva_pipeline.model.meanings.registry import carry_row
from eva_pipeline.model.meanings.unknown import Moves, outdated_fields
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plan import Plan, PlannedDataset, PlannedEpisode
from eva_pipeline.model.relative_actions import ACTION, STATE, RelativeActions
from eva_pipeline.model.row import (
    OUTCOME,
    PROVENANCE_FIELDS,
    TRAIN,
    EpisodeRow,
    Part,
    Subset,
    Verdict,
    changed,
)
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule, subset_of


def make_plan(validation: Validation, options: ExportOptions) -> Plan:
    validation.require_valid("exported")
    sound, skipped = partition_broken(validation)
    source, rule = (validation.unrepaired or validation).source, SplitRule(options)
    found = list(non_finite.episode_findings(sound, (options.state, options.action)))
    non_finite.remember(source, found)
    doubt_rows(source, validation.findings)
    _require_finite(source, sound, found, options)
    details = {finding.episodes[0]: finding.detail for finding in found}
    scans: dict[Part, list[Scan]] = {part: [] for part in Part}
    for scan in sound:
        scan = _with_planned_row(scan, rule, details.get(scan.episode.index, ""))
        scans[Part.of(subset_of(scan.episode.row), scan.episode.row.split)].append(scan)
    outdated = Outdated.of(validation.source, scans[Part.TRAINING])
    relative, remarks = relative_actions(source)
    parts = {
        part: replace(_plan_part(validation, part, own, outdated), relative_actions=relative, raw=source.root)
        for part, own in scans.items()
        if own or part != Part.HELD_OUT
    }
    labelling = Labelling(has_subtasks(source), options.keep_failures)
    parts = {part: with_labels(own, source, labelling) for part, own in parts.items()}
    accepted = [
        each for part, own in parts.items() if part.subset is Subset.ACCEPTED for each in own.episodes
    ]
    messages = [*validation.repairs, *warnings(validation, parts.values()), *untrained_tasks(parts), *remarks]
    messages += missing_labels(accepted)
    statistics = validation.statistics
    return Plan(source, options, parts, skipped, messages, statistics.files, statistics.cameras)


def _require_finite(
    source: Source, scans: Sequence[Scan], found: Sequence[Finding], options: ExportOptions
) -> None:
    """Rejecting is no answer where a person has passed the episode, or where all have the fault."""
    trained_on = (
        options.state or roles.state_column(source.info),
        options.action or roles.action_column(source.info),
    )
    is_any_accepted = any(subset_of(scan.episode.row) is Subset.ACCEPTED for scan in scans)
    unmeasured = non_finite.unmeasured(scans) if is_any_accepted else {}
    errors = [non_finite.unmeasured_finding(source, n, unmeasured[n]) for n in trained_on if n in unmeasured]
    passed = {scan.episode.index for scan in scans if scan.episode.row.verdict is Verdict.PASS}
    errors += (
        replace(
            each,
            detail=f"it was passed, but has {each.detail}",
            advice=each.advice or "No trim would do, so fail it.",
        )
        for each in found
        if each.episodes[0] in passed
    )
    if errors:
        raise refusal(f"{source.name} cannot be exported, since a training run's loss would be NaN", errors)


def relative_actions(source: Source) -> tuple[RelativeActions | None, list[str]]:
    """What the action's statistics are to be of, and what to say if the sources of a mix disagree."""
    found = {RelativeActions.of(dataset) for dataset in source.stored_datasets}
    if len(found) == 1 and {ACTION, STATE} <= source.info.features.keys():
        return found.pop(), []
    remark = (
        "the statistics are of absolute actions, since not all sources have them of the same relative ones"
    )
    return None, [remark] if any(found) else []


def _with_planned_row(scan: Scan, rule: SplitRule, non_finite: str) -> Scan:
    row = scan.episode.row
    row = rule.planned_row(row if row.non_finite == non_finite else replace(row, non_finite=non_finite))
    return scan if row is scan.episode.row else replace(scan, episode=replace(scan.episode, row=row))


def _plan_part(
    validation: Validation, part: Part, scans: Sequence[Scan], outdated: Outdated
) -> PlannedDataset:
    """Each is a whole dataset, and so has but one split."""
    plan = replace(plan_dataset(validation, scans, outdated), splits={TRAIN: f"0:{len(scans)}"})
    if part is not Part.HELD_OUT:
        return plan
    episodes = [
        replace(each, row=each.row | {"source_split": each.source.row.split}) for each in plan.episodes
    ]
    return replace(plan, episodes=episodes, is_held_out=True)


def is_up_to_date(plan: Plan) -> bool:
    """Whether the disk is as it was when the plan was made."""
    return is_current(plan.source) and all(episode.scan.is_up_to_date() for episode in plan.episodes)


def partition_broken(validation: Validation) -> tuple[list[Scan], list[tuple[Scan, list[str]]]]:
    """The sound episodes, and the broken ones with their causes."""
    errors = validation.episode_errors
    causes = by_key((index, f"{error.place}: {error.detail}") for error in errors for index in error.episodes)
    takes = (scan for scan in validation.scans if scan.episode.index not in causes)
    sound = [part for scan in takes for part in validation.ranges.get(scan.episode.index, [scan])]
    broken = [(scan, causes[scan.episode.index]) for scan in validation.scans if scan.episode.index in causes]
    return sound, broken


def in_splits(source: Source, scans: Sequence[Scan]) -> list[Scan]:
    """The episodes for training first, then those of each other split. Each split keeps its order."""
    used = sorted({scan.episode.row.split for scan in scans})
    order = [TRAIN, *source.info.split_ranges(), *used]
    return sorted(scans, key=lambda scan: order.index(scan.episode.row.split))


def plan_dataset(
    validation: Validation, scans: Sequence[Scan], outdated: Outdated, *, keep_task_indices: bool = False
) -> PlannedDataset:
    source, info = validation.source, outdated.removed_from(_with_camera_names(validation.source.info))
    tasks, numbers = dict(source.tasks), {text: index for index, text in reversed(source.tasks.items())}
    stored_tasks = [_tasks_in_use(source, scan) for scan in scans]
    for text in (text for own in stored_tasks for text in own.values() if text not in numbers):
        numbers[text] = max(tasks, default=-1) + 1
        tasks[numbers[text]] = text
    # For each episode: its stored task indices, and where their texts are among `tasks`.
    found = [
        {old: old if tasks.get(old) == text else numbers[text] for old, text in own.items()}
        for own in stored_tasks
    ]
    in_use = sorted(tasks if keep_task_indices else {index for own in found for index in own.values()})
    renumbered = {index: index if keep_task_indices else new for new, index in enumerate(in_use)}
    episodes, first_frame = [], 0
    left_behind = {*outdated.columns, *outdated.info_fields, *outdated.files}
    for index, (scan, own, stored) in enumerate(zip(scans, found, stored_tasks, strict=True)):
        edits, stated = scan.episode.edits, validation.statistics.cameras.get(scan.episode.index, {})
        unchanged = {key: each for key, each in stated.items() if not edits.of_camera(edits.stored_name(key))}
        new_task_index = {old: renumbered[number] for old, number in own.items()}
        row = _row(scan, index, first_frame, [stored[old] for old in scan.task_indices])
        if (stated_task := whole_number(row.get("task_index"))) in new_task_index:
            row["task_index"] = new_task_index[stated_task]
        row, losses, stale = _carried(row, scan, info, outdated.moves)
        left_behind.update(stale)
        episodes.append(
            PlannedEpisode(
                scan, info, index, first_frame, row, new_task_index, unchanged, losses, outdated.columns
            )
        )
        first_frame += scan.length
    texts = {new: tasks[index] for index, new in renumbered.items()}
    return PlannedDataset(info, episodes, texts, _splits(scans), frozenset(left_behind))


def _carried(row: Row, scan: Scan, info: Info, moves: Moves) -> tuple[Row, list[str], list[str]]:
    """The row through the frame map, with what was lost of known kinds, and the fields left behind."""
    episode, effects = scan.episode, scan.edit_effects
    stale = outdated_fields(row, info, Moves.of(episode.edits) | moves & Moves.EPISODES)
    row = {name: value for name, value in row.items() if name not in stale}
    row = changed(row, episode.row.decided_properties)
    row |= {name: row["episode_index"] for name in info.declared_as(FieldKind.EPISODE) if name in row}
    if episode.edits == NO_EDITS:
        return row, [], stale
    frames = FrameMap(episode.edits, scan.stored_length)
    edit = EpisodeEdit(frames, info, episode.unedited.row, effects.is_cut_short, list(effects.losses))
    try:
        return carry_row(row, edit), edit.losses, stale
    except DatasetError as error:
        raise DatasetError(f"episode {episode.label}: {error}.") from error


def _tasks_in_use(source: Source, scan: Scan) -> dict[int, str]:
    """The episode's stored task indices, each with the text that it is to stand for."""
    stored, edits = source.dataset_of(scan.episode).tasks, scan.episode.edits
    own = scan.task_indices
    if "task_index" not in scan.forms:
        own = [index for index, text in stored.items() if text in scan.episode.unedited.row.tasks]
    # Only a naming habit says that an annotation column holds task indices. Keeping every task
    # leaves its values as they are, which is right whatever it holds.
    kept = stored if any(map(source.info.is_annotation, scan.forms)) else own
    texts = {index: edits.task if edits.task and index in own else stored[index] for index in kept}
    return {index: edits.renamed_tasks.get(text, text) for index, text in texts.items()}


def _with_camera_names(info: Info) -> Info:
    named = {
        key: info.features[key] | {"names": names}
        for key in info.cameras
        if (names := axis_names(info.features[key]))
    }
    return info.with_features(info.features | named)


def _splits(scans: Sequence[Scan]) -> dict[str, str]:
    splits, start = {TRAIN: "0:0"}, 0
    for name, own in groupby(scan.episode.row.split for scan in scans):
        end = start + len(list(own))
        splits[name], start = f"{start}:{end}", end
    return splits


def _row(scan: Scan, index: int, first_frame: int, tasks_of_frames: list[str]) -> Row:
    episode, stored, edits = scan.episode, scan.episode.unedited, scan.episode.edits
    row = {name: value for name, value in episode.row.fields.items() if name not in PROVENANCE_FIELDS}
    row |= {"episode_index": index, "length": scan.length, "source_episode_index": stored.index}
    of_eva = {"file_stem": f"episode_{index:06d}", "global_index_start": first_frame}
    row |= {name: value for name, value in of_eva.items() if name in row}
    if episode.origin:
        row["source_dataset"] = episode.origin
    if outcome := edits.outcome or stored.row.column_outcome:
        row[OUTCOME] = outcome
    if edits.moves_frames:
        start, end, _ = kept_frames(edits).indices(scan.stored_length)
        row["source_frames"] = [start, end]
        if pauses := [list(own) for own in edits.pauses if own[0] < end and start < own[1]]:
            row["source_pauses"] = pauses
    if edits.step > 1:
        row["source_frame_step"] = edits.step
    if edits.task:
        row["tasks"] = [edits.renamed_tasks.get(edits.task, edits.task)]
    elif not set(tasks_of_frames) <= set(EpisodeRow(index, row).tasks):
        row["tasks"] = list(dict.fromkeys(tasks_of_frames))
    stated = stored.row.stated_tasks
    return row | {"source_tasks": stated} if stated and stated != EpisodeRow(index, row).tasks else row
