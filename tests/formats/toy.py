"""A format as a newcomer would add it: NumPy archives."""

import json
from functools import partial

import numpy as np

from eva_pipeline.base.tables import to_columns
from eva_pipeline.formats import embedded
from eva_pipeline.formats.mcap import ArrayTrack


def write_episode(episode, compression, earlier, target):
    arrays = to_columns(episode.table(), without=episode.image_keys)
    arrays |= {camera: np.stack(list(episode.frames(camera))) for camera in episode.cameras}
    with target.open("wb") as file:
        np.savez(file, metadata=json.dumps(embedded.metadata(episode)), **arrays)


class ToyEpisode(embedded.EmbeddedEpisode):
    def arrays(self):
        with np.load(self.root / self.file) as archive:
            return dict(archive)

    def columns(self):
        return {
            name: array
            for name, array in self.arrays().items()
            if name not in ("metadata", *self.info.cameras)
        }

    def cameras(self):
        return {name: ArrayTrack(self.file, self.arrays()[name]) for name in self.info.cameras}

    def metadata(self):
        return json.loads(self.arrays()["metadata"].item())

    def structure_faults(self, length):
        return iter(())


fidelity = embedded.fidelity
jobs = partial(embedded.jobs, "toy", write_episode)
finalize = partial(embedded.finalize, "toy")
open_source = partial(embedded.open_source, ToyEpisode)
