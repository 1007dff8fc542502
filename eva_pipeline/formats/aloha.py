"""ALOHA, as ACT reads it: `episode_0.hdf5` and so on, with `/action` and `/observations`."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO
from urllib.parse import quote

import h5py
import numpy as np

from eva_pipeline.base.arrays import Array
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import DatasetError
from eva_pipeline.base.tables import Column, same_column, to_columns
from eva_pipeline.formats import embedded, hdf5_files
from eva_pipeline.formats.hdf5_files import COLOR_ORDER, DatasetTrack, open_hdf5
from eva_pipeline.media.pictures import JPEG_PSNR_DB, to_close_jpeg
from eva_pipeline.model import roles
from eva_pipeline.model.depth import is_depth
from eva_pipeline.model.format import STORED_AS, EpisodeStatistics, Fidelity, Job
from eva_pipeline.model.info import Info
from eva_pipeline.model.options import Compression, ExportOptions
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode
from eva_pipeline.model.track import Track

DATA_PATH = "episode_{episode_index}.hdf5"
# Mobile ALOHA's loader takes every *.hdf5 under its folder, at any depth.
HELD_OUT_PATH = "episode_{episode_index}.h5"
QPOS, QVEL, EFFORT = "/observations/qpos", "/observations/qvel", "/observations/effort"
ACTION, BASE_ACTION = "/action", "/base_action"
IMAGES, DEPTH_MAPS = "/observations/images", "/observations/images_depth"
JPEG_LENGTHS = "/compress_len"
EXTRA = "/extra"
JPEG_SHRINKING = 10

Places = dict[str, str]


def fidelity(info: Info, options: ExportOptions) -> Fidelity:
    places = _places(info, options)
    least_db = JPEG_PSNR_DB if options.compression.is_jpeg else None
    return Fidelity(
        places=places, least_psnr_db=least_db, remarks=partial(_remarks, places, options.compression)
    )


def jobs(plan: PlannedDataset, options: ExportOptions) -> list[Job]:
    places = _places(plan.info, options)
    shrinking = JPEG_SHRINKING if options.compression.is_jpeg else 1
    return embedded.episode_jobs(
        _data_path(plan),
        partial(_write_episode, places),
        plan,
        options.compression,
        decisive=[places],
        frame_bytes=lambda *camera: embedded.stored_frame_bytes(*camera) // shrinking,
    )


def finalize(root: Path, plan: PlannedDataset, summaries: EpisodeStatistics, info: Row) -> Row:
    return embedded.finalize("aloha", root, plan, summaries, info, data_path=_data_path(plan))


def _data_path(plan: PlannedDataset) -> str:
    return HELD_OUT_PATH if plan.is_held_out else DATA_PATH


def _places(info: Info, options: ExportOptions) -> Places:
    state, action = roles.state_and_action(info, options.state, options.action)
    optional = {
        roles.companion(info, state, roles.VELOCITY): QVEL,
        roles.companion(info, state, roles.EFFORT): EFFORT,
        "base_action" if info.features.get("base_action", {}).get("shape") == [2] else None: BASE_ACTION,
    }
    places = {name: place for name, place in optional.items() if name} | {state: QPOS, action: ACTION}
    for camera, name in roles.short_names(info.cameras).items():
        places[camera] = f"{DEPTH_MAPS if is_depth(camera, info.features[camera]) else IMAGES}/{name}"
    return places


def _remarks(places: Places, compression: Compression, plan: PlannedDataset) -> Iterator[str]:
    if compression is Compression.JPEG:
        yield "the JPEGs are for Mobile ALOHA's loader. For openpi's converter, give --compression jpeg_rgb"
    if QVEL not in places.values():
        yield f"the source has no velocities, so {QVEL} is derived from {QPOS}"
    if len(lengths := {episode.length for episode in plan.episodes}) > 1:
        yield (
            f"the episodes have from {min(lengths):,} to {max(lengths):,} frames. ACT's first loader "
            "needs equal lengths, and its successors do not. Nothing was padded"
        )


def _write_episode(
    places: Places, episode: PlannedEpisode, compression: Compression, earlier: Path | None, target: Path
) -> None:
    columns = to_columns(episode.table(), without=episode.image_keys)
    with hdf5_files.create_hdf5(target) as file, ExitStack() as stack:
        file.attrs["sim"] = episode.row.get("sim") is True
        file.attrs["compress"] = compression.is_jpeg
        if compression.is_jpeg:
            file.attrs[COLOR_ORDER] = "bgr" if compression is Compression.JPEG else "rgb"
        file.attrs["metadata"] = json.dumps(embedded.metadata(episode))
        for position, (name, column) in enumerate(columns.items()):
            dataset = _write_column(file, places.get(name), name, column)
            dataset.attrs.update(feature=name, position=position)
            if names := roles.channel_names(episode.info.features.get(name, {})):
                dataset.attrs["names"] = json.dumps(names)
        if QVEL not in file:
            file[QVEL] = _velocities(file[QPOS][()], episode.info.fps)
            file[QVEL].attrs["derived"] = True
        file.require_group(IMAGES)
        if earlier is None:
            spool = stack.enter_context(TemporaryFile(dir=target.parent))
            _write_cameras(file, places, episode, compression, spool)
        else:
            _carry_cameras(file, places, episode, stack.enter_context(open_hdf5(earlier)))
        for camera in episode.cameras:
            file[places[camera]].attrs["feature"] = camera


def _write_column(file: h5py.File, place: str | None, name: str, column: Column) -> h5py.Dataset:
    if place is None:
        kind, stored = hdf5_files.encode_value(column)
        dataset = file.create_dataset(f"{EXTRA}/{quote(name, safe='')}", data=stored)
    elif isinstance(column, np.ndarray) and column.dtype.kind == "f" and column.ndim <= 2:
        kind = "array" if column.ndim == 2 else "scalars"
        dataset = file.create_dataset(place, data=column.reshape(len(column), -1))
    else:
        raise DatasetError(f"{name} is not a vector of floats in every row, which {place} must be")
    dataset.attrs["kind"] = kind
    return dataset


def _velocities(positions: Array, fps: float) -> Array:
    """Central differences, in the positions' unit a second."""
    if len(positions) < 2:
        return np.zeros_like(positions)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.gradient(positions.astype(np.float64), axis=0) * fps, positions.dtype)


def _write_cameras(
    file: h5py.File, places: Places, episode: PlannedEpisode, compression: Compression, spool: BinaryIO
) -> None:
    """JPEGs wait in the spool until the longest is known."""
    own, deflate = [places[camera] for camera in episode.cameras], compression is not Compression.NONE
    streams = [_stored(episode.frames(camera), compression) for camera in episode.cameras]
    spooled: dict[str, list[tuple[int, int]]] = {}
    datasets: dict[str, h5py.Dataset] = {}
    for index, frames in enumerate(embedded.zip_in_threads(episode, streams)):
        for place, (frame, stored) in zip(own, frames, strict=True):
            if frame is None:
                spooled.setdefault(place, []).append((spool.tell(), spool.write(stored)))
                continue
            if place not in datasets:
                shape = (episode.length, *frame.shape)
                datasets[place] = _new_camera(file, place, shape, frame.dtype, deflate)
            datasets[place].id.write_direct_chunk((index, 0, 0, 0), stored)
    # Readers take the rows of the lengths to be in the order of the cameras' names.
    lengths = np.array([[size for _, size in spooled[place]] for place in sorted(spooled)], np.int64)
    for place, parts in spooled.items():
        longest = int(lengths.max())
        dataset = _new_camera(file, place, (episode.length, longest), np.dtype(np.uint8), deflate)
        for index, (offset, size) in enumerate(parts):
            spool.seek(offset)
            padded = np.frombuffer(spool.read(size).ljust(longest, b"\0"), np.uint8)
            dataset.id.write_direct_chunk((index, 0), hdf5_files.to_chunk(padded, deflate))
    if spooled:
        file[JPEG_LENGTHS] = lengths


def _stored(
    frames: Iterator[Array], compression: Compression
) -> Iterator[tuple[Array | None, bytes | memoryview]]:
    """Each frame and its chunk, or None and its JPEG. A depth map is never a JPEG."""
    for frame in frames:
        if compression.is_jpeg and frame.shape[2] == 3:
            # OpenCV's decoder exchanges red and blue, which openpi undoes and Mobile ALOHA does not.
            picture = frame[..., ::-1] if compression is Compression.JPEG else frame
            yield None, to_close_jpeg(picture)
        else:
            yield frame, hdf5_files.to_chunk(frame, compression is not Compression.NONE)


def _carry_cameras(file: h5py.File, places: Places, episode: PlannedEpisode, donor: h5py.File) -> None:
    """In the order of `_write_cameras`, so that the file comes out the same."""
    own = [donor[places[camera]] for camera in episode.cameras]
    pixels = [each for each in own if not hdf5_files.is_encoded(each)]
    for together in (pixels, *([each] for each in own if hdf5_files.is_encoded(each))):
        datasets: dict[str, h5py.Dataset] = {}
        for index in range(episode.length):
            for old in together:
                if old.name not in datasets:
                    deflate = bool(old.compression)
                    datasets[old.name] = _new_camera(file, old.name, old.shape, old.dtype, deflate)
                corner = (index,) + (0,) * (old.ndim - 1)
                datasets[old.name].id.write_direct_chunk(corner, old.id.read_direct_chunk(corner)[1])
    if JPEG_LENGTHS in donor:
        file[JPEG_LENGTHS] = donor[JPEG_LENGTHS][()]


def _new_camera(
    file: h5py.File, place: str, shape: tuple[int, ...], dtype: np.dtype[np.generic], deflate: bool
) -> h5py.Dataset:
    level = hdf5_files.DEFLATE_LEVEL if deflate else None
    return file.create_dataset(place, shape, dtype, chunks=(1, *shape[1:]), compression=level)


class AlohaEpisode(embedded.EmbeddedEpisode):
    """It reads each feature from where `info.json` says that it is."""

    def columns(self) -> dict[str, Column]:
        with open_hdf5(self.root / self.file) as file:
            datasets = self._placed(file, cameras=False)
            datasets |= {each.attrs["feature"]: each for each in file.get(EXTRA, {}).values()}
            ordered = sorted(datasets, key=lambda name: datasets[name].attrs["position"])
            return {name: _read_column(datasets[name]) for name in ordered}

    def metadata(self) -> Row:
        with open_hdf5(self.root / self.file) as file:
            return dict(json.loads(file.attrs["metadata"]))

    def cameras(self) -> dict[str, Track]:
        with open_hdf5(path := self.root / self.file) as file:
            placed = self._placed(file, cameras=True)
            is_bgr = file.attrs.get(COLOR_ORDER) != "rgb"
            return {
                camera: DatasetTrack(self.file, path, each.name, is_bgr and hdf5_files.is_encoded(each))
                for camera, each in placed.items()
            }

    def structure_faults(self, length: int) -> Iterator[str]:
        with open_hdf5(self.root / self.file) as file:
            if file.attrs.get("sim") != (self.row.fields.get("sim") is True):
                yield "its attribute sim is missing, or not its row's"
            for place in (QPOS, QVEL, ACTION):
                if place not in file or file[place].shape[:-1] != (length,) or file[place].dtype.kind != "f":
                    yield f"{place} is not a vector of floats for each of {length} frames"
                    return
            is_derived = QVEL not in self.info.fields[STORED_AS].values()
            if is_derived and not same_column(file[QVEL][()], _velocities(file[QPOS][()], self.info.fps)):
                yield f"{QVEL} is not the rate of change of {QPOS}"
            cameras = self._placed(file, cameras=True).values()
            for camera in cameras:
                # A chunk that was never written reads as a black picture.
                if camera.chunks != (1, *camera.shape[1:]) or camera.id.get_num_chunks() != length:
                    yield f"{camera.name} does not have {length} frames, one in each chunk"
            yield from _jpeg_faults(file, sorted(each.name for each in cameras if each.ndim == 2), length)

    def _placed(self, file: h5py.File, *, cameras: bool) -> dict[str, h5py.Dataset]:
        places: Places = self.info.fields[STORED_AS]
        wanted = (name for name in places if (name in self.info.cameras) == cameras)
        return {name: file[places[name]] for name in wanted if places[name] in file}


def _read_column(dataset: h5py.Dataset) -> Column:
    kind = dataset.attrs["kind"]
    column: Column = dataset[:, 0] if kind == "scalars" else hdf5_files.decode_value(kind, dataset)
    return column


def _jpeg_faults(file: h5py.File, places: list[str], length: int) -> Iterator[str]:
    if not places:
        return
    if not file.attrs.get("compress") or file[JPEG_LENGTHS].shape != (len(places), length):
        yield f"it has JPEGs, but not the attribute compress and a row of {JPEG_LENGTHS} for each camera"
        return
    for place, sizes in zip(places, file[JPEG_LENGTHS][()].tolist(), strict=True):
        if [len(padded.tobytes().rstrip(b"\0")) for padded in file[place]] != sizes:
            yield f"{JPEG_LENGTHS} does not have the lengths of {place}"


open_source = partial(embedded.open_source, AlohaEpisode)
