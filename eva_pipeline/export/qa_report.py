"""The QA report: one self-contained HTML page for whoever receives the data."""

import re
from base64 import b64encode
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.base.batch import batch
from eva_pipeline.base.durable import replace_file
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.cache import cache_path, cached, load
from eva_pipeline.curation import tally
from eva_pipeline.curation.inspection.coverage import was_inspected
from eva_pipeline.export.changes import Changes
from eva_pipeline.export.pair import Pair
from eva_pipeline.export.record import Record, SourceEpisode
from eva_pipeline.export.verify.report import CLAIMS, Report
from eva_pipeline.formats.listing import read_rows
from eva_pipeline.formats.opening import open_source
from eva_pipeline.formats.registry import load_format
from eva_pipeline.media.pictures import overview_camera, to_jpeg
from eva_pipeline.model import layout, split
from eva_pipeline.model.codes import Severity
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.info import Info
from eva_pipeline.model.plan import Plan
from eva_pipeline.model.row import EpisodeRow, Part, Subset
from eva_pipeline.model.source import Source

if TYPE_CHECKING:
    from jinja2 import Template

THUMBNAIL_SIDE = 192
# With few keyframes, reaching every last frame takes several times as long as the export itself.
QUICK_TAIL_FRAMES = 16
# Of each subset. With more, the page is too large for a browser.
MAX_THUMBNAILS = 2000
MAX_BARS = 24
STALE_NOTICE = re.compile(rb'<div class="notice"><b>This export is stale\.</b>.*?</div>', re.DOTALL)


@dataclass(frozen=True)
class Card:
    episode: EpisodeRow
    source: int
    seconds: float
    thumbnail: str
    is_inspected: bool
    findings: list[Finding]
    """What inspection found red or suspect."""

    @property
    def is_red(self) -> bool:
        return any(each.severity is Severity.ERROR for each in self.findings)


@cache
def template(name: str = "qa_report.html") -> "Template":
    """The first call is slow, since it loads Jinja and compiles the page."""
    from jinja2 import Environment, PackageLoader

    return Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template(name)


def qa_report(
    pair: Pair,
    folder: Path,
    record: Record,
    report: Report,
    dataset: Source,
    workers: Workers,
    plan: Plan | None = None,
) -> bytes:
    """The export of a `plan` draws no last frame that is slow to reach and not cached. The page says so."""
    inspected = _inspected(dataset, record, is_new=plan is not None) if was_inspected(pair.raw) else {}
    slow = _slow_to_draw(plan, pair.format) if plan and not report.deep else set()
    cards: dict[Subset, list[Card]] = {subset: [] for subset in Subset}
    for part, own in record.parts.items():
        cards[part.subset] += _cards(pair, folder / part, own, inspected, workers, slow)
    episodes = [card.episode for own in cards.values() for card in own]
    page = template().render(
        dataset=layout.dataset_name(pair.raw),
        record=record,
        report=report,
        tag=pair.tag,
        claims=CLAIMS,
        cards=cards,
        held_out=len(record.parts.get(Part.HELD_OUT, [])),
        unreviewed=[card for card in cards[Subset.ACCEPTED] if card.episode.verdict is None],
        tasks=tally.yield_by_task(episodes),
        rejections=tally.rejection_reasons(episodes),
        labels=tally.labels(card.episode for card in cards[Subset.ACCEPTED]),
        bars=_bars(cards),
        thorough=not slow,
        max_thumbnails=MAX_THUMBNAILS,
        split=split,
        wording=wording,
    )
    return _with_staleness(page.encode(), report.stale)


def restate_qa_report(pair: Pair, stale: list[str]) -> None:
    """Have the page say what `staleness` does, unless a command is at work on the pair."""
    with suppress(OSError):
        page = pair.qa_report.read_bytes()
        if pair.is_our_report(page) and (restated := _with_staleness(page, stale)) != page:
            with pair.lock.attempt() as is_free:
                if is_free and pair.qa_report.read_bytes() == page:
                    replace_file(pair.qa_report, restated)


def _with_staleness(page: bytes, stale: list[str]) -> bytes:
    notice = template("stale_notice.html").render(reasons=stale).encode() if stale else b""
    return STALE_NOTICE.sub(b"", page, count=1).replace(b"<h1>", notice + b"<h1>", 1)


def _slow_to_draw(plan: Plan, name: str) -> set[int]:
    """The source episodes whose last frame, in that format, is far from a keyframe."""
    if not load_format(name).fidelity(plan.source.info, plan.options).is_lerobot:
        return set()
    return {
        episode.source.index
        for episode in plan.episodes
        if any(video.tail > QUICK_TAIL_FRAMES for video in episode.scan.videos.values())
    }


def _inspected(dataset: Source, record: Record, *, is_new: bool) -> dict[int, list[Finding]]:
    """By source episode. What was found in other files than those exported says nothing of the pair."""
    from eva_pipeline.curation.inspection.run import recall_inspection  # It is slow to import.

    inspected = recall_inspection(dataset)
    replaced = set(Changes.since(record, dataset).files) if inspected and not is_new else set()
    return {
        index: [finding for finding in each.findings if finding.severity is not Severity.NOTE]
        for index, each in inspected.items()
        if index not in replaced
    }


def _cards(
    pair: Pair,
    root: Path,
    sources: list[SourceEpisode],
    inspected: dict[int, list[Finding]],
    workers: Workers,
    slow: Collection[int],
) -> list[Card]:
    info, jpegs, missing = Info.read(root), {}, {}
    with batch():
        for index, source in enumerate(sources[:MAX_THUMBNAILS] if info.cameras else ()):
            content = [*(file.digest for file in source.files.values()), *source.spans, repr(source.edits)]
            jpegs[index] = load(path := cache_path(pair.raw, "thumbnails", content))
            if not jpegs[index] and source.index not in slow:
                missing[index] = path
    episodes = open_source(root).episodes if missing else []
    wanted = [partial(cached, path, partial(_thumbnail, episodes[index])) for index, path in missing.items()]
    jpegs |= zip(missing, workers.map(f"Drawing {root.name}", call, wanted), strict=True)
    return [
        Card(
            row,
            source.index,
            source.length / info.fps,
            b64encode(jpegs.get(index) or b"").decode(),
            source.index in inspected,
            inspected.get(source.index, []),
        )
        for index, (row, source) in enumerate(zip(read_rows(root), sources, strict=True))
    ]


def _thumbnail(episode: Episode) -> bytes:
    """Its last frame as a JPEG."""
    try:
        tracks = episode.cameras()
        camera = overview_camera(list(tracks))
        return to_jpeg(tracks[camera].frame((episode.row.length or 0) - 1), THUMBNAIL_SIDE) if camera else b""
    except DatasetError as error:
        raise DatasetError(f"{error}\nThe source's video is damaged there; see --skip-broken.") from error


def _bars(cards: dict[Subset, list[Card]]) -> list[tuple[float, float, int, int]]:
    """A histogram of lengths: each bar's range in seconds, and its accepted and rejected episodes."""
    seconds = {subset: [card.seconds for card in own] for subset, own in cards.items()}
    everything = [length for own in seconds.values() for length in own]
    if not everything:
        return []
    edges = np.linspace(0, max(everything), MAX_BARS + 1)
    accepted, rejected = (np.histogram(seconds[subset], edges)[0].tolist() for subset in Subset)
    return list(zip(edges[:-1].tolist(), edges[1:].tolist(), accepted, rejected, strict=True))
