"""START, STOP and CANCEL, from wherever they come, and the loop that listens to the robot."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import EvaError
from eva_pipeline.model import layout
from eva_pipeline.model.locks import Lock
from eva_pipeline.model.properties import checked_properties
from eva_pipeline.settings import Settings
from recorder.admission import admit, choose_prompt
from recorder.checks import Judgement, judge
from recorder.colors import colors_of
from recorder.errors import MalformedMessage, RecorderError
from recorder.header import HEADER
from recorder.rig_watch import RigWatch
from recorder.save_queue import QueuedTake, SaveQueue
from recorder.selection import Selection, load_selection, save_selection
from recorder.sources import Button, Observation, Source
from recorder.take import Take
from recorder.take_folder import CANCELLED, DISCARDED, remove_take, take_folders
from recorder.targets import Targets
from recorder.timeline import END_GRACE_FRAMES
from recorder.watch import Watch

log = logging.getLogger(__name__)

LISTEN_SEC = 0.2
# However high the frame rate, a network can hold a message back for this long.
JITTER_SEC = 0.15
CATCH_UP_SEC = 2


class Recorder:
    def __init__(
        self, settings: Settings, source: Source, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.settings, self.watch = settings, Watch(settings.collection.robot, clock)
        self.rig = RigWatch(settings.inspection)
        self._operator: Row = {}
        self.queue = SaveQueue(self.rig.note_saved)
        self._source, self._targets = source, Targets(settings)
        self.selection, notice = load_selection(settings)
        """The dataset and prompt that a key or the robot's button starts."""
        self._saved_selection: Selection | None = None
        self._colors = colors_of(settings, self.selection.dataset if self.selection else None)
        self._lost_robot_sec = max(END_GRACE_FRAMES / settings.collection.storage.fps, JITTER_SEC)
        self._live: QueuedTake | None = None
        self._cancelled: QueuedTake | None = None
        """The last take, from its CANCEL until the next START."""
        self._commands = threading.RLock()
        self._claims, self._claimed = ExitStack(), set[str]()
        self._caught_up = threading.Event()
        self._is_behind = False
        self._notice = notice
        self._noticed_in: object = None
        """For a refusal, the robot's condition then. The notice goes when that has passed."""

    def __enter__(self) -> Self:
        """Claim the datasets, and queue whatever an earlier recorder left unsaved."""
        warnings = [colors_of(self.settings, name).warning for name in self.settings.collection.tasks]
        for warning in dict.fromkeys(filter(None, [self._notice, self._colors.warning, *warnings])):
            log.warning("%s", warning)
        try:
            for dataset in self.settings.collection.tasks:
                self._claim(dataset)
        except BaseException:
            self.__exit__()
            raise
        for takes in self.settings.log_dir.glob("[!.]*/takes"):
            with suppress(EvaError):  # Another recorder's.
                self._claim(takes.parent.name)
        return self

    def __exit__(self, *_: object) -> None:
        with self._claims:
            with self._commands:
                if self._live is not None:
                    self.stop(interrupted=True)
                if self._cancelled is not None:
                    self._cancelled.await_encoders()
            self._source.close()
            self.queue.drain()

    def listen(self) -> None:
        """Take in the robot's next message, if one comes soon."""
        try:
            observation = self._source.receive(0)
            if observation is None:
                self._caught_up.set()
                observation = self._source.receive(LISTEN_SEC)
            else:
                self._caught_up.clear()
        except MalformedMessage as error:
            self.watch.malformed += 1
            if self.watch.malformed.bit_count() == 1:  # The 1st, 2nd, 4th and so on, not a flood.
                log.warning("Skipped a message because %s (%d so far).", error, self.watch.malformed)
            return
        with self._commands:
            if observation is not None:
                self.watch.see(observation)
                self._handle_button(observation.button)
            if self._take is not None:
                self._record(self._take, observation)
            if observation is not None:
                self.watch.messages += 1  # Last, so that a status which counts it also shows its effect.
        self._spill_backlog()

    def caught_up(self) -> Self:
        """Wait for `listen` to take in what has already arrived, which a STOP would otherwise cut off."""
        if self.watch.silent_sec > self._lost_robot_sec:
            self._caught_up.clear()  # It may be this machine that stalled, so have it look again.
        self._caught_up.wait(CATCH_UP_SEC)
        return self

    def select(self, dataset: str, task: str | None = None) -> Row:
        """Choose what the next take records, whether a key, the page or the robot's button starts it."""
        with self._commands:
            if self._live is not None:
                raise RecorderError("The prompt cannot change during a take.")
            selection = Selection(dataset, choose_prompt(self.settings, layout.checked_name(dataset), task))
            self._choose(selection)
        return selection._asdict()

    def name_operator(self, operator: str) -> Row:
        """It is a property of the takes from the next on, however they are started."""
        self._operator = checked_properties({"operator": operator.strip()})
        return {"operator": operator.strip()}

    def preview(self, camera: str) -> bytes:
        """In the colours that the selected dataset would get."""
        return self.watch.preview(camera, self._colors.order)

    def arm(self) -> Row:
        with self._commands:
            self._require_arm_teleop()
            if self.watch.is_silent:
                raise RecorderError("The robot is silent, so it was not armed.")
            self._send_arm()
        return {"armed": True}

    def disarm(self) -> Row:
        with self._commands:
            self._require_arm_teleop()
            self._require_idle()
            self._source.disarm()
            self.watch.was_told_to_arm = False
        return {"armed": False}

    def start(
        self, dataset: str | None = None, task: str | None = None, properties: Row | None = None
    ) -> Row:
        with self._commands:
            self._require_idle()
            if dataset is None:
                if self.selection is None:
                    raise RecorderError(
                        "There is no dataset to record into. Name one under [collection.tasks]."
                    )
                dataset, task = self.selection.dataset, task or self.selection.task
            raw = self.settings.raw(dataset)
            prompt = choose_prompt(self.settings, dataset, task)
            header = admit(self.settings, self.watch, dataset, prompt, self._operator | (properties or {}))
            self._claim(dataset)
            self._drop_cancelled()
            folder = layout.takes_root(raw) / f"{header.started_at:%Y%m%dT%H%M%S%f}"
            ticket = QueuedTake(folder, raw, made_dataset_folder=not raw.parent.exists())
            ticket.start_encoding(Take.begin(folder, header))
            self._live = ticket
            self._choose(Selection(dataset, prompt))
            self._notice = None
            if self.settings.transport.arm_teleop:
                self._send_arm()
            return {"id": folder.name, "dataset": dataset, "task": prompt}

    def stop(self, *, interrupted: bool = False) -> Row:
        with self._commands:
            ticket, take = self._end()
            try:
                judgement = ticket.judgement = self._finish(take, interrupted=interrupted)
            finally:
                self.queue.add(ticket)
        verdict = f"{wording.count(judgement.frames, 'frame')}, {judgement.quality}"
        details = "".join(f"\n  {issue['code']}: {issue['detail']}" for issue in judgement.issues)
        log.info("Stopped: %s%s", verdict if judgement.frames else "no frames, so nothing is saved", details)
        return ticket.describe()

    def cancel(self) -> Row:
        """End the take without saving it. `restore` takes that back until the next START."""
        with self._commands:
            ticket, take = self._end()
            self._cancelled = ticket
            try:
                ticket.cancel()
            finally:
                ticket.judgement = self._finish(take)
        log.info("Cancelled. Until the next START, u or `eva-recorder restore` saves the take after all.")
        return {"id": ticket.folder.name, "state": "cancelled"}

    def restore(self) -> Row:
        with self._commands:
            if (ticket := self._cancelled) is None:
                raise RecorderError("There is no cancelled take. One is kept only until the next START.")
            ticket.restore()
            self._cancelled = None
            self.queue.add(ticket)
        log.info("The cancelled take is saved after all.")
        return ticket.describe()

    def toggle(self) -> Row:
        with self._commands:
            return self.start() if self._live is None else self.stop()

    def status(self) -> Row:
        take, recording = self._take, None
        if take is not None:
            with take.changed:
                frames = take.timeline.frames
            recording = {"dataset": take.header.dataset, "task": take.header.task, "frames": frames}
            recording["seconds"] = round(frames / take.header.fps, 1)
        arms, cancelled = self.settings.transport.arm_teleop, self._cancelled
        if self._noticed_in not in (None, self._condition()):
            self._notice = self._noticed_in = None
        return {
            "state": "recording" if recording else "idle",
            "recording": recording,
            "selection": self.selection and self.selection._asdict(),
            "operator": self._operator.get("operator"),
            "robot": {
                "silent": self.watch.is_silent,
                "problems": [] if self.watch.is_silent else list(self.watch.problems(about_to_arm=arms)),
                "cameras": self.settings.collection.robot.cameras,
                "messages": self.watch.messages,
                "malformed": self.watch.malformed,
                "can_arm": arms,
                "armed": self.watch.is_armed,
            },
            "color_order": self._colors.order,
            "color_warning": self._colors.warning,
            "queued": sum(ticket.is_waiting for ticket in self.queue.tickets),
            "backlog_bytes": self._backlog_bytes(),
            "behind": self._is_behind,
            "notice": self._notice or self.rig.warning,
            "takes": [ticket.describe() for ticket in reversed(self.queue.tickets)],
            "cancelled": cancelled.describe() if cancelled and cancelled.judgement else None,
            "targets": self._targets.describe(),
        }

    @property
    def _take(self) -> Take | None:
        live = self._live
        return live.take if live else None

    def _choose(self, selection: Selection) -> None:
        if selection != self._saved_selection:
            save_selection(self.settings, selection)
        self.selection = self._saved_selection = selection
        self._colors = colors_of(self.settings, selection.dataset)

    def _end(self) -> tuple[QueuedTake, Take]:
        ticket, self._live = self._live, None
        if ticket is None or ticket.take is None:
            raise RecorderError("No take is being recorded.")
        return ticket, ticket.take

    def _finish(self, take: Take, *, interrupted: bool = False) -> Judgement:
        # A gap shows only between two messages, so a robot that never came back would leave none.
        interrupted = interrupted or self.watch.robot_time - take.latest_t > self._lost_robot_sec
        take.stop(interrupted=interrupted)
        return judge(take)

    def _drop_cancelled(self) -> None:
        ticket, self._cancelled = self._cancelled, None
        if ticket is not None:
            if ticket.take is not None:
                ticket.take.is_given_up = True
            ticket.await_encoders()
            ticket.remove()

    def _condition(self) -> object:
        problems = None if self.watch.is_silent else list(self.watch.problems(about_to_arm=False))
        return [problems, self.selection, self._live is None, self._cancelled is None]

    def _require_idle(self) -> None:
        if self._live is not None:
            raise RecorderError("A take is being recorded. Stop or cancel it first.")

    def _require_arm_teleop(self) -> None:
        if not self.settings.transport.arm_teleop:
            raise RecorderError("The recorder only listens. Set transport.arm_teleop = true to let it arm.")

    def _send_arm(self) -> None:
        self._source.arm()
        self.watch.was_told_to_arm = True

    def _handle_button(self, button: Button | None) -> None:
        try:
            if button is Button.TOGGLE:
                self.toggle()
            elif button is Button.CANCEL:
                self.cancel()
        except (EvaError, OSError) as error:
            self._warn(f"The robot's button was refused. {error}", self._condition())

    def _record(self, take: Take, observation: Observation | None) -> None:
        try:
            take.pulse() if observation is None else take.add(observation)
        except OSError as error:
            self._warn(f"The take ends here, because it cannot be written: {error.strerror}.")
            self.stop(interrupted=True)

    def _spill_backlog(self) -> None:
        backlog, bound = self._backlog_bytes(), self.settings.recorder.backlog_memory_mb * 1e6
        if backlog > bound:
            if not self._is_behind:
                log.warning(
                    "Encoding is %s behind. The backlog spills to disk; no frame is dropped.",
                    wording.size(backlog),
                )
            take = self._take
            for spool in take.spools.values() if take else ():
                spool.spill()
        self._is_behind = backlog > (bound / 2 if self._is_behind else bound)

    def _backlog_bytes(self) -> int:
        tickets = filter(None, [self._live, *self.queue.tickets])
        return sum(encoder.backlog_bytes for ticket in tickets for encoder in ticket.encoders.values())

    def _claim(self, dataset: str) -> None:
        if dataset in self._claimed:
            return
        raw = self.settings.raw(dataset)
        lock = Lock(self.settings.log_dir / ".recorder" / f"{dataset}.lock")
        if not self._claims.enter_context(lock.attempt()):
            raise RecorderError(f"Another recorder is already recording into {raw}.")
        self._claimed.add(dataset)
        for folder in take_folders(raw):
            if (folder / HEADER).exists():
                log.info("Recovering a take that was not saved: %s", folder)
                self.queue.add(QueuedTake(folder, raw))
            elif (folder / CANCELLED).exists():
                self._offer_cancelled(QueuedTake(folder, raw))
            elif (folder / DISCARDED).exists():
                remove_take(folder)
            else:
                log.warning("%s has no %s, so it is neither saved nor removed.", folder, HEADER)

    def _offer_cancelled(self, ticket: QueuedTake) -> None:
        """One that an earlier recorder promised to keep. Any other waits for the next recorder."""
        if self._cancelled is None:
            try:
                ticket.recall_cancelled()
                self._cancelled = ticket
            except (EvaError, OSError) as error:
                log.warning("The cancelled take in %s stays there: %s", ticket.folder, error)

    def _warn(self, text: str, condition: object = None) -> None:
        self._notice, self._noticed_in = text, condition
        log.warning("%s", text)
