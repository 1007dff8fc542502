"""The save-time checks. Any finding makes the episode red; it is saved all the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from eva_pipeline.base.documents import Row
from eva_pipeline.model.alignment import MOVEMENT, Grid
from eva_pipeline.model.row import Quality
from recorder.alignment import frame_times, samples
from recorder.streams import Stream, side
from recorder.take import Take
from recorder.timeline import Track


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
    grid = Grid(frame_times(timeline), header.fps)
    issues = list(_take_issues(take, grid))
    for stream in header.streams:
        issues += _vector_issues(stream, timeline.vectors[stream.name], grid)
    for camera in timeline.cameras:
        issues += _camera_issues(take, camera, grid)
    skews = {
        camera: grid.max_skew_sec(np.array(track.times))
        for camera, track in timeline.cameras.items()
        if track.times
    }
    return Judgement(timeline.frames, issues, skews)


def _take_issues(take: Take, grid: Grid) -> Iterator[Row]:
    yield from grid.shortness(take.header.robot.min_episode_frames)
    yield from grid.issue(
        "non_monotonic_timestamp", "the robot's clock stood still or went back", take.timeline.clock_faults
    )
    if take.is_interrupted:
        yield from grid.issue(
            "interrupted", "the recorder or the robot went away before STOP", grid.times[-1:], "cut"
        )


def _vector_issues(stream: Stream, track: Track, grid: Grid) -> Iterator[Row]:
    name = stream.name
    yield from grid.issue(
        "invalid_vector_dim", f"{name} did not have {len(stream.channels)} numbers", track.unusable
    )
    if not track.times:
        if not track.unusable:
            yield from grid.issue("missing_configured_column", f"{name} never came", grid.times, "frame")
        return
    times = np.array(track.times)
    broken = times[~np.isfinite(samples(track, stream)).all(axis=1)]
    yield from grid.issue("non_finite_value", f"{name} held NaN or infinity", broken)
    yield from grid.gaps(name, np.append(times, track.unusable))


def _camera_issues(take: Take, camera: str, grid: Grid) -> Iterator[Row]:
    track, (height, width, _) = take.timeline.cameras[camera], take.header.shapes[camera]
    yield from grid.issue(
        "invalid_image_shape", f"{camera} was not uint8 {height} x {width} x 3", track.unusable
    )
    times, crcs = np.array(track.times), np.frombuffer(bytes(track.values), "<i8")[2::3]
    yield from grid.camera(camera, times, crcs, take.header.skew_tolerance_sec, partial(_moves, take, camera))


def _moves(take: Take, camera: str, start: float, end: float) -> bool:
    """Whether the camera's own arm moved, or for a camera on no arm, any arm."""
    groups = [group for group in take.header.robot.groups if side(group) in camera]
    for stream in take.header.streams:
        if stream.name in (f"state/{group}" for group in groups or take.header.robot.groups):
            track = take.timeline.vectors[stream.name]
            times = np.array(track.times)
            during = samples(track, stream)[(times >= start) & (times <= end)]
            joints = np.delete(during, stream.held, axis=1)
            if joints.size and (np.ptp(joints, axis=0) > MOVEMENT).any():
                return True
    return False
