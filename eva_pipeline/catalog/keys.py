"""Works out episodes' keys. No video is decoded unless previews are asked for."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np
from PIL import Image
from xxhash import xxh3_64_hexdigest

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.workers import Stage, Workers
from eva_pipeline.catalog.cache import cache_path, cached
from eva_pipeline.catalog.digests import StatTable, read_table, stat_of, update_table
from eva_pipeline.catalog.fetching import fetch_episodes
from eva_pipeline.media.pictures import overview_camera, to_rgb
from eva_pipeline.model import roles
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.info import INDEX_COLUMNS
from eva_pipeline.model.key import PREVIEW_HEIGHT, PREVIEW_WIDTH, CameraKey, EpisodeKey, EpisodeRef
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source
from eva_pipeline.model.statistics import numeric
from eva_pipeline.model.track import Track

# So few are as quickly read as the cache's table is.
MAX_UNCACHED = 16
OUTLINE_CHANNELS, OUTLINE_POINTS = 3, 8
# Not a round number, so that no round value lies on the edge between two levels.
OUTLINE_LEVELS = 13.7


def keys_of(
    source: Source,
    episodes: Sequence[Episode],
    workers: Workers | None = None,
    *,
    keep: bool = True,
    scans: Sequence[Scan] = (),
) -> list[EpisodeKey]:
    """Those of the episodes as they are stored, whatever their edits. `keep` lets it write to the cache.

    A key that one of the `scans` has taken is not read again.
    """
    unknown = by_key((id(source.dataset_of(each)), each.unedited) for each in keyless(source, episodes))
    for dataset in source.stored_datasets:
        if own := unknown.get(id(dataset)):
            _work_out(dataset, own, workers or Workers(1), scans, keep=keep)
    return [source.dataset_of(episode).keys[episode.source_index] for episode in episodes]


def keyless(source: Source, episodes: Sequence[Episode]) -> list[Episode]:
    return [episode for episode in episodes if episode.source_index not in source.dataset_of(episode).keys]


def refs_of(source: Source, episodes: Sequence[Episode], keys: Sequence[EpisodeKey]) -> list[EpisodeRef]:
    return [
        EpisodeRef(key, episode.source_index, source.dataset_of(episode).episode_count, episode.origin)
        for episode, key in zip(episodes, keys, strict=True)
    ]


def keys_with_previews(
    source: Source, episodes: Sequence[Episode], workers: Workers | None = None, *, keep: bool = True
) -> list[EpisodeKey]:
    return queue_previews(source, episodes, workers, for_version=False, keep=keep).results()


def queue_previews(
    source: Source, episodes: Sequence[Episode], workers: Workers | None, *, for_version: bool, keep: bool
) -> Stage[EpisodeKey]:
    """It decodes each first picture that the cache lacks. A version needs one camera's, and can wait."""
    keys = keys_of(source, episodes, workers, keep=keep)
    workers = workers if workers and any(key.cameras for key in keys) else Workers(1)  # Nothing to decode.
    jobs = [(episode.unedited, key) for episode, key in zip(episodes, keys, strict=True)]
    preview = partial(_with_previews, one_camera=for_version, keep=keep)
    return workers.queue("Reading first pictures", preview, jobs, background=for_version)


def have_changed(source: Source, episodes: Sequence[Episode]) -> bool:
    """Whether their files hold something else than when the snapshot took their keys."""
    for dataset in source.stored_datasets:
        own = [episode.unedited for episode in episodes if source.dataset_of(episode) is dataset]
        if keys_of(dataset, own) != keys_of(replace(dataset, keys={}), own):
            return True
    return False


def read_key(episode: Episode) -> EpisodeKey:
    """Of the episode as it is given, from its files."""
    try:
        numbers, length = numeric(episode.columns()), len(episode.usable_table())
    except DatasetError:
        return EpisodeKey(episode.row.length or 0)
    # As float32, so that storing the same numbers in another type is no change.
    with np.errstate(over="ignore"):
        values = {name: own.astype(np.float32) for name, own in numbers.items() if name not in INDEX_COLUMNS}
    numbering = {"timestamp", "frame_index", *episode.info.task_columns(values)}
    digests = {name: _digest(own.tobytes()) for name, own in values.items() if name not in numbering}
    named = (roles.state_column(episode.info), roles.action_column(episode.info))
    signals = [name for name in named if name in values] or sorted(values)
    moving = [name for name in signals if name in digests and (values[name] != values[name][0]).any()]
    return EpisodeKey(
        length,
        # Earlier releases knew an episode by the same SHA-256, so what they stored finds it too.
        hashlib.sha256(b"".join(values[name].tobytes() for name in signals)).hexdigest()[:16],
        _outline(values[moving[0]]) if moving else "",
        tuple(digests[name] for name in moving),
        tuple(sorted(set(digests.values()))),
        tuple(CameraKey(packet) for packet in map(_packet_digest, episode.cameras().values())),
    )


def read_thorough_key(episode: Episode) -> EpisodeKey:
    """With previews of the first, middle and last pictures, for a caller who would drop a duplicate."""
    key = read_key(episode)
    frames = (0, (key.length - 1) // 2, key.length - 1)
    tracks = episode.cameras().values() if key.digest else ()
    return key._replace(cameras=tuple(CameraKey("", _preview(track, frames)) for track in tracks))


def _work_out(
    dataset: Source, episodes: list[Episode], workers: Workers, scans: Sequence[Scan], *, keep: bool
) -> None:
    fetch_episodes(episodes, workers.progress, videos=False)
    is_cached = len(episodes) > MAX_UNCACHED
    table = read_table(dataset.root, "keys") if is_cached else {}
    described = (
        f"{roles.state_column(dataset.info)} {roles.action_column(dataset.info)} {dataset.info.cameras}"
    )
    stat, unknown = cache(partial(stat_of, str(dataset.root))), []
    for episode in episodes:
        # Taken before the files are read, so that a change meanwhile shows the next time.
        state = _digest(f"{described} {list(map(stat, episode.files))} {episode.spans}".encode())
        known = table.get(str(episode.index))
        if known and known[0] == state:
            dataset.keys[episode.index] = EpisodeKey.from_text(known[1])
        else:
            unknown.append((episode, state))
    new: StatTable = {}
    own = (scan for scan in scans if scan.episode.unedited.root == dataset.root)
    keys = {scan.episode.unedited: scan.key for scan in own if scan.key and scan.is_up_to_date()}
    unread = [episode for episode, _ in unknown if episode not in keys]
    keys |= zip(unread, workers.map("Reading keys", read_key, unread), strict=True)
    for episode, state in unknown:
        key = dataset.keys[episode.index] = keys[episode]
        if key.digest:
            new[str(episode.index)] = state, key.to_text()
    if is_cached and keep:
        update_table(dataset.root, "keys", new)


def _with_previews(job: tuple[Episode, EpisodeKey], *, one_camera: bool, keep: bool) -> EpisodeKey:
    episode, key = job
    with suppress(DatasetError):
        tracks = episode.cameras() if key.cameras else {}
        wanted, cameras = [overview_camera(list(tracks))] if one_camera else list(tracks), []
        for (name, track), camera in zip(tracks.items(), key.cameras, strict=False):
            if name in wanted and camera.packet:
                draw = partial(_preview, track, [0])
                path = cache_path(episode.root, "previews", camera.packet)
                camera = camera._replace(preview=cached(path, draw) if keep else draw())
            cameras.append(camera)
        return key._replace(cameras=tuple(cameras))
    return key


def _outline(signal: Array) -> str:
    """Some points of its first channels, from where each starts, as shares of the furthest that it gets."""
    channels = signal.reshape(len(signal), -1)
    points = channels[np.linspace(0, len(channels) - 1, OUTLINE_POINTS).astype(int)].T.astype(np.float64)
    points = points[np.isfinite(points).all(axis=1)]
    moves = points - points[:, :1]
    moves = moves[moves.any(axis=1)][:OUTLINE_CHANNELS]
    furthest = np.take_along_axis(moves, np.abs(moves).argmax(axis=1, keepdims=True), axis=1)
    return (
        _digest(np.round(moves / furthest * OUTLINE_LEVELS).astype(np.int8).tobytes()) if len(moves) else ""
    )


def _packet_digest(track: Track) -> str:
    """Empty if the camera cannot be read."""
    with suppress(DatasetError, OSError):
        if stored := track.first_bytes():
            return _digest(stored)
    return ""


def _preview(track: Track, frames: Iterable[int]) -> bytes:
    """Empty if the camera cannot be read."""
    try:
        return b"".join(_mean_colours(to_rgb(track.frame(frame))) for frame in frames)
    except (DatasetError, OSError):
        return b""


def _mean_colours(picture: Array) -> bytes:
    if len(picture) % PREVIEW_HEIGHT == 0:  # NumPy averages rows several times as quickly as Pillow.
        bands = picture.reshape(PREVIEW_HEIGHT, -1, *picture.shape[1:])
        picture = bands.mean(axis=1, dtype=np.float32).round().astype(np.uint8)
    return Image.fromarray(picture).resize((PREVIEW_WIDTH, PREVIEW_HEIGHT), Image.Resampling.BOX).tobytes()


def _digest(content: bytes) -> str:
    return xxh3_64_hexdigest(content)[:12]
