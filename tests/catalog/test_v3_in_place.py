"""A LeRobot v3.0 dataset is reviewed and exported where it lies."""

import json

import pytest

from eva_pipeline import EvaError, open_export, upload_accepted, verify_export
from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.formats.registry import FORMATS
from eva_pipeline.model.row import Decision
from tests.support.datasets import CAMERAS, export, label, picture, snapshot, sources, write_video
from tests.support.decisions import decide, history, review
from tests.support.processes import run
from tests.support.v3 import KEYFRAME_EVERY_OTHER, VIDEO, into_hub_cache, make_v3

OURS = {"meta/eva_decisions.jsonl"}


@pytest.fixture
def v3(tmp_path):
    return make_v3(tmp_path / "data/cups/raw", range(4))


def takes_in(subset):
    reader, takes = open_export(subset), []
    for episode in range(len(reader.episodes)):
        shown = [label(frame) for frame in reader.frames(episode, CAMERAS[1])]
        takes.append(shown[0][0])
        assert shown == [(takes[-1], 1, frame) for frame in range(reader.episodes[episode]["length"])]
    return takes


def verdicts(raw):
    return [row.verdict for row in read_raw(raw).rows]


@pytest.mark.parametrize("name", FORMATS)
def test_it_exports_and_gains_only_review_files(v3, name):
    before = snapshot(v3)
    review(v3, 1, Decision.FAIL, "杯子掉了")
    done = export(v3, name, deep=True)
    assert (takes_in(done.accepted), takes_in(done.rejected)) == ([0, 2, 3], [1])
    assert open_export(done.rejected).episodes[0]["qc_note"] == "杯子掉了"
    assert {file: sha256 for file, sha256 in snapshot(v3).items() if file not in OURS} == before
    assert run("check", done.accepted).returncode == 0


@pytest.mark.parametrize("name", ["lerobot_v21", "lerobot_v3"])
def test_packets_are_copied_where_an_episode_starts_on_a_keyframe_and_encoded_elsewhere(tmp_path, name):
    done = export(make_v3(tmp_path / "raw", range(4), lengths={1: 5, 2: 7}), name)
    assert takes_in(done.accepted) == [0, 1, 2, 3]
    assert [len(episode.packet_digests) for episode in done.record.episodes] == [2, 2, 0, 2]
    assert any("cannot be cut at a keyframe (episode 2)" in warning for warning in done.record.warnings)


@pytest.mark.parametrize("name", FORMATS)
def test_episodes_of_one_length_in_one_shard_are_never_reused_for_each_other(v3, name):
    recipes = export(v3, name).record.subsets["accepted"].recipes
    assert len({recipe for recipe, _ in recipes.values()}) == len(recipes)
    review(v3, 0, Decision.FAIL)
    done = export(v3, name)
    assert (takes_in(done.accepted), takes_in(done.rejected)) == ([1, 2, 3], [0])


def test_every_command_takes_the_hub_caches_links_and_changes_no_blob(v3, tmp_path, server):
    root = into_hub_cache(v3, tmp_path / "hub")
    blobs = snapshot(root.parents[1] / "blobs")
    run("qc", root, 2, "fail", check=True)
    run("inspect", root, "--apply", check=True)
    decide(root, [Change(index, Decision.PASS) for index in (0, 1, 3)])
    done = export(root)
    assert verify_export(root, "v3", workers=1, deep=True).passed
    [status] = json.loads(run("status", root, "--json").stdout)["datasets"]
    assert (status["name"], status["exports"]["lerobot_v3"]["state"]) == ("cups", "current")
    (tmp_path / "eva.toml").write_text(server.section())
    upload_accepted(root, "v3")
    assert sources(server.remote_dir / "cups_lerobot_v3") == takes_in(done.accepted) == [0, 1, 3]
    assert snapshot(root.parents[1] / "blobs") == blobs


def test_new_episodes_are_unreviewed_and_old_verdicts_stand(v3):
    decide(v3, [Change(1, Decision.FAIL), Change(3, Decision.PASS)])
    export(v3)
    make_v3(v3, range(6), per_shard=4)
    assert verdicts(v3) == [None, "fail", None, "pass", None, None]
    assert takes_in(export(v3).accepted) == [0, 2, 3, 4, 5]


def test_verdicts_and_their_history_follow_renumbered_episodes(v3):
    decide(v3, [Change(1, Decision.PASS), Change(2, Decision.FAIL)])
    make_v3(v3, [0, 2, 3])
    assert verdicts(v3) == [None, "fail", None]
    assert [[entry["qc_verdict"] for entry in history(v3, row.index)] for row in read_raw(v3).rows] == [
        [],
        ["fail"],
        [],
    ]
    done = export(v3)
    assert takes_in(done.accepted) == [0, 3]
    assert any("the takes that were episode 1 are gone" in warning for warning in done.record.warnings)


def test_a_rejection_that_fits_two_episodes_lets_neither_ship_unreviewed(v3):
    review(v3, 1, Decision.FAIL)
    make_v3(v3, [1, 0, 1])
    done = export(v3)
    assert sources(done.accepted) == [1]
    assert any(
        warning.startswith("episodes 0, 2: its data has changed or it has a duplicate")
        for warning in done.record.warnings
    )
    decide(v3, [Change(0, Decision.FAIL), Change(2, Decision.PASS)])
    assert sources(export(v3).accepted) == [1, 2]


def test_a_later_verdict_stops_the_upload(v3, tmp_path, server):
    export(v3)
    review(v3, 3, Decision.FAIL)
    (tmp_path / "eva.toml").write_text(server.section())
    with pytest.raises(EvaError, match="the verdict of episode 3 changed"):
        upload_accepted(v3, "v3")


def test_inspection_flags_the_one_episode_of_a_shard_that_is_black(v3):
    pictures = [picture(take, 0, frame) * (take != 2) for take in range(4) for frame in range(6)]
    write_video(v3 / VIDEO.format(CAMERAS[0]), pictures, **KEYFRAME_EVERY_OTHER)
    run("inspect", v3, "--apply", check=True)
    codes = [[issue["code"] for issue in row.issues] for row in read_raw(v3).rows]
    assert ["black_camera" in own for own in codes] == [False, False, True, False]
    assert 2 in sources(export(v3).rejected)


def test_two_changes_to_one_episode_both_count(v3, tmp_path):
    decide(v3, [Change(1, Decision.FAIL), Change(1, note="slow")])
    row = read_raw(v3).rows[1]
    assert (row.verdict, row.note) == ("fail", "slow")
    review(v3, 1, Decision.CLEAR)
    assert read_raw(v3).rows[1].note == "slow" and verdicts(v3) == [None] * 4
