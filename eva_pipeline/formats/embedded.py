"""What HDF5 and MCAP share: one file for each episode, with its pictures decoded inside."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from eva_pipeline.dataset import layout
from eva_pipeline.dataset.documents import Row
from eva_pipeline.dataset.fingerprint import value_sha256
from eva_pipeline.formats.reader import Reader
from eva_pipeline.formats.registry import Compression
from eva_pipeline.formats.writer import Job
from eva_pipeline.quality.plan import PlannedEpisode, SubsetPlan

EpisodeWriter = Callable[[PlannedEpisode, Compression, Path], None]


def jobs(name: str, write: EpisodeWriter, plan: SubsetPlan, compression: Compression) -> list[Job]:
    return [
        Job(
            plan.info.episode_path(_data_path(name), episode.index),
            partial(_write, write, episode, compression),
        )
        for episode in plan.episodes
    ]


def describe(name: str, plan: SubsetPlan, info: Row) -> Row:
    features = {
        key: _as_image(feature) if feature["dtype"] == "video" else feature
        for key, feature in plan.info.features.items()
    }
    return {key: value for key, value in info.items() if key != "video_path"} | {
        "codebase_version": name,
        "data_path": _data_path(name),
        "embedded_images": True,
        "total_videos": 0,
        "features": features,
    }


def metadata(episode: PlannedEpisode) -> Row:
    return episode.row | {"fps": episode.info.fields["fps"]}


def _write(write: EpisodeWriter, episode: PlannedEpisode, compression: Compression, target: Path) -> None:
    with episode.named_in_errors():
        write(episode, compression, target)


def _data_path(name: str) -> str:
    return f"{layout.EPISODE_STEM}.{name}"


def _as_image(feature: Row) -> Row:
    """The codec's details describe a video that is no longer there."""
    return {key: value for key, value in feature.items() if key not in ("info", "video_info")} | {
        "dtype": "image",
        "decoded_from": "video",
    }


class EmbeddedReader(Reader):
    def files(self, episode: int) -> list[str]:
        return [self.info.find(self.root, "data_path", self.episodes[episode]["episode_index"])]

    def layout_faults(self, episode: int) -> Iterator[str]:
        yield from self._structure_faults(episode, self.episodes[episode]["length"])
        expected = self.episodes[episode] | {"fps": self.info.fields["fps"]}
        if value_sha256(self._metadata(episode)) != value_sha256(expected):
            yield f"its metadata is not its row of {layout.EPISODES} plus fps"

    def index_faults(self) -> Iterator[str]:
        fields = self.info.fields
        if (fields.get("embedded_images"), fields.get("total_videos")) != (True, 0):
            yield f"{layout.INFO} does not declare embedded images and no videos"
        if "video_path" in fields or self.info.video_keys:
            yield f"{layout.INFO} still describes videos"

    @abstractmethod
    def _structure_faults(self, episode: int, length: int) -> Iterator[str]: ...

    @abstractmethod
    def _metadata(self, episode: int) -> Row: ...

    def _path(self, episode: int) -> Path:
        return self.root / self.files(episode)[0]
