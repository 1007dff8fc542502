"""Reads into the log what earlier releases kept in files of their own. Those files are left as they are.

The entries are the same each time, and the last says that it is done. So a kill only means doing it again.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_hexdigest

from eva_pipeline.base.documents import Line, Row, each_optional_line
from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.journal import Journal
from eva_pipeline.catalog.decisions.adopting import stated_fields
from eva_pipeline.catalog.decisions.log import Log, LogEntry, LoggedChange, new_take_id, time_after
from eva_pipeline.catalog.keys import keys_of, refs_of
from eva_pipeline.formats.opening import open_dataset
from eva_pipeline.model import history, layout
from eva_pipeline.model.decisions import NOTE, ROW_FIELDS, VERDICT, VIA_ROWS, Take
from eva_pipeline.model.key import EpisodeKey, EpisodeRef
from eva_pipeline.model.row import Verdict, normal_word
from eva_pipeline.model.source import Source

FILES = (layout.OLD_HISTORY, layout.OLD_REVIEWS, layout.OLD_EDITS)
VIA_EARLIER_RELEASE = "an earlier release"
BEGINNING = datetime.fromtimestamp(0, UTC)


def migration_entries(dataset: Source, copies: Journal, *, with_backup: bool, keep: bool) -> list[LogEntry]:
    """Those that the log lacks. The revisions in Hugging Face's cache share one log, so all of them count."""
    entries, real = [], dataset.root.resolve()
    roots = sorted(real.parent.iterdir()) if layout.hub_repository(real) else [real]
    for root in [*roots, history.backup_of(real)] if with_backup else roots:
        if (digest := _digest(root)) and digest.encode() not in copies.lines:
            entries += _Migration(dataset if root == real else open_dataset(root), digest, keep).entries()
    return [entry for entry in entries if entry.id.encode() not in copies.lines]


def _digest(root: Path) -> str | None:
    paths = [root / file for file in FILES if (root / file).is_file()]
    return xxh3_64_hexdigest(b"".join(path.read_bytes() for path in paths)) if paths else None


class _Migration:
    def __init__(self, dataset: Source, digest: str, keep: bool) -> None:
        self._dataset, self._digest = dataset, digest
        refs = refs_of(dataset, dataset.episodes, keys_of(dataset, dataset.episodes, keep=keep))
        self._refs = {ref.episode_index: ref for ref in refs}
        self._by_signals = by_key(((ref.key.length, ref.key.digest), n) for n, ref in self._refs.items())
        self._stored = [line for file in FILES[1:] for line in each_optional_line(dataset.root / file)]
        self._targets = {str(line.row.get("id")): self._target(line) for line in self._stored}

    def entries(self) -> list[LogEntry]:
        """The history, and then whatever it takes to arrive at what that release went by."""
        past = list(self._history())
        log = Log(past)
        changes = [*self._differences_from_rows(log), *self._differences_from_files(log)]
        at = time_after(log.latest, BEGINNING)
        return [*past, LogEntry(self._digest, at, changes, VIA_EARLIER_RELEASE, is_migrated=True)]

    def _history(self) -> Iterator[LogEntry]:
        lines, at, seen = each_optional_line(self._dataset.root / layout.OLD_HISTORY), "", set[str]()
        for _, group in groupby(lines, lambda line: (line.row.get("at"), line.row.get("reviewer"))):
            own, before, changes = list(group), [], []
            for line in own:
                if ref := self._ref_of(line):
                    take = new_take_id(ref)
                    typed = line.row.get("before", {}).get(VERDICT)
                    if typed and take not in seen:
                        before.append(LoggedChange(take, ref, {VERDICT: typed}))
                    seen.add(take)
                    changes.append(LoggedChange(take, ref, _fields(line, line.row), line.row.get("reviewer")))
            for part, via in ((before, VIA_ROWS), (changes, None)):
                if part:
                    at = time_after(at, _time(own[0]))
                    id = xxh3_64_hexdigest(f"{via} {[(line.number, line.text) for line in own]}".encode())
                    yield LogEntry(id, at, part, via, is_migrated=True)

    def _ref_of(self, line: Line) -> EpisodeRef | None:
        if "review_id" in line.row:
            return self._targets.get(line.row["review_id"])
        return self._refs.get(line.whole_number("episode_index"))

    def _differences_from_rows(self, log: Log) -> Iterator[LoggedChange]:
        """The history of v2.1 goes by number, and the rows outranked it.

        Rows without any verdict have been replaced, though, so its rejections then hold, as doubtful ones.
        """
        if self._dataset.has_lost_list:
            return
        stated = {row.index: stated_fields(row) for row in self._dataset.rows}
        were_replaced = not any(VERDICT in own for own in stated.values())
        in_files = {new_take_id(self._targets[str(line.row["id"])]) for line in self._reviews}
        for take in log.takes.values():
            if take.id not in in_files and take.ref == self._refs.get(take.ref.episode_index):
                then, now = take.fields, stated[take.ref.episode_index]
                fields = {name: now.get(name) for name in (VERDICT, NOTE) if now.get(name) != then.get(name)}
                if were_replaced and then.get(VERDICT) == Verdict.FAIL:
                    yield LoggedChange(take.id, take.ref, {}, is_guess=True)
                elif fields:
                    yield LoggedChange(take.id, take.ref, fields)

    def _differences_from_files(self, log: Log) -> Iterator[LoggedChange]:
        """A rejection that has lost its episode holds for the unreviewed ones that look like it."""
        reviews = ((self._targets[str(line.row["id"])], line.row["fields"]) for line in self._reviews)
        judged = {ref.episode_index for ref, fields in reviews if ref.key.columns and fields.get(VERDICT)}
        for line in self._stored:
            ref, fields = self._targets[str(line.row["id"])], _fields(line, line.row["fields"])
            take = log.takes.get(new_take_id(ref)) or Take(new_take_id(ref), ref, ())
            then = take.fields
            if differing := {name: value for name, value in fields.items() if then.get(name, ...) != value}:
                yield LoggedChange(take.id, ref, differing)
            if ref != self._refs.get(ref.episode_index) and fields.get(VERDICT) == Verdict.FAIL:
                for own in (self._refs[index] for index in self._lookalikes(line) if index not in judged):
                    yield LoggedChange(f"{new_take_id(own)}?", own, fields, is_guess=True)

    @property
    def _reviews(self) -> list[Line]:
        return [line for line in self._stored if line.path.name == Path(layout.OLD_REVIEWS).name]

    def _target(self, line: Line) -> EpisodeRef:
        """The episode that a row of the old files is about. If it is gone, what the row knows of it."""
        identity = line.row.get("identity")
        if line.row.get("format_version") != 1 or not isinstance(identity, dict) or "id" not in line.row:
            raise line.error("it is not a row of format version 1")
        index = line.whole_number("episode_index")
        key = EpisodeKey(identity["length"] or 0, (identity["signals"] or "")[:16])
        alike = self._by_signals.get((key.length, key.digest), [])
        if len(alike) > 1 and identity["cameras"]:
            alike = [each for each in alike if each in self._lookalikes(line)] or alike
        if index in alike or (len(alike) == 1 and key.digest):
            return self._refs[index if index in alike else alike[0]]
        return EpisodeRef(key, index, len(self._refs))

    def _lookalikes(self, line: Line) -> list[int]:
        """The episodes of its length whose cameras have the stated means that the row knows."""
        identity = line.row["identity"]
        return self._by_means.get((identity["length"], *sorted(identity["cameras"].items())), [])

    @cached_property
    def _by_means(self) -> dict[tuple[object, ...], list[int]]:
        found = defaultdict(list)
        for index, stated in self._dataset.stated_statistics(self._dataset.info.cameras):
            means = {
                camera: hashlib.sha256(np.asarray(own["mean"], np.float32).tobytes()).hexdigest()[:32]
                for camera, own in stated.items()
                if camera in self._dataset.info.cameras and own.get("mean") is not None
            }
            if means and index in self._refs:
                found[self._refs[index].key.length, *sorted(means.items())].append(index)
        return found


def _fields(line: Line, stated: Row) -> Row:
    fields = {name: stated[name] for name in (*ROW_FIELDS, "trim", "task", "split") if name in stated}
    if VERDICT in fields:
        fields[VERDICT] = normal_word(fields[VERDICT])
    match {VERDICT: None, "trim": None, "task": None, "split": None} | fields:
        case {
            "qc_verdict": None | "pass" | "fail",
            "trim": None | [int(), int()],
            "task": None | str(),
            "split": None | "train" | "val",
        }:
            return fields
    raise line.error(f"it is not a valid verdict, trim, task and split: {fields}")


def _time(line: Line) -> datetime:
    try:
        return datetime.fromisoformat(line.row["at"])
    except (KeyError, TypeError, ValueError):
        raise line.error("at is not an ISO 8601 time") from None
