"""What reading an episode's files once has shown: all that the rules and the writers need to know."""

from dataclasses import dataclass, field, replace

from eva_pipeline.base.batch import remembered
from eva_pipeline.base.fingerprint import Compare, Fingerprint, value_sha256
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.model.codes import Code
from eva_pipeline.model.edits import NO_EDITS, EditEffects
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding, FindingError
from eva_pipeline.model.forms import Form
from eva_pipeline.model.key import EpisodeKey
from eva_pipeline.model.non_finite import NonFinite
from eva_pipeline.model.statistics import Summary


@dataclass
class Scan:
    episode: Episode
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    recalled: tuple[str, ...] = ()
    """The files whose digests were not worked out now."""
    length: int = 0
    stored_length: int = 0
    """Before any cut."""
    forms: dict[str, Form] = field(default_factory=dict)
    """Of each column, and of each camera that is no video."""
    videos: dict[str, VideoScan] = field(default_factory=dict)
    schema_digest: str = ""
    table_bytes: int = 0
    task_indices: list[int] = field(default_factory=list)
    grid_error_sec: float = 0
    edit_effects: EditEffects = EditEffects()  # noqa: RUF009
    non_finite: dict[str, NonFinite] = field(default_factory=dict)
    summaries: dict[str, Summary] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    key: EpisodeKey | None = None
    """Of the episode as it is stored, if it was asked for and the files had to be read anyway."""
    was_read: bool = False
    """Whether a file had to be read, since nothing was known of it."""
    was_decoded: bool = False

    def finding(self, code: Code, detail: str, file: str = "") -> Finding:
        """About its episode's table, or another file."""
        return Finding(code, file or self.episode.file, detail, (self.episode.index,))

    def require_no_rot(self, file: str) -> None:
        """For a file that is about to be read. A batch hashes a shard once."""
        if file in self.recalled:
            path, then = self.episode.root / file, self.fingerprints[file]
            now = remembered(("fingerprint", path), lambda: Fingerprint.of_readable(path), version=then)
            if now and now.has_rotted_since(then):
                raise FindingError(self.rot(file))

    def rot(self, file: str) -> Finding:
        detail = "its content has changed though its times have not, as on a failing disk"
        advice = "Restore the file. If it is right as it is, touch it."
        return replace(self.finding(Code.CHECKSUM_MISMATCH, detail, file), advice=advice)

    def is_up_to_date(self) -> bool:
        """Whether the episode's files have not been touched since."""
        root, files = self.episode.root, self.fingerprints
        is_whole = len(files) == len(self.episode.files)
        return is_whole and all(then.matches(root / file, Compare.TIMES) for file, then in files.items())

    def video_grid_error_sec(self, camera: str) -> float:
        """How far its frames will be from frame / fps."""
        if self.episode.edits.retime_videos or self.videos[camera].stored_frames != self.stored_length:
            return 0
        span_sec, fps = self.episode.videos[camera].video.span_sec, self.episode.unedited.info.fps
        return self.videos[camera].grid_error_sec(span_sec[0] + 0.5 / fps if span_sec else 0, fps)

    @property
    def table_recipe(self) -> list[object]:
        """All that decides its episode's table."""
        episode, stored = self.episode, self.episode.unedited
        edited = [repr(episode.edits), stored.info.digest, stored.row.stated_tasks, stored.row.outcome]
        return [self.identity(), episode.info.digest, *(edited if episode.edits != NO_EDITS else ())]

    def identity(self, camera: str | None = None) -> str:
        """Of what a camera shows, or else of the stored table. Episodes that share a file differ in it."""
        episode = self.episode
        track, rows = episode.videos.get(camera or ""), episode.row_range
        digest = self.fingerprints[track.file if track else episode.file].digest
        own_rows = None if rows is None else (rows.start, rows.stop)
        part = track.video.span_sec if track else own_rows
        stored = episode.edits.stored_name(camera or "")
        shown = episode.edits.of_camera(stored)
        edits = [stored, *shown] if camera and (shown or stored != camera) else []
        quantizer = track.video.quantizer if track else None
        return value_sha256([digest, part, edits, repr(quantizer)]) if part or edits or quantizer else digest
