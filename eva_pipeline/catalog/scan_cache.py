"""Keeps what reading a table or a video has shown, by the file's checksum, so that it is read once."""

from collections.abc import Iterator, Sequence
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


def recall_video(scan: Scan, camera: str) -> VideoScan | None:
    content = load(_video_path(scan, camera))
    return _unpacked(unpack(content)) if content else None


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


def learn(root: Path, video: Path) -> None:
    """Scan a video that is about to become part of a dataset."""
    store(_path(root, Fingerprint.of(video)), pack(_plain(Clip(video).scan())))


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
    for camera, video in scan.videos.items():
        yield _video_path(scan, camera), _plain(video)


def _table_path(scan: Scan) -> Path | None:
    known = scan.fingerprints.get(scan.episode.file)
    return known and _path(scan.episode.root, known, scan.episode.source_index, scan.table_recipe)


def _video_path(scan: Scan, camera: str) -> Path | None:
    episode, track = scan.episode, scan.episode.videos[camera]
    known, edits, stored = scan.fingerprints.get(track.file), episode.edits, episode.edits.stored_name(camera)
    read_as = edits.of_camera(stored), stored in edits.encode_again, bool(track.video.quantizer)
    return known and _path(episode.root, known, track.video.span_sec, *read_as)


def _path(root: Path, fingerprint: Fingerprint, *part: object) -> Path:
    """`part` is all that makes a scan differ from that of the whole file."""
    return cache_path(root, "scans", [fingerprint.digest, *(part if any(part) else ())])


def _plain(video: VideoScan) -> Row:
    return vars(video) | {"cut": None if video.cut is None else (video.cut.start, video.cut.stop)}


def _unpacked(fields: Row) -> VideoScan:
    name, width, height, extradata, colour = fields["codec"]
    fields["codec"] = Codec(name, width, height, extradata, tuple(colour))
    fields["size"], fields["cut"] = tuple(fields["size"]), fields["cut"] and range(*fields["cut"])
    return VideoScan(**fields)
