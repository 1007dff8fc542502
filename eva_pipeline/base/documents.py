"""JSON and JSON Lines metadata: read as people save it, written one way."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from eva_pipeline.base import wording
from eva_pipeline.base.durable import replace_file
from eva_pipeline.base.errors import FileError, MissingFile

Row = dict[str, Any]

MAX_FILE_BYTES = 1_000_000_000
MAX_OBJECT_CHARACTERS = 32_000_000
MAX_DEPTH = 32
# It matches once in every line.
LEADING_INDEX = re.compile(r'^(?:\{"episode_index": ?(0|[1-9]\d{0,14})[,}])?', re.MULTILINE)


class Line(NamedTuple):
    """One row of a JSON Lines file, with its place for messages and its text as it was typed."""

    path: Path
    number: int
    text: str
    row: Row

    def error(self, cause: str) -> FileError:
        return FileError(self.path, f"{cause}.", f"line {self.number}")

    def whole_number(self, field: str) -> int:
        number = whole_number(self.row.get(field))
        if number is None:
            found = repr(self.row[field]) if field in self.row else "missing"
            raise self.error(f"{field} must be a whole number from 0 up, but is {found}")
        return number


def whole_number(value: object) -> int | None:
    """The value as an index or a count. Some writers store those as floats."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return int(value) if 0 <= value < 2**53 and value == int(value) else None


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FileError(path, f"it is over the limit of {wording.size(MAX_FILE_BYTES)} for metadata.")
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        raise MissingFile(path) from None
    except OSError as error:
        raise FileError(path, f"it cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError(path, "the text is not UTF-8. Save it as UTF-8.", f"line {line}") from error


def read_json(path: Path) -> Row:
    return _parse(read_text(path), path, line=None)


def each_line(path: Path, only: Collection[int] | None = None) -> Iterator[Line]:
    """Parsed one at a time, since rows of statistics take several times the memory of their text.

    With `only`, just those that may be about these episodes.
    """
    whole = read_text(path)
    # Not splitlines(), which also breaks at a U+2028 inside a note.
    texts, wanted = whole.split("\n"), {"", *map(str, only or ())}
    indices = [""] * len(texts) if only is None else leading_indices(whole)
    for number in [number for number, index in enumerate(indices) if index in wanted]:
        if texts[number].strip():
            yield Line(path, number + 1, texts[number], _parse(texts[number], path, number + 1))


def leading_indices(whole: str) -> list[str]:
    """Each line's `episode_index`. Empty where it does not come first, so that only parsing can tell."""
    return LEADING_INDEX.findall(whole)


def each_optional_line(path: Path) -> Iterator[Line]:
    return each_line(path) if path.exists() else iter(())


def to_line(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False)


def to_document(document: Row) -> bytes:
    return (json.dumps(document, ensure_ascii=False, indent=2) + "\n").encode()


def to_lines(rows: Iterable[Row]) -> bytes:
    return "".join(f"{to_line(row)}\n" for row in rows).encode()


def write_json(path: Path, document: Row) -> None:
    replace_file(path, to_document(document))


def write_lines(path: Path, texts: Iterable[str]) -> None:
    replace_file(path, "".join(f"{text}\n" for text in texts).encode())


def with_rows(path: Path, rows: Iterable[Row]) -> bytes:
    """The file's content with those rows after it. Replacing the file with that cannot tear a line."""
    earlier = read_text(path).rstrip() if path.exists() else ""
    return (f"{earlier}\n" if earlier else "").encode() + to_lines(rows)


def _parse(text: str, path: Path, line: int | None) -> Row:
    where = f"line {line}" if line else ""
    if len(text) > MAX_OBJECT_CHARACTERS:
        raise FileError(path, f"it is over the limit of {MAX_OBJECT_CHARACTERS:,} characters.", where)
    try:
        value = json.loads(text, object_pairs_hook=_unambiguous)
        _limit_depth(value)
        if "\\ud" in text or "\\uD" in text:
            to_line(value).encode()
    except json.JSONDecodeError as error:
        where = f"line {line or error.lineno}, column {error.colno}"
        raise FileError(path, f"not valid JSON ({error.msg}).", where) from error
    except RecursionError:
        raise FileError(path, f"nested deeper than the limit of {MAX_DEPTH} levels.", where) from None
    except UnicodeEncodeError:
        raise FileError(path, "a \\u escape holds only half of a character.", where) from None
    except ValueError as error:
        raise FileError(path, f"{error}.", where) from error
    if not isinstance(value, dict):
        raise FileError(path, "expected a JSON object, {...}.", where)
    return value


def _unambiguous(pairs: list[tuple[str, Any]]) -> Row:
    row = {intern(key): value for key, value in pairs}  # Thousands of rows have the same keys.
    if len(row) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} occurs twice; keep the one you mean")
    return row


def _limit_depth(value: object) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise RecursionError
