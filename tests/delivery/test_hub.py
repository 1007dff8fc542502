"""The real client against a stand-in for the Hub."""

import json
import os
import subprocess
import traceback
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from huggingface_hub import DatasetCard, snapshot_download

from eva_pipeline import EvaError, open_export, upload_accepted
from eva_pipeline.delivery import upload
from eva_pipeline.delivery.destinations.hub import repository
from eva_pipeline.delivery.ledger import Ledger
from eva_pipeline.export.pair import Pair
from eva_pipeline.model.row import Decision
from eva_pipeline.settings import load_settings
from tests.support.datasets import (
    edit_json,
    export,
    flip_byte,
    make_dataset,
    snapshot,
    sources,
    video_of,
    write_rows,
)
from tests.support.decisions import review
from tests.support.hub import SIGNATURE, TOKEN, Refusal
from tests.support.processes import run

REPO = "lab/cups_lerobot_v21"

pytestmark = pytest.mark.slow


def deliver(raw, hub, without=None, name="v21", read_back=False, **changes):
    if without is not None:
        review(raw, without, Decision.FAIL)
    export(raw, name)
    return upload_accepted(raw, name, config=hub.config(**changes), read_back=read_back)


def tagged_sources(hub):
    marker = hub.repositories[REPO].files("v2.1")["meta/quality_split.json"]
    return json.loads(marker)["source_episode_indices"]


def quoted_info(card):
    _, quoted, _ = card.split("```")
    return json.loads(quoted.removeprefix("json"))


def refuse(status, times=10**6):
    left = iter(range(times))

    def hook():
        if next(left, None) is not None:
            raise Refusal(status, "Not now")

    return hook


@pytest.mark.parametrize(("name", "tag"), [("lerobot_v21", "v2.1"), ("lerobot_v3", "v3.0")])
def test_the_tag_leads_to_the_subset_with_a_card_and_nothing_stale(raw, hub, tmp_path, name, tag):
    deliver(raw, hub, name=name)
    delivery = deliver(raw, hub, without=0, name=name, read_back=True)
    assert hub.steps[-1] == "tag"
    assert hub.repositories[f"lab/cups_{name}"].private
    assert delivery.latest_path == f"hf://datasets/lab/cups_{name}@{tag}"
    folder = Path(
        snapshot_download(f"lab/cups_{name}", repo_type="dataset", revision=tag, cache_dir=tmp_path / "cache")
    )
    subprocess.run(["sha256sum", "--quiet", "-c", "meta/SHA256SUMS"], cwd=folder, check=True)
    differing = snapshot(folder).items() ^ snapshot(raw.parent / "export" / name / "accepted").items()
    assert {file.split("/")[0] for file, _ in differing} == {".gitattributes", "README.md", "meta"}
    assert (sources(folder), len(open_export(folder).episodes)) == ([2, 4], 2)
    card = DatasetCard.load(folder / "README.md")
    assert "LeRobot" in card.data.tags
    assert card.data["configs"][0]["data_files"] == "data/*/*.parquet"
    info = quoted_info(card.text)
    assert info == json.loads((folder / "meta/info.json").read_bytes())
    assert (info["total_episodes"], info["total_frames"]) == (2, 10)


def test_a_renamed_video_is_not_sent_again_and_the_same_subset_changes_nothing(raw, hub):
    deliver(raw, hub)
    hub.large_bytes = 0
    second = deliver(raw, hub, without=0)
    files = hub.repositories[REPO].files()
    assert hub.large_bytes == sum(len(files[path]) for path in files if path.endswith(".parquet"))
    assert second.bytes_reused >= sum(len(files[path]) for path in files if path.endswith(".mp4"))
    hub.steps.clear()
    third = deliver(raw, hub)
    assert (third.bytes_sent, third.bytes_reused, third.target) == (0, third.size_bytes, second.target)
    assert set(hub.steps) == {"info", "tree", "download"}


def test_the_sources_readme_keeps_its_licence_and_text_under_our_front_matter(tables, hub):
    front = "license: mit\ntags: [cups]\nconfigs: [{config_name: all, data_files: old/*}]\ndataset_info: {}"
    quoted = '```json\n{"codebase_version": "v2.0", "total_episodes": 5}\n```'
    (tables / "README.md").write_text(f"---\n{front}\n---\nBy 李.\n{quoted}\n", "utf-8")
    deliver(tables, hub)
    deliver(tables, hub, without=0)
    card = DatasetCard(hub.repositories[REPO].files("v2.1")["README.md"].decode())
    assert card.data.to_dict() == {
        "license": "mit",
        "tags": ["LeRobot", "cups"],
        "task_categories": ["robotics"],
        "configs": [{"config_name": "default", "data_files": "data/*/*.parquet"}],
    }
    assert "By 李." in card.text
    assert quoted_info(card.text)["total_episodes"] == 2


def test_users_text_in_our_card_stays_text(tables, hub):
    edit_json(tables / "meta/info.json", robot_type=(text := "\n```\n<img src=x>\n# [a](b)"))
    deliver(tables, hub)
    assert quoted_info(hub.repositories[REPO].files()["README.md"].decode())["robot_type"] == text


@pytest.mark.parametrize("file", ["notes.txt", "README.md", "data/chunk-000/episode_000000.parquet"])
@pytest.mark.parametrize("was_ours", [False, True])
def test_a_repository_with_someone_elses_file_is_left_alone(tables, hub, file, was_ours):
    repository = hub.add(REPO)
    if was_ours:
        deliver(tables, hub)
    head, tags = repository.commit(repository.files() | {file: b"theirs"}), dict(repository.tags)
    with pytest.raises(EvaError, match=f"did not put there.*\n  {file}\nNothing was changed"):
        deliver(tables, hub, without=0)
    assert (repository.resolve("main"), repository.tags, Ledger(tables).unfinished()) == (head, tags, [])


def test_another_dataset_is_not_replaced_but_a_moved_one_is_known(tables, hub, tmp_path):
    deliver(tables, hub)
    with pytest.raises(EvaError, match="holds another dataset"):
        deliver(make_dataset(tmp_path / "other/cups/raw", [{}], cameras=()), hub)
    deliver(tables.parent.rename(tmp_path / "cups") / "raw", hub, without=0)
    assert tagged_sources(hub) == [2, 4]


def test_a_commit_made_meanwhile_is_not_built_upon(tables, hub):
    repository = hub.add(REPO)
    hub.before["commit"] = lambda: repository.commit({"notes.txt": b"theirs"})
    with pytest.raises(EvaError, match="A commit has happened since"):
        deliver(tables, hub)
    assert (list(repository.files()), repository.tags) == (["notes.txt"], {})


def test_a_public_repository_needs_the_setting(tables, hub):
    hub.add(REPO, private=False)
    with pytest.raises(EvaError, match="is public, but the settings ask for a private"):
        deliver(tables, hub)
    assert "preupload" not in hub.steps
    deliver(tables, hub, name="v3", private=False)
    assert not hub.repositories["lab/cups_lerobot_v3"].private


@pytest.mark.parametrize("step", ["commit", "untag", "tag"])
def test_a_lost_answer_is_asked_again_without_a_second_commit(tables, hub, step):
    deliver(tables, hub)
    hub.after[step] = refuse(504, times=1)
    deliver(tables, hub, without=0)
    assert (tagged_sources(hub), hub.steps.count("commit"), len(Ledger(tables).delivered())) == ([2, 4], 2, 2)


def test_a_tag_that_could_not_be_made_is_made_by_the_next_automatic_upload(tables, hub):
    hub.before["tag"] = refuse(403)
    with pytest.raises(EvaError, match=r"(?s)refused to move the tag.*until you upload again"):
        deliver(tables, hub)
    hub.before.clear()
    settings, pair = load_settings(hub.config()), Pair(tables, "lerobot_v21")
    assert upload.why_not_automatic(pair, settings, "hub") is None
    upload.upload(tables, pair.format, settings, to="hub", once=True)
    assert tagged_sources(hub) == [0, 2, 4]
    assert "delivered before" in upload.why_not_automatic(pair, settings, "hub")


def test_a_commit_that_differs_from_the_subset_is_not_tagged(tables, hub):
    deliver(tables, hub)
    hub.after["commit"] = lambda: hub.repositories[REPO].files().update({"meta/tasks.jsonl": b"lost"})
    with pytest.raises(
        EvaError, match=r"differs from the subset in:\n  meta/tasks.jsonl\nThe version tag was not"
    ):
        deliver(tables, hub, without=0)
    assert tagged_sources(hub) == [0, 2, 4]


@pytest.mark.parametrize("cause", ["verdict of episode 0 changed", "changed during the upload"])
def test_a_change_behind_the_gate_is_not_committed(raw, hub, cause):
    video = video_of(export(raw, "v21").accepted, 0)
    hub.after["preupload"] = lambda: review(raw, 0, Decision.FAIL) if "verdict" in cause else flip_byte(video)
    with pytest.raises(EvaError, match=cause):
        deliver(raw, hub)
    assert "commit" not in hub.steps


def test_what_cannot_go_there_is_refused_before_any_request(tables, hub, tmp_path, monkeypatch):
    with pytest.raises(EvaError, match="takes only lerobot_v21 and lerobot_v3, not hdf5"):
        upload_accepted(tables, "hdf5", config=hub.config())
    with pytest.raises(EvaError, match="Set another repo_id"):
        deliver(make_dataset(tmp_path / "杯子/raw", [{}], cameras=()), hub)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(EvaError, match="hf auth login"):
        deliver(tables, hub)
    assert hub.repositories == {}


def test_no_secret_is_shown_or_recorded(tables, hub, monkeypatch):
    export(tables, "v21")
    hub.before["store"] = refuse(503, times=1)
    done = run("upload", tables, "--format", "v21", "--to", "hub", "--json", "--config", hub.config())
    assert (done.returncode, "/storage/" in done.stderr) == (0, True)
    said = [done.stdout, done.stderr, *(path.read_text() for path in Ledger(tables).folder.rglob("*.json"))]
    hub.before["store"] = refuse(403)
    for token in (TOKEN, f"{TOKEN}Wrong"):
        monkeypatch.setenv("HF_TOKEN", token)
        with pytest.raises(EvaError, match=r"refused to .*\(403\)") as failure:
            deliver(tables, hub, without=0)
        said += traceback.format_exception(failure.value)
    assert [text for text in said if TOKEN in text or SIGNATURE in text] == []


@pytest.mark.parametrize(("name", "tag", "private"), [("v21", "v2.1", False), ("v3", "v3.0", True)])
def test_names_notes_and_paths_stay_at_home(tmp_path, hub, name, tag, private):
    rows = [{"qc_note": "secret one", "recorded_to": f"{tmp_path}/takes/0.bag", "topic": "/arm/joints"}, {}]
    sources = [make_dataset(tmp_path / lab / "cups", rows, log_dir=str(tmp_path)) for lab in ("a", "b")]
    review_row = {"episode_index": 1, "qc_verdict": "pass", "qc_note": "secret two", "who": "secret name"}
    write_rows(sources[0] / "meta/qc.jsonl", [review_row])
    (mix := tmp_path / "cups").mkdir()
    (mix / "mix.toml").write_text(f"sources = {json.dumps(list(map(str, sources)))}\nvalidation = 0.5\n")
    for _ in range(2):  # The second upload must know the repository for its own.
        delivery = deliver(mix, hub, name=name, private=private)
    folder = Path(
        snapshot_download(delivery.name, repo_type="dataset", revision=tag, cache_dir=tmp_path / "cache")
    )
    for path in filter(Path.is_file, folder.rglob("*")):
        content = (
            str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()
        )
        assert b"secret" not in content and bytes(tmp_path) not in content, path
    for part in (folder, folder / "val"):
        subprocess.run(["sha256sum", "--quiet", "-c", "meta/SHA256SUMS"], cwd=part, check=True)
    published = open_export(folder).episodes + open_export(folder / "val").episodes
    assert {(row.get("recorded_to"), row.get("topic")) for row in published} == {
        ("0.bag", "/arm/joints"),
        (None, None),
    }
    assert [row.get("qc_verdict") for row in published].count("pass") == 1


def test_more_files_than_a_commit_takes_go_in_several_and_a_cut_between_them_is_mended(raw, hub, monkeypatch):
    deliver(raw, hub)
    monkeypatch.setattr(repository, "COMMIT_FILES", 4)
    before = hub.steps.count("commit")

    def refuse_the_third():
        if hub.steps.count("commit") == before + 2:
            raise Refusal(400, "No")

    hub.before["commit"] = refuse_the_third
    with pytest.raises(EvaError, match="tag was not moved"):
        deliver(raw, hub, without=0)
    assert tagged_sources(hub) == [0, 2, 4]
    hub.before.clear()
    deliver(raw, hub)
    assert tagged_sources(hub) == [2, 4]
    commits = list(hub.repositories[REPO].commits.values())[1:]
    assert max(len({path for path, _ in old.items() ^ new.items()}) for old, new in pairwise(commits)) == 4


@pytest.mark.parametrize(
    ("message", "headers", "wait_sec"),
    [
        ("Slow down", {"RateLimit": '"api";r=0;t=240'}, 241),
        ("Slow down", {"Retry-After": "90"}, 91),
        ("You can retry this action in 43 minutes.", {"RateLimit": '"api";r=9;t=5'}, 43 * 60 + 1),
    ],
)
def test_a_rate_limit_is_waited_out_and_costs_no_attempt(raw, hub, monkeypatch, message, headers, wait_sec):
    waits = []

    def limit():
        if not waits:
            raise Refusal(429, message, headers=headers)

    hub.before["commit"] = limit
    monkeypatch.setattr(upload, "time", SimpleNamespace(sleep=waits.append))
    assert deliver(raw, hub, attempts=1).delivered_at and waits == [wait_sec]


def test_the_command_prints_the_commit_to_train_from(raw, hub):
    export(raw, "v21")
    said = run("upload", raw, "--format", "v21", "--config", hub.config(), check=True, env=os.environ).stdout
    assert f"--dataset.revision={hub.repositories[REPO].tags['v2.1']}" in said
