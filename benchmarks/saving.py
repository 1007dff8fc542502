"""What saving a 10-frame take costs as its dataset grows: python -m benchmarks.saving [EPISODES ...]"""

import statistics
import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import zmq

from eva_pipeline.model.row import Decision
from tests.support.decisions import review
from tests.support.robot import Bench

ROUNDS = 9


def save_a_take(bench):
    """Processor and clock seconds from STOP until the status counts the episode."""
    bench.play(1)
    bench.recorder.start()
    bench.play(10)
    processor, started = time.process_time(), time.perf_counter()
    bench.recorder.stop()
    while any(ticket.is_waiting for ticket in bench.recorder.queue.tickets):
        time.sleep(0.005)
    assert bench.recorder.status()["takes"][0]["state"] == "saved"
    return time.process_time() - processor, time.perf_counter() - started


def main(episodes, bench):
    bench.configure(more='[collection.schema]\ncolor_order = "bgr"')
    with bench.recording():
        bench.take(10)
    bench.multiply(episodes)
    with bench.recording():
        first, _ = save_a_take(bench)
        processor, clock = map(
            statistics.median, zip(*[save_a_take(bench) for _ in range(ROUNDS)], strict=True)
        )
        tracemalloc.start()
        save_a_take(bench)
        memory = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        review(bench.raw, 0, Decision.FAIL)
        reviewed, _ = save_a_take(bench)
    print(
        f"{episodes:,} episodes: {processor:.3f} processor s, {clock:.3f} s, {memory:.0f} MB allocated; "
        f"after a verdict {reviewed:.2f} processor s; without a ledger {first:.2f} processor s"
    )


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or [20, 2_000, 20_000]):
        with TemporaryDirectory() as scratch, zmq.Context() as context:
            main(size, Bench(Path(scratch), context))
            context.destroy(linger=0)
