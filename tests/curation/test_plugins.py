import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from eva_pipeline import (
    EvaError,
    edit_episodes,
    get_status,
    inspect_dataset,
    list_episodes,
    list_versions,
    merge_datasets,
    open_dataset,
    open_export,
    set_verdict,
    upload_accepted,
    verify_export,
    write_report,
)
from eva_pipeline.catalog import editing
from eva_pipeline.formats.registry import FORMATS
from tests.support.commands import done, refusal
from tests.support.datasets import CAMERAS, export, label, make_dataset, read_json, sources, state
from tests.support.meanings import with_subtasks

SHORT = """
@check(severity="red")
def too_short(episode):
    return "under six frames" if len(episode.column("action")) < 6 else None
"""
EEF = """
@column("eef", names=["x", "y"])
def eef(episode):
    open("calls", "a").write("x")
    return episode.column("observation.state")[:, :2].astype(float) * 2
"""


def plug_in(code, more=""):
    Path("lab.py").write_text(f"from eva_pipeline import check, column\n{code}")
    Path("eva.toml").write_text(f'[pipeline]\nplugins = ["lab.py"]\n{more}')


@pytest.fixture
def cups(tmp_path):
    return make_dataset(tmp_path / "cups/raw", [{"length": 8}, {"length": 5}, {"length": 9}], cameras=())


def findings(raw, name, **options):
    found = inspect_dataset(raw, **{"workers": 1} | options)["episodes"]
    return {each["episode_index"]: own for each in found for own in each["findings"] if own["code"] == name}


def with_finding(raw, name):
    return [row["episode_index"] for row in list_episodes(raw, where=f"findings LIKE '%{name}%'")]


@pytest.fixture(autouse=True)
def no_built_in_findings(monkeypatch):
    """The made-up motion is noise."""
    monkeypatch.setattr("eva_pipeline.curation.inspection.run.check_signals", lambda *_: [])


def test_a_check_counts_like_our_own(cups):
    plug_in(SHORT)
    assert "episode 1: red too_short: under six frames" in done("inspect", cups)
    scores = [row["score"] for row in list_episodes(cups)]
    assert scores[1] <= 20 < min(scores[0], scores[2]) and with_finding(cups, "too_short") == [1]
    assert sources(export(cups).accepted) == [0, 2]
    edit_episodes(cups, 2, trim=":4")
    assert list(findings(cups, "too_short")) == [1, 2]


def test_its_flag_stays_without_the_settings_and_goes_when_the_check_lets_go(cups):
    plug_in(SHORT)
    inspect_dataset(cups, workers=1)
    Path("eva.toml").unlink()
    assert inspect_dataset(cups, workers=1)["changed"] == []
    plug_in(SHORT.replace("< 6", "< 2"))
    assert inspect_dataset(cups, workers=1)["changed"] == [1]


@pytest.mark.parametrize(
    "frames", ["(1, 3)", "range(1, 4)", "[3, 1]", "[n in (1, 3) for n in range(len(episode))]"]
)
def test_frames_count_through_cuts_like_those_of_other_findings(cups, frames):
    plug_in(f'@check()\ndef wobble(episode):\n    return "it wobbles", {frames}')
    edit_episodes(cups, 2, trim="0:4,5:9")
    found = findings(cups, "wobble")
    assert (found[0]["frames"], found[2]["frames"], found[0]["severity"]) == ([1, 3], [6, 8], "warn")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return {}[episode.index]", "lab.py:4: KeyError: 2"),
        ("return episode.column('force')", "lab.py:4: There is no column 'force'"),
        ("raise SystemExit", "lab.py:4: SystemExit"),
        ("return False", "lab.py:2: mine returned False"),
        ("return 'late', 99", "lab.py:2: mine returned frames that are not numbers from 0 to 8"),
    ],
)
def test_a_check_that_fails_is_no_pass(cups, body, cause):
    plug_in(f'@check("red")\ndef mine(episode):\n    {body}')
    assert cause in findings(cups, "mine")[2]["detail"]
    assert {row["subset"] for row in list_episodes(cups)} == {"rejected"}


def test_results_are_cached_until_the_code_a_module_of_it_or_a_label_changes(cups):
    def calls():
        Path("calls").write_text("")
        inspect_dataset(cups, workers=1)
        return len(Path("calls").read_text())

    Path("limits.py").write_text("LEAST = 6")
    body = "open('calls', 'a').write('x'); return 'yes' if len(e) < limits.LEAST else None"
    plug_in(f"import limits\n@check()\ndef short(e): {body}")
    assert (calls(), calls()) == (3, 0)
    set_verdict(cups, 0, "pass")
    edit_episodes(cups, 2, properties={"operator": "b"})
    assert calls() == 1
    Path("limits.py").write_text("LEAST = 9")
    assert (calls(), with_finding(cups, "short")) == (3, [0, 1])


def test_a_check_that_failed_is_tried_again(cups):
    plug_in("@check('red')\ndef online(episode):\n    open('server').close()")
    assert len(findings(cups, "online")) == 3
    Path("server").touch()
    assert findings(cups, "online") == {}


@pytest.mark.parametrize("name", FORMATS)
def test_a_column_is_declared_described_and_verified_in_every_format(cups, name):
    plug_in(EEF)
    edit_episodes(cups, 2, trim="1:4,5:9")
    accepted = export(cups, name, columns=["eef"]).accepted
    np.testing.assert_array_equal(
        open_export(accepted).column(3, "eef"), state(2, 9)[5:, :2] * 2, strict=True
    )
    feature = read_json(accepted / "meta/info.json")["features"]["eef"]
    assert feature == {"dtype": "float32", "shape": [2], "names": ["x", "y"]}
    assert read_json(accepted / "meta/stats.json")["eef"]["count"] == [20]
    Path("eva.toml").unlink()
    shutil.rmtree(cups.parent / "export/.cache")
    assert verify_export(cups, name, workers=1).passed


def test_a_column_that_is_written_wrongly_is_not_published(cups, monkeypatch):
    plug_in(EEF)
    to_arrow = editing.to_arrow
    monkeypatch.setattr(editing, "to_arrow", lambda values: to_arrow(values[::-1]))
    with pytest.raises(EvaError, match="eef is not what its plugin returned"):
        export(cups, columns=["eef"])


def test_new_code_makes_the_export_stale_and_another_version(cups, server):
    plug_in(EEF, server.section())
    done("export", cups, "--column", "eef")
    set_verdict(cups, 0, "fail")
    first = export(cups)
    assert Path("calls").read_text() == "xxx" and "eef" in open_export(first.accepted).columns(0)
    plug_in(EEF.replace("* 2", "* 3"), server.section())
    assert get_status(cups)["exports"]["lerobot_v3"]["reasons"] == ["the plugins have changed"]
    with pytest.raises(EvaError, match="plugins have changed"):
        upload_accepted(cups, "v3")
    np.testing.assert_allclose(
        open_export(export(cups).accepted).column(0, "eef"), state(1, 5)[:, :2] * 3, 1e-6
    )
    *_, old, new = list_versions(cups)
    with pytest.raises(EvaError, match=old["plugins"]):
        export(cups, as_of=first.version, tag="old")
    plug_in(EEF)
    rebuilt = open_export(export(cups, as_of=first.version, tag="old").accepted)
    assert old["plugins"] != new["plugins"] and (rebuilt.column(0, "eef") == state(1, 5)[:, :2] * 2).all()
    done("export", cups, "--column", "")
    assert "eef" not in open_export(first.accepted).columns(0)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("1 / 0", "lab.py:4: ZeroDivisionError"),
        ("[[1, 2]] * 4", r"lab.py:2: mine returned the shape \(4, 2\), not \(5,\)"),
        ("[[1., 2, 3]] * 5", "lab.py:2: mine gave 3 float32 a frame, but for others 2 float32"),
        ("[[1], [1, 2]]", "lab.py:2: mine returned rows of unequal length"),
        ("None", "lab.py:2: mine returned None"),
        ("[[float('nan'), 1]] * 5", "lab.py:2: mine returned NaN"),
    ],
)
def test_a_column_that_fails_stops_the_export_unless_its_episode_is_failed(cups, result, cause):
    plug_in(f'@column("mine")\ndef mine(e):\n    return {result} if e.index == 1 else [[.1, .2]] * len(e)')
    with pytest.raises(EvaError, match=f"episode 1: {cause}"):
        export(cups, columns=["mine"])
    set_verdict(cups, 1, "fail")
    assert sources(export(cups, columns=["mine"]).accepted) == [0, 2]


def test_the_settings_or_a_mix_can_ask_for_a_column(cups, tmp_path):
    mix = merge_datasets(tmp_path / "mix", [cups])
    (mix / "mix.toml").write_text(f'columns = ["eef"]\n{(mix / "mix.toml").read_text()}')
    assert "No plugin defines the column 'eef'" in refusal("export", mix)
    plug_in(EEF)
    exports = [export(mix)]
    plug_in(EEF, 'columns = ["eef"]')
    for each in [*exports, export(cups)]:
        assert "eef" in pq.read_schema(each.accepted / "data/chunk-000/file-000.parquet").names


def test_they_run_in_the_pool_and_on_dask(cups, cluster):
    for number, where in enumerate(({"workers": 2}, {"scheduler": cluster[0]})):
        Path("scale.py").write_text(f"BY = {number + 2}")
        plug_in(f"import scale\n{SHORT}\n@column('n')\ndef n(e):\n    return [scale.BY] * len(e)")
        assert list(findings(cups, "too_short", apply=False, **where)) == [1]
        assert open_export(export(cups, columns=["n"], **where).accepted).column(1, "n")[0] == number + 2


@pytest.mark.parametrize("folder", ["cups", "cups/raw", "cups/raw/meta", "mix"])
def test_settings_or_a_plugin_that_came_with_a_dataset_run_nothing(cups, tmp_path, monkeypatch, folder):
    merge_datasets(tmp_path / "mix", [cups])
    monkeypatch.chdir(folder)
    plug_in(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "may have come with it" in refusal("inspect", cups)
    monkeypatch.chdir(tmp_path)
    Path("eva.toml").write_text(f'[pipeline]\nplugins = ["{folder}/lab.py"]')
    assert "may have come with it" in refusal("inspect", cups) and not Path("ran").exists()


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def broken(:", "lab.py:2: SyntaxError"),
        ("@check\ndef bare(e): pass", "lab.py:2: Write @check"),
        ("@check()\ndef spike(e): pass", "built-in"),
        ("column('n')(len)", "lab.py:2: n must be a function"),
        (SHORT * 2, "too_short twice"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_is_named(cups, code, cause):
    plug_in(code)
    assert cause in refusal("inspect", cups)


def test_a_notebook_sees_the_episodes_as_edited(raw):
    edit_episodes(raw, 2, trim="0:2,3:7", subtasks={0: "reach", 4: "lift"}, properties={"cup": 3})
    edit_episodes(raw, 0, properties={"cup": "blue"})
    dataset = open_dataset(raw, where="subset = 'accepted'")
    assert [each.index for each in dataset.episodes] == [0, 2, 2, 4]
    episode = dataset.episodes[2]
    np.testing.assert_array_equal(episode.column("observation.state"), state(2, 7)[3:])
    assert [label(each)[2] for each in episode.frames(CAMERAS[0])] == [3, 4, 5, 6]
    assert label(episode.frame(CAMERAS[1], -1)) == (2, 1, 6)
    assert (episode.task, episode.subtasks) == ("叠杯子", [(0, 1, "reach"), (1, 4, "lift")])
    assert dataset.table["cup"].to_list() == ["blue", "3", None]
    assert write_report(raw, workers=1)["groups"] and open_dataset(raw).episodes[0].findings is not None


def test_an_export_applies_a_check_that_has_changed_since_the_inspection(cups):
    plug_in(SHORT)
    done("inspect", cups)
    plug_in(SHORT.replace("< 6", "< 9"))
    assert sources(export(cups).accepted) == [2]
    plug_in(SHORT.replace("< 6", "< 2"))
    done("export", cups)
    assert sources(cups.parent / "export/lerobot_v3/accepted") == [0, 1, 2]


def test_a_mask_without_frames_is_a_pass(cups):
    plug_in('@check("red")\ndef late(e):\n    return "late", e.column("frame_index") > 7')
    assert list(findings(cups, "late")) == [2]


def test_a_plugin_sees_numbered_subtasks_and_is_run_again_when_their_texts_change(tmp_path):
    raw = make_dataset(tmp_path / "cups/raw", [{"columns": {"subtask_index": [0, 0, 1, 1]}}], cameras=())
    plug_in("@check(severity='warn')\ndef steps(episode): return str([s.text for s in episode.subtasks])")
    for texts in (["reach", "lift"], ["reach", "pour"]):
        assert findings(with_subtasks(raw, texts), "steps")[0]["detail"] == str(texts)
