"""Puts into a snapshot what has been decided about its episodes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain

from eva_pipeline.base import journal, wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import FileError
from eva_pipeline.base.fingerprint import stamp
from eva_pipeline.base.journal import Journal
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions import adopting
from eva_pipeline.catalog.decisions.assigning import assign
from eva_pipeline.catalog.decisions.log import (
    Log,
    LogEntry,
    LoggedChange,
    mentioning,
    new_take_id,
    parse_entries,
    time_after,
)
from eva_pipeline.catalog.decisions.migration import migration_entries
from eva_pipeline.catalog.editing import edited
from eva_pipeline.catalog.keys import keys_of, refs_of
from eva_pipeline.catalog.matching import Matcher
from eva_pipeline.model import history, layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.decisions import (
    ISSUES,
    NOTE,
    OUTCOME_ENDS,
    PAUSES,
    QUALITY,
    RANGE_TASKS,
    REJECTIONS,
    ROW_FIELDS,
    TASK,
    TRIM,
    VALID_WORDS,
    VERDICT,
    VIA_ROWS,
    Decided,
    Decisions,
    is_edit,
    pairs,
)
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.row import (
    APPENDED_SPLIT,
    CONFIDENCE,
    OUTCOME,
    PROPERTY,
    TRAIN,
    EpisodeRow,
    Verdict,
    normal_word,
)
from eva_pipeline.model.source import Source

CLOCK_SLACK_SEC = 1


class NeedsAllEpisodes(Exception):
    """Of a snapshot of only some episodes: what holds for those cannot be told without the others."""


def with_decisions(
    dataset: Source, copies: Journal, read_at: datetime, workers: Workers, *, keep: bool
) -> Source:
    """`keep` lets it add to the log what it finds elsewhere, and complete a copy that has lost entries."""
    outside = (copy for path, copy in copies.copies.items() if path.parent.name != "meta")
    is_first_reading = not any(copy.lines for copy in outside)
    if is_first_reading:
        copies = replace(copies, lines=copies.lines | _lines_left_behind(dataset, keep=keep))
    new = migration_entries(dataset, copies, with_backup=is_first_reading, keep=keep)
    if new and dataset.unread:
        raise NeedsAllEpisodes
    digests = {key.digest for key in keys_of(dataset, dataset.episodes)} if dataset.unread else None
    log = Log([*parse_entries(copies.lines.values(), digests), *new])
    decisions = (
        assign(log.takes.values(), Matcher.of(dataset, workers, keep=keep)) if log.takes else Decisions()
    )
    if dataset.unread and not _is_settled(dataset, copies, decisions):
        raise NeedsAllEpisodes
    stated = [episode for episode in dataset.episodes if not _is_outdated_review(episode, decisions, log)]
    if adopted := _adopt(dataset, stated, decisions, log, read_at, workers, keep=keep):
        new.append(adopted)
    decisions.latest = log.latest
    splits = dataset.info.split_ranges()
    episodes = [with_decided(episode, decisions.of(episode.index), splits) for episode in dataset.episodes]
    findings = [
        *_outdated_verdicts(stated, decisions),
        *_doubtful_matches(episodes, decisions),
        *_unmatched(decisions),
    ]
    if keep and (new or copies.lines) and not layout.is_published(dataset.root):
        with suppress(OSError):  # The rows, and the copy that could be read, still say it all.
            _keep(dataset, copies, new, decisions)
    return replace(
        dataset, episodes=episodes, decisions=decisions, irregularities=[*dataset.irregularities, *findings]
    )


def with_decided(stored: Episode, decided: Decided, splits: dict[str, range]) -> Episode:
    """The episode with the log's verdict, note and flag in its row, and with its edits applied."""
    row, fields = stored.row, decided.fields
    if changes := _row_changes(row, fields):
        row = row.with_fields(changes)
    edit = {name: value for name, value in fields.items() if is_edit(name) and value not in (None, [])}
    edit = {name: value for name, value in edit.items() if value != "" or name.startswith(PROPERTY)}
    split = edit.get("split") or _stated_split(stored, splits)
    is_doubtful = bool(decided.doubtful and decided.unconfirmed.keys() - {NOTE})
    if edit.get("trim") != row.edit.get("trim") and row.non_finite:
        row = replace(row, non_finite="")
    if (edit, split, is_doubtful) != (row.edit, row.split, row.is_doubtful):
        row = replace(row, edit=edit, split=split, is_doubtful=is_doubtful)
    episode = stored if row is stored.row else stored.with_row(row)
    edits = edits_of(edit) if edit else {}
    return edited(episode, None, **edits) if edits else episode


def edits_of(decided: Row) -> Row:
    """The fields of `Edits` that those of the log give. Labels are not among them."""
    trim = decided.get(TRIM, ())
    pauses = pairs(decided.get(PAUSES, ()))
    if trim:  # The others stay in the log, for a wider trim.
        pauses = tuple(own for own in pauses if any(a < own[0] and own[1] < b for a, b in pairs(trim)))
    edits = {
        "trim": trim and (trim[0], trim[-1]),
        "ranges": pairs(trim) if len(trim) > 2 else (),
        "pauses": pauses,
        "task": decided.get(TASK),
        "range_tasks": tuple(own) if 2 * len(own := decided.get(RANGE_TASKS, ())) == len(trim) else (),
        "outcome": decided.get(OUTCOME),
        "outcome_ends": tuple(decided.get(OUTCOME_ENDS, ())),
    }
    return {name: value for name, value in edits.items() if value}


def _lines_left_behind(dataset: Source, *, keep: bool) -> dict[bytes, bytes]:
    """A dataset that was renamed and rewritten has neither copy of its log. Its takes tell which that is."""
    found: dict[bytes, bytes] = {}
    for path in history.logs_left_behind(dataset.root):
        with suppress(FileError):  # It may well be another dataset's.
            lines, matcher = Journal.read([path]).lines, Matcher.of(dataset, keep=keep)
            entries = parse_entries(lines.values())
            refs = (change.ref for entry in entries for change in entry.changes)
            is_alike = any(ref.key.digest and matcher.find(ref).candidates for ref in refs)
            # If it lay here while those decisions were made, they were about a copy of it.
            if is_alike and _arrived_at(dataset) > datetime.fromisoformat(max(each.at for each in entries)):
                found |= lines
    return found


def _arrived_at(dataset: Source) -> datetime:
    """When it was last moved or rewritten, with room for a file system's coarse clock."""
    changed_ns = (stamp(dataset.root / file)[2:3] for file in ("", dataset.episodes[0].file))
    return datetime.fromtimestamp(max(chain([0], *changed_ns)) / 1e9 + CLOCK_SLACK_SEC, UTC)


def _row_changes(row: EpisodeRow, fields: Row) -> Row:
    """What the row says alike stays as it is spelt. So does a typo, for the rules to refuse."""
    changes: Row = {}
    verdict, quality = (normal_word(row.fields.get(name)) for name in (VERDICT, QUALITY))
    if verdict != fields.get(VERDICT) and verdict in VALID_WORDS[VERDICT]:
        changes[VERDICT] = fields.get(VERDICT)
    if row.note != (fields.get(NOTE) or ""):
        changes[NOTE] = fields.get(NOTE)
    flag = fields.get(QUALITY), fields.get(ISSUES)
    if QUALITY in fields and quality in VALID_WORDS[QUALITY] and (quality, row.fields.get(ISSUES)) != flag:
        changes[QUALITY], changes[ISSUES] = flag
    return changes


def _stated_split(episode: Episode, splits: dict[str, range]) -> str:
    # An export's ranges have all of its episodes.
    appended = None if "dataset_format" in episode.info.fields else episode.row.fields.get(APPENDED_SPLIT)
    return next((name for name, own in splits.items() if episode.index in own), str(appended or TRAIN))


def _is_outdated_review(episode: Episode, decisions: Decisions, log: Log) -> bool:
    row = episode.row
    return bool(row.review) and adopting.is_of_another_take(row, decisions.of(row.index), log.reviews)


def _adopt(
    dataset: Source,
    episodes: list[Episode],
    decisions: Decisions,
    log: Log,
    at: datetime,
    workers: Workers,
    *,
    keep: bool,
) -> LogEntry | None:
    """Add what is new in the episodes' rows to the log and to the decisions."""
    found: dict[int, tuple[Episode, Row, str | None]] = {}
    is_editable = dataset.has_editable_rows and history.is_writable(dataset.root)
    for episode in {episode.index: episode for episode in episodes}.values():
        row = episode.row
        if row.fields.keys().isdisjoint(ROW_FIELDS):
            continue
        review = adopting.review_digest(row.review)
        fields = adopting.new_fields(row, decisions.of(row.index), is_editable=is_editable)
        if fields or (review and review not in log.reviews and not decisions.of(row.index).doubtful):
            found[row.index] = episode, fields, review
    if not found:
        return None
    own = [episode for episode, _, _ in found.values()]
    refs, changes = refs_of(dataset, own, keys_of(dataset, own, workers, keep=keep)), []
    for (episode, fields, review), ref in zip(found.values(), refs, strict=True):
        take = decisions.of(episode.index).take
        change = LoggedChange(take.id if take else new_take_id(ref), ref, fields, review=review)
        changes.append(_with_known_previews(change, log))
    log.add(entry := LogEntry(journal.new_id(), time_after(log.latest, at), changes, VIA_ROWS))
    for index, change in zip(found, changes, strict=True):
        decisions.by_episode[index] = decisions.of(index)._replace(take=log.takes[change.take])
    return entry


def _with_known_previews(change: LoggedChange, log: Log) -> LoggedChange:
    """Reading a dataset decodes nothing for this, so it must not lose the previews that the log has."""
    known = log.takes.get(change.take)
    if known and known.ref.key.without_previews() == change.ref.key:
        return change._replace(ref=change.ref._replace(key=known.ref.key))
    return change


def _is_settled(dataset: Source, copies: Journal, decisions: Decisions) -> bool:
    """Whether each episode is where the log last saw it, or is like nothing that the log has."""
    for episode, key in zip(dataset.episodes, keys_of(dataset, dataset.episodes), strict=True):
        if take := decisions.of(episode.index).take:
            if take.ref.episode_index != episode.index or take.ref.among > dataset.episode_count:
                return False
        elif episode.row.review or mentioning(copies.lines.values(), {key.digest, *key.clues}):
            return False
    return True


def _keep(dataset: Source, copies: Journal, new: list[LogEntry], decisions: Decisions) -> None:
    """Nothing is written inside a dataset that has lost nothing, so a plain export leaves it untouched."""
    outside, *inside = history.writable_log_copies(dataset.root)
    if copies.lacking_in(outside) or copies.copies[outside].damaged:
        copies.repair([outside])
    if new:
        journal.append(outside, [entry.to_line() for entry in new])
    for path in inside:
        lacking = copies.lacking_in(path)
        if copies.copies[path].damaged or (lacking and _has_lost_decisions(dataset, lacking, decisions)):
            Journal.read([outside, path]).repair([path])


def _has_lost_decisions(dataset: Source, lacking: list[bytes], decisions: Decisions) -> bool:
    """Whether the folder, if it were moved, would no longer say all that has been decided."""
    if any(entry.via != VIA_ROWS and not entry.is_migrated for entry in parse_entries(lacking)):
        return True
    rejected = (
        each.row for each in dataset.episodes if (take := decisions.of(each.index).take) and take.is_rejected
    )
    has_old_file = (dataset.root / layout.OLD_REVIEWS).exists()
    return not has_old_file and any(not adopting.stated_fields(row).keys() - {NOTE} for row in rejected)


def _outdated_verdicts(episodes: list[Episode], decisions: Decisions) -> Iterator[Finding]:
    passed = (each.index for each in episodes if normal_word(each.row.fields.get(VERDICT)) == Verdict.PASS)
    if failed := [index for index in passed if decisions.of(index).fields.get(VERDICT) == Verdict.FAIL]:
        detail = "its row has an earlier pass again, as after a copy over it, and the later fail stands"
        yield Finding(Code.OUTDATED_VERDICT, layout.EPISODES, detail, tuple(failed))


def _doubtful_matches(episodes: list[Episode], decisions: Decisions) -> Iterator[Finding]:
    for episode in (episode for episode in episodes if episode.row.is_doubtful):
        fields = decisions.of(episode.index).unconfirmed
        waiting = [name for name in fields if is_edit(name) and name not in (OUTCOME_ENDS, CONFIDENCE)]
        waiting = [name for name in waiting if fields[name] != REJECTIONS.get(name)]
        waiting = ["pass", *waiting] if fields.get(VERDICT) == Verdict.PASS else waiting
        is_rejected = any(fields.get(name) == value for name, value in REJECTIONS.items())
        outcomes = ["the rejection holds"] if is_rejected else []
        outcomes += [f"its {' and '.join(waiting)} will count once confirmed"] if waiting else []
        cause = "its data has changed or it has a duplicate, so it may not be the take that was judged"
        detail = f"{cause}: {', and '.join(outcomes)}"
        yield Finding(Code.DOUBTFUL_MATCH, layout.DECISIONS, detail, (episode.index,))


def _unmatched(decisions: Decisions) -> Iterator[Finding]:
    lost = [
        take.ref.episode_index
        for take in decisions.unmatched
        if any(take.fields.values()) and any(event.via != VIA_ROWS for event in take.events)
    ]
    if lost:
        detail = (
            f"the takes that were {wording.name_episodes(lost)} are gone; their decisions are kept for them"
        )
        yield Finding(Code.LOST_REVIEW, layout.DECISIONS, detail)
