"""`report`: one self-contained page on a dataset as it stands, for whoever decides what to record next."""

from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import numpy as np

from eva_pipeline.base import wording
from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.durable import replace_file
from eva_pipeline.base.errors import DatasetError, ExportError
from eva_pipeline.base.grouping import by_key
from eva_pipeline.base.workers import Workers
from eva_pipeline.curation import overview
from eva_pipeline.curation.inspection.dataset_facts import dataset_facts
from eva_pipeline.curation.inspection.rig import RigChange, Series
from eva_pipeline.curation.inspection.run import inspect_dataset, rig_timeline
from eva_pipeline.curation.next_export import split_rule
from eva_pipeline.export.qa_report import template
from eva_pipeline.media.pictures import overview_camera, to_jpeg
from eva_pipeline.model import layout
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.source import Source
from eva_pipeline.settings import Settings

TITLE = b": overview</title>"
PICTURE_SIDE = 320
# With more, the page is too large for a browser.
MAX_POINTS, MAX_CHANGES, MAX_PLOTS, MAX_TASKS = 1000, 50, 4, 12


def write_overview(source: Source, by: str, settings: Settings, workers: Workers) -> Row:
    """Returns its figures. It inspects what has not been inspected, and flags nothing."""
    group_of, rule = overview.grouping(source, by), split_rule(source.root, settings.export_options)
    path = layout.export_root(source.root) / "reports" / "overview.html"
    _require_ours(path)
    inspected = inspect_dataset(source, settings.inspection, workers)
    takes, timeline = list(zip(source.episodes, inspected, strict=True)), rig_timeline(source, inspected)
    changes = timeline.changes()
    figures: Row = {
        "path": path,
        "by": by,
        "groups": overview.groups(takes, group_of, rule),
        "dataset": list(dataset_facts(inspected, source.info.fps)),
        "rig_changes": [change.to_json() for change in changes],
        "rig_not_checked": timeline.not_checked,
        "coverage": overview.coverage(takes, settings.inspection, rule),
    }
    shown = [_shown(change, source, timeline.series) for change in changes[-MAX_CHANGES:]]
    page = template("overview.html").render(
        figures, name=source.name, changes=shown, maps=_maps(figures["coverage"]), wording=wording
    )
    try:
        replace_file(path, page.encode())
    except OSError as error:
        raise ExportError(f"{path} cannot be written: {error.strerror}.") from error
    return figures


def _require_ours(path: Path) -> None:
    if path.is_symlink() or (path.exists() and (path.is_dir() or TITLE not in path.read_bytes())):
        raise ExportError(f"{path} is no report of ours, and was left alone. Move it away.")


def _shown(change: RigChange, source: Source, series: list[Series]) -> Row:
    place = [episode.index for episode in source.episodes].index(change.episode_index)
    sides = source.episodes[place - 1 : place + 1]
    named = [
        name for each in change.changes for name in each.subject.split(" and ") if name in source.info.cameras
    ]
    cameras = dict.fromkeys(named or filter(None, [overview_camera(source.info.cameras)]))
    subjects = {(each.kind, each.subject) for each in change.changes}
    plotted = [
        own for own in series if (own.kind, own.subject) in subjects and change.episode_index in own.episodes
    ]
    return {
        "label": sides[-1].label,
        "details": [each.detail for each in change.changes],
        "pictures": [
            (camera, each.label, _first_frame(each, camera)) for camera in cameras for each in sides
        ],
        "plots": [_plot(own, change.episode_index) for own in plotted[:MAX_PLOTS]],
    }


def _first_frame(episode: Episode, camera: str) -> str:
    with suppress(DatasetError, KeyError):  # Inspection has said what is wrong with it.
        return b64encode(to_jpeg(episode.cameras()[camera].frame(0), PICTURE_SIDE)).decode()
    return ""


def _plot(series: Series, index: int) -> Row:
    at = series.episodes.index(index)
    near = slice(max(0, at - MAX_POINTS // 10), at + MAX_POINTS // 10)
    values, episodes = series.values[near], series.episodes[near]
    points = _scaled(np.c_[np.arange(len(values)), values])
    return {
        "title": series.what.rstrip(","),
        "points": points.tolist(),
        "at": points[at - near.start - 1 : at - near.start + 1, 0].mean(),
        "episodes": (episodes[0], episodes[-1]),
        "range": [f"{each:.3g}" for each in (values.min(), values.max())],
    }


def _maps(coverage: Row | None) -> list[Row]:
    """For each of the largest tasks, its starts and grasps on one scale."""
    by_task = by_key((each["task"], each) for each in coverage["episodes"]) if coverage else {}
    maps = []
    for task, own in sorted(by_task.items(), key=lambda item: -len(item[1]))[:MAX_TASKS]:
        marks = [
            (kind, each)
            for each in own[:: 1 + len(own) // MAX_POINTS]
            for kind in ("start", "grasp")
            if each[kind]
        ]
        values = np.array([each[kind] for kind, each in marks])
        ranges = [
            f"{low:.3g} to {high:.3g}"
            for low, high in zip(values.min(axis=0), values.max(axis=0), strict=True)
        ]
        maps.append(
            {"task": task, "ranges": ranges, "marks": zip(marks, _scaled(values).tolist(), strict=True)}
        )
    return maps


def _scaled(points: Array) -> Array:
    """To from 0 to 1 on each axis."""
    return np.asarray(((points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12)).round(4))
