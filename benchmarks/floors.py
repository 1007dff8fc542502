"""Only the work that an export cannot avoid, on every core: python -m benchmarks.floors WORK FOLDER"""

import shutil
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import lz4.frame
from isal.isal_zlib import crc32

from eva_pipeline.base.arrays import pack
from eva_pipeline.base.durable import sync
from eva_pipeline.base.fingerprint import Checksums, file_digest
from eva_pipeline.base.tables import read_table, to_columns, write_table
from eva_pipeline.base.workers import Workers
from eva_pipeline.formats.hdf5_files import to_chunk
from eva_pipeline.media.clip import Clip
from eva_pipeline.model.statistics import summarise

# No export can do without these, whatever it converts.
LIBRARIES = ("typer", "pydantic.main", "jinja2", "rich.table", "filelock")


def to_message(frame):
    """MCAP has each picture in MessagePack, and a CRC of that."""
    message = pack(frame)
    return crc32(message).to_bytes(4) + lz4.frame.compress(message)


def convert(compress, video):
    with (copy := video.with_suffix(".copy")).open("wb") as file:
        file.writelines(map(compress, Clip(video).frames()))
    Checksums.of(copy)
    sync(copy)
    file_digest(copy)


def rewrite_table(path):
    """The copy is checked against a new reading, and so are its statistics."""
    write_table(copy := path.with_suffix(".copy"), table := read_table(path))
    Checksums.of(copy)
    written = read_table(copy)
    assert written.equals(read_table(path))
    for each in (table, written):
        summarise(to_columns(each, without=[]))


def copy_file(path):
    """The file must be whole before it is copied, and the copy before it is published."""
    file_digest(path)
    Checksums.of(copy := shutil.copyfile(path, path.with_suffix(".copy")))
    sync(copy)
    file_digest(copy)


def move_file(path):
    (rewrite_table if path.suffix == ".parquet" else copy_file)(path)


WORKS = {
    "deflate": (partial(convert, partial(to_chunk, deflate=True)), ["videos/**/*.mp4"]),
    "lz4": (partial(convert, to_message), ["videos/**/*.mp4"]),
    "tables": (rewrite_table, ["data/*/*.parquet"]),
    "files": (move_file, ["data/*/*.parquet", "videos/**/*.mp4"]),
    "copy": (copy_file, ["*/data/*/episode_*"]),
}

if __name__ == "__main__":
    for library in LIBRARIES:
        import_module(library)
    work, patterns = WORKS[sys.argv[1]]
    with Workers() as workers:
        workers.fork()
        workers.map("", work, sorted(path for each in patterns for path in Path(sys.argv[2]).glob(each)))
    # Only now, as in an export: the memory of a copy that is gone would make the next one cheap.
    for copy in list(Path(sys.argv[2]).rglob("*.copy")):
        copy.unlink()
