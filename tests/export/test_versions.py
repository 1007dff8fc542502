"""`versions`, `diff`, tags, and rebuilding an earlier version."""

import shutil
from itertools import count

import numpy as np
import pytest

from eva_pipeline import (
    EvaError,
    diff_versions,
    edit_episodes,
    list_versions,
    merge_datasets,
    open_export,
    remove_tag,
    set_verdict,
    upload_accepted,
    verify_export,
)
from eva_pipeline.formats.registry import FORMATS
from tests.support.commands import answer, done, refusal
from tests.support.datasets import (
    edit_json,
    edit_row,
    export,
    flip_byte,
    label,
    read_json,
    snapshot,
    video_of,
    write_rows,
)
from tests.support.processes import dies_at_step
from tests.support.tools import change_columns, change_pictures, darker, in_place, make_v21, takes_in
from tests.support.v3 import make_v3


@pytest.fixture
def cups(tmp_path):
    raw = make_v21(tmp_path / "cups/raw", range(4))
    set_verdict(raw, 1, "fail", reviewer="ana")
    edit_episodes(raw, 2, trim="2:", task="pour", reviewer="ana")
    edit_episodes(raw, 0, split="val")
    return raw


def content(subset):
    """All that a trainer gets."""
    reader, episodes = open_export(subset), []
    for episode in range(len(reader.episodes)):
        columns = {name: np.asarray(column).tolist() for name, column in reader.columns(episode).items()}
        columns["task_index"] = [reader.tasks[index] for index in columns["task_index"]]
        episodes.append(
            (columns, {key: list(map(label, reader.frames(episode, key))) for key in reader.cameras(episode)})
        )
    return episodes, read_json(subset / "meta/info.json")["splits"]


def numbers(found):
    return {kind: [each["episode_index"] for each in found[kind]] for kind in ("added", "removed", "changed")}


def states(raw):
    return {name: own["state"] for name, own in answer("status", raw)["datasets"][0]["exports"].items()}


def test_each_published_state_is_listed_once_with_its_formats_and_deliveries(cups, server):
    first = export(cups)
    assert export(cups, "hdf5").version == export(cups).version == first.version
    delivery = upload_accepted(cups, "v3", config=server.config())
    set_verdict(cups, 3, "fail")
    second = export(cups)
    shutil.rmtree(cups.parent / "export/lerobot_v3")
    old, new = answer("versions", cups)["versions"]
    assert (old["id"], old["formats"], old["accepted"], old["rejected"]) == (
        first.version,
        ["lerobot_v3", "hdf5"],
        3,
        1,
    )
    assert old["accepted_hours"] == pytest.approx(16 / 30 / 3600)
    assert [each["id"] for each in old["deliveries"]] == [delivery.id] and delivery.version == first.version
    assert (new["id"], new["accepted"], new["deliveries"]) == (second.version, 2, [])
    assert (
        read_json(server.remote_dir / "cups_lerobot_v3/meta/quality_split.json")["version"] == first.version
    )
    assert second.version in second.pair.qa_report.read_text("utf-8") and first.version in done(
        "versions", cups
    )
    set_verdict(cups, 3, "clear")
    assert export(cups).version == first.version == list_versions(cups)[2]["id"]


def test_a_version_costs_only_what_has_changed(tmp_path):
    raw = make_v21(tmp_path / "cups/raw", range(60), cameras=())
    export(raw)
    size = (log := raw.parent / "history/eva_versions.jsonl").stat().st_size
    set_verdict(raw, 7, "fail")
    export(raw)
    assert log.stat().st_size - size < 2500


def test_diff_tells_what_was_added_removed_and_changed_and_by_whom(cups):
    first = export(cups).version
    assert numbers(diff_versions(cups, first)) == {"added": [], "removed": [], "changed": []}
    in_place(cups, make_v3, [1, 2, 3, 4])
    set_verdict(cups, 0, "pass", reviewer="ben")
    set_verdict(cups, 2, "fail", reviewer="cy")
    edit_episodes(cups, 1, trim="1:", reviewer="dee")
    found = diff_versions(cups, first[:6])
    assert numbers(found) == {"added": [0, 3], "removed": [0, 2], "changed": [1]}
    assert [each["by"] for kind in numbers(found) for each in found[kind]] == [
        ["ben"],
        [],
        [],
        ["cy"],
        ["dee"],
    ]
    assert found["changed"][0]["changes"] == {"trim": ["2:6", "1:6"]}
    second = export(cups).version
    set_verdict(cups, 3, "fail")
    assert answer("diff", cups, first, second) == found | {"new": second}
    assert "trim 2:6 → 1:6" in done("diff", cups, first)
    assert second in refusal("diff", cups, "tuesday")


def test_a_tag_is_links_that_outlast_later_exports_and_is_never_moved(cups):
    tagged = export(cups, tag="paper")
    assert tagged.path == cups.parent / "export/versions/paper/lerobot_v3"
    current = export(cups)
    assert current.was_current and all(
        path.samefile(current.accepted / path.relative_to(tagged.accepted))
        for path in tagged.accepted.rglob("*.mp4")
    )
    assert export(cups, tag="paper").was_current
    before = snapshot(tagged.path)
    set_verdict(cups, 3, "fail")
    for name in ("v3", "hdf5"):
        with pytest.raises(EvaError, match="a tag is never moved"):
            export(cups, name, tag="paper")
    assert takes_in(current.accepted) == [2, 3] and takes_in(export(cups).accepted) == [2]
    assert snapshot(tagged.path) == before and list_versions(cups)[0]["tags"] == ["paper"]
    report = verify_export(cups, "v3", tag="paper", deep=True, workers=1)
    assert report.passed and not report.stale
    assert not [gap for each in report.results if each.point == "values" for gap in each.not_checked]


def test_a_damaged_tag_fails_verification_and_is_rebuilt(cups):
    tagged = export(cups, tag="paper")
    before = content(tagged.accepted)
    flip_byte(tagged.accepted / "data/chunk-000/file-000.parquet")
    assert "changed since it was written" in refusal("verify", cups, "--tag", "paper")
    set_verdict(cups, 3, "fail")
    assert content(export(cups, as_of="paper", tag="paper").accepted) == before


def test_removing_a_tag_keeps_its_version_and_whatever_is_not_ours(cups):
    tagged = export(cups, tag="paper")
    export(cups, tag="other")
    (tagged.accepted / "notes.txt").write_text("mine")
    [version] = answer("versions", cups, "--remove-tag", "paper")["versions"]
    assert version["tags"] == ["other"] and not tagged.path.exists()
    assert [path.name for path in tagged.path.parent.rglob("*") if path.is_file()] == ["notes.txt"]
    remove_tag(cups, "other")
    assert not (cups.parent / "export/versions/other").exists() and export(cups).was_current
    assert "has no tag other" in refusal("versions", cups, "--remove-tag", "other")


@pytest.mark.parametrize("name", ["", "..", "../up", "a/b", ".hidden", "x" * 65, "two words"])
def test_a_tag_is_one_plain_name(cups, name):
    for command in ("export", "verify", "upload"):
        assert "cannot name a tag" in refusal(command, cups, "--tag", name)
    assert not (cups.parent / "export/lerobot_v3").exists()


def test_a_tag_is_uploaded_under_its_own_name_until_it_holds_a_rejected_take(cups, server):
    export(cups, tag="paper")
    edit_episodes(cups, 3, trim="1:")
    delivery = upload_accepted(cups, "v3", tag="paper", config=server.config())
    assert (delivery.tag, server.names()) == ("paper", ["cups_lerobot_v3-paper"])
    set_verdict(in_place(cups, make_v3, [3, 2, 0]), 0, "fail")
    with pytest.raises(EvaError, match="it holds episode 0, since rejected"):
        upload_accepted(cups, "v3", tag="paper", config=server.config())
    make_v3(cups, [2, 0])
    with pytest.raises(EvaError, match="it holds what was episode 3, since rejected"):
        upload_accepted(cups, "v3", tag="paper", config=server.config())


@pytest.mark.parametrize("name", FORMATS)
def test_an_earlier_version_is_rebuilt_frame_for_frame_beside_the_current_export(cups, name):
    first = export(cups, name)
    before = content(first.accepted)
    in_place(cups, make_v3, [4, 3, 2, 0])
    set_verdict(cups, 1, "fail")
    edit_episodes(cups, "all", trim="", task="wipe", split="")
    current = snapshot(export(cups, name).path)
    rebuilt = export(cups, name, as_of=first.version, tag="tuesday")
    assert (rebuilt.version, content(rebuilt.accepted)) == (first.version, before)
    assert any("rejected/ lacks what were episode 1" in warning for warning in rebuilt.record.warnings)
    assert snapshot(first.path) == current and len(list_versions(cups)) == 2
    assert verify_export(cups, name, tag="tuesday", workers=1).passed


def test_a_rebuild_leaves_out_a_later_column_and_keeps_the_task_as_it_was_worded(cups):
    first = export(cups)
    before = content(first.accepted)
    change_columns(cups, effort=lambda state: state * 2)
    features = read_json(cups / "meta/info.json")["features"]
    edit_json(cups / "meta/info.json", features=features | {"effort": features["action"]})
    write_rows(cups / "meta/tasks.jsonl", [{"task_index": 1, "task": "stack well"}])
    assert content(export(cups, as_of=first.version, tag="then").accepted) == before


@pytest.mark.parametrize(
    "lose",
    [
        lambda raw: make_v21(raw, [0, 1, 2]),
        lambda raw: change_pictures(raw, 3, darker),
        lambda raw: change_columns(raw, action=lambda values: values + (values[0, 0] == first_action(3))),
    ],
)
def test_a_version_whose_takes_are_gone_or_changed_names_them(cups, lose):
    version = export(cups).version
    lose(cups)
    assert "it had episode 3, since gone" in refusal("export", cups, "--as-of", version, "--tag", "then")
    assert not (cups.parent / "export/versions/then/lerobot_v3").exists()


def first_action(take):
    return np.random.default_rng(take).normal(size=(6, 3)).astype(np.float32)[0, 0] + 1


def test_a_mix_is_rebuilt_under_its_old_definition_from_renamed_and_dropped_sources(cups, tmp_path):
    tuesday = make_v3(tmp_path / "tuesday", [7, 8])
    mix = merge_datasets(tmp_path / "week", [cups, tuesday], fps=15, tasks={"stack": "pile"}, validation=0.3)
    first = export(mix)
    before = content(first.accepted)
    cups.parent.rename(tmp_path / "mugs")
    (mix / "mix.toml").write_text('sources = ["../mugs"]')
    assert set(diff_versions(mix, first.version)["settings"]) >= {"fps", "mix.sources"}
    assert content(export(mix, as_of=first.version, tag="then").accepted) == before
    assert verify_export(mix, "v3", tag="then", workers=1).passed


def test_a_delivery_is_known_to_hold_a_rejected_take_after_its_source_is_renamed(cups, tmp_path, server):
    mix = merge_datasets(tmp_path / "week", [make_v3(tmp_path / "monday", [7]), cups])
    export(mix)
    upload_accepted(mix, "v3", config=server.config())
    set_verdict(cups, 3, "fail")
    make_v21(cups.parent.rename(tmp_path / "mugs") / "raw", [2, 3])
    (mix / "mix.toml").write_text('sources = ["../mugs", "../monday"]')
    [delivery] = answer("status", mix)["datasets"][0]["deliveries"]
    assert delivery["rejected_since"] == [1] and "it holds episode 1 of mugs" in delivery["standing"]


def test_the_format_is_by_default_that_of_the_settings(cups, tmp_path, server):
    assert list(answer("export", cups)["exports"]) == ["lerobot_v3"] and answer("verify", cups)["passed"]
    (tmp_path / "eva.toml").write_text(f'[pipeline]\nformats = ["v21", "hdf5"]\n{server.section()}')
    for command, key in (("export", "exports"), ("verify", "formats"), ("upload", "formats")):
        assert list(answer(command, cups)[key]) == ["lerobot_v21", "hdf5"]


def test_status_verify_and_the_qa_report_agree_on_whether_an_export_is_current(cups, tmp_path):
    def agreed():
        is_stale = states(cups)["hdf5"] == "stale"
        assert ("This export is stale" in page.read_text("utf-8")) == is_stale
        assert bool(answer("verify", cups, "--format", "hdf5")["stale"]) == is_stale
        return "stale" if is_stale else "current"

    video = video_of(cups, 0).rename(tmp_path / "away")
    page = export(cups, "hdf5", skip_broken=True).pair.qa_report
    for change, state in [
        (lambda: set_verdict(cups, 3, "fail"), "stale"),
        (lambda: set_verdict(cups, 3, "clear"), "current"),
        (lambda: (tmp_path / "eva.toml").write_text("[pipeline]\nrequire_review = true"), "stale"),
        (lambda: (tmp_path / "eva.toml").unlink(), "current"),
        (lambda: edit_row(cups, 3, tasks=["stack", "lift"]), "stale"),
        (lambda: edit_row(cups, 3, tasks=["stack"]), "current"),
        (lambda: video.rename(video_of(cups, 0)), "stale"),
    ]:
        change()
        assert agreed() == state


def tag_it(raw):
    export(raw, tag="paper")


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_no_export_without_its_version_and_no_half_tag(tmp_path):
    start = make_v21(tmp_path / "start/raw", range(2), cameras=())
    for step in count():
        raw = shutil.copytree(start.parent, tmp_path / str(step)) / "raw"
        was_killed = dies_at_step(step * 3, tag_it, raw)
        if (raw.parent / "export/lerobot_v3").exists():
            assert (raw.parent / "history/eva_versions.jsonl").exists()
        if (raw.parent / "export/versions/paper/lerobot_v3").exists():
            assert verify_export(raw, "v3", tag="paper", workers=1).passed
        assert export(raw, tag="paper").version == list_versions(raw)[0]["id"]
        if not was_killed:
            break
