"""Keeps one dataset's findings up to date in the background, so that no request waits for them."""

import logging
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError, EvaError
from eva_pipeline.base.progress import amount
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.digests import hash_files
from eva_pipeline.catalog.live import LiveDataset
from eva_pipeline.catalog.summaries import Summaries, read_summaries, summary_key, write_summaries
from eva_pipeline.console.obstacles import Obstacle, has_overlong_trim, obstacles_of
from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.curation.inspection.flagging import apply_findings
from eva_pipeline.curation.inspection.resemblance import MIN_VERDICTS, add_resemblances
from eva_pipeline.curation.inspection.run import (
    Inspector,
    among_others,
    inspect_dataset,
    inspection_stamp,
    summarize,
)
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.layout import export_root
from eva_pipeline.model.source import Source
from eva_pipeline.settings import Settings

log = logging.getLogger(__name__)

# After a trim of more episodes at once, the others wait for the page's button.
TRIMMED_KEPT = 5


# Learning changes the queue's order, so it waits until there are this many times the verdicts.
LEARNS_AGAIN_AT = 1.25


def _verdict_count(source: Source) -> int:
    return sum(bool(row.fields.get("qc_verdict")) for row in source.rows)


class BackgroundInspection:
    def __init__(self, dataset: LiveDataset, settings: Settings) -> None:
        self._dataset, self._rules = dataset, settings.inspection
        self._apply = settings.pipeline.apply_inspection
        source = dataset.current()
        self.summaries: Summaries = read_summaries(source.root, Inspector(source.info, self._rules).key)
        self.obstacles: dict[str, Obstacle | None] = {}
        """Of the episodes that have been opened, or that give cause to ask. It is replaced, never changed."""
        self.progress: str | None = None
        """Of the inspection of the whole dataset, while there is one."""
        self._compared: dict[str, Inspected] = {}
        self._alone: dict[str, Inspected | None] = {}
        """Before comparison. None for an episode that the cache was asked for in vain."""
        self._wanted: deque[Episode] = deque()
        self._trimmed: deque[Episode] = deque(maxlen=TRIMMED_KEPT)
        self._seen_info: object = None
        self._seen_cache: object = None
        self._is_invalid = False
        self._sweeps = self._learnt_from = 0
        self._errors: dict[str, str] = {}
        self._worker = ThreadPoolExecutor(1, "findings")
        self._refresh: Future[None] | None = None

    def status(self) -> Row:
        """`sweeps` rises when scores have come in that nobody was waiting for, which changes the order."""
        is_busy = self._is_invalid or (self._refresh is not None and not self._refresh.done())
        error = " ".join(dict.fromkeys([*self._errors.values()])) or None
        return {"progress": self.progress, "busy": is_busy, "sweeps": self._sweeps, "error": error}

    def compared(self, episode: Episode) -> Inspected | None:
        return self._compared.get(summary_key(episode))

    def known(self, source: Source) -> dict[int, Inspected]:
        return {each.index: own for each in source.episodes if (own := self.compared(each))}

    def invalidate(self) -> None:
        """Have the next catching up look at every episode's files again."""
        self._is_invalid = True

    def follow(self, source: Source) -> None:
        """Catch up with new episodes, edits and others' inspections."""
        has_changed = self.progress is None and inspection_stamp(source.root) != self._seen_cache
        # A verdict leaves the snapshot its `info`. Any reading from the disk makes a new one.
        if self._is_invalid or has_changed or source.info is not self._seen_info:
            self._refresh_soon()

    def want(self, episodes: Sequence[Episode]) -> None:
        """Inspect these next, and no longer those that were wanted before."""
        self._wanted = deque(episodes)
        self._refresh_soon()

    def renew(self, episodes: Sequence[Episode]) -> None:
        """Inspect what is kept of these after a trim, even if the reviewer has moved on."""
        self._trimmed.extend(episodes)
        self._refresh_soon()

    def settle(self, patience_sec: float | None = None) -> None:
        wait([self._refresh] if self._refresh else [], patience_sec)

    def inspect_all(self) -> None:
        if self.progress is None:
            self.progress = "starting"
            threading.Thread(target=self._inspect_all, daemon=True).start()

    def _inspect_all(self) -> None:
        def show(stage: str, done: int, total: int) -> None:
            self.progress = amount(stage, done, total)

        with self._reporting("inspecting all"), Workers(None, show) as workers:
            source = self._dataset.current()
            inspect_dataset(source, self._rules, workers)
            self.invalidate()
            self.follow(source)
            self.settle()
            if source.episodes and not self.summaries:
                raise DatasetError(
                    f"Its findings cannot be kept: {export_root(source.root)} is not writable."
                )
        self.progress = None

    def _refresh_soon(self) -> None:
        if self._refresh is None or self._refresh.running() or self._refresh.done():
            self._refresh = self._worker.submit(self._catch_up)

    def _catch_up(self) -> None:
        with self._reporting("catching up"):
            source = self._dataset.current()
            inspector = Inspector(source.info, self._rules)
            self._recall(source, inspector)
            if _verdict_count(source) >= max(MIN_VERDICTS, LEARNS_AGAIN_AT * self._learnt_from):
                self._compare(source, inspector)
                self._sweeps += any(each.resemblance for each in self._compared.values())
            while wanted := self._wanted or self._trimmed:
                episode = wanted.popleft()
                self._find_obstacles([episode])
                hash_files([episode])
                inspected = inspector.recall(episode) or inspector.inspect(episode)
                self._seen_cache = inspection_stamp(source.root)
                known = self._alone.get(summary_key(episode))
                if known is None or known.model_dump_json() != inspected.model_dump_json():
                    self._alone[summary_key(episode)] = inspected
                    self._compare(source, inspector)

    def _recall(self, source: Source, inspector: Inspector) -> None:
        cache, is_invalid = inspection_stamp(source.root), self._is_invalid
        is_sweep = is_invalid or (self.progress is None and cache != self._seen_cache)
        if not is_sweep and source.info is self._seen_info:
            return
        self._seen_info, self._is_invalid = source.info, False
        known = {} if is_invalid else self._alone
        if is_sweep:
            self._seen_cache, known = cache, {key: each for key, each in known.items() if each}
        with batch():
            self._alone = {
                key: known[key] if key in known else inspector.recall(episode)
                for key, episode in zip(map(summary_key, source.episodes), source.episodes, strict=True)
            }
        before = self.summaries
        self._compare(source, inspector)
        self._find_obstacles([each for each in source.episodes if self._may_block(each)])
        if is_sweep and self.summaries.keys() - before.keys():
            self._sweeps += 1

    def _may_block(self, episode: Episode) -> bool:
        inspected = self.compared(episode)
        is_red = inspected is not None and any(each.is_error for each in inspected.findings)
        return is_red or has_overlong_trim(episode) or bool(self.obstacles.get(summary_key(episode)))

    def _find_obstacles(self, episodes: list[Episode]) -> None:
        found = dict(zip(map(summary_key, episodes), obstacles_of(episodes), strict=True))
        if any(self.obstacles.get(key) != own for key, own in found.items()):
            self.obstacles = self.obstacles | found

    def _compare(self, source: Source, inspector: Inspector) -> None:
        episodes, alone = [], []
        for episode in source.episodes:
            if each := self._alone.get(summary_key(episode)):
                each.episode_index = episode.index
                episodes.append(episode)
                alone.append(each)
        compared = among_others(alone, source.rows, self._rules)
        add_resemblances(compared, source.rows)
        self._learnt_from = _verdict_count(source)
        self._compared = dict(zip(map(summary_key, episodes), compared, strict=True))
        if (summaries := summarize(zip(episodes, compared, strict=True))) != self.summaries:
            self.summaries = summaries
            write_summaries(source.root, inspector.key, summaries)
        if self._apply:
            apply_findings(source, compared, self._rules, Workers(1))

    @contextmanager
    def _reporting(self, work: str) -> Iterator[None]:
        """An error stands until the same work is tried again."""
        self._errors.pop(work, None)
        try:
            yield
        except (EvaError, OSError) as error:
            self._errors[work] = str(error)
        except Exception as error:  # No caller waits for this thread, so a bug would go unseen.
            log.exception("Inspection failed.")
            self._errors[work] = repr(error)
