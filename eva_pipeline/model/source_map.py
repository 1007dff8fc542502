"""What is what in another program's recordings, and what they do not say of themselves."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

ColorOrder = Literal["rgb", "bgr"]
STATE, ACTION = "observation.state", "action"
CAMERA = "observation.images."
IMPORT_MAP = "import_map"
"""The field of `info.json` that says which topics or paths each feature was imported from."""
COUNTED = ("frame_index", "episode_index", "index", "task_index")


@dataclass(frozen=True)
class SourceMap:
    fps: float | None = None
    task: str | None = None
    color_order: ColorOrder | None = None
    """Of the pictures as a standard decoder gives them. None leaves it to the layout's habit."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The streams that are joined into each. An empty list is a blank that someone must fill in."""
    cameras: dict[str, str] = field(default_factory=dict)

    def to_toml(self, *, blanks: Iterable[str] = (), notes: Iterable[str] = ()) -> str:
        """`blanks` names the keys to print even if they have no value."""
        settings = {"fps": self.fps, "task": self.task, "color_order": self.color_order}
        lines = [
            f"{key} = {_value(value or '')}" for key, value in settings.items() if value or key in blanks
        ]
        columns = {name: own if len(own) > 1 else "".join(own) for name, own in self.columns.items()}
        for title, table in (("columns", columns), ("cameras", self.cameras)):
            lines += [f"[{title}]", *(f"{_value(name)} = {_value(own)}" for name, own in table.items())]
        return "\n".join([*lines, *(f"# {note}" for note in notes)])


def _value(value: object) -> str:
    return json.dumps(
        int(value) if isinstance(value, float) and value % 1 == 0 else value, ensure_ascii=False
    )
