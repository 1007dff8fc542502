"""Inspects a dataset: each episode by itself, cached, and then against the others."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from eva_pipeline.base.batch import batch
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.fingerprint import stamps, value_sha256
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.cache import cache_folder, cache_path, load, prune, store
from eva_pipeline.catalog.digests import content_key, hash_files
from eva_pipeline.catalog.editing import each_range, edited
from eva_pipeline.catalog.fetching import fetch_episodes
from eva_pipeline.catalog.keys import keys_of
from eva_pipeline.catalog.matching import with_ids
from eva_pipeline.catalog.summaries import Summaries, read_summaries, summary_key, write_summaries
from eva_pipeline.curation.inspection.activity import is_active, suggested_trim
from eva_pipeline.curation.inspection.comparison import compare_courses, compare_digests, compare_lengths
from eva_pipeline.curation.inspection.course import Course
from eva_pipeline.curation.inspection.dataset_facts import drop_common_stutter
from eva_pipeline.curation.inspection.demonstrations import compare_demonstrations
from eva_pipeline.curation.inspection.execution import Execution
from eva_pipeline.curation.inspection.findings import (
    CheckResult,
    Inspected,
    NotChecked,
    found,
    joined,
    to_json,
)
from eva_pipeline.curation.inspection.look import Look
from eva_pipeline.curation.inspection.motion import Motion, unknown_names
from eva_pipeline.curation.inspection.non_finite_checks import compare_missing_channels, non_finite_findings
from eva_pipeline.curation.inspection.picture_checks import Trace, check_pictures
from eva_pipeline.curation.inspection.plugin_checks import run_checks
from eva_pipeline.curation.inspection.resemblance import add_resemblances
from eva_pipeline.curation.inspection.rig import RigSample, Timeline
from eva_pipeline.curation.inspection.scene_checks import Scene
from eva_pipeline.curation.inspection.score import scored
from eva_pipeline.curation.inspection.signal_checks import check_signals
from eva_pipeline.curation.inspection.tracking import Tracking, measured_fps
from eva_pipeline.curation.skipping import is_flagged_by_others
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.depth import is_depth
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.info import Info
from eva_pipeline.model.non_finite import find_non_finite
from eva_pipeline.model.plugins import Plugins
from eva_pipeline.model.row import EpisodeRow
from eva_pipeline.model.source import Source
from eva_pipeline.model.statistics import numeric
from eva_pipeline.model.view import labels_seen
from eva_pipeline.settings.inspection import Inspection

log = logging.getLogger(__name__)

TRACE_WIDTH = 64


def inspect_dataset(dataset: Source, rules: Inspection, workers: Workers) -> list[Inspected]:
    if unknown := unknown_names(dataset.info, rules):
        log.warning("[inspection] names %s, which %s does not have.", ", ".join(unknown), dataset.name)
    inspected = among_others(_inspect_each(dataset, dataset.episodes, rules, workers), dataset.rows, rules)
    add_resemblances(inspected, dataset.rows)
    summaries = summarize(zip(with_ids(dataset).episodes, inspected, strict=True))
    write_summaries(dataset.root, Inspector(dataset.info, rules).key, summaries)
    stated = [rules.model_dump(exclude_unset=True), rules.plugins.digest]
    store(_rules_file(dataset.root), json.dumps(stated).encode())
    prune(dataset.root)
    return inspected


def inspect_some(
    dataset: Source, episodes: Sequence[Episode], rules: Inspection, workers: Workers
) -> list[Inspected]:
    """They are compared with those others that have been inspected before."""
    wanted = {episode.index for episode in episodes}
    others = Inspector(dataset.info, rules).recall_all(e for e in dataset.episodes if e.index not in wanted)
    known = [*_inspect_each(dataset, episodes, rules, workers), *filter(None, others)]
    inspected = among_others(known, dataset.rows, rules)[: len(episodes)]
    named, key = {each.index: each for each in with_ids(dataset).episodes}, Inspector(dataset.info, rules).key
    summaries = summarize((named[each.episode_index], each) for each in inspected)
    write_summaries(dataset.root, key, read_summaries(dataset.root, key) | summaries)
    return inspected


def known_inspections(dataset: Source, rules: Inspection) -> dict[int, Inspected]:
    """By index, for the episodes that were inspected as they are now. Nothing is decoded."""
    known = filter(None, Inspector(dataset.info, rules).recall_all(dataset.episodes))
    return {each.episode_index: each for each in among_others(known, dataset.rows, rules)}


def recall_inspection(dataset: Source) -> dict[int, Inspected]:
    """The same under the last inspection's rules, for a reader that has no settings."""
    stated, plugins = json.loads(load(_rules_file(dataset.root)) or b'[{}, ""]')
    return known_inspections(dataset, Inspection.model_validate(stated).with_plugins(Plugins(plugins)))


def _rules_file(raw: Path) -> Path:
    """Findings are cached under their rules, so whoever recalls them must know those."""
    return cache_path(raw, "inspection_rules", "the latest")


def _inspect_each(
    dataset: Source, episodes: Sequence[Episode], rules: Inspection, workers: Workers
) -> list[Inspected]:
    inspector = Inspector(dataset.info, rules)
    rules.plugins.checks()  # One that cannot be loaded stops the work before it begins.
    with workers.sharing(layout.key_file(dataset.root)):
        fetch_episodes(episodes, workers.progress)
        hash_files(episodes, workers)
        keys_of(dataset, episodes, workers)
        known = [None if each and each.has_failed_check else each for each in inspector.recall_all(episodes)]
        unknown = [episode for episode, each in zip(episodes, known, strict=True) if not each]
        new = iter(workers.map("Inspecting", inspector.inspect, unknown))
    return [each or next(new) for each in known]


def summarize(inspected: Iterable[tuple[Episode, Inspected]]) -> Summaries:
    return {
        summary_key(episode): {
            "score": each.score,
            "score_parts": each.score_parts,
            "findings": list(map(to_json, each.findings)),
        }
        | ({"resemblance": each.resemblance.model_dump()} if each.resemblance else {})
        for episode, each in inspected
    }


def rig_timeline(dataset: Source, inspected: Sequence[Inspected]) -> Timeline:
    tasks = {row.index: tuple(row.tasks) for row in dataset.rows}
    own = (each for each in inspected if each.length)
    return Timeline(
        [RigSample(e.episode_index, tasks[e.episode_index], e.tracking, e.looks, e.measured_fps) for e in own]
    )


def inspection_stamp(raw: Path) -> object:
    """It changes whenever an episode of the dataset is inspected."""
    return stamps(cache_folder(raw, "inspection"), ["."])


class Inspector:
    def __init__(self, info: Info, rules: Inspection) -> None:
        self._info, self._rules = info, rules
        self._own_key = value_sha256([rules.model_dump(), info.features, info.fps])
        self.key = self._own_key + rules.plugins.digest

    def recall(self, episode: Episode) -> Inspected | None:
        """It knows only episodes whose files have been hashed as they are now."""
        inspected = _recalled(self._cache(episode), episode)
        if not (inspected and inspected.length and self._rules.plugins):
            return inspected
        checked = _recalled(self._plugins_cache(episode), episode)
        return checked and _with_plugin_findings(inspected, checked)

    def recall_all(self, episodes: Iterable[Episode]) -> list[Inspected | None]:
        with batch():
            return list(map(self.recall, episodes))

    def inspect(self, episode: Episode) -> Inspected:
        """The plugins' findings are kept apart, so that a change to one decodes nothing again."""
        known = _recalled(self._cache(episode), episode)
        inspected = known or _inspect_and_cache(self._cache, self._inspect_take, episode)
        if not (inspected.length and self._rules.plugins):
            return inspected
        checked = _inspect_and_cache(self._plugins_cache, partial(run_checks, self._rules.plugins), episode)
        return _with_plugin_findings(inspected, checked)

    def _inspect_take(self, episode: Episode) -> Inspected:
        """Pauses that are cut are looked at all the same, so that frames keep their distances."""
        whole = edited(episode, pauses=()) if episode.edits.pauses else episode
        parts = [(own.edits, self._inspect_range(own)) for own in each_range(whole)]
        return scored(joined(parts) if episode.edits.ranges else parts[0][1])

    def _inspect_range(self, episode: Episode) -> Inspected:
        try:
            length = len(episode.usable_table())
        except DatasetError as error:
            cause = Finding.of_error(episode.root, error, episode.file)
            return Inspected(
                episode_index=episode.index,
                findings=[found(Code.unreadable_table, None, str(cause))],
                not_checked=[NotChecked(code="all", reason="there is no table")],
            )
        numbers = numeric(episode.columns())
        motion, non_finite = Motion.of(numbers, self._info, self._rules), find_non_finite(numbers)
        traces = _traces(episode)
        results = [
            *non_finite_findings(non_finite, self._rules),
            *check_signals(numbers, motion),
            *_check_cameras(episode, traces, length, motion),
        ]
        inspected = Inspected(
            episode_index=episode.index,
            findings=[each for each in results if isinstance(each, Finding)],
            not_checked=[each for each in results if isinstance(each, NotChecked)],
            length=length,
            non_finite=non_finite,
            digest=_digest(motion),
            looks={camera: look for camera, trace in traces.items() if (look := _look(trace))},
            measured_fps=measured_fps(numbers),
        )
        if motion.state:
            active = is_active(motion)
            inspected.suggested_trim = suggested_trim(motion, active)
            inspected.idle_share = float(1 - active.mean())
            inspected.course, inspected.execution = Course.of(motion), Execution.of(motion)
            inspected.scene, inspected.tracking = Scene.of(numbers, self._info, motion), Tracking.of(motion)
        return inspected

    def _cache(self, episode: Episode) -> Path | None:
        if (content := content_key(episode)) is None:
            return None
        # The task matters only to the comparison, so rewording it decodes nothing again.
        edits = replace(episode.edits, task=None, range_tasks=(), renamed_tasks={})
        key = [self._own_key, content, repr(replace(edits, pauses=(), outcome=None, outcome_ends=()))]
        return cache_path(episode.root, "inspection", key)

    def _plugins_cache(self, episode: Episode) -> Path | None:
        if (content := content_key(episode)) is None:
            return None
        key = [self._rules.plugins.digest, content, repr(episode.edits), value_sha256(labels_seen(episode))]
        return cache_path(episode.root, "inspection", key)


def _recalled(path: Path | None, episode: Episode) -> Inspected | None:
    if not (path and (content := load(path))):
        return None
    inspected = Inspected.model_validate_json(content)
    inspected.episode_index = episode.index  # A mix gives it another number.
    return inspected


def _inspect_and_cache(
    path_of: Callable[[Episode], Path | None], inspect: Callable[[Episode], Inspected], episode: Episode
) -> Inspected:
    """It goes into the cache, unless the episode's files have changed meanwhile."""
    path, inspected = path_of(episode), inspect(episode)
    if path and path == path_of(episode):
        store(path, inspected.model_dump_json().encode())
    return inspected


def _with_plugin_findings(inspected: Inspected, checked: Inspected) -> Inspected:
    inspected.findings += checked.findings
    inspected.has_failed_check = checked.has_failed_check
    return scored(inspected)


def _traces(episode: Episode) -> dict[str, Trace]:
    """The one pass over its pictures."""
    tracks = episode.cameras().items()
    return {
        key: Trace.of(own.previews(TRACE_WIDTH)) for key, own in tracks if (episode.root / own.file).is_file()
    }


def _look(trace: Trace) -> Look | None:
    if trace.ends is None or trace.ends[0].shape[2:] != (3,) or trace.ends[0].dtype != np.uint8:
        return None
    return Look.of(*trace.ends, trace.held_share)


def _check_cameras(
    episode: Episode, traces: dict[str, Trace], length: int, motion: Motion
) -> Iterator[CheckResult]:
    for camera, track in episode.cameras().items():
        if camera not in traces:
            yield found(Code.missing_video, None, f"{track.file} is missing")
    if not traces:
        for code in ("black_camera", "frozen_camera", "camera_stutter"):
            yield NotChecked(code=code, reason="there is no camera")
    depth_cameras = [camera for camera in traces if is_depth(camera, episode.info.features[camera])]
    yield from check_pictures(traces, length, motion, depth_cameras)


def among_others(
    inspected: Iterable[Inspected], episodes: list[EpisodeRow], rules: Inspection
) -> list[Inspected]:
    """Copies, with the findings and the scores that come from comparing episodes. No file is read."""
    tasks = {episode.index: tuple(episode.tasks) for episode in episodes}
    compared = [
        each.model_copy(update={"findings": [*each.findings], "not_checked": [*each.not_checked]})
        for each in inspected
    ]
    compare_lengths(compared, tasks, rules)
    compare_digests(compared)
    compare_missing_channels(compared, rules)
    compare_courses(compared, tasks)
    compare_demonstrations(compared, episodes)
    drop_common_stutter(compared)
    flagged = {episode.index for episode in episodes if is_flagged_by_others(episode)}
    return [scored(each, is_flagged=each.episode_index in flagged) for each in compared]


def _digest(motion: Motion) -> str | None:
    signals = [signal.values for signal in (motion.state, motion.action) if signal is not None]
    if not any(np.ptp(values, axis=0).any() for values in signals):
        return None
    return hashlib.sha256(b"".join(values.tobytes() for values in signals)).hexdigest()
