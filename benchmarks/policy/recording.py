"""Records takes in Meta-World, half of them flawed, as a LeRobot dataset without cameras."""

import warnings
from itertools import islice
from typing import NamedTuple

import metaworld
import numpy as np
import pyarrow as pa
from metaworld.policies import ENV_POLICY_MAP

from benchmarks.policy.operators import MAX_STEPS, Operator
from tests.support.datasets import make_dataset

FPS, MOST_TRIES = 80, 10
STATE, SCENE = np.r_[0:4], np.r_[4:11, 36:39]
"""The hand and its opening; the object's position and orientation, and the goal."""

warnings.filterwarnings("ignore", module="metaworld|gymnasium")


class Take(NamedTuple):
    seen: np.ndarray
    actions: np.ndarray
    succeeded: bool
    flaw: str | None = None


def scenes(task, seed):
    """Endless starts of the task. Each is a function that puts the simulator there."""
    while True:
        suite = metaworld.MT1(task, seed=seed)
        simulator = suite.train_classes[task]()
        for scene in suite.train_tasks:
            yield lambda scene=scene, simulator=simulator: (simulator.set_task(scene), simulator)[1]
        seed += 1000


def play(simulator, act, stops, most=MAX_STEPS):
    (observed, _), seen, actions, since_success = simulator.reset(), [], [], 0
    while len(seen) < most and not stops(len(seen), since_success):
        seen.append(observed)
        actions.append(np.clip(act(observed, len(actions)), -1, 1))
        observed, *_, state = simulator.step(actions[-1])
        since_success += bool(since_success or state["success"])
    return Take(np.array(seen), np.array(actions), since_success > 0)


def record(task, flaws, seed, count=60):
    """A take is recorded again unless it ends as its operator's kind does."""
    random, expert, starts, takes = (
        np.random.default_rng(seed),
        ENV_POLICY_MAP[task](),
        scenes(task, seed),
        [],
    )
    kinds = [Operator if n % 2 else flaws[n // 2 % len(flaws)] for n in random.permutation(count)]
    for start in islice(starts, MOST_TRIES * count):
        kind = kinds[len(takes)]
        alone = play(start(), lambda seen, _: expert.get_action(seen.copy()), lambda _, since: since)
        operator = kind(expert, random, len(alone.seen))
        if (
            alone.succeeded
            and (take := play(start(), operator.act, operator.stops)).succeeded == kind.succeeds
        ):
            takes.append(take._replace(flaw=None if kind is Operator else kind.__name__))
        if len(takes) == count:
            return takes
    raise RuntimeError(f"{kind.__name__} does not end {task} as it should.")


def write(root, task, takes):
    """It says nothing of flaws or success."""
    names = {"observation.state": ["x", "y", "z", "gripper"], "action": ["dx", "dy", "dz", "gripper"]}
    episodes = []
    for take in takes:
        values = (take.seen[:, STATE], take.actions, take.seen[:, SCENE])
        columns = dict(zip((*names, "observation.environment_state"), values, strict=True))
        arrays = {name: pa.array(own.tolist(), pa.list_(pa.float32())) for name, own in columns.items()}
        episodes.append({"length": len(take.seen), "task": task, "columns": arrays})
    features = {
        name: {"dtype": "float32", "shape": [own.shape[1]], "names": names.get(name)}
        for name, own in columns.items()
    }
    return make_dataset(root, episodes, fps=FPS, cameras=(), features=features)
