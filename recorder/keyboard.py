"""Single key presses from a terminal."""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def has_keyboard() -> bool:
    """A job in the background has a terminal too, but would be stopped for touching it."""
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return sys.stdin is not None and sys.stdin.isatty()


@contextmanager
def keys() -> Iterator[Callable[[float], str]]:
    """Gives a function that waits some seconds for a key, and returns "" if none is pressed."""
    if not has_keyboard():
        yield _no_key
        return
    before = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield _next_key
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def _next_key(timeout_sec: float) -> str:
    if not select.select([0], [], [], timeout_sec)[0]:
        return ""
    # An arrow key comes as several bytes at once, and so equals no letter.
    return os.read(0, 16).decode(errors="ignore").lower()


def _no_key(timeout_sec: float) -> str:
    time.sleep(timeout_sec)
    return ""
