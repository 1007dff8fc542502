"""Two arms over a table. One hands a block to the middle, and the other puts it on the plate."""

import math
import random
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.settings import Settings
from recorder.simulator.faults import Fault, Message

Point = tuple[float, float]
Waypoint = tuple[float, Point, float]
"""When in the run, from 0 to 1; where the hand is; and how far it is open."""

# The table is 1 wide and 0.75 deep, seen from above.
BASES = {"left": (0.2, 0.74), "right": (0.8, 0.74)}
RESTS = {"left": (0.17, 0.5), "right": (0.83, 0.5)}
LINK = 0.3
RUN_SEC = 4.0
LAG_SEC = 0.07
WRIST_VIEW = 0.3


class Scene:
    def __init__(self, width: int, height: int, settings: Settings) -> None:
        self.fps = settings.collection.storage.fps
        robot = settings.collection.robot
        if {name: group.size for name, group in robot.groups.items()} != {"left_arm": 7, "right_arm": 7}:
            raise SettingsError("The simulated robot has left_arm and right_arm, of 7 values. Try --replay.")
        self._size, self._cameras, self._random = (width, height), robot.cameras, random.Random(0)
        self._table = Image.new("RGB", self._size, (196, 172, 138))
        draw = ImageDraw.Draw(self._table)
        for step in range(21):
            draw.line(self._pixels([(step / 20, 0), (step / 20, 0.75)]), (178, 153, 120), 1 + width // 400)
            draw.line(self._pixels([(0, step / 20), (1, step / 20)]), (178, 153, 120), 1 + width // 400)

    def run(self, faults: set[Fault]) -> Iterator[Message]:
        """One go at the task. No two are quite alike."""
        block, middle, plate = (self._near(point) for point in ((0.25, 0.24), (0.5, 0.36), (0.76, 0.24)))
        release = (0.62, 0.33) if Fault.DROPPED_BLOCK in faults else plate
        paths = {
            "left": _carry(0.0, RESTS["left"], block, middle),
            "right": _carry(0.38, RESTS["right"], middle, release),
        }
        frames = round(RUN_SEC * self._random.uniform(0.85, 1.15) * self.fps)
        for frame in range(frames):
            wanted = {arm: _along(path, frame / frames) for arm, path in paths.items()}
            actual = {arm: _along(path, (frame - LAG_SEC * self.fps) / frames) for arm, path in paths.items()}
            block = next((hand for hand, opening in actual.values() if opening < 0.2), block)
            yield {
                "images": self._pictures(actual, block, plate),
                "state": {f"{arm}_arm": _joints(arm, *pose) for arm, pose in actual.items()},
                "action": np.concatenate([_joints(arm, *pose) for arm, pose in wanted.items()]),
                "eef": {f"{arm}_arm": _pose(*pose) for arm, pose in actual.items()},
                "action_eef": np.concatenate([_pose(*pose) for pose in wanted.values()]),
            }

    def _pictures(self, arms: dict[str, tuple[Point, float]], block: Point, plate: Point) -> dict[str, Array]:
        image, unit = self._table.copy(), self._size[0]
        draw = ImageDraw.Draw(image)
        draw.circle(self._pixels([plate])[0], 0.07 * unit, (238, 240, 242), (120, 160, 130), 1 + unit // 150)
        draw.regular_polygon((self._pixels([block])[0], 0.028 * unit), 4, fill=(226, 88, 34))
        for arm, ((x, y), opening) in arms.items():
            shoulder, _ = _angles(arm, (x, y))
            elbow = (BASES[arm][0] + LINK * math.cos(shoulder), BASES[arm][1] + LINK * math.sin(shoulder))
            colour = (52, 84, 140) if arm == "left" else (60, 64, 72)
            draw.line(self._pixels([BASES[arm], elbow, (x, y + 0.04)]), colour, max(1, unit // 36), "curve")
            gap = 0.024 + 0.02 * opening
            claw = [(x - gap, y - 0.02), (x - gap, y + 0.04), (x + gap, y + 0.04), (x + gap, y - 0.02)]
            draw.line(self._pixels(claw), (24, 24, 28), max(1, unit // 90))
        return {camera: np.asarray(self._view(image, arms, camera)) for camera in self._cameras}

    def _view(self, image: Image.Image, arms: dict[str, tuple[Point, float]], camera: str) -> Image.Image:
        """A wrist camera sees the table around its hand, and any other the whole of it."""
        for arm, ((x, y), _) in arms.items():
            if arm in camera:
                half = WRIST_VIEW / 2
                corners = self._pixels([(x - half, y - half * 0.75), (x + half, y + half * 0.75)])
                return image.transform(self._size, Image.Transform.EXTENT, (*corners[0], *corners[1]))
        return image

    def _pixels(self, points: list[Point]) -> list[Point]:
        return [(x * self._size[0], y / 0.75 * self._size[1]) for x, y in points]

    def _near(self, point: Point) -> Point:
        return point[0] + self._random.uniform(-0.04, 0.04), point[1] + self._random.uniform(-0.04, 0.04)


def _carry(start: float, rest: Point, pick: Point, place: Point) -> list[Waypoint]:
    steps = [
        (0, rest, 1),
        (0.16, pick, 1),
        (0.22, pick, 0),
        (0.4, place, 0),
        (0.46, place, 1),
        (0.6, rest, 1),
    ]
    return [(start + phase, point, opening) for phase, point, opening in steps]


def _along(path: list[Waypoint], phase: float) -> tuple[Point, float]:
    """The hand and its opening, easing from each waypoint to the next."""
    position = float(np.interp(phase, [at for at, _, _ in path], range(len(path))))
    eased = int(position) + (1 - math.cos(position % 1 * math.pi)) / 2
    channels = zip(*((*point, opening) for _, point, opening in path), strict=True)
    x, y, opening = (float(np.interp(eased, range(len(path)), values)) for values in channels)
    return (x, y), opening


def _angles(arm: str, hand: Point) -> tuple[float, float]:
    """The shoulder and elbow that put a two-link arm's hand there, with the elbow outward."""
    dx, dy = hand[0] - BASES[arm][0], hand[1] + 0.04 - BASES[arm][1]
    bend = math.acos(min(1, math.hypot(dx, dy) / (2 * LINK))) * (1 if arm == "left" else -1)
    return math.atan2(dy, dx) - bend, 2 * bend


def _joints(arm: str, hand: Point, opening: float) -> Array:
    shoulder, elbow = _angles(arm, hand)
    return np.array([shoulder, elbow, -shoulder - elbow, 0, 0, 0, opening], np.float32)


def _pose(hand: Point, opening: float) -> Array:
    return np.array([*hand, 0.1, 1, 0, 0, 0, opening], np.float32)
