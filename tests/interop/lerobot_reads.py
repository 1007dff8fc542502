"""`make interop`: Hugging Face's own reader, in its own environments, must see what we wrote."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.datasets import CAMERAS, export, label, make_dataset

ROOT = Path(__file__).parents[2]
READ = """
import json, sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset("local/interop", root=sys.argv[1], video_backend=sys.argv[2])
seen = []
for item in map(dataset.__getitem__, range(len(dataset))):
    seen.append([item["task"], (item[sys.argv[3]][:1] * 255).permute(1, 2, 0).int().tolist()])
print(json.dumps(seen))
"""


def read(variable, root, backend, camera):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path.home())}
    result = subprocess.run(
        [ROOT / os.environ[variable], "-c", READ, root, backend, camera],
        env=offline,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return [(task, label(np.array(picture))) for task, picture in json.loads(result.stdout.splitlines()[-1])]


@pytest.mark.parametrize("fps", [30, 29.97])
@pytest.mark.parametrize(
    ("name", "variable", "backend"),
    [("v21", "LEROBOT_V21", "pyav"), ("v3", "LEROBOT_V3", "pyav"), ("v3", "LEROBOT_V3", "torchcodec")],
)
def test_lerobot_gets_every_frame_and_prompt_of_an_export(tmp_path, name, variable, backend, fps):
    episodes = [
        {"length": 123, "task": "叠杯子"},
        {"length": 5, "task": "pour", "quality": "red"},
        {"length": 17, "task": "stack", "qc_verdict": "pass"},
        {"length": 123, "task": "stack", "video": {"codec": "libsvtav1"}},
        {"length": 9, "task": "叠杯子", "video": {"codec": "libsvtav1"}},
    ]
    accepted = export(make_dataset(tmp_path / "raw", episodes, fps=fps), name).accepted
    assert read(variable, accepted, backend, CAMERAS[1]) == [
        (episode["task"], (source, 1, frame))
        for source, episode in enumerate(episodes)
        if source != 1
        for frame in range(episode["length"])
    ]


def test_lerobot_reads_what_the_recorder_wrote(bench):
    with bench.recording():
        bench.take(100)
        bench.take(20)
    frames = [*range(1, 101), *range(102, 122)]
    assert read("LEROBOT_V21", bench.raw, "pyav", "observation.images.cam_high") == [
        ("stack", (0, 0, n)) for n in frames
    ]
