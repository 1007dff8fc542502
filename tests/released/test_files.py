"""What the release wrote stays usable. These tests use no internal module, so that none has to stay."""

import json

import numpy as np
import pytest

from eva_pipeline import export_dataset, open_export, upload_accepted, verify_export
from tests.released.lab import CAMERAS, FORMATS, FPS, LENGTHS, SUBSETS, TASKS, action, picture, state
from tests.support.processes import eventually

REVIEWS = {1: ("pass", "short, but whole"), 2: ("fail", "杯子掉了")}
# Under half of what tells one frame from the next.
CODEC_ERROR = 7


def assert_holds(subset, takes):
    """Every row, value and picture is what the robot sent and the reviewer said."""
    reader = open_export(subset)
    assert reader.fps == FPS
    assert [row["source_episode_index"] for row in reader.episodes] == takes
    for episode, take in enumerate(takes):
        row, frames, columns = reader.episodes[episode], range(LENGTHS[take]), reader.columns(episode)
        assert (row.get("qc_verdict"), row.get("qc_note")) == REVIEWS.get(take, (None, None))
        assert {reader.tasks[index] for index in columns["task_index"]} == {TASKS[take]}
        np.testing.assert_allclose(columns["observation.state"], [state(take, n) for n in frames], atol=1e-6)
        np.testing.assert_allclose(
            reader.column(episode, "action"), [action(take, n) for n in frames], atol=1e-6
        )
        assert list(reader.cameras(episode)) == [f"observation.images.{camera}" for camera in CAMERAS]
        for camera, key in zip(CAMERAS, reader.cameras(episode), strict=True):
            pictures = np.array(list(reader.frames(episode, key)))
            sent = np.array([picture(take, camera, n) for n in frames], int)
            np.testing.assert_allclose(pictures, sent, atol=CODEC_ERROR)
            np.testing.assert_array_equal(reader.frame(episode, key, 3), pictures[3])


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_opens_whole(moved, name):
    for subset, takes in SUBSETS.items():
        assert_holds(moved.dataset / "export" / name / subset, takes)


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_verifies_against_its_source_and_uploads(lab, server, name):
    report = verify_export(lab.dataset, name, deep=True, workers=1)
    assert (report.passed, report.faults) == (True, [])
    assert {"values", "pictures"} <= {each.point for each in report.results if each.outcome == "passed"}
    lab.deliver_to(server)
    delivery = upload_accepted(lab.dataset, name, config=lab.config, read_back=True)
    assert delivery.remote_path == str(server.remote_dir / f"cups_{name}")
    assert delivery.source_episode_indices == SUBSETS["accepted"]
    assert contents(server.remote_dir / f"cups_{name}") == contents(
        lab.dataset / "export" / name / "accepted"
    )


def test_status_shows_the_exports_as_current_and_the_delivery(lab):
    [dataset] = lab.ask("eva-pipeline", "status")["datasets"]
    assert [dataset["exports"][name]["state"] for name in FORMATS] == ["current"] * 4
    [delivery] = dataset["deliveries"]
    assert (delivery["format"], delivery["source_episode_indices"]) == ("lerobot_v3", [0, 1])
    assert delivery["remote_path"].endswith("/robots/cups_lerobot_v3")


def test_a_new_verdict_joins_the_history_and_replaces_every_pair(lab):
    history = lab.dataset / "raw/meta/.review_history.jsonl"
    before = history.read_bytes()
    assert lab.ask("eva-pipeline", "qc", "cups", 0, "fail")["subset"] == "rejected"
    assert history.read_bytes() == before
    log = (lab.dataset / "raw/meta/eva_decisions.jsonl").read_text("utf-8").splitlines()
    changes = [each for line in log for each in json.loads(line)["changes"] if each["episode_index"] == 0]
    assert [each["set"]["qc_verdict"] for each in changes] == ["fail", None, "fail"]
    for name in FORMATS:
        assert_holds(export_dataset(lab.dataset, name, workers=1).accepted, [1])


@pytest.mark.parametrize("name", FORMATS)
def test_a_moved_dataset_exports_again(moved, name):
    export = export_dataset(moved.dataset, name, workers=1)
    assert export.path == moved.dataset / "export" / name
    assert export.report.passed
    assert_holds(export.accepted, SUBSETS["accepted"])
    assert_holds(export.rejected, SUBSETS["rejected"])
    marker = json.loads((export.accepted / "meta/quality_split.json").read_bytes())
    assert marker["source_dir"] == str((moved.dataset / "raw").resolve())


def test_an_unsaved_take_is_recovered_and_the_dataset_goes_on_in_its_colours(lab):
    with lab.recorder(), lab.robot() as send:
        lab.record(send, 1)
        lab.fetch("/stop", {})
        eventually(lambda: lab.status()["queued"] == 0)
        new, recovered = lab.status()["takes"]
    assert (recovered["state"], recovered["episode_index"], new["episode_index"]) == ("saved", 4, 5)
    assert "interrupted" in [issue["code"] for issue in recovered["issues"]]
    assert list(lab.dataset.glob("takes/*/take.json")) == []
    lab.ask("eva-pipeline", "qc", "cups", 5, "pass")
    export = export_dataset(lab.dataset, "v21", workers=1)
    assert_holds(export.rejected, [2, 3, 4])
    last_picture = open_export(export.accepted).frame(2, "observation.images.cam_high", 5)
    np.testing.assert_allclose(last_picture, picture(1, "cam_high", 5).astype(int), atol=CODEC_ERROR)
