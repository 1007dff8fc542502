"""Each point of the checklist must be able to fail. Here writers err in ways that no checksum sees."""

import numpy as np
import pyarrow as pa
import pytest

from eva_pipeline import set_verdict, verify_export
from eva_pipeline.curation import planning
from eva_pipeline.export import building, staging
from eva_pipeline.export.verify.report import VerificationError
from eva_pipeline.formats import lerobot, lerobot_v3, mcap
from eva_pipeline.formats.lerobot_v3 import writing as v3_writing
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.media import mp4, remux
from eva_pipeline.model.plan import PlannedEpisode
from eva_pipeline.model.row import Decision, Subset
from tests.support.datasets import CAMERAS, edit_json, export, flip_byte, make_dataset
from tests.support.decisions import review
from tests.support.mistakes import distort


def failed_points(raw, name, **options):
    with pytest.raises(VerificationError) as failure:
        export(raw, name, **options)
    assert not (raw.parent / "export" / name).exists()
    return {result.point for result in failure.value.report.results if result.outcome == "failed"}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.slow
def test_one_flipped_byte_in_any_file_is_found_and_named(tmp_path, name):
    raw = make_dataset(tmp_path / "raw", [{}, {"quality": "red"}], cameras=CAMERAS[:1])
    pair = export(raw, name).path
    for path in [path for path in pair.rglob("*") if path.is_file()]:
        saved = {each: each.read_bytes() for each in (path, pair / "verification.json")}
        flip_byte(path)
        report = verify_export(raw, name, workers=1)
        assert any(f.startswith(f"checksums: {path.relative_to(pair)}:") for f in report.faults), path
        for each, content in saved.items():
            each.write_bytes(content)
    assert verify_export(raw, name, workers=1).passed


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("column", ["timestamp", "index", "task_index"])
def test_one_wrong_value_fails(raw, monkeypatch, name, column):
    def nudged(table):
        values = table[column].to_numpy().copy()
        values[-1] += 1
        return table.set_column(table.column_names.index(column), column, pa.array(values))

    distort(monkeypatch, PlannedEpisode, "table", nudged)
    assert failed_points(raw, name) == ({"values", "statistics"} if column == "index" else {"values"})


@pytest.mark.parametrize("name", FORMATS)
def test_swapped_cameras_fail(raw, monkeypatch, name):
    track, copied_clip = PlannedEpisode.track, lerobot.copied_clip
    other = dict(zip(CAMERAS, reversed(CAMERAS), strict=True))
    monkeypatch.setattr(PlannedEpisode, "track", lambda episode, key: track(episode, other[key]))
    monkeypatch.setattr(lerobot, "copied_clip", lambda episode, key: copied_clip(episode, other[key]))
    copied = {"packets"} if "lerobot" in name else set()
    assert failed_points(raw, name) == {"pictures", "statistics"} | copied


@pytest.mark.parametrize("name", ["hdf5", "mcap"])
def test_deep_finds_one_wrong_frame_that_sampling_says_it_did_not_check(raw, monkeypatch, name):
    distort(
        monkeypatch,
        PlannedEpisode,
        "frames",
        lambda frames: (np.zeros_like(f) if n == 1 else f for n, f in enumerate(frames)),
    )
    assert failed_points(raw, name, deep=True) == {"pictures"}
    assert "--deep" in export(raw, name).report.results[-2].not_checked[0]


def test_a_shifted_v3_locator_fails(raw, monkeypatch):
    key = f"videos/{CAMERAS[0]}/from_timestamp"
    distort(
        monkeypatch, v3_writing, "_locators", lambda rows: [row | {key: row[key] + 1 / 30} for row in rows]
    )
    assert {"layout", "packets"} <= failed_points(raw, "lerobot_v3")


def test_a_wrong_mcap_sequence_fails(raw, monkeypatch):
    original = mcap.to_chunk
    monkeypatch.setattr(
        mcap, "to_chunk", lambda stamp, *given, **named: original(stamp._replace(sequence=0), *given, **named)
    )
    assert failed_points(raw, "mcap") == {"layout"}


def test_an_episode_in_the_wrong_subset_fails(raw, monkeypatch):
    monkeypatch.setattr(planning, "subset_of", lambda episode: Subset.ACCEPTED)
    assert failed_points(raw, "lerobot_v21") == {"coverage"}


def test_an_episode_in_no_subset_fails(raw, monkeypatch):
    monkeypatch.setattr(planning, "partition_broken", lambda validation: (validation.scans[:4], []))
    assert failed_points(raw, "lerobot_v21") == {"coverage"}


def test_a_broken_path_template_is_reported_though_the_source_has_moved_on(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{}], cameras=CAMERAS[:1])
    edit_json(export(raw, "hdf5").accepted / "meta/info.json", data_path="../{nope}")
    set_verdict(raw, 0, "fail")
    assert any(fault.startswith("layout:") for fault in verify_export(raw, "hdf5", workers=1).faults)


def test_a_wrong_marker_fails(raw, monkeypatch):
    original = staging.write_marker
    monkeypatch.setattr(
        staging,
        "write_marker",
        lambda root, part, own: original(root, part, own.model_copy(update={"source_dir": "/"})),
    )
    assert failed_points(raw, "hdf5") == {"markers"}


def test_wrong_statistics_fail(raw, monkeypatch):
    distort(monkeypatch, building, "subset_statistics", lambda both: (both[0], both[0][0]))
    assert failed_points(raw, "lerobot_v3") == {"statistics"}


def test_wrong_totals_fail(raw, monkeypatch):
    distort(monkeypatch, lerobot_v3, "finalize", lambda info: info | {"total_frames": 1})
    assert failed_points(raw, "lerobot_v3") == {"totals"}


def test_an_unreadable_episode_fails(raw, monkeypatch):
    monkeypatch.setattr(mcap.ChunkWriter, "finish", lambda writer: None)
    assert {"layout", "read_back"} <= failed_points(raw, "mcap")


def test_a_point_that_does_not_apply_is_not_checked_rather_than_passed(raw):
    outcomes = {result.point: result.outcome for result in export(raw, "hdf5").report.results}
    assert outcomes.pop("packets") == outcomes.pop("trainable") == "not checked"
    assert set(outcomes.values()) == {"passed"}


def test_a_later_verdict_is_no_damage_but_is_said(raw):
    export(raw)
    review(raw, 0, Decision.FAIL)
    report = verify_export(raw, "v3", workers=1)
    [values] = [result for result in report.results if result.point == "values"]
    assert report.passed
    assert values.not_checked == ["source episode 0, changed since the export"]


def test_a_mistake_that_our_mp4_reader_shares_with_the_writer_fails(raw, monkeypatch):
    """Both take a tick for half of what the file says."""
    write, read = remux._index, mp4._time_scale
    monkeypatch.setattr(
        remux, "_index", lambda *given: write(*given).replace((15360).to_bytes(4), (7680).to_bytes(4))
    )
    monkeypatch.setattr(mp4, "_time_scale", lambda header: {7680: 15360}.get(read(header), read(header)))
    assert "layout" in failed_points(raw, "lerobot_v3")
