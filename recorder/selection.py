"""The dataset and prompt that the operator has chosen. It outlasts the recorder."""

import logging
from pathlib import Path
from typing import NamedTuple

from eva_pipeline.base.errors import EvaError
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.base.sealed import Sealed
from eva_pipeline.settings import Settings

log = logging.getLogger(__name__)


class Selection(NamedTuple):
    dataset: str
    task: str


class SavedSelection(Sealed):
    dataset: str
    task: str
    is_listed: bool
    """Whether the settings had it, or the operator typed it."""


def choices(settings: Settings) -> list[Selection]:
    return [Selection(name, task.prompt) for name, own in settings.collection.tasks.items() for task in own]


def load_selection(settings: Settings) -> tuple[Selection | None, str | None]:
    """With a warning if it is not the operator's last."""
    listed, path = choices(settings), _path(settings)
    first = next(iter(listed), None)
    if not path.exists():
        return first, None
    try:
        saved = SavedSelection.read(path)
    except EvaError as error:
        return first, f"Check the prompt, since the last choice is lost: {error}"
    if not saved.is_listed or (saved.dataset, saved.task) in listed:
        return Selection(saved.dataset, saved.task), None
    nearest = next((each for each in listed if each.dataset == saved.dataset), first)
    return nearest, f"Check the prompt: the settings no longer have {saved.task!r} for {saved.dataset}."


def save_selection(settings: Settings, selection: Selection) -> None:
    saved = SavedSelection(**selection._asdict(), is_listed=selection in choices(settings))
    try:
        saved.write(_path(settings))
    except OSError as error:  # That must not cost a take.
        log.warning("The choice of prompt will not outlast this recorder: %s", error)


def _path(settings: Settings) -> Path:
    """Recorders with other settings may share `log_dir`."""
    return settings.log_dir / ".recorder" / f"selection-{value_sha256(str(settings.file))[:12]}.json"
