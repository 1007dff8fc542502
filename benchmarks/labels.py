"""What labelling and querying cost: `python -m benchmarks.labels`. It needs no dataset."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.measure import measure
from benchmarks.tiling import tile
from tests.curation.takes import Robot
from tests.support.datasets import make_dataset
from tests.support.processes import command

ROUNDS = 5


def carrying(folder, takes):
    """The seconds that it takes to carry three takes' subtasks to so many of 20 s."""
    robot = Robot(joints=14)
    raw = robot.dataset(folder, [robot.take(seed, seconds=20) for seed in range(takes)])
    measure(
        command("edit", raw, "0-2", "--subtask", "0=reach", "--subtask", "7s=lift", "--subtask", "13s=place")
    )
    return measure(command("edit", raw, "all", "--subtasks-like", "0-2")).seconds


def querying(folder, episodes):
    """The median seconds of a listing of them all, without a query and with one."""
    raw = tile(make_dataset(folder / "tiny", [{}] * 7, cameras=()), folder / "raw", episodes)
    measure(command("edit", raw, "all", "--set", "operator=ana"))
    query = ("--where", "operator = 'ana' AND seconds < 60 AND task LIKE 'st%' AND verdict IS NULL")
    rounds = [
        [measure(command("episodes", raw, "--json", *own)).seconds for own in ((), query)]
        for _ in range(ROUNDS)
    ]
    return map(median, zip(*rounds, strict=True))


def main():
    with TemporaryDirectory() as folder:
        few, many = (carrying(Path(folder, str(takes)), takes) for takes in (250, 1000))
        print(
            f"Subtasks for 250 takes: {few:.1f} s. For 1,000: {many:.1f} s, {many / few:.1f} times as long."
        )
        plain, queried = querying(Path(folder), 20_000)
        print(f"20,000 episodes: {plain:.2f} s. With a query: {queried:.2f} s, {queried / plain:.2f} times.")


if __name__ == "__main__":
    main()
