"""What the page plays and plots of an episode: all that is stored, so that a trim can be widened again."""

from contextlib import suppress

import numpy as np

from eva_pipeline.base.batch import batch
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.console import media
from eva_pipeline.curation.inspection.motion import Motion, Signal
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.statistics import numeric
from eva_pipeline.settings.inspection import Inspection


def recording(episode: Episode, rules: Inspection) -> Row:
    stored, info = episode.unedited, episode.unedited.info
    cameras = [key for key in (*stored.videos, *info.image_keys) if key not in episode.edits.dropped]
    frames, joints, copied = stored.row.length or 1, [], []
    with batch(), suppress(DatasetError):  # The findings say what is wrong.
        frames = len(stored.usable_table())
        joints = _joints(Motion.of(numeric(stored.columns()), info, rules))
        copied = [camera for camera in cameras if media.needs_copying(stored, camera)]
    return {
        "index": episode.index,
        "fps": info.fps,
        "frames": frames,
        "cameras": cameras,
        "renamed": episode.edits.renamed,
        "needs_copying": copied,
        "joints": joints,
    }


def _joints(motion: Motion) -> list[Row]:
    """Each joint's state, with its command where the two can share an axis."""

    def channels(signal: Signal | None, role: str) -> list[Row]:
        series = zip(signal.names, np.round(signal.values.T, 4).tolist(), strict=True) if signal else ()
        return [{"name": name, role: values} for name, values in series]

    state, command = channels(motion.state, "state"), channels(motion.action, "command")
    has_same_names = [each["name"] for each in command] == [each["name"] for each in state]
    if len(state) == len(command) and (motion.followed or has_same_names):
        return [asked | reached for asked, reached in zip(command, state, strict=True)]
    return state + command
