"""The log's entries, and the takes that they add up to."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from eva_pipeline.base import journal
from eva_pipeline.base.documents import Row
from eva_pipeline.model.decisions import Event, Take
from eva_pipeline.model.key import EpisodeKey, EpisodeRef

TICK = timedelta(microseconds=1)
DECODER = json.JSONDecoder()


class LoggedChange(NamedTuple):
    take: str
    ref: EpisodeRef
    fields: Row
    by: str | None = None
    is_guess: bool = False
    review: str | None = None
    """A digest of the row of `qc.jsonl` that says the same."""

    def to_json(self) -> Row:
        key, index, among, source = self.ref
        optional = {"source": source, "by": self.by, "is_guess": self.is_guess, "review": self.review}
        return {"take": self.take, "key": key.to_text(), "episode_index": index, "among": among} | {
            "set": self.fields,
            **{name: value for name, value in optional.items() if value},
        }


class LogEntry(NamedTuple):
    """One line. All of its changes count, or none."""

    id: str
    at: str
    changes: Sequence[LoggedChange]
    via: str | None = None
    is_migrated: bool = False
    """Whether it was read from an earlier release's files."""

    def to_line(self) -> bytes:
        optional = {name: value for name in ("via", "is_migrated") if (value := getattr(self, name))}
        changes = [change.to_json() for change in self.changes]
        return journal.to_line(self.id, {"at": self.at, **optional, "changes": changes})


class Log:
    """What the entries add up to."""

    def __init__(self, entries: Iterable[LogEntry] = ()) -> None:
        self.takes: dict[str, Take] = {}
        self.reviews: dict[str, str] = {}
        """For each row of `qc.jsonl` that the log knows, the take that it was about."""
        self.latest = ""
        for entry in sorted(entries, key=attrgetter("at", "id")):
            self.add(entry)

    def add(self, entry: LogEntry) -> None:
        self.latest = max(self.latest, entry.at)
        event = None
        for change in entry.changes:
            # A change to many episodes mostly says the same of each, and they then share one event.
            if event is None or (event.by, event.fields) != (change.by, change.fields):
                event = Event(entry.at, change.by, entry.via, change.fields)
            self.takes[change.take] = with_change(self.takes.get(change.take), event, change)
            if change.review:
                self.reviews[change.review] = change.take


def with_change(take: Take | None, event: Event, change: LoggedChange) -> Take:
    return Take(change.take, change.ref, (*take.events, event) if take else (event,), change.is_guess)


def parse_entries(lines: Iterable[bytes], digests: Collection[str] | None = None) -> list[LogEntry]:
    """With `digests`, only the changes whose keys have one of those."""
    if digests is None:
        rows: Iterable[Row] = map(json.loads, lines)
    else:
        rows = (_part(line, digests) for line in mentioning(lines, digests))
    keys: dict[str, EpisodeKey] = {}  # Most takes have several changes, which can share one key.
    entries = []
    for row in rows:
        changes = []
        for own in row["changes"]:
            key = keys[own["key"]] = keys.get(own["key"]) or EpisodeKey.from_text(own["key"])
            ref = EpisodeRef(key, own["episode_index"], own["among"], own.get("source"))
            is_guess = own.get("is_guess", False)
            changes.append(
                LoggedChange(own["take"], ref, own["set"], own.get("by"), is_guess, own.get("review"))
            )
        entries.append(LogEntry(row["id"], row["at"], changes, row.get("via"), row.get("is_migrated", False)))
    return entries


def mentioning(lines: Iterable[bytes], digests: Collection[str]) -> list[bytes]:
    wanted = [digest.encode() for digest in digests]
    return [line for line in lines if any(map(line.__contains__, wanted))]


def _part(line: bytes, digests: Collection[str]) -> Row:
    """An entry with only some of its changes, of which it may have thousands."""
    text, starts = line.decode(), set[int]()
    for digest in digests:
        starts.update(text.rfind('{"take":"', 0, each.start()) for each in re.finditer(f":{digest}:", text))
    changes = (DECODER.raw_decode(text, start)[0] for start in sorted(starts) if start >= 0)
    head: Row = json.loads(text[: text.index(',"changes":[')] + "}")
    return head | {"changes": [change for change in changes if "key" in change]}


def new_take_id(ref: EpisodeRef) -> str:
    """Two copies of a dataset give one take the same id, so that their logs can be joined."""
    packets = [camera.packet for camera in ref.key.cameras]
    place = f"{ref.key.length} {ref.key.digest} {packets} {ref.episode_index} {ref.among} {ref.source}"
    return xxh3_64_hexdigest(place.encode())


def time_after(latest: str, moment: datetime | None = None) -> str:
    """By default now. A new entry must come last even if an earlier one came from a clock that runs ahead."""
    moment = moment or datetime.now(UTC)
    if latest:
        moment = max(moment, datetime.fromisoformat(latest) + TICK)
    return moment.astimezone(UTC).isoformat(timespec="microseconds")
