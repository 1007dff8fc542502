"""Goes through the checklist for a pair, staged or published."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.documents import each_line
from eva_pipeline.base.errors import ExportError
from eva_pipeline.base.fingerprint import file_sha256
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.stated_statistics import StatedStatistics
from eva_pipeline.export.changes import Changes
from eva_pipeline.export.marker import marker_faults
from eva_pipeline.export.record import RECORD, Record, SourceEpisode, description_sha256
from eva_pipeline.export.trust import Trust
from eva_pipeline.export.verify.checklist import ON_TRUST, Checklist
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.export.verify.report import REPORT, Point, Report
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.export.verify.subset import AGAINST_SOURCE, SubsetCheck
from eva_pipeline.model import layout
from eva_pipeline.model.edits import NO_EDITS
from eva_pipeline.model.manifest import audit, listed_files
from eva_pipeline.model.plan import Plan
from eva_pipeline.model.row import TRAIN, EpisodeRow, Part
from eva_pipeline.model.source import Source
from eva_pipeline.model.split import SplitRule


def verify_pair(
    folder: Path,
    dataset: Source,
    expected: Expectations,
    workers: Workers,
    plan: Plan | None = None,
    trust: Trust | None = None,
) -> Report:
    """A staged pair comes with its `plan`, and must match the dataset. A published one may be overtaken.

    `trust` is brought up to date.
    """
    checklist, trust = Checklist(), trust or Trust()
    if (folder / REPORT).exists():
        with checklist.guard(Point.CHECKSUMS, REPORT):
            Report.read(folder / REPORT)
    try:
        record = Record.read(folder / RECORD)
    except ExportError as error:
        checklist.fail(Point.CHECKSUMS, RECORD, [str(error)])
        checklist.skip(Point, f"anything else, without {RECORD}")
        return checklist.report(deep=expected.deep)
    changes = Changes.since(record, dataset)
    if record.format != expected.format:
        checklist.fail(Point.MARKERS, RECORD, [f"its format is {record.format!r}, not {expected.format!r}"])
    originals = _unchanged_originals(record, dataset, changes, checklist, plan)
    if gone := changes.without_files(dataset):
        checklist.uncompared = f"the source lacks files of {wording.name_episodes(gone)}"
    elif record.episodes and not originals:
        checklist.uncompared = "none of its episodes is in the source as it was exported"
    checklist.fail(Point.COVERAGE, "the export", _coverage_faults(folder, record, dataset, checklist))
    expected = _as_recorded(expected, record, changes)
    audits, started = {}, []
    for subset, own in record.subsets.items():
        sha256 = trust.hasher(own.quick_sha256()) if plan else file_sha256
        audits[subset] = audit(folder / subset, own.manifest_sha256, workers.progress, sha256)
        for file, cause in audits[subset].faults().items():
            checklist.fail(Point.CHECKSUMS, f"{subset}/{file}", [cause])
        checklist.checked[Point.CHECKSUMS] += len(audits[subset].listed)
    for part, episodes in record.parts.items():
        root, found = folder / part, audits[part.subset]
        if part is Part.HELD_OUT:
            found = found.within(root.name)
            if not found.faults() and found.listed != listed_files(root):
                checklist.fail(Point.CHECKSUMS, f"{part}/{layout.MANIFEST}", ["it does not list its files"])
        marker = marker_faults(root, part, record, every_field=True)
        checklist.fail(Point.MARKERS, f"{part}/{layout.MARKER}", marker)
        checklist.checked[Point.MARKERS] += 1
        numbers = [each.index for each in episodes]
        # Only an earlier release had several splits in one dataset.
        splits = [each.split if part is Part.TRAINING else TRAIN for each in episodes]
        theirs = [originals.get(_range_of(each)) for each in episodes]
        check = partial(SubsetCheck, root, dataset, theirs, numbers, splits, found, expected, workers)
        started.append(check(trust.comparisons, plan.parts[part] if plan else None).start())
    while started:  # Each is let go when it is finished, since it is large.
        checklist.merge(started.pop(0).finish())
    trust.comparisons = checklist.comparisons
    trusted = sorted(path.relative_to(folder).as_posix() for path in trust.used)
    _name_gaps(checklist, trusted)
    return checklist.report(record.export_id, deep=expected.deep).model_copy(update={"trusted": trusted})


def _as_recorded(expected: Expectations, record: Record, changes: Changes) -> Expectations:
    return replace(
        expected,
        is_retimed=any(each.edits and each.edits.retime_table for each in record.episodes),
        is_of_first_release=record.writers_version in (1, 2),
        carries_meaning=record.format_version > 1,
        left_behind=record.left_behind,
        added_columns=sorted({name for each in record.episodes if each.edits for name in each.edits.columns}),
        has_subtasks=record.has_subtasks,
        relative_actions=record.relative_actions,
        has_other_description=changes.description,
        options=record.made_with,
    )


def _unchanged_originals(
    record: Record, dataset: Source, changes: Changes, checklist: Checklist, plan: Plan | None
) -> dict[tuple[int, object], Original]:
    if plan:
        missed = [f"{wording.name_episodes(changes.added)} is in neither subset"] if changes.added else []
        checklist.fail(Point.COVERAGE, "during the export", [*changes.contradictions(), *missed])
    elif changes.added:
        checklist.skip([Point.COVERAGE], f"{wording.name_episodes(changes.added)}, recorded after the export")
    if record.description_sha256 != description_sha256(dataset):
        checklist.skip(AGAINST_SOURCE, "all episodes: the source's info.json has changed since the export")
        return {}
    if altered := changes.altered:
        checklist.skip(AGAINST_SOURCE, f"source {wording.name_episodes(altered)}, changed since the export")
    episodes, originals = {episode.index: episode for episode in dataset.episodes}, {}
    is_as_stated = all(
        then is None or then.matches(dataset.root / file) for file, then in record.statistics_files.items()
    )
    stated = None
    if is_as_stated and not changes.statistics:
        stated = plan.camera_statistics if plan else StatedStatistics.read(dataset).cameras
    held_out = {each.index: each.split for each in record.parts.get(Part.HELD_OUT, [])}
    for then in (then for then in record.episodes if then.index not in altered):
        episode = episodes[then.index]
        originals[_range_of(then)] = Original(
            episode.unedited,
            then.edits or NO_EDITS,
            dataset.dataset_of(episode).tasks,
            then.packet_digests,
            episode.origin,
            None if stated is None else stated.get(then.index, {}),
            held_out.get(then.index),
            dataset.dataset_of(episode).side_files.subtasks,
            repr([[own.digest for own in then.files.values()], then.spans]),
        )
    return originals


def _range_of(episode: SourceEpisode) -> tuple[int, object]:
    return episode.index, episode.edits.trim if episode.edits and episode.edits.ranges else None


def _coverage_faults(folder: Path, record: Record, dataset: Source, checklist: Checklist) -> Iterator[str]:
    order = {episode.index: position for position, episode in enumerate(dataset.episodes)}
    placed = Counter[tuple[int, object]]((skipped.index, None) for skipped in record.skipped)
    if placed:
        checklist.skip(
            [Point.COVERAGE], f"{wording.name_episodes(index for index, _ in placed)}, left out as broken"
        )
    for part, episodes in record.parts.items():
        rows = [line.row for line in each_line(folder / part / layout.EPISODES)]
        stored = [each.origin[1] if each.origin else each.index for each in episodes]
        if [row.get("source_episode_index") for row in rows] != stored:
            yield f"{part}/{layout.EPISODES} does not list the episodes that were exported"
            continue
        pairs = pairwise((each.split, order[each.index]) for each in episodes if each.index in order)
        if any(a[0] == b[0] and a[1] > b[1] for a, b in pairs):
            yield f"the episodes of {part} are out of order"
        for each, fields in zip(episodes, rows, strict=True):
            if SplitRule(record.made_with).subset(EpisodeRow(each.index, fields)) is not part.subset:
                yield f"source episode {each.index} is in {part}, against the rule"
        placed.update(map(_range_of, episodes))
        for index, own in groupby(episodes, lambda each: each.index):
            parts = [each.edits or NO_EDITS for each in own]
            if parts[0].ranges and tuple(each.trim for each in parts) != parts[0].ranges:
                yield f"{part} does not have each range of source episode {index}"
        checklist.checked[Point.COVERAGE] += len(rows)
    yield from (
        f"source episode {index} occurs {times} times" for (index, _), times in placed.items() if times > 1
    )


def _name_gaps(checklist: Checklist, trusted: list[str]) -> None:
    if trusted:
        checklist.skip([Point.CHECKSUMS], f"{wording.count(len(trusted), 'file')} {ON_TRUST}")
    rest = checklist.pictures - checklist.checked[Point.PICTURES]
    if rest and not checklist.faults[Point.PICTURES]:
        checklist.skip([Point.PICTURES], f"the other {rest:,}; --deep decodes and compares them all")
