"""Publishes a simulated robot's messages as a real node does. It takes no commands."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Protocol

import zmq

from eva_pipeline.cli import terminal
from eva_pipeline.dataset.arrays import pack
from eva_pipeline.errors import SettingsError
from recorder.keyboard import has_keyboard, keys
from recorder.simulator.faults import Fault, Message, spoil
from recorder.sources import Button

FAULT_KEYS = dict(zip("1234567890", list(Fault)[1:], strict=True))
BUTTON_KEYS = {" ": Button.TOGGLE, "c": Button.CANCEL}
QUEUE_MESSAGES = 120
REST_FRAMES = 10
LAST_MESSAGES_MS = 60_000


class Robot(Protocol):
    fps: float

    def run(self, faults: set[Fault]) -> Iterator[Message]:
        """One go at the task, a message for each frame, without `t`."""


def publish(robot: Robot, endpoint: str, faults: set[Fault], takes: list[Fault], speed: float) -> None:
    """Play the takes to the first listener and end. With no takes, play on until Ctrl-C."""
    # XPUB is PUB on the wire, and also tells when someone listens.
    with (
        suppress(KeyboardInterrupt),
        zmq.Context() as context,
        context.socket(zmq.XPUB) as socket,
        keys() as next_key,
    ):
        socket.sndhwm, socket.linger = QUEUE_MESSAGES, LAST_MESSAGES_MS if takes else 0
        # A real node drops what a slow listener cannot take. A script waits, or its last press could be lost.
        socket.xpub_nodrop = bool(takes)
        try:
            socket.bind(endpoint)
        except zmq.ZMQError as error:
            raise SettingsError(f"Cannot publish at {endpoint}: {error}.") from error
        terminal.warn(f"Publishing at {endpoint}.")
        if has_keyboard():
            terminal.warn("space: record button   c: cancel button   Faults, on and off:")
            terminal.warn("\n".join(f"  {key}  {fault}" for key, fault in FAULT_KEYS.items()))
        if takes:
            socket.recv()
        node = _Node(socket, next_key, robot.fps, speed, faults)
        for fault in takes:
            node.play_take(robot.run(faults | {fault}), fault)
        while not takes:
            for frame, message in enumerate(robot.run(faults)):
                node.send(message, frame, faults)


class _Node:
    def __init__(
        self,
        socket: "zmq.Socket[bytes]",
        next_key: Callable[[float], str],
        fps: float,
        speed: float,
        faults: set[Fault],
    ) -> None:
        self._socket, self._next_key, self._fps, self._speed, self._faults = (
            socket,
            next_key,
            fps,
            speed,
            faults,
        )
        self._started, self._ticks = time.monotonic(), count()
        self._event: Message = {"operator_event": "", "operator_event_id": 0}
        self._previous: Message = {"t": self._started, "images": {}}

    def play_take(self, messages: Iterator[Message], fault: Fault) -> None:
        """The message that carries a press is the take's first, or the first after it."""
        for frame, message in enumerate(messages):
            if frame == 0:
                self._rest(message)
                self._press(Button.TOGGLE)
            self.send(message, frame, self._faults | {fault})
        self._press(Button.TOGGLE)
        self._rest(message)

    def send(self, message: Message, frame: int, faults: set[Fault]) -> None:
        elapsed_sec = next(self._ticks) / self._fps
        self._obey(self._next_key(max(0, self._started + elapsed_sec / self._speed - time.monotonic())))
        message = (
            message | self._event | {"t": self._started + elapsed_sec, "images": dict(message["images"])}
        )
        spoil(message, self._previous, faults, frame)
        self._socket.send(pack(message), copy=False)
        self._previous = message

    def _rest(self, message: Message) -> None:
        for _ in range(REST_FRAMES):
            self.send(message, 0, set())

    def _obey(self, key: str) -> None:
        if key in BUTTON_KEYS:
            self._press(BUTTON_KEYS[key])
        elif key in FAULT_KEYS:
            self._faults ^= {FAULT_KEYS[key]}
            terminal.warn(f"Faults: {', '.join(sorted(self._faults)) or 'none'}")

    def _press(self, button: Button) -> None:
        self._event = {
            "operator_event": button.value,
            "operator_event_id": self._event["operator_event_id"] + 1,
        }
