"""Progress toward each prompt's target."""

from collections import Counter

from eva_pipeline.dataset import layout
from eva_pipeline.dataset.cache import stamps
from eva_pipeline.dataset.documents import Row
from eva_pipeline.dataset.raw import RawDataset
from eva_pipeline.errors import EvaError
from eva_pipeline.quality.split import Subset
from eva_pipeline.quality.tally import yield_by_task
from eva_pipeline.settings import Settings


class Targets:
    """Counts are read again only when a save or a verdict has changed the dataset."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._counted: dict[str, tuple[object, dict[str, Counter[Subset]]]] = {}

    def describe(self) -> list[Row]:
        return [
            {"dataset": dataset, "task": task.prompt, "target": task.target}
            | {subset.value: self._counts(dataset).get(task.prompt, Counter())[subset] for subset in Subset}
            for dataset, tasks in self._settings.collection.tasks.items()
            for task in tasks
        ]

    def _counts(self, dataset: str) -> dict[str, Counter[Subset]]:
        raw = self._settings.raw(dataset)
        stamp = stamps(raw, [layout.EPISODES, layout.REVIEWS])
        if dataset not in self._counted or self._counted[dataset][0] != stamp:
            try:
                self._counted[dataset] = stamp, yield_by_task(RawDataset.read(raw).episodes)
            except EvaError:  # It is not there yet, or a save will say what is wrong with it.
                self._counted[dataset] = stamp, {}
        return self._counted[dataset][1]
