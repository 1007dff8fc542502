"""The statistics that a dataset states: which of them an export can use, and which are wrong."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from eva_pipeline.base.documents import Row, read_json
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.fingerprint import Fingerprint
from eva_pipeline.catalog.mix import path_from
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.depth import is_depth
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.relative_actions import ACTION, RelativeActions
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source
from eva_pipeline.model.statistics import CameraStatistics, Summary, pool_by_name, stated_unit_mm

# Other writers sum in float32.
TOLERANCE = 1e-3
# Of the range. A few pictures give only a rough mean.
PICTURE_TOLERANCE = 0.1


@dataclass
class StatedStatistics:
    files: dict[str, Fingerprint | None] = field(default_factory=dict)
    """Those that hold them. None for one that is missing."""
    cameras: CameraStatistics = field(default_factory=dict)
    """Those that are usable."""
    collapsed: dict[str, dict[int, Summary]] = field(default_factory=dict)
    """By camera and episode, those whose std is too small to believe."""
    described: set[str] = field(default_factory=set)
    whole: Row | None = None
    unreadable: list[Finding] = field(default_factory=list)

    @classmethod
    def read(cls, source: Source) -> Self:
        found, root = cls(), source.root
        if not source.has_metadata:
            return found
        depths = {key: is_depth(key, source.info.features[key]) for key in source.info.cameras}
        episodes = {episode.index: episode for episode in source.episodes if any(depths.values())}
        try:
            # The whole dataset's say whether the action's are to be relative.
            whole = (path_from(root, each, layout.STATS) for each in source.stored_datasets)
            for file in [*source.statistics_files, *map(posixpath.normpath, whole)]:
                found.files[file] = Fingerprint.of(root / file) if (root / file).is_file() else None
            for index, stated in source.stated_statistics(source.info.cameras):
                found.described.update(stated)
                parsed = {
                    key: Summary.of_stated_pictures(
                        stated.get(key), is_depth=depth, unit_mm=_unit_mm(episodes.get(index), key)
                    )
                    for key, depth in depths.items()
                }
                found.cameras[index] = {key: summary for key, summary in parsed.items() if summary}
                for key in (key for key, summary in parsed.items() if summary is None):
                    if (own := Summary.of_stated(stated.get(key))) and own.is_collapsed:
                        found.collapsed.setdefault(key, {})[index] = own
            found.whole = read_json(root / layout.STATS) if (root / layout.STATS).exists() else None
        except DatasetError as error:
            found.unreadable.append(Finding.of_error(root, error, layout.STATS, Code.INVALID_METADATA))
        return found

    def findings(self, source: Source, scans: Sequence[Scan]) -> Iterator[Finding]:
        if self.unreadable:
            yield from self.unreadable
            return
        yield from self._collapse_findings(source, scans)
        if self.whole is None and source.has_metadata and not layout.is_mix(source.root):
            yield Finding(Code.MISSING_STATS, layout.STATS, "the file is missing")
        elif self.whole and any(scan.forms for scan in scans):
            known = self.described.union(source.info.features, *(scan.forms for scan in scans))
            for name in self.whole.keys() - known:
                detail = f"it names {name!r}, which neither the tables nor the episodes' statistics have"
                yield Finding(Code.INVALID_METADATA, layout.STATS, detail)
        if any(scan.summaries for scan in scans):
            yield from self._stale_findings(source, scans)

    def _collapse_findings(self, source: Source, scans: Sequence[Scan]) -> Iterator[Finding]:
        """One picture tells a collapsed std from a scene that really is so flat."""
        for camera, stated in self.collapsed.items():
            scan = next((each for each in scans if each.episode.index in stated and not each.findings), None)
            if scan is not None and camera in scan.episode.cameras():
                with suppress(DatasetError):
                    real = Summary.of_pictures([scan.episode.cameras()[camera].frame(0)]).values[3].min()
                    if real > 2 * (std := stated[scan.episode.index].values[3].min()):
                        detail = (
                            f"the std of {camera} is stated as {std:.2g}, and its pictures have {real:.2g}"
                        )
                        yield Finding(Code.STALE_STATS, source.statistics_files[0], detail, tuple(stated))

    def _stale_findings(self, source: Source, scans: Sequence[Scan]) -> Iterator[Finding]:
        real = {scan.episode.index: scan.summaries for scan in scans}
        stale = {index: _stale(stated, real.get(index, {})) for index, stated in source.stated_statistics()}
        if names := dict.fromkeys(name for own in stale.values() for name in own):
            episodes = tuple(index for index, own in stale.items() if own)
            detail = f"they do not describe {', '.join(names)}"
            yield Finding(Code.STALE_STATS, source.statistics_files[0], detail, episodes)
        wrong = _stale(self.whole or {}, pool_by_name(real.values())) if all(real.values()) else []
        if wrong := [name for name in wrong if name != ACTION or not RelativeActions.of(source)]:
            yield Finding(Code.STALE_STATS, layout.STATS, f"they do not describe {', '.join(wrong)}")


def usable_camera_statistics(source: Source, tables: dict[int, dict[str, Summary]]) -> CameraStatistics:
    """The stated statistics that an import keeps, given the real ones of each episode's table.

    An episode loses its own if those of its table are wrong. A camera loses all if they do not fit its
    pictures in the first or the last episode.
    """
    cameras = StatedStatistics.read(source).cameras
    try:
        for index, stated in source.stated_statistics():
            if _stale(stated, tables.get(index, {})):
                cameras.pop(index, None)
        described = [episode for episode in source.episodes if cameras.get(episode.index)]
        ends = {described[0], described[-1]} if described else set()
        wrong = {camera for episode in ends for camera in _misfits(episode, cameras[episode.index])}
    except DatasetError:
        return {}
    return {index: {key: own[key] for key in own if key not in wrong} for index, own in cameras.items()}


def _unit_mm(episode: Episode | None, camera: str) -> float:
    stored = episode.unedited.info.features.get(episode.edits.stored_name(camera), {}) if episode else {}
    return stated_unit_mm(stored)


def _misfits(episode: Episode, stated: dict[str, Summary]) -> Iterator[str]:
    for camera, track in episode.cameras().items():
        if camera in stated:
            real, theirs = Summary.of_track(track, episode.row.length or 1), stated[camera]
            if real.shape != theirs.shape:
                yield camera
                continue
            (low, high, mean, std), (_, _, stated_mean, stated_std) = real.values, theirs.values
            error = np.maximum(abs(mean - stated_mean), abs(std - stated_std))
            if (error > PICTURE_TOLERANCE * (high - low)).any():
                yield camera


def _stale(stated: Row, real: dict[str, Summary]) -> list[str]:
    """The features whose stated range or mean is not the real one."""
    stale = []
    for name, summary in real.items():
        own = stated.get(name)
        theirs = Summary.of_stated({"count": [1]} | own) if isinstance(own, dict) else None
        if theirs and theirs.values[0].size == summary.values[0].size:
            ours = summary.values[:3]
            if (np.abs(theirs.values[:3] - ours) > TOLERANCE * np.abs(ours).max(axis=0) + 1e-6).any():
                stale.append(name)
    return stale
