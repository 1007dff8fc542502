"""What is what in another program's recordings, and what they do not say of themselves."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from eva_pipeline.base.wording import as_toml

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
        fps = int(self.fps) if self.fps and self.fps % 1 == 0 else self.fps
        settings = {"fps": fps, "task": self.task, "color_order": self.color_order}
        columns = {name: own if len(own) > 1 else "".join(own) for name, own in self.columns.items()}
        document = {key: value or "" for key, value in settings.items() if value or key in blanks}
        lines = as_toml(document | {"columns": columns, "cameras": self.cameras})
        return "\n".join([*lines, *(f"# {note}" for note in notes)])
