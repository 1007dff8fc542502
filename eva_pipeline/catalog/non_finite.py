"""Judges the NaN and infinity that scans have found, and remembers it for readers who scan nothing."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.base.arrays import runs
from eva_pipeline.catalog.digests import read_table, stat_of, update_table
from eva_pipeline.model import forms, layout, roles
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.frame_map import source_frame
from eva_pipeline.model.non_finite import Channels, faulty_frames, name_channels, unmeasured_channels
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source

MAX_STRETCHES_NAMED = 5


def unmeasured(scans: Sequence[Scan]) -> Channels:
    return unmeasured_channels(scan.non_finite for scan in scans if scan.forms)


def unmeasured_finding(source: Source, column: str, channels: list[int]) -> Finding:
    detail = f"{name_channels(source.info, column, channels)} has no finite value in any episode"
    advice = "" if can_be_zeroed(source, column, channels) else "Without it there is nothing to train on."
    return Finding(Code.UNMEASURED_CHANNEL, layout.INFO, detail, advice=advice)


def can_be_zeroed(source: Source, column: str, channels: list[int]) -> bool:
    """Not all of the state or of the action."""
    shape = forms.declared_shape(source.info.features.get(column, {})) or (1,)
    is_whole = len(channels) >= math.prod(size or 1 for size in shape)
    return not is_whole or column not in (roles.state_column(source.info), roles.action_column(source.info))


def episode_findings(scans: Sequence[Scan], also: Collection[str | None] = ()) -> Iterator[Finding]:
    """Of the state and the action, and `also` of those columns. Frames are counted as in the source."""
    missing = unmeasured(scans)
    for scan in scans:
        faulty = {
            name: frames
            for name, found in scan.non_finite.items()
            if roles.is_signal(name) or name in also
            if (frames := faulty_frames(found, missing.get(name, ()), scan.length))
        }
        if faulty:
            yield _finding(scan, faulty)


def remember(source: Source, findings: Sequence[Finding]) -> None:
    details = {finding.episodes[0]: finding.detail for finding in findings}
    known = (each for each in source.episodes if each.index in details or each.row.non_finite)
    found = {str(each.index): (_state(each), details.get(each.index, "")) for each in known}
    update_table(source.root, "non_finite", found)


def with_known_non_finite(source: Source) -> Source:
    """As the last export found it, for the episodes whose files and edits are the same."""
    if not (table := read_table(source.root, "non_finite")):
        return source
    episodes = []
    for episode in source.episodes:
        state, detail = table.get(str(episode.index), ("", ""))
        is_known = detail and state == _state(episode)
        episodes.append(episode.with_row(replace(episode.row, non_finite=detail)) if is_known else episode)
    return replace(source, episodes=episodes)


def _state(episode: Episode) -> str:
    edits = episode.edits
    kept = f"{edits.ranges or edits.trim} {edits.pauses} {edits.step} {edits.dropped}"
    return f"{stat_of(episode.root, episode.file)} {episode.spans} {kept}"


def _finding(scan: Scan, faulty: dict[str, list[tuple[int, int]]]) -> Finding:
    episode, edits = scan.episode, scan.episode.edits
    is_faulty = np.zeros(scan.length, bool)
    for first, last in chain.from_iterable(faulty.values()):
        is_faulty[first : last + 1] = True
    stretches = runs(is_faulty)
    stored = [(source_frame(edits, first), source_frame(edits, last)) for first, last in stretches]
    named = ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in stored[:MAX_STRETCHES_NAMED])
    more = len(stored) - MAX_STRETCHES_NAMED
    frames = "frame" if stored[0][0] == stored[-1][1] else "frames"
    detail = f"NaN or infinity in {' and '.join(faulty)}, in {frames} {named}"
    detail += f" and {wording.count(more, 'more place')}" if more > 0 else ""
    advice = ""
    edges = pairwise([(-1, -1), *stretches, (scan.length, scan.length)])
    first, end = max(((before[1] + 1, after[0]) for before, after in edges), key=lambda own: own[1] - own[0])
    if first < end:
        trim = f"{source_frame(edits, first)}:{source_frame(edits, end - 1) + 1}"
        advice = f"eva-pipeline edit RAW {episode.index} --trim {trim} keeps the longest part without any."
    span = stretches[0][0], stretches[-1][1]
    return Finding(Code.NON_FINITE, episode.file, detail, (episode.index,), span, advice=advice)
