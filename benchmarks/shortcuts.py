"""What each piece of our own plumbing earns over the plain way: python -m benchmarks.shortcuts DATASET"""

import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from mcap.writer import CompressionType, Writer

from benchmarks.measure import ENVIRONMENT, measure
from benchmarks.tiling import tile
from eva_pipeline.base.arrays import pack
from eva_pipeline.catalog.snapshot import read_raw
from eva_pipeline.formats import mcap, mcap_chunks
from eva_pipeline.formats.lerobot_v21 import growing
from tests.support.processes import running

ROUNDS = 9
# Each runs before the command, and takes one shortcut away.
WITHOUT_MP4_READER = "from eva_pipeline.media import mp4; mp4._read = lambda path: None"
WITHOUT_FREED_BLOCKS = "from eva_pipeline.base import memory; memory.LARGE_BLOCK_BYTES = 0"
WITHOUT_MEMORY_SETTINGS = "from eva_pipeline.base import memory; memory.limit_reserved_memory = lambda: None"


def export_command(raw, first):
    for made in ("export", "history"):
        shutil.rmtree(raw.parent / made, ignore_errors=True)
    return [sys.executable, "-c", f"{first}\nfrom eva_pipeline.cli.app import main; main()", "export", raw]


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def without_and_with(without, raw, *options):
    return [measure([*export_command(raw, first), *options]).seconds for first in (without, "")]


def mp4_reader(source, folder):
    return without_and_with(WITHOUT_MP4_READER, tile(source, folder / "many/raw", 200))


def freed_blocks(source, folder):
    return without_and_with(WITHOUT_FREED_BLOCKS, tile(source, folder / "few/raw", 2), "--deep")


def mcap_writer(source, folder):
    track = next(iter(read_raw(source).episodes[0].cameras().values()))
    payloads = list(map(pack, islice(track.frames(), 200)))

    def theirs(file):
        writer = Writer(file, chunk_size=1, compression=CompressionType.LZ4)
        writer.start()
        channel = writer.register_channel("camera", "messagepack", 0)
        for number, payload in enumerate(payloads):
            writer.add_message(channel, number, payload, number)
        writer.finish()

    def ours(file):
        writer = mcap_chunks.ChunkWriter(file, mcap.HEADER, mcap.SCHEMA, [])
        for number, payload in enumerate(payloads):
            writer.add(
                1, mcap_chunks.to_chunk(mcap_chunks.Stamp(1, 0, number, number), payload, compress=True)
            )
        writer.finish()

    with (folder / "camera.mcap").open("wb") as file:
        return [seconds(write, file) for write in (theirs, ours)]


def spare_files(source, folder):
    [row, *_] = (source / "meta/episodes_stats.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "stats.jsonl").write_bytes(row * 20_000)
    return [
        seconds(lambda trust: growing.grow(folder, "stats.jsonl", {}, trust_spare=trust), trust)
        for trust in (False, False, True)
    ][1:]


def least_address_space_gb(raw, first):
    for gigabytes in (0.8, 1, 1.5, 2, 3, 4, 6, 8):
        limit = (int(gigabytes * 1e9),) * 2
        limited = partial(resource.setrlimit, resource.RLIMIT_AS, limit)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        # Short of address space, a library may also hang.
        exporting = running(export_command(raw, first), env=ENVIRONMENT, preexec_fn=limited, **quiet)
        with exporting as process, suppress(psutil.TimeoutExpired):
            if process.wait(10) == 0:
                return gigabytes
    return None


def main(source):
    for compare in (mp4_reader, freed_blocks, mcap_writer, spare_files):
        with TemporaryDirectory() as folder:
            plain, ours = map(
                median, zip(*(compare(source, Path(folder)) for _ in range(ROUNDS)), strict=True)
            )
        print(
            f"{compare.__name__}: {plain:.3f} s without, {ours:.3f} s with, {plain / ours:.2f} times",
            flush=True,
        )
    with TemporaryDirectory() as folder:
        raw = tile(source, Path(folder, "few/raw"), 4)
        plain, ours = (least_address_space_gb(raw, first) for first in (WITHOUT_MEMORY_SETTINGS, ""))
    print(f"The least ulimit -v for an export: {plain} GB without our settings, {ours} GB with them")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
