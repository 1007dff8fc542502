"""`make interop`: decisions mixed at random with LeRobot's own tools, which rewrite a dataset in place."""

import random

import pytest

from eva_pipeline import edit_episodes, list_episodes, open_export, set_verdict
from tests.interop.running import in_lerobot
from tests.support.commands import done
from tests.support.datasets import export

RECORD = """
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
root, takes, version = arguments
vector = {"dtype": "float32", "shape": (2,), "names": None}
camera = {"dtype": "video", "shape": (64, 64, 3), "names": ["height", "width", "channels"]}
features = {"observation.state": vector, "action": vector, "observation.images.top": camera}
if version == "v3":
    dataset = LeRobotDataset.resume("local/cups", root=root)
else:
    dataset = LeRobotDataset.create("local/cups", 30, root=root, features=features)
for take in takes:
    random = np.random.default_rng(take)
    scene = random.integers(0, 255, (4, 4, 3), np.uint8).repeat(16, axis=0).repeat(16, axis=1)
    for frame in range(10):
        state, action = np.array([[take, random.normal()], [frame, random.normal()]], np.float32)
        values = dict(zip(features, (state, action, np.roll(scene, frame, axis=1))))
        dataset.add_frame(*([values | {"task": "stack"}] if version == "v3" else [values, "stack"]))
    dataset.save_episode()
if version == "v3":
    dataset.finalize()
result = None
"""
RUN = """
import runpy
module, *sys.argv[1:] = arguments
runpy.run_module(f"lerobot.scripts.{module}", run_name="__main__")
result = None
"""


def convert(root):
    in_lerobot(
        "v3",
        RUN,
        "convert_dataset_v21_to_v30",
        "--repo-id=local/cups",
        f"--root={root}",
        "--push-to-hub=false",
    )


def delete(root, index, target):
    place = ["--repo_id=local/cups", f"--root={root}", f"--new_root={target}"]
    operation = ["--operation.type=delete_episodes", f"--operation.episode_indices=[{index}]"]
    in_lerobot("v3", RUN, "lerobot_edit_dataset", *place, *operation)


def shown(subset):
    """Each episode's take and first frame."""
    reader = open_export(subset)
    firsts = (
        (reader.column(n, "observation.state")[0], reader.column(n, "action")[0])
        for n in range(len(reader.episodes))
    )
    return [(int(state[0]), int(action[0])) for state, action in firsts]


@pytest.mark.parametrize("seed", range(2))
def test_every_export_is_what_was_decided(tmp_path, seed):
    chance, root, takes = random.Random(seed), tmp_path / "cups", list(range(7))
    verdicts, starts, versions = {}, {}, {}
    in_lerobot("v21", RECORD, root, takes, "v21")
    # Appending comes last, since LeRobot cannot open a converted dataset again once it has added to it.
    for act in ["convert", *chance.sample(["delete", "delete", "delete elsewhere", "rename"], 4), "append"]:
        # The converter fails on a first row that has a field which others lack.
        judged, trimmed, deleted = (chance.randrange(act == "convert", len(takes)) for _ in range(3))
        verdicts[takes[judged]] = "fail" if act == "convert" else chance.choice(["pass", "fail", "fail"])
        starts[takes[trimmed]] = chance.randrange(1, 5)
        set_verdict(root, judged, verdicts[takes[judged]])
        edit_episodes(root, trimmed, trim=(starts[takes[trimmed]], None))
        if act == "convert":
            convert(root)
        elif act == "append":
            takes.append(20)
            in_lerobot("v3", RECORD, root, [20], "v3")
        elif act == "rename":
            root = root.rename(tmp_path / "mugs")
        else:
            del takes[deleted]
            delete(root, deleted, target := root if act == "delete" else tmp_path / "fewer")
            if target != root:
                done("qc", target, "--from", root)
            root = target
        wanted = [(take, starts.get(take, 0)) for take in takes if verdicts.get(take) != "fail"]
        exported = export(root, deep=True)
        assert shown(exported.accepted) == wanted, act
        assert not any(episode["is_doubtful"] for episode in list_episodes(root))
        versions.setdefault(root, {})[exported.version] = wanted
    for version, wanted in versions[root].items():
        if {take for take, _ in wanted} <= set(takes):
            assert shown(export(root, as_of=version, tag=version).accepted) == wanted
