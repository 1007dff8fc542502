"""`make interop`: LeRobot goes on with a v3.0 dataset that we have reviewed where it lies."""

from eva_pipeline.catalog.decisions.changes import Change
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.model.row import Decision
from tests.interop.running import in_lerobot
from tests.support.commands import done
from tests.support.datasets import export, sources
from tests.support.decisions import decide

RECORD = """
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
root, takes = arguments
vector = {"dtype": "float32", "shape": (2,), "names": None}
camera = {"dtype": "video", "shape": (64, 64, 3), "names": ["height", "width", "channels"]}
features = {"observation.state": vector, "action": vector, "observation.images.top": camera}
if Path(root).exists():
    dataset = LeRobotDataset.resume("local/cups", root=root)
else:
    dataset = LeRobotDataset.create("local/cups", 30, root=root, features=features)
for take in takes:
    for frame in range(9):
        signal = np.array([take, frame], np.float32)
        picture = np.full((64, 64, 3), 20 * take + frame, np.uint8)
        dataset.add_frame(dict(zip(features, (signal, signal, picture))) | {"task": "stack"})
    dataset.save_episode()
dataset.finalize()
result = len(LeRobotDataset("local/cups", root=root))
"""
DELETE = """
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset("local/cups", root=arguments[0])
result = len(delete_episodes(dataset, [0, 3], output_dir=arguments[1]))
"""


def verdicts(root):
    return [row.verdict for row in read_raw(root).rows]


def test_verdicts_stand_when_lerobot_resumes_and_follow_when_it_deletes(tmp_path):
    root, fewer = tmp_path / "cups", tmp_path / "fewer"
    assert in_lerobot("v3", RECORD, root, [0, 1, 2]) == 27
    decide(root, [Change(1, Decision.FAIL), Change(2, Decision.PASS)])
    assert sources(export(root).accepted) == [0, 2]
    assert in_lerobot("v3", RECORD, root, [3, 4]) == 45
    assert verdicts(root) == [None, "fail", "pass", None, None]
    exported = export(root, deep=True)
    assert sources(exported.accepted) == [0, 2, 3, 4]
    assert all(episode.packet_digests for episode in exported.record.episodes)
    assert in_lerobot("v3", DELETE, root, fewer) == 27
    done("qc", fewer, "--from", root)
    assert verdicts(fewer) == ["fail", "pass", None]
    assert sources(export(fewer, deep=True).accepted) == [1, 2]
