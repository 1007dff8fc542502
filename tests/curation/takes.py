"""Takes of a pick and place by robots of several sizes, units and rates. No two takes are alike."""

from dataclasses import dataclass

import numpy as np

from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.curation.inspection.run import inspect_dataset
from eva_pipeline.settings.inspection import Inspection
from tests.support.datasets import make_dataset

# When, as a share of the take, the arm is at each of its places, and the gripper changes.
TIMES = (0, 0.1, 0.3, 0.4, 0.5, 0.65, 0.72, 0.9, 1)
PLACES = (0, 0, 1, 1, 2, 3, 3, 4, 4)
GRASP = (0.35, 0.68)


@dataclass(frozen=True)
class Robot:
    joints: int = 6
    fps: int = 30
    unit: float = 1
    """How much of the joints' unit a long reach is."""
    offset: float = 0
    noise: float = 0.001
    opened: float = 1
    closed: float = 0
    gripper: str = "gripper"
    senses_gripper: bool = True
    ends_at_home: bool = True

    def take(self, seed, grasp=GRASP, seconds=12):
        """The state and the action, each with the gripper last."""
        random = np.random.default_rng(seed)
        places = np.random.default_rng(self.joints).uniform(-1, 1, (5, self.joints))
        places[4] = places[0] if self.ends_at_home else places[4]
        places += random.normal(0, 1, places.shape) * [[0.03], [0.15], [0.1], [0.1], [0.05]]
        share = np.linspace(0, 1, round(seconds * random.uniform(0.8, 1.25) * self.fps))
        step = np.interp(share, TIMES, range(len(TIMES)))
        eased = np.floor(step) + (1 - np.cos(step % 1 * np.pi)) / 2
        joints = np.stack([np.interp(eased, range(len(TIMES)), each) for each in places[[*PLACES]].T], axis=1)
        is_closed = np.searchsorted(grasp, share) % 2
        action = np.c_[joints * self.unit + self.offset, np.where(is_closed, self.closed, self.opened)]
        # The object keeps the gripper half open.
        state = np.c_[action[:, :-1], np.where(is_closed, (self.closed + self.opened) / 2, self.opened)]
        state[:, :-1] += random.normal(0, self.noise * self.unit, joints.shape)
        return state, action

    def dataset(self, root, takes, tasks=None):
        names = [*(f"joint_{n}" for n in range(self.joints)), self.gripper]
        width = self.joints + self.senses_gripper
        features = {
            "observation.state": {"dtype": "float32", "shape": [width], "names": names[:width]},
            "action": {"dtype": "float32", "shape": [len(names)], "names": names},
        }
        episodes = [
            {
                "length": len(state),
                "task": task,
                "columns": {"observation.state": state[:, :width].tolist(), "action": action.tolist()},
            }
            for (state, action), task in zip(takes, tasks or ["pick"] * len(takes), strict=True)
        ]
        return make_dataset(root / "raw", episodes, fps=self.fps, cameras=(), features=features)

    def inspect(self, root, takes, tasks=None):
        return inspect_dataset(read_raw(self.dataset(root, takes, tasks)), Inspection(), Workers(1))


ROBOTS = {
    "radians": Robot(),
    "degrees": Robot(joints=5, fps=15, unit=50, offset=40, opened=2, closed=45, ends_at_home=False),
    "metres": Robot(joints=3, fps=5, unit=0.2, offset=0.4, opened=0.08, senses_gripper=False),
    "ticks": Robot(joints=4, fps=20, unit=600, offset=2048, opened=3000, closed=2000),
    "unnamed": Robot(joints=20, fps=50, opened=-1, closed=1, gripper="joint_20", senses_gripper=False),
}


def codes(inspected):
    return {each.code.name for each in inspected.findings if each.severity != "note"}


def swerved(take):
    """It passes a little to one side half way, as over something that a lab wants left alone."""
    aside = np.interp(np.linspace(0, 1, len(take[0])), [0.4, 0.5, 0.55, 0.65], [0, 0.5, 0.5, 0])
    for values in take:
        values[:, 2] += aside
    return take
