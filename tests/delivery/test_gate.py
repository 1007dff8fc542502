import shutil

import pytest

from eva_pipeline import EvaError, edit_episodes, upload_accepted, verify_export
from eva_pipeline.model.row import Decision
from tests.support.datasets import edit_json, export, flip_byte, make_dataset, read_rows, video_of, write_rows
from tests.support.decisions import review
from tests.support.processes import run
from tests.support.sftp import Relay

MARKER = "meta/quality_split.json"


def swap_subsets(raw, pair):
    shutil.rmtree(pair / "accepted")
    (pair / "rejected").rename(pair / "accepted")


def disguise_rejected(raw, pair):
    marker = (pair / "accepted" / MARKER).read_bytes()
    swap_subsets(raw, pair)
    (pair / "accepted" / MARKER).write_bytes(marker)


def link_rejected(raw, pair):
    shutil.rmtree(pair / "accepted")
    (pair / "accepted").symlink_to("rejected")


def fail_verification(raw, pair):
    flip_byte(video_of(pair / "rejected", 0))
    verify_export(raw, "v21", workers=1)


def forge_verification(raw, pair):
    fail_verification(raw, pair)
    path = pair / "verification.json"
    path.write_text(path.read_text().replace('"failed"', '"passed"'))


def reject_all(raw, pair):
    for episode in (0, 2, 4):
        review(raw, episode, Decision.FAIL)
    export(raw, "v21")


@pytest.mark.parametrize(
    ("tamper", "cause"),
    [
        (lambda raw, pair: shutil.rmtree(pair), "no completed lerobot_v21 export"),
        (lambda raw, pair: (pair / "export.json").unlink(), "not a completed export"),
        (lambda raw, pair: (pair / "accepted" / MARKER).write_text("{"), "quality_split.json is unreadable"),
        (
            lambda raw, pair: edit_json(pair / "accepted" / MARKER, dataset_format="hdf5"),
            "dataset_format is 'hdf5'",
        ),
        (
            lambda raw, pair: edit_json(pair / "accepted" / MARKER, source_dir="/else"),
            "source_dir is '/else'",
        ),
        (swap_subsets, "subset is 'rejected'"),
        (disguise_rejected, "SHA256SUMS: changed"),
        (link_rejected, "accepted is a symlink"),
        (lambda raw, pair: (pair / "verification.json").unlink(), "has no verification"),
        (fail_verification, "last verification failed"),
        (forge_verification, "does not match its own checksum"),
        (lambda raw, pair: flip_byte(video_of(pair / "accepted", 1)), "episode_000001.mp4: changed"),
        (lambda raw, pair: video_of(pair / "accepted", 1).unlink(), "episode_000001.mp4: removed"),
        (lambda raw, pair: (pair / "accepted/.extra").touch(), ".extra: added"),
        (
            lambda raw, pair: (pair / "accepted/data/more").symlink_to(pair / "rejected"),
            "symlink.*\n  data/more",
        ),
        (reject_all, "accepted subset is empty"),
        (
            lambda raw, pair: [review(raw, n, Decision.FAIL) for n in (0, 4)],
            "verdict of episodes 0, 4 changed",
        ),
        (lambda raw, pair: flip_byte(video_of(raw, 2)), "files of episode 2 changed"),
    ],
)
def test_the_gate_refuses_before_it_connects(raw, server, tamper, cause):
    tamper(raw, export(raw, "v21").path)
    with Relay(server.port, []) as relay, pytest.raises(EvaError, match=cause):
        upload_accepted(raw, "v21", config=server.config(port=relay.port))
    assert relay.connections == 0


def test_where_review_is_required_only_what_was_passed_is_sent_and_counts(tables, server, tmp_path):
    review(tables, 2, Decision.PASS)
    export(tables)
    upload_accepted(tables, "v3", config=server.config())
    (strict := tmp_path / "eva.toml").write_text(server.section() + "[pipeline]\nrequire_review = true\n")
    with pytest.raises(
        EvaError, match=r"nobody has passed episodes 0, 4.\nExport it again under these settings"
    ):
        upload_accepted(tables, "v3", config=strict)
    assert "(latest, but it holds episodes 0, 4, since rejected)" in run("status", tables).stdout
    export(tables, require_review=True)
    assert upload_accepted(tables, "v3", config=strict).source_episode_indices == [2]
    assert len(server.names()) == 2


def test_without_settings_there_is_no_upload(tables):
    export(tables)
    with pytest.raises(EvaError, match="no SFTP settings"):
        upload_accepted(tables, "v3")


def test_episodes_recorded_since_are_only_a_warning(tmp_path, server):
    raw = make_dataset(tmp_path / "cups/raw", [{}, {}])
    rows = read_rows(raw / "meta/episodes.jsonl")
    write_rows(raw / "meta/episodes.jsonl", rows[:1])
    export(raw)
    write_rows(raw / "meta/episodes.jsonl", rows)
    delivery = upload_accepted(raw, "v3", config=server.config())
    assert delivery.source_episode_indices == [0]
    assert delivery.warnings[0].startswith("episode 1 came after the export")


def test_strict_refuses_a_pair_that_lerobot_would_trip_on(server, tmp_path):
    raw = make_dataset(tmp_path / "raw", [{"columns": {"timestamp": [0, 0.1, 0.2, 0.3]}}], cameras=())
    export(raw, retime=False, strict=False)
    (strict := tmp_path / "eva.toml").write_text(server.section() + "[pipeline]\nstrict = true\n")
    with pytest.raises(EvaError, match=r"(?s)strict is set.*--retime"):
        upload_accepted(raw, "v3", config=strict)
    assert server.names() == []


def test_strict_is_content_once_the_episode_that_lerobot_would_trip_on_is_failed(server, tmp_path):
    raw = make_dataset(tmp_path / "raw", [{"columns": {"timestamp": [0, 0.1, 0.2, 0.3]}}, {}], cameras=())
    with pytest.raises(EvaError, match="could not train"):
        export(raw, retime=False)
    review(raw, 0, Decision.FAIL)
    [warning] = export(raw, retime=False).report.warnings
    assert warning.startswith("in rejected/")
    (strict := tmp_path / "eva.toml").write_text(server.section() + "[pipeline]\nstrict = true\n")
    assert upload_accepted(raw, "v3", config=strict).source_episode_indices == [1]


def test_failures_that_were_kept_on_purpose_are_sent(tables, server):
    edit_episodes(tables, 0, outcome="failure")
    export(tables, keep_failures=True)
    assert 0 in upload_accepted(tables, "v3", config=server.config()).source_episode_indices
    assert "since rejected" not in run("status", tables).stdout
    review(tables, 0, Decision.FAIL)
    assert "episode 0, since rejected" in run("status", tables).stdout
