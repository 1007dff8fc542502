"""Mapped recordings as a source, which the rules judge and an import builds from like any other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from eva_pipeline.base import wording
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.workers import Workers
from eva_pipeline.formats.foreign.mapping import Mapping
from eva_pipeline.formats.foreign.recording import BrokenEpisode, Reading, Recording
from eva_pipeline.formats.foreign.survey import cause_of
from eva_pipeline.formats.registry import layout_of, load_layout
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.info import Info
from eva_pipeline.model.options import Limits
from eva_pipeline.model.roles import action_column
from eva_pipeline.model.row import CONTENT_SHA256, TRAIN, EpisodeRow
from eva_pipeline.model.side_files import CREDITS, SideFiles
from eva_pipeline.model.source import Source
from eva_pipeline.model.source_map import COUNTED, IMPORT_MAP


@dataclass(frozen=True)
class ForeignSource(Source):
    has_metadata = False
    stated_totals = ()

    name: str = ""


def foreign_source(
    mapping: Mapping,
    recordings: Sequence[Recording],
    workers: Workers,
    scratch: Path,
    limits: Limits,
    *,
    like: Info | None = None,
) -> Source:
    """`like` is the dataset that the episodes are to join."""
    survey, given, columns = mapping.survey, mapping.map, mapping.ordered_like(like)
    info = _info(mapping.features(columns), given.fps or 1, has_times=any(r.seconds for r in survey.sound))
    streams = {name: list(dict.fromkeys(part.stream for part in parts)) for name, parts in columns.items()}
    info = Info(info.fields | {IMPORT_MAP: streams | {name: [own] for name, own in mapping.cameras.items()}})
    reading = Reading(
        survey.root, info, columns, mapping.cameras, survey.streams, given.color_order, limits, scratch
    )
    texts = [given.task or recording.task or "" for recording in recordings]
    tasks = {text: index for index, text in enumerate(dict.fromkeys(filter(None, texts)))}
    at_rate = recordings if mapping.has_given_fps else [_at_rate(each, info.fps) for each in recordings]
    wanted = [
        (recording, _row(recording, index, text), tasks.get(text, 0))
        for index, (recording, text) in enumerate(zip(at_rate, texts, strict=True))
    ]
    with workers.sharing(scratch):
        episodes = workers.map("Opening", partial(_episode, survey.layout, reading), wanted)
    return ForeignSource(
        survey.root,
        info,
        episodes,
        {index: text for text, index in tasks.items()},
        _credits(survey.path),
        list(_findings(mapping, info, recordings, episodes)),
        name=survey.path.name,
    )


def _info(features: dict[str, Row], fps: float, *, has_times: bool) -> Info:
    types = {"timestamp": "float32"} | ({"capture_time": "float64"} if has_times else {})
    for name, dtype in (types | dict.fromkeys(COUNTED, "int64")).items():
        features.setdefault(name, {"dtype": dtype, "shape": [1], "names": None})
    return Info(
        {
            "codebase_version": "v2.1",
            "robot_type": None,
            "fps": int(fps) if fps == int(fps) else fps,
            "splits": {TRAIN: "0:0"},
            "chunks_size": layout.DEFAULT_CHUNKS_SIZE,
            "features": features,
        }
    )


def _at_rate(recording: Recording, fps: float) -> Recording:
    if recording.fault or recording.fps in (None, fps):
        return recording
    return replace(recording, fault=f"it states {recording.fps:g} fps, and most others {fps:g}")


def _row(recording: Recording, index: int, task: str) -> EpisodeRow:
    origin = {
        "original_file": recording.files[0],
        "original_group": recording.group,
        CONTENT_SHA256: recording.sha256,
    }
    fields = {"episode_index": index, "tasks": [task] if task else []} | recording.fields
    return EpisodeRow(
        index, fields | {name: value for name, value in origin.items() if value}, split=recording.split
    )


def _episode(name: str, reading: Reading, wanted: tuple[Recording, EpisodeRow, int]) -> Episode:
    recording, row, task_index = wanted
    try:
        if recording.fault:
            raise DatasetError(recording.fault)
        return load_layout(name).episode(reading, recording, row, task_index)
    except DatasetError as error:
        fault = ": ".join(filter(None, [recording.group, cause_of(error)]))
        return BrokenEpisode(reading.root, reading.info, row, recording.files, task_index, fault)


def _credits(path: Path) -> SideFiles:
    files = (each.name for each in sorted(path.iterdir()) if each.is_file()) if path.is_dir() else ()
    own = (name for name in files if name.upper().startswith(CREDITS) and name.isprintable())
    return SideFiles({name: name for name in own if not layout_of(name)})


def _findings(
    mapping: Mapping, info: Info, recordings: Sequence[Recording], episodes: Sequence[Episode]
) -> Iterator[Finding]:
    place = mapping.survey.path.name
    for what in mapping.left_out():
        yield Finding(Code.LEFT_OUT, place, f"left out {what}")
    if not mapping.is_guessed and action_column(info) is None:
        detail = "the map names no action, so the dataset has none to train on"
        yield Finding(Code.READ_WITH_CAVEAT, place, detail)
    for recording, episode in zip(recordings, episodes, strict=True):
        if isinstance(episode, BrokenEpisode):
            continue
        remarks = list(recording.remarks)
        if recording.fps not in (None, info.fps):
            remarks.append(f"the file states {recording.fps:g} fps, and is read at {info.fps:g}")
        if topics := episode.row.fields.get("timed_by_bag"):
            remarks.append(
                f"header.stamp is missing or of another clock, so the bag's time is used: {', '.join(topics)}"
            )
        yield from (Finding(Code.READ_WITH_CAVEAT, episode.file, each, (episode.index,)) for each in remarks)
        if episode.row.is_failure:
            detail = "it is marked as a failure, and so is rejected unless someone passes it"
            yield Finding(Code.FLAGGED_RED, episode.file, detail, (episode.index,))
        if issues := episode.row.issues:
            causes = "; ".join(str(issue.get("detail")) for issue in issues[: wording.MAX_NAMED])
            detail = f"{episode.file} is flagged red: {causes}"
            yield Finding(Code.FLAGGED_RED, episode.file, detail, (episode.index,))
