"""Encodes one camera of a take while it is being recorded.

The video is made in short pieces, each whole before its pictures are let go, so that work can go on
after a crash from the last piece. Saving joins them without encoding again.
"""

import math
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.durable import sync
from eva_pipeline.media.clip import Clip
from recorder.take import Take
from recorder.take_folder import JOURNAL
from recorder.timeline import Place

PIECE_SEC = 3


class Piece(NamedTuple):
    clip: Clip
    order: Array
    """Of its packets, read while there is time to spare."""


class Encoder(threading.Thread):
    def __init__(self, take: Take, camera: str) -> None:
        super().__init__(daemon=True)
        self._take, self._camera = take, camera
        self._track = take.timeline.cameras[camera]
        interval = take.header.video.keyframe_interval
        self._piece_frames = math.ceil(PIECE_SEC * take.header.fps / interval) * interval
        self._sample = 0
        self._pieces: list[Piece] = []
        self._error: Exception | None = None
        self.start()

    @property
    def backlog_bytes(self) -> int:
        waiting = len(self._track.times) - self._sample - 1 if self.is_alive() or self._error else 0
        return max(0, waiting) * self._take.spools[self._camera].picture_bytes

    def pieces(self) -> list[Piece]:
        """Wait for the take's last frame to be encoded. No pieces means that the camera never came."""
        self.join()
        if self._error is not None:
            raise self._error
        return self._pieces

    def run(self) -> None:
        try:
            for first, place in self._places(count(0, self._piece_frames)):
                self._take.spools[self._camera].release_before(place)
                self._pieces.append(self._encode(first))
        except Exception as error:  # Raised again by `pieces`, in the thread that saves.
            self._error = error

    def _encode(self, first: int) -> Piece:
        header = self._take.header
        piece = self._take.camera_folder(self._camera) / f"{first:09d}.mp4"
        if not piece.exists() or self._is_cut_short(piece, first):
            draft = piece.with_suffix(".part")
            header.video.encoding.write(
                draft, self._pictures(first), header.info.frame_rate, f"{header.robot.color_order}24"
            )
            sync(draft)
            sync(self._take.folder / JOURNAL)  # After a power cut, a piece must not outlast its rows.
            draft.rename(piece)
        return Piece(Clip(piece), Clip(piece).scan().order)

    def _is_cut_short(self, piece: Path, first: int) -> bool:
        """Earlier versions ended a take at a stream that died in its last second."""
        return Clip(piece).scan().frames < min(self._piece_frames, self._take.timeline.frames - first)

    def _pictures(self, first: int) -> Iterator[Array]:
        for _, place in self._places(range(first, first + self._piece_frames)):
            yield self._take.spools[self._camera].read(place)

    def _places(self, frames: Iterable[int]) -> Iterator[tuple[int, Place]]:
        """Each frame with its picture's place, once that is known. It ends where the take does."""
        timeline = self._take.timeline
        for frame in frames:
            with self._take.changed:
                self._take.changed.wait_for(partial(timeline.is_decided, self._camera, frame))
                if self._take.is_given_up or frame >= timeline.frames or not self._track.times:
                    return
                self._sample = self._track.nearest(timeline.time_of(frame))
                place = self._track.place(self._sample)
            yield frame, place
