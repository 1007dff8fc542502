"""What the robot has sent lately, for previews and for refusing a START that could only go wrong."""

from collections.abc import Callable, Iterator

from eva_pipeline.base.arrays import Array
from eva_pipeline.media.pictures import to_jpeg
from eva_pipeline.model.source_map import ColorOrder
from eva_pipeline.settings.robot import Robot
from recorder.errors import RecorderError
from recorder.sources import Observation
from recorder.streams import as_picture, as_vector, vector_streams

SILENCE_SEC = 2
DISARMED_SEC = 0.5
PREVIEW_SIDE = 640
ARM_IT = "set transport.arm_teleop = true if the robot sends it only while armed"
TAKE_NEXT_STATE = 'collection.schema.action_source = "next_state" if it never does'


class Watch:
    def __init__(self, robot: Robot, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._robot, self._streams = robot, vector_streams(robot)
        self._heard_at = self._commanded_at = -float("inf")
        self._latest_t = 0.0
        self._images: dict[str, tuple[float, object]] = {}
        self._vectors: dict[str, tuple[float, object]] = {}
        self._has_paused = self.was_told_to_arm = False
        self.messages = self.malformed = 0

    def see(self, observation: Observation) -> None:
        now = self._heard_at = self._clock()
        self._latest_t = observation.t
        if observation.vectors.get("action") is not None:
            self._commanded_at = now
        self._has_paused |= now - self._commanded_at > DISARMED_SEC
        for camera in self._robot.cameras:
            if (value := observation.images.get(camera)) is not None:
                self._images[camera] = now, value
        for stream in self._streams:
            if (value := observation.vectors.get(stream.name)) is not None:
                self._vectors[stream.name] = now, value

    @property
    def silent_sec(self) -> float:
        return self._clock() - self._heard_at

    @property
    def robot_time(self) -> float:
        """What the robot's clock should say by now."""
        return self._latest_t + self.silent_sec

    @property
    def is_silent(self) -> bool:
        return self.silent_sec > SILENCE_SEC

    @property
    def is_armed(self) -> bool | None:
        """A node acknowledges no command, but most send their action only while armed. None if unknown."""
        if self.is_silent or self._robot.action_source == "next_state":
            return None
        if self._heard_at - self._commanded_at > DISARMED_SEC:
            return False
        # This node may be one that sends its action all the time.
        return True if self._has_paused or self.was_told_to_arm else None

    def problems(self, *, about_to_arm: bool) -> Iterator[str]:
        for camera in self._robot.cameras:
            value = self._fresh(self._images, camera)
            if value is None:
                yield f"the camera {camera} is missing"
            elif as_picture(value) is None:
                yield f"the camera {camera} does not send uint8 H x W x 3"
        for stream in self._streams:
            name, value = stream.name, self._fresh(self._vectors, stream.name)
            if value is not None:
                if as_vector(value, stream) is None:
                    yield f"{name} does not have the {len(stream.channels)} numbers of its settings"
            elif name.startswith("state/"):
                yield f"{name} is missing"
            elif not about_to_arm:
                remedy = f"{ARM_IT}, or {TAKE_NEXT_STATE}" if name == "action" else ARM_IT
                yield f"{name} is missing ({remedy})"

    def picture(self, camera: str) -> Array:
        picture = as_picture(None if self.is_silent else self._fresh(self._images, camera))
        if picture is None:
            raise RecorderError(f"There is no picture from a camera named {camera!r}.")
        return picture

    def preview(self, camera: str, order: ColorOrder) -> bytes:
        picture = self.picture(camera)
        return to_jpeg(picture[..., ::-1] if order == "bgr" else picture, PREVIEW_SIDE)

    def _fresh(self, latest: dict[str, tuple[float, object]], name: str) -> object:
        seen_at, value = latest.get(name, (0, None))
        return value if self._heard_at - seen_at <= SILENCE_SEC else None
