"""Takes decisions over from another dataset that has the same takes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.decisions.saving import Update, save
from eva_pipeline.catalog.keys import keys_of, keys_with_previews, refs_of
from eva_pipeline.catalog.matching import Finder, Found
from eva_pipeline.catalog.snapshot import locked_snapshot, read_any, read_raw
from eva_pipeline.curation.judging import Judged, inspected_again
from eva_pipeline.model import layout
from eva_pipeline.model.decisions import (
    ISSUES,
    NOTE,
    QUALITY,
    REJECTIONS,
    ROW_FIELDS,
    VERDICT,
    VIA_ROWS,
    Decided,
    Event,
    is_edit,
)
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.row import FAILURE, OUTCOME, Verdict
from eva_pipeline.model.source import Source
from eva_pipeline.settings import Settings

VIA_CARRYING = "another dataset"


@dataclass
class Carried:
    """Episodes, by the numbers of the dataset that takes the decisions."""

    changed: list[int] = field(default_factory=list)
    doubtful: list[int] = field(default_factory=list)
    still_rejected: list[int] = field(default_factory=list)
    """The other dataset has passed them, which lifts no rejection that was made here."""
    unmatched: list[int] = field(default_factory=list)
    """By the other dataset's numbers: those that have decisions, and are not here."""
    ignored_columns: list[str] = field(default_factory=list)
    """Those that someone has added to a spreadsheet."""


def carry_decisions(raw: Path, other: Path, settings: Settings, workers: Workers) -> Carried:
    root, old = layout.raw_root(raw), read_any(layout.raw_root(other))
    if root.resolve() == old.root.resolve():
        raise DatasetError(f"{other} is the dataset itself.")
    known = read_raw(root)
    matches, unmatched = _matches(known, old)  # Before the lock, since it may decode.
    with locked_snapshot(root, changing=True, known=known) as source:
        if source is not known:
            matches, unmatched = _matches(source, old)
        if unmatched and not matches:
            raise DatasetError(f"{source.name} has none of the takes that {old.name} has decisions about.")
        carried = carry(source, matches, with_edits=True)
    now, before = read_raw(root), {each.index: each.edits for each in source.episodes}
    edited = [each for each in now.episodes if each.edits != before.get(each.index)]
    inspected_again(Judged(now, edited), settings, workers)
    carried.unmatched = unmatched
    return carried


def carry(
    source: Source,
    matches: list[tuple[Decided, Found]],
    *,
    with_edits: bool,
    other_frames: Collection[int] = (),
) -> Carried:
    """Hold the source's lock. Each match has what the other dataset says, and whom that is about here.

    Nothing lifts a rejection of an episode that has `other_frames` than were judged there.
    """
    episodes, carried, updates = {each.index: each for each in source.episodes}, Carried(), []
    for theirs, found in matches:
        for index in found.candidates:
            ours = source.decided(episodes[index])
            said = {name for event in theirs.events for name in event.fields}
            names = [*ROW_FIELDS, *sorted(filter(is_edit, said) if with_edits else ())]
            names += [OUTCOME] if not with_edits and theirs.fields.get(OUTCOME) == FAILURE else []
            if index in other_frames:
                names = [
                    name for name in names if name == NOTE or theirs.fields.get(name) == REJECTIONS.get(name)
                ]
            own = list(_updates(episodes[index], ours, theirs, names, is_guess=found.same is None))
            updates += own
            if own:
                (carried.doubtful if any(each.is_guess for each in own) else carried.changed).append(index)
            is_lifted = any(VERDICT in each.fields and not each.is_guess for each in own)
            verdicts = theirs.fields.get(VERDICT), ours.fields.get(VERDICT)
            if verdicts == (Verdict.PASS, Verdict.FAIL) and not is_lifted:
                carried.still_rejected.append(index)
    save(source, updates, VIA_CARRYING)
    return carried


def _matches(source: Source, old: Source) -> tuple[list[tuple[Decided, Found]], list[int]]:
    finder = Finder.of(source)
    ours = dict(zip((each.index for each in source.episodes), keys_of(source, source.episodes), strict=True))
    decided = [episode for episode in old.episodes if old.decided(episode).events]
    matches, unmatched = [], []
    for episode, ref in zip(decided, refs_of(old, decided, keys_of(old, decided, keep=False)), strict=True):
        found = finder.find(ref)
        if any(ours[index].cameras != ref.key.cameras for index in found.candidates):
            found = finder.find(ref._replace(key=keys_with_previews(old, [episode], keep=False)[0]))
        if found.candidates:
            matches.append((old.decided(episode), found))
        elif any(old.decided(episode).fields.values()):
            unmatched.append(episode.index)
    for take in (take for dataset in old.stored_datasets for take in dataset.decisions.unmatched):
        if (found := finder.find(take.ref)).candidates:
            matches.append((Decided(take), found))
    return matches, unmatched


def _updates(
    episode: Episode, ours: Decided, theirs: Decided, names: Collection[str], *, is_guess: bool
) -> Iterator[Update]:
    """One for each person whose decision it is. What was in doubt there is in doubt here."""
    now, unconfirmed = ours.fields | ours.unconfirmed, theirs.unconfirmed
    fields = (theirs.take.fields if theirs.take else {}) | unconfirmed
    found: dict[tuple[str | None, bool], Row] = {}
    for name in (name for name in names if name in fields and name != ISSUES):
        event = theirs.about(name)[-1]
        if fields[name] != now.get(name) and _outranks(theirs.about(name), fields[name], name, ours):
            issues = {ISSUES: fields.get(ISSUES)} if name == QUALITY else {}
            is_doubtful = name != NOTE and (is_guess or name in unconfirmed)
            if fields[name] is not None or not is_doubtful:
                found.setdefault((event.by, is_doubtful), {}).update({name: fields[name]} | issues)
    return (Update(episode, own, by, is_doubtful) for (by, is_doubtful), own in found.items())


def _outranks(theirs: list[Event], value: object, name: str, ours: Decided) -> bool:
    """The later decision wins. So does a rejection that is new here, and one made here is never lifted."""
    if not (events := ours.about(name)) or events[-1] in theirs[:-1]:
        return True
    if name in REJECTIONS:
        if value == REJECTIONS[name] and all(event.fields[name] != value for event in events):
            return True
        if events[-1].fields[name] == REJECTIONS[name] and events[-1].via != VIA_CARRYING:
            return False
    # Nobody knows when a row was typed.
    return theirs[-1].via != VIA_ROWS and theirs[-1].at > events[-1].at
