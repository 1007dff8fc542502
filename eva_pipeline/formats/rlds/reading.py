"""Reads our own RLDS back."""

import filecmp
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from eva_pipeline.base.arrays import Array, unpack
from eva_pipeline.base.documents import Row, read_json
from eva_pipeline.base.tables import Column, same_column
from eva_pipeline.formats import embedded
from eva_pipeline.formats.listing import read_rows, read_tasks
from eva_pipeline.formats.rlds import description, steps
from eva_pipeline.formats.rlds.tfrecord import open_example
from eva_pipeline.media.pictures import decoded
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.format import STORED_AS
from eva_pipeline.model.info import Info
from eva_pipeline.model.row import VAL
from eva_pipeline.model.source import Source
from eva_pipeline.model.track import Track


@dataclass
class RldsTrack(Track):
    file: str
    path: Path
    key: str

    def frames(self) -> Iterator[Array]:
        with open_example(self.path) as example:
            yield from (decoded(picture, self.key) for picture in example.strings(self.key))

    def frame(self, index: int) -> Array:
        with open_example(self.path) as example:
            [picture] = islice(example.strings(self.key, index), 1)
        return decoded(picture, self.key)


@dataclass(frozen=True, eq=False)
class RldsEpisode(embedded.EmbeddedEpisode):
    tasks: dict[int, str]

    def columns(self) -> dict[str, Column]:
        tensors, columns = steps.column_tensors(self.info, self.info.fields[STORED_AS]), {}
        with open_example(self.root / self.file) as example:
            for name, stored in unpack(b"".join(example.strings(steps.COLUMNS))).items():
                if "values" in stored:
                    columns[name] = stored["values"]
                else:
                    values = np.asarray(example.values(tensors[name][0]))
                    columns[name] = values.astype(stored["dtype"]).reshape(stored["shape"])
        return columns

    def metadata(self) -> Row:
        with open_example(self.root / self.file) as example:
            return dict(json.loads(b"".join(example.strings(steps.ROW))))

    def cameras(self) -> dict[str, Track]:
        path, places = self.root / self.file, self.info.fields[STORED_AS]
        return {camera: RldsTrack(self.file, path, places[camera]) for camera in self.info.cameras}

    def structure_faults(self, length: int) -> Iterator[str]:
        places, columns = self.info.fields[STORED_AS], self.columns()
        with open_example(self.root / self.file) as example:
            if not example.is_framed_right():
                yield "it is not one record with true checksums"
            expected = steps.standard_values(self.row, columns, self.tasks)
            for name, (key, tensor) in steps.column_tensors(self.info, places).items():
                expected[key] = steps.as_values(name, columns[name], tensor)
            for key, values in expected.items():
                if not same_column(values, example.values(key)):
                    yield f"{key} is not what the episode's columns and row give"
            for key in (places[camera] for camera in self.info.cameras):
                if example.count(key) != length:
                    yield f"{key} has {example.count(key)} pictures, not {length}"


class RldsSource(embedded.EmbeddedSource):
    @property
    def loose_files(self) -> set[str]:
        return {description.folder_of(self.info).parts[0]}

    def findings(self, *, strict: bool = False) -> Iterator[Finding]:
        yield from super().findings(strict=strict)
        if not (strict and self.episodes):
            return
        for file, document in description.documents(self.root, self.info).items():
            if read_json(self.root / file) != document:
                yield Finding(Code.BAD_LAYOUT, file, "it does not describe the shards")
        folder = description.folder_of(self.info)
        others = set((self.root / folder).glob("*.tfrecord-*")) - {self.root / e.file for e in self.episodes}
        held_out = description.shards(self.root / VAL / folder, VAL)
        names = [shard.name for shard in held_out]
        _, unlike, unread = filecmp.cmpfiles(self.root / folder, self.root / VAL / folder, names)
        if unlike or unread or len(others) != len(held_out):
            yield Finding(Code.BAD_LAYOUT, str(folder), "its other shards are not the held-out episodes'")


def open_source(root: Path, info: Info, only: object = None) -> Source:
    tasks = read_tasks(root)
    return RldsSource(root, info, [RldsEpisode(root, info, row, tasks) for row in read_rows(root)], tasks)
