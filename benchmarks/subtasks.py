"""How well three labelled takes label the rest: `python -m benchmarks.subtasks DATASET`.

The true boundaries are read from each take's own signals: where its gripper closes and then opens.
One that is no gripper event is where its widest joint is half way from the grasp to the release.
"""

import argparse
import random
from itertools import pairwise
from pathlib import Path

import numpy as np

from eva_pipeline.catalog.editing import edited
from eva_pipeline.catalog.snapshot import read_any
from eva_pipeline.curation.inspection.motion import Motion
from eva_pipeline.curation.propagation import Propagator, Trajectory
from eva_pipeline.model.statistics import numeric
from eva_pipeline.model.subtasks import Subtask
from eva_pipeline.settings.inspection import Inspection

RULES, TOLERANCE_SEC, DRAWS = Inspection(), 0.3, 20


def motion_of(episode):
    return Motion.of(numeric(episode.columns()), episode.info, RULES)


def grasp(motion):
    """The longest stretch between two moments at which the gripper's mean command passes half way."""
    closure = motion.action.values[:, motion.action.grippers].mean(axis=1)
    changes = np.flatnonzero(np.diff(closure > np.quantile(closure, [0.1, 0.9]).mean())) + 1
    return max(pairwise(changes.tolist()), key=lambda own: own[1] - own[0], default=None)


def half_way(motion, joint, closes, opens):
    values = motion.joints()[closes:opens, joint]
    travelled = np.abs(values - values[0])
    return closes + int(np.argmax(travelled > travelled.max() / 2))


def measure(takes, fps):
    """The shares that `main` names."""
    counts, cut_short = np.zeros(4), []
    for draw in range(DRAWS):
        examples = random.Random(draw).sample(list(takes), 3)
        labelled = [(Trajectory.of(each, RULES), subtasks(takes[each], each.row.length)) for each in examples]
        propagator = Propagator(labelled, RULES)
        for episode in (each for each in takes if each not in examples):
            proposal = propagator.propose(episode)
            starts = [start for start, _ in proposal.subtasks[1:]] if proposal else np.full(3, np.inf)
            closes, carried, opens = np.abs(np.subtract(starts, takes[episode])) <= TOLERANCE_SEC * fps
            counts += (1, proposal is not None, closes and opens, carried)
            cut_short.append(propagator.propose(edited(episode, trim=(0, takes[episode][0] - 1))) is not None)
    return [*(counts[1:] / counts[0]), np.mean(cut_short)]


def subtasks(starts, length):
    ends = zip([0, *starts], [*starts, length], strict=True)
    return [
        Subtask(*own, text) for own, text in zip(ends, ("reach", "lift", "carry", "retreat"), strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--takes", choices=["even", "odd"], default="odd", help="by position in the dataset")
    arguments = parser.parse_args()
    source = read_any(arguments.dataset)
    motions = {each: motion_of(each) for each in source.episodes[arguments.takes == "odd" :: 2]}
    grasps = {each: own for each, motion in motions.items() if (own := grasp(motion))}
    joint = np.argmax(
        sum(np.ptp(motions[each].joints()[slice(*own)], axis=0) for each, own in grasps.items())
    )
    takes = {
        each: [a, max(a + 1, half_way(motions[each], joint, a, b)), b] for each, (a, b) in grasps.items()
    }
    names = ("proposed", "both grasp boundaries", "half way", "proposed though cut before the grasp")
    shares = (
        f"{name} {share:.0%}" for name, share in zip(names, measure(takes, source.info.fps), strict=True)
    )
    print(f"{len(takes)} of {len(motions)} takes: {', '.join(shares)}")


if __name__ == "__main__":
    main()
