"""How many takes a reviewer must watch to find nine tenths of the bad ones, in each order of the queue."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.console.inspecting import LEARNS_AGAIN_AT
from eva_pipeline.curation.inspection.resemblance import MIN_VERDICTS, add_resemblances
from tests.curation.takes import Robot, swerved

TAKES, BAD, SEEDS = 200, 40, 5
ARM = Robot(fps=10)
FLAWS = {
    "that the checks know": lambda seed: ARM.take(seed, grasp=()),
    "of the lab's own": lambda seed: swerved(ARM.take(seed)),
    "half of each": lambda seed: swerved(ARM.take(seed)) if seed % 2 else ARM.take(seed, grasp=()),
}


def watched(order, bad):
    return int(np.searchsorted(np.cumsum(np.isin(order, bad)), 0.9 * len(bad))) + 1


def learnt_order(inspected, rows, bad):
    """The reviewer works down the queue, which is ordered anew as often as the console does."""
    order = []
    while len(order) < len(inspected):
        verdicts = {n: {"qc_verdict": "fail" if n in bad else "pass"} for n in order}
        add_resemblances(
            inspected, [replace(row, fields=row.fields | verdicts.get(row.index, {})) for row in rows]
        )
        waiting = [each for each in inspected if each.episode_index not in verdicts]
        waiting.sort(key=lambda each: -each.resemblance.suspicion if each.resemblance else each.score)
        count = max(MIN_VERDICTS, round(LEARNS_AGAIN_AT * len(order))) - len(order)
        order += [each.episode_index for each in waiting[:count]]
    return order


def trial(flaw, seed):
    random = np.random.default_rng(seed)
    bad = random.permutation(TAKES)[:BAD].tolist()
    takes = [(flaw if n in bad else ARM.take)(1000 * seed + n) for n in range(TAKES)]
    with TemporaryDirectory() as folder:
        inspected, rows = ARM.inspect(Path(folder), takes), read_raw(Path(folder, "raw")).rows
    fixed = np.argsort([each.score for each in inspected], kind="stable")
    return [
        watched(order, bad)
        for order in (learnt_order(inspected, rows, bad), fixed, random.permutation(TAKES))
    ]


if __name__ == "__main__":
    for name, flaw in FLAWS.items():
        learnt, fixed, at_random = np.mean([trial(flaw, seed) for seed in range(SEEDS)], axis=0)
        print(f"Flaws {name}: learnt {learnt:.0f}, by the score {fixed:.0f}, at random {at_random:.0f}")
