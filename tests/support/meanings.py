"""Columns and fields that name frames and times, as other programs write them, and as readers get them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.datasets import edit_json, read_json

SCALAR = {"shape": [1], "names": None}
LANGUAGE = {"dtype": "language"} | SCALAR
FLAGS = {"next.done": "bool", "next.success": "bool", "next.reward": "float32"}
FLAG_FEATURES = {name: {"dtype": dtype} | SCALAR for name, dtype in FLAGS.items()}


def turn(content, style="subtask", **more):
    return {"role": "assistant", "content": content, "style": style} | more


def language(frames, *, timed):
    """A language column with LeRobot's types, from each frame's turns."""

    def kind(call):
        times = [("timestamp", pa.float32())] if timed else []
        texts = [
            pa.field("role", pa.string(), nullable=False),
            ("content", pa.string()),
            ("style", pa.string()),
        ]
        return pa.list_(pa.struct([*texts, *times, ("camera", pa.string()), ("tool_calls", pa.list_(call))]))

    return pa.array(frames, kind(pa.string())).cast(kind(pa.json_()))


def subtask_at(turns, time):
    """As LeRobot's `active_at` has it."""
    begun = [each for each in turns if each["style"] == "subtask" and each["timestamp"] <= time]
    latest = [each for each in begun if each["timestamp"] == max(other["timestamp"] for other in begun)]
    assert len(latest) <= 1
    return latest[0]["content"] if latest else None


def last_frame_flags(length):
    return {name: (np.arange(length) == length - 1).astype(dtype) for name, dtype in FLAGS.items()}


def moving_until(frame, length):
    """A state and an action that come to rest at that frame."""
    values = np.repeat(np.minimum(np.arange(length), frame)[:, None] / 30, 3, axis=1)
    return dict.fromkeys(("observation.state", "action"), pa.array(values.tolist(), pa.list_(pa.float32())))


def with_subtasks(root, texts):
    """Declare `subtask_index`, with its table as older LeRobot wrote it."""
    pq.write_table(
        pa.table({"subtask_index": range(len(texts)), "subtask": texts}), root / "meta/subtasks.parquet"
    )
    features = read_json(root / "meta/info.json")["features"]
    edit_json(root / "meta/info.json", features=features | {"subtask_index": {"dtype": "int64"} | SCALAR})
    return root
