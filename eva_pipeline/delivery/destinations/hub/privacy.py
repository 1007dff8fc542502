"""Keeps reviewers' names and notes, and this machine's paths, out of a repository.

A private one is no exception, since it takes its history along when someone makes it public.
"""

import json
import re
from collections.abc import Collection
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from eva_pipeline.base.documents import Row, to_document, to_lines
from eva_pipeline.model import layout

PRIVATE_FIELD = re.compile(
    r"qc_(?!verdict$).*|(.*_)?(reviewer|reviewed_by|annotator|notes?|comments?)(_name|_id|_email)?|source_dir",
    re.IGNORECASE,
)
# ROS topics and places in an HDF5 file begin with a slash too.
USUAL_ROOTS = ("home", "Users", "root", "mnt", "media", "data", "scratch", "srv", "tmp", "var", "opt", "nfs")
NEEDED_FIELDS = ("episode_index", "qc_verdict", "quality", "tasks", "length")


class Redactor:
    def __init__(self, source_dir: str, reviews: Collection[Row]) -> None:
        """Whatever field a row of `qc.jsonl` has, its episode's row may have too."""
        self._private = {name for row in reviews for name in row} - set(NEEDED_FIELDS)
        roots = "|".join(map(re.escape, {*USUAL_ROOTS, *PurePosixPath(source_dir).parts[1:2]}))
        self._folders = re.compile(rf"(?<![\w./:-])(?:/(?:{roots})|~|\.\.)/(?:[^/\n]*/)*")

    def redacted(self, file: str, content: bytes) -> bytes:
        """The very bytes, if they hold nothing private."""
        path = PurePosixPath(file)
        if path.match(f"{layout.V3_EPISODES}/*/*.parquet"):
            return self._table(content)
        if path.suffix not in (".json", ".jsonl"):
            return content
        try:
            text = content.decode("utf-8-sig")
            texts = filter(str.strip, text.split("\n")) if path.suffix == ".jsonl" else [text]
            stated = list(map(json.loads, texts))
        except ValueError:  # A side file need not be what its name says.
            return content
        if (public := list(map(self._row, stated))) == stated:
            return content
        return to_lines(public) if path.suffix == ".jsonl" else to_document(public[0])

    def _is_private(self, name: str) -> bool:
        return name in self._private or PRIVATE_FIELD.fullmatch(name) is not None

    def _row(self, row: Any) -> Any:
        if not isinstance(row, dict):
            return self._value(row)
        return {name: self._field(name, value) for name, value in row.items() if not self._is_private(name)}

    def _field(self, name: str, value: Any) -> Any:
        """A task is what a policy is told, and stays whatever it says."""
        return value if name in ("task", "tasks", "stats") else self._value(value)

    def _value(self, value: Any) -> Any:
        """A path keeps its last part."""
        if isinstance(value, dict):
            return {name: self._value(own) for name, own in value.items()}
        if isinstance(value, list):
            return list(map(self._value, value))
        return self._folders.sub("", value) if isinstance(value, str) else value

    def _table(self, content: bytes) -> bytes:
        stated = pq.read_table(BytesIO(content))
        table = stated.drop_columns(list(filter(self._is_private, stated.column_names)))
        for position, field in enumerate(table.schema):
            if "string" in str(field.type):
                values = [self._field(field.name, value) for value in table[field.name].to_pylist()]
                table = table.set_column(position, field, pa.array(values, field.type))
        if table.equals(stated):
            return content
        pq.write_table(table.replace_schema_metadata(None), sink := BytesIO())
        return sink.getvalue()
