"""The rig's timeline: from which take on a joint, a camera or the timing is no longer what it was.

A joint's zero is the state less the commanded position. Where actions are not positions, it is each task's
starting pose.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple, Self

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.grouping import by_key
from eva_pipeline.curation.inspection import views
from eva_pipeline.curation.inspection.look import Look
from eva_pipeline.curation.inspection.steps import MIN_TAKES, WINDOW, scatter, steps
from eva_pipeline.curation.inspection.tracking import Tracking

# The least of each that is worth telling.
ZERO_RADIANS, LATENCY_MS = 0.03, 30
BRIGHTNESS_SHARE, FOCUS_SHARE, RATE_SHARE = 0.15, 0.15, 0.2


class RigSample(NamedTuple):
    """What one take shows of the rig."""

    episode_index: int
    tasks: tuple[str, ...]
    tracking: Tracking | None
    looks: dict[str, Look]
    fps: float | None


class Difference(NamedTuple):
    kind: str
    subject: str
    """A joint or a camera. Empty for the whole robot."""
    before: float | None
    after: float | None
    detail: str


@dataclass(frozen=True)
class Series:
    kind: str
    subject: str
    what: str
    """For a person."""
    unit: str
    least: float
    episodes: list[int]
    values: Array

    @classmethod
    def of(cls, kind: str, subject: str, what: str, unit: str, least: float, found: dict[int, float]) -> Self:
        return cls(kind, subject, what, unit, least, list(found), np.array(list(found.values())))


@dataclass(frozen=True)
class RigChange:
    episode_index: int
    """The first after it."""
    changes: list[Difference]

    @property
    def detail(self) -> str:
        return "; ".join(each.detail for each in self.changes)

    def to_json(self) -> Row:
        changes = [each._asdict() for each in self.changes]
        return {"episode_index": self.episode_index, "detail": self.detail, "changes": changes}


class Timeline:
    def __init__(self, samples: Sequence[RigSample]) -> None:
        """They are in the order of recording."""
        self._samples = samples
        self._seen = by_key((camera, each) for each in samples for camera in each.looks)
        self._views = {
            name: np.array([each.looks[name].view for each in own]) for name, own in self._seen.items()
        }
        self.series = [
            each
            for each in (*self._joint_series(), *self._timing_series(), *self._camera_series())
            if len(each.values) >= MIN_TAKES
        ]

    @property
    def not_checked(self) -> list[str]:
        if len(self._samples) < MIN_TAKES:
            return [f"the rig, since there are fewer than {MIN_TAKES} episodes"]
        kinds = {each.kind for each in self.series}
        gaps = {
            "latency": "the latency, since the state follows no commanded position",
            "joint_zero": "the joints' zeros, which no commanded position or fixed start shows",
        }
        return [text for kind, text in gaps.items() if kind not in kinds]

    def changes(self) -> list[RigChange]:
        """What changes within one take of another is one change, since a camera shows it a little late."""
        found = list(self._view_changes())
        replaced = {(index, name) for index, change in found for name in change.subject.split(" and ")}
        for series in self.series:
            for at, before, after in steps(series.values, series.least):
                index, detail = series.episodes[at], f"{series.what} went from {before:.3g} to {after:.3g}"
                change = Difference(series.kind, series.subject, before, after, detail + series.unit)
                if (index, series.subject) not in replaced:
                    found.append((index, change))
        place = {each.episode_index: position for position, each in enumerate(self._samples)}
        merged: list[RigChange] = []
        last_reported: dict[tuple[str, str, bool], int] = {}
        for index, change in sorted(found, key=lambda own: place[own[0]]):
            # Tasks that take turns each show the same change.
            key = change.kind, change.subject, (change.after or 0) > (change.before or 0)
            if change.kind != "exchanged_cameras" and place[index] - last_reported.get(key, -WINDOW) < WINDOW:
                continue
            last_reported[key] = place[index]
            if not merged or place[index] - place[merged[-1].episode_index] > 1:
                merged.append(RigChange(index, []))
            merged[-1].changes.append(change)
        return merged

    def _joint_series(self) -> Iterator[Series]:
        offsets: dict[str, dict[int, float]] = defaultdict(dict)
        # Another task may start from another pose.
        starts: dict[object, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
        for index, tasks, tracking, _, _ in self._samples:
            for joint, offset in tracking.offsets.items() if tracking else ():
                offsets[joint][index] = offset
            for joint, start in tracking.starts.items() if tracking else ():
                starts[tasks][joint][index] = start
        radian = float(np.median([each.tracking.radian for each in self._samples if each.tracking] or [1]))
        unit, least = "°" if radian > 1 else "", ZERO_RADIANS * radian
        for joint, own in offsets.items():
            yield Series.of("joint_zero", joint, f"{joint}, less its command,", unit, least, own)
        for pose in starts.values():
            joints = [
                Series.of("joint_zero", joint, f"{joint}, at the start,", unit, least, own)
                for joint, own in pose.items()
                if len(own) >= MIN_TAKES
            ]
            # A pose that a person steers to tells nothing, though a joint may keep its place for hours.
            if all(scatter(each.values) < least / 3 for each in joints):
                yield from joints

    def _timing_series(self) -> Iterator[Series]:
        latencies = {
            each.episode_index: 1000 * each.tracking.latency_sec
            for each in self._samples
            if each.tracking and each.tracking.latency_sec is not None
        }
        yield Series.of("latency", "", "the latency from command to state", " ms", LATENCY_MS, latencies)
        if rates := {each.episode_index: each.fps for each in self._samples if each.fps}:
            least = RATE_SHARE / 2 * median(rates.values())
            yield Series.of("frame_rate", "", "the frame rate", " fps", least, rates)

    def _camera_series(self) -> Iterator[Series]:
        for camera, samples in self._seen.items():
            rates = {
                each.episode_index: each.fps * (1 - held)
                for each in samples
                if each.fps and (held := each.looks[camera].held_share) is not None
            }
            if rates:
                least = RATE_SHARE * median(rates.values())
                yield Series.of("camera_rate", camera, f"the real rate of {camera}", " fps", least, rates)
            # Another task has other things in view.
            for own in by_key((each.tasks, each) for each in samples).values():
                yield from _picture_series(camera, own)

    def _view_changes(self) -> Iterator[tuple[int, Difference]]:
        exchanged = set[tuple[int, str]]()
        for at, first, second in views.exchanges(self._views):
            exchanged |= {(at, first), (at, second)}
            both = f"{first} and {second}"
            change = Difference("exchanged_cameras", both, None, None, f"{both} were exchanged")
            yield self._seen[first][at].episode_index, change
        for camera, samples in self._seen.items():
            for at, shift in views.moves(self._views[camera]):
                # Another task may have another scene, but not the same one shifted.
                is_same_task = samples[at].tasks == samples[at - 1].tasks
                if (at, camera) not in exchanged and (is_same_task or shift is not None):
                    yield samples[at].episode_index, _view_change(camera, shift)


def _view_change(camera: str, shift: Array | None) -> Difference:
    if shift is None:
        return Difference("camera_view", camera, None, None, f"{camera} shows another view")
    right, down = 100 * shift
    across, upright = "right" if right > 0 else "left", "down" if down > 0 else "up"
    ways = f"{abs(right):.0f}% {across} and {abs(down):.0f}% {upright}"
    distance = round(float(np.hypot(right, down)), 1)
    return Difference("camera_view", camera, 0, distance, f"the picture of {camera} went {ways}")


def _picture_series(camera: str, samples: list[RigSample]) -> Iterator[Series]:
    episodes, looks = [each.episode_index for each in samples], [each.looks[camera] for each in samples]
    brightness = np.array([np.median(look.view) for look in looks])
    least = max(BRIGHTNESS_SHARE * np.median(brightness), 8)
    yield Series(
        "camera_brightness", camera, f"the brightness of {camera}", " of 255", least, episodes, brightness
    )
    sharpness = np.array([look.sharpness for look in looks])
    least = max(FOCUS_SHARE * np.median(sharpness), 0.02)
    yield Series("camera_focus", camera, f"the sharpness of {camera}", "", least, episodes, sharpness)
