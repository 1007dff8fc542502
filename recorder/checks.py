"""The save-time checks. Any finding makes the episode red; it is saved all the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from eva_pipeline.base.documents import Row
from eva_pipeline.model.alignment import MOVEMENT, Grid
from eva_pipeline.model.row import Quality
from recorder.alignment import grid, samples
from recorder.header import Header
from recorder.streams import Stream, side
from recorder.take import Take
from recorder.timeline import Timeline


@dataclass(frozen=True)
class Judgement:
    frames: int
    issues: list[Row]
    max_skew_sec: dict[str, float]

    @property
    def quality(self) -> Quality:
        return Quality.RED if self.issues else Quality.GREEN


def judge(take: Take) -> Judgement:
    header, timeline = take.header, take.timeline
    if not timeline.frames:
        return Judgement(0, [], {})
    checks = _Checks(header, timeline)
    issues = list(checks.of_the_take(take.is_interrupted))
    for stream in header.streams:
        issues += checks.of_a_vector(stream)
    for camera in timeline.cameras:
        issues += checks.of_a_camera(camera)
    skews = {camera: round(float(skew.max()), 6) for camera, skew in checks.skews.items()}
    return Judgement(timeline.frames, issues, skews)


class _Checks:
    def __init__(self, header: Header, timeline: Timeline) -> None:
        self._header, self._timeline, self._grid = header, timeline, Grid(grid(timeline), header.fps)
        self.skews = {
            camera: self._grid.skew_sec(np.array(track.times))
            for camera, track in timeline.cameras.items()
            if track.times
        }

    def of_the_take(self, interrupted: bool) -> Iterator[Row]:
        yield from self._grid.shortness(self._header.robot.min_episode_frames)
        yield from self._grid.issue(
            "non_monotonic_timestamp",
            "the robot's clock stood still or went back",
            self._timeline.clock_faults,
        )
        if interrupted:
            yield from self._grid.issue(
                "interrupted", "the recorder or the robot went away before STOP", self._grid.times[-1:], "cut"
            )

    def of_a_vector(self, stream: Stream) -> Iterator[Row]:
        track, name = self._timeline.vectors[stream.name], stream.name
        yield from self._grid.issue(
            "invalid_vector_dim", f"{name} did not have {len(stream.channels)} numbers", track.unusable
        )
        if not track.times:
            if not track.unusable:
                yield from self._grid.issue(
                    "missing_configured_column", f"{name} never came", self._grid.times, "frame"
                )
            return
        times = np.array(track.times)
        broken = times[~np.isfinite(samples(track, stream)).all(axis=1)]
        yield from self._grid.issue("non_finite_value", f"{name} held NaN or infinity", broken)
        yield from self._grid.gaps(name, np.append(times, track.unusable))

    def of_a_camera(self, camera: str) -> Iterator[Row]:
        track, (height, width, _) = self._timeline.cameras[camera], self._header.shapes[camera]
        yield from self._grid.issue(
            "invalid_image_shape", f"{camera} was not uint8 {height} x {width} x 3", track.unusable
        )
        if not track.times:
            yield from self._grid.issue(
                "missing_camera_stream", f"{camera} never gave a picture", self._grid.times, "frame"
            )
            return
        yield from self._grid.lateness(camera, self.skews[camera], self._header.skew_tolerance_sec)
        crcs = np.frombuffer(bytes(track.values), "<i8")[2::3]
        yield from self._grid.freezes(camera, np.array(track.times), crcs, partial(self._moves, camera))

    def _moves(self, camera: str, start: float, end: float) -> bool:
        """Whether the camera's own arm moved, or for a camera on no arm, any arm."""
        groups = [group for group in self._header.robot.groups if side(group) in camera]
        for stream in self._header.streams:
            if stream.name in (f"state/{group}" for group in groups or self._header.robot.groups):
                track = self._timeline.vectors[stream.name]
                times = np.array(track.times)
                during = samples(track, stream)[(times >= start) & (times <= end)]
                joints = np.delete(during, stream.held, axis=1)
                if joints.size and (np.ptp(joints, axis=0) > MOVEMENT).any():
                    return True
        return False
