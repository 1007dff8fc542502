"""Holds one written episode's cameras against its source's: packets where copied, and decoded pictures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from operator import attrgetter

import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.fingerprint import is_sha256
from eva_pipeline.base.tables import same_column
from eva_pipeline.export.verify.checklist import Checklist
from eva_pipeline.export.verify.expectation import Original, OriginalCamera
from eva_pipeline.export.verify.report import Point
from eva_pipeline.media.clip import Clip
from eva_pipeline.media.demuxing import HIDDEN, read_turns
from eva_pipeline.media.depth import Quantizer
from eva_pipeline.media.elementary import is_same_picture
from eva_pipeline.media.pictures import psnr_db, squared_error
from eva_pipeline.media.scan import VideoScan
from eva_pipeline.media.timing import TOLERANCE_SEC
from eva_pipeline.model.edits import NO_EDITS, RESAMPLED_PSNR_DB, TRIMMED_PSNR_DB
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.format import Fidelity
from eva_pipeline.model.track import StreamTrack

SAMPLED_PICTURES = 3
# Early enough to be cheap, and late enough to have been reordered among B-frames.
EARLY_FRAME = 2
# In a still scene, the codec's noise can make the neighbouring frames seem a little closer.
SHIFT_MARGIN = 0.7
# A grey scene with one small coloured object is close to its own even with red and blue exchanged.
COLOUR_STRIDE = 8

Pairs = Iterable[tuple[int, tuple[Array | None, Array | None]]]
"""Frames by number: the source's picture and the written one, or None where one has ended."""


@dataclass
class CameraComparison:
    original: Original
    copy: Episode
    fidelity: Fidelity
    checklist: Checklist
    checks_meaning: bool
    """Earlier releases went by the stored pixels."""

    def packets(self, copies: Mapping[str, VideoScan]) -> Iterator[str]:
        if self.fidelity.copying is None:
            self.checklist.skip([Point.PACKETS], "this format holds decoded pictures, not copied video")
            return
        for stored, digest in self.original.packet_digests.items():
            camera = self.original.name_of(stored)
            source = self.original.episode.videos[stored].video
            if camera not in copies:
                stream = self.copy.cameras().get(camera)
                is_same = isinstance(stream, StreamTrack) and _is_stream_of(
                    source, self.original.kept(), stream
                )
            elif self.original.edits.of_camera(stored):
                is_same = _is_cut_from(source, self.original.kept(), self.copy.videos[camera].video)
            else:
                is_same = copies[camera].digest == (source.scan().digest if is_sha256(digest) else digest)
            if not is_same:
                yield f"the packets of {camera} are not the source's"
            elif camera in copies and self.checks_meaning and not self._is_read_alike(source, camera):
                yield f"the packets of {camera} are shown with another rotation, or stand for other distances"
            elif camera in copies and not self._keeps_time(source, camera, copies[camera]):
                yield f"the frames of {camera} are shown neither on the fps grid nor at the source's times"
            self.checklist.checked[Point.PACKETS] += self.copy.row.length or 0

    def pictures(self, *, deep: bool, is_sampled: bool) -> Iterator[str]:
        originals, copies = self.original.cameras(), self.copy.cameras()
        self.checklist.pictures += len(originals) * (self.copy.row.length or 0)
        if copies.keys() != originals.keys():
            yield f"its cameras are not the source's, {', '.join(originals)}"
            return
        for camera, original in originals.items():
            copy = copies[camera]
            is_copied = original.stored_name in self.original.packet_digests
            is_encoded = not is_copied and (copy.clip is not None or isinstance(copy, StreamTrack))
            clip = original.track.clip
            if not self.checks_meaning and clip and (clip.quantizer or read_turns(clip.path)):
                self.checklist.skip([Point.PICTURES], f"{camera}, which an earlier release read another way")
                continue
            pairs: Pairs = enumerate(zip_longest(original.frames(), copy.frames()))
            if not (deep or is_encoded):
                samples = self._samples(original, is_sampled, is_copied=is_copied)
                found = copy.sample((), 0, also=samples) if samples else {}
                pairs = ((n, (picture, found[n])) for n, picture in samples.items())
            least_db = None if is_copied else self._least_db(original, is_encoded=is_encoded)
            quantizer = copy.clip.quantizer if copy.clip else None
            if quantizer and quantizer != (clip and clip.quantizer):
                yield from self._distance_faults(camera, pairs, quantizer)
            elif least_db is None:
                yield from self._exact_faults(camera, pairs)
            else:
                yield from self._lossy_faults(camera, pairs, least_db)

    def _least_db(self, original: OriginalCamera, *, is_encoded: bool) -> float | None:
        """None where no pixel may change."""
        edits, stored = self.original.edits, original.stored_name
        if self.fidelity.least_psnr_db is not None or not is_encoded:
            return self.fidelity.least_psnr_db
        if edits.resamples(stored) or (edits.encoding and original.track.clip is None):
            return RESAMPLED_PSNR_DB
        return TRIMMED_PSNR_DB if edits.of_camera(stored) else None

    def _is_read_alike(self, source: Clip, camera: str) -> bool:
        copy = self.copy.videos[camera].video
        return (copy.quantizer, read_turns(copy.path)) == (source.quantizer, read_turns(source.path))

    def _keeps_time(self, source: Clip, camera: str, copy: VideoScan) -> bool:
        """A shard's times are held to its locators, with the layout."""
        is_shard = self.copy.videos[camera].video.span_sec is not None
        if is_shard or copy.grid_error_sec(0, self.copy.info.fps) <= TOLERANCE_SEC:
            return True
        then = source.scan(framing=False)
        timing = attrgetter("first_sec", "last_sec", "jitter_sec")
        return timing(then) == timing(copy) and not self.original.edits.retime_videos

    def _samples(self, original: OriginalCamera, is_sampled: bool, *, is_copied: bool) -> dict[int, Array]:
        """Converted pictures are sampled in every episode. Copied ones, equal byte for byte, in a few."""
        last = len(original.kept) - 1
        is_rewritten = original.track.clip is None and self.original.edits != NO_EDITS
        if is_rewritten or not (self.fidelity.is_lerobot or is_copied):
            return original.sample(SAMPLED_PICTURES, also=[last] if is_sampled else [])
        # Where a trim begins is the frame to see, and each frame there is decoded from a keyframe far back.
        frames = [0] if original.kept[0] else [0, min(EARLY_FRAME, last)]
        return original.sample(0, also=frames) if is_sampled else {}

    def _exact_faults(self, camera: str, pairs: Pairs) -> Iterator[str]:
        for frame, (expected, found) in pairs:
            if expected is None or found is None or not same_column(expected, found):
                yield f"frame {frame} of {camera} is not the source's"
                return
            self.checklist.checked[Point.PICTURES] += 1

    def _distance_faults(self, camera: str, pairs: Pairs, quantizer: Quantizer) -> Iterator[str]:
        for frame, (expected, found) in pairs:
            if expected is None or found is None or expected.shape != found.shape:
                yield f"frame {frame} of {camera} is not the source's"
                return
            if ((errors := np.abs(found - expected.astype(np.int32))) > quantizer.error_mm(expected)).any():
                yield f"frame {frame} of {camera} is up to {errors.max()} mm from the source's"
                return
            self.checklist.checked[Point.PICTURES] += 1

    def _lossy_faults(self, camera: str, pairs: Pairs, least_db: float) -> Iterator[str]:
        """Each frame must be close to its own, and all together closer to those than to the neighbours."""
        own = late = early = straight = exchanged = 0.0
        before = None
        for number, (frame, (expected, found)) in enumerate(pairs):
            if expected is None or found is None or expected.shape != found.shape:
                yield f"frame {frame} of {camera} is not the source's"
                return
            error = squared_error(expected, found)
            if psnr_db(error) < least_db or (error and expected.shape[2] == 1):
                yield f"frame {frame} of {camera} has a PSNR of {psnr_db(error):.1f} dB, under {least_db}"
                return
            if number % COLOUR_STRIDE == 0:
                straight += error
                exchanged += squared_error(expected[..., ::-1], found)
            if before is not None:
                own += error
                late += squared_error(before[0], found)
                early += squared_error(expected, before[1])
            before = expected, found
            self.checklist.checked[Point.PICTURES] += 1
        if min(late, early) < SHIFT_MARGIN * own:
            yield f"the frames of {camera} are shifted by one against the source's"
        if exchanged < SHIFT_MARGIN * straight:
            yield f"red and blue are exchanged in {camera}"


def _is_stream_of(source: Clip, kept: Sequence[int], copy: StreamTrack) -> bool:
    """Whether the copy has the source's packets of those frames, in the order of showing."""
    shown = np.sort(np.concatenate([bulk.times[~bulk.is_hidden] for bulk in source.packets()]))
    wanted, codec = shown[list(kept)].tolist(), source.codec()
    theirs = (
        (time, packet)
        for bulk in source.packets()
        for time, packet in zip(bulk.times.tolist(), bulk.each(), strict=True)
        if wanted[0] <= time <= wanted[-1]
    )
    return all(
        own and data and own[0] == time and is_same_picture(codec, bytes(own[1]), data)
        for time, own, data in zip_longest(wanted, theirs, copy.packets())
    )


def _is_cut_from(source: Clip, kept: Sequence[int], copy: Clip) -> bool:
    """Whether the copy is an unbroken run of the source's packets, from a keyframe, showing those frames."""
    theirs, ours = source.coded_run(), copy.coded_run()
    if not ours.starts_on_keyframe or source.codec() != copy.codec():
        return False
    start = int(np.argmax(theirs.frames == kept[0]) - np.argmax(ours.frames == 0))
    run = slice(start, start + len(ours.digests))
    is_kept = np.isin(theirs.frames, kept)
    frames = np.where(is_kept, theirs.frames - kept[0], HIDDEN)
    return start >= 0 and theirs.digests[run] == ours.digests and np.array_equal(frames[run], ours.frames)
