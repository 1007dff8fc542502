"""Keeps what reading a table or a video has shown, by the file's checksum, so that it is read once."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from eva_pipeline.base.arrays import pack, unpack
from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row
from eva_pipeline.base.fingerprint import Fingerprint
from eva_pipeline.catalog.cache import cache_path, cached, keep, kept
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.scan import Codec, VideoScan
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.forms import Form
from eva_pipeline.model.scan import Scan

# Raise it with every change to what a scan holds or refuses.
SCAN_VERSION = 1
# A smaller file is as quickly scanned as looked up.
MIN_BYTES = 2**15
OF_THE_TABLE = ("length", "stored_length", "table_bytes", "schema_digest", "task_indices", "grid_error_sec")


def recall_table(scan: Scan) -> bool:
    """Fill in what the episode's table has shown, if that is known."""
    path = _table_path(scan)
    content = kept(path) if path else None
    if content:
        forms, *values = unpack(content)
        scan.forms = {name: Form(dtype, shape and tuple(shape)) for name, (dtype, shape) in forms.items()}
        vars(scan).update(zip(OF_THE_TABLE, values, strict=True))
    return bool(content)


def recall_video(scan: Scan, camera: str) -> VideoScan | None:
    path = _video_path(scan, camera)
    content = kept(path) if path else None
    return _unpacked(unpack(content)) if content else None


def remember(scans: Iterable[Scan]) -> None:
    with batch():
        for scan in scans:
            entries = _entries(scan) if scan.was_read else ()
            new = {path: content for path, content in entries if path and not kept(path)}
            if new and scan.is_still_true():
                for path, content in new.items():
                    keep(path, pack(content))


def learn(root: Path, video: Path) -> None:
    """Scan a video that is about to become part of a dataset."""
    if path := _path(root, Fingerprint.of(video)):
        keep(path, pack(_plain(Clip(video).scan())))


def of_copy(copy: Episode, raw: Path | None, checksums: list[str | None]) -> dict[str, VideoScan]:
    """An exported episode's videos, whose files have just shown those checksums. `raw` has the cache."""

    def read() -> bytes:
        return pack([_plain(clip.scan(framing=False)) for clip in clips])

    clips = [track.video for track in copy.videos.values()]
    key = [SCAN_VERSION, checksums, [clip.span_sec for clip in clips]]
    content = cached(cache_path(raw, "scans", key), read) if raw and clips and all(checksums) else read()
    return dict(zip(copy.videos, map(_unpacked, unpack(content)), strict=True))


def _entries(scan: Scan) -> Iterator[tuple[Path | None, object]]:
    if not scan.findings:
        yield _table_path(scan), [scan.forms, *(getattr(scan, name) for name in OF_THE_TABLE)]
    for camera, video in scan.videos.items():
        yield _video_path(scan, camera), _plain(video)


def _table_path(scan: Scan) -> Path | None:
    episode, info, rows = scan.episode, scan.episode.info, scan.episode.row_range
    read_as = [repr(episode.edits), episode.unedited.index, info.fps, info.image_keys]
    return _path(
        episode.root, scan.fingerprints.get(episode.file), rows and (rows.start, rows.stop), *read_as
    )


def _video_path(scan: Scan, camera: str) -> Path | None:
    episode, track = scan.episode, scan.episode.videos[camera]
    fingerprint = scan.fingerprints.get(track.file)
    edits = episode.edits
    stored = edits.stored_name(camera)
    return _path(
        episode.root, fingerprint, track.video.span_sec, edits.of_camera(stored), stored in edits.encode_again
    )


def _path(root: Path, fingerprint: Fingerprint | None, *part: object) -> Path | None:
    """`part` is all that makes a scan differ from that of the whole file."""
    if fingerprint is None or fingerprint.size_bytes < MIN_BYTES:
        return None
    return cache_path(root, "scans", [SCAN_VERSION, fingerprint.digest, *(part if any(part) else ())])


def _plain(video: VideoScan) -> Row:
    return vars(video) | {"cut": video.cut and (video.cut.start, video.cut.stop)}


def _unpacked(fields: Row) -> VideoScan:
    name, width, height, extradata, colour = fields["codec"]
    fields["codec"] = Codec(name, width, height, extradata, tuple(colour))
    fields["size"], fields["cut"] = tuple(fields["size"]), fields["cut"] and range(*fields["cut"])
    return VideoScan(**fields)
