import numpy as np
import pytest

from recorder.alignment import frame_times, resample
from recorder.streams import Stream
from recorder.timeline import JournalEntry, Place, Timeline

POSE = Stream("pose", "pose", ["x", "qw", "qx", "qy", "qz", "gripper"], held=[5], quaternions=[1])


def pose(t, sign=1):
    """A joint and a rotation that both move at a steady speed, and a gripper that shows the time."""
    return np.float32([2 * t, sign * np.cos(t / 2), 0, 0, sign * np.sin(t / 2), t])


@pytest.mark.parametrize("seed", range(25))
def test_jittered_streams_land_on_the_grid(seed):
    random = np.random.default_rng(seed)
    fps = random.choice([10, 29.97, 30, 50])
    times = {}
    for name in ("pose", "near", "far"):
        period = 1 / random.uniform(8, 90)
        ticks = np.arange(random.uniform(0, 0.4), random.uniform(2.6, 3), period)
        jittered = ticks + random.uniform(-0.45, 0.45, len(ticks)) * period
        times[name] = np.append(jittered, 3.1 + random.uniform(0, 4 / fps))
    timeline, live = Timeline(fps, ["pose"], ["near", "far"]), []
    for t, name in sorted((t, name) for name, own in times.items() for t in own):
        is_pose = name == "pose"
        timeline.add(
            JournalEntry(
                t,
                {name: pose(t, random.choice([-1, 1])).tobytes()} if is_pose else {},
                {} if is_pose else {name: Place(0, 0, 0)},
            )
        )
        while timeline.is_decided("near", len(live)):
            live.append(timeline.cameras["near"].nearest(timeline.time_of(len(live))))
    timeline.has_ended = True

    start, end = max(own[0] for own in times.values()), min(own[-1] for own in times.values())
    expected = start + np.arange(int((end - start) * fps) + 1) / fps
    np.testing.assert_allclose(frame_times(timeline), expected)
    nearest = np.abs(times["near"] - expected[:, None]).argmin(axis=1).tolist()
    assert [timeline.cameras["near"].nearest(t) for t in expected] == nearest
    assert live == nearest
    values = resample(timeline.vectors["pose"], POSE, frame_times(timeline))
    np.testing.assert_allclose(values[:, 0], 2 * expected, atol=1e-5)
    np.testing.assert_allclose(np.abs(values[:, 1:5]), np.abs([pose(t)[1:5] for t in expected]), atol=1e-5)
    np.testing.assert_allclose(
        values[:, 5], [times["pose"][times["pose"] <= t + 1e-6].max() for t in expected], atol=1e-5
    )


def test_a_tie_goes_to_the_earlier_picture():
    timeline = Timeline(10, [], ["camera"])
    for t in (0.0, 0.2):
        timeline.add(JournalEntry(t, {}, {"camera": Place(0, 0, 0)}))
    assert timeline.cameras["camera"].nearest(0.1) == 0


@pytest.mark.parametrize(
    ("clock", "frames"),
    [([0, 1, 1, 3], 4), ([0, 1, 1, 1, 1, 5], 6), ([900, 901, 0, 1, 2], 5), ([0, 1, 1e7, 1e7 + 1], 103)],
)
def test_a_faulty_clock_neither_loses_samples_nor_makes_millions(clock, frames):
    timeline = Timeline(10, [], ["camera"])
    for tick in clock:
        timeline.add(JournalEntry(tick / 10, {}, {"camera": Place(0, 0, 0)}))
    timeline.has_ended = True
    assert (timeline.frames, len(timeline.cameras["camera"].times)) == (frames, len(clock))
