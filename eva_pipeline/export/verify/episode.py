"""The points of the checklist that are about one episode."""

from collections.abc import Iterator
from dataclasses import dataclass

from eva_pipeline.base.arrays import Array
from eva_pipeline.export.verify import trainable
from eva_pipeline.export.verify.checklist import Checklist
from eva_pipeline.export.verify.expectation import Original
from eva_pipeline.export.verify.pictures import CameraComparison
from eva_pipeline.export.verify.report import Point
from eva_pipeline.export.verify.rows import RowComparison
from eva_pipeline.export.verify.rules import Expectations
from eva_pipeline.export.verify.statistics import Measured, of_cameras
from eva_pipeline.export.verify.values import ValueComparison
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.format import Fidelity


@dataclass(frozen=True)
class EpisodeCheck:
    tasks: dict[int, str]
    subtasks: dict[int, str]
    quantile_bounds: dict[str, Array]
    fidelity: Fidelity
    expected: Expectations
    copy: Episode
    first_frame: int
    original: Original | None
    """None if it has changed since the export."""
    is_sampled: bool
    """One of the few, spread from first to last, whose costlier pictures are sampled too."""
    has_trusted_pictures: bool
    """Whether these very pictures have been compared with these of the source before."""

    def run(self) -> tuple[Checklist, Measured]:
        copy, checklist, videos = self.copy, Checklist(), dict[str, VideoScan]()
        place = f"{copy.root.name}/{copy.file}: episode {copy.index}"
        if self.original is not None:
            place += f" (source episode {self.original.episode.index})"
        checklist.fail(Point.LAYOUT, place, self._layout_faults(videos))
        checklist.checked[Point.LAYOUT] += 1
        with checklist.guard(Point.READ_BACK, place):
            columns = copy.columns()
            if wrong := [name for name, column in columns.items() if len(column) != copy.row.length]:
                checklist.fail(Point.TOTALS, place, [f"{wrong[0]} has {len(columns[wrong[0]])} rows"])
            if copy.index == 0:
                pictures = [track.frame(0) for track in copy.cameras().values()]
                checklist.checked[Point.READ_BACK] += len(columns) + len(pictures)
            if self.fidelity.is_lerobot:
                checklist.obstacles += trainable.episode_obstacles(copy, columns, videos)
                checklist.checked[Point.TRAINABLE] += 1
            measured = Measured.of(copy.index, columns, self.quantile_bounds, self.expected.relative_actions)
            if self.original is None:
                return checklist, measured
            original, expected = self.original, self.expected
            values = ValueComparison(
                original, copy, columns, self.first_frame, self.tasks, self.subtasks, self.fidelity, expected
            )
            checklist.fail(Point.VALUES, place, values.table_faults())
            checklist.fail(Point.VALUES, place, RowComparison(values).faults())
            checklist.checked[Point.VALUES] += copy.row.length or 0
            self._compare_cameras(original, videos, checklist, place)
            if not expected.is_of_first_release:
                cameras, decode = original.cameras(), expected.deep or self.is_sampled
                measured.each[copy.index] |= of_cameras(original, cameras, copy.info, decode=decode)
            return checklist, measured
        return checklist, Measured()

    def _compare_cameras(
        self, original: Original, videos: dict[str, VideoScan], checklist: Checklist, place: str
    ) -> None:
        if self.has_trusted_pictures:
            checklist.on_trust.update([Point.PICTURES, *([Point.PACKETS] if original.packet_digests else [])])
            return
        cameras = CameraComparison(
            original, self.copy, self.fidelity, checklist, self.expected.carries_meaning
        )
        checklist.fail(Point.PACKETS, place, cameras.packets(videos))
        pictures = cameras.pictures(deep=self.expected.deep, is_sampled=self.is_sampled)
        checklist.fail(Point.PICTURES, place, pictures)

    def _layout_faults(self, videos: dict[str, VideoScan]) -> Iterator[str]:
        """It leaves the scans of the episode's videos in `videos`."""
        for camera, track in () if self.has_trusted_pictures else self.copy.videos.items():
            videos[camera] = track.video.scan(framing=False)
            # A mistake that our reader of MP4 shared with our writer would be in every file.
            if (self.is_sampled or self.expected.deep) and not videos[camera].agrees_with(
                track.video.scan(framing=False, by_ffmpeg=True)
            ):
                yield f"FFmpeg reads other packets or times from {camera}"
            if videos[camera].frames != self.copy.row.length:
                yield f"{camera} has {videos[camera].frames} frames, not {self.copy.row.length}"
        yield from (finding.detail for finding in self.copy.findings(videos, strict=True))
