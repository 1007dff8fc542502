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
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

import cloudpickle
import loky.backend

from eva_pipeline.base import memory
from eva_pipeline.base.batch import batch
from eva_pipeline.base.errors import EvaError

WATCH_SEC = 0.1
# Until then, all of a run's items that one worker gets are one batch.
END_OF_RUN = b""
# The pool is the parallelism. A thread per core in every worker only adds contention.
WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass
class _Task:
    function: bytes
    item: object
    answer: Any = None


class ProcessPool:
    """Copies of this process if `fork`, and otherwise loky's new processes.

    `multiprocessing` would either fork a process that has threads or import the user's script a second time.
    """

    def __init__(self, count: int, *, fork: bool = False) -> None:
        context: Any = multiprocessing.get_context("fork") if fork else loky.backend.get_context("loky")
        environment = {} if fork else {"env": WORKER_ENVIRONMENT}
        self._workers, self._busy, self._waiting = {}, dict[Any, _Task](), list[_Task]()
        for _ in range(count):
            ours, theirs = context.Pipe()
            worker = context.Process(target=_serve, args=(theirs, os.getpid()), daemon=True, **environment)
            worker.start()
            theirs.close()
            self._workers[ours] = worker

    def queue(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """The results in order. After any error, stop the pool."""
        packed = cloudpickle.dumps(function)
        tasks = deque(_Task(packed, item) for item in items)
        self._waiting = [*tasks, *self._waiting]
        return self._results(packed, tasks)

    def _results(self, function: bytes, tasks: deque[_Task]) -> Iterator[Any]:
        """Once they are asked for, they go first. A worker with none of them left takes the newest other."""
        self._waiting.sort(key=lambda task: task.function is not function)
        while tasks:
            while tasks[0].answer is None:
                self._exchange()
            result, error = pickle.loads(tasks.popleft().answer)
            if error is not None:
                raise error
            yield result

    def _hand_out(self, pipe: Any) -> None:
        if self._waiting and pipe not in self._busy:
            task = self._busy[pipe] = self._waiting.pop(0)
            pipe.send((task.function, task.item))

    def _exchange(self) -> None:
        """Wait for an answer, and keep every worker busy."""
        try:
            for pipe in self._workers:
                self._hand_out(pipe)
            ready: list[Any] = wait(list(self._workers))
            for pipe in ready:
                answer, task = pipe.recv_bytes(), self._busy.pop(pipe)
                task.answer = answer
                if not self._waiting or self._waiting[0].function is not task.function:
                    pipe.send_bytes(END_OF_RUN)
                self._hand_out(pipe)
        except (EOFError, OSError) as error:
            raise BrokenExecutor from error

    def stop(self) -> None:
        """All that a worker writes is safe against a kill."""
        for worker in self._workers.values():
            if worker.is_alive():
                os.kill(worker.pid, signal.SIGKILL)
        for pipe, worker in self._workers.items():
            worker.join()
            pipe.close()


def _serve(pipe: Any, parent: int) -> None:
    _follow_parent(parent)
    memory.collect_seldom()
    with suppress(EOFError, OSError):
        while True:
            with batch():
                while (message := pipe.recv_bytes()) != END_OF_RUN:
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
