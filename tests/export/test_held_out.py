"""Held-out episodes are a dataset of their own, which no trainer finds by accident."""

import fnmatch
import os
import shutil
import subprocess

import numpy as np
import pytest

from eva_pipeline import edit_episodes, list_episodes, merge_datasets, open_export, verify_export
from eva_pipeline.formats.registry import FORMATS
from tests.support.commands import answer, done, refusal
from tests.support.datasets import (
    export,
    flip_byte,
    make_dataset,
    read_json,
    read_rows,
    sources,
    state,
)
from tests.support.tools import make_v21, takes_in


@pytest.fixture
def split(tmp_path):
    rows = [{"qc_verdict": "fail"}, {}, {}, {}, {}]
    return make_dataset(tmp_path / "cups/raw", rows, splits={"train": "0:3", "val": "3:4", "test": "4:5"})


def held_out(raw):
    return [row["episode_index"] for row in list_episodes(raw) if row["split"] != "train"]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_has_them_apart_with_their_own_statistics(split, name):
    made = export(split, name)
    assert (takes_in(made.accepted), takes_in(made.held_out)) == ([1, 2], [3, 4])
    assert made.held_out == made.accepted / "val"
    for folder, takes in ((made.accepted, [1, 2]), (made.held_out, [3, 4])):
        values = np.concatenate([state(take, 4) for take in takes])
        stated = read_json(folder / "meta/stats.json")["observation.state"]
        np.testing.assert_allclose(stated["mean"], values.mean(axis=0), atol=1e-6)
        assert (sources(folder), open_export(folder).info.fields["splits"]) == (takes, {"train": "0:2"})
        subprocess.run(["sha256sum", "--quiet", "-c", "meta/SHA256SUMS"], cwd=folder, check=True)
    assert [row["source_split"] for row in open_export(made.held_out).episodes] == ["val", "test"]
    assert verify_export(split, name, deep=True, workers=1).passed


def test_a_loader_that_walks_the_folder_for_hdf5_files_finds_only_training_episodes(split):
    made = export(split, "aloha")
    found = [name for _, _, names in os.walk(made.accepted) for name in fnmatch.filter(names, "*.hdf5")]
    assert sorted(found) == ["episode_0.hdf5", "episode_1.hdf5"]


def test_damage_to_them_fails_verification_and_is_mended(split):
    made = export(split)
    flip_byte(made.held_out / "data/chunk-000/file-000.parquet")
    assert "accepted/val/data/chunk-000/file-000.parquet" in refusal("verify", split)
    assert takes_in(export(split).held_out) == [3, 4]


def test_their_folder_is_an_export_too_and_is_never_changed(split):
    made = export(split)
    assert "is an export" in refusal("qc", made.held_out, 0, "fail")
    done("inspect", made.held_out)
    assert export(made.held_out, "v21").path.parent.name == "lerobot_v3_accepted_val_export"
    assert verify_export(split, "v3", workers=1).passed


def test_the_folder_goes_once_nothing_is_held_out(split):
    export(split)
    edit_episodes(split, "all", split="train")
    made = export(split)
    assert (made.held_out, (made.accepted / "val").exists()) == (None, False)


def test_a_tag_and_a_rebuild_have_them_apart_too(split):
    version = export(split, tag="first").version
    edit_episodes(split, "all", split="train")
    export(split)
    for made in (
        export(split, as_of=version, tag="first"),
        export(split, "hdf5", as_of=version, tag="again"),
    ):
        assert (takes_in(made.accepted), takes_in(made.held_out)) == ([1, 2], [3, 4])


def test_a_task_that_is_all_held_out_is_named(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{"task": "stack"}, {"task": "pour"}], cameras=())
    edit_episodes(raw, 1, split="val")
    assert any("'pour'" in warning for warning in export(raw).record.warnings)


def test_a_share_without_a_mix_is_taken_task_by_task_and_can_be_undone_until_exported(tmp_path, caplog):
    tasks = ["stack"] * 10 + ["pour"] * 5 + ["rare"]
    raw = make_dataset(tmp_path / "raw", [{"task": task} for task in tasks], cameras=())
    assert "3 of the 16 accepted are held out" in done("edit", raw, "all", "--validation", 0.2)
    chosen = held_out(raw)
    assert sorted(tasks[index] for index in chosen) == ["pour", "stack", "stack"]
    done("edit", raw, "all", "--validation", 0.2)
    done("edit", raw, "all", "--undo")
    assert {row["split"] for row in list_episodes(raw)} == {"train"}
    done("edit", raw, "all", "--undo")
    assert answer("export", raw)["exports"]["lerobot_v3"]["held_out"]["source_episode_indices"] == chosen
    refusal("edit", raw, "all", "--undo")
    assert "Only --split moves" in caplog.text and held_out(raw) == chosen


def test_a_share_can_change_until_it_is_exported_and_then_only_new_takes_count(tmp_path):
    raw = make_v21(tmp_path / "raw", range(10), cameras=())
    export(raw)  # It has no validation split to stay on one side of.
    edit_episodes(raw, "all", validation=0.5)
    edit_episodes(raw, "all", validation=0.2)
    first = sources(export(raw).held_out)
    assert len(first) == 2
    make_v21(raw, range(14), cameras=())
    export(raw)
    make_v21(raw, range(20), cameras=())
    edit_episodes(raw, "all", validation=0.3)
    assert (len(held_out(raw)), [index for index in held_out(raw) if index < 14]) == (6, first)
    edit_episodes(raw, "all", validation=0)
    assert held_out(raw) == first


def test_a_share_leaves_a_split_that_a_person_gave(tmp_path):
    raw = make_v21(tmp_path / "raw", range(4), cameras=())
    edit_episodes(raw, "0-2", split="train")
    edit_episodes(raw, "all", validation=0.7)
    assert held_out(raw) == [3]


def test_a_later_copy_of_a_held_out_take_is_not_trained_on(tmp_path):
    raw = make_v21(tmp_path / "raw", [0, 1, 2])
    edit_episodes(raw, 1, split="val")
    made = export(make_v21(raw, [0, 1, 2, 1, 3]))
    assert (takes_in(made.accepted), takes_in(made.held_out)) == ([0, 2, 3], [1, 1])


@pytest.mark.parametrize("share", ["1", "10", "-0.1", "nan"])
def test_what_is_no_share_is_refused(split, share):
    assert "Give one from 0 to under 1" in refusal("edit", split, "all", "--validation", share)


def test_a_mix_keeps_exported_takes_on_their_sides_whatever_else_changes(tmp_path):
    monday = make_v21(tmp_path / "monday/raw", range(10))
    tuesday = make_v21(tmp_path / "tuesday/raw", [*range(10, 15), 0, 1, 2, 3, 4])
    mix = merge_datasets(tmp_path / "week", [monday], validation=0.2)
    first = export(mix)
    before = takes_in(first.held_out)
    done("qc", mix, before[0], "fail")
    (mix / "mix.toml").write_text(f'sources = ["{tuesday}", "{monday}"]\nvalidation = 0.4\n')
    made = export(mix)
    training, validation = set(takes_in(made.accepted)), set(takes_in(made.held_out))
    assert before[1] in validation
    assert not training & validation
    assert training >= set(range(10)) - set(before)
    assert validation & set(range(10, 15))


def test_a_mix_that_is_not_exported_yet_leaves_each_task_something_after_a_verdict(tmp_path):
    mix = merge_datasets(
        tmp_path / "week", [make_v21(tmp_path / "raw", range(2), cameras=())], validation=0.5
    )
    [chosen] = held_out(mix)
    done("qc", mix, 1 - chosen, "fail")
    assert sources(export(mix).accepted) == [chosen]


def test_appending_the_held_out_folder_to_an_import_gives_the_split_back(split, tmp_path):
    delivered = shutil.copytree(export(split, "v21").accepted, tmp_path / "delivered")
    assert "val" in str(answer("import", delivered, tmp_path / "again")["warnings"])
    done("import", delivered / "val", tmp_path / "again", "--append")
    assert held_out(tmp_path / "again") == [2, 3]
    assert len(read_rows(tmp_path / "again/meta/episodes.jsonl")) == 4


def test_no_card_says_otherwise(split):
    (split / "README.md").write_text(f"```json\n{(split / 'meta/info.json').read_text()}\n```\n")
    made = export(split)
    for folder in (made.accepted, made.held_out):
        assert '"val"' not in (folder / "README.md").read_text()
