"""Progress toward each prompt's target."""

import json
import threading
from collections import Counter
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import EvaError
from eva_pipeline.base.fingerprint import stamps
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.tally import yield_by_task
from eva_pipeline.model import layout
from eva_pipeline.model.row import EpisodeRow, Subset
from eva_pipeline.settings import Settings


class Targets:
    def __init__(self, settings: Settings) -> None:
        self._tasks = settings.collection.tasks
        self._tallies = {dataset: _Tally(settings.raw(dataset)) for dataset in self._tasks}
        self._counting = threading.Lock()

    def describe(self) -> list[Row]:
        with self._counting:
            for tally in self._tallies.values():
                tally.refresh()
            return [
                {"dataset": dataset, "task": task.prompt, "target": task.target}
                | {subset.value: self._tallies[dataset].counts[task.prompt, subset] for subset in Subset}
                for dataset, tasks in self._tasks.items()
                for task in tasks
            ]


class _Tally:
    """One dataset's episodes by task and subset. After a save, only the new rows are parsed."""

    def __init__(self, raw: Path) -> None:
        self.counts: Counter[tuple[str, Subset]] = Counter()
        self._raw = raw
        self._stamps: list[object] = [None, None]
        self._counted_rows = b""
        """The content of `episodes.jsonl` that the counts stand for, if that is known."""

    def refresh(self) -> None:
        now = self._read_stamps()
        if now == self._stamps:
            return
        has_same_reviews, self._stamps = now[0] == self._stamps[0], now
        counted, self._counted_rows = self._counted_rows, b""
        try:
            rows = (self._raw / layout.EPISODES).read_bytes()
            if has_same_reviews and counted and rows.startswith(counted):
                added = map(json.loads, rows[len(counted) :].splitlines())
                self._add([EpisodeRow(row["episode_index"], row) for row in added])
            else:
                self.counts.clear()
                self._add(read_raw(self._raw).rows)
            self._counted_rows = rows if self._read_stamps() == now else b""
        except (ValueError, KeyError, TypeError):  # The new rows were typed by hand. Read them with care.
            self._stamps = [None, None]
        except (EvaError, OSError):  # It is not there yet, or a save will say what is wrong with it.
            self.counts.clear()

    def _add(self, episodes: list[EpisodeRow]) -> None:
        for task, subsets in yield_by_task(episodes).items():
            self.counts.update({(task, subset): count for subset, count in subsets.items()})

    def _read_stamps(self) -> list[object]:
        return stamps(self._raw, [layout.REVIEWS, layout.EPISODES])
