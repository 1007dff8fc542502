"""Reads every episode's files once, and keeps what the rules and the writers need to know of them."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from eva_pipeline.base.batch import batch
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.fingerprint import Fingerprint, value_sha256
from eva_pipeline.base.tables import Column, one_number_a_row
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog import scan_cache
from eva_pipeline.catalog.digests import known_fingerprint
from eva_pipeline.catalog.fetching import fetch_episodes
from eva_pipeline.catalog.keys import read_key
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.pictures import exactly
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.media.timing import grid_error_sec
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding, FindingError
from eva_pipeline.model.forms import Form, stored_form
from eva_pipeline.model.info import INDEX_COLUMNS
from eva_pipeline.model.non_finite import find_non_finite
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.statistics import numeric, summarise
from eva_pipeline.model.track import VideoTrack

MAX_REPAIRED_FRAMES = 2
NOT_FETCHED = "it is rejected, and was not fetched from the Hub"
REPAIR = "--repair keeps as many rows and frames as all of the episode's files have."


@dataclass(frozen=True)
class Scanner:
    decode: bool = False
    """Try every picture too."""
    suspects: frozenset[int] = frozenset()
    """Do that for these episodes in any case."""
    for_writing: bool = True
    """Take the fingerprints that a writer needs. Otherwise take the statistics that a writer would renew."""
    trusts_times: bool = True
    """Take a file that need not be read, and whose size and times have not moved, to be what it was."""
    unfetched: frozenset[int] = frozenset()
    """The episodes whose files are to stay on the Hub."""
    keyless: frozenset[int] = frozenset()
    """The episodes whose keys will be needed."""

    def scan_all(
        self, episodes: Sequence[Episode], workers: Workers, earlier: Sequence[Scan] = ()
    ) -> list[Scan]:
        """An earlier scan stands for an episode whose files have not been touched since."""
        known = {scan.episode.index: scan for scan in earlier if scan.is_up_to_date()}
        known = {n: scan for n, scan in known.items() if scan.was_decoded or not self._decodes(scan.episode)}
        scans = [_carried_over(known.get(episode.index), episode) for episode in episodes]
        new = [episode for episode, scan in zip(episodes, scans, strict=True) if scan is None]
        fetch_episodes((each for each in new if each.index not in self.unfetched), workers.progress)
        with batch():
            begun = list(map(self._begun, new))
        self._hash_shards(begun, workers)
        done = iter(self._complete_all(begun, workers))
        return [scan or next(done) for scan in scans]

    def _decodes(self, episode: Episode) -> bool:
        return self.decode or episode.index in self.suspects

    def _complete_all(self, begun: list[Scan], workers: Workers) -> list[Scan]:
        done: list[Scan] = []

        def take(scan: Scan) -> None:
            """It comes back from a worker with copies of what many episodes share."""
            scan.episode = begun[len(done)].episode
            if done and list(done[-1].forms.items()) == list(scan.forms.items()):
                scan.forms = done[-1].forms
            done.append(scan)

        workers.queue("Validating", self._complete, begun).for_each(take)
        return done

    def _begun(self, episode: Episode) -> Scan:
        """With the fingerprints that are known from before."""
        files = zip(episode.files, scan_cache.stored_files(episode), strict=True) if self.for_writing else ()
        known = {file: own for file, stored in files if (own := known_fingerprint(episode, stored))}
        return Scan(episode, known, recalled=tuple(known))

    def _hash_shards(self, scans: Sequence[Scan], workers: Workers) -> None:
        """A shard is hashed once, not once for each of its episodes."""
        uses = Counter(file for scan in scans for file in scan.episode.files if file not in scan.fingerprints)
        files = [file for file, count in uses.items() if count > 1 and self.for_writing]
        paths = [scans[0].episode.root / file for file in files]
        taken = dict(zip(files, workers.map("Hashing shards", Fingerprint.of_readable, paths), strict=True))
        for scan in scans:
            scan.fingerprints |= {file: own for file in scan.episode.files if (own := taken.get(file))}

    def _complete(self, scan: Scan) -> Scan:
        episode, scan.was_decoded = scan.episode, self._decodes(scan.episode)
        if episode.index in self.unfetched:
            scan.findings.append(scan.finding(Code.NOT_FETCHED, NOT_FETCHED))
        # The fingerprints come before the reading, so that a change during it is noticed later.
        for file in episode.files if self.for_writing else ():
            # The order goes into the version's digest.
            if own := scan.fingerprints.pop(file, None) or Fingerprint.of_readable(episode.root / file):
                scan.fingerprints[file] = own
        if scan.findings:
            return scan
        with _reading(scan, episode.file):
            is_known = not scan.was_decoded and scan_cache.fill_in_table(scan)
            if not is_known or not self.trusts_times:
                scan.require_no_rot(episode.file)
            if not is_known:
                scan.was_read = True
                self._scan_table(scan)
        known = scan_cache.recall_videos(scan)
        for camera, track in episode.videos.items():
            with _reading(scan, track.file):
                self._scan_video(scan, camera, track, known.get(camera))
        if not any(finding.is_error for finding in scan.findings):
            with _reading(scan, episode.file):
                scan.findings += episode.findings(scan.videos)
            if scan.was_read and episode.index in self.keyless:
                scan.key = read_key(episode.unedited)
        scan.findings = [finding.of_episode(episode.index) for finding in scan.findings]
        return scan

    def _scan_table(self, scan: Scan) -> None:
        episode, table = scan.episode, scan.episode.usable_table()
        columns = episode.columns()
        scan.length, scan.table_bytes = table.num_rows, table.nbytes
        scan.stored_length, scan.edit_effects = len(episode.unedited.table()), episode.edit_effects()
        scan.schema_digest = value_sha256([str(field) + str(field.metadata) for field in table.schema])
        forms = {name: stored_form(column) for name, column in columns.items()}
        for camera, track in episode.cameras().items():
            if camera not in episode.videos:
                forms[camera] = Form("image", track.frame(0).shape)
                if scan.was_decoded:
                    deque(exactly(scan.length, track.frames(), camera), maxlen=0)
        scan.forms, scan.non_finite = forms, find_non_finite(numeric(columns))
        _scan_numbering(scan, columns)
        if not self.for_writing and episode.unedited is episode:
            scan.summaries = summarise(columns)

    def _scan_video(self, scan: Scan, camera: str, track: VideoTrack, known: VideoScan | None) -> None:
        scan.was_read |= known is None
        if known is None or not self.trusts_times:
            scan.require_no_rot(track.file)
        video = scan.videos[camera] = known or track.scan()
        frames, rows = video.stored_frames, scan.stored_length
        if rows and frames != rows and scan.episode.edits.shortest is None:
            advice = REPAIR if abs(frames - rows) <= MAX_REPAIRED_FRAMES else ""
            if frames < rows and _passes_the_end(track.video, scan.episode.unedited.info.fps):
                detail = "its span passes the end of the shard"
                raise FindingError(Finding(Code.RANGE_PAST_END, track.file, detail, advice=advice))
            detail = f"the video has {frames} frames but the table has {rows} rows"
            raise FindingError(Finding(Code.FRAME_COUNT, track.file, detail, advice=advice))
        if scan.was_decoded:
            deque(exactly(video.frames, track.frames(), camera), maxlen=0)


def _scan_numbering(scan: Scan, columns: dict[str, Column]) -> None:
    episode = scan.episode
    for name in (name for name in INDEX_COLUMNS if name in columns):
        numbers = one_number_a_row(columns[name])
        if numbers is None or not np.isfinite(numbers).all() or (numbers % 1).any():
            scan.findings.append(scan.finding(Code.WRONG_TYPE, f"{name} is not a whole number in every row"))
        elif name == "task_index":
            scan.task_indices = sorted(map(int, set(numbers.tolist())))
        elif name == "episode_index" and (numbers != episode.source_index).any():
            scan.findings.append(scan.finding(Code.INDEX_MISMATCH, "the table has another episode_index"))
    if "timestamp" in columns and (times := one_number_a_row(columns["timestamp"])) is not None:
        scan.grid_error_sec = grid_error_sec(times, episode.info.fps)


def _passes_the_end(clip: Clip, fps: float) -> bool:
    return (
        clip.span_sec is not None
        and Clip(clip.path).scan(framing=False).last_sec + 1 / fps < clip.span_sec[1]
    )


@contextmanager
def _reading(scan: Scan, file: str) -> Iterator[None]:
    try:
        yield
    except (DatasetError, OSError) as error:
        cause = error if isinstance(error, DatasetError) else DatasetError(str(error.strerror or error))
        scan.findings.append(Finding.of_error(scan.episode.root, cause, file))


def _carried_over(scan: Scan | None, episode: Episode) -> Scan | None:
    def decisive(each: Episode) -> object:
        return each.files, each.spans, each.edits, each.info.features, each.info.fps, each.info.field_kinds

    return replace(scan, episode=episode) if scan and decisive(scan.episode) == decisive(episode) else None
