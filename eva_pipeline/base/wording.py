"""Counts, lists and sizes as messages spell them."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from eva_pipeline.base.grouping import consecutive

MAX_NAMED = 20


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def name_episodes(indices: Iterable[int]) -> str:
    """`episode 3`, or `episodes 3, 5-9`."""
    ordered = sorted(set(indices))
    spans = ", ".join(f"{at}-{end - 1}" if end - at > 1 else str(at) for at, end in consecutive(ordered))
    return f"episode {spans}" if len(ordered) == 1 else f"episodes {spans}"


def name_sourced_episodes(episodes: Iterable[tuple[str | None, int]]) -> str:
    """`episode 3`, or for a mix `episodes 3, 5 of monday and episode 0 of tuesday`."""
    return " and ".join(
        name_episodes(index for _, index in own) + (f" of {source}" if source else "")
        for source, own in groupby(episodes, lambda episode: episode[0])
    )


def listing(lines: Iterable[str]) -> str:
    """Indented lines, of which a long list shows the first few and says how many it leaves out."""
    shown = list(lines)
    if len(shown) > MAX_NAMED:
        shown[MAX_NAMED:] = [f"and {len(shown) - MAX_NAMED:,} more"]
    return "\n".join(f"  {line}" for line in shown)


def size(size_bytes: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size_bytes >= scale:
            return f"{size_bytes / scale:.1f} {unit}"
    return f"{size_bytes:.0f} B"


def printable(name: str) -> str:
    """A file's name with the bytes that are not UTF-8 spelt out, so that it can be shown and stored."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_toml(values: Mapping[str, object]) -> list[str]:
    """Lines for a user to paste."""
    import tomlkit  # Every command imports this module, and few print TOML.

    return list(filter(None, tomlkit.dumps(values).split("\n")))
