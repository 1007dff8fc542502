"""Puts a finished take's vectors on the grid of frames."""

import numpy as np
import pyarrow as pa

from eva_pipeline.base.arrays import Array
from eva_pipeline.model import alignment
from recorder.streams import Stream
from recorder.timeline import Timeline, Track


def frame_times(timeline: Timeline) -> Array:
    return timeline.origin + np.arange(timeline.frames) / timeline.fps


def samples(track: Track, stream: Stream) -> Array:
    return np.frombuffer(bytes(track.values), "<f4").reshape(-1, len(stream.channels))


def resample(track: Track, stream: Stream, times: Array) -> Array:
    """Joints along a line, quaternions along the sphere, grippers held. NaN if the stream never came."""
    if not track.times:
        return np.full((len(times), len(stream.channels)), np.nan, np.float32)
    values = samples(track, stream).astype(np.float64)
    resampled = alignment.resample(np.array(track.times), values, times, stream.held, stream.quaternions)
    return resampled.astype(np.float32)


def aligned_table(timeline: Timeline, streams: list[Stream], next_frame_columns: dict[str, str]) -> pa.Table:
    times, columns = frame_times(timeline), {}
    for column in dict.fromkeys(stream.column for stream in streams):
        values = np.hstack(
            [resample(timeline.vectors[s.name], s, times) for s in streams if s.column == column]
        )
        columns[column] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    following = np.minimum(np.arange(len(times)) + 1, len(times) - 1)  # The last frame stays where it is.
    for column, source in next_frame_columns.items():
        columns[column] = columns[source].take(following)
    # The robot's state if it came, since that is the sample that a frame stands for.
    lead = next(track for track in (*timeline.vectors.values(), *timeline.cameras.values()) if track.times)
    columns["timestamp"] = pa.array(np.arange(len(times)) / timeline.fps, pa.float32())
    columns["capture_time"] = pa.array(np.array(lead.clock)[alignment.nearest(np.array(lead.times), times)])
    columns["frame_index"] = pa.array(np.arange(len(times)), pa.int64())
    return pa.table(columns)
