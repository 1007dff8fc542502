"""What a written dataset shows, read with pyarrow and PyAV alone."""

import pyarrow.parquet as pq

from tests.support.datasets import decode, label, read_json


def shown_labels(root, camera):
    """The episode, camera and frame in the picture of each row, found by its time as LeRobot finds it."""
    info, labels = read_json(root / "meta/info.json"), []
    rows = table(root).select(["episode_index", "timestamp"]).to_pylist()
    videos = {}
    places = {index: _video_of(root, info, index, camera) for index in {row["episode_index"] for row in rows}}
    for row in rows:
        path, start_sec = places[row["episode_index"]]
        frames = videos[path] = videos.get(path) or decode(path)
        time, picture = min(frames, key=lambda frame: abs(frame[0] - start_sec - row["timestamp"]))
        assert abs(time - start_sec - row["timestamp"]) < 1e-4
        labels.append(label(picture))
    return labels


def table(root):
    return pq.ParquetDataset(sorted(root.glob("data/*/*.parquet")), partitioning=None).read()


def _video_of(root, info, index, camera):
    if info["codebase_version"] == "v2.1":
        return root / info["video_path"].format(episode_chunk=0, video_key=camera, episode_index=index), 0
    row = pq.read_table(root / "meta/episodes/chunk-000/file-000.parquet").slice(index, 1).to_pylist()[0]
    place = {name: row[f"videos/{camera}/{name}"] for name in ("chunk_index", "file_index")}
    return root / info["video_path"].format(video_key=camera, **place), row[f"videos/{camera}/from_timestamp"]
