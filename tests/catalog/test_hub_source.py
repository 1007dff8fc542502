"""`hf://` through the real client, against the stand-in."""

import shutil

import pytest
from huggingface_hub import constants

from eva_pipeline import EvaError, list_episodes, list_versions, merge_datasets, open_dataset, set_verdict
from tests.support.commands import answer, done, refusal
from tests.support.datasets import CAMERAS, export, label, make_dataset, sources
from tests.support.hub import Refusal
from tests.support.v3 import make_v3

CUPS = "hf://lab/cups"


@pytest.fixture
def cups(raw, hub):
    return hub.publish("lab/cups", raw)


def fetched(hub, folder):
    return sorted({int(file.split("_")[-1][:6]) for file in hub.downloads if file.startswith(folder)})


def test_a_listing_fetches_no_video_and_an_export_none_of_a_rejected_episode(cups, hub):
    assert [row["subset"] for row in answer("episodes", CUPS)["episodes"]].count("accepted") == 3
    set_verdict(CUPS, 4, "fail")
    assert fetched(hub, "videos") == []
    exported = answer("export", CUPS)
    assert exported["exports"]["lerobot_v3"]["accepted"]["source_episode_indices"] == [0, 2]
    assert fetched(hub, "videos") == [0, 2] and "episodes 1, 3-4, left on the Hub" in exported["warnings"][0]
    assert export(CUPS).was_current and "broken" not in done("status", CUPS)
    whole = export(CUPS, fetch_rejected=True)
    assert (sources(whole.accepted), sources(whole.rejected)) == ([0, 2], [1, 3, 4])
    assert len(hub.downloads) == len(set(hub.downloads))


def test_a_v3_dataset_needs_only_the_shards_of_its_accepted_episodes(tmp_path, hub):
    hub.publish("lab/cups", make_v3(tmp_path / "v3", range(4), per_shard=2))
    set_verdict(CUPS, [0, 2, 3], "fail")
    done = export(CUPS)
    assert (sources(done.accepted), sources(done.rejected)) == ([1], [0])
    assert not [file for file in hub.downloads if file.endswith("001.mp4")]


def test_every_command_takes_it(cups, tmp_path, server):
    done("check", CUPS)
    for command in (
        ["inspect", "--no-apply"],
        ["edit", 0, "--trim", "1:"],
        ["report"],
        ["export"],
        ["verify"],
    ):
        done(command[0], CUPS, *command[1:])
    done("upload", CUPS, "--config", server.config())
    assert sources(server.remote_dir / "cups_lerobot_v3") == [0, 2, 4]
    assert answer("import", CUPS, tmp_path / "copy")["episodes"] == 5


def test_a_notebook_fetches_what_it_looks_at(cups, hub):
    assert label(open_dataset(CUPS).episodes[2].frame(CAMERAS[1], 3)) == (2, 1, 3)
    assert fetched(hub, "videos") == [2]


def test_it_works_offline_as_far_as_it_is_cached_and_never_calls_the_rest_broken(cups, monkeypatch):
    first = export(CUPS)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert export(CUPS, "v21").version == first.version
    set_verdict(CUPS, 3, "pass")
    with pytest.raises(EvaError, match=r"cannot be reached.*episode_000003.mp4 has not been fetched"):
        export(CUPS, skip_broken=True)


def test_a_version_and_a_mix_pin_the_commit_and_a_verdict_follows_to_the_next(cups, tmp_path, hub):
    pinned = f"{CUPS}@{cups.resolve('main')}"
    set_verdict(CUPS, 0, "fail")
    first, mix = export(CUPS), merge_datasets(tmp_path / "mix", [CUPS])
    assert list_versions(CUPS)[0]["addresses"] == [pinned] and pinned in (mix / "mix.toml").read_text()
    shorter = make_dataset(tmp_path / "next", [{"length": 6}])
    cups.commit(hub.publish("lab/next", shorter).files())
    assert [row["subset"] for row in list_episodes(CUPS)] == ["rejected"]
    with pytest.raises(EvaError, match=pinned):
        export(CUPS, as_of=first.version, tag="old")
    assert sources(export(pinned, as_of=first.version, tag="old").accepted) == [2, 4]
    shutil.rmtree(constants.HF_HUB_CACHE)
    assert sources(export(mix).accepted) == [2, 4]


@pytest.mark.parametrize(
    ("address", "refused", "cause"),
    [
        ("hf://lab/plates", None, "missing or private"),
        (f"{CUPS}@v9", None, "no such revision"),
        ("hf://cups", None, "Write hf://owner/name"),
        ("hf://lab/empty", None, "no LeRobot dataset"),
        (CUPS, Refusal(403, "Restricted", "GatedRepo"), "gated"),
        (CUPS, Refusal(401, "Who are you?", "RepoNotFound"), "missing or private"),
    ],
)
def test_what_cannot_be_opened_is_one_clear_line(cups, hub, address, refused, cause):
    def refuse():
        if refused:
            raise refused

    hub.add("lab/empty")
    hub.before["download"] = refuse
    [line] = refusal("episodes", address).splitlines()
    assert cause in line


def test_a_pass_outranks_the_fail_in_a_row_that_cannot_be_edited(cups, raw):
    (raw / "meta").chmod(0o555)
    for dataset in (CUPS, raw):
        set_verdict(dataset, 3, "pass")
        assert sources(export(dataset).accepted) == [0, 2, 3, 4]


def test_neither_a_deleted_cache_nor_a_new_commit_is_taken_for_damage(cups):
    pinned = f"{CUPS}@{cups.resolve('main')}"
    export(CUPS, tag="one")
    shutil.rmtree(constants.HF_HUB_CACHE)
    assert answer("status", CUPS)["datasets"][0]["exports"]["lerobot_v3"]["state"] == "current"
    done("verify", CUPS)
    cups.commit(cups.files() | {"notes.txt": b"new"})
    [dataset] = answer("status", CUPS)["datasets"]
    assert dataset["exports"]["lerobot_v3"]["reasons"] == [f"it was made from {pinned}"]
    assert pinned in refusal("verify", CUPS, "--tag", "one")
    done("verify", pinned, "--tag", "one")
