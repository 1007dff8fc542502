"""One take on disk, from START until it is saved: a header, a journal, and a spool for each camera."""

import math
import os
import threading
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Self

import msgpack

from eva_pipeline.base.durable import replace_file, sync
from recorder.header import HEADER, Header
from recorder.sources import Observation
from recorder.spool import Spool
from recorder.streams import as_picture, as_vector
from recorder.take_folder import JOURNAL, STOPPED, remove_take
from recorder.timeline import JournalEntry, Place, Timeline


class Take:
    def __init__(self, folder: Path, header: Header) -> None:
        self.folder, self.header = folder, header
        self.timeline = Timeline(header.fps, [stream.name for stream in header.streams], list(header.shapes))
        self.spools = {
            camera: Spool(self.camera_folder(camera), shape) for camera, shape in header.shapes.items()
        }
        self.changed = threading.Condition()
        """Guards the timeline, and wakes the encoders."""
        self.is_given_up = False
        """Set once it has stopped, it ends the encoders early."""
        self.is_interrupted = False
        self.latest_t = math.inf
        """The robot's time in the last message that was added."""

    @classmethod
    def begin(cls, folder: Path, header: Header) -> Self:
        take = cls(folder, header)
        folder.mkdir(parents=True)
        try:
            for camera in header.shapes:
                take.camera_folder(camera).mkdir()
            (folder / JOURNAL).touch()
            header.write(folder / HEADER)
        except OSError:
            remove_take(folder)
            raise
        return take

    @classmethod
    def reopen(cls, folder: Path, header: str = HEADER) -> Self:
        """A take that an earlier recorder left, ended where its journal does."""
        take = cls(folder, Header.read(folder / header))
        with (folder / JOURNAL).open("rb") as journal:
            # A torn last record never comes out of the unpacker. After a power cut, zeros may follow it.
            records = takewhile(lambda item: isinstance(item, list), msgpack.Unpacker(journal))
            for t, vectors, places in records:
                pictures = {camera: place and Place(*place) for camera, place in places.items()}
                if any(place and take.spools[camera].has_lost(place) for camera, place in pictures.items()):
                    take.is_interrupted = True
                    break
                take.timeline.add(JournalEntry(t, vectors, pictures))
        take.is_interrupted |= not (folder / STOPPED).exists()
        take.timeline.has_ended = True
        return take

    @property
    def ended_at(self) -> datetime:
        return datetime.fromtimestamp((self.folder / JOURNAL).stat().st_mtime, UTC)

    def camera_folder(self, camera: str) -> Path:
        return self.folder / f"camera-{camera}"

    def add(self, observation: Observation) -> None:
        """Once this returns, a kill cannot lose the message."""
        entry = JournalEntry(observation.t, {}, {})
        for stream in self.header.streams:
            if (value := observation.vectors.get(stream.name)) is not None:
                vector = as_vector(value, stream)
                entry.vectors[stream.name] = None if vector is None else vector.tobytes()
        for camera, shape in self.header.shapes.items():
            if (value := observation.images.get(camera)) is not None:
                picture = as_picture(value)
                if picture is None or picture.shape != shape:
                    entry.pictures[camera] = None
                else:
                    entry.pictures[camera] = self.spools[camera].append(picture)
        with (self.folder / JOURNAL).open("ab") as journal:
            journal.write(msgpack.packb(entry))
        self.latest_t = observation.t
        with self.changed:
            self.timeline.add(entry)
            self.changed.notify_all()

    def pulse(self) -> None:
        """Show the sensor that the take goes on, though the robot is silent."""
        with suppress(OSError):
            os.utime(self.folder / JOURNAL)

    def stop(self, *, interrupted: bool = False) -> None:
        self.is_interrupted = interrupted
        if not interrupted:
            with suppress(OSError):  # Without the mark, a crash before the save would only make it red.
                sync(self.folder / JOURNAL)
                replace_file(self.folder / STOPPED, b"")
        with self.changed:
            self.timeline.has_ended = True
            self.changed.notify_all()
