"""Labels and ranges where they meet tags, imports, mixes and what a source already has."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eva_pipeline import (
    EvaError,
    diff_versions,
    edit_episodes,
    list_episodes,
    merge_datasets,
    open_dataset,
    set_verdict,
    upload_accepted,
)
from eva_pipeline.base.workers import Workers
from eva_pipeline.export.importing import import_dataset
from tests.support.commands import answer, done, refusal
from tests.support.datasets import (
    edit_json,
    edit_row,
    export,
    make_dataset,
    read_rows,
    sources,
    state,
    table_of,
)
from tests.support.meanings import FLAG_FEATURES, last_frame_flags, subtask_at
from tests.support.shown import table
from tests.support.v3 import set_columns


def tables(root, count=3, **row):
    return make_dataset(root, [{"length": 30} | row] * count, cameras=())


def subsets(raw):
    return "".join(row["subset"][0] for row in list_episodes(raw))


def test_a_tag_is_not_sent_with_an_episode_that_failed_out_of_its_mixs_query(tmp_path, server):
    raw = tables(tmp_path / "raw")
    set_verdict(raw, "all", "pass")
    inner = merge_datasets(tmp_path / "inner", [raw], where="verdict = 'pass'")
    mixes = [inner, merge_datasets(tmp_path / "outer", [inner])]
    for mix in mixes:
        export(mix, tag="v1")
    set_verdict(raw, 1, "fail")
    for mix in mixes:
        assert [row["episode_index"] for row in list_episodes(mix)] == [0, 2]
        with pytest.raises(EvaError, match="rejected"):
            upload_accepted(mix, "v3", tag="v1", config=server.config())


def test_a_failure_holds_where_the_match_is_doubtful(tmp_path):
    raw = tables(tmp_path / "raw")
    edit_episodes(raw, 1, outcome="failure")
    set_columns(table_of(raw, 1), action=(state(1, 30) * 2).tolist())
    assert list_episodes(raw)[1]["is_doubtful"]
    assert sources(export(raw).rejected) == [1]


def test_appending_carries_later_rejections_to_every_range_and_adds_none_twice(tmp_path):
    raw, target = tables(tmp_path / "raw"), tmp_path / "target"
    edit_episodes(raw, 0, trim="1:10,13:30", task=["pick", "place"])
    import_dataset(raw, target, Workers(1))
    set_verdict(raw, 0, "fail")
    edit_episodes(raw, 2, outcome="failure")
    assert import_dataset(raw, target, Workers(1), append=True).episodes == 0
    assert subsets(target) == "rrar"


def test_an_import_makes_no_failure_of_a_success_that_was_trimmed(tmp_path):
    episodes = [{"length": 30, "columns": last_frame_flags(30)}] * 2
    raw = make_dataset(tmp_path / "raw", episodes, cameras=(), features=FLAG_FEATURES)
    edit_episodes(raw, 0, trim=":10")
    import_dataset(raw, tmp_path / "target", Workers(1))
    assert [row["outcome"] for row in list_episodes(tmp_path / "target")] == [None, "success"]


@pytest.mark.parametrize("length", [11, 12])
def test_a_reward_that_is_minus_one_until_success_keeps_its_success(tmp_path, length):
    columns = last_frame_flags(length) | {"next.reward": np.float32([-1] * (length - 1) + [0])}
    raw = make_dataset(
        tmp_path / "raw", [{"length": length, "columns": columns}], cameras=(), features=FLAG_FEATURES
    )
    written = table(export(merge_datasets(tmp_path / "mix", [raw], fps=15)).accepted)
    assert written["next.reward"].to_pylist() == [-1] * 5 + [0]


def test_labelling_one_episode_leaves_the_others_own_subtasks_whole(tmp_path):
    raw = tables(tmp_path / "raw")
    spans = [{"start": 0, "end": 30, "text": "reach", "object": "cup"}]
    overlapping = {
        "dense_subtask_names": ["a", "b"],
        "dense_subtask_start_frames": [0, 5],
        "dense_subtask_end_frames": [5, 29],
    }
    edit_row(raw, 0, sub_tasks=spans, sparse_subtask_names=["whole"], sparse_subtask_start_times=[0])
    edit_row(raw, 1, **overlapping)
    edit_episodes(raw, 2, subtasks={0: "mine"})
    accepted = export(raw).accepted
    first, second, _ = read_rows(accepted / "meta/episodes.jsonl")
    assert (first["sub_tasks"], first["sparse_subtask_names"]) == (spans, ["whole"])
    assert overlapping.items() <= second.items()
    frames = table(accepted).to_pylist()[34:37]
    assert [subtask_at(each["language_persistent"], each["timestamp"]) for each in frames] == ["a", "b", "b"]


def test_a_property_of_a_declared_kind_follows_its_frame(tmp_path):
    raw = tables(tmp_path / "raw")
    edit_json(raw / "meta/info.json", field_kinds={"grasp_frame": "frame"})
    edit_episodes(raw, 0, trim="2:", properties={"grasp_frame": 5})
    assert read_rows(export(raw).accepted / "meta/episodes.jsonl")[0]["grasp_frame"] == 3


def test_a_property_may_be_named_like_one_of_the_spreadsheets_columns(tmp_path):
    raw = tables(tmp_path / "raw", notes="dusty")
    (tmp_path / "cups.csv").write_text(done("episodes", raw, "--csv"))
    assert answer("qc", raw, "--from", tmp_path / "cups.csv") == {"changed": []}


def test_a_mix_opens_when_its_query_no_longer_works_but_is_not_exported(tmp_path):
    raw = tables(tmp_path / "raw")
    assert list_episodes(raw, where="outcome LIKE 's%' OR subtask_confidence < 0.5") == []
    edit_episodes(raw, 0, properties={"operator": "a"}, trim="0:9,9:", task=["a", "b"])
    mix = merge_datasets(tmp_path / "mix", [raw], where="operator = 'a'", tasks={"a": "c"})
    assert diff_versions(mix, export(mix).version)["changed"] == []
    edit_episodes(raw, 0, properties={"operator": None})
    done("status", mix)
    assert "names 'operator', which no episode has" in refusal("export", mix)


def test_an_import_of_a_relabelled_export_has_one_set_of_subtasks(tmp_path):
    edit_episodes(raw := tables(tmp_path / "raw"), "all", subtasks={0: "old"})
    again = shutil.copytree(export(raw, "lerobot_v21").accepted, tmp_path / "again")
    edit_episodes(again, 1, subtasks={0: "reach", 10: "lift"})
    done("import", again, imported := tmp_path / "imported")
    assert pq.read_table(table_of(imported, 1))["subtask"].to_pylist() == ["reach"] * 10 + ["lift"] * 20


def test_subtasks_that_were_imported_are_exported_frame_by_frame(tmp_path):
    edit_episodes(raw := tables(tmp_path / "raw"), "all", subtasks={0: "reach", 10: "lift"})
    done("import", raw, imported := tmp_path / "imported")
    again = shutil.copytree(export(imported).accepted, tmp_path / "again")
    without_language = merge_datasets(tmp_path / "mix", [again], drop=["language_persistent"])
    export(without_language)
    for source in (imported, without_language):
        written = pq.read_table(table_of(export(source, "lerobot_v21").accepted, 0))
        assert written["subtask"].to_pylist() == ["reach"] * 10 + ["lift"] * 20


def test_a_success_that_a_trim_withdrew_is_not_listed_and_not_chosen(tmp_path):
    edit_episodes(raw := tables(tmp_path / "raw", outcome="success"), 1, trim=":10")
    assert [row["outcome"] for row in list_episodes(raw)] == ["success", None, "success"]
    assert [row["episode_index"] for row in list_episodes(raw, where="outcome IS NULL")] == [1]


def test_has_outcome_follows_a_decision_about_an_export(tmp_path):
    edit_episodes(raw := tables(tmp_path / "raw"), 1, outcome="success")
    again = shutil.copytree(export(raw, "lerobot_v21", keep_failures=True).accepted, tmp_path / "again")
    edit_episodes(again, 0, outcome="success")
    edit_episodes(again, 1, trim=":10")
    accepted = export(again, "lerobot_v21").accepted
    known = [set(pq.read_table(table_of(accepted, n))["has_outcome"].to_pylist()) for n in range(3)]
    assert known == [{True}, {False}, {False}]


def test_the_ranges_of_an_imported_take_are_held_out_together(tmp_path):
    edit_episodes(raw := tables(tmp_path / "raw", 2), "all", trim="0:8,8:16,16:24,24:30")
    done("import", raw, imported := tmp_path / "imported")
    done("edit", imported, "all", "--validation", "0.3")
    splits = [row["split"] for row in list_episodes(imported)]
    assert sorted([set(splits[:4]), set(splits[4:])], key=sorted) == [{"train"}, {"val"}]


def test_append_refuses_another_unit(tmp_path):
    degrees = pa.array((57.3 * (state(0, 30) + 1)).tolist(), pa.list_(pa.float32()))
    done("import", tables(tmp_path / "radians"), raw := tmp_path / "raw")
    other = tables(tmp_path / "degrees", 1, columns={"action": degrees})
    assert "other units or zeros in action" in refusal("import", other, raw, "--append")
    assert len(list_episodes(raw)) == 3


@pytest.mark.parametrize(
    "table", ["episode_id,note\n0,secret\n", "file,note\nepisode_000000.parquet,secret\n"]
)
def test_a_table_that_names_episodes_otherwise_does_not_ship_a_rejected_ones_row(tmp_path, table):
    set_verdict(raw := tables(tmp_path / "raw"), 0, "fail")
    (raw / "meta/notes.csv").write_text(table)
    assert not (export(raw).accepted / "meta/notes.csv").exists()


def test_a_pause_that_a_trim_left_out_is_cut_again_once_the_trim_is_wider(tmp_path):
    values = np.r_[np.arange(20), np.full(30, 20), np.arange(21, 41)][:, None].repeat(3, axis=1) / 30
    columns = dict.fromkeys(
        ("observation.state", "action"), pa.array(values.tolist(), pa.list_(pa.float32()))
    )
    done("edit", raw := tables(tmp_path / "raw", 1, length=70, columns=columns), 0, "--cut-pauses")
    cut = list_episodes(raw)[0]["pauses"]
    assert cut
    for trim, pauses in ((":15", None), (":69", cut)):
        edit_episodes(raw, 0, trim=trim)
        assert list_episodes(raw)[0]["pauses"] == pauses


def test_a_property_of_two_types_is_plain_text_in_the_episode_table(tmp_path):
    edit_episodes(raw := tables(tmp_path / "raw"), 0, properties={"n": "007"})
    edit_episodes(raw, 1, properties={"n": 7})
    rows = pq.read_table(export(raw).accepted / "meta/episodes/chunk-000/file-000.parquet")
    assert rows["n"].to_pylist() == ["007", "7", None]


def test_a_sheet_whose_tasks_cannot_be_told_apart_is_refused(tmp_path):
    done("edit", raw := tables(tmp_path / "raw"), 0, "--trim", "0:9,20:30", "--task", "a / b", "--task", "c")
    (sheet := tmp_path / "sheet.csv").write_text("episode_index,task\n0,a / b / d\n")
    assert "another number of parts" in refusal("qc", raw, "--from", sheet)


@pytest.mark.parametrize("stated", [None, "30", 12, 50])
def test_the_last_subtask_lasts_to_the_end_whatever_length_the_row_states(tmp_path, stated):
    raw = tables(tmp_path / "raw")
    edit_row(raw, 0, length=stated)
    edit_episodes(raw, 0, subtasks={0: "reach", 10: "lift"})
    assert open_dataset(raw).episodes[0].subtasks == [(0, 10, "reach"), (10, 30, "lift")]
    [exported, *_] = read_rows(export(raw).accepted / "meta/episodes.jsonl")
    assert exported["dense_subtask_end_frames"] == [9, 29]


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_mix_chooses_by_the_frames_task_whatever_the_cache_knows(tmp_path, is_nested):
    raw = make_dataset(tmp_path / "cups/raw", [{"task": "pour"}, {"task": "stack"}, {"task": "pour"}])
    edit_row(raw, 1, tasks=["pour"])
    source = merge_datasets(tmp_path / "inner", [raw]) if is_nested else raw
    mix = merge_datasets(tmp_path / "mix", [source], where="task = 'stack'")
    assert sources(export(mix).accepted) == [1]
