"""Makes a sound v2.1 dataset from any source that can be read. The source is only ever read."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from eva_pipeline import wording
from eva_pipeline.dataset import durable, layout, statistics
from eva_pipeline.dataset.documents import Row, write_json, write_rows
from eva_pipeline.dataset.episode import Episode
from eva_pipeline.dataset.info import Info
from eva_pipeline.dataset.lock import Lock
from eva_pipeline.dataset.raw import RawDataset, raw_root
from eva_pipeline.dataset.side_files import SideFiles
from eva_pipeline.dataset.timing import OFF_GRID
from eva_pipeline.dataset.validation import validate
from eva_pipeline.errors import DatasetError
from eva_pipeline.export.subset_statistics import subset_statistics
from eva_pipeline.formats.opening import format_of
from eva_pipeline.formats.reader import Reader
from eva_pipeline.formats.registry import load_format
from eva_pipeline.intake.declarations import is_shape, names_fit, picture_fits
from eva_pipeline.intake.episode_import import EpisodeImport, Imported, Survey
from eva_pipeline.intake.health import cameras_without_files, unlisted_files
from eva_pipeline.intake.repairs import video_keys
from eva_pipeline.quality.plan import PlannedEpisode, SubsetPlan
from eva_pipeline.quality.split import Subset
from eva_pipeline.workers import Workers

Result = TypeVar("Result")

OF_OTHER_FORMATS = ("dataset_format", "embedded_images", "data_files_size_in_mb", "video_files_size_in_mb")


@dataclass
class Import:
    path: Path
    episodes: int = 0
    frames: int = 0
    repairs: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def import_dataset(source: Path, target: Path, workers: Workers, *, retime: bool = False) -> Import:
    source, target = raw_root(source), target.absolute()
    if target.resolve().is_relative_to(source.resolve()):
        raise DatasetError(f"{target} is inside the source, which an import leaves alone.")
    name = format_of(Info.read(source))
    reader, result = load_format(name).reader(source), Import(target)
    positions = _in_order(reader)
    dropped = cameras_without_files(reader)
    result.repairs += [f"dropped the camera {camera}, which has no files" for camera in dropped]
    with _staging(target) as folder:
        work = EpisodeImport(source, name, uuid4().hex, folder, dropped)
        surveys = _all_well(reader, positions, workers.map("Reading", work.survey, positions))
        tasks = reader.tasks or _derived_tasks(reader, positions, surveys, result)
        is_off_grid = any(survey.is_off_grid for survey in surveys)
        starts = [0, *accumulate(survey.length for survey in surveys)]
        places = [(position, index, starts[index]) for index, position in enumerate(positions)]
        write = partial(work.write, tasks, retime and is_off_grid)
        imported = _all_well(reader, positions, workers.map("Importing", write, places))
        result.episodes, result.frames = len(positions), starts[-1]
        result.warnings += [OFF_GRID] * (is_off_grid and not retime)
        features = _features(reader, imported, dropped, result)
        cameras = [key for key, feature in features.items() if feature["dtype"] == "video"]
        rows = [
            _row(reader.episodes[position], index, surveys[index].length, imported[index], cameras)
            for position, index, _ in places
        ]
        _write_metadata(reader, folder, rows, tasks, features, result)
        _copy_side_files(reader, folder, positions, result)
        _add_statistics(folder, workers)
        result.repairs.append("computed the statistics")
    return result


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """A folder that becomes the target if the block succeeds, and is removed otherwise."""
    folder = target.with_name(f".{target.name}.importing")
    with Lock(folder.with_name(f"{folder.name}.lock")).held():
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise DatasetError(f"{target} exists already. An import only ever makes a new dataset.")
        shutil.rmtree(folder, ignore_errors=True)
        try:
            yield folder
            durable.sync_folders(folder)
            folder.rename(target)
            durable.sync(target.parent)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _in_order(reader: Reader) -> list[int]:
    indices = [row["episode_index"] for row in reader.episodes]
    if not indices or len(set(indices)) < len(indices):
        cause = "lists an episode twice" if indices else "has no episodes"
        raise DatasetError(f"{reader.root} {cause}. Run eva-pipeline check on it.")
    return sorted(range(len(indices)), key=indices.__getitem__)


def _derived_tasks(
    reader: Reader, positions: list[int], surveys: list[Survey], result: Import
) -> dict[int, str]:
    """For a source with no task table, from the episodes that have one text and one index."""
    tasks: dict[int, str] = {}
    texts = [Episode(0, reader.episodes[position]).tasks for position in positions]
    for own, survey in zip(texts, surveys, strict=True):
        if (
            len(own) == len(survey.task_indices) == 1
            and tasks.setdefault(survey.task_indices[0], own[0]) != own[0]
        ):
            raise DatasetError(
                f"{layout.TASKS} is missing, and task_index {survey.task_indices[0]} has two texts."
            )
    for own, survey in zip(texts, surveys, strict=True):
        if own and not survey.task_indices and own[0] not in tasks.values():
            tasks[max([-1, *tasks, *(i for each in surveys for i in each.task_indices)]) + 1] = own[0]
    result.repairs.append("derived the task table from the episodes' rows")
    return dict(sorted(tasks.items()))


def _all_well(reader: Reader, positions: list[int], results: Sequence[Result | DatasetError]) -> list[Result]:
    faults = [
        f"episode {reader.episodes[position]['episode_index']}: {str(result).removeprefix(f'{reader.root}/')}"
        for position, result in zip(positions, results, strict=True)
        if isinstance(result, DatasetError)
    ]
    if faults:
        raise DatasetError(
            f"{reader.root} cannot be imported:\n{wording.listing(faults)}\nNothing was written."
        )
    return [result for result in results if not isinstance(result, DatasetError)]


def _features(reader: Reader, imported: list[Imported], dropped: list[str], result: Import) -> Row:
    """What is stored, declared truly. Each repair is listed with the episodes that needed it."""
    needed: dict[str, list[int]] = defaultdict(list)
    for index, episode in enumerate(imported):
        for repair in episode.repairs:
            needed[repair].append(index)
    result.repairs += [f"{repair} ({wording.name_episodes(indices)})" for repair, indices in needed.items()]
    features: Row = {}
    for name in dict.fromkeys(
        [*reader.info.features, *(name for episode in imported for name in episode.forms)]
    ):
        declared = {
            key: value for key, value in reader.info.features.get(name, {}).items() if key != "decoded_from"
        }
        forms = [episode.forms[name] for episode in imported if name in episode.forms]
        if not forms:
            result.repairs += [f"undeclared {name}, which no episode has"] * (name not in dropped)
            continue
        if any(form != forms[0] for form in forms):
            result.warnings.append(f"{name} is not stored alike in all episodes")
        if all(name in episode.encoded for episode in imported if name in episode.forms):
            declared |= next(episode.encoded[name] for episode in imported if name in episode.encoded)
        features[name] = _declared(declared, *forms[0])
        if features[name] != declared:
            result.repairs.append(f"declared {name} as {features[name]['dtype']} {features[name]['shape']}")
    return features


def _declared(declared: Row, dtype: str, shape: list[int] | None) -> Row:
    if (
        dtype in ("image", "video")
        and shape
        and is_shape(declared.get("shape"))
        and picture_fits(declared, tuple(shape))
    ):
        # LeRobot reads the axes' names to tell where the channels are.
        axes = (
            ["height", "width", "channels"]
            if declared["shape"][:2] == shape[:2]
            else ["channels", "height", "width"]
        )
        return declared | {"names": declared.get("names") or axes}
    feature = (
        {"names": None}
        | declared
        | {"dtype": dtype or declared.get("dtype", "float64"), "shape": shape or declared.get("shape", [1])}
    )
    if "names" not in declared and declared:
        del feature["names"]
    return feature | {"names": None} if feature.get("names") and not names_fit(feature) else feature


def _row(source: Row, index: int, length: int, imported: Imported, cameras: list[str]) -> Row:
    row = {name: value for name, value in source.items() if name != "source_episode_index"}
    row |= {"episode_index": index, "length": length, "tasks": Episode(index, source).tasks or imported.tasks}
    # An export gives `source_episode_index` a new value, so the one from before goes under another name.
    if (original := source.get("source_episode_index", source["episode_index"])) != index:
        row.setdefault("original_episode_index", original)
    own = [camera for camera in cameras if camera in imported.forms]
    return row | {"video_keys": own} if own != cameras or "video_keys" in row else row


def _write_metadata(
    reader: Reader, folder: Path, rows: list[Row], tasks: dict[int, str], features: Row, result: Import
) -> None:
    cameras = [key for key in video_keys(reader) if key in features]
    videos = sum(len(Episode(0, row).video_keys(cameras)) for row in rows)
    totals = reader.info.totals(episodes=len(rows), frames=result.frames, tasks=len(tasks), videos=videos)
    stated = reader.info.fields
    if [row["episode_index"] for row in reader.episodes] == list(range(len(rows))):
        totals |= reader.info.own_splits
    if wrong := [name for name, value in totals.items() if name in stated and stated[name] != value]:
        result.repairs.append(f"corrected {', '.join(wrong)}")
    paths = {"data_path": layout.V2_DATA_PATH, "video_path": layout.V2_VIDEO_PATH if cameras else None}
    info = {name: value for name, value in stated.items() if name not in OF_OTHER_FORMATS} | totals | paths
    write_json(
        folder / layout.INFO,
        info | {"codebase_version": "v2.1", "chunks_size": reader.info.chunks_size, "features": features},
    )
    write_rows(folder / layout.EPISODES, rows)
    write_rows(folder / layout.TASKS, ({"task_index": index, "task": text} for index, text in tasks.items()))


def _copy_side_files(reader: Reader, folder: Path, positions: list[int], result: Import) -> None:
    side_files = SideFiles.read(reader.root)
    new_index = {
        reader.episodes[position]["episode_index"]: index for index, position in enumerate(positions)
    }
    for file in side_files.whole:
        shutil.copyfile(reader.root / file, folder / file)
        durable.sync(folder / file)
    for file, lines in side_files.per_episode.items():
        known = (line for line in lines if line.whole_number("episode_index") in new_index)
        write_rows(
            folder / file,
            (line.row | {"episode_index": new_index[line.row["episode_index"]]} for line in known),
        )
    if unlisted := unlisted_files(reader):
        result.warnings.append(f"not imported, belonging to no episode:\n{wording.listing(unlisted)}")
    if side_files.left_out:
        result.warnings.append(f"not imported, being no part of the format: {', '.join(side_files.left_out)}")


def _add_statistics(folder: Path, workers: Workers) -> None:
    """The new dataset must pass an export's validation, and gets the statistics that an export would."""
    dataset = RawDataset.read(folder)
    validation = validate(dataset, workers)
    if faults := validation.metadata_faults + validation.file_faults:
        raise DatasetError(
            f"The source cannot be imported:\n{wording.listing(map(str, faults))}\nNothing was written."
        )
    starts = accumulate((scan.length for scan in validation.scans), initial=0)
    episodes = [
        PlannedEpisode(scan, dataset.info, scan.raw.index, start, {}, {})
        for scan, start in zip(validation.scans, starts, strict=False)
    ]
    each, pooled = subset_statistics(SubsetPlan(Subset.ACCEPTED, dataset.info, episodes, []), workers)
    write_rows(folder / layout.EPISODE_STATS, statistics.episode_rows(each))
    write_json(folder / layout.STATS, statistics.to_json(pooled))
