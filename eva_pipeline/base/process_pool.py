"""Worker processes on this machine, which end together and never outlive their parent.

Each has a pipe of its own, so the death of one is seen at once, even in the middle of a result. An
executor's workers share a pipe, and it then waits for the rest of that result for ever.
"""

import multiprocessing
import os
import pickle
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

import cloudpickle
import loky.backend

from eva_pipeline.base import memory
from eva_pipeline.base.batch import batch
from eva_pipeline.base.errors import EvaError

Finished = Generator[tuple[int, Any], None, None]
"""Each item's position with its result, in the order of finishing."""

WATCH_SEC = 0.1
# Until then, all of a stage's items that one worker gets are one batch.
END_OF_STAGE = b""
# The pool is the parallelism. A thread per core in every worker only adds contention.
WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(eq=False)
class _Stage:
    name: str
    function: bytes
    waiting: deque[tuple[int, object]]
    answers: deque[tuple[int, bytes]]


class ProcessPool:
    """Copies of this process if `fork`, and otherwise loky's new processes.

    `multiprocessing` would either fork a process that has threads or import the user's script a second time.
    """

    def __init__(self, count: int, *, fork: bool = False) -> None:
        context: Any = multiprocessing.get_context("fork") if fork else loky.backend.get_context("loky")
        environment = {} if fork else {"env": WORKER_ENVIRONMENT}
        self._stages: list[_Stage] = []  # The one that is waited for, and then the newest first.
        self._busy: dict[Any, tuple[_Stage, int]] = {}
        self._workers = {}
        for _ in range(count):
            ours, theirs = context.Pipe()
            worker = context.Process(target=_serve, args=(theirs, os.getpid()), daemon=True, **environment)
            worker.start()
            theirs.close()
            self._workers[ours] = worker

    def queue(self, name: str, function: Callable[[Any], Any], items: Sequence[Any]) -> Finished:
        """After any error, stop the pool."""
        stage = _Stage(name, cloudpickle.dumps(function), deque(enumerate(items)), deque())
        self._stages.insert(0, stage)
        return self._results(stage, len(items))

    def _results(self, stage: _Stage, count: int) -> Finished:
        self._stages.sort(key=lambda each: each is not stage)
        for _ in range(count):
            while not stage.answers:
                self._exchange()
            position, answer = stage.answers.popleft()
            result, error = pickle.loads(answer)
            if error is not None:
                raise error
            yield position, result
        self._stages.remove(stage)

    def _exchange(self) -> None:
        """Keep every worker busy, and wait for an answer."""
        for pipe in self._workers.keys() - self._busy.keys():
            self._hand_out(pipe)
        ready: list[Any] = wait(list(self._busy))
        for pipe in ready:
            stage, position = self._busy.pop(pipe)
            with _noticing_death(stage):
                stage.answers.append((position, pipe.recv_bytes()))
                if self._next_stage() is not stage:
                    pipe.send_bytes(END_OF_STAGE)
            self._hand_out(pipe)

    def _hand_out(self, pipe: Any) -> None:
        if stage := self._next_stage():
            position, item = stage.waiting.popleft()
            self._busy[pipe] = stage, position
            with _noticing_death(stage):
                pipe.send((stage.function, item))

    def _next_stage(self) -> _Stage | None:
        return next((stage for stage in self._stages if stage.waiting), None)

    def stop(self) -> None:
        """All that a worker writes is safe against a kill."""
        for worker in self._workers.values():
            if worker.is_alive():
                os.kill(worker.pid, signal.SIGKILL)
        for pipe, worker in self._workers.items():
            worker.join()
            pipe.close()


@contextmanager
def _noticing_death(stage: _Stage) -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise EvaError(
            f"A worker process died during '{stage.name}'. If memory ran out, use fewer with --workers."
        ) from error


def _serve(pipe: Any, parent: int) -> None:
    _follow_parent(parent)
    memory.tune()
    with suppress(EOFError, OSError):
        while True:
            with batch():
                while (message := pipe.recv_bytes()) != END_OF_STAGE:
                    _answer(pipe, message)


def _answer(pipe: Any, message: bytes) -> None:
    try:
        packed, item = pickle.loads(message)
        pipe.send((pickle.loads(packed)(item), None))
    except Exception as error:
        if not isinstance(error, EvaError):
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
        pipe.send((None, error))


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and die with it, so that no orphan writes on after a kill -9."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SEC)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
