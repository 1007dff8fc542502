import random
import subprocess

import numpy as np
import pytest

from eva_pipeline import EvaError, open_export
from eva_pipeline.formats.registry import FORMATS
from tests.support.datasets import CAMERAS, export, label, make_dataset, read_json, snapshot, sources, state

pytestmark = pytest.mark.parametrize("name", FORMATS)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_random_datasets_read_back_equal(tmp_path, name, seed):
    draw = random.Random(seed)
    episodes = [
        {
            "episode_index": index,
            "length": draw.randint(1, 25),
            "task": draw.choice(["stack", "pour", "叠杯子"]),
            "quality": draw.choice(["green", "red", None]),
            "qc_verdict": draw.choice(["pass", "fail", None, None]),
            "operator": draw.choice([{"hand": "left"}, [1, "two"], 3, "text", {}, True]),
        }
        for index in draw.sample(range(12), draw.randint(2, 7))
    ]
    raw = make_dataset(tmp_path / "raw", episodes, chunks_size=draw.choice([2, 1000]))
    before, done = snapshot(raw), export(raw, name, deep=True)
    assert snapshot(raw) == before
    episodes.sort(key=lambda episode: episode["episode_index"])
    bad = [
        e for e in episodes if e["qc_verdict"] == "fail" or (not e["qc_verdict"] and e["quality"] == "red")
    ]
    for subset, expected in ((done.rejected, bad), (done.accepted, [e for e in episodes if e not in bad])):
        reader, start = open_export(subset), 0
        assert sources(subset) == [episode["episode_index"] for episode in expected]
        assert sorted(reader.tasks.values()) == sorted({episode["task"] for episode in expected})
        for number, episode in enumerate(expected):
            source, length, columns = episode["episode_index"], episode["length"], reader.columns(number)
            assert reader.episodes[number]["operator"] == episode["operator"]
            np.testing.assert_array_equal(columns["observation.state"], state(source, length), strict=True)
            assert columns["index"].tolist() == list(range(start, start := start + length))
            assert set(columns["episode_index"]) == {number}
            assert {reader.tasks[index] for index in columns["task_index"]} == {episode["task"]}
            for camera, key in enumerate(CAMERAS):
                assert list(map(label, reader.frames(number, key))) == [
                    (source, camera, n) for n in range(length)
                ]
                assert label(reader.frame(number, key, at := draw.randrange(length))) == (source, camera, at)


def test_an_empty_subset_has_its_metadata_and_zero_totals(tmp_path, name):
    done = export(make_dataset(tmp_path / "raw", [{}]), name)
    info = read_json(done.rejected / "meta/info.json")
    assert (info["total_episodes"], info["total_frames"], info["splits"]) == (0, 0, {"train": "0:0"})
    assert open_export(done.rejected).episodes == []
    assert read_json(done.rejected / "meta/stats.json") == {}


def test_sha256sum_accepts_each_subset(raw, name):
    (raw / "meta/modality.json").write_text("{}")
    done = export(raw, name)
    for subset in (done.accepted, done.rejected):
        checked = subprocess.run(
            ["sha256sum", "-c", "meta/SHA256SUMS"], cwd=subset, capture_output=True, check=True
        )
        assert len(checked.stdout.splitlines()) == len(snapshot(subset)) - 1
        assert (subset / "meta/modality.json").read_text() == "{}"


def test_a_reader_says_what_it_does_not_have(raw, name):
    reader = open_export(export(raw, name).accepted)
    for ask, cause in [
        (lambda: reader.column(3, "action"), "no episode 3"),
        (lambda: reader.column(0, "torque"), "no column 'torque'"),
        (lambda: reader.frame(0, "side", 0), "no camera 'side'"),
        (lambda: reader.frame(0, CAMERAS[0], 6), "no frame 6"),
    ]:
        with pytest.raises(EvaError, match=cause):
            ask()
