"""Runs a lab's own checks. One that fails gives a finding, so that it never counts as a pass."""

from collections.abc import Iterator

import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.catalog.editing import each_range, kept_frames
from eva_pipeline.curation.inspection.findings import Inspected
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.frame_map import FrameMap
from eva_pipeline.model.plugins import Plugin, PluginError, Plugins
from eva_pipeline.model.view import EpisodeView

MAX_MESSAGE = 500


def run_checks(plugins: Plugins, episode: Episode) -> Inspected:
    found = Inspected(episode_index=episode.index, findings=[], not_checked=[])
    for part in each_range(episode):
        view = EpisodeView(part)
        for plugin in plugins.checks():
            code = plugin.code or Code.plugin_red
            try:
                for message, frames in _results(plugin, plugin.call(view), len(view)):
                    span = frames and _with_cuts(frames, part, episode)
                    finding = Finding(code, "", _one_line(message), frames=span, check=plugin.name)
                    found.findings.append(finding)
            except PluginError as error:
                code = Code.plugin_warning if code is Code.plugin_note else code
                detail = _one_line(f"the check failed: {error}")
                found.findings.append(Finding(code, "", detail, check=plugin.name))
                found.has_failed_check = True
    return found


def _results(plugin: Plugin, returned: object, length: int) -> Iterator[tuple[str, tuple[int, int] | None]]:
    """Frames may be one number, several, or a mask. With none, the episode passes."""
    match returned:
        case None:
            return
        case str() if returned.strip():
            yield returned, None
        case (str(message), int() | np.integer() | np.ndarray() | list() | tuple() | range() as given):
            frames = np.ravel(np.array(given, object))
            if len(frames) == length and all(isinstance(each, bool | np.bool_) for each in frames):
                frames = np.flatnonzero(frames)
            if not all(isinstance(each, int | np.integer) and 0 <= each < length for each in frames):
                raise plugin.wrong_result(f"returned frames that are not numbers from 0 to {length - 1}")
            if len(frames):
                yield message, (int(frames.min()), int(frames.max()))
        case _:
            raise plugin.wrong_result(
                f"returned {returned!r:.40}, not None, a message, or a message and frames"
            )


def _with_cuts(frames: tuple[int, int], part: Episode, take: Episode) -> tuple[int, int]:
    """A finding's frames count from the take's first that is kept, through any cuts."""
    kept, start = FrameMap(part.edits, len(part.unedited.table())).kept, kept_frames(take.edits).start
    first, last = ((int(kept[frame]) - start) // take.edits.step for frame in frames)
    return first, last


def _one_line(text: str) -> str:
    return wording.printable(" ".join(text.split()))[:MAX_MESSAGE]
