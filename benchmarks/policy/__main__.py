"""Records flawed takes, inspects them, trains a small policy on each choice of takes, and rolls it out."""

import argparse
import json
import subprocess
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import stats
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.policy import operators
from benchmarks.policy.recording import SCENE, STATE, play, record, scenes, write
from tests.support.processes import command

SUITES = {
    "development": (("pick-place-v3", "push-v3"), operators.DEVELOPED_ON),
    "held-out": (("bin-picking-v3", "shelf-place-v3", "pick-place-wall-v3"), operators.HELD_OUT),
}
ROLLOUTS, ROLLOUT_STEPS, UPDATES, BATCH = 25, 160, 3000, 256
NO_WARNING, EVERYTHING = "no warning", "everything"


def without_warnings(task, takes):
    with TemporaryDirectory() as folder:
        raw = write(Path(folder, "raw"), task, takes)
        ended = subprocess.run(
            command("inspect", raw, "--json", "--workers", "1"), capture_output=True, check=True
        )
    episodes = json.loads(ended.stdout)["episodes"]
    return [
        each["episode_index"]
        for each in episodes
        if all(own["severity"] == "note" for own in each["findings"])
    ]


def inputs(seen):
    return np.hstack([seen[:, STATE], seen[:, SCENE], seen[:, operators.OBJECT] - seen[:, operators.HAND]])


def success_rate(task, takes, seed):
    """Every policy gets the same number of updates, and the same starts."""
    seen, actions = (np.vstack([getattr(take, name) for take in takes]) for name in ("seen", "actions"))
    epochs = round(UPDATES * BATCH / len(seen))
    network = MLPRegressor(
        hidden_layer_sizes=(128, 128),
        batch_size=BATCH,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        policy = make_pipeline(StandardScaler(), network).fit(inputs(seen), actions)

    def act(observed, _):
        return policy.predict(inputs(observed[np.newaxis]))[0]

    starts = islice(scenes(task, seed + 500), ROLLOUTS)
    rollouts = (play(start(), act, lambda _, since: since, ROLLOUT_STEPS) for start in starts)
    return 100 * sum(each.succeeded for each in rollouts) / ROLLOUTS


def trial(flaws, task_and_seed):
    task, seed = task_and_seed
    takes = record(task, flaws, seed)
    chosen = without_warnings(task, takes)
    choices = {
        NO_WARNING: chosen,
        EVERYTHING: range(len(takes)),
        "as many at random": np.random.default_rng(seed).permutation(len(takes))[: len(chosen)],
        "as many of the shortest": np.argsort([len(take.seen) for take in takes])[: len(chosen)],
        "the truly good": [n for n, take in enumerate(takes) if take.flaw is None],
    }
    rates = {name: success_rate(task, [takes[n] for n in own], seed) for name, own in choices.items()}
    print(task, seed, rates, flush=True)
    return (
        rates,
        Counter(take.flaw or "none" for take in takes),
        Counter(takes[n].flaw or "none" for n in chosen),
    )


def with_interval(values):
    return f"{np.mean(values):.0f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, default="held-out")
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    tasks, flaws = SUITES[arguments.suite]
    with ProcessPoolExecutor() as pool:
        rates, recorded, chosen = zip(
            *pool.map(partial(trial, flaws), product(tasks, range(arguments.seeds))), strict=True
        )
    print(
        "Success in %, with 95% intervals over tasks and seeds; and the gain of the takes without a warning:"
    )
    for name in rates[0]:
        gains = [own[NO_WARNING] - own[name] for own in rates]
        print(f"  {name}: {with_interval([own[name] for own in rates])}; {with_interval(gains)}")
    for flaw, count in sum(recorded, Counter()).items():
        print(
            f"Without a warning, of the takes with the flaw {flaw}: {sum(chosen, Counter())[flaw]} of {count}"
        )


if __name__ == "__main__":
    main()
