"""An episode's cameras in forms that a browser can show."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.catalog.cache import cache_path, cached, prune
from eva_pipeline.catalog.digests import content_key, hash_files
from eva_pipeline.media import remux
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.decoding import open_video
from eva_pipeline.media.encoding import Encoding
from eva_pipeline.media.pictures import overview_camera, to_jpeg, to_rgb
from eva_pipeline.media.timing import TOLERANCE_SEC
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.track import Track

FOR_BROWSERS = Encoding("libx264", "yuv420p", {"preset": "ultrafast", "crf": "23", "g": "10"})
THUMBNAIL_SIDE = 320

_copying: dict[Path, threading.Lock] = {}


def needs_copying(episode: Episode, camera: str) -> bool:
    """Whether `playable` has work to do before it answers."""
    track = _track(episode, camera)
    if (content := content_key(episode)) and _copy_path(episode, camera, content).exists():
        return False
    return not (track.clip and track.clip.span_sec is None and _suits_browsers(track.clip, episode.info.fps))


def playable(episode: Episode, camera: str) -> Path:
    """The camera's own file if any browser plays it with frame n at n / fps, else a cached copy."""
    track, info = _track(episode, camera), episode.info
    clip = track.clip if track.clip and _suits_browsers(track.clip, info.fps) else None
    if clip and clip.span_sec is None:
        return clip.path
    copy = _copy_path(episode, camera, _content(episode))
    # A browser asks for one video several times over. The later requests wait for the first one's copy.
    with _copying.setdefault(copy, threading.Lock()):
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            draft = copy.with_name(uuid4().hex)
            try:
                if clip:
                    remux.join([clip], info.frame_rate, draft)
                else:
                    FOR_BROWSERS.write(draft, _as_far_as_they_decode(track.frames()), info.frame_rate)
                draft.rename(copy)
            finally:
                draft.unlink(missing_ok=True)
            prune(episode.root)
    return copy


def last_frame(episode: Episode) -> bytes:
    """The last that is kept."""
    camera = overview_camera([*episode.videos, *episode.info.image_keys])
    if camera is None:
        raise DatasetError(f"Episode {episode.index} has no camera.")
    key = [camera, _content(episode), repr(episode.edits)]
    cache = cache_path(episode.root, "last-frames", key)
    return cached(cache, lambda: to_jpeg(_track(episode, camera).frame(-1), THUMBNAIL_SIDE))


def picture(episode: Episode, frame: int) -> bytes:
    """One of its stored frames."""
    stored = episode.unedited
    camera = overview_camera([key for key in stored.info.cameras if key not in episode.edits.dropped])
    if camera is None or frame >= len(stored.table()):
        raise DatasetError(f"Episode {episode.index} has no picture at frame {frame}.")
    return to_jpeg(_track(stored, camera).frame(frame), THUMBNAIL_SIDE)


def _copy_path(episode: Episode, camera: str, content: object) -> Path:
    return cache_path(episode.root, "videos", [camera, episode.info.fps, content])


def _content(episode: Episode) -> object:
    """Something new each time if the files cannot be hashed, or keep changing."""
    hash_files([episode])
    return content_key(episode) or uuid4().hex


def _track(episode: Episode, camera: str) -> Track:
    track = episode.videos.get(camera) or episode.cameras().get(camera)
    if track is None:
        raise DatasetError(f"Episode {episode.index} has no camera {camera!r}.")
    return track


def _suits_browsers(clip: Clip, fps: float) -> bool:
    """Whether its packets can be played: from its own file, or once they are cut out of their shard."""
    with suppress(DatasetError), open_video(clip.path, probe=True) as (container, stream):
        if stream.codec_context.name != "h264" or stream.pix_fmt not in ("yuv420p", "yuvj420p"):
            return False
        scan = clip.scan()
        if clip.span_sec:
            return scan.stands_alone
        return "mp4" in container.format.name and scan.grid_error_sec(0, fps) <= TOLERANCE_SEC
    return False


def _as_far_as_they_decode(pictures: Iterator[Array]) -> Iterator[Array]:
    """A reviewer should see what there is of a broken video. H.264 wants even sizes."""
    count = 0
    try:
        for count, picture in enumerate(pictures, start=1):  # noqa: B007
            height, width = picture.shape[:2]
            yield np.pad(to_rgb(picture), ((0, height % 2), (0, width % 2), (0, 0)), "edge")
    except DatasetError:
        if not count:
            raise
