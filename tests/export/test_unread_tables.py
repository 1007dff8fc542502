"""A re-export reads only the blocks of tables that changed, and checks what it says of the others."""

import re
import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pyarrow.parquet as pq
import pytest

from eva_pipeline import edit_episodes, set_verdict, verify_export
from eva_pipeline.base import fingerprint
from eva_pipeline.base.arrays import unpack
from eva_pipeline.catalog import cache
from eva_pipeline.export import building, staging
from eva_pipeline.export.table_statistics import STATISTICS, TableStatistics
from eva_pipeline.export.verify.report import VerificationError
from eva_pipeline.formats.lerobot_v3 import writing
from eva_pipeline.model.episode import Episode
from eva_pipeline.model.histogram import Histogram
from eva_pipeline.model.plan import PlannedDataset, PlannedEpisode
from eva_pipeline.model.statistics import Summary
from tests.support.datasets import (
    CAMERAS,
    edit_json,
    edit_row,
    export,
    make_dataset,
    read_json,
    read_rows,
    table_of,
    video_of,
    write_rows,
)
from tests.support.mistakes import distort
from tests.support.v3 import set_columns


@pytest.fixture
def raw(tmp_path, monkeypatch):
    """Three blocks of two episodes."""
    monkeypatch.setattr("eva_pipeline.model.blocks.BLOCK_EPISODES", 2)
    monkeypatch.setattr("eva_pipeline.catalog.keys.MAX_UNCACHED", 0)
    random = np.random.default_rng(0)
    episodes = [{"length": 40, "columns": {"reach": random.normal(n, 1, 40)}} for n in range(6)]
    features = {"reach": {"dtype": "float64", "shape": [1], "names": None}}
    return make_dataset(tmp_path / "raw", episodes, cameras=CAMERAS[:1], features=features)


@pytest.fixture
def read(monkeypatch):
    """The episodes whose tables are read, in the source or in the export."""
    indices, table = set(), Episode.table
    monkeypatch.setattr(Episode, "table", lambda episode: indices.add(episode.index) or table(episode))
    return indices


def fresh_export(raw, name):
    shutil.rmtree(raw.parent / "export")
    return export(raw, name)


@pytest.mark.parametrize("name", ["v3", "v21", "hdf5", "aloha"])
def test_an_episode_that_comes_has_only_its_own_block_read(raw, read, name):
    set_verdict(raw, 5, "fail")
    export(raw, name)
    set_verdict(raw, 5, "pass")
    read.clear()
    done = export(raw, name)
    assert read == {4, 5}
    values = next(result for result in done.report.results if result.point == "values")
    assert values.checked == "80 rows" and values.not_checked[0].startswith("4 episodes taken on trust")
    assert verify_export(raw, name, workers=1).passed
    assert read_json(done.accepted / "meta/stats.json") == read_json(
        fresh_export(raw, name).accepted / "meta/stats.json"
    )


def test_v3_describes_each_table_from_the_reading_that_it_writes(raw, monkeypatch):
    planned, table = [], PlannedEpisode.table
    monkeypatch.setattr(
        PlannedEpisode, "table", lambda episode: planned.append(episode.index) or table(episode)
    )
    assert export(raw, "v3").report.passed and sorted(planned) == list(range(6))


def test_retimed_and_cut_episodes_are_neither_read_nor_hashed_again(raw, read, monkeypatch):
    set_columns(table_of(raw, 0), timestamp=np.arange(40, dtype=np.float32) / 29)
    edit_episodes(raw, 1, trim="0:10,20:30")
    export(raw)
    set_verdict(raw, 5, note="only the last block changes")
    read.clear()
    hashed, digest = set(), fingerprint.file_digest
    monkeypatch.setattr(fingerprint, "file_digest", lambda path: hashed.add(path) or digest(path))
    assert any("fps grid" in warning for warning in export(raw).record.warnings)
    assert read == {4, 5, 6}  # In the export, the ranges have moved them up by one.
    assert not hashed & {table_of(raw, index) for index in range(4)}


def test_a_verdict_on_the_first_episode_gives_the_statistics_of_a_fresh_export(raw):
    export(raw)
    set_verdict(raw, 0, "fail")
    files = ("meta/stats.json", "meta/episodes/chunk-000/file-000.parquet")
    again = [(export(raw).accepted / file).read_bytes() for file in files]
    accepted = fresh_export(raw, "v3").accepted
    assert again == [(accepted / file).read_bytes() for file in files]
    assert pq.read_table(accepted / files[1])["stats/index/min"].to_pylist() == [[40 * n] for n in range(5)]


def test_the_pictures_of_trimmed_episodes_are_not_sampled_for_each_export(raw, monkeypatch):
    edit_episodes(raw, "all", trim="3:")
    export(raw)
    set_verdict(raw, 0, "fail")
    monkeypatch.setattr(Summary, "of_track", Mock(side_effect=AssertionError))
    assert export(raw).report.passed


def trusted_episodes(done):
    values = next(result for result in done.report.results if result.point == "values")
    return sum(int(gap.split()[0]) for gap in values.not_checked if "on trust" in gap)


@pytest.mark.parametrize("options", [{"deep": True}, {"skip_broken": True}])
def test_a_closer_look_costs_the_next_export_no_trust(raw, options):
    export(raw, **options)
    set_verdict(raw, 5, note="only the last block changes")
    assert trusted_episodes(export(raw)) == 4


def test_a_new_task_has_only_its_own_block_read(raw, read):
    export(raw)
    edit_episodes(raw, 5, task="pour")
    read.clear()
    done = export(raw)
    assert read == {4, 5} and trusted_episodes(done) == 4
    assert [row["task"] for row in read_rows(done.accepted / "meta/tasks.jsonl")] == ["stack", "pour"]
    assert verify_export(raw, "v3", workers=1).passed


def test_a_task_that_is_reworded_in_the_source_and_not_in_the_export_fails(raw, monkeypatch):
    tasks = {row["task_index"]: row["task"] for row in read_rows(export(raw).accepted / "meta/tasks.jsonl")}
    write_rows(raw / "meta/tasks.jsonl", [{"task_index": 1, "task": "pile up"}])
    distort(monkeypatch, PlannedDataset, "for_format", lambda plan: replace(plan, tasks=plan.tasks and tasks))
    reports = []
    distort(monkeypatch, staging, "verify_pair", lambda report: reports.append(report) or report)
    with pytest.raises(VerificationError):
        export(raw)
    assert any(re.match("values: .* episode 0 .* task_index differs", fault) for fault in reports[0].faults)


def annotate(raw):
    """The first episode with a number that no task has."""
    for episode in range(6):
        table = pq.read_table(table_of(raw, episode))
        values = [2 if episode == 0 else 1] * 40
        pq.write_table(table.append_column("annotation.valid", [values]), table_of(raw, episode))
    declared = {"annotation.valid": {"dtype": "int64", "shape": [1], "names": None}}
    edit_json(raw / "meta/info.json", features=read_json(raw / "meta/info.json")["features"] | declared)


def test_a_text_that_an_annotation_gets_by_hand_reaches_the_export(raw):
    annotate(raw)
    export(raw)
    write_rows(tasks := raw / "meta/tasks.jsonl", [*read_rows(tasks), {"task_index": 2, "task": "invalid"}])
    accepted = export(raw).accepted
    texts = [row["task"] for row in read_rows(accepted / "meta/tasks.jsonl")]
    table = pq.read_table(accepted / "data/chunk-000/file-000.parquet")
    assert texts[table["annotation.valid"][0].as_py()] == "invalid"
    assert export(raw).was_current


def test_an_annotation_that_a_new_task_would_give_a_text_is_not_trusted(raw):
    annotate(raw)
    export(raw)
    edit_episodes(raw, 5, task="pour")
    with pytest.raises(VerificationError, match=r"episode 0 .*annotation\.valid differs"):
        export(raw)


def test_a_table_that_is_kept_though_its_task_has_another_number_is_made_anew(raw, monkeypatch):
    monkeypatch.setattr(PlannedEpisode, "content_recipe", property(lambda episode: episode.scan.table_recipe))
    export(raw, "v21")
    edit_episodes(raw, "4,5", task="never used")
    assert pq.read_table(table_of(export(raw, "v21").accepted, 0))["task_index"][0].as_py() == 1


def test_an_obstacle_is_named_each_time_and_costs_only_its_own_block(raw):
    edit_row(raw, 4, video_keys=[], qc_verdict="fail")
    video_of(raw, 4).unlink()
    export(raw)
    set_verdict(raw, 0, note="only the first block changes")
    done = export(raw)
    assert trusted_episodes(done) == 3 and "in every episode" in done.report.warnings[0]


def test_a_corrected_frame_rate_renews_the_tables_and_their_statistics_at_once(raw, caplog):
    for fps in (15, 10):
        edit_json(raw / "meta/info.json", fps=fps)
        stated = read_json(export(raw).accepted / "meta/stats.json")
        assert stated["timestamp"]["max"] == pytest.approx([39 / fps])
    assert "made again" not in caplog.text


def test_wrong_cached_statistics_are_neither_trusted_nor_kept(raw):
    true = read_json(export(raw).accepted / "meta/stats.json")
    for path in cache.cache_folder(raw, STATISTICS).iterdir():
        is_of_tables = isinstance(unpack(content := cache.load(path))[1], list)
        if is_of_tables and (found := TableStatistics.from_bytes(content)).each[0]["index"].values[0] == 0:
            cache.store(path, replace(found, each=found.each[::-1]).to_bytes())
    set_verdict(raw, 5, note="only the last block changes")
    assert read_json(export(raw).accepted / "meta/stats.json") == true
    assert verify_export(raw, "v3", workers=1).passed


def test_a_table_that_is_kept_though_its_frames_have_moved_is_made_anew(raw, monkeypatch):
    forgetful = property(lambda episode: [*episode.content_recipe, episode.index])
    monkeypatch.setattr(PlannedEpisode, "table_recipe", forgetful)
    export(raw, "v21")
    edit_episodes(raw, 1, trim="10:")
    assert pq.read_table(table_of(export(raw, "v21").accepted, 2))["index"][0].as_py() == 70


def shifted(summary):
    """Each quantile, by a fiftieth of the range."""
    values = summary.values.copy()
    values[4:] += (values[1] - values[0]) / 50
    return Summary(summary.shape, summary.count, summary.weights, values)


def with_first(**changes):
    return lambda rows: [row | changes for row in rows[:1]] + rows[1:]


def with_first_row(**changes):
    def change(plan):
        first, *rest = plan.episodes or [None]
        return replace(plan, episodes=[replace(first, row=first.row | changes), *rest]) if first else plan

    return change


def with_other_task(plan):
    return replace(plan, tasks=dict.fromkeys(plan.tasks, "never used"))


@pytest.mark.parametrize(
    ("owner", "name", "mistake", "found"),
    [
        (Histogram, "completed", shifted, "statistics: .* quantiles of reach"),
        (building, "subset_statistics", lambda both: (both[0][::-1], both[1]), "statistics: .* episode 0"),
        (writing, "_locators", with_first(**{"data/file_index": 1}), "layout"),
        (PlannedDataset, "for_format", with_first_row(operator="nobody"), "values: .* episode 0 "),
        (PlannedDataset, "for_format", with_other_task, "values: .* episode 0 "),
    ],
)
def test_wrong_new_metadata_of_unchanged_tables_fails(raw, monkeypatch, owner, name, mistake, found):
    export(raw)
    set_verdict(raw, 5, note="only the last block changes")
    distort(monkeypatch, owner, name, mistake)
    reports = []
    distort(monkeypatch, staging, "verify_pair", lambda report: reports.append(report) or report)
    with pytest.raises(VerificationError):
        export(raw)
    # The first is the one that takes files on trust.
    assert reports[0].trusted and any(re.match(found, fault) for fault in reports[0].faults)
