"""Keeps what reading a table or a video has shown, by the file's checksum, so that it is read once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from eva_pipeline.base.arrays import pack, unpack
from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.fingerprint import Fingerprint
from eva_pipeline.catalog.cache import cache_path, load, store
from eva_pipeline.catalog.digests import remember_digests
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.scan import Codec, VideoScan
from eva_pipeline.model.edits import EditEffects
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.forms import Form
from eva_pipeline.model.scan import Scan

OF_THE_TABLE = ("length", "stored_length", "table_bytes", "schema_digest", "task_indices", "grid_error_sec")


def fill_in_table(scan: Scan) -> bool:
    """Give the scan what its table has shown before. False if that is not known."""
    if not (content := load(_table_path(scan))):
        return False
    forms, values, (is_cut_short, losses) = unpack(content)
    scan.edit_effects = EditEffects(is_cut_short, tuple(losses))
    scan.forms = {name: Form(dtype, shape and tuple(shape)) for name, (dtype, shape) in forms.items()}
    for name in OF_THE_TABLE:
        setattr(scan, name, values[name])
    return True


def recall_videos(scan: Scan) -> dict[str, VideoScan]:
    """By camera. An episode's are one entry, since making a file takes half as long as scanning one."""
    keys = _video_keys(scan)
    if not (content := load(_path(scan.episode.root, *keys.values()))):
        return {}
    known = {key: _unpacked(fields) for key, fields in unpack(content).items()}
    return {camera: known[key] for camera, key in keys.items()}


def remember(scans: Sequence[Scan]) -> None:
    remember_digests(
        (scan.episode.unedited.root, stored, scan.fingerprints[file])
        for scan in scans
        for file, stored in zip(scan.episode.files, stored_files(scan.episode), strict=True)
        if file in scan.fingerprints
    )
    with batch():
        for scan in scans:
            entries = _entries(scan) if scan.was_read else ()
            new = {path: content for path, content in entries if path and not load(path)}
            if new and scan.is_up_to_date():
                for path, content in new.items():
                    with suppress(DatasetError):  # What cannot be kept is read again next time.
                        store(path, pack(content))


def learn(root: Path, videos: Iterable[Path]) -> None:
    """Scan an episode's videos, which are about to become part of a dataset."""
    scans = [(Fingerprint.of(video).digest, _plain(Clip(video).scan())) for video in videos]
    store(_path(root, *(key for key, _ in scans)), pack(dict(scans)))


def stored_files(episode: Episode) -> list[str]:
    """Its files by their names in their own dataset, where a mix names them from its own folder."""
    stored = episode.unedited
    return [
        stored.file,
        *(stored.videos[episode.edits.stored_name(camera)].file for camera in episode.videos),
    ]


def _entries(scan: Scan) -> Iterator[tuple[Path | None, object]]:
    if not scan.findings and not scan.non_finite:
        yield (
            _table_path(scan),
            [scan.forms, {name: getattr(scan, name) for name in OF_THE_TABLE}, scan.edit_effects],
        )
    if (keys := _video_keys(scan)) and keys.keys() <= scan.videos.keys():
        videos = {key: _plain(scan.videos[camera]) for camera, key in keys.items()}
        yield _path(scan.episode.root, *keys.values()), videos


def _table_path(scan: Scan) -> Path | None:
    if scan.episode.file not in scan.fingerprints:
        return None
    return _path(scan.episode.root, repr([scan.episode.source_index, scan.table_recipe]))


def _video_keys(scan: Scan) -> dict[str, str]:
    """For each camera, its file's digest and all that makes its scan differ from that of the whole file."""
    keys, edits = {}, scan.episode.edits
    for camera, track in scan.episode.videos.items():
        stored, clip = edits.stored_name(camera), track.video
        part = clip.span_sec, edits.of_camera(stored), stored in edits.encode_again, bool(clip.quantizer)
        if known := scan.fingerprints.get(track.file):
            keys[camera] = known.digest + (repr(part) if any(part) else "")
    return keys


def _path(root: Path, *keys: str) -> Path:
    return cache_path(root, "scans", sorted(keys))


def _plain(video: VideoScan) -> Row:
    return vars(video) | {"cut": None if video.cut is None else (video.cut.start, video.cut.stop)}


def _unpacked(fields: Row) -> VideoScan:
    name, width, height, extradata, colour = fields["codec"]
    fields["codec"] = Codec(name, width, height, extradata, tuple(colour))
    fields["size"], fields["cut"] = tuple(fields["size"]), fields["cut"] and range(*fields["cut"])
    return VideoScan(**fields)
