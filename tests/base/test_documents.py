import json
import shutil
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from eva_pipeline import EvaError
from eva_pipeline.base import documents
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.checking import check_dataset
from eva_pipeline.export.importing import import_dataset
from eva_pipeline.media import pictures
from tests.support.datasets import CAMERAS, edit_row, export, make_dataset, snapshot


def test_files_edited_by_hand_give_the_same_export(raw):
    edit_row(raw, 0, qc_note="one\u2028two")
    clean = snapshot(export(raw).accepted)
    for path in (raw / "meta").iterdir():
        path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n \r\n").rstrip())
    shutil.rmtree(raw.parent / "export")
    assert snapshot(export(raw).accepted) == clean


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"episode_index": 5, "len', "not valid JSON"),
        (b'{"episode_index": 5}{"episode_index": 6}', "not valid JSON"),
        (b'{"episode_index": 5, "qc_verdict": "pass", "qc_verdict": "fail"}', "occurs twice"),
        (b'{"episode_index": "5"}', "whole number"),
        (b'{"episode_index": 5, "qc_note": "caf\xe9"}', "not UTF-8"),
        (b'{"episode_index": 5, "qc_note": "\\ud800"}', "half of a character"),
        (b"[" * 100_000, "limit of 32 levels"),
        (b"[5]", "expected a JSON object"),
    ],
    ids=range(8),
)
def test_a_torn_or_ambiguous_line_is_named(raw, line, cause):
    with (raw / "meta/episodes.jsonl").open("ab") as file:
        file.write(line)
    with pytest.raises(EvaError, match=rf"episodes\.jsonl, line 6.*{cause}"):
        export(raw)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(documents, "MAX_FILE_BYTES"), (documents, "MAX_OBJECT_CHARACTERS"), (pictures, "MAX_PIXELS")],
)
def test_input_past_a_limit_is_refused(raw, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(EvaError, match="over the limit"):
        export(raw)


words = st.sampled_from(
    ["../../out/{episode_index}{video_key}", "{", "video", "image", "red", "\0", "", CAMERAS[0]]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 4) | st.just(2**70) | st.floats() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)
PLACES = [
    *(
        ("info.json", key)
        for key in ("fps", "chunks_size", "data_path", "video_path", "splits", "features", "codebase_version")
    ),
    *(
        ("info.json", "features", name, key)
        for name in ("action", "index", CAMERAS[0])
        for key in ("dtype", "shape", "names")
    ),
    *(
        ("episodes.jsonl", key)
        for key in (
            "episode_index",
            "length",
            "tasks",
            "quality",
            "quality_issues",
            "video_keys",
            "qc_note",
            "new",
        )
    ),
    ("tasks.jsonl", "task"),
    ("tasks.jsonl", "task_index"),
]


@settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
@given(st.sampled_from(PLACES), values, st.sampled_from(["lerobot_v21", "lerobot_v3", "hdf5", "mcap"]))
@pytest.mark.slow
def test_any_value_in_the_metadata_gives_a_clear_error_or_a_verified_result(tmp_path, place, value, name):
    shutil.rmtree(folder := tmp_path / "deep/in/here", ignore_errors=True)
    raw = make_dataset(folder / "raw", [{"length": 2}], cameras=CAMERAS[:1])
    file, *keys, last = place
    *kept, text = (raw / "meta" / file).read_text("utf-8").splitlines()
    target = document = json.loads(text)
    for key in keys:
        target = target[key]
    target[last] = value
    (raw / "meta" / file).write_text("\n".join([*kept, json.dumps(document)]))
    before = snapshot(raw)
    check_dataset(raw, Workers(1))
    with suppress(EvaError):
        assert export(raw, name).report.passed
    with suppress(EvaError):
        assert import_dataset(raw, folder / "imported", Workers(1)).frames == 2
    assert snapshot(raw) == before
    assert all(file.startswith(("deep/in/here/", ".hypothesis")) for file in snapshot(tmp_path))
