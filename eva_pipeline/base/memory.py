"""How our processes use memory, and running out of it as one clear line."""

import ctypes
import gc
import os
import resource
import sys

from eva_pipeline.base import wording
from eva_pipeline.base.errors import EvaError

# With less, Arrow or Polars cannot load, and end the process without an exception.
MIN_ADDRESS_SPACE_BYTES = 800 * 10**6
M_ARENA_MAX = -8
# Python 3.13's default. With many more, closed videos and footers that lie in cycles pile up.
COLLECT_AFTER_OBJECTS = 2000
# A full search walks every episode's rows. At Python's 10, that is a sixth of an export of 20,000.
YOUNG_SEARCHES_TO_A_FULL_ONE = 100
# Once glibc has freed a block this large it keeps smaller ones. Else it may page in each picture anew.
LARGE_BLOCK_BYTES = 30 * 2**20


def tune() -> None:
    """Search the imported libraries and a dataset's rows for cycles seldom, and keep freed blocks."""
    bytes(LARGE_BLOCK_BYTES)
    gc.freeze()
    gc.enable()
    gc.set_threshold(COLLECT_AFTER_OBJECTS, 10, YOUNG_SEARCHES_TO_A_FULL_ONE)


def address_space_limit() -> int | None:
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def limit_reserved_memory() -> None:
    """Under `ulimit -v`, keep libraries from reserving gigabytes that they never use."""
    if address_space_limit() is not None:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
        if sys.platform == "linux":
            ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def require_address_space() -> None:
    limit = address_space_limit()
    if limit is not None and limit < MIN_ADDRESS_SPACE_BYTES:
        raise EvaError(
            f"There is not enough memory: ulimit -v allows {wording.size(limit)}, and this command needs "
            f"{wording.size(MIN_ADDRESS_SPACE_BYTES)} of address space. Raise the limit."
        )


def shortage(error: Exception) -> str | None:
    """The message, if the error may come from a lack of memory. Under a limit, it takes any form."""
    limit = address_space_limit()
    if limit is None and not isinstance(error, MemoryError):
        return None
    cause = " ".join(f"{type(error).__name__} {error}".split())
    if limit is None:
        return f"The command ran out of memory ({cause}). Use fewer --workers, or a larger machine."
    return (
        f"The command may have run out of memory, at a limit of {wording.size(limit)} ({cause}). "
        "Raise the limit (ulimit -v), or use fewer --workers."
    )
