"""`eva-recorder run`: the capture thread, the HTTP interface, and the operator's terminal."""

import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from eva_pipeline.base import loopback, terminal, web, wording
from eva_pipeline.base.errors import EvaError
from eva_pipeline.settings import Settings
from recorder.control import control_app
from recorder.errors import RecorderError
from recorder.keyboard import has_keyboard, keys
from recorder.recorder import Recorder
from recorder.save_queue import State
from recorder.selection import choices
from recorder.sources.eva_node import EvaNode
from recorder.status_line import status_line

KEYS = "space start/stop   c cancel   u undo cancel   n next prompt   r retry failed saves   q quit"
ARMING_KEYS = "   a arm (the arms will move)   d disarm"
REFRESH_SEC = 0.2


def run(settings: Settings) -> None:
    logging.getLogger("recorder").setLevel(logging.INFO)
    listener = loopback.listen(settings.recorder.port, "recorder.port")
    address = loopback.url(settings.recorder.port)
    try:
        with Recorder(settings, EvaNode(settings)) as recorder:
            with ExitStack() as stack, suppress(KeyboardInterrupt):
                stack.enter_context(web.serving(control_app(recorder), listener))
                capture, ending = stack.enter_context(ThreadPoolExecutor(1, "capture")), threading.Event()
                stack.callback(ending.set)
                terminal.warn(f"Listening to {settings.transport.sub_endpoint}; control at {address}")
                _operate(recorder, capture.submit(_capture, recorder, ending))
            terminal.warn("Saving what is queued. Another Ctrl-C leaves it for the next start.")
    except KeyboardInterrupt:
        os._exit(1)  # The same as a kill, which every step of a save is built to survive.
    if failed := sum(ticket.state is State.FAILED for ticket in recorder.queue.tickets):
        raise RecorderError(
            f"{wording.count(failed, 'take')} could not be saved. The next start tries again."
        )


def _capture(recorder: Recorder, ending: threading.Event) -> None:
    while not ending.is_set():
        recorder.listen()


def _operate(recorder: Recorder, capture: Future[None]) -> None:
    actions: dict[str, Callable[[], object]] = {
        " ": lambda: recorder.caught_up().toggle(),
        "c": lambda: recorder.caught_up().cancel(),
        "u": recorder.restore,
        "n": lambda: _select_next(recorder),
        "r": recorder.queue.retry,
        "a": recorder.arm,
        "d": recorder.disarm,
    }
    legend = KEYS + ARMING_KEYS if recorder.settings.transport.arm_teleop else KEYS
    console, is_attended = Console(stderr=True), has_keyboard()
    with (
        keys() as next_key,
        Live(console=console, transient=True, auto_refresh=False) if is_attended else nullcontext() as live,
    ):
        while not capture.done() and (key := next_key(REFRESH_SEC)) != "q":
            try:
                actions.get(key, lambda: None)()
            except (EvaError, OSError) as error:
                terminal.warn(str(error))
            if live:
                line = Text(terminal.harmless(status_line(recorder.status())), "bold")
                line.highlight_regex(r"^RECORDING|silent|last take red|failed$", "red")
                line.highlight_regex(r"last take green", "green")
                live.update(Text.assemble(line, "\n", (legend, "dim")), refresh=True)
    if capture.done():
        capture.result()


def _select_next(recorder: Recorder) -> None:
    if listed := choices(recorder.settings):
        position = listed.index(recorder.selection) if recorder.selection in listed else -1
        recorder.select(*listed[(position + 1) % len(listed)])
