"""The datasets that the console may read, by name: those under `log_dir`, or the one that it was given."""

from pathlib import Path

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.console.reviewing import ReviewSession
from eva_pipeline.model import layout
from eva_pipeline.settings import Settings


class Datasets:
    def __init__(self, settings: Settings, only: Path | None = None) -> None:
        self._settings, self._only = settings, only
        self._opened: dict[Path, ReviewSession] = {}

    def names(self) -> list[str]:
        return [layout.dataset_name(self._only)] if self._only else self._settings.datasets()

    def open(self, name: str) -> ReviewSession:
        if self._only and name not in self.names():
            raise DatasetError(f"This console serves {layout.dataset_name(self._only)}, not {name}.")
        raw = self._only or self._settings.raw(name)
        return self._opened.get(raw) or self._opened.setdefault(raw, ReviewSession(raw, self._settings))
