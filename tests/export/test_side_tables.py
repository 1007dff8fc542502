"""Files in `meta/` never ship with other episodes' rows, numbers or statistics."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eva_pipeline import EvaError, edit_episodes, merge_datasets, set_verdict
from eva_pipeline.model.side_tables import SideFile
from tests.support.commands import answer
from tests.support.datasets import edit_json, export, make_dataset, read_json, state, write_json

ROWS = [{"episode_index": index, "take": f"take {index}"} for index in range(4)]
OF_OTHER_EPISODES = {
    "relative_stats.json": '{"arm": {"min": [-9], "max": [9]}}',
    "bad.json": '{"3": "dropped the cup"}',
    "notes.txt": "episode 0: not for the cluster",
    "by_id.csv": "episode;score\n0;1\n",
    "scores.xlsx": "PK",
}
BACKUPS = (
    "episodes.jsonl.bak2",
    "episodes.jsonl.20240101",
    "episodes_old.jsonl",
    "info copy.json",
    "info (1).json",
)


def with_tables(root):
    raw = make_dataset(root, [{"length": 6}] * 4, cameras=())
    (raw / "meta/scores.csv").write_text(
        "\ufeffepisode_index,take\r\n" + "".join(f"{n},take {n}\r\n" for n in range(4))
    )
    pq.write_table(pa.Table.from_pylist(ROWS), raw / "meta/scores.parquet")
    write_json(raw / "meta/scores.json", ROWS)
    write_json(raw / "meta/calibration_original.json", {"top": {"fx": 600, "frame_id": 3, "fps": 30}})
    return raw


def takes_in(folder):
    lines = (folder / "scores.csv").read_text("utf-8-sig").splitlines()[1:]
    found = [(int(line.split(",")[0]), line.split(",")[1]) for line in lines]
    for rows in (read_json(folder / "scores.json"), pq.read_table(folder / "scores.parquet").to_pylist()):
        assert [(row["episode_index"], row["take"]) for row in rows] == found
    return found


def test_a_table_has_the_rows_of_its_own_episodes(tmp_path):
    raw = with_tables(tmp_path / "raw")
    set_verdict(raw, 0, "fail")
    edit_episodes(raw, 2, split="val", trim="1:")
    exported = export(raw)
    assert takes_in(exported.accepted / "meta") == [(0, "take 1"), (1, "take 3")]
    assert takes_in(exported.held_out / "meta") == [(0, "take 2")]
    assert takes_in(exported.rejected / "meta") == [(0, "take 0")]
    assert (exported.accepted / "meta/calibration_original.json").exists()


def test_a_mix_numbers_each_sources_tables_as_its_own_episodes(tmp_path):
    days = [with_tables(tmp_path / name) for name in ("monday", "tuesday")]
    set_verdict(days[1], [0, 2], "fail")
    accepted = export(merge_datasets(tmp_path / "mix", days)).accepted
    assert takes_in(accepted / "meta/sources/1-tuesday/meta") == [(4, "take 1"), (5, "take 3")]


def test_verification_finds_a_table_that_was_not_split(tmp_path, monkeypatch):
    raw = with_tables(tmp_path / "raw")
    set_verdict(raw, 0, "fail")
    monkeypatch.setattr(
        SideFile, "write_part", lambda self, target, _: target.write_bytes(self.path.read_bytes())
    )
    with pytest.raises(EvaError, match=r"scores\.csv does not have the source's rows"):
        export(raw)


def test_what_cannot_be_split_is_left_behind_by_name_once_episodes_move(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{}] * 4, cameras=())
    for name, text in (OF_OTHER_EPISODES | dict.fromkeys(BACKUPS, json.dumps(ROWS[0]))).items():
        (raw / "meta" / name).write_text(text)

    def shipped():
        exported = export(raw)
        names = {*OF_OTHER_EPISODES, *BACKUPS}
        present = {name for name in names if (exported.accepted / "meta" / name).exists()}
        assert all(name in " ".join(exported.record.warnings) for name in names - present)
        return present

    assert shipped() == set(OF_OTHER_EPISODES)
    set_verdict(raw, 3, "fail")
    assert shipped() == set()
    edit_json(raw / "meta/info.json", field_kinds={"meta/scores.xlsx": "constant"})
    assert shipped() == {"scores.xlsx"}


@pytest.mark.parametrize("name", ["grasps.csv", "grasps.jsonl"])
def test_a_table_of_frames_is_left_behind_once_frames_move(tmp_path, name):
    raw = make_dataset(tmp_path / "raw", [{}] * 2, cameras=())
    text = (
        "episode_index,frame_index\n1,2\n"
        if name.endswith("csv")
        else '{"episode_index": 1, "frame_index": 2}\n'
    )
    (raw / "meta" / name).write_text(text)
    set_verdict(raw, 0, "fail")
    assert (export(raw).accepted / "meta" / name).read_text() == text.replace("1", "0")
    edit_episodes(raw, 1, trim="1:")
    assert not (export(raw).accepted / "meta" / name).exists()


def relative_actions(takes):
    """Chunks of 5 less the state at their start, but for the gripper."""
    return np.concatenate(
        [
            own[start : start + 5] + 1 - own[start] * [1, 1, 0]
            for own in (state(take, length)[first:].astype(float) for take, length, first in takes)
            for start in range(len(own) - 4)
        ]
    )


def test_statistics_of_relative_actions_stay_relative(tmp_path):
    raw = make_dataset(tmp_path / "raw", [{"length": length} for length in (30, 40, 50)], cameras=())
    absolute = read_json(export(raw).accepted / "meta/stats.json")
    whole = relative_actions([(0, 30, 0), (1, 40, 0), (2, 50, 0)])
    stated = {"mean": whole.mean(axis=0).tolist(), "std": whole.std(axis=0).tolist(), "count": [len(whole)]}
    write_json(raw / "meta/stats.json", absolute | {"action": absolute["action"] | stated})
    assert not export(raw).was_current
    set_verdict(raw, 0, "fail")
    edit_episodes(raw, 1, trim="10:")
    written = read_json(export(raw).accepted / "meta/stats.json")["action"]
    expected = relative_actions([(1, 40, 10), (2, 50, 0)])
    assert written["count"] == [len(expected)]
    assert written["mean"] == pytest.approx(expected.mean(axis=0))
    assert written["q99"] == pytest.approx(np.quantile(expected, 0.99, axis=0), abs=0.01)
    assert "STALE_STATS" not in json.dumps(answer("check", export(raw).accepted))
