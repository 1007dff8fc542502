"""Saves ended takes one after another, in a thread of its own."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from eva_pipeline.base.documents import Row
from eva_pipeline.base.durable import sync
from eva_pipeline.base.errors import EvaError
from recorder.checks import Judgement, judge
from recorder.encoder import Encoder
from recorder.header import HEADER
from recorder.saving import save
from recorder.take import Take
from recorder.take_folder import CANCELLED, DISCARDED, discard, remove_if_empty, remove_take

log = logging.getLogger(__name__)

RECENT_TAKES = 20


class State(StrEnum):
    QUEUED = "queued"
    SAVING = "saving"
    SAVED = "saved"
    EMPTY = "empty"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass
class QueuedTake:
    """A take's way through the queue."""

    folder: Path
    raw: Path
    take: Take | None = None
    """None until it is read from its folder, and again once it is done with."""
    encoders: dict[str, Encoder] = field(default_factory=dict)
    task: str = ""
    made_dataset_folder: bool = False
    judgement: Judgement | None = None
    state: State = State.QUEUED
    episode_index: int | None = None
    error: str | None = None

    @property
    def is_waiting(self) -> bool:
        return self.state in (State.QUEUED, State.SAVING)

    def start_encoding(self, take: Take) -> None:
        self.take, self.task = take, take.header.task
        self.encoders = {camera: Encoder(take, camera) for camera in take.header.shapes}

    def await_encoders(self) -> None:
        for encoder in self.encoders.values():
            encoder.join()

    def cancel(self) -> None:
        """Its files stay, and no recorder saves them unasked."""
        try:
            (self.folder / CANCELLED).touch()
        finally:
            discard(self.folder)
            self.state = State.CANCELLED

    def recall_cancelled(self) -> None:
        take = Take.reopen(self.folder, DISCARDED)
        self.judgement = judge(take)
        self.task, self.state = take.header.task, State.CANCELLED

    def restore(self) -> None:
        (self.folder / DISCARDED).rename(self.folder / HEADER)
        (self.folder / CANCELLED).unlink(missing_ok=True)
        sync(self.folder)
        self.state = State.QUEUED

    def remove(self) -> None:
        remove_take(self.folder)
        if self.made_dataset_folder:
            remove_if_empty(self.raw.parent)

    def describe(self) -> Row:
        judged = self.judgement
        return {
            "id": self.folder.name,
            "dataset": self.raw.parent.name,
            "task": self.task,
            "state": self.state,
            "frames": judged.frames if judged else None,
            "quality": judged.quality if judged and judged.frames else None,
            "issues": judged.issues if judged else [],
            "episode_index": self.episode_index,
            "error": self.error,
        }


class SaveQueue:
    def __init__(self, on_saved: Callable[[Path, int], object]) -> None:
        """`on_saved` gets the dataset and the episode, once the take counts as saved."""
        self._on_saved = on_saved
        self.tickets: list[QueuedTake] = []
        self._saver = ThreadPoolExecutor(1, "saver")

    def add(self, ticket: QueuedTake) -> None:
        kept = (State.QUEUED, State.SAVING, State.FAILED)
        older, recent = self.tickets[:-RECENT_TAKES], self.tickets[-RECENT_TAKES:]
        self.tickets = [*(old for old in older if old.state in kept), *recent, ticket]
        self._saver.submit(self._save, ticket)

    def retry(self) -> int:
        """Queue the failed saves again. Returns how many there were."""
        failed = [ticket for ticket in self.tickets if ticket.state is State.FAILED]
        for ticket in failed:
            ticket.state, ticket.error = State.QUEUED, None
            self._saver.submit(self._save, ticket)
        return len(failed)

    def drain(self) -> None:
        self._saver.shutdown()

    def _save(self, ticket: QueuedTake) -> None:
        ticket.state = State.SAVING
        try:
            if (take := ticket.take) is None:
                ticket.start_encoding(take := Take.reopen(ticket.folder))
                ticket.judgement = None
            judgement = ticket.judgement = ticket.judgement or judge(take)
            ticket.await_encoders()
            if judgement.frames:
                ticket.episode_index = save(take, ticket.encoders, judgement, ticket.raw)
            ticket.remove()
            outcome = State.SAVED if judgement.frames else State.EMPTY
            if outcome is State.SAVED:
                log.info(
                    "Saved %s episode %d: %s", ticket.raw.parent.name, ticket.episode_index, judgement.quality
                )
        except Exception as error:  # Whatever went wrong, the take is kept and the queue goes on.
            outcome = State.FAILED
            ticket.error = str(error) if isinstance(error, EvaError | OSError) else repr(error)
            log.error("A take was not saved: %s\nIt is kept in %s for a retry.", ticket.error, ticket.folder)
        ticket.take, ticket.encoders, ticket.state = None, {}, outcome
        if outcome is State.SAVED and ticket.episode_index is not None:
            self._on_saved(ticket.raw, ticket.episode_index)
