import weakref

import numpy as np
import pyarrow.parquet as pq
import pytest

from eva_pipeline.model.histogram import PRECISION, Histogram
from eva_pipeline.model.statistics import LEVELS, Summary, summarise
from tests.support.commands import done
from tests.support.datasets import CAMERAS, export, make_dataset, read_json, read_rows, write_rows


def test_quantiles_are_those_of_all_frames_not_of_the_episodes(tmp_path):
    random = np.random.default_rng(1)
    forces = [random.normal(0, 1, 900), random.exponential(50, 70) + 100, random.normal(-20, 0.1, 30)]
    episodes = [{"length": len(force), "columns": {"force": force}} for force in forces]
    rejected = {"length": 1, "columns": {"force": [1e9]}, "quality": "red"}
    done = export(make_dataset(tmp_path / "raw", [rejected, *episodes], cameras=()), strict=False)
    stated, everything = read_json(done.accepted / "meta/stats.json"), np.concatenate(forces)
    for name in ("q01", "q10", "q50", "q90", "q99"):
        true = np.quantile(everything, int(name[1:]) / 100)
        assert stated["force"][name] == pytest.approx([true], abs=0.001 * np.ptp(everything))
    for name in ("min", "max", "mean", "std"):
        assert stated["force"][name] == pytest.approx([getattr(np, name)(everything)])
    assert (stated["force"]["count"], stated["index"]["max"], stated["episode_index"]["q50"]) == (
        [1000],
        [999],
        [0],
    )


def test_values_that_are_not_finite_are_left_out(tmp_path):
    episodes = [{"columns": {"force": [1.0, np.nan, 3.0, np.inf]}}, {"columns": {"force": [np.nan] * 4}}]
    stated = read_json(
        export(make_dataset(tmp_path / "raw", episodes, cameras=()), strict=False).accepted
        / "meta/stats.json"
    )
    assert [stated["force"][name] for name in ("min", "max", "mean", "q50")] == [[1], [3], [2], [2]]


def test_cameras_are_pooled_from_the_source_or_else_sampled(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{}, {}])
    flat = [
        {name: [[[level]]] * 3 for name in ("min", "max", "mean")} | {"std": [[[0]]] * 3, "count": [1]}
        for level in (0.25, 0.75)
    ]
    write_rows(
        raw / "meta/episodes_stats.jsonl",
        [{"episode_index": n, "stats": {CAMERAS[0]: s}} for n, s in enumerate(flat)],
    )
    stated = read_json(export(raw).accepted / "meta/stats.json")
    assert (stated[CAMERAS[0]]["mean"], stated[CAMERAS[0]]["std"]) == ([[[0.5]]] * 3, [[[0.25]]] * 3)
    assert np.array(stated[CAMERAS[1]]["max"]) == pytest.approx(np.full((3, 1, 1), 220 / 255), abs=0.05)


def test_an_import_keeps_only_the_cameras_statistics_that_it_can_believe(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{}, {}, {}])
    rows = read_rows(export(raw, "v21").accepted / "meta/episodes_stats.jsonl")
    for row in rows:
        row["stats"][CAMERAS[0]]["count"] = [100]
        row["stats"][CAMERAS[1]] |= {"count": [100], "mean": [[[0.8]]] * 3}
    rows[1]["stats"]["action"]["mean"] = [9, 9, 9]
    write_rows(raw / "meta/episodes_stats.jsonl", rows)
    done("import", raw, tmp_path / "copy")
    stated = [row["stats"] for row in read_rows(tmp_path / "copy/meta/episodes_stats.jsonl")]
    assert [[own[camera]["count"] == [100] for own in stated] for camera in CAMERAS] == [
        [True, False, True],
        [False, False, False],
    ]


@pytest.mark.parametrize("scale", [1e-300, 1e-3, 1, 1e12])
def test_quantiles_hold_while_the_range_grows_and_however_the_frames_are_shared_out(scale):
    random = np.random.default_rng(2)
    parts = [scale * (1e6 + random.normal(n**3, 3**n, (2, 9000))) for n in range(6)]
    everything, results = np.hstack(parts), []
    for shares in ([parts], [parts[3:], parts[:3]]):
        whole = Histogram(2)
        for share in shares:
            own = Histogram(2)
            for part in share:
                own.add(part)
            whole.merge(own)
        results.append(
            whole.completed(Summary.pool([summarise({"x": part.T})["x"] for part in parts])).values[4:]
        )
    error = abs(results[0] - np.quantile(everything, LEVELS, axis=1))
    assert (error <= PRECISION * np.ptp(everything, axis=1)).all()
    assert results[0] == pytest.approx(results[1], rel=1e-12, abs=0)


def test_a_waiting_channel_keeps_no_other_in_memory():
    histogram, channels = Histogram(1), np.zeros((4096, 10))
    histogram.add(channels[:1])
    all_channels = weakref.ref(channels)
    del channels
    assert all_channels() is None


def test_v3_states_a_camera_that_only_later_episodes_have(tmp_path, monkeypatch):
    monkeypatch.setattr("eva_pipeline.formats.lerobot_v3.metadata.STATISTICS_AT_ONCE", 2)
    fewer = {"video_keys": CAMERAS[:1]}
    accepted = export(make_dataset(tmp_path / "raw", [fewer, fewer, {}, fewer, {}]), strict=False).accepted
    counts = pq.read_table(accepted / "meta/episodes/chunk-000/file-000.parquet")[f"stats/{CAMERAS[1]}/count"]
    assert counts.to_pylist() == [None, None, [1], None, [1]]
