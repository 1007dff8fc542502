"""SARM's subtasks: in an episode's row, lists of their names, of their frames and of their times.

A subtask covers the same frames as before, ends included. Its times and the proportions follow from those.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import mean

from eva_pipeline.base.documents import Row, whole_number
from eva_pipeline.model.info import Info
from eva_pipeline.model.meanings.meaning import Comparison, EpisodeEdit, Meaning

SPARSE, DENSE, PLAIN = PREFIXES = ("sparse_subtask_", "dense_subtask_", "subtask_")
FRAME_LISTS = ("names", "start_frames", "end_frames")
"""A subtask's end is its last frame."""
TIME_LISTS = ("start_times", "end_times")
PROPORTION_FILES = {
    "meta/temporal_proportions_sparse.json": SPARSE,
    "meta/temporal_proportions_dense.json": DENSE,
}


class SarmSubtasks(Meaning):
    def fields(self, row: Row, info: Info) -> list[str]:
        names = (prefix + name for prefix in _prefixes(row) for name in (*FRAME_LISTS, *TIME_LISTS))
        return [name for name in names if name in row]

    def carry_fields(self, row: Row, edit: EpisodeEdit) -> Row:
        row = dict(row)
        for prefix in _prefixes(row) if edit.frames.moves_frames else ():
            carried = []
            for text, old in subtasks(row, prefix):
                if new := edit.frames.span(old.start, old.stop):
                    carried.append((text, new))
                elif old and old.start in edit.frames.trimmed:
                    edit.losses.append("left out a subtask that is shorter than one of the new frames")
            lists = as_lists(carried, prefix, edit.info.fps)
            row |= {name: values for name, values in lists.items() if name in row}
        return row

    def field_faults(self, source: Row, written: Row, comparison: Comparison) -> Iterator[str]:
        kept, fps = comparison.kept, comparison.info.fps
        if len(kept) == comparison.source_length:
            own = self.fields(source, comparison.info)
            yield from (f"its {name} was changed" for name in own if written.get(name) != source[name])
            return
        for prefix in _prefixes(source):
            expected = [
                (text, covered)
                for text, frames in subtasks(source, prefix)
                if (covered := [frame for frame, source_frame in enumerate(kept) if source_frame in frames])
            ]
            found = subtasks(written, prefix) if prefix in _prefixes(written) else None
            if found is None or expected != [(text, list(frames)) for text, frames in found]:
                yield f"its {prefix}names are on other frames than the source's"
            for name, edge in zip(TIME_LISTS, (0, -1), strict=True):
                times = [frames[edge] / fps for _, frames in expected]
                if prefix + name in source and written.get(prefix + name) != times:
                    yield f"its {prefix}{name} are not those of its frames"


def subtasks(row: Row, prefix: str) -> list[tuple[str, range]]:
    lists = zip(*(row[prefix + name] for name in FRAME_LISTS), strict=True)
    return [(text, range(int(start), int(last) + 1)) for text, start, last in lists]


def as_lists(own: list[tuple[str, range]], prefix: str, fps: float) -> Row:
    starts, lasts = [frames[0] for _, frames in own], [frames[-1] for _, frames in own]
    times = ([frame / fps for frame in frames] for frames in (starts, lasts))
    lists = ([text for text, _ in own], starts, lasts, *times)
    return {prefix + name: values for name, values in zip((*FRAME_LISTS, *TIME_LISTS), lists, strict=True)}


def temporal_proportions(rows: Iterable[Row], prefix: str, order: Iterable[str]) -> dict[str, float]:
    """Each subtask's mean share of an episode, scaled to add up to 1. SARM's stages have this order."""
    shares: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        own = subtasks(row, prefix) if prefix in _prefixes(row) else []
        total = sum(len(frames) for _, frames in own)
        for text in dict.fromkeys(text for text, frames in own if frames):
            shares[text].append(sum(len(frames) for name, frames in own if name == text) / total)
    whole = sum(map(mean, shares.values()))
    return {text: mean(shares[text]) / whole for text in dict.fromkeys([*order, *shares]) if text in shares}


def _prefixes(row: Row) -> list[str]:
    return [prefix for prefix in PREFIXES if prefix + "names" in row and has_subtasks(row, prefix)]


def has_subtasks(row: Row, prefix: str) -> bool:
    match [row.get(prefix + name) for name in FRAME_LISTS]:
        case [list(names), list(starts), list(ends)]:
            return len(names) == len(starts) == len(ends) and None not in map(whole_number, starts + ends)
    return False
