"""With no flags, what ships is safe to train on."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

from eva_pipeline import EvaError, list_episodes, open_export, verify_export
from eva_pipeline.export import building
from tests.support.commands import answer, cli, done, refusal
from tests.support.datasets import (
    export,
    make_dataset,
    overwrite_packet,
    read_json,
    read_rows,
    snapshot,
    sources,
    state,
    table_of,
    video_of,
    write_video,
)
from tests.support.tools import change_columns

LENGTH = 12
EFFORT = {"observation.effort": {"dtype": "float32", "shape": [3], "names": ["a", "b", "c"]}}


def with_value(episode, where, value=np.nan, column="action"):
    values = state(episode, LENGTH)
    values[where] = value
    return {"length": LENGTH, "columns": {column: pa.array(values.tolist(), pa.list_(pa.float32()))}}


def dataset(tmp_path, episodes, **options):
    return make_dataset(tmp_path / "cups/raw", episodes, **{"cameras": ()} | options)


@pytest.mark.parametrize("name", ["v21", "v3", "hdf5"])
@pytest.mark.parametrize(("column", "value"), [("action", np.nan), ("observation.state", -np.inf)])
def test_a_value_that_is_not_finite_rejects_its_episode(tmp_path, name, column, value):
    raw = dataset(tmp_path, [{}, with_value(1, (7, 0), value, column), {}])
    before = snapshot(raw)
    made = export(raw, name)
    [row] = read_rows(made.rejected / "meta/episodes.jsonl")
    assert sources(made.accepted) == [0, 2]
    assert row["quality_issues"][0]["detail"] == f"NaN or infinity in {column}, in frame 7"
    assert snapshot(raw) == before
    assert [(each["subset"], each["findings"]) for each in list_episodes(raw)][1] == (
        "rejected",
        ["non_finite_value"],
    )
    assert answer("diff", raw, made.version)["added"] == []
    assert export(raw, name).was_current


def test_a_pass_is_refused_with_the_frames_and_the_trim_that_then_ships_it(tmp_path):
    raw = dataset(tmp_path, [{}, with_value(1, [3, 4, 11])])
    done("edit", raw, 1, "--trim", "1:")
    done("qc", raw, 1, "pass")
    said = refusal("export", raw, "--skip-broken", "--no-strict")
    assert "in frames 3-4, 11" in said
    assert "edit RAW 1 --trim 5:11" in said
    done("edit", raw, 1, "--trim", "5:11")
    assert sources(export(raw).accepted) == [0, 1]


def test_a_trim_lifts_the_flag_that_inspection_gave_for_it_and_an_undo_brings_it_back(tmp_path):
    raw = dataset(tmp_path, [with_value(0, 2), {}])
    done("inspect", raw)
    assert answer("edit", raw, 0, "--trim", "3:")["episodes"][0]["subset"] == "accepted"
    assert answer("edit", raw, 0, "--undo")["episodes"][0]["subset"] == "rejected"


def test_a_channel_of_the_state_that_is_never_measured_is_one_message_and_can_be_repaired(tmp_path):
    raw = dataset(tmp_path, [with_value(n, np.s_[:, 1], column="observation.state") for n in range(6)])
    assert done("inspect", raw).count("observation.state (b) has no finite value") == 1
    said = refusal("export", raw)
    assert (said.count("observation.state (b)"), "--repair" in said) == (1, True)
    made = export(raw, repair=True)
    assert sources(made.accepted) == list(range(6))
    np.testing.assert_array_equal(
        open_export(made.accepted).column(2, "observation.state"), state(2, LENGTH) * [1, 0, 1]
    )


def test_such_a_channel_of_another_column_rejects_nothing(tmp_path):
    episodes = [with_value(n, np.s_[:, 2], column="observation.effort") for n in range(3)]
    raw = dataset(tmp_path, episodes, features=EFFORT)
    assert "0 red" in done("inspect", raw)
    made = export(raw)
    assert sources(made.accepted) == [0, 1, 2]
    assert sum("observation.effort (c)" in warning for warning in made.record.warnings) == 1


def test_a_channel_that_only_one_episode_lacks_is_that_episodes_fault(tmp_path):
    raw = dataset(tmp_path, [{}, with_value(1, np.s_[:, 0])])
    assert sources(export(raw).accepted) == [0]
    assert answer("inspect", raw)["changed"] == [1]


def black(raw, episode):
    write_video(video_of(raw, episode), [np.zeros((64, 64, 3), np.uint8)] * 4)


def test_inspection_rejects_a_black_camera_until_someone_passes_it(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{}, {}, {}])
    black(raw, 1)
    before = snapshot(raw)
    done("inspect", raw, "--no-apply")
    assert snapshot(raw) == before
    assert "3 of the accepted episodes were never inspected" in cli("export", raw).stderr
    assert "Rejected: episode 1." in done("inspect", raw)
    assert answer("export", raw)["uninspected"] == []
    assert sources(export(raw).accepted) == [0, 2]
    done("qc", raw, 1, "pass")
    done("inspect", raw)
    assert sources(export(raw).accepted) == [0, 1, 2]


def test_only_the_episodes_that_came_since_count_as_never_inspected(tmp_path):
    raw = dataset(tmp_path, [{}, {}])
    done("inspect", raw)
    done("edit", raw, 0, "--trim", "1:")
    assert export(dataset(tmp_path, [{}, {}, {}])).uninspected == [2]


def test_inspecting_a_mix_rejects_in_its_sources(tmp_path):
    raw = make_dataset(tmp_path / "monday/raw", [{}, {}])
    black(raw, 0)
    done("merge", tmp_path / "week", raw)
    assert answer("inspect", tmp_path / "week")["changed"] == [0]
    assert sources(export(raw).accepted) == [1]


def off_grid(tmp_path):
    times = pa.array([0, 0.04, 0.07, 0.11], pa.float32())
    return dataset(tmp_path, [{"columns": {"timestamp": times}}, {}])


def first_times(made):
    return open_export(made.accepted).column(0, "timestamp").tolist()


def test_lerobots_formats_are_retimed_and_the_others_keep_their_times_in_one_version(tmp_path):
    raw = off_grid(tmp_path)
    exports = answer("export", raw, "--format", "all")["exports"]
    assert len({each["version"] for each in exports.values()}) == 1
    assert first_times(export(raw, "v21")) == first_times(export(raw)) == pytest.approx(np.arange(4) / 30)
    assert first_times(export(raw, "hdf5")) == pytest.approx([0, 0.04, 0.07, 0.11])


def test_what_would_not_load_is_refused_by_the_sources_numbers_each_time(tmp_path):
    times = pa.array([0, 0.04, 0.07, 0.11], pa.float32())
    raw = dataset(tmp_path, [{"qc_verdict": "fail"}, {}, {"columns": {"timestamp": times}}])
    assert "episode 2: timestamp is off the fps grid" in refusal("export", raw, "--no-retime")
    done("export", raw, "--no-retime", "--no-strict")
    assert "--no-strict" in refusal("export", raw)
    done("export", raw, "--retime")


@pytest.mark.parametrize(
    ("name", "chosen"),
    [("hdf5", {"retime": True}), ("hdf5", {"compression": "none"}), ("v3", {"require_review": True})],
)
def test_a_second_export_keeps_the_options_that_shaped_the_first(tmp_path, name, chosen):
    raw = off_grid(tmp_path)
    first = export(raw, name, **chosen)
    done("qc", raw, 0, "pass")
    assert export(raw, name).record.options == first.record.options


def test_one_of_those_is_switched_off_by_name(tmp_path):
    raw = dataset(tmp_path, [{}])
    done("export", raw, "--require-review")
    done("export", raw, "--no-require-review")
    assert sources(export(raw).accepted) == [0]


def test_permission_to_rebuild_a_lost_list_is_not_kept(tmp_path):
    raw = dataset(tmp_path, [{}, {}])
    export(raw, repair=True)
    (raw / "meta/episodes.jsonl").unlink()
    assert "--repair" in refusal("export", raw)


def test_the_python_api_reads_the_settings(tmp_path):
    raw = dataset(tmp_path, [{}, {"qc_verdict": "pass"}])
    (tmp_path / "eva.toml").write_text("[pipeline]\nrequire_review = true\n")
    assert sources(export(raw, require_review=False).accepted) == [1]


def test_permission_to_skip_covers_the_named_episodes_and_no_other(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{}] * 4)
    video_of(raw, 1).unlink()
    done("export", raw, "--skip-broken")
    done("qc", raw, 0, "fail")
    assert sources(export(raw).accepted) == sources(export(raw, "v21").accepted) == [2, 3]
    video_of(raw, 3).unlink()
    for _ in range(2):  # Inspection does not excuse it either.
        said = refusal("export", raw)
        assert ("episode 3" in said, "episode 1" in said) == (True, False)
        done("inspect", raw)


def test_damage_that_only_inspection_sees_stops_the_export_too(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{"length": 30}] * 2)
    overwrite_packet(video_of(raw, 1), 0, keep=700)
    done("inspect", raw)
    assert "episode 1" in refusal("export", raw)


def test_a_failed_episode_that_is_broken_is_left_out_by_name_and_nothing_more_is_decoded(
    tmp_path, monkeypatch
):
    raw = make_dataset(tmp_path / "raw", [{}] * 3)
    video_of(raw, 1).unlink()
    done("qc", raw, 1, "fail")
    monkeypatch.setattr("eva_pipeline.catalog.scanning.exactly", None)
    assert "Left out as broken: episode 1" in done("export", raw)
    done("qc", raw, 1, "pass")
    assert "episode 1" in refusal("export", raw)


def test_so_is_one_whose_damage_shows_only_in_decoding(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{"length": 30}, {"length": 30, "qc_verdict": "fail"}])
    overwrite_packet(video_of(raw, 1), 0, keep=700)
    assert [each.index for each in export(raw, "hdf5").record.skipped] == [1]


def test_a_fault_of_every_episode_is_one_line(tmp_path):
    raw = dataset(tmp_path, [{}] * 9)
    change_columns(raw, action=lambda values: values[:, :2])
    said = refusal("export", raw).splitlines()
    assert (len(said), "episodes 0-8" in said[1]) == (3, True)


def seldom_moving(tmp_path):
    values = np.zeros((300, 3), np.float32)
    values[:, 0], values[5, 1] = np.arange(300), 4
    return dataset(
        tmp_path, [{"length": 300, "columns": {"action": pa.array(values.tolist(), pa.list_(pa.float32()))}}]
    )


def test_equal_quantiles_of_a_channel_that_moves_become_its_range(tmp_path):
    made = export(seldom_moving(tmp_path))
    stated = read_json(made.accepted / "meta/stats.json")["action"]
    assert (stated["q01"], stated["q99"]) == (pytest.approx([2.99, 0, 0]), pytest.approx([296.01, 4, 0]))
    assert any("action (b)" in warning for warning in made.record.warnings)


@pytest.mark.parametrize(("name", "value"), [("is_normalised", lambda name: False), ("FLAT_SHARE", 0.99)])
def test_verification_refuses_quantiles_that_are_left_equal_or_widened_without_cause(
    tmp_path, monkeypatch, name, value
):
    monkeypatch.setattr(f"{building.with_usable_quantiles.__module__}.{name}", value)
    with pytest.raises(EvaError, match="the quantiles of action"):
        export(seldom_moving(tmp_path))


@pytest.mark.parametrize(
    "lose", [lambda raw: shutil.rmtree(raw / "data"), lambda raw: table_of(raw, 1).unlink()]
)
def test_verify_fails_while_the_source_lacks_files_and_holds_nothing_against_the_export(tmp_path, lose):
    raw = dataset(tmp_path, [{}, {}])
    export(raw)
    backup = shutil.copytree(raw / "data", tmp_path / "backup")
    lose(raw)
    assert "the source lacks files of" in refusal("verify", raw)
    assert not verify_export(raw, "v3", workers=1).passed
    shutil.copytree(backup, raw / "data", dirs_exist_ok=True)
    assert "current" in done("status", raw)


def test_verify_fails_when_nothing_could_be_compared(tmp_path):
    raw = dataset(tmp_path, [{}, {}])
    export(raw)
    done("edit", raw, "all", "--trim", "1:")
    assert "none of its episodes is in the source as it was" in refusal("verify", raw)


def test_rewriting_an_exports_statistics_leaves_its_tag_whole(tmp_path):
    raw = dataset(tmp_path, [{}])
    export(raw, tag="paper")
    (export(raw).accepted / "meta/stats.json").write_text("{}")
    assert verify_export(raw, "v3", tag="paper", workers=1).passed


def test_nothing_is_left_in_hugging_faces_cache_and_its_revisions_share_their_exports(tmp_path):
    repository = tmp_path / "hub/datasets--lab--cups"
    first, second = (
        make_dataset(repository / "snapshots" / name, [{}] * n) for name, n in (("a1", 2), ("b2", 3))
    )
    before = sorted(repository.rglob("*"))
    for command in (["inspect"], ["qc", 0, "fail"], ["export"], ["verify"], ["status"]):
        done(command[0], first, *command[1:])
    made = export(second)
    assert (sources(made.accepted), made.path.is_relative_to(tmp_path / "home")) == ([1, 2], True)
    assert sorted(repository.rglob("*")) == before


def test_an_import_leaves_nothing_beside_its_dataset(tmp_path):
    done("import", dataset(tmp_path, [{}]), tmp_path / "imports/cups")
    assert [path.name for path in (tmp_path / "imports").iterdir()] == ["cups"]
