"""Saves what people decide about episodes: verdicts, notes and edits, with their history."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row, each_optional_line, with_rows
from eva_pipeline.base.errors import ConflictError, DatasetError, SettingsError
from eva_pipeline.catalog import row_files
from eva_pipeline.catalog.decisions import SPLITS, decided, parse_trim
from eva_pipeline.catalog.entries import Entries
from eva_pipeline.catalog.snapshot import locked_snapshot, read_locked
from eva_pipeline.model import layout, transaction
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.locks import can_change
from eva_pipeline.model.row import Decision, EpisodeRow
from eva_pipeline.model.source import Source

MAX_TEXT_CHARACTERS = 10_000
EDIT_FIELDS = ("trim", "task", "split")

KeptEntries = dict[tuple[Path, str], Entries]
"""By dataset and file, for a caller who saves again and again to one snapshot."""


@dataclass(frozen=True)
class Change:
    """None leaves a thing as it is, and empty text takes it away."""

    index: int
    decision: Decision | None = None
    note: str | None = None
    trim: str | None = None
    task: str | None = None
    split: str | None = None
    expected: dict[str, str] | None = None
    """Some of `decided(row)` as its author saw them. If they differ now, nothing is changed."""

    @property
    def is_empty(self) -> bool:
        return all(value is None for value in (self.decision, self.note, self.trim, self.task, self.split))

    def fields(self, episode: Episode) -> Row:
        fields: Row = {}
        if self.note is not None:
            fields["qc_note"] = _checked("note", self.note) or None
        if self.decision is not None:
            fields["qc_verdict"] = None if self.decision is Decision.CLEAR else self.decision.value
        if self.trim is not None:
            fields["trim"] = parse_trim(self.trim, episode) if self.trim.strip() else None
        if self.task is not None:
            fields["task"] = _checked("task", self.task).strip() or None
        if self.split is not None:
            fields["split"] = self.split.strip().lower() or None
            if fields["split"] not in (None, *SPLITS):
                raise SettingsError(
                    f"episode {self.index}: the split is {self.split!r}, not {' or '.join(SPLITS)}."
                )
        return fields


def review(raw: Path, index: int, decision: Decision | None = None, note: str | None = None) -> EpisodeRow:
    """Change the verdict, the note, both or neither, and return the episode as it then stands."""
    return review_all(raw, [Change(index, decision, note)])[0]


def review_all(raw: Path, changes: Sequence[Change], reviewer: str | None = None) -> list[EpisodeRow]:
    """Make all of the changes or none, and return their episodes as they then stand."""
    root = layout.raw_root(raw)
    with locked_snapshot(root, changing=not all(change.is_empty for change in changes)) as source:
        save_changes(source, changes, reviewer)
        rows = {row.index: row for row in read_locked(root).rows}
    return [rows[index] for index in dict.fromkeys(change.index for change in changes)]


def save_changes(
    source: Source, changes: Sequence[Change], reviewer: str | None = None, kept: KeptEntries | None = None
) -> dict[int, Row]:
    """Hold the source's lock. Returns the fields that were saved, by episode."""
    episodes = {episode.index: episode for episode in source.episodes}
    if unknown := {change.index for change in changes} - episodes.keys():
        known = wording.name_episodes(episodes) if episodes else "none"
        raise DatasetError(f"{source.name} has no {wording.name_episodes(unknown)}. It has {known}.")
    fields: dict[int, Row] = defaultdict(dict)
    with batch():
        for change in changes:
            _require_expected(change, episodes[change.index].row)
            fields[change.index] |= change.fields(episodes[change.index])
    reviewer = _checked("reviewer's name", reviewer or "")
    befores = _by_home(source, {index: decided(episodes[index].row) for index, own in fields.items() if own})
    homes = [
        (home, _decided_files(home, own, before, reviewer, {} if kept is None else kept))
        for (home, own), (_, before) in zip(_by_home(source, fields), befores, strict=True)
    ]
    for home, contents in homes:
        transaction.commit(home.root, contents)
    return fields


def save_fields(source: Source, changes: dict[int, Row]) -> None:
    """Change fields of episodes' own rows, such as the flag. None removes one. Hold the source's lock."""
    for home, own in _by_home(source, changes):
        if _saves_in_rows(home):
            transaction.commit(home.root, row_files.with_fields(home.root, own))
        else:
            transaction.commit(
                home.root, {layout.OUR_REVIEWS: Entries.read(home, layout.OUR_REVIEWS).change(own)}
            )


def history(raw: Path, episode: EpisodeRow) -> list[Row]:
    """When a stored episode's verdict, note or edits were changed, to what, and by whom. The oldest first."""
    return [line.row for line in each_optional_line(raw / layout.HISTORY) if is_about(line.row, episode)]


def is_about(entry: Row, episode: EpisodeRow) -> bool:
    if "review_id" in entry:
        return entry["review_id"] in (episode.review_id, episode.edit_id)
    return entry.get("episode_index") == episode.index


def _require_expected(change: Change, row: EpisodeRow) -> None:
    now = decided(row)
    for name, expected in (change.expected or {}).items():
        if now.get(name) != expected:
            raise ConflictError(
                f"episode {row.index}: its {name} has been changed to {now.get(name) or 'nothing'!r} "
                "meanwhile. Nothing was saved."
            )


def _saves_in_rows(home: Source) -> bool:
    """Our own file of reviews outranks the rows, so a dataset that has one goes on with it."""
    return home.has_editable_rows and not (home.root / layout.OUR_REVIEWS).exists()


def _by_home(source: Source, changes: dict[int, Row]) -> list[tuple[Source, dict[int, Row]]]:
    """The changes by the dataset that stores each episode, under that dataset's own numbers."""
    found: dict[Path, tuple[Source, dict[int, Row]]] = {}
    for episode in source.episodes:
        if change := changes.get(episode.index):
            home = source.dataset_of(episode)
            found.setdefault(home.root, (home, {}))[1][episode.unedited.index] = change
    if fixed := [root for root in found if not can_change(root)]:
        raise DatasetError(f"{fixed[0]} is an export or is read-only, so its episodes cannot be changed.")
    return list(found.values())


def _decided_files(
    home: Source, changes: dict[int, Row], befores: dict[int, Row], reviewer: str, kept: KeptEntries
) -> dict[str, bytes]:
    contents, entries = dict[str, bytes](), list[Row]()
    stamp = {"at": datetime.now(UTC).isoformat(timespec="seconds")} | (
        {"reviewer": reviewer} if reviewer else {}
    )
    for file, names in ((layout.OUR_REVIEWS, ("qc_note", "qc_verdict")), (layout.EDITS, EDIT_FIELDS)):
        picked = {index: {name: own[name] for name in names if name in own} for index, own in changes.items()}
        picked = {index: own for index, own in picked.items() if own}
        ids: dict[int, Row] = defaultdict(dict)
        if picked and file == layout.OUR_REVIEWS and _saves_in_rows(home):
            notes = {index: befores[index]["qc_note"] for index in picked}
            contents |= row_files.with_verdicts(home.root, picked, notes)
        elif picked:
            stored = kept[home.root, file] = kept.get((home.root, file)) or Entries.read(home, file)
            contents[file] = stored.change(picked)
            ids |= {index: {"review_id": stored.by_episode[index].id} for index in picked}
        for index, own in picked.items():
            before = {name: befores[index][name] for name in own}
            entries.append(
                {"format_version": 1, "episode_index": index} | stamp | own | ids[index] | {"before": before}
            )
    return contents | {layout.HISTORY: with_rows(home.root / layout.HISTORY, entries)}


def _checked(kind: str, text: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise SettingsError(f"A {kind} may have {MAX_TEXT_CHARACTERS:,} characters; this has {len(text):,}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise SettingsError(f"The {kind} is not valid UTF-8. Check the terminal's encoding.") from None
    return text
