"""Publishes a simulated robot's messages as a real node does, and is armed as one is."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import zmq

from eva_pipeline.base import terminal
from eva_pipeline.base.arrays import pack, unpack
from eva_pipeline.base.errors import DatasetError, SettingsError
from eva_pipeline.base.recorder_client import NoRecorder, RecorderClient
from eva_pipeline.settings import Settings
from recorder.keyboard import has_keyboard, keys
from recorder.simulator.faults import Fault, Message, inject_faults
from recorder.simulator.kinds import BEHAVIOURS, Kind
from recorder.simulator.witness import Witness
from recorder.sources import Button
from recorder.sources.eva_node import Target

FAULT_KEYS = dict(zip("1234567890-=", list(Fault)[1:], strict=True))
BUTTON_KEYS = {" ": Button.TOGGLE, "c": Button.CANCEL}
QUEUE_MESSAGES = 120
REST_FRAMES = 10
LAST_MESSAGES_MS = 60_000


class Robot(Protocol):
    fps: float

    def run(self, faults: set[Fault]) -> Iterator[Message]:
        """One go at the task, a message for each frame, with RGB pictures and without `t`."""


@dataclass(frozen=True)
class Script:
    kind: Kind
    endpoint: str
    faults: set[Fault]
    takes: list[Fault]
    speed: float


def publish(robot: Robot, settings: Settings, script: Script) -> None:
    """Play the takes to the first listener and end. With no takes, play on until Ctrl-C."""
    # XPUB is PUB on the wire, and also tells when someone listens.
    with (
        suppress(KeyboardInterrupt),
        zmq.Context() as context,
        context.socket(zmq.XPUB) as socket,
        context.socket(zmq.SUB) as commands,
        keys() as next_key,
    ):
        socket.sndhwm, socket.linger = QUEUE_MESSAGES, LAST_MESSAGES_MS if script.takes else 0
        # A real node drops what a slow listener cannot take. A script waits, or its last press could be lost.
        socket.xpub_nodrop = bool(script.takes)
        if BEHAVIOURS[script.kind].sends_only_armed:
            commands.subscribe(b"")
            _bind(commands, settings.transport.pub_endpoint, "take commands")
        _bind(socket, script.endpoint, "publish")
        terminal.warn(f"Publishing at {script.endpoint}.")
        if has_keyboard():
            terminal.warn("space: record button   c: cancel button   Faults, on and off:")
            terminal.warn("\n".join(f"  {key}  {fault}" for key, fault in FAULT_KEYS.items()))
        witness = None
        if script.takes:
            socket.recv()
            witness = _find_witness(settings, script.endpoint)
        is_bgr = script.kind is not Kind.PLAIN or settings.collection.robot.color_order == "bgr"
        _Node(socket, commands, next_key, robot, script, is_bgr=is_bgr).play(witness)


def _bind(socket: "zmq.Socket[bytes]", endpoint: str, purpose: str) -> None:
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise SettingsError(f"Cannot {purpose} at {endpoint}: {error}.") from error


def _find_witness(settings: Settings, endpoint: str) -> Witness | None:
    if endpoint == settings.transport.sub_endpoint:
        with suppress(NoRecorder):
            return Witness(RecorderClient(settings.recorder.port))
    terminal.warn("The listener is not the recorder of these settings, so only it can tell what is saved.")
    return None


class _Node:
    def __init__(
        self,
        socket: "zmq.Socket[bytes]",
        commands: "zmq.Socket[bytes]",
        next_key: Callable[[float], str],
        robot: Robot,
        script: Script,
        *,
        is_bgr: bool,
    ) -> None:
        self._socket, self._commands, self._next_key = socket, commands, next_key
        self._robot, self._script, self._is_bgr = robot, script, is_bgr
        self._behaviour, self._faults = BEHAVIOURS[script.kind], set(script.faults)
        self._started, self._sent = time.monotonic(), 0
        self._is_armed = False
        self._event: Message = {}  # As on a real node, its keys are absent until the first press.
        self._previous: Message = {"t": self._started, "images": {}}

    def play(self, witness: Witness | None) -> None:
        while not self._script.takes:
            for frame, message in enumerate(self._robot.run(self._faults)):
                self._send(message, frame, self._faults)
        for fault in self._script.takes:
            self._play_take(fault, witness)
        if witness:
            witness.require_saved(self._sent)

    def _play_take(self, fault: Fault, witness: Witness | None) -> None:
        """The message that carries a press is the take's first, or the first after it."""
        for frame, message in enumerate(self._robot.run(self._faults | {fault})):
            if frame == 0:
                self._rest(message)
                self._await_arming(message)
                self._press(Button.TOGGLE)
            self._send(message, frame, self._faults | {fault})
        if witness:
            witness.require_recording(self._sent)  # If START was refused, the next press would be a START.
        self._press(Button.TOGGLE)
        self._rest(message)

    def _send(self, message: Message, frame: int, faults: set[Fault]) -> None:
        elapsed_sec = self._sent / self._robot.fps
        due = self._started + elapsed_sec / self._script.speed
        self._handle_key(self._next_key(max(0, due - time.monotonic())))
        self._handle_commands()
        images = {
            camera: picture[..., ::-1] if self._is_bgr else picture
            for camera, picture in message["images"].items()
        }
        message = message | self._event | {"t": self._started + elapsed_sec, "images": images}
        inject_faults(message, self._previous, faults, frame)
        for key in self._behaviour.withheld(is_armed=self._is_armed):
            message.pop(key, None)
        self._socket.send(pack(message), copy=False)
        self._previous = message
        self._sent += 1

    def _rest(self, message: Message) -> None:
        for _ in range(REST_FRAMES):
            self._send(message, 0, set())

    def _await_arming(self, message: Message) -> None:
        if self._is_button_disabled:
            terminal.warn("This node's button works only while it is armed. Waiting for: eva-recorder arm")
        while self._is_button_disabled:
            self._rest(message)

    @property
    def _is_button_disabled(self) -> bool:
        return self._behaviour.button_needs_arming and not self._is_armed

    def _handle_commands(self) -> None:
        while self._commands.poll(0):
            with suppress(DatasetError):
                target = unpack(self._commands.recv(), only=["target"]).get("target")
                if isinstance(target, str) and target in (Target.START.value, Target.STOP.value):
                    self._is_armed = target == Target.START.value

    def _handle_key(self, key: str) -> None:
        if key in BUTTON_KEYS:
            self._press(BUTTON_KEYS[key])
        elif key in FAULT_KEYS:
            self._faults ^= {FAULT_KEYS[key]}
            terminal.warn(f"Faults: {', '.join(sorted(self._faults)) or 'none'}")

    def _press(self, button: Button) -> None:
        if self._is_button_disabled:
            terminal.warn("The button does nothing until the node is armed.")
            return
        presses = self._event.get("operator_event_id", 0) + 1
        self._event = {"operator_event": button.value, "operator_event_id": presses}
