import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.checking import check_dataset
from eva_pipeline.formats.registry import FORMATS
from tests.support.datasets import (
    CAMERAS,
    edit_json,
    edit_row,
    export,
    flip_byte,
    make_dataset,
    picture,
    read_json,
    snapshot,
    table_of,
    video_of,
    write_video,
)
from tests.support.processes import run

LOCATORS = "meta/episodes/chunk-000/file-000.parquet"
SHARD = "data/chunk-000/file-000.parquet"


def codes(root):
    return {finding.code.name for finding in check_dataset(root, Workers(1))}


def sound(raw, name):
    """An export without its manifest, so that an edit shows as itself and not as a checksum."""
    root = export(raw, name).accepted
    (root / "meta/SHA256SUMS").unlink()
    return root


def info(**changes):
    return lambda root: edit_json(root / "meta/info.json", **changes)


def feature(name, **changes):
    def edit(root):
        features = read_json(root / "meta/info.json")["features"]
        info(features=features | {name: features.get(name, {}) | changes})(root)

    return edit


def column(file, name, values):
    def edit(root):
        table = pq.read_table(root / file).drop_columns([name])
        pq.write_table(table if values is None else table.append_column(name, pa.array(values)), root / file)

    return edit


def content(file, data):
    return lambda root: (root / file).write_bytes(data(root / file) if callable(data) else data)


TABLE = "data/chunk-000/episode_000002.parquet"
V21_FAULTS = [
    (lambda root: (root / "meta/info.json").unlink(), {"MISSING_FILE"}),
    (lambda root: (root / "meta/episodes.jsonl").unlink(), {"MISSING_FILE"}),
    (lambda root: (root / "meta/stats.json").unlink(), {"MISSING_STATS"}),
    (lambda root: video_of(root, 1).unlink(), {"MISSING_FILE"}),
    (content("meta/episodes_stats.jsonl", b""), {"MISSING_STATS"}),
    (content("meta/tasks.jsonl", b'{"task_index": 0, "ta'), {"INVALID_METADATA"}),
    (content(TABLE, b"version https://git-lfs.github.com/spec/v1\n"), {"LFS_POINTER"}),
    (content(TABLE, lambda path: path.read_bytes()[:-50]), {"PARQUET_FOOTER"}),
    (content("data/chunk-000/episode_000007.parquet", b"stray"), {"UNLISTED_FILE"}),
    (content("meta/subtasks.parquet", b""), {"SUBTASKS_OUTSIDE_V3"}),
    (info(codebase_version="v3.0", data_path=None, video_path=None), {"VERSION_MISMATCH_V3"}),
    (info(codebase_version="v1.6"), {"UNKNOWN_VERSION"}),
    (info(total_frames=1), {"TOTALS_MISMATCH"}),
    (info(splits={"all": "0:3"}), {"NO_TRAIN_SPLIT"}),
    (info(data_path="../{episode_index}"), {"INVALID_METADATA"}),
    (feature("action", dtype="real"), {"UNKNOWN_DTYPE"}),
    (feature("action", shape=[0]), {"INVALID_SHAPE"}),
    (feature("action", shape=[]), {"INVALID_SHAPE"}),
    (feature("action", shape=[4], names=None), {"WIDTH_MISMATCH"}),
    (feature("action", names=["a"]), {"NAMES_MISMATCH"}),
    (feature("action", names={"arm": ["a", "b"], "hand": ["c"]}), set()),
    (feature("action", names=[["a", "b", "c"]]), set()),
    (feature(CAMERAS[0], shape=[3, 64, 64], names=["channels", "height", "width"]), set()),
    (feature(CAMERAS[0], shape=[32, 64, 3]), {"WIDTH_MISMATCH"}),
    (feature("ghost", dtype="video", shape=[8, 8, 3]), {"CAMERA_WITHOUT_FILES", "NO_CAMERA_NAMES"}),
    (column(TABLE, "action", None), {"MISSING_COLUMN", "STALE_STATS"}),
    (column(TABLE, "task_index", [9] * 3), {"UNKNOWN_TASK", "STALE_STATS"}),
    (column(TABLE, "timestamp", pa.array([0, 0.03, 2 / 30], pa.float32())), {"OFF_GRID", "STALE_STATS"}),
    (lambda root: write_video(video_of(root, 2), [picture(0, 0, 0)] * 4), {"FRAME_COUNT"}),
    (lambda root: edit_row(root, 2, length=9), {"LENGTH_MISMATCH"}),
    (lambda root: edit_row(root, 2, qc_verdict="maybe"), {"INVALID_METADATA"}),
]
V3_FAULTS = [
    (info(codebase_version="v2.1"), {"VERSION_MISMATCH"}),
    (lambda root: shutil.rmtree(root / "meta/episodes"), {"MISSING_FILE"}),
    (
        info(data_path="data/chunk-{chunk_index:03d}/./file-{file_index:03d}.parquet"),
        {"NONSTANDARD_TEMPLATE"},
    ),
    (column(LOCATORS, "length", None), {"MISSING_EPISODE_COLUMN"}),
    (column(LOCATORS, "dataset_to_index", [6, 13, 17]), {"LOCATOR_MISMATCH"}),
    (
        column(LOCATORS, f"videos/{CAMERAS[0]}/from_timestamp", [0, 5 / 30, 13 / 30]),
        {"RANGE_OVERLAP", "LOCATOR_MISMATCH"},
    ),
    (
        lambda root: write_video(
            root / f"videos/{CAMERAS[0]}/chunk-000/file-000.mp4", [picture(0, 0, 0)] * 15, g="1"
        ),
        {"RANGE_PAST_END"},
    ),
    (
        lambda root: pq.write_table(pa.table({"task": ["a", "b"]}), root / "meta/tasks.parquet"),
        {"TASKS_NOT_INDEXED", "TASK_MISMATCH"},
    ),
]


@pytest.mark.parametrize(("name", "faults"), [("lerobot_v21", V21_FAULTS), ("lerobot_v3", V3_FAULTS)])
def test_each_fault_gets_its_own_code_and_nothing_is_written(raw, tmp_path, name, faults):
    original, found = sound(raw, name), []
    for number, (spoil, _) in enumerate(faults):
        spoil(root := shutil.copytree(original, tmp_path / str(number)))
        before = sorted(root.rglob("*")), snapshot(root)
        found.append(codes(root))
        assert (sorted(root.rglob("*")), snapshot(root)) == before
    assert dict(enumerate(found)) == {number: expected for number, (_, expected) in enumerate(faults)}


@pytest.mark.parametrize("name", FORMATS)
def test_our_exports_pass_without_a_warning_until_a_byte_flips(tmp_path, name):
    fewer = {} if name == "rlds" else {"video_keys": [CAMERAS[1]]}
    done = export(make_dataset(tmp_path / "raw", [{}, fewer]), name, strict=False)
    assert codes(done.accepted) == codes(done.rejected) == set()
    flip_byte(done.accepted / "meta/quality_split.json")
    assert codes(done.accepted) == {"CHECKSUM_MISMATCH"}
    (done.rejected / "meta/quality_split.json").unlink()
    assert codes(done.rejected) == {"CHECKSUM_MISMATCH"}


def test_the_command_exits_1_on_errors_with_place_and_remedy(raw):
    table_of(root := sound(raw, "lerobot_v21"), 1).unlink()
    result = run("check", root, "--json")
    [finding] = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["code"], finding["episodes"]) == (1, "MISSING_FILE", [1])
    assert finding["place"].endswith("episode_000001.parquet") and finding["remedy"]
