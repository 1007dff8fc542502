"""What an import does to any source: it derives what is missing, and declares what is stored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.tables import one_number_a_row, to_columns
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.editing import EditedEpisode, edited
from eva_pipeline.catalog.rules import cameras_without_files
from eva_pipeline.catalog.scanning import Scanner
from eva_pipeline.catalog.stated_statistics import StatedStatistics, usable_camera_statistics
from eva_pipeline.catalog.validation import Validation
from eva_pipeline.model import forms
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.forms import Form
from eva_pipeline.model.info import INDEX_COLUMNS, Info
from eva_pipeline.model.roles import names_fit
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.source import Source
from eva_pipeline.model.statistics import Summary, summarise

UNCERTAIN_DTYPES = ("", "number", "object")


@dataclass(frozen=True)
class TidyResult:
    """What tidying one episode's table shows."""

    task_indices: list[int] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    summaries: dict[str, Summary] = field(default_factory=dict)
    """Without the numbering, whose statistics many tools leave as they were."""


def tidied(source: Source, workers: Workers, scanner: Scanner) -> Validation:
    absent = tuple(cameras_without_files(source))
    repairs = [f"dropped the camera {camera}, which has no files" for camera in absent]
    features = source.info.features.items()
    info = source.info.with_features(
        {name: _as_recorded(each) for name, each in features if name not in absent}
    )
    episodes = [
        edited(episode, info, tidy=True, task_index=0, dropped=(*episode.edits.dropped, *absent))
        for episode in source.episodes
    ]
    trials = workers.map("Reading", _tidy_table, episodes)
    tasks = source.tasks or _derived_tasks(source, trials)
    if tasks != source.tasks:
        repairs.append("derived the task table from the episodes' rows")
    tried = [(episode.index, trial) for episode, trial in zip(episodes, trials, strict=True)]
    needed_by = by_key((edit, index) for index, trial in tried for edit in trial.edits)
    repairs += [f"{edit} ({wording.name_episodes(indices)})" for edit, indices in needed_by.items()]
    final: list[Episode] = [
        edited(each, info, task_index=_task_index(each, source.dataset_of(each).tasks or tasks))
        for each in episodes
    ]
    scans = scanner.scan_all(final, workers)
    info = info.with_features(_true_features(info, scans, repairs))
    tables = {index: trial.summaries for index, trial in tried}
    statistics = StatedStatistics(cameras=usable_camera_statistics(source, tables))
    return Validation(replace(source, info=info, episodes=final, tasks=tasks), scans, statistics, repairs)


def _as_recorded(feature: Row) -> Row:
    """A camera that an export has decoded becomes a video again."""
    return feature | {"dtype": "video"} if feature.get("decoded_from") == "video" else feature


def _tidy_table(episode: EditedEpisode) -> TidyResult:
    try:
        stored = one_number_a_row(episode.unedited.columns().get("task_index", []))
        indices = [] if stored is None else [int(index) for index in np.unique(stored[np.isfinite(stored)])]
        editor = episode.edit_table()
        measured = to_columns(editor.table, without=[*episode.info.image_keys, *INDEX_COLUMNS])
        return TidyResult(indices, editor.done, summarise(measured))
    except DatasetError:
        return TidyResult()  # Its scan says what is wrong.


def _derived_tasks(source: Source, trials: Sequence[TidyResult]) -> dict[int, str]:
    """From the episodes that have one text and one index, and then from those that have no index."""
    tasks: dict[int, str] = {}
    for row, trial in zip(source.rows, trials, strict=True):
        if len(row.tasks) == len(trial.task_indices) == 1:
            [text], [index] = row.tasks, trial.task_indices
            if tasks.setdefault(index, text) != text:
                raise DatasetError(f"{source.tasks_file} is missing, and task_index {index} has two texts.")
    highest = max((index for trial in trials for index in trial.task_indices), default=-1)
    for row, trial in zip(source.rows, trials, strict=True):
        if row.tasks and not trial.task_indices and row.tasks[0] not in tasks.values():
            highest += 1
            tasks[highest] = row.tasks[0]
    return dict(sorted(tasks.items()))


def _task_index(episode: Episode, tasks: dict[int, str]) -> int | None:
    stated = episode.unedited.row.stated_tasks
    named = (index for text in stated for index, known in tasks.items() if known == text)
    return next(named, whole_number(episode.row.fields.get("task_index")))


def _true_features(info: Info, scans: Sequence[Scan], repairs: list[str]) -> dict[str, Row]:
    """Each feature as most episodes store it. The rules then find those that store it otherwise."""
    stored: dict[str, Counter[Form]] = {name: Counter() for name in info.features}
    for scan in scans:
        videos = {key: Form("video", (*v.size, 3)) for key, v in scan.videos.items()}
        for name, form in (scan.forms | videos).items():
            stored.setdefault(name, Counter())[form] += 1
    features = {}
    for name, counts in stored.items():
        declared = info.features.get(name, {})
        if not counts:
            if any(scan.findings for scan in scans):  # It may be in the files that could not be read.
                features[name] = declared
            else:
                repairs.append(f"undeclared {name}, which no episode has")
            continue
        [(form, _)] = counts.most_common(1)
        is_camera = name in info.cameras
        features[name] = _camera_feature(declared, form) if is_camera else _column_feature(declared, form)
        if features[name] != declared:
            repairs.append(f"declared {name} as {features[name]['dtype']} {features[name]['shape']}")
    return features


def _camera_feature(declared: Row, stored: Form) -> Row:
    shape, size = forms.declared_shape(declared), stored.shape or ()
    if not shape or not forms.picture_fits(shape, size):
        return declared | {"shape": list(size), "names": forms.CHANNELS_LAST}
    return declared


def _column_feature(declared: Row, stored: Form) -> Row:
    feature = declared or {"dtype": "float64", "shape": [1], "names": None}
    if feature["dtype"] == "language":
        return feature
    if stored.dtype not in UNCERTAIN_DTYPES:
        feature = feature | {"dtype": stored.dtype}
    feature = feature | {"shape": list(stored.shape) if stored.shape else declared.get("shape", [None])}
    return feature | {"names": None} if feature.get("names") and not names_fit(feature) else feature
