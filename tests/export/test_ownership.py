"""An export replaces or removes only what we wrote, for this source."""

import json
import shutil

import pytest

from eva_pipeline import EvaError, verify_export
from tests.support.datasets import (
    edit_json,
    edit_row,
    export,
    make_dataset,
    read_rows,
    snapshot,
    sources,
    write_json,
    write_rows,
)
from tests.support.processes import dies_at_step, run


def small(root, length=4):
    return make_dataset(root, [{"length": length}] * 2, cameras=())


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def set_aside(export_root):
    files = export_root.glob("*.set-aside-*/**/*")
    return {path.name: path.read_text() for path in files if path.is_file()}


@pytest.mark.parametrize("command", [export, verify_export])
def test_a_folder_that_holds_the_raw_data_is_never_the_pair(tmp_path, command):
    for name in ("run1", "run2"):
        small(tmp_path / "disk/lerobot_v21" / name)
    (tmp_path / "cups").mkdir()
    (tmp_path / "cups/raw").symlink_to(tmp_path / "disk/lerobot_v21/run1")
    (tmp_path / "cups/export").symlink_to(tmp_path / "disk")
    before = snapshot(tmp_path / "disk")
    with pytest.raises(EvaError, match="export/lerobot_v21 holds the raw dataset"):
        command(tmp_path / "cups", "v21")
    assert snapshot(tmp_path / "disk") == before


def test_a_dataset_that_was_moved_into_its_own_pair_is_left_there(raw):
    inside = export(raw).path / "kept"
    raw.rename(inside)
    raw.symlink_to(inside)
    with pytest.raises(EvaError, match="holds the raw dataset"):
        export(raw, compression="none")


@pytest.mark.parametrize("command", [export, verify_export])
@pytest.mark.parametrize("file", ["hdf5", "hdf5/notes.txt", "hdf5/export.json", "hdf5/verification.json"])
def test_a_place_that_is_not_ours_is_refused_by_its_path(tmp_path, command, file):
    raw = small(tmp_path / "cups")
    put(tmp_path / "cups_export" / file)
    before = snapshot(tmp_path / "cups_export")
    with pytest.raises(EvaError, match=f"{tmp_path}/cups_export/hdf5 is not an export"):
        command(raw, "hdf5")
    assert snapshot(tmp_path / "cups_export") == before


def test_evas_own_export_of_the_same_source_is_not_ours(raw):
    put(marker := raw.parent / "export/hdf5/accepted/meta/quality_split.json")
    write_json(marker, {"source_dir": str(raw), "subset": "accepted"})
    with pytest.raises(EvaError, match="is not an export"):
        export(raw, "hdf5")


def test_a_folder_that_appears_during_the_export_is_not_replaced(raw):
    def intrude(stage, done, total):
        if stage.startswith("Drawing"):
            put(raw.parent / "export/lerobot_v3/notes.txt")

    with pytest.raises(EvaError, match="is not an export"):
        export(raw, progress=intrude)
    assert (raw.parent / "export/lerobot_v3/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("command", [export, verify_export])
@pytest.mark.parametrize("second", ["other episodes", "a copy", "other episodes, the first unmounted"])
def test_two_datasets_never_share_a_pair(tmp_path, command, second):
    (tmp_path / "disk").mkdir()
    cups, bowls = small(tmp_path / "cups/raw"), small(tmp_path / "bowls/raw", 4 if second == "a copy" else 5)
    for raw in (cups, bowls):
        (raw.parent / "export").symlink_to(tmp_path / "disk")
    export(cups)
    if "unmounted" in second:
        shutil.rmtree(cups)
    before = snapshot(tmp_path / "disk")
    with pytest.raises(EvaError, match=f"export of another dataset, {cups}"):
        command(bowls, "v3")
    assert snapshot(tmp_path / "disk") == before


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_dataset_that_moved_or_was_copied_keeps_its_pair(raw, tmp_path, move):
    export(raw)
    move(raw.parent, tmp_path / "elsewhere")
    assert sources(export(tmp_path / "elsewhere").accepted) == [0, 2, 4]
    assert verify_export(tmp_path / "elsewhere", "v3", workers=1).passed


def test_stray_files_in_our_pair_are_moved_aside_with_a_warning(raw):
    pair = export(raw).path
    put(pair / "notes.txt", "one")
    put(pair / "accepted/meta/norm_stats.json", "two")
    put(pair / "rejected/caf\udce9/deep/seen.txt", "three")
    (pair / "accepted/videos/source").symlink_to(raw)
    before = snapshot(raw)
    result = run("export", raw, "--format", "v3", check=True)
    assert "accepted/meta/norm_stats.json" in result.stderr and "lerobot_v3.set-aside-" in result.stderr
    assert set_aside(pair.parent) == {"notes.txt": "one", "norm_stats.json": "two", "seen.txt": "three"}
    assert snapshot(raw) == before and verify_export(raw, "v3", workers=1).passed


def export_uncompressed(raw):
    export(raw, "mcap", compression="none")


@pytest.mark.slow
def test_no_kill_loses_a_stray_file(tmp_path):
    raw, step = make_dataset(tmp_path / "raw", [{}], cameras=()), 0
    while True:
        shutil.rmtree(tmp_path / "export", ignore_errors=True)
        put(export(raw, "mcap").path / "notes.txt")
        if not dies_at_step(step, export_uncompressed, raw):
            break
        export_uncompressed(raw)
        assert set_aside(tmp_path / "export") == {"notes.txt": "mine"}
        step += 1 if step < 14 else 5
    assert step > 5


@pytest.mark.parametrize("file", ["reports/lerobot_v3.html", ".lerobot_v3.staging-notes/kept.html"])
def test_a_file_of_the_users_beside_the_pair_survives(raw, file):
    put(raw.parent / "export" / file)
    export(raw)
    assert "mine" in [path.read_text() for path in (raw.parent / "export").rglob("*.html")]


def test_an_import_clears_only_its_own_staging(raw, tmp_path):
    put(tmp_path / ".new.importing/notes.txt")
    run("import", raw, tmp_path / "new", check=True)
    assert (tmp_path / ".new.importing/notes.txt").exists()


@pytest.mark.parametrize(("kept", "cause"), [(0, "lists no episode"), (2, "no longer lists episodes 2-4")])
def test_a_list_of_episodes_that_was_cut_short_keeps_the_pair(raw, kept, cause):
    before = snapshot(export(raw).path)
    write_rows(raw / "meta/episodes.jsonl", read_rows(raw / "meta/episodes.jsonl")[:kept])
    with pytest.raises(EvaError, match=cause):
        export(raw)
    assert snapshot(raw.parent / "export/lerobot_v3") == before


def test_a_dataset_that_was_emptied_keeps_the_pair(raw):
    export(raw)
    shutil.rmtree(raw / "data")
    write_rows(raw / "meta/episodes.jsonl", [])
    with pytest.raises(EvaError, match="no longer lists episodes 0-4"):
        export(raw, skip_broken=True)


def test_an_episode_that_was_taken_out_on_purpose_leaves_the_pair(raw):
    export(raw)
    write_rows(raw / "meta/episodes.jsonl", read_rows(raw / "meta/episodes.jsonl")[1:])
    edit_json(raw / "meta/info.json", total_episodes=4)
    assert sources(export(raw).accepted) == [2, 4]


@pytest.mark.parametrize("is_exported", [False, True])
def test_status_only_reads(raw, is_exported):
    def stamps():
        return {path: path.stat().st_ctime_ns for path in raw.parent.rglob("*")}

    if is_exported:
        pair = export(raw).path
        pair.rename(pair.with_name(".lerobot_v3.previous"))
        put(pair.with_name(f".hdf5.staging-{'0' * 32}") / "half")
        edit_row(raw, 0, qc_verdict="fail")
    before = stamps()
    [status] = json.loads(run("status", raw, "--json", check=True).stdout)["datasets"]
    assert stamps() == before
    assert ("killed" in status["exports"]["lerobot_v3"]["reasons"][0]) == is_exported
