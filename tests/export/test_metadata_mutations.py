"""A writer's bug comes with checksums that match. So each field of each metadata file is altered in turn."""

from copy import deepcopy

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eva_pipeline import verify_export
from eva_pipeline.export.record import Record
from eva_pipeline.model.manifest import write_manifest
from eva_pipeline.model.row import Subset
from tests.support.datasets import (
    CAMERAS,
    export,
    make_dataset,
    picture,
    read_json,
    read_rows,
    video_of,
    write_json,
    write_rows,
    write_video,
)


@pytest.fixture
def small(tmp_path):
    raw = make_dataset(
        tmp_path / "raw", [{"length": 3, "qc_note": "slow"}], cameras=CAMERAS[:1], robot_type="arm"
    )
    write_rows(raw / "meta/grades.jsonl", [{"episode_index": 0, "grade": 3}])
    (raw / "meta/modality.json").write_text('{"state": {"arm": {"start": 0, "end": 3}}}')
    (raw / "README.md").write_text("# Cups\n")
    return raw


def faults_with_matching_checksums(exported):
    (exported.accepted / "meta/SHA256SUMS").unlink()
    record = Record.read(exported.path / "export.json")
    accepted = record.subsets[Subset.ACCEPTED]
    accepted = accepted.model_copy(update={"manifest_sha256": write_manifest(exported.accepted, {})})
    record = record.model_copy(update={"subsets": record.subsets | {Subset.ACCEPTED: accepted}})
    (exported.path / "export.json").write_bytes(record.to_bytes())
    (exported.path / "verification.json").unlink(missing_ok=True)
    faults = verify_export(exported.pair.raw, exported.pair.format, deep=True, workers=1).faults
    assert not any(fault.startswith("checksums") for fault in faults)
    return faults


def mutations(value, path=()):
    """Each field's path, with the whole value as it is once that field is altered. Of a list, the last."""
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else [len(value) - 1]:
            for where, altered in mutations(value[key], (*path, key)):
                whole = deepcopy(value)
                whole[key] = altered
                yield where, whole
    elif isinstance(value, bool):
        yield path, not value
    elif isinstance(value, int | float):
        yield path, value + 5
    else:
        yield path, f"{value}x" if isinstance(value, str) else ["x"]


def write_parquet(path, rows):
    pq.write_table(pa.Table.from_pylist(rows, pq.read_schema(path)), path)


READ_AND_WRITE = {
    ".json": (read_json, write_json),
    ".jsonl": (read_rows, write_rows),
    ".parquet": (lambda path: pq.read_table(path).to_pylist(), write_parquet),
}
# Statistics are checked alike for every column, so these stand for all.
ALIKE = ("observation.state", "frame_index", "episode_index", "index", "task_index")


def is_repetition(where):
    names = [name for part in where for name in str(part).split("/")]
    return any(name in ALIKE for name in names[:-1]) and names[0] != "features"


@pytest.mark.parametrize("name", ["lerobot_v21", "lerobot_v3", "hdf5"])
@pytest.mark.slow
def test_no_field_of_the_metadata_can_be_wrong(small, name):
    exported, unnoticed, tried = export(small, name), [], 0
    assert faults_with_matching_checksums(exported) == []
    for path in sorted(each for each in exported.accepted.glob("meta/**/*") if each.suffix in READ_AND_WRITE):
        (read, write), saved = READ_AND_WRITE[path.suffix], path.read_bytes()
        for where, altered in mutations(read(path)):
            if not is_repetition(where):
                write(path, altered)
                tried += 1
                if not faults_with_matching_checksums(exported):
                    unnoticed.append((path.name, where))
        path.write_bytes(saved)
    assert tried > 80 and unnoticed == []


@pytest.mark.parametrize(
    "file", ["README.md", "meta/grades.jsonl", "meta/modality.json", "meta/episodes_stats.jsonl"]
)
def test_an_emptied_file_fails(small, file):
    exported = export(small, "v21")
    (exported.accepted / file).write_bytes(b"")
    assert faults_with_matching_checksums(exported)


def test_a_video_at_twice_the_speed_fails(small):
    exported = export(small, "v21")
    write_video(video_of(exported.accepted, 0), [picture(0, 0, frame) for frame in range(3)], fps=60)
    assert faults_with_matching_checksums(exported)
