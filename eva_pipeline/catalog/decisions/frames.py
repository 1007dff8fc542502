"""Frames as people type them: the ranges of a trim, and the starts of subtasks."""

import re
from collections.abc import Sequence
from itertools import pairwise

from eva_pipeline.base.errors import SettingsError
from eva_pipeline.model.decisions import pairs
from eva_pipeline.model.episode import Episode

FRAME = r"\s*(?:(\d{1,9})|(\d{0,9}\.?\d{1,9})\s*s)?\s*"
MAX_PARTS = 1000


def parse_trim(text: str, episode: Episode) -> list[int] | None:
    """The start and the end of each range, in the stored frames. None if it keeps them all as one."""
    matches = [re.fullmatch(f"{FRAME}:{FRAME}", part) for part in text.split(",", MAX_PARTS - 1)]
    if not all(matches):
        raise SettingsError(
            f"episode {episode.index}: the trim {text!r} is not START:END, as in 10:250, 2.5s: or :8s, "
            f"nor up to {MAX_PARTS:,} of those, as in 0:100,150:300."
        )
    length, fps = len(episode.unedited.table()), episode.unedited.info.fps
    ranges = [(_frame(own[1], own[2], fps, 0), _frame(own[3], own[4], fps, length)) for own in matches if own]
    frames = [frame for own in ranges for frame in own]
    if not all(start < end <= length for start, end in ranges):
        rule = f"{'Each range' if ranges[1:] else 'It'} must keep something within 0:{length}"
        rule += f", which is {length / fps:.2f} s"
    elif any(before[1] > after[0] for before, after in pairwise(ranges)):
        rule = "Its ranges must be in order, and each must end before the next starts, as in 0:100,100:300"
    else:
        return None if frames == [0, length] else frames
    raise SettingsError(f"episode {episode.index}: the trim {text} is frames {ranges_text(frames)}. {rule}.")


def parse_subtasks(texts: Sequence[str], episode: Episode) -> list[list[object]] | None:
    """From `START=TEXT`: each one's first stored frame and its text, in order. None if there is none."""
    length, fps, found = len(episode.unedited.table()), episode.unedited.info.fps, {}
    for typed in filter(str.strip, texts):
        start, _, text = typed.partition("=")
        match = re.fullmatch(FRAME, start)
        if not (match and start.strip() and text.strip()) or len(texts) > MAX_PARTS:
            raise SettingsError(
                f"episode {episode.index}: the subtask {typed!r} is not START=TEXT, "
                f"as in 40=lift or 2.5s=lift. There may be {MAX_PARTS:,}."
            )
        frame = _frame(match[1], match[2], fps, 0)
        if frame >= length or frame in found:
            raise SettingsError(
                f"episode {episode.index}: the subtask {typed!r} starts at frame {frame}. Each must start "
                f"at a frame of its own from 0 to {length - 1}, which is {(length - 1) / fps:.2f} s."
            )
        found[frame] = text.strip()
    return [[frame, text] for frame, text in sorted(found.items())] or None


def ranges_text(frames: Sequence[int]) -> str:
    return ",".join(f"{start}:{end}" for start, end in pairs(frames))


def _frame(number: str | None, seconds: str | None, fps: float, otherwise: int) -> int:
    return int(number) if number else round(float(seconds) * fps) if seconds else otherwise
