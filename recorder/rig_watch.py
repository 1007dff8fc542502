"""Tells the operator when the last three takes show that the rig has changed."""

import logging
from pathlib import Path

from eva_pipeline.base.errors import DatasetError
from eva_pipeline.curation.inspection.look import Look
from eva_pipeline.curation.inspection.motion import Motion
from eva_pipeline.curation.inspection.rig import RigSample, Timeline
from eva_pipeline.curation.inspection.steps import WINDOW
from eva_pipeline.curation.inspection.tracking import Tracking, measured_fps
from eva_pipeline.formats.opening import open_source
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.statistics import numeric
from eva_pipeline.settings.inspection import Inspection

log = logging.getLogger(__name__)

TAKES = 2 * WINDOW


class RigWatch:
    def __init__(self, rules: Inspection) -> None:
        self.warning: str | None = None
        """It stays until the new state has lasted for some takes."""
        self._rules = rules
        self._samples: dict[tuple[Path, int], RigSample] = {}

    def note_saved(self, raw: Path, index: int) -> None:
        """It reads each take's table and first pictures once, and after a restart those of the last few."""
        wanted = range(max(0, index + 1 - TAKES), index + 1)
        try:
            episodes = (each for each in open_source(raw, wanted).episodes if each.index in wanted)
            self._samples = {
                (raw, each.index): self._samples.get((raw, each.index)) or self._sample(each)
                for each in episodes
            }
        except DatasetError as error:
            log.warning("The rig cannot be compared with earlier takes: %s", error)
            return
        changes = Timeline(list(self._samples.values())).changes()
        recent = (each for each in changes if each.episode_index > index - WINDOW)
        warning = " ".join(
            f"The rig changed from episode {each.episode_index} on: {each.detail}." for each in recent
        )
        if warning and not self.warning:
            log.warning("%s", warning)
        self.warning = warning or None

    def _sample(self, episode: Episode) -> RigSample:
        numbers = numeric(episode.columns())
        pictures = {camera: track.frame(0) for camera, track in episode.cameras().items()}
        looks = {
            camera: Look.of(picture, picture) for camera, picture in pictures.items() if picture.shape[2] == 3
        }
        tracking = Tracking.of(Motion.of(numbers, episode.info, self._rules))
        return RigSample(episode.index, tuple(episode.row.tasks), tracking, looks, measured_fps(numbers))
