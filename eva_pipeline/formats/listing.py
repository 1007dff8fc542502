"""`episodes.jsonl` and `tasks.jsonl`, which every format of ours has."""

from collections.abc import Collection
from pathlib import Path

from eva_pipeline.base.documents import each_line, each_optional_line, leading_indices, read_text
from eva_pipeline.model import layout
from eva_pipeline.model.row import EpisodeRow


def read_rows(root: Path, only: Collection[int] | None = None) -> list[EpisodeRow]:
    lines = each_line(root / layout.EPISODES, only)
    return [EpisodeRow(line.whole_number("episode_index"), line.row) for line in lines]


def unread_indices(root: Path, only: Collection[int] | None) -> list[int]:
    """Of the rows that `read_rows` leaves out."""
    if only is None:
        return []
    indices = map(int, filter(None, leading_indices(read_text(root / layout.EPISODES))))
    return [index for index in indices if index not in only]


def read_tasks(root: Path) -> dict[int, str]:
    tasks: dict[int, str] = {}
    for line in each_optional_line(root / layout.TASKS):
        index, text = line.whole_number("task_index"), line.row.get("task")
        if not isinstance(text, str):
            raise line.error(f"task must be text, not {text!r}")
        if tasks.setdefault(index, text) != text:
            raise line.error(f"task_index {index} already stands for {tasks[index]!r}")
    return dict(sorted(tasks.items()))
