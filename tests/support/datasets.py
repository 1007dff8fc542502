"""Small raw datasets, written without the product. Every picture shows its episode, camera and frame."""

import hashlib
import json
import math
import os
import struct
import sys
from fractions import Fraction
from io import BytesIO

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from xxhash import xxh3_128_hexdigest

from eva_pipeline import export_dataset
from eva_pipeline.media.decoding import ONE_THREAD

CAMERAS = ("observation.images.top", "observation.images.wrist")
DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
OPTIONS = {"libx264": {"preset": "veryfast"}, "libx265": {"x265-params": "log-level=none"}}
ENCODED = {}


def picture(episode, camera, frame, size=(64, 64)):
    """A grid of 4 x 8 black and white cells, one for each bit."""
    bits = (episode << 16 | camera << 12 | frame) >> np.arange(32) & 1
    rows, columns = (np.arange(n) * cells // n for n, cells in zip(size, (4, 8), strict=True))
    return np.repeat((bits.reshape(4, 8)[rows][:, columns] * 200 + 20).astype(np.uint8)[..., None], 3, axis=2)


def label(shown):
    """The episode, camera and frame that a picture shows."""
    rows, columns = (
        ((np.arange(cells) + 0.5) * n / cells).astype(int)
        for n, cells in zip(shown.shape, (4, 8), strict=False)
    )
    number = int(((shown[rows][:, columns, 0].ravel() > 120) << np.arange(32)).sum())
    return number >> 16, number >> 12 & 15, number & 4095


def png(array):
    encoded = BytesIO()
    Image.fromarray(array).save(encoded, "PNG")
    return encoded.getvalue()


def write_video(path, pictures, *arguments, **options):
    """Most tests want the same few videos, so each is encoded once."""
    shown = [(array.shape, array.dtype, xxh3_128_hexdigest(array.tobytes())) for array in pictures]
    if (key := repr([path.suffix, shown, arguments, options])) not in ENCODED:
        _encode(path, pictures, *arguments, **options)
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_FIFO:
            # As root, SVT-AV1 leaves its caller at real-time priority, which starves the other tests.
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        ENCODED[key] = path.read_bytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(ENCODED[key])


def _encode(
    path,
    pictures,
    fps=30,
    codec="libx264",
    pix_fmt="yuv420p",
    timescale=None,
    first=0,
    audio=False,
    **options,
):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options={"video_track_timescale": str(timescale)} if timescale else {}) as file:
        stream = file.add_stream(
            codec, Fraction(fps).limit_denominator(1001), options=OPTIONS.get(codec, {}) | options
        )
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = pix_fmt
        if audio:
            sound = file.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            file.mux(sound.encode(silence) + sound.encode())
        for index, array in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(array, "rgb24" if array.ndim == 3 else "gray16le")
            frame.pts = first + index
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def decode(path):
    with av.open(path) as file:
        file.streams.video[0].thread_count = 1
        return [
            (frame.time, frame.to_ndarray(format="rgb24", **ONE_THREAD)) for frame in file.decode(video=0)
        ]


def state(episode, length):
    return np.random.default_rng(episode).normal(size=(length, 3)).astype(np.float32)


def make_dataset(root, episodes, *, fps=30, cameras=CAMERAS, features=None, **info):
    """An episode is its row, plus `task`, `columns` to add or replace, and `video` for `write_video`."""
    info = {
        "codebase_version": "v2.1",
        "fps": fps,
        "chunks_size": 1000,
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
    } | info
    tasks = ["never used", *sorted({episode.get("task", "stack") for episode in episodes})]
    rows, frames = [], 0
    for position, episode in enumerate(episodes):
        row = {"episode_index": position, "length": 4} | episode
        task, columns, video = row.pop("task", "stack"), row.pop("columns", {}), dict(row.pop("video", {}))
        index, length = row["episode_index"], row["length"]
        place = {"episode_chunk": index // info["chunks_size"], "episode_index": index}
        table = {
            "observation.state": pa.FixedSizeListArray.from_arrays(state(index, length).ravel(), 3),
            "action": pa.array((state(index, length) + 1).tolist(), pa.list_(pa.float32())),
            "timestamp": pa.array(np.arange(length) / fps, pa.float32()),
            "frame_index": np.arange(length),
            "episode_index": np.full(length, index),
            "index": frames + np.arange(length),
            "task_index": np.full(length, tasks.index(task)),
        } | columns
        path = root / DATA_PATH.format(**place)
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({name: column for name, column in table.items() if column is not None}), path)
        count, size = video.pop("frames", length), video.pop("size", (64, 64))
        for camera, key in enumerate(cameras):
            if key in row.get("video_keys", cameras):
                pictures = [picture(index, camera, frame, size) for frame in range(count)]
                write_video(root / VIDEO_PATH.format(video_key=key, **place), pictures, fps, **video)
        rows.append({"tasks": [task]} | row)
        frames += length
    described = {
        name: {"dtype": "float32", "shape": [3], "names": ["a", "b", "gripper"]}
        for name in ("observation.state", "action")
    }
    described["timestamp"] = {"dtype": "float32", "shape": [1], "names": None}
    for name in ("frame_index", "episode_index", "index", "task_index"):
        described[name] = {"dtype": "int64", "shape": [1], "names": None}
    size = episodes[0].get("video", {}).get("size", (64, 64)) if episodes else (64, 64)
    for key in cameras:
        described[key] = {"dtype": "video", "shape": [*size, 3], "names": ["height", "width", "channels"]}
    totals = {
        "total_episodes": len(rows),
        "total_frames": frames,
        "total_tasks": len(tasks),
        "splits": {"train": f"0:{len(rows)}"},
    }
    (root / "meta").mkdir(parents=True, exist_ok=True)
    write_json(root / "meta/info.json", totals | info | {"features": described | (features or {})})
    write_rows(root / "meta/episodes.jsonl", rows)
    write_rows(root / "meta/tasks.jsonl", [{"task_index": n, "task": task} for n, task in enumerate(tasks)])
    return root


def table_of(root, episode):
    return root / DATA_PATH.format(episode_chunk=0, episode_index=episode)


def video_of(root, episode, camera=CAMERAS[0]):
    return root / VIDEO_PATH.format(episode_chunk=0, episode_index=episode, video_key=camera)


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def write_json(path, value):
    path.write_text(json.dumps(value, ensure_ascii=False), "utf-8")


def edit_json(path, **changes):
    write_json(path, read_json(path) | changes)


def read_rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")


def edit_row(root, episode, **changes):
    path = root / "meta/episodes.jsonl"
    write_rows(path, [row | changes if row["episode_index"] == episode else row for row in read_rows(path)])


def flip_byte(path, at=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if at is None else at] ^= 1
    path.write_bytes(content)


def rotate(path, turns, box=b"tkhd"):
    """Set the track's matrix, or with `mvhd` the whole movie's."""
    cosine, sine = (round(65536 * each(-turns * math.pi / 2)) for each in (math.cos, math.sin))
    content = bytearray(path.read_bytes())
    at = content.index(box) + (44 if box == b"tkhd" else 40)
    content[at : at + 20] = struct.pack(">5i", cosine, sine, 0, -sine, cosine)
    path.write_bytes(content)


def overwrite_packet(path, number, *, keep=0):
    """Destroy one packet from its `keep`th byte on."""
    with av.open(path) as file:
        start, size = [(packet.pos, packet.size) for packet in file.demux(video=0)][number]
    content = bytearray(path.read_bytes())
    content[start + keep : start + size] = b"\xff" * (size - keep)
    path.write_bytes(content)


def snapshot(folder):
    """Each file's checksum, lock files aside."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def export(raw, name="lerobot_v3", **options):
    return export_dataset(raw, name, **{"workers": 1} | options)


def sources(subset):
    return read_json(subset / "meta/quality_split.json")["source_episode_indices"]
