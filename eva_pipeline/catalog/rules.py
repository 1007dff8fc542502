"""The one set of rules that judges a dataset. `check`, `export`, `import` and Dagster show its findings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from eva_pipeline.base.fingerprint import file_sha256
from eva_pipeline.base.grouping import by_key
from eva_pipeline.catalog import non_finite
from eva_pipeline.media.timing import TOLERANCE_SEC
from eva_pipeline.model import forms, layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.decisions import RANGE_TASKS, TASK, VALID_WORDS
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.forms import Form
from eva_pipeline.model.info import NUMBERING, Info
from eva_pipeline.model.manifest import listed_files
from eva_pipeline.model.roles import channel_names, names_fit
from eva_pipeline.model.row import EpisodeRow, normal_word
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.side_files import holds_saved_tables, unlisted_findings
from eva_pipeline.model.source import Source


def judge(source: Source, scans: Sequence[Scan]) -> list[Finding]:
    absent = cameras_without_files(source)
    their_files = {
        track.file for each in source.episodes for key, track in each.videos.items() if key in absent
    }
    findings = [
        *_declarations(source),
        *source.findings(),
        *_rows(source),
        *(Finding(Code.CAMERA_WITHOUT_FILES, layout.INFO, f"{camera} has no videos") for camera in absent),
        *(finding for scan in scans for finding in scan.findings if finding.place not in their_files),
        *_tables(source, scans),
        *_tasks(source, scans),
        *_picture_sizes(source, scans),
        *_times(scans),
        *_seeking(scans),
        *(non_finite.unmeasured_finding(source, *each) for each in non_finite.unmeasured(scans).items()),
        *non_finite.episode_findings(scans),
        *_totals(source, scans, absent),
        *(_files(source) if source.has_metadata else ()),
    ]
    return list(dict.fromkeys(findings))


def cameras_without_files(source: Source) -> list[str]:
    """The cameras that episodes claim to have, and of which not one video exists."""
    claimed = {key for row in source.rows for key in row.video_keys(source.info.video_keys)}
    for episode in source.episodes:
        if claimed:
            claimed -= {key for key, track in episode.videos.items() if track.video.path.exists()}
    return [key for key in source.info.video_keys if key in claimed and _is_in_own_files(source, key)]


def _is_in_own_files(source: Source, camera: str) -> bool:
    return "decoded_from" not in source.info.features[camera]


def _declarations(source: Source) -> Iterator[Finding]:
    for name, feature in source.info.features.items():
        shape, names = feature.get("shape"), channel_names(feature)
        if forms.declared_dtype(feature) is None:
            yield Finding(Code.UNKNOWN_DTYPE, layout.INFO, f"{name} has the dtype {feature['dtype']!r}")
        if forms.declared_shape(feature) is None:
            yield Finding(Code.INVALID_SHAPE, layout.INFO, f"{name} has the shape {shape!r}")
        elif names is not None and not names_fit(feature):
            yield Finding(
                Code.NAMES_MISMATCH, layout.INFO, f"{name} has {len(names)} names for the shape {shape}"
            )
    for camera in source.info.cameras:
        if forms.axis_names(source.info.features[camera]):
            yield Finding(
                Code.NO_CAMERA_NAMES, layout.INFO, f"the names of {camera} do not say where its channels are"
            )
    splits = source.info.fields.get("splits")
    if not isinstance(splits, dict) or "train" not in splits:
        yield Finding(Code.NO_TRAIN_SPLIT, layout.INFO, "splits has no train")


def duplicate_findings(source: Source) -> Iterator[Finding]:
    for index, count in Counter(row.index for row in source.rows).items():
        if count > 1:
            yield Finding(
                Code.DUPLICATE_EPISODE, source.list_file, "the episode_index occurs more than once", (index,)
            )


def _rows(source: Source) -> Iterator[Finding]:
    if not all(_is_plainly_valid(row, source.info) for row in source.rows):
        from eva_pipeline.model.schemas import row_findings

        yield from row_findings(source)
    yield from duplicate_findings(source)
    for row in source.rows:
        for suspected_typo in filter(None, map(row.suspected_typo, ("qc_verdict", "quality"))):
            file = layout.REVIEWS if row.review else source.list_file
            yield Finding(Code.INVALID_METADATA, file, suspected_typo, (row.index,))
    advice = "Restore it. Otherwise import --repair, or export --repair, rebuilds it from the tables."
    if source.has_lost_list and not (source.root / source.list_file).is_file():
        yield Finding(Code.MISSING_FILE, source.list_file, "the file is missing", advice=advice)
    elif source.has_lost_list or (not source.episodes and holds_saved_tables(source.root)):
        detail = "it lists no episode, but data/ holds tables"
        yield Finding(
            Code.EMPTY_FILE, source.list_file, detail, advice=advice if source.has_lost_list else ""
        )


def _is_plainly_valid(row: EpisodeRow, info: Info) -> bool:
    """Loading pandera takes a sixth of a small export's time, so it is asked only about what is unusual."""
    listed = row.fields.get("video_keys") or []
    has_valid_words = all(normal_word(row.fields.get(name)) in words for name, words in VALID_WORDS.items())
    return has_valid_words and isinstance(listed, list) and all(key in info.cameras for key in listed)


def _is_as_declared(stored: dict[str, Form], info: Info) -> bool:
    declared = {
        name: (forms.declared_dtype(feature), forms.declared_shape(feature))
        for name, feature in info.features.items()
        if name not in info.video_keys
    }
    return stored == declared and stored.keys() >= set(NUMBERING)


def _tables(source: Source, scans: Sequence[Scan]) -> Iterator[Finding]:
    """A call of pandera costs milliseconds, so tables that are stored alike are validated as one."""
    alike: dict[tuple[tuple[str, Form], ...], list[Scan]] = defaultdict(list)
    for scan in scans:
        if scan.forms:
            alike[tuple(scan.forms.items())].append(scan)
            if scan.episode.row.length != scan.stored_length:
                detail = "the length in the row is not the table's, which exports use"
                yield scan.finding(Code.LENGTH_MISMATCH, detail)
    for stored, own in alike.items():
        if _is_as_declared(dict(stored), source.info):
            continue
        from eva_pipeline.model.schemas import table_faults

        for code, detail in table_faults(source.info, dict(stored)):
            yield from (scan.finding(code, detail) for scan in own)


def _tasks(source: Source, scans: Sequence[Scan]) -> Iterator[Finding]:
    if not source.tasks and any(scan.task_indices for scan in scans):
        is_there = (source.root / source.tasks_file).exists()
        detail = "there is no task in it" if is_there else "the file is missing"
        yield Finding(Code.EMPTY_FILE if is_there else Code.MISSING_FILE, source.tasks_file, detail)
        return
    for scan in scans:
        tasks, row = source.dataset_of(scan.episode).tasks, scan.episode.unedited.row
        if unknown := [index for index in scan.task_indices if index not in tasks]:
            detail = f"the table uses task_index {unknown[0]}, which {source.tasks_file} lacks"
            yield scan.finding(Code.UNKNOWN_TASK, detail)
        elif (stated := row.stated_tasks) and not row.edit.keys() & {TASK, RANGE_TASKS}:
            for text in (tasks[index] for index in scan.task_indices if tasks[index] not in stated):
                detail = f"the row says {stated[0]!r}, but the frames' task is {text!r}"
                yield scan.finding(Code.TASK_MISMATCH, detail, source.list_file)


def _picture_sizes(source: Source, scans: Sequence[Scan]) -> Iterator[Finding]:
    shapes = {key: forms.declared_shape(source.info.features[key]) for key in source.info.video_keys}
    for scan in scans:
        for camera, video in scan.videos.items():
            shape, size = shapes.get(camera), video.size
            if shape and not forms.picture_fits(shape, size):
                detail = f"{camera} is declared {list(shape)} but its pictures are {size[0]} x {size[1]}"
                yield scan.finding(Code.WIDTH_MISMATCH, detail, scan.episode.videos[camera].file)


def _times(scans: Sequence[Scan]) -> Iterator[Finding]:
    """One finding for the tables and one for each camera, with the worst case."""
    errors: dict[str, list[tuple[float, str, int]]] = defaultdict(list)
    for scan in scans:
        episode = scan.episode
        errors["timestamp is"].append((scan.grid_error_sec, episode.file, episode.index))
        for camera in scan.videos:
            error = scan.video_grid_error_sec(camera)
            errors[f"the frames of {camera} are"].append((error, episode.videos[camera].file, episode.index))
    for subject, found in errors.items():
        if off := [each for each in found if each[0] > TOLERANCE_SEC]:
            worst_sec, file, _ = max(off)
            detail = f"{subject} up to {worst_sec:.3g} s off the fps grid"
            yield Finding(Code.OFF_GRID, file, detail, tuple(index for _, _, index in off))


def _seeking(scans: Sequence[Scan]) -> Iterator[Finding]:
    for scan in scans:
        for camera, video in scan.videos.items():
            if video.is_open_gop:
                file = scan.episode.videos[camera].file
                yield scan.finding(Code.NOT_SEEKABLE, f"{camera} has open groups of pictures", file)


def _totals(source: Source, scans: Sequence[Scan], absent: list[str]) -> Iterator[Finding]:
    real = source.info.totals(
        episodes=len(scans),
        frames=sum(scan.stored_length or scan.episode.row.length or 0 for scan in scans),
        tasks=len(source.tasks),
        videos=sum(key not in absent for episode in source.episodes for key in episode.videos),
    )
    stated = {"total_videos": real["total_videos"]} | source.info.fields
    for name in source.stated_totals:
        if stated.get(name) != real[name]:
            detail = f"{name} is {stated.get(name)}, but the files give {real[name]}"
            yield Finding(Code.TOTALS_MISMATCH, layout.INFO, detail)


def _files(source: Source) -> Iterator[Finding]:
    users = by_key((file, episode.index) for episode in source.episodes for file in episode.files)
    yield from () if source.unread else unlisted_findings(source.root, users)
    # A delivered copy may have been reviewed since.
    has_log = any((source.root / file).exists() for file in (layout.DECISIONS, layout.OLD_HISTORY))
    reviewed = (layout.EPISODES, layout.REVIEWS) if has_log else ()
    for file, sha256 in listed_files(source.root).items():
        path = source.root / file
        detail = f"it is not as {layout.MANIFEST} lists it"
        changed = Finding(Code.CHECKSUM_MISMATCH, file, detail, tuple(users.get(file, ())))
        if not path.is_file():
            if not file.startswith(("data/", "videos/")):
                yield replace(changed, detail=f"it is missing, though {layout.MANIFEST} lists it")
        elif file not in reviewed and file_sha256(path) != sha256:
            yield changed
