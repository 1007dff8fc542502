"""What LeRobot's readers trip on, though the dataset is true to its source."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from eva_pipeline.base.tables import LISTS, Column, one_number_a_row, to_numbers
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.media.timing import TOLERANCE_SEC, is_off_grid
from eva_pipeline.model import roles
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.info import INDEX_COLUMNS

DROP = "leave it out with eva-pipeline merge --drop."
RETIME = "LeRobot refuses such times. --retime, as an export does by default, mends them."
ENCODE = "LeRobot fails on some of its frames. The next export encodes it again, without loss."
# Past this, neighbouring float32 times are further apart than LeRobot's tolerance.
MAX_SEC = 1024


def episode_obstacles(
    episode: Episode, columns: dict[str, Column], videos: Mapping[str, VideoScan]
) -> Iterator[Finding]:
    for finding in (*_time_obstacles(episode, columns, videos), *_column_obstacles(episode, columns)):
        yield finding.of_episode(episode.index)


def _time_obstacles(
    episode: Episode, columns: dict[str, Column], videos: Mapping[str, VideoScan]
) -> Iterator[Finding]:
    times, fps = one_number_a_row(columns.get("timestamp", [])), episode.info.fps
    if times is not None and is_off_grid(times, fps):
        yield Finding(Code.OFF_GRID, "", "timestamp is off the fps grid", advice=RETIME)
    if episode.videos and (episode.row.length or 0) / fps > MAX_SEC and fps >= 1:
        yield _unloadable(f"its times pass {MAX_SEC:,} s", "Trim it with eva-pipeline edit.")
    for camera, video in videos.items():
        if episode.videos[camera].video.span_sec is None and video.grid_error_sec(0, fps) > TOLERANCE_SEC:
            yield Finding(Code.OFF_GRID, "", f"the frames of {camera} are off the fps grid", advice=RETIME)
        if video.is_open_gop:
            yield Finding(Code.NOT_SEEKABLE, "", f"{camera} has open groups of pictures", advice=ENCODE)
    for camera in episode.info.video_keys:
        if camera not in episode.videos:
            advice = "Fail the episode, or leave the camera out with drop in a mix."
            yield _unloadable(f"LeRobot needs {camera} in every episode", advice)


def _column_obstacles(episode: Episode, columns: dict[str, Column]) -> Iterator[Finding]:
    """lerobot 0.3.3 takes the columns as they are stored. 0.6.1 casts them to what is declared."""
    schema, features = episode.table().schema, episode.info.features
    is_cast = episode.row_range is not None
    for name in ("timestamp", *INDEX_COLUMNS):
        if name not in columns:
            yield _unloadable(f"LeRobot needs the column {name}")
        elif name != "timestamp" and not is_cast and not pa.types.is_integer(schema.field(name).type):
            yield _unloadable("lerobot 0.3.3 needs indices that are integers")
    for name in filter(None, (roles.state_column(episode.info), roles.action_column(episode.info))):
        if (numbers := to_numbers(columns.get(name, []))) is not None and not np.isfinite(numbers).all():
            advice = "The loss would be NaN too, so the next export rejects it."
            yield Finding(Code.NON_FINITE, "", f"{name} holds NaN or infinity", advice=advice)
    for name, column in columns.items():
        feature = features.get(name)
        if feature is None and is_cast:
            yield _unloadable(f"lerobot 0.6.1 refuses {name}, which is not among the features")
        elif feature and feature["dtype"] == "language":
            if not is_cast:
                yield _unloadable(
                    f"lerobot 0.3.3 cannot load {name}, of the type language", f"Export v3.0, or {DROP}"
                )
        elif not _is_tensor_or_text(column):
            yield _unloadable(f"LeRobot cannot make a tensor of {name}", DROP.capitalize())
        elif (
            is_cast and feature and feature.get("shape") == [1] and isinstance(schema.field(name).type, LISTS)
        ):
            yield _unloadable(f"lerobot 0.6.1 needs {name} as a number, not a list of one")
    marks_pictures = b'"Image"' in (schema.metadata or {}).get(b"huggingface", b"")
    if not is_cast and episode.info.image_keys and not marks_pictures:
        yield _unloadable("lerobot 0.3.3 needs the table to mark its pictures as such")


def _unloadable(detail: str, advice: str = "") -> Finding:
    return Finding(Code.NOT_LOADABLE, "", detail, advice=advice)


def _is_tensor_or_text(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "biuf"
    return all(isinstance(value, str) for value in column)
