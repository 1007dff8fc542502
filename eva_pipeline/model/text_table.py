"""LeRobot's tables of numbered texts: its tasks, and its subtasks."""

import json
from pathlib import Path

import pyarrow as pa

from eva_pipeline.base.documents import whole_number
from eva_pipeline.base.tables import read_table, write_table


def read_texts(path: Path, noun: str) -> dict[int, str]:
    """Empty if there is no table, or no text in it. pandas gives an unnamed index a name of its own."""
    texts = {}
    for position, row in enumerate(read_table(path).to_pylist() if path.exists() else []):
        index = whole_number(row.get(f"{noun}_index", position))
        text = row.get(noun, row.get("__index_level_0__"))
        if index is not None and isinstance(text, str):
            texts[index] = text
    return dict(sorted(texts.items()))


def write_texts(path: Path, noun: str, texts: dict[int, str]) -> None:
    """LeRobot looks a text up in the pandas index. Without that it hands the policy a number, silently."""
    pandas = {
        "index_columns": [noun],
        "column_indexes": [],
        "columns": [
            {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
            for name, kind, dtype in ((f"{noun}_index", "int64", "int64"), (noun, "unicode", "object"))
        ],
        "pandas_version": "2.0.0",
    }
    columns = {
        f"{noun}_index": pa.array(list(texts), pa.int64()),
        noun: pa.array(texts.values(), pa.string()),
    }
    write_table(path, pa.table(columns, metadata={"pandas": json.dumps(pandas)}))
